"""Brings a restored trial up to date from a hub's copy, which may be all that is left."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biotrial.collector.ingest.fingerprints import of_places
from biotrial.collector.ingest.writer import Writer
from biotrial.collector.privacy import retention
from biotrial.collector.privacy.erasure import purge
from biotrial.collector.privacy.stand_ins import StandIns
from biotrial.collector.truth.trials import joined
from biotrial.schema.clock import to_datetime
from biotrial.schema.errors import BadInput, BiotrialError, plural, quote
from biotrial.schema.keys import clock_moments
from biotrial.schema.records import Ints, Mask, Records, known, spans
from biotrial.schema.store import corrections, crew, imports, rows, withdrawals
from biotrial.schema.store.database import Database
from biotrial.schema.store.hub.documents import Account, taken_out
from biotrial.schema.store.hub.packing import concatenated
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.names import id_of
from biotrial.schema.store.plans import derive_for_views
from biotrial.schema.store.trail import PLAN_COLUMNS
from biotrial.schema.trail import AuditRecords, SiteHistory
from biotrial.schema.vocabulary import STAND_IN, UNKNOWN

LISTED = 20  # people
_NONE: Ints = np.empty(0, np.int32)


@dataclass(frozen=True)
class HubCopy:
    name: str
    records: Records  # as corrected, with their keys
    account: Account
    audit: AuditRecords
    history: SiteHistory


def removals_to_repeat(trial: Database, copy: HubCopy) -> Iterator[str]:
    """What the copy has been rid of, and the trial would bring back."""
    theirs, ours = copy.account.taken_out, taken_out(trial)
    standing = rows.rows_of(trial, "sources", "withdrawn IS NULL")
    if numbers := [row["id"] for row in standing if row["uid"] in theirs.imports]:
        yield f"withdraw import {', '.join(map(str, numbers))}"
        return  # its people would pass for erased ones
    if later := {*theirs.erasures} - {*ours.erasures}:
        # The hub keeps no trace of who was erased, so they are found by their absence from it.
        since = max(theirs.names_before, theirs.records_before)
        if people := sorted(_named(trial, since, max(later)) - _everyone(copy)):
            yield "erase " + ", ".join(map(quote, people[:LISTED])) + ", …" * (len(people) > LISTED)
    for what, horizon, own in (
        ("take the identifiers off", theirs.names_before, ours.names_before),
        ("delete", theirs.records_before, ours.records_before),
    ):
        if horizon > max(own, ours.records_before):
            when = f"{to_datetime(horizon):%Y-%m-%d %H:%M} UTC"
            yield f"use retention to {what} the records from before {when}"


def _named(trial: Database, since: int, until: int) -> set[str]:
    """The crew, and those with a record that may be of these times."""
    records = joined(trial, load_records(trial, keys=True))
    first, t = records.first_attempts(), records.transactions
    times = np.fmin(t.started, np.fmin(first.started, first.ended))
    own = records.keep_transactions(~((times < since) | (times > until)))
    roles = own.transactions.subject, own.transactions.claimed, own.candidates.subject
    codes = np.unique(np.concatenate(roles))
    people = {own.names.subjects[code] for code in codes[known(codes)].tolist()}
    people.update(crew.recruited_between(trial, since, until))
    return {name for name in people if not name.startswith(STAND_IN)}


def _everyone(copy: HubCopy) -> set[str]:
    versions = (records for records, _ in copy.audit.versions)
    people = {name for records in (copy.records, *versions) for name in records.names.subjects}
    return {*people, *copy.audit.crew, *copy.audit.refusers}


def recover(trial: Database, copy: HubCopy) -> int:
    """Returns the attempts added. Call within `rewriting`, and then `leave_no_trace`.

    Corrected transactions come back as they were logged, with their corrections.
    """
    _recover_plans(trial, copy)
    digest, rest = uuid.uuid4().hex, copy.records
    source = imports.begin(trial, copy.name, "hub", digest, copy.account.timezone)
    logged, ids = rest.keep_transactions(np.zeros(len(rest.transactions), bool)), _NONE
    if copy.audit.versions:
        (logged, ids), _, (corrected, _) = copy.audit.versions
        rest = rest.keep_transactions(_absent(rest, corrected))
    is_joined = copy.account.join is not None
    records, order = _in_order_of_time(logged if is_joined else concatenated([logged, rest]))
    written = Writer(trial).write(records, source_id=source)
    if written.conflicts:
        why = "Nothing was changed. This file and the hub use one name for two transactions."
        raise BadInput(copy.name, [*written.conflicts.values()], why)
    places = written.transaction_ids[np.argsort(order)[: len(ids)]]
    _recover_corrections(trial, copy, dict(zip(ids.tolist(), places.tolist(), strict=True)))
    if (
        is_joined
        and (lacking := _absent(rest, joined(trial, load_records(trial, keys=True)))).any()
    ):
        raise BiotrialError(
            f"{copy.name} has {plural(int(lacking.sum()), 'transaction')} that this file lacks, "
            "but only as they were joined with scans, so nothing was changed. First import their "
            "logs and scans again"
        )
    if added := written.stored.added:
        imports.finish(trial, source, digest, None, added, None)
    else:
        imports.discard(trial, source)
    _recover_notes(trial, copy)
    # The trial may have been rid of more than the hub, and what came back may name those people.
    if withdrawals.anyone_withdrew(trial):
        purge(trial)
    if horizon := withdrawals.names_horizon(trial):
        _, retired = retention.may_lose_names(trial, _NONE)
        again = np.intersect1d(retired, corrections.annotated(trial)).astype(int)
        stand_ins = StandIns(given=written.stand_ins)
        retention.retire(trial, again, horizon, stand_ins, _everyone(copy))
    return added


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
