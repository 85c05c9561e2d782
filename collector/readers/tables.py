"""What every table goes through, whatever its format: tidying, unfolding and conversion."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.readers.cells import Cells, mask, matching, text
from biotrial.collector.readers.convert import Converter
from biotrial.collector.readers.inputs import named_errors
from biotrial.collector.readers.wide import find_wide
from biotrial.collector.source import Chunk, Source

SUMMARY = r"(?i)^\s*((grand |sub)?totals?|sum|average|mean):?\s*$"
FOOTER = 10  # rows


def source_of(
    batches: Iterable[Cells],
    converter: Converter,
    *,
    name: str,
    digest: str,
    format: str,
    damage_is_routine: bool = False,
) -> Source:
    def chunks() -> Iterator[Chunk]:
        with named_errors(name):
            yield from converter.chunks(batches)

    return Source(
        name=name,
        digest=digest,
        format=format,
        chunks=chunks(),
        headers=converter.headers,
        notes=converter.notes,
        damage_is_routine=damage_is_routine,
        as_new=converter.options.as_new,
    )


def attempt_rows(batches: Iterable[Cells], converter: Converter) -> Iterator[Cells]:
    """A table's batches as one row per attempt, without the rows that are none."""
    wide, looked = None, False
    for cells in batches:
        cells = cells.without(cells.blank_rows())
        if len(cells):
            cells = _without_summaries(_without_headers(cells), converter)
            if not looked:
                wide, looked = find_wide(cells, converter.layout), True
            yield wide.unfold(cells) if wide else cells
        elif cells.problems:
            yield Cells({}, cells.lines, cells.problems)


def _without_headers(cells: Cells) -> Cells:
    """Files put end to end repeat their header."""
    repeats = np.ones(len(cells), bool)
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
    start = max(len(cells) - FOOTER, 0)
    first = text(next(iter(cells.columns.values()))[start:])
    summaries = np.zeros(len(cells), bool)
    summaries[start:] = np.logical_and.accumulate(matching(first, SUMMARY)[::-1])[::-1]
    if not summaries.any() or summaries[start:].all() or "collection_policy" in cells.columns:
        return cells
    for line in cells.lines[summaries]:
        converter.notes.append(f"Line {line} is a summary of the rows above, and is left out.")
    return cells.without(summaries)
