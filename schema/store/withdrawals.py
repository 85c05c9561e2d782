"""What a trial remembers of erasure and retention, so that what they took out stays out."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from biotrial.schema.clock import now
from biotrial.schema.store import rows
from biotrial.schema.store.database import Database

TRACE = ("digest", "folded", "length", "sieve", "distinctive", "unmistakable", "variants")
# Marks by a transaction's own key are plain hashes. The others start with a letter past f.
BY_OWN_KEY = "uid < 'g'"


def traces(database: Database) -> list[Any]:
    """One for each person who withdrew, in the columns of `TRACE`."""
    return database.execute(f"SELECT {', '.join(TRACE)} FROM withdrawals").fetchall()


def anyone_withdrew(database: Database) -> bool:
    return bool(database.value("SELECT 1 FROM withdrawals"))


def add_trace(database: Database, trace: Sequence[object]) -> None:
    """Another spelling of someone who has withdrawn is no second withdrawal."""
    known = "SELECT digest FROM withdrawals WHERE digest = ? OR (folded = ? AND variants)"
    if digest := database.value(known, trace[:2]):
        widen(database, (digest, *trace[1:]))
    else:
        row = dict(zip(TRACE, trace, strict=True), recorded=now(), counted=True)
        rows.insert(database, "withdrawals", row)


def widen(database: Database, trace: Sequence[object]) -> None:
    """Of two erasures of one person, the one that reaches further stands."""
    database.execute(
        "UPDATE withdrawals SET folded = iif(?7, ?2, folded), length = iif(?7, ?3, length), "
        "sieve = iif(?7, ?4, sieve), distinctive = max(distinctive, ?5), "
        "unmistakable = max(unmistakable, ?6), variants = max(variants, ?7) WHERE digest = ?1",
        tuple(trace),
    )


def add_marks(database: Database, marks: Iterable[str]) -> int:
    """Of erased transactions. Returns how many are new."""
    return database.connection.executemany(
        "INSERT INTO erased_transactions (uid) VALUES (?) ON CONFLICT (uid) DO NOTHING",
        [(mark,) for mark in sorted(marks)],  # so that their order tells nothing
    ).rowcount


def marks(database: Database, only: str | None = None) -> set[str]:
    where, values = ("", ()) if only is None else (" WHERE uid = ?", (only,))
    return {
        uid for (uid,) in database.execute(f"SELECT uid FROM erased_transactions{where}", values)
    }


def counted_attempts(database: Database) -> set[str]:
    return {uid for (uid,) in database.execute("SELECT uid FROM erased_attempts")}


def count_attempts(database: Database, marks: Iterable[tuple[str, int]]) -> None:
    """Each is a hash, and whether it opens its transaction. A row's id tells nothing of when."""
    database.connection.executemany(
        "INSERT OR IGNORE INTO erased_attempts (id, uid, opens) VALUES (?, ?, ?)",
        [(int(uid[:15], 16), uid, opens) for uid, opens in sorted(marks)],
    )


@dataclass(frozen=True)
class Erasures:
    """All that another copy of the trial needs, to erase the same people and count them once."""

    people: list[rows.Values]
    marks: list[str]
    counted: list[tuple[str, int]]


def erasures(database: Database) -> Erasures:
    counted = database.execute("SELECT uid, opens FROM erased_attempts ORDER BY uid").fetchall()
    return Erasures([*rows.rows_of(database, "withdrawals")], sorted(marks(database)), counted)


def adopt(database: Database, theirs: Erasures) -> int:
    """Returns how many people are new. `purge` then acts on it."""
    held = rows.distinct(database, "withdrawals", "digest")
    for person in theirs.people:
        if (person["digest"],) not in held:
            rows.insert(database, "withdrawals", person)
        widen(database, [person[name] for name in TRACE])
        if not person["counted"]:
            uncounted = "UPDATE withdrawals SET counted = 0 WHERE digest = ?"
            database.execute(uncounted, (person["digest"],))
    add_marks(database, theirs.marks)
    count_attempts(database, theirs.counted)
    return sum((person["digest"],) not in held for person in theirs.people)


def has_marks_by_own_key(database: Database) -> bool:
    return bool(database.value(f"SELECT 1 FROM erased_transactions WHERE {BY_OWN_KEY}"))


def add_retention(
    database: Database,
    horizon: int,
    count: int,
    *,
    attempts: int = 0,
    deleted: bool = False,
    merged: bool = False,
) -> None:
    run = {"uid": uuid.uuid4().hex, "recorded": now(), "horizon": horizon, "transactions": count}
    rows.insert(
        database, "retentions", run | {"attempts": attempts, "deleted": deleted, "merged": merged}
    )


def names_horizon(database: Database) -> int | None:
    """Records from before this may have lost their names."""
    return _horizon(database, "NOT deleted")


def deletion_horizon(database: Database) -> int | None:
    """The trial keeps nothing from before this."""
    return _horizon(database, "deleted AND NOT merged")


def crew_horizon(database: Database) -> int | None:
    """Whoever was recruited before this, and is named by no record, has left the crew."""
    return _horizon(database, "NOT (deleted AND merged)")


def _horizon(database: Database, runs: str) -> int | None:
    horizon: int | None = database.value(f"SELECT max(horizon) FROM retentions WHERE {runs}")
    return horizon
