"""Writes a trial's corrected attempt log in a form that imports back to the same figures."""

import hashlib
from collections.abc import Callable
from datetime import datetime
from pathlib import Path, PurePath

from biotrial.collector.audit.amendments import read_moment
from biotrial.collector.export import formats, selection
from biotrial.collector.export.log import Log
from biotrial.collector.trials.access import read_trial
from biotrial.collector.truth.trials import joined
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.output import FORCE, check_output_path, private_output
from biotrial.schema.store import imports
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.plans import current_plan

WRITERS = {
    ".csv": formats.write_csv,
    ".jsonl": formats.write_json_lines,
    ".ndjson": formats.write_json_lines,
    ".parquet": formats.write_parquet,
    ".xlsx": formats.write_workbook,
}


def writer_of(output: Path | str, *, force: bool) -> Callable[[Log], int]:
    """It writes in the format of `output`'s extension, and returns the number of attempts."""
    if (write := WRITERS.get(Path(output).suffix.lower())) is None:
        raise UsageError(f"{output} should end in one of {', '.join(WRITERS)}")

    def written(log: Log) -> int:
        with private_output(output, "export", force=force) as draft:
            write(log, draft)
        return len(log)

    return written


def log_of(
    trial: Path | str,
    subject: str | None,
    since: datetime | str | None,
    until: datetime | str | None,
    timezone: str | None,
    *,
    spare: Path | None,
) -> Log:
    """It refuses if the trial has imported the file `spare`, which is about to be replaced."""
    with read_trial(trial) as database, database.reading():
        start, end = (read_moment(database, at, timezone) if at else None for at in (since, until))
        if subject is None:
            records = selection.between(
                joined(database, load_records(database, keys=True)), start, end
            )
            excluded = None
        else:
            records, excluded = selection.of_person(database, subject.strip(), start, end)
        if spare:
            _spare_if_imported(database, spare)
        return Log(records, current_plan(database), excluded)


def _spare_if_imported(database: Database, path: Path) -> None:
    """An export that has served as a log still opens like one, whatever was added to it."""
    check_output_path(path, "export")  # first, since a database must not be opened as a file
    for earlier in imports.with_rows_of_their_own(database) if path.exists() else ():
        if PurePath(earlier.log).name.casefold() == path.name.casefold():
            with path.open("rb") as file:
                if hashlib.sha256(file.read(earlier.size or -1)).hexdigest() == earlier.digest:
                    raise BiotrialError(f"{path} is the log of import {earlier.number}.", FORCE)
