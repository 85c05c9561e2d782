"""JSON Lines, and JSON documents that hold a list of attempts."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.inputs import Input, count_lines
from biotrial.collector.files.objects import from_objects
from biotrial.schema import limits
from biotrial.schema.errors import Problem
from biotrial.schema.log import CANDIDATES

SAMPLE = 1_000  # lines that show the type of each member
TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), list: CANDIDATES}


def read_json_lines(source: Input) -> Iterator[Cells]:
    line = 1
    with source.text() as stream:
        for block in source.blocks(stream):
            content = block.encode()
            count = count_lines(content)
            table = _parse(content) if count > SAMPLE else None
            if table is not None and len(table) == count:
                yield raw.from_table(table, np.arange(line, line + count))
            else:
                yield _parse_slowly(block, line)
            line += count


def _parse(block: bytes) -> pa.Table | None:
    """Arrow's reading of a regular block. It is told the types, or it would drop time zones."""
    types: dict[str, pa.DataType] = {}
    starts = np.linspace(0, len(block), SAMPLE, endpoint=False, dtype=int).tolist()
    try:
        for start in starts:
            start = block.rfind(b"\n", 0, start) + 1
            for name, value in json.loads(
                block[start : block.find(b"\n", start) + 1 or None]
            ).items():
                if value is None:
                    types.setdefault(name, pa.null())
                elif types.get(name) != pa.float64():
                    types[name] = TYPES[type(value)]
        schema = pa.schema({n: pa.string() if t == pa.null() else t for n, t in types.items()})
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
        return pyarrow.json.read_json(raw.arrow_buffer(block), parse_options=options)
    except (ValueError, KeyError, AttributeError, RecursionError, pa.ArrowException):
        return None


def _parse_slowly(block: str, first_line: int) -> Cells:
    objects, lines, problems = [], [], []
    for line, text in enumerate(block.split("\n"), first_line):
        if not (text := text.strip().lstrip("\ufeff")):
            continue
        try:
            objects.append(DECODER.decode(text))
            lines.append(line)
        except (ValueError, RecursionError) as error:
            problems.append(Problem(f"is not JSON: {_why(error)}", line, value=text, row=text))
    return from_objects(objects, lines, problems)


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs) and any(members[name] != value for name, value in pairs):
        raise ValueError("an object has two values under one name")
    return members


DECODER = json.JSONDecoder(object_pairs_hook=_members)


def _why(error: Exception) -> str:
    nested = isinstance(error, RecursionError)
    return "it is nested too deeply" if nested else str(getattr(error, "msg", error))[:100]


def _check_values(text: str) -> None:
    """Parsed, `{}` takes twenty times the room of its text. Marks in strings are counted too."""
    objects = text.count("{") + text.count("[")
    if objects > limits.MOST_JSON_OBJECTS or objects + text.count(",") > limits.MOST_JSON_VALUES:
        raise Unreadable(
            f"it holds over {limits.MOST_JSON_OBJECTS:,} objects or over "
            f"{limits.MOST_JSON_VALUES:,} values, the limit for JSON that is read whole. "
            "Save it as JSON Lines, or in several files."
        )


def _documents(source: Input) -> list[Any]:
    """The JSON values of a file: one, or several end to end, as pages are saved."""
    text = source.whole().decode(source.encoding).lstrip("\ufeff")
    _check_values(text)
    found, position = [], 0
    try:
        while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
            document, position = DECODER.raw_decode(text, position)
            found.append(document)
    except (ValueError, RecursionError) as error:
        place = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise Unreadable(f"it is not valid JSON{place}: {_why(error)}") from None
    return found


def json_items(source: Input) -> list[Any]:
    """The same values, with the items of a list in its place."""
    return [item for d in _documents(source) for item in (d if isinstance(d, list) else [d])]


def read_json(source: Input) -> Iterator[Cells]:
    """A list of objects, bare or as the one list in an object. `line` is the place in the list."""
    objects = [entry for document in _documents(source) for entry in _attempts(document)]
    return raw.in_batches(from_objects(objects, range(1, len(objects) + 1)), limits.CHUNK_ROWS)


def _attempts(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = {
        name: value
        for name, value in document.items()
        if isinstance(value, list) and name != "candidates" and all(type(v) is dict for v in value)
    }
    if "attempts" in lists or len(lists) == 1:
        return lists.get("attempts") or next(iter(lists.values()))
    return [document]
