"""One live attempt as plain values, and its short way through the checks to the writer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa

from biotrial.collector.ingest.contradictions import faults
from biotrial.collector.ingest.writer import Writer
from biotrial.collector.session.rules import Result
from biotrial.schema.errors import BadInput, BiotrialError, quote
from biotrial.schema.log import LOG
from biotrial.schema.policy import Policy
from biotrial.schema.records import (
    Attempts,
    Candidates,
    Names,
    Records,
    Transactions,
    factors_text,
)
from biotrial.schema.store.database import Database
from biotrial.schema.store.provenance import HERE
from biotrial.schema.text import tidy
from biotrial.schema.vocabulary import UNKNOWN, Caveat, Kind, Outcome

_COLUMNS = {*LOG.names, "time"}
_NOBODY = Candidates.of(0)


@dataclass(frozen=True, kw_only=True)
class TransactionEntry:
    key: str
    device: str
    kind: Kind
    policy: Policy
    started: int
    subject: str | None = None
    claimed: str | None = None
    mated: bool | None = None
    attack: str | None = None
    ended: int | None = None
    outcome: Outcome | None = None
    finished: bool = False

    def ending(self, outcome: Outcome | None, ended: int | None) -> Self:
        return replace(self, outcome=outcome, ended=ended, finished=True)


@dataclass(frozen=True, kw_only=True)
class AttemptEntry:
    number: int
    result: Result
    started: int | None = None
    ended: int | None = None
    reason: str | None = None
    quality: float | None = None
    matching_time: float | None = None
    factors: Mapping[str, object] = field(default_factory=dict)

    def with_reason(self, reason: str | None) -> Self:
        return self if self.reason or not reason else replace(self, reason=reason)


def store_entry(database: Database, transaction: TransactionEntry, attempt: AttemptEntry) -> None:
    records = checked_records(transaction, attempt)
    with database.writing():
        writer = Writer(database)
        written = writer.write(records)
        written.refuse_conflicts("")
        written.stored.refuse_if_left_out(f"transaction {quote(transaction.key)}")
        writer.credit(written, HERE)


def checked_records(transaction: TransactionEntry, attempt: AttemptEntry) -> Records:
    source = f"transaction {quote(transaction.key)}"
    try:
        records = _records(transaction, attempt)
    except (TypeError, ValueError) as error:
        raise BiotrialError(f"{source}, attempt {attempt.number}: {error}") from None
    if found := list(faults(records.transactions, records.attempts)):
        raise BadInput(source, [fault.problem(records, 0) for fault in found])
    return records


def _records(transaction: TransactionEntry, attempt: AttemptEntry) -> Records:
    result, listed = attempt.result, attempt.result.candidates or ()
    levels = {name: str(v) for name, v in attempt.factors.items() if v is not None and v != ""}
    if taken := _COLUMNS & levels.keys():
        raise ValueError(f"{quote(min(taken))} is a column of the attempt log, not a factor")
    subjects: dict[str, int] = {}
    labels: dict[str, int] = {}
    policies = [transaction.policy.text] if transaction.policy.stated else []
    transactions = _row(
        device=0,
        kind=transaction.kind,
        subject=_code(subjects, transaction.subject),
        claimed=_code(subjects, transaction.claimed),
        mated=transaction.mated,
        attack=_code(labels, transaction.attack),
        started=transaction.started,
        ended=transaction.ended,
        outcome=transaction.outcome,
        policy=0 if policies else None,
        caveats=0 if transaction.finished else Caveat.UNFINISHED,
    )
    attempts = _row(
        transaction=0,
        number=attempt.number,
        started=attempt.started,
        ended=attempt.ended,
        acquisition=result.acquisition,
        reason=_code(labels, attempt.reason),
        quality=attempt.quality,
        score=result.score,
        decision=result.decision,
        returned=None if result.candidates is None else len(listed),
        matching_time=attempt.matching_time,
        factors=0 if levels else None,
    )
    candidates = (
        _NOBODY
        if not listed
        else Candidates.of(
            len(listed),
            attempt=[0] * len(listed),
            rank=range(1, len(listed) + 1),
            subject=[
                UNKNOWN if (code := _code(subjects, name)) is None else code for name, _ in listed
            ],
            score=[score for _, score in listed],
        )
    )
    return Records(
        Transactions.of(1, key=pa.array([transaction.key], pa.string()), **transactions),
        Attempts.of(1, **attempts),
        candidates,
        Names(
            [transaction.device],
            list(subjects),
            list(labels),
            policies,
            [factors_text(levels)] if levels else [],
        ),
    )


def _row(**values: Any) -> dict[str, Any]:
    return {name: [value] for name, value in values.items() if value is not None}


def _code(codes: dict[str, int], name: object) -> int | None:
    text = "" if name is None else tidy(str(name))
    return codes.setdefault(text, len(codes)) if text else None
