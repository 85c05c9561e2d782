"""One transaction in an operator's hands. It changes at once, and its writes follow in order."""

import json
from dataclasses import replace

from biotrial.collector.audit import corrections
from biotrial.collector.ingest.live_rows import store_row
from biotrial.collector.session.entries import AttemptEntry, TransactionEntry, as_row
from biotrial.collector.session.outbox import Outbox
from biotrial.collector.session.rules import AttemptResult, TransactionState, state_after
from biotrial.collector.session.schedule import Step
from biotrial.schema.spelling import spell
from biotrial.schema.store.database import Database
from biotrial.schema.store.live import logged_outcome
from biotrial.schema.vocabulary import MICROSECONDS, Outcome

Factors = dict[str, object]
UNDONE = "undone at the console"
INTERRUPTED = "closed at the console after an interruption"


class OpenTransaction:
    def __init__(self, outbox: Outbox, step: Step, entry: TransactionEntry, who: str) -> None:
        self.outbox = outbox
        self.step = step
        self.entry = entry  # always unfinished; `ending` holds the rest
        self.who = who
        self.attempts: list[AttemptEntry] = []
        self.next_number = 1
        self.ending: TransactionEntry | None = None
        # Once the operator's clock has parted from the volunteer's, a time would be a wrong time.
        self.timed = True
        # Set once the stored row cannot take the ending, which is then a correction.
        self.amended_because: str | None = None
        self._filler: AttemptEntry | None = None

    @property
    def state(self) -> TransactionState:
        return state_after(self.entry.kind, self.entry.policy, (a.result for a in self.attempts))

    @property
    def outcome(self) -> Outcome | None:
        return self.ending.outcome if self.ending else None

    @property
    def last_event(self) -> int:
        times = (self.ending.ended if self.ending else None, *(a.ended for a in self.attempts))
        return max(filter(None, (self.entry.started, *times)))

    def elapsed(self, at: int | None) -> float:
        return 0.0 if at is None else (at - self.entry.started) / MICROSECONDS

    def add(
        self, result: AttemptResult, started: int | None, ended: int | None, factors: Factors
    ) -> None:
        """Store an attempt and, in the same commit, the ending if the policy wants no more."""
        result = replace(result, elapsed=self.elapsed(ended))
        attempt = AttemptEntry(
            number=self.next_number, result=result, started=started, ended=ended, factors=factors
        )
        self.attempts.append(attempt)
        self.next_number += 1
        if not (so_far := self.state).wants_attempt:
            self.ending = self.entry.ending(so_far.closed(), attempt.ended)
        self._send(attempt, is_new=True)

    def give_reason(self, reason: str) -> None:
        self.attempts[-1] = self.attempts[-1].with_reason(reason)
        row = as_row(self.entry, self.attempts[-1])
        self.outbox.send(json.dumps(row), lambda db: store_row(db, row))

    def end(self, said: Outcome | None, at: int | None, factors: Factors) -> None:
        self.ending = self.entry.ending(self.state.closed(self.elapsed(at), said), at)
        if not self.attempts:
            # The log has a row per attempt, so a transaction with none gets a row of its own.
            self._filler = AttemptEntry(
                number=self.next_number, result=AttemptResult(), factors=factors
            )
            self.next_number += 1
        self._send(self._filler or self.attempts[-1], is_new=not self.attempts)

    def _send(self, attempt: AttemptEntry, *, is_new: bool) -> None:
        entry, ending, why = self.entry, self.ending, self.amended_because

        def apply(database: Database) -> None:
            if not (ending and why):
                store_row(database, as_row(ending or entry, attempt))
                return
            id_ = self._id(database)
            if is_new and attempt.result == AttemptResult():
                # A row that says nothing is only taken with an outcome; the correction outranks it.
                stored = logged_outcome(database, id_)
                outcome = ending.outcome if stored is None else Outcome(stored)
                store_row(database, as_row(replace(entry, outcome=outcome), attempt))
            elif is_new:
                store_row(database, as_row(entry, attempt))
            corrections.conclude(database, id_, ending.outcome, ending.ended, why=why, who=self.who)

        self.outbox.send(json.dumps(as_row(ending or entry, attempt)), apply)

    def undo(self) -> AttemptEntry | None:
        """Take back the last attempt, which is returned, or an ending that came by itself."""
        ended = self.ending is not None
        by_attempt = not ended or not self.state.wants_attempt
        attempt = self.attempts.pop() if by_attempt and self.attempts else None
        row = attempt or self._filler
        self.ending = self._filler = None
        if ended:
            self.amended_because = "ended again after an undo"

        def apply(database: Database) -> None:
            id_ = self._id(database)
            if row:
                corrections.exclude(database, [id_], row.number, why=UNDONE, who=self.who)
            if ended:
                corrections.reopen(database, id_, why=UNDONE, who=self.who)

        what = f"attempt {row.number}" if row else "the ending"
        self.outbox.send(f"undo {what} of transaction {self.entry.key}", apply)
        return attempt

    def discard(self, why: str) -> None:
        """Exclude it whole. It stays in the trial's history, and the report counts it."""
        if self.attempts or self._filler:
            self.outbox.send(
                f"exclude transaction {self.entry.key}: {why}",
                lambda db: corrections.exclude(db, [self._id(db)], why=why, who=self.who),
            )

    def close_unknown(self) -> None:
        """It stays unfinished, so that the analysis counts it neither way, but is not open."""
        ended: corrections.Changes = {"transaction_ended": spell("ended", self.last_event)}
        why = f"{INTERRUPTED}, with its outcome unknown"
        self.outbox.send(
            f"close transaction {self.entry.key} with its outcome unknown",
            lambda db: corrections.amend(db, [self._id(db)], ended, why=why, who=self.who),
        )

    def _id(self, database: Database) -> int:
        return corrections.find_transaction(database, self.entry.key, self.entry.device)
