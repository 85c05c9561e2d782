"""Backups, and the removal of identifiers from old records."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from biotrial.collector.privacy import retention
from biotrial.collector.privacy.retention import Retired
from biotrial.schema.clock import now
from biotrial.schema.database import Database, open_database
from biotrial.schema.errors import UsageError
from biotrial.schema.loading import load_with_ids
from biotrial.schema.records import known
from biotrial.schema.revisions import current_plan
from biotrial.schema.upkeep import back_up, leave_no_trace, rewriting
from biotrial.schema.vocabulary import MICROSECONDS, Kind

SHORTEST_SECRET = 16


def backup(trial: Path | str, output: Path | str) -> Path:
    """Copy a trial, even in use, and verify the copy. In a folder, it is named by the time."""
    trial, copy = Path(trial), Path(output)
    if copy.is_dir():
        copy /= f"{trial.stem}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db"
    back_up(trial, copy)
    return copy


def apply_retention(
    trial: Path | str, days: float, *, secret: bytes | None = None, dry_run: bool = False
) -> Retired:
    """Replace the identifiers on records older than `days` by stand-ins, for good.

    With the same `secret`, kept away from the trial, each run gives a person the same stand-in.
    """
    if not 0 <= days < 100_000:
        raise UsageError("--days must be from 0 to 100,000")
    if secret is not None and len(secret) < SHORTEST_SECRET:
        raise UsageError(f"the secret must be at least {SHORTEST_SECRET} bytes long")
    horizon = now() - round(days * 86_400 * MICROSECONDS)
    with open_database(trial, write=not dry_run) as database:
        if dry_run:
            with database.reading():
                return retention.due(database, horizon)[1]
        with rewriting(database):
            ids, retired = retention.due(database, horizon)
            if len(ids):
                _record_ground_truth(database)
            retention.retire(database, ids, horizon, secret)
        leave_no_trace(database)
    return retired


def _record_ground_truth(database: Database) -> None:
    """A search is mated if its subject enrolled, which stand-ins may no longer show."""
    from biotrial.analysis.sample import prepare

    records, ids = load_with_ids(database)
    searches = records.transactions.kind == Kind.IDENTIFY.value
    if searches.any():
        mated = prepare(records, current_plan(database)).mated
        rows = np.flatnonzero(searches & known(mated) & ~known(records.transactions.mated))
        database.connection.executemany(
            "UPDATE transactions SET mated = ? WHERE id = ?",
            zip(mated[rows].tolist(), ids[rows].tolist(), strict=True),
        )
