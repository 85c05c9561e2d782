"""Backups, and the removal of identifiers from old records."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from biotrial.api.references import removing_references
from biotrial.collector.audit import merge_metadata
from biotrial.collector.audit.merge import Merged as Merged
from biotrial.collector.privacy import retention
from biotrial.collector.privacy.erasure import purge
from biotrial.collector.privacy.retention import Retired
from biotrial.collector.privacy.stand_ins import StandIns
from biotrial.collector.trials import backups
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.collector.truth.trials import with_scanned_subjects
from biotrial.schema.advice import Advice, Command, Message, Option
from biotrial.schema.clock import now, to_datetime
from biotrial.schema.errors import BiotrialWarning, DatabaseError, UsageError, plural
from biotrial.schema.records import known
from biotrial.schema.store import blocks, lookup, rows, withdrawals
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.maintenance import leave_no_trace, rewriting, vacuum
from biotrial.schema.store.plans import current_plan
from biotrial.schema.vocabulary import MICROSECONDS, Kind

SHORTEST_SECRET = 16
_NOT_REPEATED = (
    "The database was missing or could not be read. Any erasure or retention that was run on it "
    "after the backup must be run again, unless you now recover from a hub, which repeats them."
)


def backup(trial: Path | str, output: Path | str, *, keep: int | None = None) -> Path:
    """Copy a trial, even in use, and verify the copy. In a folder, it is named by the time.

    With `keep`, only that many of the trial's dated backups then stay in the folder.
    """
    trial, copy = Path(trial), Path(output)
    if keep is not None and (keep < 1 or not copy.is_dir()):
        raise UsageError(Option("keep"), " must be 1 or more, and needs a folder that exists")
    if copy.is_dir():
        copy /= backups.dated_name(trial)
    backups.back_up(trial, copy)
    if keep:
        backups.delete_older(trial, copy, keep)
    return copy


def restore(trial: Path | str, backup: Path | str) -> Path | None:
    """Put a backup in a trial's place. The file that was there is kept, under the name returned.

    Erasures and deletions by retention are repeated. A `BiotrialWarning` tells of any other step.
    """
    notes: list[str] = []
    aside = backups.restore(Path(trial), Path(backup), lambda copy: notes.extend(_catch_up(copy)))
    for note in notes:
        warnings.warn(BiotrialWarning(note), stacklevel=2)
    return aside


def _catch_up(restored: Database) -> list[str]:
    """What was removed from the trial after the backup was made must not come back with it."""
    erases, notes = 0, [_NOT_REPEATED]
    with rewriting(restored):
        with suppress(DatabaseError), read_trial(restored.path) as old, old.reading():
            erases = withdrawals.adopt(restored, withdrawals.erasures(old))
            with restored.writing():
                notes = [*_repeat_retention(restored, old)]
        if erases:
            purge(restored)
    if erases or notes:
        vacuum(restored)
    return notes


def _repeat_retention(restored: Database, old: Database) -> Iterator[str]:
    """Stand-ins are left to the user, since they may need a secret."""
    if restored.trial_uid() != old.trial_uid():
        return
    held = rows.distinct(restored, "retentions", "uid")
    missed = [run for run in rows.rows_of(old, "retentions") if (run["uid"],) not in held]
    deletions = [run for run in missed if run["deleted"] and not run["merged"]]
    if horizon := max((run["horizon"] for run in deletions), default=None):
        due = retention.due(restored, horizon, delete=True)[0]
        records, ids = load_with_ids(restored, "original", due.tolist())
        # Retention may have spared one for the sake of newer records, which the backup lacks.
        ids = ids[~known(lookup.stored_ids(old, records, records.keys))]
        if len(ids):
            record_ground_truth(restored)
        retention.delete(restored, ids, horizon)
        merge_metadata.copy(restored, old, "retentions", "uid", among=deletions)
        yield (
            f"Retention has since deleted the records from before {to_datetime(horizon):%F}, so "
            f"{plural(len(ids), 'transaction')} of the backup stayed out."
        )
    horizon = max((run["horizon"] for run in missed if not run["deleted"]), default=None)
    if horizon and (named := retention.due(restored, horizon)[1].transactions):
        yield Message(
            f"Retention had taken the identifiers off the records from before "
            f"{to_datetime(horizon):%F}, and they are back on {plural(named, 'transaction')}. "
            "Retention must be run again",
            Advice(": ", Command("retention", function="apply_retention")),
            ".",
        )


def apply_retention(
    trial: Path | str,
    days: float,
    *,
    delete: bool = False,
    secret: bytes | None = None,
    dry_run: bool = False,
) -> Retired:
    """Replace the identifiers on records older than `days` by stand-ins, or `delete` the records.

    With the same `secret`, kept away from the trial, each run gives a person the same stand-in.
    """
    if not 0 <= days < 100_000:
        raise UsageError(Option("days"), " must be from 0 to 100,000")
    if secret is not None and len(secret) < SHORTEST_SECRET:
        raise UsageError(f"the secret must be at least {SHORTEST_SECRET} bytes long")
    if secret and delete:
        raise UsageError(
            Option("secret"),
            " is used to replace identifiers, so it cannot be used with ",
            Option("delete"),
        )
    horizon = now() - round(days * 86_400 * MICROSECONDS)
    if dry_run:
        with read_trial(trial) as database, database.reading():
            return retention.due(database, horizon, delete=delete)[1]
    with write_trial(trial) as database:
        with removing_references(database), rewriting(database):
            blocks.rebuild(database)  # it must go by the rows themselves
            ids, retired = retention.due(database, horizon, delete=delete)
            if len(ids):
                record_ground_truth(database)
            gone = retention.delete(database, ids, horizon) if delete else 0
            if delete or retention.retire(database, ids, horizon, StandIns(secret)) or len(ids):
                withdrawals.add_retention(
                    database, horizon, len(ids), attempts=gone, deleted=delete
                )
        leave_no_trace(database)
    return retired


def record_ground_truth(database: Database) -> None:
    """A search is mated if its subject enrolled, which stand-ins may no longer show."""
    from biotrial.analysis.dataset.dataset import prepare

    records, ids = load_with_ids(database)
    searches = records.transactions.kind == Kind.IDENTIFY.value
    if searches.any():
        mated = prepare(with_scanned_subjects(database, records), current_plan(database)).mated
        new = searches & known(mated) & ~known(records.transactions.mated)
        truth = dict(zip(ids[new].tolist(), mated[new].tolist(), strict=True))
        rows.update_column(database, "transactions", "mated", truth)
