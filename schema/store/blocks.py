"""Reads the big tables as columns, from a derived copy where there is one.

Block n holds the rows whose ids run from n * BLOCK_ROWS, as compressed Arrow columns, and is
sealed once later ids exist. Triggers drop it when one of its rows changes (see `layout`), the
next write seals it again, and meanwhile readers take those rows from the table.
"""

import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from biotrial.schema.records import (
    Attempts,
    Candidates,
    Columns,
    Floats,
    Transactions,
    blank,
    is_blank,
    known,
    missing,
    take,
)
from biotrial.schema.store.database import Database
from biotrial.schema.store.layout import BLOCK_ROWS
from biotrial.schema.vocabulary import UNKNOWN, Kind

# Columns by their names in `records`, with `id`, and `key` for transactions. Coded columns hold
# database ids. Blank columns may be absent.
Rows = dict[str, Any]
# The column by which each table's rows are picked for whole transactions.
OWNER: dict[type[Columns], str] = {
    Transactions: "id",
    Attempts: "transaction",
    Candidates: "attempt",
}

_COMPRESSED = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)


def sql_name(kind: type[Columns], column: str) -> str:
    refers = column in kind.coded() or column in ("transaction", "attempt")
    return f"{column}_id" if refers else column


def row_dtypes(kind: type[Columns]) -> dict[str, np.dtype[Any]]:
    return {"id": np.dtype(np.int32), **kind.dtypes()}


def read_table(database: Database, kind: type[Columns], *, keys: bool = False) -> Rows:
    last = last_id(database, kind)
    blocks = (read_block(database, kind, number, keys) for number in range(last // BLOCK_ROWS + 1))
    return join(kind, blocks, last)


def read_matching(database: Database, kind: type[Columns], ids: Sequence[int]) -> Rows:
    """The rows whose owner is one of `ids`."""
    column = OWNER[kind]
    if len(ids) > max(BLOCK_ROWS, last_id(database, kind) // 20):  # then the blocks are quicker
        rows = read_table(database, kind, keys=True)
        kept = np.flatnonzero(np.isin(rows[column], ids))
        return {name: c.take(kept) if name == "key" else take(c, kept) for name, c in rows.items()}
    condition = f"{sql_name(kind, column)} IN (SELECT value FROM json_each(?))"
    rows = _select(database, kind, condition, (json.dumps(list(ids)),), keys=True)
    return join(kind, [rows], len(rows["id"]))


def last_id(database: Database, kind: type[Columns]) -> int:
    return int(database.value(f"SELECT coalesce(max(id), 0) FROM {kind.table}"))


def join(kind: type[Columns], parts: Iterable[Rows], most: int) -> Rows:
    """Parts end to end, with every column present. It holds one part at a time."""
    dtypes = row_dtypes(kind)
    joined: Rows = {}
    keys, length = [], 0
    for part in parts:
        end = length + len(part["id"])
        for name, dtype in dtypes.items():
            if name in part and name not in joined:
                joined[name] = np.empty(most, dtype)
                joined[name][:length] = missing(dtype)
            if name in joined:
                joined[name][length:end] = part.get(name, missing(dtype))
        if "key" in part:
            keys.append(part["key"])
        length = end
    rows = {n: joined[n][:length] if n in joined else blank(d, length) for n, d in dtypes.items()}
    return rows | ({"key": pa.concat_arrays(keys)} if keys else {})


def read_block(database: Database, kind: type[Columns], number: int, keys: bool) -> Rows:
    stored = database.execute(
        "SELECT checksum, data FROM blocks WHERE of_table = ? AND number = ?", (kind.table, number)
    ).fetchone()
    if stored is None or zlib.crc32(stored[1]) != stored[0]:
        return _select_block(database, kind, number, keys)
    names = pa.ipc.open_stream(stored[1]).schema.names
    wanted = [place for place, name in enumerate(names) if keys or name != "key"]
    options = pa.ipc.IpcReadOptions(included_fields=wanted)
    batch = pa.ipc.open_stream(stored[1], options=options).read_next_batch()
    dtypes = row_dtypes(kind)
    # Straight from the buffers, since PyArrow's own conversions import pandas.
    rows = {
        name: np.frombuffer(batch[name].buffers()[1], dtypes[name], len(batch))
        for name in batch.schema.names
        if name != "key"
    }
    return rows | ({"key": batch["key"]} if keys and kind is Transactions else {})


def _select_block(database: Database, kind: type[Columns], number: int, keys: bool) -> Rows:
    bounds = (number * BLOCK_ROWS, (number + 1) * BLOCK_ROWS)
    return _select(database, kind, "id >= ? AND id < ?", bounds, keys=keys)


def _select(
    database: Database, kind: type[Columns], condition: str, values: Sequence[object], *, keys: bool
) -> Rows:
    # Counting is far quicker than fetching, and most logs leave many columns empty.
    source, every = f"FROM {kind.table} WHERE {condition} ORDER BY id", row_dtypes(kind)
    counts = ", ".join(f"count({sql_name(kind, name)})" for name in every)
    filled = dict(
        zip(every, database.execute(f"SELECT {counts} {source}", values).fetchone(), strict=True)
    )
    dtypes = {name: dtype for name, dtype in every.items() if name == "id" or filled[name]}
    selected = ", ".join(
        sql_name(kind, name)
        if dtype.kind == "f"
        else f"coalesce({sql_name(kind, name)}, {UNKNOWN})"
        for name, dtype in dtypes.items()
    )
    table = np.fromiter(
        database.execute(f"SELECT {selected} {source}", values), list(dtypes.items())
    )
    rows: Rows = {name: table[name] for name in dtypes if name == "id" or known(table[name]).any()}
    if keys and kind is Transactions:
        found = [key for (key,) in database.execute(f"SELECT key {source}", values)]
        rows["key"] = pa.array(found, pa.string())
    return rows


def seal(
    database: Database, kind: type[Columns], *, fresh: Rows | None = None, most: int | None = None
) -> None:
    """Store the blocks that are due, or at `most` so many, which keeps a live write short.

    `fresh` holds rows just added under consecutive ids, and saves reading them back.
    """
    due = last_id(database, kind) // BLOCK_ROWS
    sealed = "FROM blocks WHERE of_table = ?"
    if not due or database.value(f"SELECT count(*) {sealed}", (kind.table,)) == due:
        return
    present = {number for (number,) in database.execute(f"SELECT number {sealed}", (kind.table,))}
    for number in sorted(set(range(due)) - present)[:most]:
        start = number * BLOCK_ROWS - int(fresh["id"][0]) if fresh else -1
        if fresh and start >= 0:
            rows = {name: column[start : start + BLOCK_ROWS] for name, column in fresh.items()}
        else:
            rows = _select_block(database, kind, number, keys=True)
        data = _pack(kind, rows)
        database.execute(
            "INSERT INTO blocks (of_table, number, earliest, latest, first_owner, last_owner, "
            "enrolments, checksum, data) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (kind.table, number, *_contents(kind, rows), zlib.crc32(data), data),
        )


def seal_all(database: Database) -> None:
    for kind in OWNER:
        seal(database, kind)


def rebuild(database: Database) -> None:
    database.execute("DELETE FROM blocks")
    seal_all(database)


def stale_blocks(database: Database) -> int:
    """How many blocks pass their checksum, and still differ from their rows."""
    stale = 0
    for kind in OWNER:
        query = "SELECT number FROM blocks WHERE of_table = ?"
        for (number,) in database.execute(query, (kind.table,)).fetchall():
            copy, rows = (
                join(kind, [read(database, kind, number, True)], BLOCK_ROWS)
                for read in (read_block, _select_block)
            )
            stale += copy.pop("key", None) != rows.pop("key", None) or not all(
                np.array_equal(copy[name], rows[name], equal_nan=True) for name in rows
            )
    return stale


def clock_times(rows: Rows) -> Floats:
    """Every start and end that the rows hold."""
    times = np.concatenate([rows.get("started", ()), rows.get("ended", ())])
    return times[known(times)]


def _contents(kind: type[Columns], rows: Rows) -> tuple[int | None, int | None, int, int, bool]:
    times, owners = clock_times(rows), rows.get(OWNER[kind], ())
    earliest, latest = (int(times.min()), int(times.max())) if len(times) else (None, None)
    first, last = (int(owners.min()), int(owners.max())) if len(owners) else (0, 0)
    return earliest, latest, first, last, bool(np.any(rows.get("kind") == Kind.ENROL.value))


def _pack(kind: type[Columns], rows: Rows) -> bytes:
    dtypes = row_dtypes(kind)
    columns = {
        name: np.ascontiguousarray(rows[name], dtype)
        for name, dtype in dtypes.items()
        if name in rows and (name == "id" or not is_blank(rows[name]))
    }
    if "key" in rows:
        # A fresh array, since a slice would carry its neighbours' bytes along.
        columns["key"] = pa.concat_arrays([rows["key"]])
    batch = pa.record_batch(columns)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_COMPRESSED) as stream:
        stream.write_batch(batch)
    return bytes(sink.getvalue())
