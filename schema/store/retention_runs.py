"""The runs of retention that a backup has missed, and the ground truth that a run must keep."""

from collections.abc import Iterable
from typing import NamedTuple

from biotrial.schema.records import Ints
from biotrial.schema.store.database import Database


class RetentionRun(NamedTuple):
    uid: str
    recorded: int
    horizon: int
    transactions: int
    deleted: bool
    merged: bool


_COLUMNS = ", ".join(RetentionRun._fields)


def missed_retentions(backup: Database, trial: Database) -> list[RetentionRun]:
    """Deletions in another trial are left out, since a merge does not carry them."""
    held = {uid for (uid,) in backup.execute("SELECT uid FROM retentions")}
    runs = trial.execute(f"SELECT {_COLUMNS} FROM retentions WHERE NOT (deleted AND merged)")
    return [run for run in map(RetentionRun._make, runs) if run.uid not in held]


def record_retentions(database: Database, runs: Iterable[RetentionRun]) -> None:
    insert = f"INSERT INTO retentions ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)"
    database.connection.executemany(insert, runs)


def set_mated(database: Database, ids: Ints, mated: Ints) -> None:
    pairs = zip(mated.tolist(), ids.tolist(), strict=True)
    database.connection.executemany("UPDATE transactions SET mated = ? WHERE id = ?", pairs)
