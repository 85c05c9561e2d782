"""Brings other trial databases into one. The order does not matter, and a repeat adds nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from biotrial.collector.audit import merge_comparisons, merge_metadata
from biotrial.collector.audit.merge_scans import merge_scans
from biotrial.collector.audit.transfer import Transfer
from biotrial.collector.ingest import fingerprints
from biotrial.collector.ingest.writer import Stored
from biotrial.collector.privacy import retention
from biotrial.collector.privacy.erasure import purge
from biotrial.collector.privacy.stand_ins import StandIns
from biotrial.schema import keys
from biotrial.schema.advice import Advice, Command, Message, Option
from biotrial.schema.errors import BadInput, BiotrialError, Problem, plural, quote
from biotrial.schema.records import known
from biotrial.schema.store import corrections, heartbeats, lookup, removal, withdrawals
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.plans import derive_for_views, plan_text

OnConflict = Literal["refuse", "keep", "both"]
REMEDY = Message(
    *("Nothing was merged. Add ", Option("on_conflict", "keep")),
    *(" to merge the rest and keep what this database holds, or ", Option("on_conflict", "both")),
    " if they are different transactions that share a name.",
)


@dataclass
class Merged:
    """What one database brought."""

    name: str
    attempts: Stored = field(default_factory=Stored)
    comparisons: int = 0  # offline scores
    scans: int = 0
    corrections: int = 0
    diary: int = 0
    acts: int = 0
    crew: int = 0
    plans: int = 0
    withdrawals: int = 0
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def merge_into(
    target: Database, sources: Sequence[Database], on_conflict: OnConflict = "refuse"
) -> tuple[list[Merged], bool]:
    """Call within a write to `target`, which must roll back if this raises.

    Also says whether records or names were removed, of which the file may hold traces.
    """
    erases = _withdrawals_differ(target, sources)
    results = [Merged(str(source.path)) for source in sources]
    for source, merged in zip(sources, results, strict=True):
        merged.withdrawals = withdrawals.adopt(target, withdrawals.erasures(source))
        merge_metadata.copy(target, source, "retentions", "uid", merged=True)
    imports = [merge_metadata.imports(target, source) for source in sources]
    removes = _withdraw_imports(target, sources, imports, results)
    if erases:
        purge(target)  # first, so that keys here are redacted as those coming in will be
    transfers = [
        Transfer(target, source, merge_metadata.standing(target, ids))
        for source, ids in zip(sources, imports, strict=True)
    ]
    for transfer, merged in zip(transfers, results, strict=True):
        _settle(transfer.store_attempts(on_conflict), merged, on_conflict)
    # Only now, since one trial may have corrected a transaction that another brings.
    for transfer, ids, merged in zip(transfers, imports, results, strict=True):
        standing = merge_metadata.standing(target, ids)
        merged.comparisons, conflicts = merge_comparisons.carry(transfer, standing)
        _settle(conflicts, merged, on_conflict)
        merged.scans = merge_scans(target, transfer.source, standing)
        removes |= _merge_the_rest(transfer, merged, on_conflict)
        erases |= transfer.erases
    if erases:
        purge(target)
    return results, erases or removes


def _withdrawals_differ(target: Database, sources: Sequence[Database]) -> bool:
    sides = (target, *sources)
    return len({frozenset([*withdrawals.traces(s), *withdrawals.marks(s)]) for s in sides}) > 1


def _withdraw_imports(
    target: Database,
    sources: Sequence[Database],
    imports: Sequence[dict[int, int]],
    results: Sequence[Merged],
) -> bool:
    """An import that was withdrawn in one copy of a trial is withdrawn in all."""
    sides = list(zip(sources, imports, results, strict=True))
    if not any(
        merge_metadata.withdrawn_only_there(target, source, ids) for source, ids, _ in sides
    ):
        return False
    # An attempt that any of them holds by another import stays, with its corrections.
    for source, ids, _ in sides:
        Transfer(target, source, merge_metadata.standing(target, ids)).credit_what_is_stored()
    for source, ids, merged in sides:
        merged.notes += merge_metadata.withdraw_imports(target, source, ids)
    return True


def _settle(conflicts: list[Problem], merged: Merged, on_conflict: OnConflict) -> None:
    if conflicts and on_conflict == "refuse":
        raise BadInput(merged.name, conflicts, REMEDY)
    merged.conflicts += map(str, conflicts)


def _merge_the_rest(transfer: Transfer, merged: Merged, on_conflict: OnConflict) -> bool:
    """Whether names were removed from the target."""
    target, source = transfer.target, transfer.source
    transfer.find_what_came_again()
    merged.attempts, places = transfer.stored, transfer.annotated
    merged.notes += merge_metadata.rival_amendments(target, source, places)
    merged.corrections, merged.diary = transfer.carry_annotations()
    merged.acts = merge_metadata.copy(target, source, "acts", "uid")
    if stranded := len(corrections.annotated(source)) - len(places):
        merged.notes.append(
            f"The corrections and notes of {plural(stranded, 'transaction')} were not merged, "
            "because those transactions were left out."
        )
    _refuse_exported_copies(target, merged.name, list(places.values()))
    merged.crew, differences = merge_metadata.crew(target, source)
    _settle(differences, merged, on_conflict)
    merged.notes += _plans(target, source, merged)
    merge_metadata.copy(target, source, "clock_offsets", "station", "measured")
    merge_metadata.copy(target, source, "polled_set_aside", "uid")
    heartbeats.merge(target, source)
    return _follow_retention(transfer, merged)


def _plans(target: Database, source: Database, merged: Merged) -> Iterator[str]:
    plans = {plan_text(target), plan_text(source)} - {None}
    merged.plans = merge_metadata.copy(target, source, "plans", "uid")
    derive_for_views(target)
    if merged.plans and len(plans) > 1:
        whose = "its plan" if plan_text(target) == plan_text(source) else "this trial's plan"
        yield f"The plans differ; {whose} is the later, and is in force."


def _refuse_exported_copies(target: Database, name: str, annotated: list[int]) -> None:
    """An export shows a transaction on the device that it was amended to. Both may now be here."""
    moved = corrections.keys_of(target, corrections.moved(target, annotated))
    if not (ids := lookup.on_any_device(target, moved)):
        return
    records = load_with_ids(target, "corrected", ids)[0]
    given = records.keys
    firsts = fingerprints.of_attempts(records)[fingerprints.first_rows(records)]
    if len(doubled := np.flatnonzero(keys.occurrences(firsts + fingerprints.of_texts(given)[0]))):
        raise BiotrialError(
            f"{name}: transaction {quote(given[doubled[0]])} would be stored twice: as it was "
            "logged, and as an export showed it after its device was amended. Nothing was merged.",
            Advice(" First withdraw the import of that export: see "),
            Advice(Command("imports", function="list_imports"), "."),
        )


def _follow_retention(transfer: Transfer, merged: Merged) -> bool:
    """What has lost its identifiers in either trial loses them here, and so do its notes."""
    target, given = transfer.target, transfer.records.transactions.key
    horizon = withdrawals.names_horizon(target)
    if horizon is None:
        return False
    assert given is not None
    there = transfer.places[keys.are_retired(given) & known(transfer.places)]
    ids, here = retention.may_lose_names(target, there)
    if len(ids):
        merged.notes.append(
            f"Retention has run on the other database, so {plural(len(ids), 'transaction')} lost "
            "their identifiers here too."
        )
    elif not (merged.corrections or merged.diary or merged.acts):
        return False
    annotated = np.intersect1d(here, list(transfer.annotated.values()))
    stand_ins = StandIns(given=transfer.stand_ins)
    named_there = removal.everyone(transfer.source)
    retention.retire(
        target, np.union1d(ids, annotated).astype(int), horizon, stand_ins, named_there
    )
    return True
