"""Backups, and the removal of identifiers from old records."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from biotrial.collector.privacy import retention
from biotrial.collector.privacy.retention import Retired
from biotrial.collector.privacy.stand_ins import StandIns
from biotrial.collector.trials import backups
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.clock import now
from biotrial.schema.errors import UsageError
from biotrial.schema.records import known
from biotrial.schema.store import blocks
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.maintenance import leave_no_trace, rewriting
from biotrial.schema.store.plans import current_plan
from biotrial.schema.vocabulary import MICROSECONDS, Kind

SHORTEST_SECRET = 16


def backup(trial: Path | str, output: Path | str) -> Path:
    """Copy a trial, even in use, and verify the copy. In a folder, it is named by the time."""
    trial, copy = Path(trial), Path(output)
    if copy.is_dir():
        copy /= f"{trial.stem}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db"
    backups.back_up(trial, copy)
    return copy


def restore(trial: Path | str, backup: Path | str) -> Path | None:
    """Put a backup in a trial's place. The file that was there is kept, under the name returned."""
    return backups.restore(Path(trial), Path(backup))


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
        raise UsageError("--days must be from 0 to 100,000")
    if secret is not None and len(secret) < SHORTEST_SECRET:
        raise UsageError(f"the secret must be at least {SHORTEST_SECRET} bytes long")
    if secret and delete:
        raise UsageError("--secret is for stand-ins, and --delete leaves none")
    horizon = now() - round(days * 86_400 * MICROSECONDS)
    if dry_run:
        with read_trial(trial) as database, database.reading():
            return retention.due(database, horizon, delete=delete)[1]
    with write_trial(trial) as database:
        with rewriting(database):
            blocks.rebuild(database)  # it must go by the rows themselves
            ids, retired = retention.due(database, horizon, delete=delete)
            if len(ids):
                _record_ground_truth(database)
            if delete:
                retention.delete(database, ids, horizon)
            if delete or retention.retire(database, ids, horizon, StandIns(secret)) or len(ids):
                retention.record(database, horizon, len(ids), deleted=delete)
        leave_no_trace(database)
    return retired


def _record_ground_truth(database: Database) -> None:
    """A search is mated if its subject enrolled, which stand-ins may no longer show."""
    from biotrial.analysis.dataset.dataset import prepare

    records, ids = load_with_ids(database)
    searches = records.transactions.kind == Kind.IDENTIFY.value
    if searches.any():
        mated = prepare(records, current_plan(database)).mated
        rows = np.flatnonzero(searches & known(mated) & ~known(records.transactions.mated))
        database.connection.executemany(
            "UPDATE transactions SET mated = ? WHERE id = ?",
            zip(mated[rows].tolist(), ids[rows].tolist(), strict=True),
        )
