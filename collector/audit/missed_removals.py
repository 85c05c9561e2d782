"""Repeats in an older copy of a trial the withdrawals and retention that a hub's copy shows."""

from collections.abc import Sequence

import numpy as np

from biotrial.collector.audit import merge_metadata
from biotrial.collector.audit.recovery import NONE, HubCopy, Recovery
from biotrial.collector.privacy import retention
from biotrial.collector.privacy.stand_ins import StandIns
from biotrial.schema.records import Ints
from biotrial.schema.store import corrections, rows
from biotrial.schema.store.database import Database


def repeat_withdrawals(trial: Database, copy: HubCopy) -> int:
    """Returns how many imports it withdrew.

    The record of any other spent import comes too, so that its file is known if it comes again.
    """
    held, count = {row["uid"]: row for row in rows.rows_of(trial, "sources")}, 0
    for theirs in copy.taken_out.imports:
        if (ours := held.get(theirs["uid"])) is None:
            rows.insert(trial, "sources", theirs)
        elif theirs["withdrawn"] and not ours["withdrawn"]:
            merge_metadata.withdraw_as(trial, ours["id"], theirs)
            count += 1
    return count


def note_retentions(trial: Database, copy: HubCopy) -> list[rows.Values]:
    """Returns the runs that the trial missed.

    A deletion is noted only once it is repeated, as it would keep out the records that it spared.
    """
    held = rows.distinct(trial, "retentions", "uid")
    runs = [run for run in copy.taken_out.retentions if (run["uid"],) not in held]
    for run in runs:
        if not run["deleted"]:
            rows.insert(trial, "retentions", run)
    return runs


def repeat_deletion(trial: Database, runs: Sequence[rows.Values], held: Ints) -> None:
    """It spares what the hub's copy holds."""
    if horizon := _own_horizon(runs, deleted=True):
        due = retention.due(trial, horizon, delete=True)[0]
        retention.delete(trial, np.setdiff1d(due, held), horizon)


def repeat_retention(
    trial: Database, runs: Sequence[rows.Values], recovery: Recovery | None
) -> None:
    """A record that the hub's copy holds becomes as it is there. Any other goes by its age."""
    held, due = (recovery.held, recovery.held[recovery.retired]) if recovery else (NONE, NONE)
    repeat_deletion(trial, runs, held)
    if horizon := _own_horizon(runs, deleted=False):
        due = np.union1d(due, np.setdiff1d(retention.due(trial, horizon)[0], held))
    if renamed := [run["horizon"] for run in runs if not run["deleted"]]:
        stand_ins = StandIns(given=recovery.stand_ins if recovery else None)
        retention.retire(trial, retention.may_lose_names(trial, due)[0], max(renamed), stand_ins)
    for run in runs:
        if run["deleted"]:
            rows.insert(trial, "retentions", run)


def _own_horizon(runs: Sequence[rows.Values], *, deleted: bool) -> int:
    """A run that was merged in from another trial says nothing of this one's other records."""
    own = (run["horizon"] for run in runs if run["deleted"] == deleted and not run["merged"])
    return int(max(own, default=0))


def retire_what_came_back(recovery: Recovery) -> None:
    """Retention may have gone further here than in the hub, whose notes then name those people."""
    trial, theirs = recovery.trial, {run["uid"] for run in recovery.copy.taken_out.retentions}
    runs = rows.rows_of(trial, "retentions", "NOT deleted")
    if horizon := max((run["horizon"] for run in runs if run["uid"] not in theirs), default=None):
        _, retired = retention.may_lose_names(trial, NONE)
        again = np.intersect1d(retired, corrections.annotated(trial)).astype(int)
        stand_ins = StandIns(given=recovery.stand_ins)
        retention.retire(trial, again, horizon, stand_ins, recovery.copy.everyone)
