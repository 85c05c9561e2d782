"""A trial's exclusions and amendments by their reasons, with the errors that they took away."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.analysis.dataset.dataset import Dataset, prepare
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED
from biotrial.analysis.report.pooling import people
from biotrial.schema.matcher_keys import logged_keys
from biotrial.schema.plan import Plan
from biotrial.schema.records import Ints, Mask, Records, known
from biotrial.schema.trail import AuditRecords, CorrectionAct
from biotrial.schema.vocabulary import Kind

ERRORS = (
    "false accept",
    "false reject",
    "accepted attack",
    "failed enrolment",
    "rejection",  # of unknown truth
    "failed or mistaken attempt",  # in a transaction that ended as it should
)
_OF_ATTEMPTS = len(ERRORS) - 1


@dataclass(frozen=True, kw_only=True)
class Reason:
    text: str
    signers: list[str]
    first: int
    last: int
    devices: list[str]
    fields: list[str]
    people: int  # whose records it was given for
    transactions: int  # that it touched
    attempts: int  # that it took away
    errors: dict[str, int]  # how many fewer there are of each kind; negative if more


@dataclass(frozen=True, kw_only=True)
class Corrections:
    exclusions: Sequence[Reason] = ()
    amendments: Sequence[Reason] = ()
    whole: bool = False  # every exclusion is known to be of a whole transaction
    reinstated: int = 0  # exclusions that were undone


def corrections(audit_records: AuditRecords, plan: Plan) -> Corrections:
    if not audit_records.corrections:
        return Corrections()
    logged, amended, corrected = (
        _Tally(*each, audit_records, plan) for each in audit_records.versions
    )
    latest = {
        (a.transaction_id, a.attempt): a for a in audit_records.corrections if a.action != "amend"
    }
    excluding = [act for act in latest.values() if act.action == "exclude"]
    amending = [act for act in audit_records.corrections if act.action == "amend"]
    undone = {amended.key[act.transaction_id] for act in latest.values() if act.action != "exclude"}
    return Corrections(
        exclusions=_reasons(excluding, amended, corrected, amended),
        amendments=_reasons(amending, logged, amended, amended),
        whole=all(act.attempt is None for act in excluding),
        reinstated=len(undone),
    )


def errors_removed(reasons: Iterable[Reason]) -> dict[str, int]:
    listed = list(reasons)
    return {kind: n for kind in ERRORS if (n := sum(each.errors.get(kind, 0) for each in listed))}


class _Tally:
    """The errors of each corrected transaction, in one version of the records.

    Several matchers' copies of a transaction share a row, which `key` gives for each id.
    """

    def __init__(
        self, records: Records, ids: Ints, audit_records: AuditRecords, plan: Plan
    ) -> None:
        every, every_id = audit_records.versions[0]
        places = _names(every).dictionary_encode().indices.to_numpy()
        self.key = dict(zip(every_id.tolist(), places.tolist(), strict=True))
        self.counts = np.zeros((len(places), len(ERRORS) + 1), int)  # and last, attempts
        self.person, self.device = np.full((2, len(places)), -1)
        self.devices = records.names.devices
        if not len(ids):
            return
        dataset = prepare(records, plan)
        stored = pc.index_in(_names(dataset.records), _names(records)).to_numpy()
        rows = places[every_id.searchsorted(ids)][stored]
        attempts = dataset.runs.count(~dataset.repeated_attempts)
        np.add.at(self.counts, rows, np.column_stack([*_errors(dataset), attempts]))
        self.person[rows], self.device[rows] = people(dataset), dataset.transactions.device


def _names(records: Records) -> pa.Array:
    devices = pa.array(records.names.devices, pa.string()).take(records.transactions.device.copy())
    return pc.binary_join_element_wise(devices, logged_keys(records.keys), "\0")


def _errors(dataset: Dataset) -> list[Mask | Ints]:
    """In the order of `ERRORS`, as recorded."""
    runs, mated = dataset.runs, dataset.mated
    accepted, used = dataset.outcome == ACCEPTED, dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY)
    failed = known(dataset.outcome) & ~accepted
    rank = dataset.mate_rank[runs.last]
    mistaken = accepted & dataset.of_kind(Kind.IDENTIFY) & known(rank) & (rank != 1)
    attack = known(dataset.transactions.attack) & dataset.recognition
    whole = [
        used & (mated == 0) & accepted,
        used & (mated == 1) & (failed | mistaken),
        attack & accepted,
        dataset.of_kind(Kind.ENROL) & failed,
        used & ~known(mated) & failed,
    ]
    match, wanted = dataset.matches(), ((mated != 0) & ~attack)[runs.owner]
    wrong = np.where(wanted, match == REJECTED, match == ACCEPTED) & dataset.recognition[runs.owner]
    return [*whole, runs.count(wrong | (dataset.acquired == 0))]


def _reasons(
    acts: Iterable[CorrectionAct], before: _Tally, after: _Tally, about: _Tally
) -> list[Reason]:
    """What several reasons did to one transaction is put down to the last."""
    by_text, last = defaultdict[str, list[CorrectionAct]](list), {}
    for act in sorted(acts, key=lambda act: act.recorded):
        by_text[act.why].append(act)
        last[about.key[act.transaction_id]] = act.why
    reasons = []
    for text, own in by_text.items():
        rows = sorted({about.key[act.transaction_id] for act in own})
        settled = [row for row in rows if last[row] == text]
        old, new = before.counts[settled], after.counts[settled]
        change = old - new
        # The failed attempts of a transaction that ended wrongly, then or now, are part of that.
        change[(old + new)[:, :_OF_ATTEMPTS].any(axis=1), _OF_ATTEMPTS] = 0
        fewer = change.sum(axis=0).tolist()
        who, devices = about.person[rows], np.unique(about.device[rows])
        reasons.append(
            Reason(
                text=text,
                signers=sorted({act.who for act in own}),
                first=own[0].recorded,
                last=own[-1].recorded,
                devices=[about.devices[code] for code in devices[known(devices)].tolist()],
                fields=sorted({act.field for act in own if act.field}),
                people=len(np.unique(who[known(who)])),
                transactions=len(rows),
                attempts=fewer[-1],
                errors={kind: n for kind, n in zip(ERRORS, fewer, strict=False) if n},
            )
        )
    return reasons
