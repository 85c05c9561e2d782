"""Lists of scores that are all mated or all non-mated, in a column, in a row or side by side."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files.arrays import only_list
from biotrial.collector.files.cells import Cells, Unreadable, mask
from biotrial.collector.files.comparisons import (
    EVERY_NUMBER,
    FAILURES,
    ScoreReader,
    fitting,
    listed,
    places,
    several_columns,
)
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.fields import (
    SCORE,
    SplitLines,
    first_rows,
    has_decimal_commas,
    is_counter,
    read_fields,
    separator,
    without_empty_ends,
)
from biotrial.collector.files.headers import position
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.questions import advise
from biotrial.collector.files.scales import is_mated_name
from biotrial.collector.files.words import LABELS, has_both_labels
from biotrial.schema.advice import Option
from biotrial.schema.errors import quote
from biotrial.schema.headers import key, understand
from biotrial.schema.records import spans
from biotrial.schema.words import plain

NO_LIST = advise(". Leave out {format}, or name the columns with {map}.")


def read_list(file: Input, converter: Converter, *, mated: bool, scale: str) -> Iterator[Cells]:
    origin = PurePath(file.name).name
    if file.array_kind:
        columns = only_list(file, converter.score_columns)
        batches = (
            listed(scores, places(len(scores)), mated=mated, scale=scale + name, origin=origin)
            for name, scores in columns.items()
        )
        return map(ScoreReader(converter), batches)
    lines = _text_list(file, converter, mated, scale, origin)
    return fitting(map(ScoreReader(converter), lines), "a list of scores", NO_LIST)


def _is_score(field: str) -> bool:
    return bool(SCORE.fullmatch(field)) or plain(field) in FAILURES


def _text_list(
    file: Input, converter: Converter, mated: bool, scale: str, origin: str
) -> Iterator[Cells]:
    in_one = has_decimal_commas(file.first_lines, converter.options)
    mark = "," if in_one is False else separator(file.first_lines)
    rows = [_unpadded(row) for row in first_rows(file.first_lines, mark)]
    titles = _titles(rows, converter)
    header, rows = rows[titles - 1] if titles else [], rows[titles:]
    width = max(sorted({*map(len, rows)})[::-1], key=[*map(len, rows)].count, default=1)
    full = [row for row in rows if len(row) == width]
    labelled = any(all(plain(c) in LABELS for c in column) for column in zip(*full, strict=True))
    if labelled and has_both_labels(full):
        raise Unreadable("its lines have labels of their own", advise(": leave out {format}"))
    lacks_last = width == 1 and file.first_lines[0].endswith(",")
    if lacks_last and is_counter([row[0].strip(",") for row in rows]):
        raise Unreadable("it holds only the numbers of its rows: the scores after them are empty")
    numeric = [n for n in range(width) if all(_is_score(row[n]) for row in full)]
    in_a_row = (
        len(rows) == 1
        and len(header) != width > 1
        and sum(map(_is_score, rows[0][1:])) * 2 >= width
    )
    in_a_row &= width > 3 or all(map(_is_score, rows[0] if rows else [])) or not numeric
    wanted = converter.score_columns
    every = wanted == [EVERY_NUMBER] or (in_a_row and not wanted)
    columns = {} if every else _score_columns(header, full, numeric, wanted)
    # A short line may have lost its score, and an id that is a number must not stand in for it.
    doubtful = [n + 1 for n in numeric if n + 1 < width]
    for fields in map(without_empty_ends, read_fields(file, mark)):
        fields, titles = fields.only(slice(titles, None)), max(titles - len(fields), 0)
        if every:
            named = in_a_row and is_mated_name(rows[0][0]) is not None
            yield _every_number(fields, named, mated, scale, origin)
            continue
        is_last = list(columns.values()) == [-1]
        bad = np.isin(fields.counts, doubtful) if is_last else fields.counts != width
        if width == 1:
            bad = fields.counts > 1
            bad[bad] = raw.matching(fields.only(bad).column(-2), r"^[-+]?\d*\.\d+$")
        problems = fields.problems(bad, f"is unlike the lines of {width} fields (in {origin})")
        fields = fields.only(~bad)
        for name, place in columns.items():
            scores = fields.column(place)
            cells = listed(scores, fields.lines, mated=mated, scale=scale + name, origin=origin)
            yield replace(cells, problems=problems)
            problems = []


def _unpadded(row: list[str]) -> list[str]:
    return row[: max(place for place, field in enumerate(row, 1) if field)]


def _titles(rows: Sequence[Sequence[str]], converter: Converter) -> int:
    """How many lines stand above the scores. A word that could be a damaged score is no title."""
    if converter.options.header is not None:
        return int(converter.options.header and bool(rows))
    if len(rows) < 2:
        return int(bool(rows) and understand(rows[0][-1]).field == "score")
    if rows[0] == ["", "0"]:  # as pandas heads a Series
        return 1
    count = next((n for n, row in enumerate(rows) if any(map(_is_score, filter(None, row)))), 0)
    names = rows[count - 1] if count else []
    known = any(understand(name).field or is_mated_name(name) is not None for name in names)
    if not (known or len(names) == len(rows[count]) > 1):
        return 0
    if count > 1 or understand(names[-1]).field != "score":
        converter.note(f"The line {quote(' '.join(names))} is read as a header.")
    return count


def _score_columns(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric: list[int], wanted: Sequence[str]
) -> dict[str, int]:
    """The places of the scores, each under what it adds to the name of the scale."""
    width = len(rows[0]) if rows else 1
    names = list(header) if len(header) == width else [str(n + 1) for n in range(width)]
    if wanted:
        found = []
        for name in wanted:
            same = [n for n in range(width) if key(names[n]) == key(name)]
            if not (same := same or [n for n in range(width) if n + 1 == position(name)]):
                raise Unreadable(
                    Option("map"),
                    f" names the column {quote(name)}, but the file has no such column",
                )
            found.append(same[0])
        return {f"/{names[n]}" if width > 1 else "": n for n in found}
    named = [n for n in range(width) if understand(names[n]).field == "score"]
    if len(named) == 1 and named != [width - 1]:
        return {"": named[0]}
    fractional = [n for n in numeric if any(re.search(r"[.,%]", row[n]) for row in rows)]
    if fractional and fractional != [width - 1]:
        scores = sorted({*fractional, *numeric[-1:]})
        if len(header) == width and scores == fractional:
            return {f"/{names[n]}" if len(scores) > 1 else "": n for n in scores}
        if scores != fractional or len(scores) > 1:
            raise several_columns([names[n] for n in scores])
        return {"": scores[0]}
    if len(numeric) > 1 and is_counter([row[-1] for row in rows]):
        raise several_columns([names[n] for n in numeric])
    return {"": -1}


def _every_number(fields: SplitLines, named: bool, mated: bool, scale: str, origin: str) -> Cells:
    counts = fields.counts - named
    scores = fields.values.take(spans(fields.starts + named, counts))
    cells = listed(scores, np.repeat(fields.lines, counts), mated=mated, scale=scale, origin=origin)
    return cells.without(mask(pc.equal(scores, "")))
