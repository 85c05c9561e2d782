"""Excel and OpenDocument workbooks."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.columns import quoted
from biotrial.collector.files.header_row import table_start
from biotrial.collector.files.headers import tells_results
from biotrial.collector.files.inputs import Input, check_document, check_unpacked
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import advise
from biotrial.schema import limits
from biotrial.schema.errors import quote
from biotrial.schema.headers import is_export
from biotrial.schema.values import as_text

FAR_COLUMN = re.compile(rb' r="([A-Z]{2,3})\d')
LAST_ROW = re.compile(rb' r="[A-Z]*(\d{1,10})')


def log_sheets(file: Input, options: ReadOptions, every: bool = False) -> dict[str, CalamineSheet]:
    """The sheets that the user named, or else `every` one, or the one that holds a log."""
    content = io.BytesIO(file.whole())
    with _explained():
        _check_size(content)
        content.seek(0)
        workbook = CalamineWorkbook.from_filelike(content)
        names = workbook.sheet_names
        for wanted in options.sheets:
            if wanted not in names:
                raise Unreadable(f"it has no sheet {quote(wanted)}, only {quoted(names)}")
        shown = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        chosen = options.sheets or (names if every else shown)
        sheets = {name: _sheet(workbook, name) for name in chosen}
        if options.sheets or every or len(sheets) == 1:
            return sheets
        headers = {name: _header(sheet, options)[1] for name, sheet in sheets.items()}
    logs = [name for name in sheets if tells_results(headers[name], options)]
    # An export runs on to further sheets when one is full.
    if len(logs) != 1 and not (logs and all(is_export(headers[n]) for n in logs)):
        raise Unreadable(
            f"any of the sheets {quoted(logs or shown)} could be the log",
            advise(". Name each one to read with {sheets}."),
        )
    return {name: sheets[name] for name in logs}


def _sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        raise Unreadable(f"it cannot be read as a workbook: {quote(error)}") from None


def _check_size(content: io.BytesIO) -> None:
    if not zipfile.is_zipfile(content):
        return
    with zipfile.ZipFile(content) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_document(unpacked)
        check_unpacked(unpacked, len(content.getvalue()))
        for name in filter(re.compile(r"worksheets/[^/]*\.xml$").search, archive.namelist()):
            letters, rows = _extent(archive.read(name))
            width = sum((ord(c) - 64) * 26**n for n, c in enumerate(reversed(letters)))
            if width * rows > limits.MOST_SHEET_CELLS:
                raise Unreadable(
                    f"a sheet reaches to cell {letters}{rows}, past the limit of "
                    f"{limits.MOST_SHEET_CELLS:,} cells. Delete what lies beyond the log."
                )


def _extent(sheet: bytes) -> tuple[str, int]:
    """The last column and row. A sheet need not state them, and all between is held in memory."""
    columns = {found[1].decode() for found in FAR_COLUMN.finditer(sheet)}
    last = LAST_ROW.match(sheet, max(sheet.rfind(b' r="'), 0))
    return max(columns, key=lambda c: (len(c), c), default="Z"), int(last[1]) if last else 0


def _header(sheet: CalamineSheet, options: ReadOptions) -> tuple[int, list[str]]:
    top = sheet.to_python(skip_empty_area=False, nrows=limits.HEADER_WITHIN)
    rows = [[as_text(cell) or "" for cell in row] for row in top]
    index, _, headless = table_start(rows, options)
    if headless:
        return index - 1, [""] * len(rows[index]) if rows else []
    return index, rows[index] if rows else []


def sheet_as_text(file: Input, options: ReadOptions) -> str:
    """The one sheet of a workbook, with tabs between its cells."""
    sheet, *others = log_sheets(file, options).values()
    if others:
        raise Unreadable("name one sheet at a time")
    with _explained():
        rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
    columns = (raw.text(_column(cells)).to_pylist() for cells in zip(*rows, strict=True))
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue()


def read_sheet(sheet: CalamineSheet, options: ReadOptions) -> Iterator[Cells]:
    with _explained():
        index, headers = _header(sheet, options)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    try:
        merged = sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:
        merged = []
    # A name merged down beside its attempts belongs to each of them.
    for (top, left), (bottom, _) in merged:
        if index < top < len(rows) and left < len(headers):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    headers = raw.distinct(headers)
    for start in range(index + 1, len(rows), limits.CHUNK_ROWS):
        batch = rows[start : start + limits.CHUNK_ROWS]
        columns = map(_column, zip(*batch, strict=True))
        yield Cells(dict(zip(headers, columns, strict=True)), np.arange(len(batch)) + start + 1)


def _column(cells: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, cells))
    values = (
        [c.value if type(c) is CellError else c for c in cells] if CellError in kinds else cells
    )
    if {date, datetime} <= kinds:  # midnight comes as a bare date
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    if set(map(type, values)) - {type(None)} == {datetime}:
        return pa.array(values, pa.timestamp("us"))
    return raw.from_values(values)
