"""Brings a restored trial up to date from a hub's copy, which may be all that is left."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from biotrial.collector.ingest.fingerprints import of_places
from biotrial.collector.ingest.writer import Writer
from biotrial.collector.privacy import retention
from biotrial.collector.privacy.stand_ins import StandIns
from biotrial.collector.truth.trials import joined
from biotrial.schema.advice import Advice, Command, Message, Option
from biotrial.schema.errors import BadInput, BiotrialError, plural
from biotrial.schema.keys import are_retired, clock_moments
from biotrial.schema.records import Ints, Mask, Records, spans
from biotrial.schema.store import corrections, imports, rows, withdrawals
from biotrial.schema.store.database import Database
from biotrial.schema.store.hub.documents import Account
from biotrial.schema.store.hub.packing import concatenated
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.names import id_of
from biotrial.schema.store.plans import derive_for_views
from biotrial.schema.store.trail import PLAN_COLUMNS
from biotrial.schema.trail import AuditRecords, SiteHistory
from biotrial.schema.vocabulary import UNKNOWN

_NONE: Ints = np.empty(0, np.int32)
_NAMESAKES = Message(
    "Nothing was changed. This file and the hub use one name for two transactions.",
    Advice(" Recover into another copy of the backup. Then ", Command("merge")),
    Advice(" this file into that one, with ", Option("on_conflict", "both"), "."),
)


@dataclass(frozen=True)
class HubCopy:
    name: str
    records: Records  # as corrected, with their keys
    account: Account
    audit: AuditRecords
    history: SiteHistory


@dataclass(frozen=True)
class Recovered:
    attempts: int = 0  # that were added
    held: Ints = field(default_factory=lambda: _NONE)  # the trial's ids of the copy's transactions
    retired: Ints = field(default_factory=lambda: _NONE)  # those that have no names in the copy
    stand_ins: Mapping[str, str] = field(default_factory=dict)


def imports_to_withdraw(trial: Database, copy: HubCopy) -> list[int]:
    standing = rows.rows_of(trial, "sources", "withdrawn IS NULL")
    return [row["id"] for row in standing if row["uid"] in copy.account.taken_out.imports]


def missed_retentions(trial: Database, copy: HubCopy) -> list[rows.Values]:
    held = rows.distinct(trial, "retentions", "uid")
    return [run for run in copy.account.taken_out.retentions if (run["uid"],) not in held]


def recover(trial: Database, copy: HubCopy) -> Recovered:
    """Corrected transactions come back as they were logged, with their corrections."""
    _recover_plans(trial, copy)
    digest, rest = uuid.uuid4().hex, copy.records
    source = imports.begin(trial, copy.name, "hub", digest, copy.account.timezone)
    logged, ids = rest.keep_transactions(np.zeros(len(rest.transactions), bool)), _NONE
    if copy.audit.versions:
        (logged, ids), _, (corrected, _) = copy.audit.versions
        rest = rest.keep_transactions(_absent(rest, corrected))
    records = logged if copy.account.join else concatenated([logged, rest])
    records, order = _in_order_of_time(records)
    written = Writer(trial).write(records, source_id=source)
    if written.conflicts:
        raise BadInput(copy.name, [*written.conflicts.values()], _NAMESAKES)
    held = written.transaction_ids
    places = held[np.argsort(order)[: len(ids)]]
    _recover_corrections(trial, copy, dict(zip(ids.tolist(), places.tolist(), strict=True)))
    if added := written.stored.added:
        imports.finish(trial, source, digest, None, added, None)
    else:
        imports.discard(trial, source)
    _recover_notes(trial, copy)
    return Recovered(added, held, held[are_retired(records.keys)], written.stand_ins)


def repeat_retention(
    trial: Database, copy: HubCopy, runs: Sequence[rows.Values], recovered: Recovered
) -> None:
    """A record that the copy holds becomes as it is there. Any other goes by its age."""

    def only_here(horizon: int, *, delete: bool) -> Ints:
        return np.setdiff1d(retention.due(trial, horizon, delete=delete)[0], recovered.held)

    if deleted := [run["horizon"] for run in runs if run["deleted"] and not run["merged"]]:
        retention.delete(trial, only_here(max(deleted), delete=True), max(deleted))
    stand_ins = StandIns(given=recovered.stand_ins)
    if renamed := [run["horizon"] for run in runs if not run["deleted"]]:
        own = [run["horizon"] for run in runs if not (run["deleted"] or run["merged"])]
        due = np.union1d(recovered.retired, only_here(max(own), delete=False) if own else _NONE)
        retention.retire(trial, retention.may_lose_names(trial, due)[0], max(renamed), stand_ins)
    for run in runs:
        rows.insert(trial, "retentions", run)
    # The trial may have been rid of more than the hub, and the notes that came back name people.
    if horizon := withdrawals.names_horizon(trial):
        _, retired = retention.may_lose_names(trial, _NONE)
        again = np.intersect1d(retired, corrections.annotated(trial)).astype(int)
        retention.retire(trial, again, horizon, stand_ins, _everyone(copy))


def refuse_unjoined(trial: Database, copy: HubCopy) -> None:
    """The hub has neither the scans nor the events, but only what they were joined into."""
    if not copy.account.join:
        return
    if (lacking := _absent(copy.records, joined(trial, load_records(trial, keys=True)))).any():
        raise BiotrialError(
            f"{copy.name} has {plural(int(lacking.sum()), 'transaction')} that this file lacks, "
            "but only as they were joined with scans, so nothing was changed. First import their "
            "logs and scans again"
        )


def _everyone(copy: HubCopy) -> set[str]:
    versions = (records for records, _ in copy.audit.versions)
    people = {name for records in (copy.records, *versions) for name in records.names.subjects}
    return {*people, *copy.audit.crew, *copy.audit.refusers}


def _in_order_of_time(records: Records) -> tuple[Records, Ints]:
    """With the row that each transaction had. In any other order, clocks would seem to step."""
    order = np.argsort(clock_moments(records), kind="stable")
    lengths = np.bincount(records.attempts.transaction, minlength=len(order))
    return records.take_attempts(spans((lengths.cumsum() - lengths)[order], lengths[order]))


def _absent(records: Records, others: Records) -> Mask:
    own, theirs = of_places((records, records.keys), (others, others.keys))
    return ~np.isin(own, theirs)


def _recover_plans(trial: Database, copy: HubCopy) -> None:
    held = rows.distinct(trial, "plans", "recorded")
    for plan in copy.account.plans:
        if plan[:1] not in held:
            row = dict(zip(PLAN_COLUMNS, plan, strict=True), uid=uuid.uuid4().hex)
            rows.insert(trial, "plans", row)
    derive_for_views(trial)


def _recover_corrections(trial: Database, copy: HubCopy, places: dict[int, int]) -> None:
    """Those of a transaction that is kept out, for an erasure or its age, stay out too."""
    held = rows.distinct(trial, "corrections", "uid")
    for act in copy.audit.corrections:
        if (act.uid,) not in held and (place := places[act.transaction_id]) != UNKNOWN:
            rows.insert(trial, "corrections", act._replace(transaction_id=place)._asdict())


def _recover_notes(trial: Database, copy: HubCopy) -> None:
    """The diary, and what was done about devices and alerts."""
    held = rows.distinct(trial, "acts", "uid")
    for act in copy.history.acts:
        if (act["uid"],) not in held:
            rows.insert(trial, "acts", dict(act))
    held = rows.distinct(trial, "diary", "uid")
    for line in copy.audit.diary:
        if (line.uid,) not in held:
            ids = corrections.ids_by_device(trial, line.transaction) if line.transaction else {}
            about = ids.get(line.device or "")
            device = id_of(trial, "devices", line.device) if line.device and not about else None
            when = line.recorded, line.happened
            corrections.add_diary_entry(trial, line.uid, *when, line.who, device, about, line.text)
