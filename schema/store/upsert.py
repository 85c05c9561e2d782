"""Adds rows to the big tables under their natural keys, one row or millions by the same SQL.

A repeated row changes nothing, a row that knows more fills the gaps that it may, and a row that
says otherwise is a clash.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from biotrial.schema.records import (
    ON_ANY_ROW,
    Attempts,
    Candidates,
    Columns,
    Ints,
    Transactions,
    is_blank,
)
from biotrial.schema.store.blocks import Rows, last_id, seal, sql_name
from biotrial.schema.store.database import Database
from biotrial.schema.store.layout import BLOCK_ROWS, TRIGGERS
from biotrial.schema.vocabulary import GAPS, UNKNOWN, Caveat

ROWS_PER_STATEMENT = 256
ROWS_AT_ONCE = (
    ROWS_PER_STATEMENT * 16
)  # as Python objects, which then stay in the processor's cache

MANY_ROWS = BLOCK_ROWS // 16

NATURAL_KEYS: dict[type[Columns], tuple[str, str]] = {
    Transactions: ("device", "key"),
    Attempts: ("transaction", "number"),
    Candidates: ("attempt", "rank"),
}
# A missing value is no clash in these: the log may give them on any row of a transaction, the
# reason for abandoning comes after the attempt, and a candidate who withdrew has no name.
_OPEN: dict[type[Columns], set[str]] = {
    Transactions: {*ON_ANY_ROW},
    Attempts: {"reason"},
    Candidates: {"subject"},
}
_BY_KEY = {
    kind: f"SELECT id FROM {kind.table} WHERE {first}_id = ? AND {second} = ?"
    for kind, (first, second) in NATURAL_KEYS.items()
}
_NEVER_CLASH = {"policy", "caveats", "score_scale"}
_CAVEATS = f"((caveats | excluded.caveats) & ~{GAPS:d}) | (caveats & excluded.caveats)"


@dataclass(frozen=True)
class Clash:
    id: int  # of the stored row
    column: str
    stored: Any


@dataclass(frozen=True)
class Upserted:
    ids: Ints
    added: int
    clashes: list[Clash]


def upsert(
    database: Database, kind: type[Columns], rows: Rows, *, source_id: int | None = None
) -> Upserted:
    """Store rows whose coded columns hold database ids, with any `key` column first.

    Attempts come from the import `source_id`, or from those in a column of that name. The caller
    must roll back if there are clashes or an error.
    """
    length = len(rows[NATURAL_KEYS[kind][0]])
    columns = tuple(name for name, c in rows.items() if name == "key" or not is_blank(c))
    database.clashes.clear()
    before = last_id(database, kind)
    # It is for other programs' inserts: these replace no row, and would pay for it on each.
    trigger = f"{kind.table}_inserted" if length >= MANY_ROWS else None
    if trigger:
        database.execute(f"DROP TRIGGER {trigger}")
    for start in range(0, length, ROWS_AT_ONCE):
        values = _values(rows, columns, start)
        step = ROWS_PER_STATEMENT * len(columns)
        for at in range(0, len(values), step):
            some = values[at : at + step]
            count = len(some) // len(columns)
            database.execute(_statement(kind, columns, count, source_id), some)  # type: ignore[arg-type]
    if trigger:
        database.execute(TRIGGERS[trigger])
    added = last_id(database, kind) - before
    ids = np.arange(before + 1, before + added + 1, dtype=np.int32)
    fresh = {**rows, "id": ids} if added == length else None
    if added or length > 1:  # the row that ends a live transaction leaves it to the next
        seal(database, kind, fresh=fresh, most=None if length >= MANY_ROWS else 1)
    clashes = [Clash(*found) for found in database.clashes]
    return Upserted(ids if fresh else find_ids(database, kind, rows), added, clashes)


def upsert_row(
    database: Database, kind: type[Columns], row: dict[str, Any]
) -> tuple[int, bool] | None:
    """As `upsert`, for plain values. Gives the id and whether it is new, or None for a clash."""
    found = database.value(_BY_KEY[kind], [row[column] for column in NATURAL_KEYS[kind]])
    database.clashes.clear()
    statement = _statement(kind, tuple(row), 1, None)  # type: ignore[arg-type]
    added = database.execute(statement, [*row.values()]).lastrowid
    if found:
        return None if database.clashes else (found, False)
    assert added
    seal(database, kind, most=1)
    return added, True


def _values(rows: Rows, columns: tuple[str, ...], start: int) -> list[Any]:
    """Up to ROWS_AT_ONCE rows, flat.

    Every number goes as a float, since SQLite stores NaN as NULL and whole floats as integers,
    and Python binds None far more slowly.
    """
    if len(rows[columns[0]]) == 1:  # a live attempt, for which arrays are slower than values
        row = [rows[name].tolist()[0] for name in columns]
        return [np.nan if type(value) is int and value == UNKNOWN else value for value in row]
    parts = [rows[name][start : start + ROWS_AT_ONCE] for name in columns]
    numbers = [part for name, part in zip(columns, parts, strict=True) if name != "key"]
    matrix = np.array([numbers[0]] * (len(parts) - len(numbers)) + numbers, np.float64)
    coded = np.array([[name != "key" and rows[name].dtype.kind == "i"] for name in columns])
    matrix[(matrix == UNKNOWN) & coded] = np.nan
    values: list[Any] = matrix.T.ravel().tolist()
    if columns[0] == "key":
        values[:: len(columns)] = parts[0].to_pylist()
    return values


@lru_cache(maxsize=256)
def _statement(
    kind: type[Columns], columns: tuple[str, ...], length: int, source_id: int | None
) -> str:
    names = [sql_name(kind, column) for column in columns]
    marks = ["?"] * len(columns)
    if source_id is not None:
        names, marks = [*names, "source_id"], [*marks, f"{source_id:d}"]
    clashes, updates = [], {}
    for column in kind.dtypes():
        name = sql_name(kind, column)
        if column not in NATURAL_KEYS[kind] and column not in _NEVER_CLASH:
            differs = "<>" if column in _OPEN[kind] else "IS NOT"
            clashes.append(
                f"WHEN {name} {differs} excluded.{name} THEN clash(id, '{column}', {name})"
            )
        if column in _OPEN[kind]:
            updates[name] = f"coalesce({name}, excluded.{name})"
    if kind is Transactions:
        updates["caveats"] = _CAVEATS
    return f"""
        INSERT INTO {kind.table} ({", ".join(names)})
        VALUES {", ".join([f"({', '.join(marks)})"] * length)}
        ON CONFLICT ({", ".join(sql_name(kind, column) for column in NATURAL_KEYS[kind])})
        DO UPDATE SET {", ".join(f"{name} = {value}" for name, value in updates.items())}
        WHERE CASE {" ".join(clashes)}
        ELSE {" OR ".join(f"{name} IS NOT ({value})" for name, value in updates.items())} END"""


def find_ids(database: Database, kind: type[Columns], rows: Rows) -> Ints:
    """The id stored under each row's natural key, or UNKNOWN."""
    first, second = NATURAL_KEYS[kind]
    if len(rows[first]) == 1:
        key = (rows[first].item(), rows[second].tolist()[0])
        found = database.value(_BY_KEY[kind], key)
        return np.array([found or UNKNOWN], np.int32)
    ids = np.full(len(rows[first]), UNKNOWN, np.int32)
    for start in range(0, len(ids), ROWS_PER_STATEMENT):
        end = start + ROWS_PER_STATEMENT
        keys = (rows[first][start:end].tolist(), rows[second][start:end].tolist())
        found = database.execute(
            f"""SELECT v.column1, t.id FROM (VALUES {", ".join(["(?, ?, ?)"] * len(keys[0]))}) v
            CROSS JOIN {kind.table} t
            ON t.{sql_name(kind, first)} = v.column2 AND t.{second} = v.column3""",
            list(chain.from_iterable(zip(range(start, end), *keys, strict=False))),
        ).fetchall()
        ids[[row for row, _ in found]] = [stored for _, stored in found]
    return ids


def remove_caveats(database: Database, attempt_ids: Ints, gaps: Caveat) -> None:
    """From the transactions of these attempts."""
    database.execute(
        "UPDATE transactions SET caveats = caveats & ~?1 WHERE caveats & ?1 AND id IN "
        "(SELECT transaction_id FROM attempts WHERE id IN (SELECT value FROM json_each(?2)))",
        (gaps.value, str(attempt_ids.tolist())),
    )
    seal(database, Transactions)
