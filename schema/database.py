"""Opening and creating trial databases, and the transactions in which they are read and written.

Never `open()` a database file while this process has it connected: closing that handle drops
SQLite's locks (sqlite.org/howtocorrupt.html, section 2.2).
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from biotrial.schema import layout
from biotrial.schema.errors import DatabaseError
from biotrial.schema.lock import WriteLock

OWNER_ONLY = 0o600
BUSY_SECONDS = 120  # only other programs can make us wait in SQLite; ours queue on the lock file
CHECKED_ON_OPEN = 16 * 2**20  # bytes; checking more would be felt, and is left to `check`
CACHE_KIBIBYTES = 256 * 1024  # a ceiling, reached only by bulk writes


class Database:
    """One connection to a trial. Use it from one thread at a time."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.connection = connection
        self.clashes: list[tuple[Any, ...]] = []  # what SQL has passed to `clash()`; see `upsert`
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()
        self._cleanup.close()

    def execute(self, sql: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        return self.connection.execute(sql, values)

    def value(self, sql: str, values: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        row = self.connection.execute(sql, values).fetchone()
        return row[0] if row else None

    @cached_property
    def lock(self) -> WriteLock:
        """Hold it for anything that commits or checkpoints."""
        # Whoever may write to the trial must be able to take its lock.
        mode = self.path.stat().st_mode if self.path.exists() else OWNER_ONLY
        return self._cleanup.enter_context(closing(WriteLock(self.path, mode)))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """One consistent view of the trial, which blocks no writer."""
        with explained(self.path), self._transaction("BEGIN"):
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing, and on disk when the outermost block ends."""
        with explained(self.path), self.lock, self._transaction("BEGIN IMMEDIATE"):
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
        causes = {
            sqlite3.SQLITE_NOTADB: "is not a biotrial database",
            sqlite3.SQLITE_CORRUPT: "is damaged; restore it from a backup",
            sqlite3.SQLITE_FULL: "cannot grow because the disk is full; earlier records are safe",
            sqlite3.SQLITE_IOERR: "cannot be read or written: the disk is full or failing",
            sqlite3.SQLITE_READONLY: "is read-only; copy it to a place where you can write",
            sqlite3.SQLITE_CANTOPEN: "cannot be opened; check its permissions",
            sqlite3.SQLITE_BUSY: "is held by another program; close it there and try again",
        }
        cause = causes.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, f"failed: {error}")
        raise DatabaseError(f"{path} {cause}") from error


def _connect(path: Path, parameters: str = "mode=rw") -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?{parameters}"
    return sqlite3.connect(
        uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def _prepare_for_writing(database: Database) -> None:
    database.connection.create_function("clash", 3, lambda *found: database.clashes.append(found))
    for setting in (
        "foreign_keys = ON",
        "synchronous = FULL",
        "fullfsync = ON",  # on macOS, a plain fsync stops at the drive's cache
        "secure_delete = ON",
        "temp_store = MEMORY",
        f"cache_size = -{CACHE_KIBIBYTES}",
        f"journal_size_limit = {64 * 2**20}",
    ):
        database.execute(f"PRAGMA {setting}")


def is_database(path: Path) -> bool:
    """Whether a source is an SQLite file rather than a log to be parsed."""
    if not path.is_file() or path.stat().st_size < 2:  # SQLite takes these for empty databases
        return False
    try:
        with closing(_connect(path, "immutable=1")) as connection:
            connection.execute("PRAGMA application_id")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT
    return True


def open_database(path: Path | str, *, write: bool = False) -> Database:
    """Open an existing trial. Without `write` its records cannot change, whatever the media."""
    path = Path(path)
    if not path.is_file():
        what = "is not a file" if path.exists() else "does not exist"
        raise DatabaseError(f"{path} {what}; `biotrial init` or `biotrial import` creates a trial")
    writable = os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)
    if write and not writable:
        raise DatabaseError(f"{path} is read-only; copy it to a place where you can write")
    with explained(path), ExitStack() as undo:
        if writable or Path(f"{path.resolve()}-shm").exists():
            # Read-write even to read, so that the last connection tidies the WAL files away.
            connection = _connect(path, "mode=rw" if writable else "mode=ro")
        elif Path(f"{path.resolve()}-wal").exists():
            connection = _connect(_copy_with_wal(path.resolve(), undo))
        else:
            connection = _connect(path, "immutable=1")  # there is nowhere to make the WAL files
        database = Database(path, undo.enter_context(closing(connection)))
        outdated = _identify(database) < layout.format_version()
        if write:
            _prepare_for_writing(database)
            if outdated:
                with database.writing():
                    layout.migrate(connection)
        else:
            if outdated:
                # "" is a private temporary file, so the trial itself stays as it is.
                database.connection = sqlite3.connect("", isolation_level=None)
                connection.backup(database.connection)
                layout.migrate(database.connection)
            database.execute("PRAGMA query_only = ON")
        database._cleanup.enter_context(undo.pop_all())
    return database


def _copy_with_wal(path: Path, cleanup: ExitStack) -> Path:
    """A trial copied to read-only media in mid-use holds its last commits in the WAL."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    shutil.copyfile(f"{path}-wal", folder / "trial.db-wal")
    return Path(shutil.copyfile(path, folder / "trial.db"))


def _identify(database: Database) -> int:
    """The format version of a sound trial."""
    path = database.path
    if database.value("PRAGMA application_id") != layout.APPLICATION_ID:
        raise DatabaseError(f"{path} is not a biotrial database")
    version: int = database.value("PRAGMA user_version")
    if version > layout.format_version():
        raise DatabaseError(
            f"{path} is in format {version}, from a newer biotrial; this one reads up to format "
            f"{layout.format_version()}. Upgrade biotrial to open it"
        )
    small = path.stat().st_size <= CHECKED_ON_OPEN
    if version < 1 or (small and database.value("PRAGMA quick_check(1)") != "ok"):
        raise DatabaseError(f"{path} is damaged; restore it from a backup")
    return version


@contextmanager
def storing(path: Path | str, *, must_be_new: bool = False) -> Iterator[Database]:
    """One all-or-nothing write to a trial, which is created if need be.

    A new trial is built aside and moved into place, so a failure leaves no file behind.
    """
    path = Path(path)
    if not _is_vacant(path):
        if must_be_new:
            raise DatabaseError(f"{path} already exists")
        with open_database(path, write=True) as database, database.writing():
            yield database
        return
    if not path.parent.is_dir():
        raise DatabaseError(f"{path} cannot be created: the folder {path.parent} does not exist")
    draft = draft_of(path)
    with explained(path), Database(path, sqlite3.connect(":memory:")) as database, database.lock:
        if _is_vacant(path):  # still, now that we hold the lock
            try:
                draft.unlink(missing_ok=True)
                draft.touch(OWNER_ONLY)
                with closing(_connect(draft)) as database.connection:
                    _prepare_for_writing(database)
                    database.execute("PRAGMA journal_mode = MEMORY")
                    with database.writing():
                        layout.lay_out(database.connection)
                        yield database
                    database.execute("PRAGMA journal_mode = WAL")
                discard_wal(path)
                draft.replace(path.resolve())
            finally:
                draft.unlink(missing_ok=True)
            return
    with storing(path, must_be_new=must_be_new) as database:
        yield database


def draft_of(path: Path) -> Path:
    """Where a new trial is built."""
    return Path(f"{path.resolve()}.new")


def discard_wal(path: Path) -> None:
    """Clear the way for a new trial, which would take a deleted one's WAL for its own."""
    for suffix in ("-wal", "-shm"):
        Path(f"{path.resolve()}{suffix}").unlink(missing_ok=True)


def _is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)


def open_or_create(path: Path | str) -> Database:
    """Open a trial for live writing."""
    if _is_vacant(Path(path)):
        with storing(path):
            pass
    return open_database(path, write=True)
