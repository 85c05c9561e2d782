"""The recorder, with which a test harness wraps its device calls."""

import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from biotrial.collector.ingest.live_rows import COLUMNS, store_row
from biotrial.collector.session.entries import AttemptEntry, TransactionEntry, as_row
from biotrial.collector.session.rules import AttemptResult, TransactionState
from biotrial.collector.trials.live_trial import LiveTrial
from biotrial.schema.clock import now
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.policy import Policy
from biotrial.schema.text import tidy
from biotrial.schema.vocabulary import MICROSECONDS, Acquisition, Decision, Kind, Outcome, Term

if TYPE_CHECKING:
    from biotrial.collector.stations.forwarding import Forwarder

KindWord = Literal["enrol", "verify", "identify"]
OutcomeWord = Literal["accept", "reject", "abandoned", "timeout", "error"]


class Stopwatch:
    """The wall clock at its start plus monotonic time, so that a clock step bends no duration."""

    def __init__(self) -> None:
        self.started = now()
        self._origin = time.perf_counter_ns()

    def now(self) -> int:
        return self.started + (time.perf_counter_ns() - self._origin) // 1000

    def set_back(self, instant: int) -> None:
        """Leave out the time since `instant`."""
        self._origin += (self.now() - instant) * 1000


def new_key(started: int) -> str:
    """Led by the time, so that keys sort in order and are cheap to index."""
    return f"{started // 1000:x}-{secrets.token_hex(4)}"


_overridden = lru_cache(Policy.over)  # a new policy would work out its text again


class _LocalTrial(LiveTrial):
    def store(self, row: dict[str, Any]) -> list[str]:
        """Returns notes on how it was read."""
        with self.writing() as database:
            return store_row(database, row)[1]


class Recorder:
    """Logs live transactions into a trial, which it creates if need be. Threads may share it.

    `policy` overrides the plan's, and is stored with each transaction. `trial` may be the URL of
    a collector, which takes `token`; attempts wait in `spool` until it has them.
    """

    def __init__(
        self,
        trial: Path | str,
        *,
        device: str = "",
        policy: Policy | None = None,
        token: str | None = None,
        spool: Path | str | None = None,
    ) -> None:
        self.trial: Forwarder | _LocalTrial
        if isinstance(trial, str) and "://" in trial:
            from biotrial.collector.stations import forwarding

            self.trial = forwarding.Forwarder(trial, token, spool, station=device)
        else:
            self.trial = _LocalTrial(trial)
        self.device = device
        self.policy = policy or Policy()
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.trial.close()

    def _store(self, transaction: TransactionEntry, attempt: AttemptEntry) -> None:
        if taken := COLUMNS.intersection(attempt.factors):
            raise BiotrialError(f"{quote(min(taken))} is a column of the attempt log, not a factor")
        for note in self.trial.store(as_row(transaction, attempt)):
            if note not in self._warned:
                self._warned.add(note)
                logging.getLogger("biotrial").warning("%s", note)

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
        kind, device = Kind.of(kind), tidy(str(self.device if device is None else device))
        if mated not in (None, True, False):  # "no" would be true
            raise BiotrialError(f"mated must be True, False or None, not {quote(mated)}")
        policy = self.trial.plan().policy_for(device, kind)
        if kind != Kind.ENROL and self.policy.stated:
            policy = _overridden(self.policy, policy)
        clock = Stopwatch()
        entry = TransactionEntry(
            key=tidy("" if key is None else str(key)) or new_key(clock.started),
            device=device,
            kind=kind,
            subject=subject,
            claimed=claimed,
            mated=mated,
            attack=attack,
            policy=policy,
            started=clock.started,
        )
        return Transaction(self, entry, clock, dict(factors or {}))


class Transaction:
    """One person's attempts at a device. It stays unfinished in the trial until it is finished."""

    def __init__(
        self,
        recorder: Recorder,
        entry: TransactionEntry,
        clock: Stopwatch,
        factors: Mapping[str, object],
    ) -> None:
        self.recorder = recorder
        self.entry = entry
        self.clock = clock
        self.factors = factors
        self.state = TransactionState(entry.kind, entry.policy)
        self._last: AttemptEntry | None = None
        self._open: Attempt | None = None
        self._raised = False  # whether the latest attempt ended in an exception
        self._lost = False  # whether an attempt could not be stored

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: type | None, error: BaseException | None, __: TracebackType | None
    ) -> None:
        if self.entry.finished:
            return
        if error is None:
            self.finish()
        elif isinstance(error, Exception) and not isinstance(error, BiotrialError):
            self._store_open()
            self._raised = True
            self.finish(reason=type(error).__name__)
        elif not isinstance(error, BiotrialError):
            self._store_open()  # an interrupt is no fault of the device, and ends nothing

    @property
    def key(self) -> str:
        return self.entry.key

    @property
    def wants_attempt(self) -> bool:
        """Whether the policy calls for another attempt. One made anyway is still recorded.

        A policy with no limit calls for one, since an impostor would otherwise try for ever.
        """
        self._store_open()
        policy, state = self.entry.policy, self.state
        if self.entry.finished or (policy.time_limit and self.elapsed > policy.time_limit):
            return False
        if not (policy.max_attempts or policy.time_limit) and state.used >= (policy.matches or 1):
            return False
        return state.wants_attempt

    @property
    def outcome(self) -> Outcome | None:
        return self.entry.outcome if self.entry.finished else self.state.outcome

    @property
    def accepted(self) -> bool:
        return self.outcome == Outcome.ACCEPT

    @property
    def elapsed(self) -> float:
        """Seconds so far, without those spent in storing attempts."""
        return (self.clock.now() - self.entry.started) / MICROSECONDS

    def attempt(self, *, factors: Mapping[str, object] | None = None) -> "Attempt":
        """Start an attempt's clock."""
        self._refuse_if_finished()
        self._store_open()
        self._open = Attempt(self, self.clock.now(), factors={**self.factors, **(factors or {})})
        return self._open

    def finish(
        self, outcome: OutcomeWord | Outcome | None = None, *, reason: str | None = None
    ) -> None:
        """End it with the device's own outcome or, by default, the policy's."""
        self._refuse_if_finished()
        self._store_open()
        if outcome is not None:
            ending: Outcome | None = Outcome.of(outcome)
        elif self._lost:
            return  # the missing attempt may have matched, so it stays unfinished
        else:
            ending = self.state.closed(self.elapsed, Outcome.ERROR if self._raised else None)
        entry = self.entry.ending(ending, self.clock.now())
        # The log has a row per attempt, so a transaction with none gets a row of its own.
        last = self._last or AttemptEntry(number=1, result=AttemptResult(), factors=self.factors)
        explains = outcome is not None or ending != Outcome.ACCEPT
        self.recorder._store(entry, last.with_reason(reason if explains else None))
        self.entry = entry

    def _refuse_if_finished(self) -> None:
        if self.entry.finished:
            raise BiotrialError(f"transaction {quote(self.key)} is already finished")

    def _store_open(self) -> None:
        """A harness that set an attempt's result and moved on must not lose it."""
        if self._open and self._open.reported:
            self._open.finish()

    def add(self, attempt: "Attempt", *, raised: bool) -> None:
        self._refuse_if_finished()
        ended, lost = self.clock.now(), self._lost
        self._open, self._lost = None, True
        result = AttemptResult(
            acquisition=_term(Acquisition, attempt.acquisition),
            decision=_term(Decision, attempt.decision),
            score=_number("score", attempt.score),
            candidates=_candidates(attempt.candidates),
            elapsed=(ended - self.entry.started) / MICROSECONDS,
        )
        entry = AttemptEntry(
            number=self._last.number + 1 if self._last else 1,
            result=result,
            started=attempt.started,
            ended=ended,
            reason=attempt.reason,
            quality=_number("quality", attempt.quality),
            matching_time=_number("matching_time", attempt.matching_time),
            factors=dict(attempt.factors),
        )
        self.recorder._store(self.entry, entry)
        # Waiting for the disk is not the device's time and must not time it out.
        self.clock.set_back(ended)
        self._last, self.state = entry, self.state.after(result)
        self._raised, self._lost = raised, lost


def _term(kind: type[Term], value: Any) -> Any:
    if value is None:
        return None
    return kind(int(value)) if isinstance(value, bool | np.bool_) else kind.of(value)


def _number(name: str, value: Any) -> float | None:
    try:
        number = None if value is None else float(value)
    except (TypeError, ValueError):
        raise BiotrialError(f"the {name} {quote(value)} is not a number") from None
    return number if number == number else None


def _candidates(listed: Any) -> list[tuple[str, float | None]] | None:
    if listed is None:
        return None
    try:
        pairs = listed.items() if isinstance(listed, Mapping) else listed
        if isinstance(listed, str):
            raise TypeError
        pairs = ((each, None) if isinstance(each, str) else each for each in pairs)
        return [(who, _number("score", score)) for who, score in pairs]
    except (TypeError, ValueError):
        raise BiotrialError(f"candidates must be (id, score) pairs, not {quote(listed)}") from None


@dataclass(slots=True)  # so that a misspelt field is an error and not a lost value
class Attempt:
    """Set what the device reported. It is stored when its block ends, or by `finish`."""

    transaction: Transaction
    started: int
    acquisition: Literal["acquired", "failed"] | bool | None = None
    decision: Literal["match", "non-match"] | bool | None = None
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
        if self._stored:
            return
        if isinstance(error, Exception) and not isinstance(error, BiotrialError):
            self.reason = self.reason or type(error).__name__
            self.acquisition = self.acquisition if self.reported else "failed"
            self.finish(raised=True)
        elif error is None or self.reported:
            self.finish()

    @property
    def reported(self) -> bool:
        told = (self.acquisition, self.decision, self.score, self.candidates)
        return any(value is not None for value in told)

    def failed(self, reason: str | None = None) -> None:
        """No usable sample was acquired."""
        self.acquisition, self.reason = "failed", reason

    def finish(self, *, raised: bool = False) -> None:
        """On disk when it returns."""
        if not self._stored:
            self.transaction.add(self, raised=raised)
            self._stored = True
            self.__class__ = _Stored


class _Stored(Attempt):
    """What an attempt becomes, so that a value set too late is an error and not a lost value."""

    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> None:
        raise BiotrialError(f"the attempt is already stored; set its {name} before its block ends")
