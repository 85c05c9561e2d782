"""Where live records wait, on disk, while an import or another long write holds the trial.

The inbox is a small trial of its own. It starts with the trial's plan, crew and withdrawals, and
fetches any stored transaction that a write touches, so the same code makes the same checks there.
Whoever next has the trial merges the inbox into it, and deletes it.
"""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

import numpy as np

from biotrial.collector.audit import diary, merge_metadata
from biotrial.collector.audit.transfer import Transfer
from biotrial.collector.ingest.writer import Writer
from biotrial.schema import keys
from biotrial.schema.errors import DatabaseError
from biotrial.schema.store import lookup, provenance, rows
from biotrial.schema.store.database import Database, explained
from biotrial.schema.store.inbox import CHANGED_SUBJECTS, INBOX, InboxFile, inbox_of
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.lock import WriteLock
from biotrial.schema.store.trial_file import TrialFile
from biotrial.schema.vocabulary import UNKNOWN


class Inbox(InboxFile):
    def fetch(self, wanted: Collection[str]) -> None:
        new = self.mark_fetched({keys.family(key) for key in wanted})
        with self.trial.reading():
            if not (ids := lookup.in_families(self.trial, new)):
                return
            records, trial_ids = load_with_ids(self.trial, "original", ids)
            imported = provenance.first_imports(
                self.trial, lookup.attempt_ids_of(self.trial, trial_ids)[1]
            )
            self.note_origins(imported.tolist())
            own = Writer(self).put(records, np.where(imported, imported, UNKNOWN))[0]
            places = dict(zip(trial_ids.tolist(), own.tolist(), strict=True))
            own_rows = rows.rows_with(self.trial, "corrections", "transaction_id", places)
            merge_metadata.copy(
                self, self.trial, "corrections", "uid", transactions=places, among=own_rows
            )


@contextmanager
def _turn(trial: TrialFile) -> Iterator[None]:
    path = inbox_of(trial)
    with explained(path), closing(WriteLock(path, trial.mode)) as lock, lock.held():
        yield


@contextmanager
def writing(trial: TrialFile) -> Iterator[Database]:
    """As `Database.writing`, but to the trial's inbox."""
    trial.check_in_place()
    with _turn(trial), Inbox(trial) as inbox:
        inbox.prepare_for_writing()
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
                inbox_of(trial).unlink()
        finally:
            trial.checkpoints = checkpoints
        if checkpoints:
            trial.checkpoint()


def _merge(trial: TrialFile, inbox: Inbox) -> None:
    inbox.is_partial = False
    if inbox.trial_uid() != trial.trial_uid():
        raise DatabaseError(
            f"{inbox.path} holds attempts of the database that was at {trial.path} before. Move "
            " f"
            f"it beside that database, as NAME{INBOX}"
        )
    transfer = Transfer(trial, inbox, dict.fromkeys(inbox.fetched_imports()))
    # These were acknowledged, so one whose name an import has taken meanwhile gets another.
    if problems := transfer.store_attempts("rename"):
        text = "A station's transaction was renamed, as an import took its name at the same time: "
        for problem in problems:
            diary.note(trial, text + problem.message, who="biotrial")
    transfer.find_the_rest()
    transfer.carry_annotations()
    for row in rows.rows_of(inbox, "subjects", CHANGED_SUBJECTS):
        merge_metadata.replace_member(trial, row)
    merge_metadata.copy(trial, inbox, "clock_offsets", "station", "measured")
