"""Opens and creates trials. Every command comes this way, so none overlooks a trial's inbox."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from biotrial.schema.drafts import draft_for, put_in_place
from biotrial.schema.errors import Busy, DatabaseError, Displaced
from biotrial.schema.store.database import OWNER_ONLY, Database, explained
from biotrial.schema.store.inbox import INBOX, inbox_of, reclaim_inbox
from biotrial.schema.store.lock import WriteLock
from biotrial.schema.store.opening import (
    companion,
    discard_log,
    is_writable,
    new_trial,
    open_for_reading,
    open_for_writing,
)
from biotrial.schema.store.trial_file import TrialFile, holds_anything

_SETTLING_SECONDS = 0.5  # for a station that had the trial open to make its checkpoint


def read_trial(path: Path | str) -> Database:
    """Open a trial to read. It has its inbox's records too, unless a long write is under way."""
    reclaim_inbox(path := Path(path))
    if path.is_file() and holds_anything(inbox := companion(path, INBOX)):
        if not is_writable(path):
            raise DatabaseError(
                f"{path} is read-only, and its latest attempts are still in {inbox.name}; copy "
                "both to a place where you can write"
            )
        with open_for_writing(path) as trial:
            trial.wait_at_most(_SETTLING_SECONDS)
            _try_to_deliver(trial)
    return open_for_reading(path)


def read_migrated(path: Path | str) -> Database:
    """As `read_trial`, for a reader that needs what a migration draws at random to last."""
    if not (database := read_trial(path)).is_migrated_copy:
        return database
    with database, write_trial(path):
        pass
    return read_trial(path)


@contextmanager
def write_trial(path: Path | str) -> Iterator[TrialFile]:
    """Open a trial for a command that changes it."""
    reclaim_inbox(path := Path(path))
    with open_for_writing(path) as trial:
        deliver(trial)
        try:
            yield trial
        finally:
            trial.wait_at_most(_SETTLING_SECONDS)
            _try_to_deliver(trial)


def deliver(trial: TrialFile) -> None:
    """Move what waits in the inbox into the trial."""
    if holds_anything(inbox_of(trial)):
        from biotrial.collector.trials import inbox

        inbox.deliver(trial)


def _try_to_deliver(trial: TrialFile) -> None:
    with suppress(Busy, Displaced):  # whoever is writing now will do it
        deliver(trial)


@contextmanager
def storing(path: Path | str, *, must_be_new: bool = False) -> Iterator[Database]:
    """One all-or-nothing write to a trial, which is created if need be.

    A new trial is built aside and moved into place, so a failure leaves no file behind.
    """
    path = Path(path)
    if not _is_vacant(path):
        if must_be_new:
            raise DatabaseError(f"{path} already exists")
        with write_trial(path) as trial, trial.writing():
            yield trial
        return
    if not path.parent.is_dir():
        raise DatabaseError(f"{path} cannot be created: the folder {path.parent} does not exist")
    _refuse_orphans(path)
    with explained(path), draft_for(path.resolve()) as draft:
        with new_trial(path, draft) as database:
            yield database
        with closing(WriteLock(path.resolve(), OWNER_ONLY)) as lock, lock.held():
            if _is_vacant(path):
                discard_log(path)
                put_in_place(draft, path.resolve())
                return
        if must_be_new:
            raise DatabaseError(f"{path} already exists")
        from biotrial.collector.audit.merge import merge_into
        from biotrial.schema.store.maintenance import rewriting

        # A station, which must not wait, has created the trial meanwhile.
        with read_trial(draft) as built, write_trial(path) as trial, rewriting(trial):
            merge_into(trial, [built])


def scratch_trial() -> AbstractContextManager[Database]:
    """An empty trial, within a write, that leaves no file."""
    return new_trial(Path("the sources"))


def create_if_absent(path: Path) -> None:
    if _is_vacant(path):
        with storing(path):
            pass


def _refuse_orphans(path: Path) -> None:
    """A trial that was moved after a crash may have left its last commits behind."""
    until = time.monotonic() + _SETTLING_SECONDS
    for ending in ("-wal", INBOX):
        while holds_anything(orphan := companion(path, ending)) and _is_vacant(path):
            if time.monotonic() > until:
                raise DatabaseError(
                    f"{path} is gone, but {orphan.name} still holds its last records. If the "
                    f"database was moved, move that file beside it as NAME{ending}; if not, "
                    "delete that file"
                )
            time.sleep(0.05)


def _is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)
