"""How far each polled source has been read, what was set aside, and its readers' stored logs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from biotrial.schema.store.database import Database
from biotrial.schema.vocabulary import Caveat, Decision, Kind

UNKNOWN_CODE, DAMAGED, DIFFERS = "unknown code", "damaged", "already stored with other details"
IMPORTED = "already imported from a file"
VENDORS = ("hikvision", "suprema", "biostar", "time-clock")  # whose exports a poller may have read
_EVENTS = "transactions t CROSS JOIN attempts a ON a.transaction_id = t.id AND a.started NOT NULL"
_OF_DEVICE = "t.device_id = (SELECT id FROM devices WHERE name = ?)"
_BIOMETRIC, _PASSED = f"t.kind <> {Kind.FALLBACK:d}", f"a.decision IS {Decision.MATCH:d}"
_EVENT = f"t.id, t.key, a.started, {_BIOMETRIC}, {_PASSED}"


class SetAside(NamedTuple):
    """An event that is not stored as an attempt. It names nobody."""

    uid: str
    device: str
    time: int | None
    code: str | None
    cause: str


class LoggedEvent(NamedTuple):
    id: int  # of its transaction
    key: str
    time: int
    biometric: bool
    passed: bool


class Sighting(NamedTuple):
    """An event, as far as a poller and every export of it would agree."""

    id: int  # of its transaction
    device: str
    time: int
    user: str | None
    serial: str | None


def has_polled(database: Database) -> bool:
    return bool(database.value("SELECT 1 FROM polled_sources"))


def last_vendor_import(database: Database) -> int | None:
    query = f"SELECT max(imported) FROM sources WHERE format IN {VENDORS} AND withdrawn IS NULL"
    found: int | None = database.value(query)
    return found


def sightings(database: Database, ids: Sequence[int], *, polled: bool) -> list[Sighting]:
    """Of these transactions' attempts: those that were polled, or else imported from a vendor."""
    numbered = "t.key GLOB '*#[0-9]*'"
    # With a retry window, a key may end in a place among the events of one instant.
    serial = f"{numbered} AND NOT t.caveats & {Caveat.JOINED:d}"
    imported = f"a.source_id IN (SELECT id FROM sources WHERE format IN {VENDORS})"
    rows = database.execute(
        f"""SELECT t.id, (SELECT name FROM devices WHERE id = t.device_id), a.started,
        (SELECT name FROM subjects WHERE id = coalesce(t.claimed_id,
            (SELECT subject_id FROM candidates WHERE attempt_id = a.id AND rank = 1))),
        iif({serial}, '#' || CAST(substr(t.key, instr(t.key, '#') + 1) AS INTEGER), NULL)
        FROM {_EVENTS} WHERE t.id IN (SELECT value FROM json_each(?))
        AND {f"a.source_id IS NULL AND {numbered}" if polled else imported}""",
        (json.dumps([*ids]),),
    )
    return [*map(Sighting._make, rows)]


def resume(database: Database, digest: str, codes: bytes) -> tuple[bytes | None, bytes | None]:
    """A source's cursor and refused login. With other `codes`, only its readers are kept."""
    if database.value("SELECT codes FROM polled_sources WHERE digest = ?", (digest,)) != codes:
        database.execute(
            "INSERT INTO polled_sources (digest, codes) VALUES (?, ?) "
            "ON CONFLICT (digest) DO UPDATE SET codes = excluded.codes, cursor = CAST("
            "json_object('readers', json(coalesce(json_extract(CAST(cursor AS TEXT), '$.readers'), "
            "'{}'))) AS BLOB)",
            (digest, codes),
        )
    query = "SELECT cursor, refused_login FROM polled_sources WHERE digest = ?"
    cursor, refusal = database.execute(query, (digest,)).fetchone()
    return cursor, refusal


def set_cursor(database: Database, digest: str, cursor: bytes) -> None:
    database.execute("UPDATE polled_sources SET cursor = ? WHERE digest = ?", (cursor, digest))


def set_refusal(database: Database, digest: str, mark: bytes | None) -> None:
    database.execute("UPDATE polled_sources SET refused_login = ? WHERE digest = ?", (mark, digest))


def set_aside(database: Database, digest: str, events: Iterable[SetAside]) -> None:
    database.connection.executemany(
        "INSERT INTO polled_set_aside (digest, uid, device, time, code, cause) "
        "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        [(digest, *event) for event in events],
    )


def unknown_codes(database: Database, digest: str) -> list[tuple[str, str]]:
    """With the device that logged each."""
    query = "SELECT DISTINCT device, code FROM polled_set_aside WHERE digest = ? AND cause = ?"
    return database.execute(query, (digest, UNKNOWN_CODE)).fetchall()


def forget_code(database: Database, digest: str, code: str) -> None:
    database.execute("DELETE FROM polled_set_aside WHERE digest = ? AND code = ?", (digest, code))


def set_aside_counts(database: Database, digest: str) -> dict[str, int]:
    query = (
        "SELECT iif(cause = ?, cause || ' ' || code, cause), count(*) FROM polled_set_aside "
        "WHERE digest = ? GROUP BY 1"
    )
    return dict(database.execute(query, (UNKNOWN_CODE, digest)))


def unknown_events(database: Database, device: str) -> int:
    """One that names no reader counts against all."""
    query = "SELECT count(*) FROM polled_set_aside WHERE device IN (?, '') AND cause = ?"
    return int(database.value(query, (device, UNKNOWN_CODE)))


def time_of(database: Database, device: str, key: str) -> int | None:
    query = f"SELECT a.started FROM {_EVENTS} WHERE {_OF_DEVICE} AND t.key = ?"
    found: int | None = database.value(query, (device, key))
    return found


def summary(database: Database, device: str, day: int) -> tuple[int, int, set[int]]:
    """A device's biometric events, its passes, and the days that have any event."""
    rows = database.execute(
        f"SELECT sum({_BIOMETRIC}), sum({_PASSED}), a.started / ? FROM {_EVENTS} "
        f"WHERE {_OF_DEVICE} GROUP BY 3",
        (int(day), device),
    ).fetchall()
    return sum(row[0] for row in rows), sum(row[1] for row in rows), {row[2] for row in rows}


def events_of(database: Database, device: str) -> list[LoggedEvent]:
    """Those that have a vendor's serial number."""
    query = f"SELECT {_EVENT} FROM {_EVENTS} WHERE {_OF_DEVICE} AND t.key GLOB '*#[0-9]*'"
    return [LoggedEvent(*row) for row in database.execute(query, (device,))]


def events_with(database: Database, ids: list[int]) -> Iterator[tuple[str, LoggedEvent]]:
    """Each after its device."""
    query = (
        f"SELECT (SELECT name FROM devices WHERE id = t.device_id), {_EVENT} FROM {_EVENTS} "
        "WHERE t.id IN (SELECT value FROM json_each(?))"
    )
    return ((row[0], LoggedEvent(*row[1:])) for row in database.execute(query, (json.dumps(ids),)))


def mark(database: Database, ids: list[int], caveat: Caveat, wanted: bool) -> None:
    """Add a caveat to these transactions, or take it from those that no file brought."""
    imported = "SELECT 1 FROM attempts WHERE transaction_id = transactions.id AND source_id > 0"
    database.execute(
        "UPDATE transactions SET caveats = caveats & ~?1 | ?2 WHERE caveats & ?1 <> ?2 "
        f"AND id IN (SELECT value FROM json_each(?3)) AND (?2 OR NOT EXISTS ({imported}))",
        (caveat.value, caveat.value * wanted, json.dumps(ids)),
    )
