"""Columns as the rows of PostgreSQL's binary COPY, which is quicker than text at both ends.

A column of fields is an Arrow array of bytes: each value's length and then the value, or null.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from biotrial.schema.records import Floats, Ints, Mask, is_blank, known
from biotrial.schema.vocabulary import MICROSECONDS

HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_NULL = b"\xff" * 4
_EPOCH_DAYS = 10_957  # from 1970 to 2000, from which PostgreSQL counts
_BYTES = pa.large_binary()
Fields: TypeAlias = "pa.Array | pa.Scalar"


def numbers(column: NDArray[Any], dtype: str, present: Mask | None = None) -> Fields:
    """`dtype` is NumPy's name for the column's type, such as "i2" for smallint."""
    if is_blank(column) and len(column) and not known(column[:1])[0] and present is None:
        return pa.nulls(1, _BYTES)[0]
    present = known(column) if present is None else present
    fields = np.empty(len(column), [("size", ">i4"), ("value", f">{dtype}")])
    fields["size"], fields["value"] = np.dtype(dtype).itemsize, np.where(present, column, 0)
    offsets = np.arange(len(column) + 1, dtype=np.int64) * fields.itemsize
    buffers = np.packbits(present, bitorder="little"), offsets, fields.view(np.uint8)
    return pa.Array.from_buffers(_BYTES, len(column), [*map(pa.py_buffer, buffers)])


def flags(column: Mask) -> Fields:
    return numbers(column, "i1", np.ones(len(column), bool))


def instants(column: Floats) -> Fields:
    return numbers(column - _EPOCH_DAYS * 86_400 * MICROSECONDS, "i8")


def days(column: Floats) -> Fields:
    """From days since 1970."""
    return numbers(column - _EPOCH_DAYS, "i4")


def strings(values: "pa.Array") -> Fields:
    """Of text or bytes."""
    if pa.types.is_string(values.type):
        values = pc.replace_substring(values, "\0", "\ufffd")  # PostgreSQL's text cannot hold it
    sizes = numbers(np.from_dlpack(pc.binary_length(values)), "i4")
    # A number's field is its own length and then its value, which is the length wanted here.
    return _joined([pc.binary_slice(sizes, 4, 8), values.cast(_BYTES)])


def named(codes: Ints, names: Sequence[str]) -> Fields:
    """Empty text is no value."""
    absent = np.array([not name for name in names] + [True])[codes]
    return strings(pa.array(names, pa.string())).take(pa.array(codes, mask=absent))


def constant(text: str) -> Fields:
    return strings(pa.array([text]))[0]


@dataclass(frozen=True)
class CopyRows:
    columns: list[str]
    data: memoryview
    offsets: Ints  # of each row, and of the end

    @classmethod
    def of(cls, columns: Mapping[str, Fields]) -> "CopyRows":
        count = pa.scalar(len(columns).to_bytes(2), _BYTES)
        rows = _joined([count, *columns.values()], null_handling="replace", null_replacement=_NULL)
        _, offsets, data = rows.buffers()
        return cls([*columns], memoryview(data), np.frombuffer(offsets, np.int64, len(rows) + 1))

    def between(self, first: int, end: int) -> memoryview:
        return self.data[self.offsets[first] : self.offsets[end]]


def _joined(parts: Sequence[Fields], **nulls: object) -> "pa.Array":
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", _BYTES), **nulls)
