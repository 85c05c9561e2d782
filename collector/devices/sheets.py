"""The tables that terminals and their programs export, as text or as workbooks."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.devices.events import REPEAT, repeats
from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.headers import position
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import advise
from biotrial.schema import limits
from biotrial.schema.errors import Problem
from biotrial.schema.headers import key
from biotrial.schema.text import SPACE
from biotrial.schema.values import as_text

LONGEST_ROW = 5_000  # characters; no terminal writes more
MOMENT = re.compile(r"\d:\d\d")

Rows = list[list[str]]


@dataclass(frozen=True)
class Sheet:
    """A text file under one delimiter, or one sheet of a workbook."""

    top: Rows  # its first rows, trimmed
    rows: Callable[..., Rows]  # one for each line: all of them, or at most so many
    is_text: bool = True


def sheets_of(file: Input, options: ReadOptions) -> Iterator[Sheet]:
    """Each way to see the file as a table."""
    if file.is_workbook:
        yield from _workbook(file, options)
        return
    lines = [line[:LONGEST_ROW] for line in file.first_lines]
    for mark in "\t,;|":
        if any(mark in line for line in lines):
            top = [[cell.strip(SPACE) for cell in row] for row in _split(lines, mark)]
            yield Sheet(top, partial(_text_rows, file, mark))


def _text_rows(file: Input, mark: str, most: int | None = None) -> Rows:
    if most:
        return _split(file.head_lines[:most], mark)
    with file.text(errors="replace") as stream:  # only names are not ASCII, and none is stored
        text = "".join(file.blocks(stream))
    return _split(text.replace("\0", "").split("\n"), mark)


def _split(lines: list[str], mark: str) -> Rows:
    """A row for each line: a stray quotation mark must not take in the lines after it."""
    with suppress(csv.Error):
        rows = list(csv.reader(lines, delimiter=mark, skipinitialspace=True))
        if len(rows) == len(lines):
            return rows
    return [_split([line], mark)[0] for line in lines] if len(lines) > 1 else [lines]


def _workbook(file: Input, options: ReadOptions) -> Iterator[Sheet]:
    from biotrial.collector.files.workbooks import log_sheets

    def rows(sheet: Any, most: int | None = None) -> Rows:
        found = sheet.to_python(skip_empty_area=False, nrows=most)
        return [[(as_text(cell) or "").strip(SPACE) for cell in row] for row in found]

    for sheet in log_sheets(file, options, every=True).values():
        yield Sheet(rows(sheet, limits.HEADER_WITHIN), partial(rows, sheet), is_text=False)


@dataclass(frozen=True)
class DeviceTable:
    sheet: Sheet
    header_row: int  # the row before the first event; -1 if that is the first
    headers: Sequence[str]

    @cached_property
    def keys(self) -> list[str]:
        return list(map(key, self.headers))

    @property
    def body(self) -> Rows:
        return [row for row in self.sheet.top[self.header_row + 1 :] if any(row)]

    def place(self, names: str) -> int | None:
        """The column with the first of these names, which are written as `key` gives them."""
        return next((self.keys.index(name) for name in names.split() if name in self.keys), None)

    def named(self, column: str) -> int | None:
        """The column that a user names by its header, or by its number from 1."""
        if number := position(column.strip()):
            return number - 1 if number <= len(self.headers) else None
        return self.place(key(column))

    def places(self, wanted: Mapping[str, str]) -> dict[str, int]:
        """The `place` of each wanted column that is here."""
        return {name: at for name, names in wanted.items() if (at := self.place(names)) is not None}

    def sample(self, place: int | None) -> list[str]:
        if place is None:
            return []
        return [row[place] for row in self.body if place < len(row) and row[place]]

    def count_times(self, place: int | None) -> int:
        return sum(bool(MOMENT.search(cell)) for cell in self.sample(place))

    def unpadded(self, time: str) -> "DeviceTable":
        """Without the tabs that only align the header, if the times show that to be their job."""
        compact = replace(self, headers=[header for header in self.headers if header])
        return max((self, compact), key=lambda table: table.count_times(table.place(time)))

    def cells(self, places: dict[str, int], or_empty: Sequence[str] = ()) -> Cells:
        """These columns, and `REPEAT`. The text of a bad row is not kept, as it holds a name."""
        rows = pa.array(self.sheet.rows()[self.header_row + 1 :], pa.list_(pa.string()))
        values, bounds = pc.utf8_trim(rows.values, SPACE), rows.offsets.to_numpy()
        joined = pc.binary_join(pa.ListArray.from_arrays(rows.offsets, values), "\x1f")
        texts = pc.utf8_rtrim(joined, "\x1f")
        header = self.sheet.top[self.header_row] if self.header_row >= 0 else []
        wanted = ~raw.mask(pc.is_in(texts, pa.array(["", "\x1f".join(header).rstrip("\x1f")])))
        # With a cell too few or too many, the others may be in the wrong columns.
        named = max(place for place, name in enumerate(self.headers) if name) + 1
        usual = Counter(map(len, self.body)).most_common(1)
        least = max(min(named, usual[0][0] if usual else named), max(places.values()) + 1)
        filled = pc.count_substring(texts, "\x1f").to_numpy() + 1
        whole = (np.diff(bounds) >= least) & (filled <= max(named, usual[0][0] if usual else 0))
        lines = np.arange(len(rows)) + self.header_row + 2
        message = f"does not have the header's {named} cells"
        problems = [Problem(message, line) for line in lines[wanted & ~whole].tolist()]
        if not wanted.any():
            raise Unreadable("it has a header, but no events")
        kept = np.flatnonzero(wanted & whole)
        columns = dict.fromkeys(or_empty, pa.nulls(len(kept), pa.string()))
        columns |= {name: values.take(bounds[kept] + place) for name, place in places.items()}
        return Cells(columns | {REPEAT: repeats(texts.take(kept))}, lines[kept], problems)


Fit = Callable[[DeviceTable], DeviceTable | None]  # the table as a reader sees it, if it is its own


def headed(*columns: str) -> Fit:
    return lambda table: None if None in map(table.place, columns) else table


def find_table(sheets: Sequence[Sheet], fits: Fit) -> DeviceTable | None:
    """The first header that fits."""
    tables = (DeviceTable(sheet, at, row) for sheet in sheets for at, row in enumerate(sheet.top))
    return next(filter(None, (fits(table) for table in tables if len(table.headers) > 1)), None)


def sole_table(file: Input, options: ReadOptions, fits: Fit) -> DeviceTable | None:
    """The same, but a workbook must have no other such sheet."""
    found = [table for sheet in sheets_of(file, options) if (table := find_table([sheet], fits))]
    if len(found) > 1 and not found[0].sheet.is_text:
        advice = advise(" Read each by itself, with {sheets}.")
        raise Unreadable("several of its sheets hold events.", advice)
    return found[0] if found else None


def with_times(cells: Cells) -> Cells:
    """Join any `date` to the `time`. Equal lines count as repeats only if they have seconds."""
    columns = dict(cells.columns)
    time = columns["time"]
    if "date" in columns:
        date = pc.replace_substring_regex(columns.pop("date"), r"[T ]00:00(:00)?$", "")
        dated = raw.matching(time, r"\d[-/.]\w+[-/.]\d")
        time = pc.if_else(dated, time, pc.binary_join_element_wise(date, time, " "))
    columns["time"] = pc.replace_substring_regex(time, r"\s\s+", " ")
    # Where only minutes are left, as a spreadsheet saves them, equal lines may be two tries.
    columns[REPEAT] = pa.array(raw.mask(columns[REPEAT]) & raw.matching(time, r"\d:\d\d:\d\d"))
    return replace(cells, columns=columns)
