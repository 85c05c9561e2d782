"""A connection to a trial, and the transactions in which it is read and written.

Never `open()` a database file while this process has it connected: closing that handle drops
SQLite's locks (sqlite.org/howtocorrupt.html, section 2.2).
"""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path, PurePath
from typing import Any, Self
from urllib.parse import quote_from_bytes

from biotrial.schema.advice import Advice, Command, Message
from biotrial.schema.errors import Busy, DatabaseError

# 3.32 brought iif(), and raised the limit on a statement's values from 999 to 32,766.
OLDEST_SQLITE = (3, 32)
OWNER_ONLY = 0o600
BUSY_SECONDS = 120  # only other programs can make us wait in SQLite; ours queue on the lock file
CACHE_KIBIBYTES = 256 * 1024  # a ceiling, reached only by bulk writes
DAMAGED = Message("is damaged", Advice("; ", Command("restore"), " puts a backup in its place"))


class Undone(Exception):
    """Raise it within `writing`, and suppress it outside, to take back a write that was a try."""


class Database:
    """One connection to a trial. Use it from one thread at a time."""

    is_partial = False  # whether it holds only those of a trial's transactions that were fetched
    is_migrated_copy = False  # it is read in place of a file in an older format

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.connection = connection
        self.clashes: list[tuple[Any, ...]] = []  # what SQL has passed to `clash()`; see `upsert`
        self.after_closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()
        self.after_closing.close()

    def execute(self, sql: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        return self.connection.execute(sql, values)

    def value(self, sql: str, values: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        row = self.connection.execute(sql, values).fetchone()
        return row[0] if row else None

    def trial_uid(self) -> str:
        """The same in every copy of the trial."""
        uid: str = self.value("SELECT uid FROM trial")
        return uid

    def fetch(self, keys: Collection[str]) -> None:
        """Have at hand the transactions of these keys. A whole trial always has."""

    def prepare_for_writing(self) -> None:
        self.connection.create_function("clash", 3, lambda *found: self.clashes.append(found))
        for setting in (
            "foreign_keys = ON",
            "synchronous = FULL",
            "fullfsync = ON",  # on macOS, a plain fsync stops at the drive's cache
            "secure_delete = ON",
            "temp_store = MEMORY",
            f"cache_size = -{CACHE_KIBIBYTES}",
        ):
            self.execute(f"PRAGMA {setting}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """One consistent view of the trial, which blocks no writer."""
        with explained(self.path), self._transaction("BEGIN"):
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing, and on disk when the outermost block ends."""
        with explained(self.path), self._transaction("BEGIN IMMEDIATE"):
            yield

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        connection = self.connection
        nested = connection.in_transaction
        connection.execute("SAVEPOINT nested" if nested else begin)
        try:
            yield
            connection.execute("RELEASE nested" if nested else "COMMIT")
        except BaseException:
            if connection.in_transaction:  # a full disk rolls back by itself
                for undo in ("ROLLBACK TO nested", "RELEASE nested") if nested else ("ROLLBACK",):
                    connection.execute(undo)
            raise


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the trial and the cause."""
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise Busy(
                f"{path} is held by another program; close it there and try again"
            ) from error
        causes = {
            sqlite3.SQLITE_NOTADB: "is not a biotrial database",
            sqlite3.SQLITE_CORRUPT: DAMAGED,
            sqlite3.SQLITE_FULL: "cannot grow because the disk is full; earlier records are safe",
            sqlite3.SQLITE_IOERR: "cannot be read or written: the disk is full or failing",
            sqlite3.SQLITE_READONLY: "is read-only; copy it to a place where you can write",
            sqlite3.SQLITE_CANTOPEN: "cannot be opened; check its permissions",
        }
        raise DatabaseError(f"{path} ", causes.get(code, f"failed: {error}")) from error


def uri_of(path: PurePath) -> str:
    """SQLite refuses a URI that names a host, so a share's host goes in the path."""
    text = path.as_posix().removeprefix("//?/")
    text = f"/{text[3:]}" if text.startswith("UNC/") else text
    escaped = quote_from_bytes(text.encode(errors="surrogateescape"), "/:")
    return f"file://{escaped}" if text.startswith("/") else f"file:///{escaped}"


def _check_version() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise DatabaseError(
            f"biotrial needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later, but this Python "
            f"uses SQLite {sqlite3.sqlite_version}. Upgrade the system's SQLite, or install a "
            "Python that comes with a newer one"
        )


def connect(path: Path, parameters: str = "mode=rw") -> sqlite3.Connection:
    _check_version()
    uri = f"{uri_of(path.resolve())}?{parameters}"
    return sqlite3.connect(
        uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def connect_temporary() -> sqlite3.Connection:
    """To a database whose file has no name, so that no kill leaves it behind."""
    _check_version()
    return sqlite3.connect("", isolation_level=None, check_same_thread=False)


def is_database(path: Path) -> bool:
    """Whether a source is an SQLite file rather than a log to be parsed."""
    if not path.is_file() or path.stat().st_size < 2:  # SQLite takes these for empty databases
        return False
    try:
        with closing(connect(path, "immutable=1")) as connection:
            connection.execute("PRAGMA application_id")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT
    return True
