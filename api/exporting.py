"""The corrected attempt log of a trial or of a hub."""

from datetime import datetime
from pathlib import Path

from biotrial.collector import export as exports
from biotrial.schema.advice import Option
from biotrial.schema.errors import UsageError
from biotrial.schema.hub import Hub, is_hub


def export(
    trial: Path | str | Hub,
    output: Path | str,
    *,
    subject: str | None = None,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    timezone: str | None = None,
    force: bool = False,
) -> int:
    """Write the log in the format of `output`'s extension. Returns the number of attempts.

    With `subject`, it is what the trial holds about that person. `since` and `until` keep the
    transactions from one time and before another. `force` replaces a file that is no export,
    or that the trial has imported.
    """
    write = exports.writer_of(output, force=force)
    if not is_hub(trial):
        assert not isinstance(trial, Hub)
        period = since, until, timezone
        return write(exports.log_of(trial, subject, *period, spare=None if force else Path(output)))
    if subject is not None:
        raise UsageError(
            Option("subject"), " needs the site's own file, which also has the excluded records"
        )
    from biotrial.api.hub_exporting import hub_log

    return write(hub_log(Hub.of(trial), since, until, timezone))
