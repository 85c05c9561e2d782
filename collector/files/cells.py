"""Rows as a file holds them, before their columns and values are understood."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from biotrial.collector.files.questions import Question, Refused, advise
from biotrial.schema.advice import Message, Part
from biotrial.schema.errors import Problem
from biotrial.schema.limits import MIB, MOST_COLUMNS
from biotrial.schema.log import CANDIDATES
from biotrial.schema.records import Ints, Mask
from biotrial.schema.text import ODD_SPACE, SPACE, UNSEEN
from biotrial.schema.values import as_text


class Unreadable(Refused):
    """A fault of the whole file, before `named_errors` has put the file's name in front."""

    def __init__(self, *parts: "Part | Question", problems: Sequence[Problem] = ()) -> None:
        super().__init__(*parts)
        self.problems = problems  # the rows that show it


class Unsettled(Unreadable):
    """An ambiguity that later rows may settle."""


@dataclass(frozen=True)
class Cells:
    """Columns under the file's own headers: text, or the types that the format has."""

    columns: Mapping[str, pa.Array]
    lines: Ints
    problems: Sequence[Problem] = ()  # of rows that could not be split in cells
    origin: str = ""  # the file, where a source has two

    def __len__(self) -> int:
        return len(self.lines)

    def located(self, message: str) -> Message:
        """A problem's message, with the file if that is in doubt."""
        return Message(message, f" (in {self.origin})" if self.origin else "")

    def take(self, rows: Ints) -> Self:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def without(self, unwanted: Mask) -> Self:
        return self.take(np.flatnonzero(~unwanted)) if unwanted.any() else self

    def blank_rows(self) -> Mask:
        blank = np.ones(len(self), bool)
        for column in self.columns.values():
            if not blank.any():
                break
            blank &= ~filled(column)
        return blank


def from_table(table: pa.Table, lines: Ints) -> Cells:
    columns = (column.combine_chunks() for column in table.columns)
    return Cells(dict(zip(distinct(table.column_names), columns, strict=True)), lines)


def from_rows(
    headers: Sequence[str],
    rows: Sequence[Sequence[object]],
    lines: Sequence[int],
    problems: Sequence[Problem] = (),
) -> Cells:
    columns = zip(*rows, strict=True) if rows else [()] * len(headers)
    named = {name: from_values(column) for name, column in zip(headers, columns, strict=True)}
    return Cells(named, np.array(lines, np.int64), problems)


def from_values(values: Sequence[Any]) -> pa.Array:
    """A column of Python values, as text unless it is plainly of one type."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds == {float}:
            return pa.array(values, pa.float64(), from_pandas=True)
        return pa.array(values if kinds <= {str} else list(map(as_text, values)), pa.string())
    except UnicodeError:
        raise Unreadable("it holds text that is not valid Unicode") from None


def distinct(headers: Sequence[str]) -> list[str]:
    """Headers that tell the columns apart. A column with none gets `#` and its position."""
    if len(headers) > MOST_COLUMNS:
        raise Unreadable(
            f"it has {len(headers):,} columns; the limit is {MOST_COLUMNS:,}",
            advise(". If it is a matrix of scores, add {format:matrix}."),
        )
    names: dict[str, None] = {}
    for position, header in enumerate(headers, 1):
        name = " ".join(header.lstrip("\ufeff").split())
        names[name if name and name not in names else f"{name}#{position}"] = None
    return list(names)


def joined(parts: Sequence[Cells]) -> Cells:
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        pieces = [part.columns.get(name, pa.nulls(len(part), pa.string())) for part in parts]
        if len({piece.type for piece in pieces}) > 1:
            pieces = [
                p if pa.types.is_dictionary(p.type) else text(p).dictionary_encode() for p in pieces
            ]
        columns[name] = pa.concat_arrays(pieces)
    problems = [problem for part in parts for problem in part.problems]
    return Cells(columns, np.concatenate([part.lines for part in parts]), problems)


def in_batches(cells: Cells, size: int) -> Iterator[Cells]:
    for start in range(0, max(len(cells), 1), size):
        rows = slice(start, start + size)
        columns = {header: column[rows] for header, column in cells.columns.items()}
        yield Cells(columns, cells.lines[rows], () if start else cells.problems, cells.origin)


def arrow_buffer(content: bytes) -> pa.Buffer:
    """Arrow's threads abort the process if they let go of Python's bytes while it is exiting.

    After a large block, there is enough left to do that they finish first.
    """
    if len(content) > MIB:
        return pa.py_buffer(content)
    buffer = pa.allocate_buffer(len(content))
    memoryview(buffer).cast("B")[:] = content
    return buffer


def lines_of(block: str) -> pa.Array:
    return pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").values


def bad_lines(lines: pa.Array, bad: Mask, first_line: int, message: str) -> list[Problem]:
    places = zip(np.flatnonzero(bad).tolist(), lines.filter(bad).to_pylist(), strict=True)
    return [Problem(message, first_line + row, value=text, row=text) for row, text in places]


def text(column: pa.Array) -> pa.Array:
    """Any column as plain text."""
    if column.type == pa.string():
        return column
    if pa.types.is_dictionary(column.type):
        return text(column.dictionary).take(column.indices)
    if pa.types.is_nested(column.type) or pa.types.is_duration(column.type):
        return pa.array(list(map(as_text, column.to_pylist())), pa.string())
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise Unreadable(f"a column holds {column.type}, which is not text") from None


def trimmed(column: pa.Array) -> pa.Array:
    """`tidy` text; null where nothing is left."""
    column = text(column)
    if not pc.all(pc.string_is_ascii(column), min_count=0).as_py():
        column = pc.replace_substring_regex(column, UNSEEN.pattern, "")
        column = pc.replace_substring_regex(column, ODD_SPACE.pattern, " ")
    column = pc.utf8_trim(column, SPACE)
    return nulled(column, mask(pc.equal(pc.binary_length(column), 0)))


def nulled(column: pa.Array, rows: Mask) -> pa.Array:
    return pc.if_else(rows, pa.scalar(None, column.type), column) if rows.any() else column


def mask(flags: pa.Array) -> Mask:
    """Arrow's booleans as NumPy's, with null as false."""
    flags = flags.fill_null(False) if flags.null_count else flags
    return np.asarray(flags.to_numpy(zero_copy_only=False), bool)


def matching(column: pa.Array, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(column, pattern))


def filled(column: pa.Array) -> Mask:
    if pa.types.is_dictionary(column.type):
        return mask(trimmed(column.dictionary).is_valid().take(column.indices))
    return mask((trimmed(column) if column.type == pa.string() else column).is_valid())


def levels(column: pa.Array) -> tuple[Ints, pa.Array]:
    """Each row's index among the column's distinct values, and those values as trimmed text."""
    if not pa.types.is_dictionary(column.type):
        plain = column if pa.types.is_integer(column.type) else text(column)
        column = plain.dictionary_encode(null_encoding="encode")
    rows, values = column.indices, trimmed(column.dictionary)
    if rows.null_count:
        rows = rows.fill_null(len(values))
        values = pa.concat_arrays([values, pa.nulls(1, pa.string())])
    return rows.to_numpy(), values


def by_level(column: pa.Array, meaning: Callable[[str], Any], dtype: type) -> Any:
    """`meaning` of each row's text, worked out once for each distinct value."""
    rows, values = levels(column)
    return each_row(np.array([meaning(value or "") for value in values.to_pylist()], dtype), rows)


def each_row(of_levels: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """`of_levels[rows]`, which is seldom more than one value."""
    if len(of_levels) and (of_levels == of_levels[0]).all():
        return np.full(len(rows), of_levels[0])
    return of_levels.take(rows)


def constant(value: str, length: int) -> pa.Array:
    return coded(np.zeros(length, np.int32), [value])


def coded(codes: Ints | Mask, words: Iterable[str]) -> pa.Array:
    indices = codes.astype(np.int32, copy=False)
    words = words if isinstance(words, pa.Array) else pa.array(words, pa.string())
    return pa.DictionaryArray.from_arrays(indices, words, safe=False)


def native(column: pa.Array) -> pa.Array:
    """A typed format's column, as one of the few types that the conversion knows."""
    kind = column.type
    if pa.types.is_float32(kind):  # 0.7 must not become 0.699999988 and miss its threshold
        return native(column.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_floating(kind):
        return nulled(column, mask(pc.is_nan(column)))
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp("us", kind.tz and "UTC"), safe=False)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _native_list(column)
    return column if pa.types.is_integer(kind) else text(column)


def _native_list(column: pa.Array) -> pa.Array:
    """Candidates, whatever types their ids and scores were given. Any other list is text."""
    entry = column.type.value_type
    types = {m.name: m.type for m in entry} if pa.types.is_struct(entry) else {}
    if "id" not in types or not pa.types.is_floating(types.get("score", pa.null())):
        return text(column)
    members = dict(zip(types, column.flatten().flatten(), strict=True))
    ids, scores = text(members["id"]), native(members["score"]).cast(pa.float64())
    offsets = np.append(0, np.cumsum(column.value_lengths().fill_null(0).to_numpy()))
    entries = pa.StructArray.from_arrays([ids, scores], ["id", "score"])
    return pa.ListArray.from_arrays(
        offsets.astype(np.int32), entries, CANDIDATES, mask=column.is_null()
    )
