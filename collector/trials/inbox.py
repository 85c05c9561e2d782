"""Where live records wait, on disk, while an import or another long write holds the trial.

The inbox is a small trial of its own. It starts with the trial's plan, crew and withdrawals, and
fetches any stored transaction that a write touches, so the same code makes the same checks there.
Whoever next has the trial merges the inbox into it, and deletes it.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from biotrial.collector.audit import diary, merge_metadata
from biotrial.collector.audit.transfer import Transfer
from biotrial.collector.ingest.writer import Writer
from biotrial.collector.privacy import tombstones
from biotrial.collector.trials.access import INBOX
from biotrial.schema import keys
from biotrial.schema.errors import DatabaseError
from biotrial.schema.store import layout, lookup, provenance
from biotrial.schema.store.database import Database, connect, explained
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.lock import WriteLock
from biotrial.schema.store.trial_file import TrialFile
from biotrial.schema.vocabulary import UNKNOWN

_FETCHED = 1  # the import to which fetched attempts belong, unless they were logged live
_COPIED = {
    "trial": "1 = 1",
    "plans": "1 = 1",
    "withdrawals": "1 = 1",
    "erased_transactions": tombstones.AS_LOGGED,
    "retentions": "1 = 1",
    "subjects": merge_metadata.IN_THE_CREW,
}
_OWN_LAYOUT = (
    "CREATE TABLE fetched (key TEXT PRIMARY KEY)",
    "CREATE TABLE changed_subjects (id INTEGER)",
    """CREATE TRIGGER subject_changed AFTER UPDATE ON subjects
        BEGIN INSERT INTO changed_subjects VALUES (NEW.id); END""",
    f"INSERT INTO sources (id, uid, name, format, digest, imported, added) "
    f"VALUES ({_FETCHED}, '', '', '', '', 0, 0)",
)


class Inbox(Database):
    is_partial = True

    def __init__(self, trial: TrialFile) -> None:
        self.trial = trial
        path = _path(trial)
        path.touch(trial.mode)
        super().__init__(path, connect(path))

    @property
    def is_laid_out(self) -> bool:
        return bool(self.value("SELECT 1 FROM sqlite_master"))

    def lay_out(self) -> None:
        with self.trial.reading():
            layout.copy_layout(self.trial.connection, self.connection)
            for table, where in _COPIED.items():
                for row in merge_metadata.rows_of(self.trial, table, where):
                    merge_metadata.insert(self, table, row)
        for statement in _OWN_LAYOUT:
            self.execute(statement)

    def fetch(self, wanted: Collection[str]) -> None:
        starts = {keys.family(key) for key in wanted}
        new = self.execute(
            "SELECT value FROM json_each(?) WHERE value NOT IN fetched", (json.dumps([*starts]),)
        ).fetchall()
        self.connection.executemany("INSERT INTO fetched VALUES (?)", new)
        with self.trial.reading():
            if not (ids := lookup.in_families(self.trial, [start for (start,) in new])):
                return
            records, trial_ids = load_with_ids(self.trial, "original", ids)
            imported = provenance.first_imports(
                self.trial, lookup.attempt_ids_of(self.trial, trial_ids)[1]
            )
            own = Writer(self).put(records, np.where(imported, _FETCHED, UNKNOWN))[0]
            places = dict(zip(trial_ids.tolist(), own.tolist(), strict=True))
            among = f"transaction_id IN ({', '.join(map(str, places))})"
            merge_metadata.copy(
                self, self.trial, "corrections", "uid", transactions=places, where=among
            )


def _path(trial: TrialFile) -> Path:
    return Path(f"{trial.file}{INBOX}")


@contextmanager
def _turn(trial: TrialFile) -> Iterator[None]:
    with explained(_path(trial)), closing(WriteLock(_path(trial), trial.mode)) as lock, lock.held():
        yield


@contextmanager
def writing(trial: TrialFile) -> Iterator[Database]:
    """As `Database.writing`, but to the trial's inbox."""
    trial.check_in_place()
    with _turn(trial), Inbox(trial) as inbox:
        inbox.prepare_for_writing()
        inbox.execute("PRAGMA synchronous = EXTRA")  # a commit here is the deletion of a journal
        with inbox.writing():
            if not inbox.is_laid_out:
                inbox.lay_out()
            yield inbox


def deliver(trial: TrialFile) -> None:
    """If it is cut short, doing it again adds nothing twice."""
    with trial.lock.held(trial.patience):
        checkpoints, trial.checkpoints = trial.checkpoints, False  # for which stations would wait
        try:
            with trial.writing():
                pass  # so that the inbox is not held while another program holds the trial
            with _turn(trial):
                with Inbox(trial) as inbox, trial.writing():
                    if inbox.is_laid_out:
                        _merge(trial, inbox)
                _path(trial).unlink()
        finally:
            trial.checkpoints = checkpoints
        if checkpoints:
            trial.checkpoint()


def _merge(trial: TrialFile, inbox: Inbox) -> None:
    inbox.is_partial = False
    if inbox.value("SELECT uid FROM trial") != trial.value("SELECT uid FROM trial"):
        raise DatabaseError(
            f"{inbox.path} holds attempts of the trial that was at {trial.path} before. Move it "
            f"beside that trial, as NAME{INBOX}"
        )
    transfer = Transfer(trial, inbox, {_FETCHED: None})
    # These were acknowledged, so one whose name an import has taken meanwhile gets another.
    if problems := transfer.store_attempts("rename"):
        text = "A station's transaction was renamed, as an import took its name at the same time: "
        for problem in problems:
            diary.note(trial, text + problem.message, who="biotrial")
    transfer.find_the_rest()
    transfer.carry_annotations()
    for row in merge_metadata.rows_of(inbox, "subjects", "id IN changed_subjects"):
        merge_metadata.replace_member(trial, row)
    merge_metadata.copy(trial, inbox, "clock_offsets", "station", "measured")
