"""The recorder, with which a test harness wraps its device calls."""

import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Literal, Self

import pyarrow as pa

from biotrial.collector.entries import AttemptEntry, TransactionEntry, store_entry
from biotrial.collector.rules import Result, Standing
from biotrial.schema.clock import now
from biotrial.schema.database import open_or_create
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.policy import Policy
from biotrial.schema.revisions import current_plan
from biotrial.schema.vocabulary import MICROSECONDS, Acquisition, Decision, Kind, Outcome

KindWord = Literal["enrol", "verify", "identify"]
OutcomeWord = Literal["accept", "reject", "abandoned", "timeout", "error"]


class Recorder:
    """Logs live transactions into a trial, which it creates if need be. Threads may share it.

    `policy` overrides the plan's, and is stored with each transaction.
    """

    def __init__(
        self, trial: Path | str, *, device: str = "", policy: Policy | None = None
    ) -> None:
        self.database = open_or_create(trial)
        self.device = device
        self.policy = policy or Policy()
        self._turn = threading.Lock()
        pa.array([""])  # its first call is slow, and must not fall inside a timed transaction

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._turn:
            self.database.close()

    def transaction(
        self,
        kind: KindWord | Kind = "verify",
        *,
        subject: str | None = None,
        claimed: str | None = None,
        mated: bool | None = None,
        attack: str | None = None,
        device: str | None = None,
        key: str | None = None,
        factors: Mapping[str, object] | None = None,
    ) -> "Transaction":
        """Start a transaction's clock. `key` is the log's `transaction`; by default, a new one."""
        kind, device = Kind.of(kind), self.device if device is None else device
        with self._turn, self.database.reading():
            policy = current_plan(self.database).policy_for(device, kind)
        if kind != Kind.ENROL and self.policy.stated:
            policy = self.policy.over(policy)
        started = now()
        entry = TransactionEntry(
            # Led by the time, so that keys sort in order and are cheap to index.
            key=key or f"{started // 1000:x}-{uuid.uuid4().hex[:8]}",
            device=device,
            kind=kind,
            subject=subject,
            claimed=claimed,
            mated=mated,
            attack=attack,
            policy=policy,
            started=started,
        )
        return Transaction(self, entry, factors or {})

    def store(self, transaction: TransactionEntry, attempt: AttemptEntry) -> None:
        """On disk when it returns."""
        with self._turn:
            store_entry(self.database, transaction, attempt)


class Transaction:
    """One person's attempts at a device. It stays unfinished in the trial until it is finished."""

    def __init__(
        self, recorder: Recorder, entry: TransactionEntry, factors: Mapping[str, object]
    ) -> None:
        self.recorder = recorder
        self.entry = entry
        self.factors = factors
        self.standing = Standing(entry.kind, entry.policy)
        self.last: AttemptEntry | None = None
        self._raised = False  # whether the latest attempt ended in an exception
        self._origin = time.perf_counter_ns()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: type | None, error: BaseException | None, __: TracebackType | None
    ) -> None:
        if self.entry.finished:
            return
        if error is None:
            self.finish()
        elif isinstance(error, Exception):  # an interrupt is no fault of the device
            self.finish("error", reason=type(error).__name__)

    @property
    def key(self) -> str:
        return self.entry.key

    @property
    def wants_attempt(self) -> bool:
        """Whether the policy calls for another attempt. One made anyway is still recorded."""
        limit = self.entry.policy.time_limit
        in_time = limit is None or self.elapsed <= limit
        return not self.entry.finished and in_time and self.standing.wants_attempt

    @property
    def outcome(self) -> Outcome | None:
        return self.entry.outcome if self.entry.finished else self.standing.outcome

    @property
    def elapsed(self) -> float:
        return (time.perf_counter_ns() - self._origin) / 1e9

    def now(self) -> int:
        """The start plus monotonic time, so that a clock that steps cannot bend a duration."""
        return self.entry.started + (time.perf_counter_ns() - self._origin) // 1000

    def attempt(self, *, factors: Mapping[str, object] | None = None) -> "Attempt":
        """Start an attempt's clock."""
        if self.entry.finished:
            raise BiotrialError(f"transaction {quote(self.key)} is already finished")
        return Attempt(self, self.now(), factors={**self.factors, **(factors or {})})

    def finish(
        self, outcome: OutcomeWord | Outcome | None = None, *, reason: str | None = None
    ) -> None:
        """End it with the device's own outcome or, by default, the policy's."""
        if outcome is not None:
            ending: Outcome | None = Outcome.of(outcome)
        elif self._raised and self.standing.outcome != Outcome.ACCEPT:
            ending = Outcome.ERROR
        else:
            ending = self.standing.closed(self.elapsed)
        entry = self.entry.ending(ending, self.now())
        # The log has a row per attempt, so a transaction with none gets a row of its own.
        last = self.last or AttemptEntry(number=1, result=Result(), factors=self.factors)
        self.recorder.store(entry, last.with_reason(reason))
        self.entry = entry

    def add(self, attempt: "Attempt", ended: int, *, raised: bool = False) -> None:
        result = Result(
            acquisition=attempt.acquisition and Acquisition.of(attempt.acquisition),
            decision=attempt.decision and Decision.of(attempt.decision),
            score=attempt.score,
            candidates=attempt.candidates,
            elapsed=(ended - self.entry.started) / MICROSECONDS,
        )
        entry = AttemptEntry(
            number=self.last.number + 1 if self.last else 1,
            result=result,
            started=attempt.started,
            ended=ended,
            reason=attempt.reason,
            quality=attempt.quality,
            matching_time=attempt.matching_time,
            factors=attempt.factors,
        )
        self.recorder.store(self.entry, entry)
        self.last, self.standing, self._raised = entry, self.standing.after(result), raised


@dataclass(slots=True)  # so that a misspelt field is an error and not a lost value
class Attempt:
    """Set what the device reported. It is stored when its block ends, or by `finish`."""

    transaction: Transaction
    started: int
    acquisition: Literal["acquired", "failed"] | None = None
    decision: Literal["match", "non-match"] | None = None
    score: float | None = None
    candidates: Sequence[tuple[str, float | None]] | None = None  # best first
    quality: float | None = None
    reason: str | None = None
    matching_time: float | None = None
    factors: dict[str, object] = field(default_factory=dict)
    _stored: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: type | None, error: BaseException | None, __: TracebackType | None
    ) -> None:
        reported = (self.acquisition, self.decision, self.score, self.candidates)
        silent = all(value is None for value in reported)
        if isinstance(error, Exception):
            self.reason = self.reason or type(error).__name__
            self.acquisition = "failed" if silent else self.acquisition
            self.finish(raised=True)
        elif error is None or not silent:
            self.finish()

    def failed(self, reason: str | None = None) -> None:
        """No usable sample was acquired."""
        self.acquisition, self.reason = "failed", reason

    def finish(self, *, raised: bool = False) -> None:
        if not self._stored:
            self.transaction.add(self, self.transaction.now(), raised=raised)
            self._stored = True
