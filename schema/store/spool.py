"""A station's own small database, where rows wait until a collector has them on disk."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from biotrial.schema.errors import DatabaseError
from biotrial.schema.store.database import BUSY_SECONDS, OWNER_ONLY, explained

APPLICATION_ID = int.from_bytes(b"BioS")
# AUTOINCREMENT, since two processes may both send a row, and then both remove its id.
_TABLES = (
    "CREATE TABLE waiting (id INTEGER PRIMARY KEY AUTOINCREMENT, trial TEXT, row TEXT NOT NULL, "
    "refusal TEXT)",
    "CREATE TABLE collector (id INTEGER PRIMARY KEY, answer TEXT NOT NULL)",
)


@dataclass(frozen=True)
class Spooled:
    id: int
    trial: str | None  # the uid of the trial that it was logged for, if that was known
    row: dict[str, Any]
    refusal: str | None


class Spool:
    """Threads and processes may share it. Erasure cannot reach it, so a row leaves no byte."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._turn = threading.Lock()
        if not path.exists():
            path.touch(OWNER_ONLY)
        with explained(path):
            self._connection = sqlite3.connect(
                path, BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare()
        except BaseException:
            self._connection.close()
            raise

    def _prepare(self) -> None:
        with self._transaction() as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in (*_TABLES, f"PRAGMA application_id = {APPLICATION_ID}"):
                    connection.execute(statement)
            elif connection.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
                raise DatabaseError(f"{self.path} is not a spool")
        # No WAL, which would hold on to rows that have gone.
        for setting in ("journal_mode = TRUNCATE", "synchronous = FULL", "fullfsync = ON"):
            connection.execute(f"PRAGMA {setting}")
        connection.execute("PRAGMA secure_delete = ON")

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._turn, explained(self.path), self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def add(self, trial: str | None, row: dict[str, Any]) -> None:
        """On disk when it returns."""
        with self._transaction() as connection:
            insert = "INSERT INTO waiting (trial, row) VALUES (?, ?)"
            connection.execute(insert, (trial, json.dumps(row)))

    def rows(self, *, most: int = -1, refused: bool = False) -> list[Spooled]:
        """The oldest first: those still to be tried, or with `refused`, all."""
        with self._transaction() as connection:
            query = "SELECT * FROM waiting WHERE ? OR refusal IS NULL ORDER BY id LIMIT ?"
            found = connection.execute(query, (refused, most)).fetchall()
        return [Spooled(id_, trial, json.loads(row), why) for id_, trial, row, why in found]

    def counts(self) -> tuple[int, int]:
        """Of rows still to be tried, and of rows refused."""
        with self._transaction() as connection:
            query = "SELECT count(*) - count(refusal), count(refusal) FROM waiting"
            counts: tuple[int, int] = connection.execute(query).fetchone()
        return counts

    def remove(self, rows: Sequence[Spooled]) -> None:
        with self._transaction() as connection:
            connection.executemany("DELETE FROM waiting WHERE id = ?", [(row.id,) for row in rows])

    def refuse(self, rows: Sequence[Spooled], refusal: str) -> None:
        with self._transaction() as connection:
            update = "UPDATE waiting SET refusal = ? WHERE id = ?"
            connection.executemany(update, [(refusal, row.id) for row in rows])

    def forget_refusals(self) -> None:
        with self._transaction() as connection:
            connection.execute("UPDATE waiting SET refusal = NULL")

    def remember(self, answer: dict[str, Any]) -> None:
        """Keep what the collector last said of its trial."""
        with self._transaction() as connection:
            connection.execute("REPLACE INTO collector VALUES (1, ?)", (json.dumps(answer),))

    def remembered(self) -> dict[str, Any]:
        with self._transaction() as connection:
            found = connection.execute("SELECT answer FROM collector").fetchone()
        return json.loads(found[0]) if found else {}
