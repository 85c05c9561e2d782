"""Care of the database file itself: copying it, checking it, and clearing what was deleted."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from biotrial.schema import blocks
from biotrial.schema.database import Database, discard_wal, draft_of, explained, open_database
from biotrial.schema.errors import BiotrialError, DatabaseError
from biotrial.schema.output import private_output
from biotrial.schema.records import Attempts, Candidates, Ints, Transactions

BIG_TABLES = (Transactions, Attempts, Candidates)
MOST_FAULTS = 20


def back_up(trial: Path, copy: Path) -> None:
    """Copy a trial as it stands at one moment. Writers do not wait."""
    if copy.exists():
        raise BiotrialError(f"{copy} already exists; name a new file, or a folder")
    with open_database(trial) as database, private_output(copy) as draft:
        with explained(copy), closing(sqlite3.connect(draft, isolation_level=None)) as connection:
            connection.execute("PRAGMA journal_mode = OFF")
            database.connection.backup(connection)
            with explained(trial):
                sound = connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
        if not sound:
            raise DatabaseError(f"{trial} is damaged, so it was not copied; keep earlier backups")
        discard_wal(copy)


def damage(database: Database) -> list[str]:
    """What is wrong with the file: its pages, indexes, constraints and references."""
    found = [text for (text,) in database.execute(f"PRAGMA integrity_check({MOST_FAULTS})")]
    if found != ["ok"]:
        return found
    lost = database.execute(
        'SELECT "table", parent, count(*) FROM pragma_foreign_key_check GROUP BY 1, 2'
    )
    return [f"{n:,} rows of {table} refer to missing {parent}" for table, parent, n in lost]


def unreadable_blocks(database: Database) -> int:
    """Derived blocks that fail their checksum. Readers pass over these."""
    stored = database.execute("SELECT checksum, data FROM blocks")
    return sum(zlib.crc32(data) != checksum for checksum, data in stored)


def text_columns(database: Database) -> Iterator[tuple[str, str]]:
    yield from database.execute(
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' AND (c.type LIKE '%CHAR%' OR c.type = 'TEXT')"
    ).fetchall()


@contextmanager
def rewriting(database: Database) -> Iterator[None]:
    """A write that deletes rows, and answers for the references to them itself.

    Few references are indexed, so SQLite's own check would scan a big table for each row deleted.
    """
    database.execute("PRAGMA foreign_keys = OFF")
    try:
        with database.writing():
            yield
            for kind in BIG_TABLES:
                blocks.seal(database, kind)
    finally:
        database.execute("PRAGMA foreign_keys = ON")


@contextmanager
def listed(database: Database, name: str, ids: Ints) -> Iterator[None]:
    """A temporary table of ids."""
    database.execute(f"CREATE TEMPORARY TABLE {name} (id INTEGER PRIMARY KEY)")
    database.execute(f"INSERT INTO {name} SELECT value FROM json_each(?)", (str(ids.tolist()),))
    yield
    database.execute(f"DROP TABLE {name}")


def leave_no_trace(database: Database) -> None:
    """Rebuild the file and empty its WAL, since both keep old copies of rows. Call after commit."""
    again = "The records are removed, but traces of them may remain: run the command again"
    try:
        with explained(database.path), database.lock:
            draft_of(database.path).unlink(missing_ok=True)  # a killed first import
            database.execute("PRAGMA temp_store = FILE")  # it is as large as the trial
            database.execute("VACUUM")
            busy = database.value("PRAGMA wal_checkpoint(TRUNCATE)")
    except DatabaseError as error:
        raise DatabaseError(f"{error}. {again}") from error
    if busy:
        raise DatabaseError(f"another program is still reading {database.path}. {again}")
