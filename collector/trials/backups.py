"""Copies a trial, and puts a copy in its place."""

import sqlite3
import uuid
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from biotrial.collector.audit import merge_metadata
from biotrial.collector.privacy.erasure import purge
from biotrial.collector.trials.access import INBOX, discard_log, read_trial, write_trial
from biotrial.schema.drafts import draft_for, put_in_place
from biotrial.schema.errors import BiotrialError, DatabaseError
from biotrial.schema.output import private_output
from biotrial.schema.store.database import OWNER_ONLY, Database, connect, explained, is_database
from biotrial.schema.store.lock import WriteLock
from biotrial.schema.store.opening import companion, holds_anything, is_writable


def back_up(trial: Path, copy: Path) -> None:
    """Copy a trial as it stands at one moment. Writers do not wait."""
    if copy.exists():
        raise BiotrialError(f"{copy} already exists; name a new file, or a folder")
    if is_writable(trial) and holds_anything(companion(trial, INBOX)):
        with write_trial(trial):
            pass  # which waits for a long write to end, so that the copy has the latest attempts
    with read_trial(trial) as database, private_output(copy) as draft:
        _copy(database, draft, copy)
        discard_log(copy)


def _copy(database: Database, draft: Path, name: Path) -> None:
    with explained(name), closing(connect(draft)) as connection:
        connection.execute("PRAGMA journal_mode = OFF")
        database.connection.backup(connection)
        connection.execute("PRAGMA journal_mode = OFF")  # it came over as WAL
        with explained(database.path):
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise DatabaseError(
                    f"{database.path} is damaged, so it was not copied; keep earlier backups"
                )
        connection.execute("UPDATE trial SET file_uid = ?", (uuid.uuid4().hex,))
        connection.execute("PRAGMA journal_mode = WAL")


def restore(trial: Path, backup: Path) -> Path | None:
    """Put a backup in a trial's place. Returns the name under which the old file is kept."""
    if trial.exists() and not (trial.is_file() and is_database(trial)) and _is_sound_text(trial):
        raise BiotrialError(f"{trial} is not a trial, and will not be replaced")
    if trial.exists() and backup.exists() and trial.samefile(backup):
        raise BiotrialError(f"{backup} is the trial itself; name a backup of it")
    target = trial.resolve()
    with read_trial(backup) as source, draft_for(target) as draft:
        _copy(source, draft, trial)
        _repeat_erasures(draft, trial)
        with explained(trial), closing(WriteLock(target, OWNER_ONLY)) as lock, lock.held():
            aside = _set_aside(target)
            put_in_place(draft, target)
    return aside


def _is_sound_text(path: Path) -> bool:
    """A damaged trial may have lost even its header, but it still has a trial's name."""
    return not path.is_file() or not companion(path, ".lock").exists()


def _repeat_erasures(draft: Path, trial: Path) -> None:
    """Someone who withdrew after the backup was made must not come back with it."""
    with Database(trial, connect(draft)) as restored:
        restored.prepare_for_writing()
        restored.execute("PRAGMA foreign_keys = OFF")
        with restored.writing():
            erases = False
            with suppress(DatabaseError), read_trial(trial) as old, old.reading():
                erases = bool(merge_metadata.erasures(restored, old))
            if erases:
                purge(restored)
        if erases:
            restored.execute("VACUUM")


def _set_aside(trial: Path) -> Path | None:
    if trial.exists() and _is_open_elsewhere(trial):
        raise DatabaseError(f"{trial} is in use; stop its stations and its server, and try again")
    aside = trial.with_stem(f"{trial.stem}-replaced-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}")
    moved = False
    for ending in ("-wal", INBOX, ""):
        if holds_anything(old := companion(trial, ending)):
            old.rename(f"{aside}{ending}")
            moved = True
    discard_log(trial)
    return aside if moved else None


def _is_open_elsewhere(trial: Path) -> bool:
    """Any connection to a trial stops another from having the file to itself."""
    if not companion(trial, "-shm").exists():
        return False
    try:
        with closing(connect(trial)) as connection:
            for statement in ("busy_timeout = 1000", "locking_mode = EXCLUSIVE", "user_version"):
                connection.execute(f"PRAGMA {statement}")
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False
