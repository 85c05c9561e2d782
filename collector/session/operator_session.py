"""An operator's session: who is at the device, what they do next, and what each action records."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from biotrial.collector.audit import diary
from biotrial.collector.audit.corrections import find_transaction, signature
from biotrial.collector.session.completed_steps import VISIT, visit_in
from biotrial.collector.session.crew import Member, checked, store_member
from biotrial.collector.session.entries import TransactionEntry
from biotrial.collector.session.open_transaction import INTERRUPTED, OpenTransaction
from biotrial.collector.session.outbox import Outbox
from biotrial.collector.session.progress import Progress
from biotrial.collector.session.recorder import Stopwatch, new_key
from biotrial.collector.session.rules import AttemptResult
from biotrial.collector.session.schedule import Step
from biotrial.collector.session.unfinished import Unfinished, unfinished
from biotrial.collector.trials.access import read_trial
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.store.database import Database
from biotrial.schema.vocabulary import MICROSECONDS, Kind, Outcome

GRACE = 15 * MICROSECONDS  # a transaction reopened later than this has lost touch with the clock


@dataclass
class Running:
    """An attempt that awaits its result. An untimed one has no start."""

    started: int | None
    ended: int | None = None


class OperatorSession:
    """Every action returns at once. `outbox` says what has not reached the disk yet."""

    def __init__(
        self,
        trial: Path,
        *,
        device: str | None = None,
        who: str | None = None,
        stopwatch: Callable[[], Stopwatch] = Stopwatch,
    ) -> None:
        self.who, self.device = signature(who), device
        with ExitStack() as undo:
            self.outbox = undo.enter_context(closing(Outbox(trial)))  # first, as it migrates
            self.database = undo.enter_context(read_trial(trial))
            self.progress = Progress(self.database, device)
            if device is not None:
                self.progress.check_device(device)
            with self.database.reading():
                self.interrupted = list(unfinished(self.database, device))
            undo.pop_all()
        self.person: Member | None = None
        self.visit = 1
        self.step: Step | None = None
        self.warnings: list[str] = []
        self.transaction: OpenTransaction | None = None
        self.running: Running | None = None
        self.finished: list[OpenTransaction] = []
        self.factors: dict[str, str] = {}
        self._undoable = 0  # of `finished`: those of the present subject
        self._new_stopwatch = stopwatch
        self.clock = stopwatch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.outbox.close()
        self.database.close()

    def pick(self, subject: str) -> None:
        """Turn to a subject, and catch up with what other stations have stored."""
        progress, earlier = self.progress, self.person
        # Or else the trial lacks whin this session has counted.
        if self.outbox.drained(0.02) and not self.outbox.trial.has_inbox:
            progress.refresh()
            earlier = None
        self.dismiss()
        if subject not in progress.codes:
            raise BiotrialError(f"{quote(subject)} is no longer in the trial")
        same = earlier and earlier.pseudonym == subject
        self.person = earlier if same else progress.member(subject)
        step = progress.next_step(subject, self.device)
        self.visit = step.visit if step else progress.visit_of(subject)
        self.choose(step)

    @property
    def last_finished(self) -> OpenTransaction | None:
        """The present subject's, which undo would reopen."""
        return self.finished[-1] if self._undoable else None

    def dismiss(self) -> None:
        self._undoable, self.person, self.step = 0, None, None

    def save_person(self, person: Member) -> None:
        """Add a volunteer, or change their consent, and turn to them."""
        person = checked(person, self.progress.plan)
        self.outbox.send(f"recruit {person}", lambda db: store_member(db, person, who=self.who))
        if self.person and self.person.pseudonym == person.pseudonym:
            self.person = person
            self.choose(self.step)
        else:
            self.person, self.visit, self._undoable = person, 1, 0
            self._advance()

    def choose(self, step: Step | None) -> None:
        self.step = step
        self.warnings = self.progress.warnings(step, self.person) if step else []

    def _advance(self) -> None:
        assert self.person
        # An operator who left the order for another device finishes there first.
        here = self.step.device if self.step and self._undoable else self.device
        steps = (
            self.progress.next_step(self.person.pseudonym, device, visit=self.visit)
            for device in dict.fromkeys([here, self.device])
        )
        self.choose(next(filter(None, steps), None))

    def start(self, *, timed: bool = True) -> None:
        """Start an attempt, and with the first, its transaction."""
        assert self.step
        if not self.transaction:
            self.clock, step = self._new_stopwatch(), self.step
            entry = TransactionEntry(
                key=new_key(self.clock.started),
                policy=self.progress.plan.policy_for(step.device, step.kind),
                started=self.clock.started,
                **{n: getattr(step, n) for n in ("device", "kind", "subject", "claimed", "mated")},
                attack=step.attack,
            )
            self.transaction = OpenTransaction(self.outbox, step, entry, self.who)
        self.transaction.timed &= timed
        self.running = Running(self._now())

    def _now(self) -> int | None:
        return self.clock.now() if self.transaction and self.transaction.timed else None

    def stop_clock(self) -> None:
        """The attempt is over, though the operator has more to type about it."""
        if self.running and self.running.started and not self.running.ended:
            self.running.ended = self.clock.now()

    def record(self, result: AttemptResult) -> OpenTransaction:
        """End the running attempt."""
        transaction, running = self.transaction, self.running
        assert transaction
        assert running
        self.stop_clock()
        transaction.add(result, running.started, running.ended, self._factors())
        self.running = None
        return self._settle(transaction)

    def _factors(self) -> dict[str, object]:
        assert self.step
        return {**self.factors, VISIT: self.step.visit}

    def end(self, said: Outcome | None, at: int | None = None) -> OpenTransaction:
        """End the transaction before the policy does. An attempt with no result is dropped."""
        transaction = self.transaction
        assert transaction
        transaction.end(said, at if transaction.timed else None, self._factors())
        self.running = None
        return self._settle(transaction)

    def _settle(self, transaction: OpenTransaction) -> OpenTransaction:
        if ending := transaction.ending:
            self.progress.note(ending.key, transaction.step, ending.outcome, ending.started)
            self.finished.append(transaction)
            self.transaction = None
            self._undoable += 1
            self._advance()
        return transaction

    def seconds_left(self) -> float | None:
        transaction, running = self.transaction, self.running
        if not (transaction and transaction.timed and transaction.entry.policy.time_limit):
            return None
        at = (running and running.ended) or self.clock.now()
        return transaction.entry.policy.time_limit - transaction.elapsed(at)

    def expire(self) -> OpenTransaction | None:
        """End a transaction whose time is up. A running attempt first gets its result."""
        left = self.seconds_left()
        if not self.transaction or self.running or left is None or left > 0:
            return None
        entry = self.transaction.entry
        limit = entry.started + round((entry.policy.time_limit or 0) * MICROSECONDS)
        return self.end(Outcome.TIMEOUT, max(limit, self.transaction.last_event))

    def undo(self) -> str:
        """Go back one action, and say which. An undone attempt keeps its times."""
        if self.running:
            self.running = None
            if self.transaction and not self.transaction.attempts:
                self.transaction = None
            return "The attempt is cancelled."
        if not self.transaction:
            if not self._undoable:
                raise BiotrialError("Nothing to undo for this subject.")
            self._undoable -= 1
            self.transaction = self.finished.pop()
            self.progress.forget(self.transaction.entry.key)
            self.choose(self.transaction.step)
        transaction = self.transaction
        timed_out = transaction.ending and transaction.ending.outcome == Outcome.TIMEOUT
        if timed_out or self.clock.now() - transaction.last_event > GRACE:
            transaction.timed = False
        if attempt := transaction.undo():
            self.running = Running(attempt.started, attempt.ended)
            return "Undone. Give the right result, or undo again to drop the attempt."
        if not transaction.attempts:
            self.transaction = None
        return "The ending is undone."

    def discard(self, why: str) -> None:
        assert self.transaction
        self.transaction.discard(why)
        self.transaction = self.running = None

    def resume(self, found: Unfinished) -> OpenTransaction:
        """Take up an interrupted transaction. Nobody knows how long it really took."""
        entry = found.entry
        assert entry.subject
        self.pick(entry.subject)
        self.visit = max(visit_in(found.attempts[0].factors), 1)
        step = Step(
            subject=entry.subject,
            visit=self.visit,
            **{n: getattr(entry, n) for n in ("device", "kind", "claimed", "mated", "attack")},
        )
        owed = self.progress.steps(entry.subject, entry.device, visit=self.visit)
        like = next((each for each in owed if each.title == step.title), step)
        self.choose(step := replace(step, number=like.number, of=like.of))
        transaction = self.transaction = OpenTransaction(self.outbox, step, entry, self.who)
        transaction.attempts, transaction.next_number = list(found.attempts), found.next_number
        transaction.timed, transaction.amended_because = False, INTERRUPTED
        return transaction if transaction.state.wants_attempt else self.end(None)

    def close_unknown(self) -> None:
        assert self.transaction
        self.transaction.close_unknown()
        self.transaction = None

    def note(self, text: str) -> None:
        """A diary entry, tied to the subject's latest transaction if there is one."""
        stored = self.transaction if self.transaction and self.transaction.attempts else None
        about = stored or self.last_finished
        device = about.entry.device if about else self.step.device if self.step else self.device
        happened = self._new_stopwatch().started

        def apply(db: Database) -> None:
            id_ = find_transaction(db, about.entry.key, device) if about else None
            diary.note(db, text, who=self.who, happened=happened, device=device, transaction_id=id_)

        self.outbox.send(f"note: {text}", apply)

    def totals(self) -> dict[str, tuple[int, int]]:
        """Errors and trials among the transactions ended in this session."""
        errors, trials = Counter[str](), Counter[str]()
        for transaction in self.finished:
            step, accepted = transaction.step, transaction.outcome == Outcome.ACCEPT
            if step.kind == Kind.ENROL:
                name, error = "enrolments failed", not accepted
            elif step.is_mated and not step.attack:
                name, error = "mated rejected", not accepted
            else:
                name, error = f"{'attacks' if step.attack else 'non-mated'} accepted", accepted
            errors[name] += error
            trials[name] += 1
        return {name: (errors[name], count) for name, count in trials.items()}
