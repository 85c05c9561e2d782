"""Brings a restored trial up to date from a hub's copy, which may be all that is left.

Where both hold a correction, a note or a retired record, the hub's version is the later.
"""

import uuid
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from biotrial.collector.ingest.fingerprints import of_places
from biotrial.collector.ingest.writer import Writer
from biotrial.collector.privacy import retention
from biotrial.collector.privacy.stand_ins import StandIns, run_of, same_people
from biotrial.collector.truth.trials import joined
from biotrial.schema.advice import Advice, Command, Message, Option
from biotrial.schema.errors import BadInput, BiotrialError, plural
from biotrial.schema.keys import are_retired, clock_moments
from biotrial.schema.records import Ints, Mask, Records, Transactions, factors_text, known, spans
from biotrial.schema.store import corrections, imports, removal, rows
from biotrial.schema.store.blocks import last_id
from biotrial.schema.store.database import Database, Undone
from biotrial.schema.store.hub.documents import Account, TakenOut
from biotrial.schema.store.hub.packing import concatenated
from biotrial.schema.store.loading import load_records, load_with_ids
from biotrial.schema.store.names import id_of
from biotrial.schema.store.plans import derive_for_views
from biotrial.schema.store.trail import PLAN_COLUMNS
from biotrial.schema.trail import AuditRecords, SiteHistory
from biotrial.schema.vocabulary import UNKNOWN

NONE: Ints = np.empty(0, np.int32)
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
    taken_out: TakenOut

    @property
    def everyone(self) -> set[str]:
        versions = (records for records, _ in self.audit.versions)
        people = {name for each in (self.records, *versions) for name in each.names.subjects}
        return {*people, *self.audit.crew, *self.audit.refusers}


class Recovery:
    """Use it within `rewriting`. Corrected transactions come back as they were logged."""

    def __init__(self, trial: Database, copy: HubCopy) -> None:
        self.trial, self.copy, rest = trial, copy, copy.records
        logged, ids = rest.keep_transactions(np.zeros(len(rest.transactions), bool)), NONE
        if copy.audit.versions:
            (logged, ids), _, (corrected, _) = copy.audit.versions
            rest = rest.keep_transactions(_absent(rest, corrected))
        records = logged if copy.account.join else concatenated([logged, rest])
        self.records, order = _in_order_of_time(records)
        # The row of each corrected transaction, by the id that it had in the lost file.
        self._rows = dict(zip(ids.tolist(), np.argsort(order)[: len(ids)].tolist(), strict=True))
        self.held = np.full(len(order), UNKNOWN, np.int32)  # each one's id in the trial
        self.retired = np.zeros(len(order), bool)
        if len(order) and not copy.account.join:  # a join's scans and events retire together
            self.retired = are_retired(self.records.keys)
        self.stand_ins: dict[str, str] = {}

    def update_what_is_stored(self) -> None:
        """An erasure must go by whose each record has since become, or by its stand-in."""
        newest = last_id(self.trial, Transactions)
        with suppress(Undone), self.trial.writing():
            ids = Writer(self.trial).write(self.records).transaction_ids
            raise Undone
        self.held = np.where(ids <= newest, ids, UNKNOWN)
        self._update()

    def add_the_rest(self) -> int:
        """Returns the attempts added."""
        trial, copy, digest = self.trial, self.copy, uuid.uuid4().hex
        _recover_plans(trial, copy)
        source = imports.begin(trial, copy.name, "hub", digest, copy.account.timezone)
        written = Writer(trial).write(self.records, source_id=source)
        if written.conflicts:
            raise BadInput(copy.name, [*written.conflicts.values()], _NAMESAKES)
        if added := written.stored.added:
            imports.finish(trial, source, digest, None, added, None)
        else:
            imports.discard(trial, source)
        self.held, self.stand_ins = written.transaction_ids, written.stand_ins
        self._update()
        _recover_notes(trial, copy)
        _recover_demographics(trial, copy)
        return added

    def _update(self) -> None:
        """The corrections of a transaction that is kept out, for any reason, stay out too."""
        if (retired := self.retired & known(self.held)).any():
            runs = [run for run in self.copy.taken_out.retentions if not run["deleted"]]
            horizon = max((run["horizon"] for run in runs), default=0)
            theirs = self.records.keep_transactions(retired)
            _take_stand_ins(self.trial, theirs, self.held[retired], horizon)
        for act in self.copy.audit.corrections:
            if (id_ := int(self.held[row := self._rows[act.transaction_id]])) != UNKNOWN:
                later = "who", "why", *["value"] * bool(retired[row])
                own = act._replace(transaction_id=id_)._asdict()
                rows.put(self.trial, "corrections", own, *later)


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


def _take_stand_ins(trial: Database, theirs: Records, held: Ints, horizon: int) -> None:
    """A run of retention at a time, since each may give a person another stand-in."""
    ours, ids = load_with_ids(trial, "original", held.tolist())
    twins = ids.searchsorted(held)
    differs, blanked = ~are_retired(ours.keys)[twins], np.zeros(len(held), bool)
    listed = theirs.candidates
    blanked[theirs.attempts.transaction[listed.attempt[~known(listed.subject)]]] = True
    for here, there in zip(_people(ours), _people(theirs), strict=True):
        differs |= here[twins] != there
        blanked |= (here[twins] != "") & (there == "")
    differs &= np.isin(held, np.concatenate(retention.may_lose_names(trial, held)))
    run_of_each = np.array([*map(run_of, theirs.names.subjects), ""])[_someone(theirs)]
    # With one secret, an erased person has a stand-in in the earlier runs and none in the later.
    for run, after in sorted({*zip(run_of_each[differs], blanked[differs], strict=True)}):
        own = differs & (run_of_each == run) & (blanked == after)
        pairs = same_people(theirs.keep_transactions(own), ours, twins[own])
        given = {here: there for there, here in pairs}
        retention.retire(trial, held[own], horizon, stand_ins := StandIns(given=given), ())
        # Where the hub has nobody in a person's place, they were erased before that run.
        removal.delete_people(trial, {*stand_ins.values()} - {*given.values(), *stand_ins})


def _people(records: Records) -> list[np.ndarray]:
    names, t = np.array([*records.names.subjects, ""], object), records.transactions
    return [names[t.subject], names[t.claimed]]


def _someone(records: Records) -> Ints:
    """Anyone whom each transaction names, or UNKNOWN."""
    t, listed = records.transactions, records.candidates
    found = np.maximum(t.subject, t.claimed)
    np.maximum.at(found, records.attempts.transaction[listed.attempt], listed.subject)
    return np.asarray(found)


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


def _recover_notes(trial: Database, copy: HubCopy) -> None:
    """The diary, and what was done about devices and alerts."""
    for act in copy.history.acts:
        rows.put(trial, "acts", {n: own for n, own in act.items() if n != "id"}, "who", "why")
    held = {row["uid"]: row["id"] for row in rows.rows_of(trial, "diary")}
    for line in copy.audit.diary:
        if line.uid in held:
            rows.update(trial, "diary", held[line.uid], {"who": line.who, "text": line.text})
            continue
        ids = corrections.ids_by_device(trial, line.transaction) if line.transaction else {}
        about = ids.get(line.device or "")
        device = id_of(trial, "devices", line.device) if line.device and not about else None
        when = line.recorded, line.happened
        corrections.add_diary_entry(trial, line.uid, *when, line.who, device, about, line.text)


def _recover_demographics(trial: Database, copy: HubCopy) -> None:
    traits = copy.account.demographics
    lacking = rows.rows_of(trial, "subjects", "demographics IS NULL") if traits else ()
    new = {row["id"]: factors_text(traits[row["name"]]) for row in lacking if row["name"] in traits}
    rows.update_column(trial, "subjects", "demographics", new)
