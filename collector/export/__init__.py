"""Writes a trial's corrected attempt log in a form that imports back to the same figures."""

from datetime import datetime
from pathlib import Path

from biotrial.collector.audit.amendments import read_moment
from biotrial.collector.export import formats, selection
from biotrial.collector.export.log import Log
from biotrial.collector.trials.access import read_trial
from biotrial.schema.errors import UsageError
from biotrial.schema.output import private_output
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.plans import current_plan

WRITERS = {
    ".csv": formats.write_csv,
    ".jsonl": formats.write_json_lines,
    ".ndjson": formats.write_json_lines,
    ".parquet": formats.write_parquet,
    ".xlsx": formats.write_workbook,
}


def export(
    trial: Path | str,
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
    transactions from one time and before another. `force` replaces a file that is no export.
    """
    write = WRITERS.get(Path(output).suffix.lower())
    if write is None:
        raise UsageError(f"{output} should end in one of {', '.join(WRITERS)}")
    with read_trial(trial) as database, database.reading():
        start, end = (at and read_moment(database, at, timezone) for at in (since, until))
        if subject is None:
            records = load_records(database, keys=True)
        else:
            records = selection.of_person(database, subject.strip())
        log = Log(selection.between(records, start or None, end or None), current_plan(database))
    with private_output(output, "export", force=force) as draft:
        write(log, draft)
    return len(log)
