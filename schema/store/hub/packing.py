"""Records as bytes, and many such runs as one set of records.

The bytes are named arrays, compressed: a JSON line of names, types and lengths, and then their
contents. Equal records give equal bytes. Each run holds just the names that it uses, so none
outlasts its records.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from biotrial.schema.records import (
    Attempts,
    Candidates,
    Columns,
    Ints,
    Names,
    Records,
    Transactions,
    is_blank,
    known,
    missing,
    recode,
)

Arrays = dict[str, NDArray[Any]]
_KINDS: tuple[type[Columns], ...] = (Transactions, Attempts, Candidates)
_PARENT = {"transaction": Transactions, "attempt": Attempts}
_LISTS = [field.name for field in fields(Names)]
_CODEC = pa.Codec("zstd", 1)


def pack(records: Records, first: int, end: int) -> tuple[bytes, bytes, tuple[int, ...]]:
    """The transactions in these rows; their keys; and the length of each table."""
    arrays, keys = _arrays(records, first, end), _texts("keys", records.keys[first:end])
    return _packed(arrays), _packed(keys), tuple(arrays["lengths"].tolist())


def unpack(runs: Iterable[tuple[bytes, bytes | None]], sizes: Sequence[int]) -> Records:
    """The runs end to end. `sizes` are the transactions, attempts and candidates of them all."""
    return _records(
        (_unpacked(data) | (_unpacked(keys) if keys else {}) for data, keys in runs), sizes
    )


def concatenated(each: Sequence[Records]) -> Records:
    """Equal names are one name."""

    def arrays(records: Records) -> Arrays:
        keys = records.transactions.key
        own = _arrays(records, 0, len(records.transactions))
        return own if keys is None else own | _texts("keys", keys)

    sizes = [sum(len(getattr(records, kind.table)) for records in each) for kind in _KINDS]
    return _records(map(arrays, each), sizes)


def _arrays(records: Records, first: int, end: int) -> Arrays:
    attempts = _owned(records.attempts.transaction, first, end)
    spans: dict[type[Columns], slice] = {
        Transactions: slice(first, end),
        Attempts: attempts,
        Candidates: _owned(records.candidates.attempt, attempts.start, attempts.stop),
    }
    arrays: Arrays = {"lengths": np.array([s.stop - s.start for s in spans.values()], np.int64)}
    for kind, span in spans.items():
        for name in kind.dtypes():
            column = getattr(getattr(records, kind.table), name)
            if not is_blank(column) and known(column := column[span]).any():
                start = spans[_PARENT[name]].start if name in _PARENT else 0
                arrays[f"{kind.table}.{name}"] = column - np.int32(start) if start else column
    for listed in _LISTS:
        columns, names = [c for c in _coded(listed) if c in arrays], getattr(records.names, listed)
        used = np.unique(np.concatenate([[-1], *(arrays[column] for column in columns)]))
        for column in columns:
            arrays[column] = (used.searchsorted(arrays[column]) - 1).astype(np.int32)
        arrays |= _texts(listed, pa.array([names[n] for n in used[1:].tolist()], pa.string()))
    return arrays


def _records(runs: Iterable[Arrays], sizes: Sequence[int]) -> Records:
    columns: dict[type[Columns], Arrays] = {kind: {} for kind in _KINDS}
    texts: dict[str, list[pa.Array]] = {name: [] for name in (*_LISTS, "keys")}
    filled, listed = dict.fromkeys(_KINDS, 0), dict.fromkeys(_LISTS, 0)
    for arrays in runs:
        lengths = dict(zip(_KINDS, arrays["lengths"].tolist(), strict=True))
        for (kind, own), size in zip(columns.items(), sizes, strict=True):
            for name, dtype in kind.dtypes().items():
                if (column := arrays.get(f"{kind.table}.{name}")) is None:
                    continue
                if name in _PARENT:
                    column = column + filled[_PARENT[name]]
                elif table := kind.coded().get(name):
                    column = np.where(known(column), column + listed[table], column)
                if name not in own:
                    own[name] = np.full(size, missing(dtype), dtype)
                own[name][filled[kind] : filled[kind] + lengths[kind]] = column
        for name in texts.keys() & arrays.keys():
            texts[name].append(_strings(arrays, name))
        filled = {kind: filled[kind] + lengths[kind] for kind in _KINDS}
        listed = {name: listed[name] + len(texts[name][-1]) for name in _LISTS}
    transactions, attempts, candidates = (kind.of(filled[kind], **columns[kind]) for kind in _KINDS)
    records = Records(transactions, attempts, candidates, Names())  # type: ignore[arg-type]
    records = _with_names(records, {name: _joined(texts[name]) for name in _LISTS})
    return records.with_keys(_joined(texts["keys"])) if texts["keys"] else records


def _with_names(records: Records, lists: dict[str, "pa.Array"]) -> Records:
    """The coded columns index these lists, which may repeat a name and be in any order."""
    for listed, texts in lists.items():
        coded = texts.dictionary_encode()
        names = coded.dictionary.to_pylist()
        order = sorted(range(len(names)), key=names.__getitem__)
        codes = np.argsort(order)[np.asarray(np.from_dlpack(coded.indices), np.int32)]
        records = replace(records, names=replace(records.names, **{listed: sorted(names)}))
        for table, _, name in (column.partition(".") for column in _coded(listed)):
            own = getattr(records, table)
            own = replace(own, **{name: recode(getattr(own, name), codes)})
            records = replace(records, **{table: own})
    return records


def _coded(listed: str) -> list[str]:
    return [f"{k.table}.{name}" for k in _KINDS for name, of in k.coded().items() if of == listed]


def _owned(owners: Ints, first: int, end: int) -> slice:
    return slice(*owners.searchsorted(np.array([first, end], owners.dtype)).tolist())


def _joined(texts: list["pa.Array"]) -> "pa.Array":
    return pa.concat_arrays([pa.nulls(0, pa.string()), *texts])


def _texts(name: str, texts: "pa.Array") -> Arrays:
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
    return {
        name: np.diff(ends),
        f"{name} text": np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]],
    }


def _strings(arrays: Arrays, name: str) -> "pa.Array":
    offsets = np.append(0, np.cumsum(arrays[name])).astype(np.int32)
    buffers = map(pa.py_buffer, (offsets, arrays[f"{name} text"]))
    texts = pa.StringArray.from_buffers(len(offsets) - 1, *buffers)
    texts.validate(full=True)  # another machine wrote it
    return texts


def _packed(arrays: Arrays) -> bytes:
    head = json.dumps([(name, each.dtype.str, len(each)) for name, each in arrays.items()])
    return compressed(b"".join([head.encode(), b"\n", *(a.tobytes() for a in arrays.values())]))


def _unpacked(data: bytes) -> Arrays:
    head, _, body = expanded(data).partition(b"\n")
    arrays, at = {}, 0
    for name, dtype, length in json.loads(head):
        arrays[name] = np.frombuffer(body, dtype, length, at)
        at += arrays[name].nbytes
    return arrays


def compressed(plain: bytes) -> bytes:
    return len(plain).to_bytes(4) + bytes(_CODEC.compress(plain, asbytes=True))


def expanded(data: bytes) -> bytes:
    return bytes(_CODEC.decompress(memoryview(data)[4:], int.from_bytes(data[:4]), asbytes=True))
