"""Opens a trial's file: checks what it is, and migrates an older format."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from biotrial.schema.advice import Advice, Command
from biotrial.schema.errors import DatabaseError
from biotrial.schema.interrupts import tidy_when_stopped
from biotrial.schema.store import layout
from biotrial.schema.store.database import DAMAGED, Database, connect, connect_temporary, explained
from biotrial.schema.store.trial_file import TrialFile, holds_anything

CHECKED_ON_OPEN = 16 * 2**20  # bytes; checking more would be felt, and is left to `check`


def companion(trial: Path, ending: str) -> Path:
    return Path(f"{trial.resolve()}{ending}")


def is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def discard_log(path: Path) -> None:
    """Clear the way for a new file, which would take another's write-ahead log for its own."""
    for ending in ("-wal", "-shm"):
        companion(path, ending).unlink(missing_ok=True)


def is_open_elsewhere(path: Path) -> bool:
    """Any connection to a trial stops another from having the file to itself."""
    try:
        with closing(connect(path)) as connection:
            for statement in ("busy_timeout = 1000", "locking_mode = EXCLUSIVE", "user_version"):
                connection.execute(f"PRAGMA {statement}")
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False


@contextmanager
def new_trial(name: Path, draft: Path | None = None) -> Iterator[Database]:
    """An empty trial within its first write: in `draft`, or else in a file that has no name."""
    with Database(name, connect(draft) if draft else connect_temporary()) as database:
        database.prepare_for_writing()
        database.execute("PRAGMA journal_mode = MEMORY")
        with database.writing():
            layout.lay_out(database.connection)
            yield database
        if draft:
            database.execute("PRAGMA journal_mode = WAL")


def open_for_writing(path: Path) -> TrialFile:
    _check_file(path)
    if not is_writable(path):
        raise DatabaseError(f"{path} is read-only; copy it to a place where you can write")
    with explained(path), ExitStack() as undo:
        trial = undo.enter_context(TrialFile(path))
        outdated = _identify(trial) < layout.format_version()
        trial.prepare_for_writing()
        if outdated or not layout.has_triggers(trial.connection):
            trial.execute("PRAGMA foreign_keys = OFF")
            with trial.writing():
                layout.migrate(trial.connection)
                _derive(trial)
            trial.execute("PRAGMA foreign_keys = ON")
        trial.note_identity()
        undo.pop_all()
    return trial


def _derive(trial: TrialFile) -> None:
    from biotrial.schema.store.blocks import seal_all  # late, as it needs NumPy
    from biotrial.schema.store.plans import derive_for_views

    seal_all(trial)
    derive_for_views(trial)


def open_for_reading(path: Path) -> Database:
    """Its records cannot change, whatever the media."""
    _check_file(path)
    with explained(path), ExitStack() as undo:
        database = undo.enter_context(Database(path, _connect_to_read(path)))
        outdated = _identify(database) < layout.format_version()
        if outdated or not layout.has_triggers(database.connection):
            with closing(database.connection) as original:  # which stays as it is
                database.connection = _temporary_copy(original)
            with database.writing():
                layout.migrate(database.connection)
            database.is_migrated_copy = outdated
        database.execute("PRAGMA query_only = ON")
        undo.pop_all()
    return database


def _check_file(path: Path) -> None:
    if not path.is_file():
        what = "is not a file" if path.exists() else "does not exist"
        init = Command("init", function="create_trial")
        import_ = Command("import", function="import_files")
        raise DatabaseError(
            f"{path} {what}", Advice("; ", init, " or ", import_, " creates a database")
        )
    if holds_anything(companion(path, "-wal")) and is_writable(path) and _has_a_foreign_log(path):
        raise DatabaseError(
            f"{path} was replaced, but {path}-wal still holds changes to the file that was there "
            "before, and opening it would damage it",
            Advice(". Run ", Command("restore", f"{path} BACKUP")),
        )


def _has_a_foreign_log(path: Path) -> bool:
    """As when a backup is copied over a trial that crashed. Neither look can write to the file."""
    query = "SELECT file_uid FROM trial"
    with suppress(sqlite3.Error), closing(connect(path, "immutable=1")) as alone:
        own = alone.execute(query).fetchone()
        try:
            with closing(connect(path, "mode=ro")) as together:
                return bool(together.execute(query).fetchone() != own)
        except sqlite3.DatabaseError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT
    return False


def _connect_to_read(path: Path) -> sqlite3.Connection:
    if is_writable(path):
        return connect(path)  # so that the last connection tidies the WAL files away
    if companion(path, "-shm").exists():
        return connect(path, "mode=ro")
    if not companion(path, "-wal").exists():
        return connect(path, "immutable=1")  # there is nowhere to make the WAL files
    # A trial copied to read-only media in mid-use holds its last commits in the WAL.
    with tidy_when_stopped(), tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(companion(path, "-wal"), Path(folder, "trial.db-wal"))
        with closing(connect(shutil.copyfile(path, Path(folder, "trial.db")))) as copy:
            return _temporary_copy(copy)


def _temporary_copy(connection: sqlite3.Connection) -> sqlite3.Connection:
    copy = connect_temporary()
    connection.backup(copy)
    return copy


def _identify(database: Database) -> int:
    """The format version of a sound trial."""
    path = database.path
    marked = database.value("PRAGMA application_id")
    version: int = database.value("PRAGMA user_version")
    if (
        marked in (0, layout.APPLICATION_ID)
        and not (marked and version)
        and (apparent := layout.apparent_version(database.connection))
    ):
        raise DatabaseError(
            f"{path} has biotrial's tables but is not marked as a biotrial database, which "
            "happens when it is rebuilt from a dump. To mark it, run this in any SQLite tool: "
            f"PRAGMA application_id = {layout.APPLICATION_ID}; PRAGMA user_version = {apparent}; "
            "PRAGMA journal_mode = WAL;"
        )
    if marked != layout.APPLICATION_ID:
        raise DatabaseError(f"{path} is not a biotrial database")
    if version > layout.format_version():
        raise DatabaseError(
            f"{path} is in format {version}, from a newer biotrial; this one reads up to format "
            f"{layout.format_version()}. Upgrade biotrial to open it"
        )
    small = path.stat().st_size <= CHECKED_ON_OPEN
    if version < 1 or (small and database.value("PRAGMA quick_check(1)") != "ok"):
        raise DatabaseError(f"{path} ", DAMAGED)
    return version
