"""What every table goes through, whatever its format: tidying, unfolding and conversion."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable, mask, matching, trimmed
from biotrial.collector.files.comparisons import as_comparisons
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.failures import with_return_codes
from biotrial.collector.files.inputs import named_errors
from biotrial.collector.files.matcher_columns import find_matchers
from biotrial.collector.files.numbers import plain_numbers
from biotrial.collector.files.questions import advise
from biotrial.collector.files.score_tables import score_table
from biotrial.collector.files.successes import doubt_successes
from biotrial.collector.files.wide import find_wide
from biotrial.collector.ingest.source import Chunk, Source
from biotrial.schema import limits
from biotrial.schema.errors import Problem, quote
from biotrial.schema.headers import is_export, key

SUMMARY = r"(?i)^\s*((grand |sub)?totals?|sum|average|mean):?\s*$"
TOTAL = r"(?i)^(grand )?totals?:?$"  # all that is no level in a program's rows
RANKS = {"rank", "candidaterank", "candidateindex", "candidatenumber"}
FOOTER = 10  # rows
FEWEST_SUMMED = 3  # rows
NUMBER = r"[-+\d.,:% ]+"
BARE_TOTAL = "has only numbers, unlike the rows above: if it sums them up, write Total before them"


def source_of(
    batches: Iterable[Cells], converter: Converter, *, name: str, digest: str, format: str
) -> Source:
    def chunks() -> Iterator[Chunk]:
        with named_errors(name):
            bad = 0
            for chunk in converter.chunks(batches):
                if (bad := bad + len(chunk.problems)) > limits.MOST_BAD_ROWS:
                    raise Unreadable(
                        f"it has over {limits.MOST_BAD_ROWS:,} problems, the limit, such as ",
                        chunk.problems[0].located,
                    )
                yield chunk

    return Source(
        name=name,
        digest=digest,
        format=format,
        chunks=chunks(),
        headers=converter.headers,
        notes=converter.notes,
        as_new=converter.options.as_new,
        date_order=lambda: converter.shown_date_order,
        doubts_devices="device" not in converter.options.map,
    )


def attempt_rows(batches: Iterable[Cells], converter: Converter) -> Iterator[Cells]:
    """A table's batches as one row per attempt, without the rows that are none."""
    batches = tidied(batches, converter)
    for first in batches:
        if not len(first) or converter.is_export:
            yield first
        elif matchers := find_matchers(first, converter):
            yield from (matchers.unfold(c) if len(c) else c for c in chain([first], batches))
        elif read_scores := score_table(first, converter):
            yield from as_comparisons(read_scores(chain([first], batches)))
        else:
            _refuse_candidates(first, converter)
            if not converter.is_sheet:
                doubt_successes(first, converter.options)
            wide = find_wide(first, converter.layout)
            for cells in chain([first], batches):
                yield wide.unfold(cells) if wide and len(cells) else cells


def tidied(batches: Iterable[Cells], converter: Converter) -> Iterator[Cells]:
    """Without blank rows, repeated headers and totals."""
    for cells in batches:
        if is_export(cells.columns):
            converter.take_as_export()
        cells = cells.without(cells.blank_rows())
        if len(cells) and converter.is_export:
            yield _without_headers(cells)
        elif len(cells):
            cells = _without_summaries(_without_headers(cells), converter)
            yield with_return_codes(
                cells, converter.options, converter.score_columns, converter.note
            )
        elif cells.problems:
            yield Cells({}, cells.lines, cells.problems)


def sheet_rows(batches: Iterable[Cells], converter: Converter) -> Iterator[Cells]:
    """The same for a table that people may have typed."""
    converter.is_sheet = True
    return _doubting_bare_totals(attempt_rows(batches, converter), converter)


def _refuse_candidates(cells: Cells, converter: Converter) -> None:
    """A search with a row for each candidate would pass for several verifications."""
    told = {*map(key, (*converter.options.ignore, *converter.options.map.values()))}
    for header, column in cells.columns.items():
        is_rank = key(header) in RANKS - told
        if is_rank and (ranks := plain_numbers(raw.text(column[:1000]))) is not None:
            follows, restarts = np.diff(ranks) == 1, ranks[1:] == ranks[0]
            if ranks[0] <= 1 and follows.sum() * 2 >= len(ranks) and (follows | restarts).all():
                raise Unreadable(
                    f"its column {quote(header)} shows that each row is one candidate of a "
                    "search, not a whole attempt. Give each search one row, with `candidates` "
                    "such as A:0.91|B:0.40",
                    advise("; or write `candidate real probe score` and add {format:bob-search}."),
                )


def _without_headers(cells: Cells) -> Cells:
    """Files put end to end repeat their header."""
    repeats = np.full(len(cells), not all(h.lstrip("#").isdecimal() for h in cells.columns))
    for header, column in cells.columns.items():
        if header.startswith("#"):
            continue
        if not (pa.types.is_string(column.type) or pa.types.is_dictionary(column.type)):
            return cells
        repeats &= mask(pc.is_in(column, pa.array([header, f"\ufeff{header}"])))
        if not repeats.any():
            break
    return cells.without(repeats)


def _without_summaries(cells: Cells, converter: Converter) -> Cells:
    """A sheet's closing "Total" would pass for an attempt with that score."""
    if len(cells) < 2:
        return cells
    start = max(len(cells) - FOOTER, 0)
    columns = list(cells.columns.values())[: None if converter.is_sheet else 1]
    label = pc.coalesce(*(trimmed(column[start:]) for column in columns))
    labelled = matching(label, SUMMARY if converter.is_sheet else TOTAL)
    summaries = np.zeros(len(cells), bool)
    summaries[start:] = np.logical_and.accumulate(labelled[::-1])[::-1]
    # Where "average" also opens a row among the attempts, it is a level of some factor.
    is_level = (matching(label, "(?i)average|mean") & labelled & ~summaries[start:]).any()
    if not summaries.any() or summaries[start:].all() or is_level:
        return cells
    for line in cells.lines[summaries]:
        converter.notes.append(f"Line {line} is a summary of the rows above, and is left out.")
    return cells.without(summaries)


def _doubting_bare_totals(batches: Iterable[Cells], converter: Converter) -> Iterator[Cells]:
    """A sheet's last row is a bad row if it has only numbers, and lacks what all others have."""
    held = None
    for cells in batches:
        if held is not None:
            yield held
        held = cells
    if held is None:
        return
    tail = held.take(np.arange(max(len(held) - FOOTER, 0), len(held)))
    if len(tail) > FEWEST_SUMMED and converter.is_sheet:
        columns = [trimmed(column) for column in tail.columns.values()]
        last = [column[-1].as_py() for column in columns]
        lacks = [v is None and c.null_count == 1 for v, c in zip(last, columns, strict=True)]
        if lacks[0] and sum(lacks) > 1 and all(re.fullmatch(NUMBER, v) for v in last if v):
            row = ",".join(value or "" for value in last)
            problem = Problem(BARE_TOTAL, int(held.lines[-1]), value=row, row=row)
            held = replace(held.take(np.arange(len(held) - 1)), problems=[*held.problems, problem])
    yield held
