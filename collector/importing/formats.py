"""Which format a file is in, by its content."""

import json
import re

from biotrial.collector.devices.logs import DEVICES, recognise_device
from biotrial.collector.files import scores
from biotrial.collector.files.cells import Unreadable
from biotrial.collector.files.delimited import SPACES, Dialect, find_dialect
from biotrial.collector.files.fields import SCORE, first_rows, separator
from biotrial.collector.files.headers import position, tells_results
from biotrial.collector.files.inputs import KINDS_READ, Input
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import NO_FORMAT, advise
from biotrial.collector.files.scales import is_mated_name
from biotrial.collector.files.words import has_both_labels
from biotrial.schema.advice import Command, Message, Option
from biotrial.schema.headers import LOOSE, key, understand

TABLES = {"\t": "tsv", SPACES: "spaces"}
PICKLE = "it is a Python pickle, which is never loaded, since that can run code. Use numpy.save."
NO_LOGS = {
    **{bytes([0x80, protocol]): PICKLE for protocol in range(2, 6)},
    b"\x89HDF": "it is HDF5, which is not read. Save its scores as .npy, .npz or CSV.",
    b"SQLite format 3": Message(
        "it is a database, not a log",
        advise(". To bring in its records, use {}.", Command("merge")),
    ),
    b"%PDF": "it is a PDF, not a log",
    b"\x89PNG": "it is a picture, not a log",
    b"\xff\xd8\xff": "it is a picture, not a log",
}


def format_of(file: Input, options: ReadOptions, *, table: bool = False) -> str:
    """A `table` is known to be no device's log and no score file."""
    for start, complaint in NO_LOGS.items():
        if file.head.startswith(start):
            raise Unreadable(complaint)
    if options.format not in (None, "wide"):
        _check_fit(file, str(options.format))
        return str(options.format)
    if file.array_kind:
        return "score-lists" if _is_one_list(file, options) else file.array_kind
    if format := (not table and recognise_device(file, options)) or file.binary_format:
        return format
    text = "\n".join(file.head_lines)
    if not text.strip() and len(file.head) == file.size:
        raise Unreadable("it is empty")
    if file.is_json:
        return "jsonl" if _is_json_lines(file.first_lines) else "json"
    if "\0" in file.first_lines[0]:
        if utf_16 := re.match(rb"([ -~]\0){2}|(\0[ -~]){2}", file.head):
            option = Option("encoding", "utf-16-le" if utf_16[1] else "utf-16-be")
            raise Unreadable("it looks like UTF-16 text", advise(". If it is, add {}.", option))
        raise Unreadable(f"it is binary, or damaged: its first line has NUL bytes. {KINDS_READ}")
    dialect = find_dialect(file.first_lines, options)
    if {"bio_ref_subject_id", "probe_subject_id"} <= {*dialect.headers}:
        return "bob"
    told = table or options.key or _maps_columns(options)
    if not told and (format := _scores(file, dialect, options)):
        return format
    return TABLES.get(dialect.delimiter, "csv") if len(dialect.headers) > 1 else "csv"


def is_list_with_header(file: Input, format: str, options: ReadOptions) -> bool:
    """Whether a table tells of nothing but scores, so that only its name can give their truth."""
    if format not in ("csv", *TABLES.values()) or options.format or options.map or options.key:
        return False
    headers = find_dialect(file.first_lines, options).headers
    fields = {understand(header).field or LOOSE.get(key(header)) for header in headers}
    return fields - {None} == {"score"} and "mated" not in options.set


def _check_fit(file: Input, format: str) -> None:
    """A binary file says what it is."""
    kind = file.binary_format
    fitting = {kind, "matrix", "score-lists"} if file.array_kind else {kind}
    fitting |= {"matrix", *DEVICES} if kind == "excel" else set()
    if kind and format not in fitting:
        raise Unreadable(f"it is {kind}, and not {format}", NO_FORMAT)
    if format == "jsonl" and any(file.first_lines) and not any("{" in x for x in file.first_lines):
        raise Unreadable("it is not JSON Lines", NO_FORMAT)


def _is_one_list(file: Input, options: ReadOptions) -> bool:
    from biotrial.collector.files.arrays import load_arrays

    named = is_mated_name(file.name) is not None and not (options.key or "mated" in options.set)
    return named and (file.array_kind == "npy" or len(load_arrays(file)) == 1)


def _maps_columns(options: ReadOptions) -> bool:
    """Whether the user has said what numbered columns are, beyond which holds the score."""
    return any(position(c) and name != "score" for name, c in options.map.items())


def _scores(file: Input, dialect: Dialect, options: ReadOptions) -> str | None:
    named = is_mated_name(file.name) is not None
    if len(dialect.headers) > 1 and tells_results(dialect.headers, options):
        # `label score` and bob's columns may have a header too.
        spaced = dialect.delimiter == SPACES and not options.map
        format = scores.recognise_scores(file) if spaced else None
        if format or tells_results(dialect.headers, ReadOptions()):
            return format
    format = scores.recognise_scores(file)
    if named and format is None and _is_unlabelled(file, dialect) and "mated" not in options.set:
        return "score-lists"
    # One column headed `score` is a table, unless the file's name gives its truth.
    if not named and ((format == "score-lists" and dialect.strength) or options.map):
        return None if format == "score-lists" or "score" in options.map else format
    return format


def _is_unlabelled(file: Input, dialect: Dialect) -> bool:
    """Whether its lines end in a score, and nothing in them says whose it is."""
    if any(understand(h).field or is_mated_name(h) is not None for h in dialect.headers):
        return False
    rows = first_rows(file.first_lines, separator(file.first_lines))
    rows = [[field for field in row if field] for row in rows[-20:]]
    scored = sum(bool(SCORE.fullmatch(row[-1])) for row in rows)
    return not has_both_labels(rows) and scored * 2 >= len(rows)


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
