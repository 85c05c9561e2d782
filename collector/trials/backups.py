"""Copies a trial, and puts a copy in its place."""

import re
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.drafts import draft_for, put_in_place
from biotrial.schema.errors import BiotrialError, BiotrialWarning, DatabaseError
from biotrial.schema.output import private_output
from biotrial.schema.store import checkpoints
from biotrial.schema.store.database import OWNER_ONLY, Database, connect, explained, is_database
from biotrial.schema.store.inbox import INBOX
from biotrial.schema.store.lock import WriteLock
from biotrial.schema.store.maintenance import copy_file
from biotrial.schema.store.opening import companion, discard_log, is_open_elsewhere, is_writable
from biotrial.schema.store.trial_file import holds_anything


def dated_name(trial: Path) -> str:
    return f"{trial.stem}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db"


def delete_older(trial: Path, latest: Path, keep: int) -> None:
    """Leave `keep` dated backups of this trial beside `latest`, which is one of them."""
    dated = re.compile(rf"{re.escape(trial.stem)}-\d{{8}}T\d{{6}}Z\.db")
    uid, own = _trial_uid(latest), []
    for path in sorted(latest.parent.iterdir(), reverse=True):
        if not dated.fullmatch(path.name) or path.resolve() in (latest.resolve(), trial.resolve()):
            continue
        if uid and _trial_uid(path) == uid and not path.is_symlink():
            own.append(path)
        else:  # it may be all that is left of a trial that was lost and begun again
            note = f"{path} is not a readable backup of this database, so it was left."
            warnings.warn(BiotrialWarning(note), stacklevel=3)
    for path in own[keep - 1 :]:
        for ending in ("-wal", "-shm", INBOX, checkpoints.ENDING, ".lock", ""):
            companion(path, ending).unlink(missing_ok=True)


def _trial_uid(path: Path) -> str | None:
    with suppress(BiotrialError), read_trial(path) as database, database.reading():
        return database.trial_uid()
    return None


def back_up(trial: Path, copy: Path) -> None:
    """Copy a trial as it stands at one moment. Writers do not wait."""
    if copy.exists():
        raise BiotrialError(f"{copy} already exists; name a new file, or a folder")
    if is_writable(trial) and holds_anything(companion(trial, INBOX)):
        with write_trial(trial):
            pass  # which waits for a long write to end, so that the copy has the latest attempts
    with read_trial(trial) as database, private_output(copy) as draft:
        copy_file(database, draft, copy)
        discard_log(copy)


def restore(trial: Path, backup: Path, catch_up: Callable[[Database], None]) -> Path | None:
    """Put a copy of a backup in a trial's place, once `catch_up` has seen to it.

    Returns the name under which the old file is kept.
    """
    if trial.exists() and not _is_or_was_a_trial(trial):
        raise BiotrialError(f"{trial} is not a biotrial database, and will not be replaced")
    if trial.exists() and backup.exists() and trial.samefile(backup):
        raise BiotrialError(f"{backup} is the database itself; name a backup of it")
    target = trial.resolve()
    with read_trial(backup) as source, draft_for(target) as draft:
        copy_file(source, draft, trial)
        with Database(trial, connect(draft)) as restored:
            restored.prepare_for_writing()
            catch_up(restored)
        with explained(trial), closing(WriteLock(target, OWNER_ONLY)) as lock, lock.held():
            aside = _set_aside(target)
            put_in_place(draft, target)
    return aside


def _is_or_was_a_trial(path: Path) -> bool:
    """A damaged trial may have lost even its header, but it still has its lock file."""
    return is_database(path) or (path.is_file() and companion(path, ".lock").exists())


def _set_aside(trial: Path) -> Path | None:
    if trial.exists() and companion(trial, "-shm").exists() and is_open_elsewhere(trial):
        raise DatabaseError(f"{trial} is in use; stop its stations and its server, and try again")
    aside = trial.with_stem(f"{trial.stem}-replaced-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}")
    moved = False
    for ending in ("-wal", INBOX, ""):
        if holds_anything(old := companion(trial, ending)):
            old.rename(f"{aside}{ending}")
            moved = True
    discard_log(trial)
    return aside if moved else None
