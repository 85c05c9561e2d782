"""The attempt log as CSV, JSON Lines, Parquet and Excel. Numbers and times keep every digit."""

import json
import re
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.export.log import Log
from biotrial.schema.errors import BiotrialError
from biotrial.schema.log import INSTANT
from biotrial.schema.output import signature
from biotrial.schema.text import FORMULA

SHEET_ROWS = 2**20 - 1  # below the header
LONGEST_CELL = 32_767
MOST_CELLS = 20_000_000  # a larger workbook would be past what `import` reads
_OTHER_FORMATS = "export to .csv or .parquet instead"


def guarded(cell: str) -> str:
    """For a CSV file that a spreadsheet may open."""
    return f"'{cell}" if re.match(FORMULA, cell) else cell


def write_csv(log: Log, path: Path) -> None:
    from pyarrow import csv

    with pa.OSFile(str(path), "wb") as file:
        for number, table in enumerate(log):
            columns = [_each_text(_flat(column), _guarded) for column in _arrays(table)]
            headers = _guarded(pa.array(table.column_names)).to_pylist()
            options = csv.WriteOptions(include_header=not number, batch_size=8192)
            if not number and not _is_ascii(log):
                file.write("\ufeff".encode())  # or Excel would read it in the local code page
            csv.write_csv(pa.table(columns, headers), file, options)


def write_parquet(log: Log, path: Path) -> None:
    from pyarrow import parquet

    # Plain text, or each row group would hold every pseudonym, and pandas would see categories.
    tables = (
        pa.table([_each_text(column, lambda text: text) for column in _arrays(t)], t.column_names)
        for t in log
    )
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            writer.write_table(table)
        writer.add_key_value_metadata({"comment": signature("export")})


def write_json_lines(log: Log, path: Path) -> None:
    with path.open("wb") as file:
        for table in filter(len, log):
            values = dict(zip(table.column_names, map(_json, _arrays(table)), strict=True))
            for name in values.keys() & {"collection_policy", "acquisition"}:  # null tells too
                values[name] = values[name].fill_null("null")
            lines = _joined(_json_objects(values), "\n")
            file.write(
                _each_list(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
            )


def write_workbook(log: Log, path: Path) -> None:
    """Text is written as text, so `=1+1` is no formula. A full sheet runs on to the next."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    _refuse_if_too_large(log)
    # Beside the output, so that no copy of the log is left among the system's temporary files.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".biotrial-") as scratch:
        workbook = Workbook(path, {"constant_memory": True, "tmpdir": scratch})
        headers = next(iter(log)).column_names
        sheet = _add_sheet(workbook, headers)
        for number, row in enumerate(_rows(log)):
            if number and not number % SHEET_ROWS:
                sheet = _add_sheet(workbook, headers)
            _write_row(sheet, number % SHEET_ROWS + 1, row)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _refuse_if_too_large(log: Log) -> None:
    cells = 0
    for table in log:
        cells += sum(len(column) - column.null_count for column in table.columns)
        if cells > MOST_CELLS:
            raise BiotrialError(f"the log has over {MOST_CELLS:,} cells; {_OTHER_FORMATS}")


def _add_sheet(workbook: Any, headers: list[str]) -> Any:
    count = len(workbook.worksheets())
    sheet = workbook.add_worksheet(f"attempts {count + 1}" if count else "attempts")
    sheet.freeze_panes(1, 0)
    sheet.set_row(0, None, workbook.add_format({"bold": True}))
    for place, header in enumerate(headers):
        is_time = header.endswith(("started", "ended"))
        sheet.set_column(place, place, 28 if is_time else max(12, len(header) + 2))
    _write_row(sheet, 0, headers)
    return sheet


def _rows(log: Log) -> Iterator[tuple[Any, ...]]:
    for table in log:
        columns = (_each_text(_flat(column), lambda text: text) for column in _arrays(table))
        yield from zip(*(column.to_pylist() for column in columns), strict=True)


class _Exact(float):
    """XlsxWriter would round to 16 digits, which can move a score across its threshold."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def _write_row(sheet: Any, row: int, cells: Any) -> None:
    for place, cell in enumerate(cells):
        if not isinstance(cell, str):
            if cell is not None:
                sheet.write_number(row, place, _Exact(cell))
        elif len(cell) > LONGEST_CELL:
            limit = f"a cell in Excel holds {LONGEST_CELL:,} characters"
            raise BiotrialError(f"{limit}, and one here has {len(cell):,}; {_OTHER_FORMATS}")
        elif cell.startswith("<r>"):  # XlsxWriter would take it for its own markup
            sheet.write_rich_string(row, place, cell[0], cell[1], cell[2:])
        else:
            sheet.write_string(row, place, cell)


def _arrays(table: pa.Table) -> Iterator[pa.Array]:
    return (column.combine_chunks() for column in table.columns)


def _is_ascii(log: Log) -> bool:
    texts = [log.keys, *log.words.values(), *(levels for _, levels in log.factors.values())]
    plain = all(pc.all(pc.string_is_ascii(some), min_count=0).as_py() for some in texts)
    return plain and all(map(str.isascii, log.factors))


def _each_text(column: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """A text column changed, once for each distinct value where it is encoded."""
    if pa.types.is_dictionary(column.type):
        return change(column.dictionary).take(column.indices)
    return change(column) if column.type == pa.string() else column


def _guarded(text: pa.Array) -> pa.Array:
    return _replaced(text, FORMULA, r"'\0")


def _replaced(text: pa.Array, pattern: str, replacement: str) -> pa.Array:
    if not pc.any(pc.match_substring_regex(text, pattern)).as_py():  # far quicker than replacing
        return text
    return pc.replace_substring_regex(text, pattern, replacement)


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _each_list(lists: pa.Array, separator: str, entries: pa.Array | None = None) -> pa.Array:
    """Each list's entries, or those given in their place, joined."""
    if entries is not None:
        lists = pa.ListArray.from_arrays(lists.offsets, entries, mask=lists.is_null())
    return pc.binary_join(lists, separator)


def _flat(column: pa.Array) -> pa.Array:
    """Times and candidate lists as text."""
    if column.type == INSTANT:
        text = column.cast(pa.timestamp("us")).cast(pa.string())
        return _joined(pc.binary_replace_slice(text, 10, 11, "T"), "Z")
    if not pa.types.is_list(column.type):
        return column
    ids, scores = column.values.flatten()
    ids = _replaced(ids.fill_null(""), r"[\\|:]", r"\\\0")
    lists = _each_list(column, "|", _joined(ids, ":", scores.cast(pa.string()).fill_null("")))
    return pc.if_else(pc.equal(lists, ""), "none", lists)


def _json(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        ids, scores = map(_json, column.values.flatten())
        entries = _json_objects({"id": ids.fill_null("null"), "score": scores})
        return _joined("[", _each_list(column, ",", entries), "]")
    return _each_text(_flat(column), _json_text).cast(pa.string())


def _json_text(text: pa.Array) -> pa.Array:
    quoted = _joined('"', text, '"')
    special = pc.match_substring_regex(text, r'["\\\x00-\x1f\x{85}\x{2028}\x{2029}]')
    if not pc.any(special).as_py():
        return quoted
    escaped = pa.array(map(json.dumps, text.filter(special).to_pylist()), pa.string())
    return pc.replace_with_mask(quoted, special, escaped)


def _json_objects(members: dict[str, pa.Array]) -> pa.Array:
    """Null members are left out. The first must have none."""
    pairs = (_joined(f"{json.dumps(name)}:", values) for name, values in members.items())
    return _joined("{", pc.binary_join_element_wise(*pairs, ",", null_handling="skip"), "}")
