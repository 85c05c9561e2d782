"""Brings the trials of several laptops or sites together."""

from contextlib import ExitStack
from pathlib import Path
from typing import get_args

from biotrial.api.references import removing_references
from biotrial.collector.audit.merge import Merged, OnConflict, merge_into
from biotrial.collector.trials.access import read_trial, storing, write_trial
from biotrial.schema.advice import Advice, Command, Option
from biotrial.schema.errors import DatabaseError, UsageError, quote
from biotrial.schema.store.database import is_database
from biotrial.schema.store.maintenance import leave_no_trace, rewriting


def merge(
    trial: Path | str, *others: Path | str, on_conflict: OnConflict = "refuse"
) -> list[Merged]:
    """Merge all of `others` or none. The trial is created if need be; the others are only read."""
    if on_conflict not in get_args(OnConflict):
        raise UsageError(
            Option("on_conflict"), f" {quote(on_conflict)} is not refuse, keep or both"
        )
    trial = Path(trial)
    with ExitStack() as stack:
        sources = []
        for other in map(Path, others):
            if other.is_file() and not is_database(other):
                remedy = Advice("; ", Command("import", function="import_files"), " reads logs")
                raise DatabaseError(f"{other} is not a biotrial database", remedy)
            sources.append(source := stack.enter_context(read_trial(other)))
            stack.enter_context(source.reading())
        # So that `merge all.db *.db` can be run again.
        sources = [s for s in sources if not (trial.exists() and trial.samefile(s.path))]
        if not sources:
            raise UsageError("name another database to merge")
        is_new = not is_database(trial)
        if is_new:
            with storing(trial) as database:
                merged, removes = merge_into(database, sources, on_conflict)
        target = stack.enter_context(write_trial(trial))
        if not is_new:
            with removing_references(target), rewriting(target):
                merged, removes = merge_into(target, sources, on_conflict)
        if removes:
            leave_no_trace(target)
    return merged
