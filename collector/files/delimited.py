"""CSV and its relatives. Arrow parses each block that has one row a line; `csv` takes the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells
from biotrial.collector.files.columns import is_nameless
from biotrial.collector.files.header_row import NUMBER, table_start
from biotrial.collector.files.headers import numbered
from biotrial.collector.files.inputs import Input, count_lines, next_line
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.words import COMMENT
from biotrial.schema.errors import Problem
from biotrial.schema.headers import is_export, is_personal, understand
from biotrial.schema.limits import LONGEST_LINE
from biotrial.schema.text import GUARDED

DELIMITERS = "\t,;|"
SPACES = " "

PIECE = 500_000  # characters
FEW_VALUES = {None, "attempt", "kind", "subject", "claimed", "mated", "device", "acquisition"}
FEW_VALUES |= {"reason", "decision", "outcome", "attack", "collection_policy", "caveats"}

csv.field_size_limit(LONGEST_LINE)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header_line: int
    headers: Sequence[str]
    strength: int  # how many headers are known
    headless: bool = False  # the data begins at `header_line`, and columns go by their numbers


def find_dialect(lines: Sequence[str], options: ReadOptions) -> Dialect:
    """The delimiter and the header are those that give the most known column names."""
    present = [mark for mark in DELIMITERS if any(mark in line for line in lines)]
    marks = dict.fromkeys(["\t", *present])
    found = {mark: _under(mark, lines, options) for mark in marks}
    best = max(found.values(), key=lambda dialect: (dialect.strength, len(dialect.headers)))
    # Unsplit, `genuine,impostor` would pass for one known name.
    unsplit = len(best.headers) == 1 and any(mark in best.headers[0] for mark in present)
    if unsplit or not best.strength:
        regular = (mark for mark in "\t;|," if mark in marks and _is_regular(lines, mark))
        best = found[next(regular, best.delimiter)]
    if options.format == "spaces" or _is_spaced(lines, best):
        return _under(SPACES, lines, options)
    return best


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        line = "" if re.match(COMMENT, line.lstrip()) else " ".join(line.split())
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _under(delimiter: str, lines: Sequence[str], options: ReadOptions) -> Dialect:
    rows = [_split(line[:100_000], delimiter) for line in lines]
    index, strength, headless = table_start(rows, options)
    if headless:
        width, _ = _usual_width(lines[index:], delimiter)
        return Dialect(delimiter, index + 1, [""] * width, 0, headless=True)
    return Dialect(delimiter, index + 1, _split(lines[index], delimiter), strength)


def _usual_width(lines: Sequence[str], delimiter: str) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    widths = Counter(filter(None, (len(_split(line[:100_000], delimiter)) for line in lines)))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width] / max(widths.total(), 1)


def _is_regular(lines: Sequence[str], delimiter: str) -> bool:
    width, share = _usual_width(lines, delimiter)
    return width > 1 and share > 0.5


def _is_spaced(lines: Sequence[str], otherwise: Dialect) -> bool:
    """Spaces part the cells only where no mark does. The comma of 0,5 is no mark."""
    if otherwise.strength or not _is_regular(lines, SPACES):
        return False
    words = (word for line in lines for word in line[:1000].split() if "," in word)
    if otherwise.delimiter == "," and all(map(NUMBER.fullmatch, words)):
        return True
    return not _is_regular(lines, otherwise.delimiter)


def read_delimited(source: Input, dialect: Dialect) -> Iterator[Cells]:
    with source.text() as stream:
        for _ in range(dialect.header_line - 1):
            next_line(stream)
        lines = (line.lstrip("\ufeff") for line in iter(lambda: next_line(stream), ""))
        headers, line = dialect.headers, dialect.header_line
        if not dialect.headless:
            # The header is read again, as a cell of it may hold a line break.
            reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True)
            again = next(reader, [])
            headers = headers if dialect.delimiter == SPACES else again
            line += reader.line_num
        headers = raw.distinct(headers)
        for block in source.blocks(stream):
            if dialect.delimiter == SPACES:
                block, cells = _parse_spaced(block, headers, line)
            else:
                cells = _parse(block, headers, dialect.delimiter, line)
            if cells is None:
                cells, count = _parse_in_pieces(block, lines, headers, dialect.delimiter, line)
            else:
                count = len(cells)
            yield _unguarded(cells) if is_export(headers) else cells
            line += count


def _parse_spaced(block: str, headers: Sequence[str], line: int) -> tuple[str, Cells | None]:
    """The block with one space between cells and no comments, and its rows if they are regular."""
    if block.isascii() and "\t" not in block and "#" not in block:
        cells = _parse(block, headers, SPACES, line)
        if cells is not None and not any(column.null_count for column in cells.columns.values()):
            return block, cells
    lines = pc.utf8_trim_whitespace(raw.lines_of(block))
    lines = pc.binary_join(pc.utf8_split_whitespace(lines), " ")
    lines = pc.if_else(pc.match_substring_regex(lines, COMMENT), "", lines)
    block = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py() + "\n"
    return block, _parse(block, headers, SPACES, line)


def _unguarded(cells: Cells) -> Cells:
    """An export puts `'` before text that a spreadsheet would run as a formula."""

    def bare(column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            return pa.DictionaryArray.from_arrays(column.indices, bare(column.dictionary))
        guarded = raw.mask(pc.starts_with(column, "'")).any()
        return pc.replace_substring_regex(column, GUARDED, r"\1") if guarded else column

    columns = {re.sub(GUARDED, r"\1", h): bare(column) for h, column in cells.columns.items()}
    return replace(cells, columns=columns)


def _parse(block: str, headers: Sequence[str], delimiter: str, first_line: int) -> Cells | None:
    """The fast path, if every line is a whole row."""
    if block[block.rfind("\n", 0, -1) + 1 :].count('"') % 2:
        return None
    few = pa.dictionary(pa.int32(), pa.string())
    types = {h: few if understand(h).field in FEW_VALUES else pa.string() for h in headers}
    for header, cell in zip(headers, block[: block.find("\n")].split(delimiter), strict=False):
        if "." in cell and NUMBER.fullmatch(cell):  # a measurement, whatever its header
            types[header] = pa.string()
    content = block.encode()
    count = count_lines(content)
    if count * len(headers) > 2 * len(content):  # empty lines, which Arrow would make whole rows
        return None
    try:
        table = pyarrow.csv.read_csv(
            raw.arrow_buffer(content),
            pyarrow.csv.ReadOptions(
                column_names=headers, block_size=max(len(content) // 2 + 2**16, 4 * 2**20)
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != count:
        return None
    cells = raw.from_table(table, np.arange(first_line, first_line + len(table)))
    # Arrow leaves the quotation marks on a cell that has a space before them.
    texts = (getattr(column, "dictionary", column) for column in cells.columns.values())
    spaced = b'"' in content and any(pc.any(pc.starts_with(t, ' "')).as_py() for t in texts)
    return None if spaced else cells


def _parse_in_pieces(
    block: str, after: Iterator[str], headers: Sequence[str], delimiter: str, first_line: int
) -> tuple[Cells, int]:
    """An irregular block's rows, and the lines that they took. Only its odd pieces are slow."""
    rest, parts, line = io.StringIO(block), [], first_line
    while piece := rest.read(PIECE) + rest.readline():
        if (cells := _parse(piece, headers, delimiter, line)) is None:
            cells, count = _parse_slowly(piece, chain(rest, after), headers, delimiter, line)
        else:
            count = len(cells)
        parts.append(cells)
        line += count
    return raw.joined(parts), line - first_line


def _parse_slowly(
    piece: str, more: Iterator[str], headers: Sequence[str], delimiter: str, first_line: int
) -> tuple[Cells, int]:
    """The last row may run on into `more`."""
    lines = io.StringIO(piece).readlines()
    reader = csv.reader(chain(lines, more), delimiter=delimiter, skipinitialspace=True, strict=True)
    width, least = len(headers), _fewest_cells(headers)
    headless = all(map(is_nameless, headers))
    standard = "most rows have" if headless else "the header has"
    private = headless or any(map(is_personal, headers))
    rows, numbers, problems = [], [], []
    while (start := reader.line_num) < len(lines):
        try:
            row = next(reader)
        except csv.Error:
            row, fault = [], "has a quotation mark that is not closed where its cell ends"
        else:
            fault = ""
            if reader.line_num > start + 1 and any(c.count(delimiter) >= width - 1 for c in row):
                fault = "has a quotation mark that takes in the rows after it"
            elif any(map(str.strip, row if len(row) < least else row[width:])):
                fault = f"{standard} {width:,} cells, and this row has {len(row):,}"
        if not fault and not row:
            continue
        if not fault:
            rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
            numbers.append(first_line + start)
            continue
        # Each line that a stray quotation mark swallowed is a row lost, and is counted.
        for index in range(start, reader.line_num):
            text = None if private or index >= len(lines) else lines[index].rstrip("\n")
            message = (
                fault if index == start else f"is inside a quotation from line {first_line + start}"
            )
            problems.append(Problem(message, first_line + index, value=text, row=text))
    return raw.from_rows(headers, rows, numbers, problems), reader.line_num


def _fewest_cells(headers: Sequence[str]) -> int:
    """A short row may have lost any cell, unless all that it lacks are later attempts."""
    needed = len(headers)
    if all(map(is_nameless, headers)):
        return needed
    while needed > 1 and (
        headers[needed - 1].startswith("#") or (numbered(headers[needed - 1]) or (0,))[0] > 1
    ):
        needed -= 1
    return needed
