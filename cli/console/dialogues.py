"""The console's menus and forms: everything but the keys of an ordinary attempt."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from biotrial.api.sessions import (
    FIRST_ATTACK,
    INTERRUPTED,
    MATED,
    VISIT,
    AttemptResult,
    Member,
    OperatorSession,
    Step,
    StepTransaction,
    characteristic_name,
    each_visit,
    fold,
    new_pseudonym,
    now,
    today,
    trait_level,
)
from biotrial.cli.console.prompts import Menu, Prompt, TextPrompt
from biotrial.schema.errors import BiotrialError, plural
from biotrial.schema.vocabulary import MICROSECONDS, Kind, Outcome

Option = tuple[str, Callable[[], object]]

USUAL_REASONS = ("not presented properly", "poor quality", "not detected", "device fault")
ENDINGS = {
    Outcome.ACCEPT: "ACCEPTED",
    Outcome.REJECT: "REJECTED",
    Outcome.ABANDONED: "ABANDONED",
    Outcome.TIMEOUT: "TIMED OUT",
    Outcome.ERROR: "ENDED IN ERROR",
    None: "ENDED",
}


def result_words(result: AttemptResult, kind: Kind, subject: str) -> str:
    if result.failed:
        return "failed to acquire"
    if kind == Kind.ENROL:
        return "enrolled"
    if result.candidates is None:
        return result.decision.word if result.decision is not None else "not judged"
    if not result.candidates:
        return "nobody returned"
    who = result.candidates[0][0]
    return "identified" if who == subject else f"returned {who or 'someone else'}"


class Dialogues:
    def __init__(self, session: OperatorSession) -> None:
        self.session = session
        self.prompt: Prompt | None = None
        self.message = ""
        self.alarmed = False  # whether the message is about something wrong
        self.bell = False  # whether the operator should look at the screen

    @property
    def aside(self) -> Menu | None:
        """An optional menu, which is shown beside the transaction and does not hold it up."""
        return self.prompt if isinstance(self.prompt, Menu) and self.prompt.optional else None

    @property
    def modal(self) -> Prompt | None:
        """Any other prompt, which takes the transaction's place until it is answered."""
        return None if self.aside else self.prompt

    def tell(self, message: str) -> None:
        self.message, self.alarmed = message, False

    def alarm(self, message: str) -> None:
        self.message, self.alarmed, self.bell = message, True, True

    def tell_result(self, transaction: StepTransaction) -> str:
        """Of its latest attempt. Returns the words for that."""
        entry, result = transaction.entry, transaction.attempts[-1].result
        said = result_words(result, entry.kind, transaction.step.subject)
        words = f"Attempt {len(transaction.attempts)}: {said}. "
        self.tell_ending(transaction, words) if entry.finished else self.tell(words)
        return words

    def tell_ending(self, transaction: StepTransaction, last: str = "") -> None:
        outcome = transaction.entry.outcome
        ending = ENDINGS[outcome]
        if transaction.step.kind == Kind.ENROL:
            ending = "ENROLLED" if outcome == Outcome.ACCEPT else "NOT ENROLLED"
        self.tell(f"{ending}. {last}")
        # More of the same needs no look at the screen; anything else does.
        step = self.session.step
        same = step and replace(step, number=None) == replace(transaction.step, number=None)
        self.bell |= not same or outcome == Outcome.TIMEOUT

    def pick(self, subject: str) -> None:
        here = self.session.person
        if here and here.pseudonym == subject and here.consent and self.session.turn.chosen:
            self.tell(f"{subject} is here already. Ctrl+Z goes back to the schedule.")
            return
        self.session.pick(subject)
        self.tell("")
        self.bell |= bool(self.session.warnings) or not self.session.step
        step, person = self.session.step, self.session.person
        if step and person and not person.consent:
            self._ask_consent(person)
        elif step and (why := self.session.progress.too_soon(step)):
            self.prompt = Menu(
                f"{subject} is not due yet",
                [(f"Begin visit {step.visit} anyway", lambda: None)],
                detail=why,
                alarming=True,
                on_escape=self.session.dismiss,
            )

    def _ask_consent(self, person: Member) -> None:
        session, refused = self.session, person.consent is False

        def record(given: bool) -> None:
            day = today(session.progress.plan)
            session.save_person(Member(person.pseudonym, given, day))
            if not given:
                session.dismiss()
            self.tell(f"{person.pseudonym} has {'given' if given else 'refused'} consent.")

        self.prompt = Menu(
            f"{person.pseudonym} has {'REFUSED consent' if refused else 'no consent on record'}",
            [
                ("They have given consent today", partial(record, True)),
                ("They refuse", partial(record, False)),
                *([] if refused else [("Go on, and record their consent later", lambda: None)]),
            ],
            alarming=True,
            on_escape=session.dismiss,
        )

    def ask_reason(self) -> None:
        def give(reason: str) -> None:
            if reason.strip():
                self.session.give_reason(reason.strip())

        def other() -> None:
            self.prompt = TextPrompt("Why did the acquisition fail?", give)

        reasons = self.session.progress.plan.failure_reasons or USUAL_REASONS
        options = [(reason, partial(give, reason)) for reason in reasons]
        self.prompt = Menu(
            "Why did it fail?", [*options, ("other…", other)], optional=True, escape="no reason"
        )

    def ask_ending(self) -> None:
        session = self.session
        at = session.clock.now()

        def end(said: Outcome) -> None:
            self.tell_ending(session.end(said, at))

        def discard(why: str) -> None:
            session.discard(why.strip() or "discarded at the console")
            self.tell("The transaction is discarded, and will be asked for again.")

        def ask_why() -> None:
            self.prompt = TextPrompt("Why is it discarded?", discard)

        self.prompt = Menu(
            "End this transaction early",
            [
                ("The person gave up or walked away", partial(end, Outcome.ABANDONED)),
                ("The device rejected them, with no more attempts", partial(end, Outcome.REJECT)),
                ("The device timed out", partial(end, Outcome.TIMEOUT)),
                ("The device failed", partial(end, Outcome.ERROR)),
                ("Discard it: wrong person, or my mistake", ask_why),
            ],
            detail="Choices 1 to 4 count as not accepted, unless it was already accepted.",
        )

    def ask_note(self) -> None:
        earlier = self.prompt

        def restore() -> None:
            self.prompt = earlier

        def save(text: str) -> None:
            if text.strip():
                self.session.note(text)
                self.tell("The note is in the diary.")
            restore()

        self.prompt = TextPrompt("Note", save, detail="Write no names.", on_escape=restore)

    def ask_step(self) -> None:
        """What is owed comes first; then anything else that could be done."""
        session, progress = self.session, self.session.progress
        assert session.person
        subject, visit = session.person.pseudonym, session.visit
        owed = list(progress.steps(subject, session.device, visit=visit))
        tasks = [
            t for t, count in enumerate(each_visit(progress.plan)) if count or t < FIRST_ATTACK
        ]
        devices = progress.devices if session.device is None else [session.device]
        listed = {(step.device, step.title) for step in owed}
        others = (progress.choices(subject, name, t, visit) for name in devices for t in tasks)
        extra = [
            step for some in others for step in some if (step.device, step.title) not in listed
        ]

        def option(step: Step) -> Option:
            label = f"{step.device}: {step.title}".removeprefix(": ")
            return label + ("" if step.number else "  (not due)"), partial(session.choose, step)

        def attack(species: str) -> None:
            device = session.step.device if session.step else devices[0]
            planned = (
                name for name in progress.plan.schedule.attacks if fold(name) == fold(species)
            )
            if species.strip() and (step := progress.step(subject, device, MATED, visit)):
                step = replace(step, mated=None, modality=None, instance=None)
                session.choose(replace(step, attack=next(planned, species.strip())))

        def ask_species() -> None:
            self.prompt = TextPrompt("Attack with what?", attack, detail="Such as: printed photo")

        options = [option(step) for step in (*owed, *extra)]
        self.prompt = Menu("Do another step", [*options, ("Another attack…", ask_species)])

    def ask_characteristic(self) -> None:
        """With two to choose from, it takes the other without asking."""
        session = self.session
        others = [each for each in session.choices if each != session.due]
        if not others:
            raise BiotrialError("There is no other finger, eye or modality to switch to.")
        if len(others) == 1 or not session.turn.may_switch:
            session.switch(others[0])
            return
        options = [(characteristic_name(*each), partial(session.switch, each)) for each in others]
        self.prompt = Menu("Switch to", options)

    def ask_factors(self) -> None:
        factors = self.session.progress.plan.factors
        if not (asked := {n: levels for n, levels in factors.items() if fold(n) != VISIT}):
            raise BiotrialError("The plan lists no [factors].")

        def keep(levels: dict[str, str]) -> None:
            self.session.factors = levels
            self.tell("The conditions hold until you change them.")

        self._form("Conditions", list(asked.items()), {}, keep)

    def add_volunteer(self) -> None:
        plan = self.session.progress.plan

        def save(traits: dict[str, str]) -> None:
            person = Member(new_pseudonym(), True, today(plan), traits)
            self.session.save_person(person)
            self.alarm(f"Write {person.pseudonym} on their consent form: nothing else links them.")

        def go_on() -> None:
            def check(name: str, level: str) -> str:
                return trait_level(name, level, plan)

            self._form("New volunteer", list(plan.demographics.items()), {}, save, check)

        self.prompt = Menu("New volunteer", [("They have given consent today", go_on)])

    def _form(
        self,
        title: str,
        fields: list[tuple[str, list[str]]],
        answers: dict[str, str],
        done: Callable[[dict[str, str]], object],
        check: Callable[[str, str], str] = lambda _, level: level.strip(),
    ) -> None:
        if not fields:
            done({name: level for name, level in answers.items() if level})
            return
        (name, levels), *rest = fields

        def answer(level: str) -> None:
            self._form(title, rest, answers | {name: check(name, level)}, done, check)

        options = [(level or "(leave it empty)", partial(answer, level)) for level in (*levels, "")]
        heading = f"{title}: {name}"
        self.prompt = Menu(heading, options) if levels else TextPrompt(heading, answer)

    def offer_interrupted(self) -> None:
        """The next of the transactions left open, if any. Nothing here happens by default."""
        session = self.session
        if session.transaction or not session.interrupted:
            return
        found = session.interrupted.pop(0)
        entry = found.entry
        assert entry.subject

        def resume(then: Callable[[], object] | None, message: str) -> None:
            session.resume(found)
            if then and session.transaction:
                then()
            ended = session.turn.finished
            self.tell_ending(ended[-1]) if ended else self.tell(message)
            self.offer_interrupted()

        def option(label: str, then: Callable[[], object] | None, message: str = "") -> Option:
            return label, partial(resume, then, message)

        results = (result_words(a.result, entry.kind, entry.subject) for a in found.attempts)
        where = f" on {entry.device}" if entry.device else ""
        minutes = max((now() - entry.started) // (60 * MICROSECONDS), 1)
        ago = plural(minutes, "minute") if minutes < 120 else plural(minutes // 60, "hour")
        self.prompt = Menu(
            f"A transaction of {entry.subject} was left open",
            [
                option("Resume it", None, "Resumed. Its time stays out of the figures."),
                option(
                    "Close it, outcome unknown: counts neither way",
                    session.close_unknown,
                    "Closed.",
                ),
                option(
                    "Close it, the person gave up: not accepted",
                    partial(session.end, Outcome.ABANDONED),
                ),
                option(
                    "Discard it, and repeat the step",
                    partial(session.discard, INTERRUPTED),
                    "Discarded.",
                ),
            ],
            detail=f"{entry.kind.word.capitalize()}{where}, begun {ago} ago: {', '.join(results)}.",
            alarming=True,
            on_escape=self.offer_interrupted,
            escape="leave it open (another station may be at work on it)",
        )
