"""Writes a trial's corrected attempt log in a form that imports back to the same figures."""

from pathlib import Path

from biotrial.collector.export import formats
from biotrial.collector.export.log import Log
from biotrial.schema.database import open_database
from biotrial.schema.errors import UsageError
from biotrial.schema.loading import load_records
from biotrial.schema.output import private_output
from biotrial.schema.revisions import current_plan

WRITERS = {
    ".csv": formats.write_csv,
    ".jsonl": formats.write_json_lines,
    ".ndjson": formats.write_json_lines,
    ".parquet": formats.write_parquet,
    ".xlsx": formats.write_workbook,
}


def export(trial: Path | str, output: Path | str) -> int:
    """Write the log in the format of `output`'s extension. Returns the number of attempts."""
    write = WRITERS.get(Path(output).suffix.lower())
    if write is None:
        raise UsageError(f"{output} should end in one of {', '.join(WRITERS)}")
    with open_database(trial) as database, database.reading():
        log = Log(load_records(database, keys=True), current_plan(database))
    with private_output(output) as draft:
        write(log, draft)
    return len(log)
