"""Stores and looks up corrections and diary entries. Stations do so too, so it is plain SQL."""

import json
from collections.abc import Iterable, Sequence

from biotrial.schema.store.database import Database

_AMONG = "IN (SELECT value FROM json_each(?))"


def add_corrections(database: Database, rows: Iterable[Sequence[object]]) -> None:
    database.connection.executemany(
        "INSERT INTO corrections (uid, recorded, who, why, transaction_id, attempt, action, field, "
        "value) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        rows,
    )


def add_diary_entry(database: Database, *row: object) -> None:
    database.execute(
        "INSERT INTO diary (uid, recorded, happened, who, device_id, transaction_id, text) "
        "VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (uid) DO NOTHING",
        row,
    )


def last_recorded(database: Database) -> int:
    return int(database.value("SELECT coalesce(max(recorded), 0) FROM corrections"))


def has_act(database: Database, uid: str) -> bool:
    """The uids of one act's corrections are its own, a slash and more."""
    query = "SELECT 1 FROM corrections WHERE uid > ? AND uid < ?"
    return bool(database.value(query, (f"{uid}/", f"{uid}0")))


def is_excluded(database: Database, transaction_id: int, attempt: int | None = None) -> bool:
    latest = database.value(
        "SELECT action FROM corrections WHERE transaction_id = ? AND coalesce(attempt, 0) = ? "
        "AND action <> 'amend' ORDER BY recorded DESC, uid DESC LIMIT 1",
        (transaction_id, attempt or 0),
    )
    return bool(latest == "exclude")


def attempt_numbers(database: Database, transaction_id: int) -> list[int]:
    """The stored numbers of a transaction's attempts, excluded ones too."""
    query = "SELECT number FROM attempts WHERE transaction_id = ? ORDER BY number"
    return [number for (number,) in database.execute(query, (transaction_id,))]


def ids_by_device(database: Database, key: str) -> dict[str, int]:
    """Of the transactions of this key."""
    query = (
        "SELECT d.name, t.id FROM devices d CROSS JOIN transactions t "
        "WHERE t.device_id = d.id AND t.key = ?"
    )
    return dict(database.execute(query, (key,)))


def keys_of(database: Database, transaction_ids: Sequence[int]) -> list[str]:
    query = f"SELECT key FROM transactions WHERE id {_AMONG}"
    return [key for (key,) in database.execute(query, (json.dumps(transaction_ids),))]


def annotated(database: Database) -> list[int]:
    """The transactions that have corrections or notes."""
    query = "SELECT transaction_id FROM corrections UNION SELECT transaction_id FROM diary"
    return [id_ for (id_,) in database.execute(query) if id_]


def moved(database: Database, transaction_ids: Sequence[int]) -> list[int]:
    """Those of these transactions whose device was amended."""
    query = (
        f"SELECT transaction_id FROM corrections WHERE field = 'device' AND transaction_id {_AMONG}"
    )
    return [id_ for (id_,) in database.execute(query, (json.dumps(transaction_ids),))]
