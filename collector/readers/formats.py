"""Which format a file is in, by its content."""

import json

from biotrial.collector.readers import scores
from biotrial.collector.readers.cells import Unreadable
from biotrial.collector.readers.delimited import find_dialect
from biotrial.collector.readers.devices.logs import recognise_device
from biotrial.collector.readers.headers import tells_results
from biotrial.collector.readers.inputs import Input
from biotrial.collector.readers.options import ReadOptions
from biotrial.collector.readers.scales import is_mated_name

SIGNATURES = {b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel", b"PAR1": "parquet"}
NO_LOGS = {
    b"SQLite format 3": "it is a database, not a log. `biotrial merge` brings in another trial.",
    b"%PDF": "it is a PDF, not a log",
    b"\x89PNG": "it is a picture, not a log",
    b"\xff\xd8\xff": "it is a picture, not a log",
}


def format_of(file: Input, options: ReadOptions) -> str:
    for start, complaint in NO_LOGS.items():
        if file.head.startswith(start):
            raise Unreadable(complaint)
    if options.format not in (None, "wide"):
        return str(options.format)
    if format := recognise_device(file, options) or SIGNATURES.get(file.head[:4]):
        return format
    text = "\n".join(file.head_lines)
    if not text.strip() and len(file.head) == file.size:
        raise Unreadable("it is empty")
    if file.is_json:
        return "jsonl" if _is_json_lines(file.first_lines) else "json"
    if "\0" in file.first_lines[0]:
        raise Unreadable("it is binary. If it is UTF-16 text, add --encoding utf-16-le.")
    dialect = find_dialect(file.first_lines, options)
    if {"bio_ref_subject_id", "probe_subject_id"} <= {*dialect.headers}:
        return "bob"
    headless = not tells_results(dialect.headers, options) or len(dialect.headers) == 1
    format = scores.recognise_scores(file) if headless else None
    # One column headed `score` is a table, unless the file's name gives its truth.
    table = format == "score-lists" and dialect.strength and is_mated_name(file.name) is None
    if format and not table:
        return format
    return "tsv" if dialect.delimiter == "\t" and len(dialect.headers) > 1 else "csv"


def _is_json_lines(lines: list[str]) -> bool:
    """Whether a line is a whole object, other than one that wraps the list of attempts."""
    if "".join(lines).lstrip().startswith("["):
        return False
    for line in lines:
        try:
            if line.startswith("{") and (entry := json.loads(line)):
                return not any(
                    name != "candidates" and type(value) is list and dict in map(type, value)
                    for name, value in entry.items()
                )
        except (ValueError, RecursionError):
            continue
    return False
