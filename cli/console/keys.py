"""What each key does.

Between transactions every letter and digit belongs to a pseudonym, and commands are control keys,
so that a badge scanned at any moment can set nothing off.
"""

import math
from dataclasses import replace
from functools import partial

from biotrial.api.sessions import AttemptResult, OperatorSession, PadDecision, fold, is_generated
from biotrial.cli.console.driving import DriverDialogues
from biotrial.cli.console.prompts import Menu, Picker, TextPrompt, edited, moved
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.vocabulary import Acquisition, Decision, Kind

SCORE_KEYS = frozenset("0123456789.,-")
EXPONENT_KEYS = frozenset("e+")  # only within a score
RESULT_KEYS = frozenset("mnfw")
SCAN_GAP = 150_000  # microseconds; a scanner's keys come closer than this, and a correction's not
UNDONE = {
    "start": "The attempt is cancelled.",
    "result": "Undone. Give the right result, or undo again to drop the attempt.",
    "ending": "The ending is undone.",
    "step": "Back to the schedule.",
    "subject": "Back to the crew. Nothing that is stored has changed.",
    "leaving": "Back to the last subject. Nothing that is stored has changed.",
}


class KeyHandler(DriverDialogues):
    def __init__(self, session: OperatorSession, *, blind: bool = False) -> None:
        super().__init__(session)
        self.blind = blind
        self.show_totals = not blind
        self.score = ""
        self._offered = False  # whether the score is an undone attempt's, which typing replaces
        self._ignoring_until = 0
        self.offer_interrupted()

    def press(self, key: str, character: str | None = None) -> None:
        """`character` is what the key types, if anything."""
        try:
            if key == "ctrl+t":
                self._toggle_totals()
            elif key == "ctrl+n" and not isinstance(self.prompt, TextPrompt):
                self.ask_note()
            elif isinstance(self.prompt, Picker):
                self._in_picker(self.prompt, key, character)
            elif isinstance(self.prompt, Menu):
                self._in_menu(self.prompt, key, character)
            elif isinstance(self.prompt, TextPrompt):
                self._in_question(self.prompt, key, character)
            else:
                self._at_desk(key, character)
        except BiotrialError as error:
            self.alarm(str(error))
        self.follow_driver()

    def paste(self, text: str) -> None:
        """Pasted text is a pseudonym or an answer, and never a run of commands."""
        is_busy = self.session.transaction or self.driven.is_active
        if isinstance(self.prompt, Menu) or (is_busy and not self.prompt):
            self.alarm("Nothing can be pasted here.")
            return
        typed = " ".join(text.split()) if isinstance(self.prompt, TextPrompt) else text.strip()
        self.press("paste", "".join(filter(str.isprintable, typed)))
        if text.endswith(("\r", "\n")) and isinstance(self.prompt, Picker):
            self.press("enter")

    def tick(self) -> None:
        if gone := self.session.drop_withdrawn():
            self.prompt = None
            self.alarm(f"{gone} has withdrawn, so that was not logged. Pick the next subject.")
            try:
                self.driven.remove_withdrawn(gone)
            except BiotrialError as error:
                self.alarm(f"{gone} has withdrawn, but may still have a reference here: {error}.")
        self.follow_driver()
        # Not under an open question, which may be about to end it otherwise.
        if not (self.modal or self.driven.is_active) and (transaction := self.session.expire()):
            self.tell_ending(transaction)

    def _toggle_totals(self) -> None:
        if self.blind:
            raise BiotrialError("This console is blind: it shows no totals.")
        self.show_totals = not self.show_totals

    def _at_desk(self, key: str, character: str | None) -> None:
        session = self.session
        if self.driven.is_active:
            self._while_driven(key, character)
        elif key == "ctrl+z":
            self._undo()
        elif key == "ctrl+e" and session.step:
            self.ask_characteristic()
        elif session.transaction and self._is_stray(character):
            return
        elif key == "escape":
            self.ask_ending() if session.transaction else session.dismiss()
        elif session.running:
            self._in_attempt(key, (character or "").lower())
        elif key in ("space", "ctrl+l"):
            self._start(timed=key == "space")
        elif session.transaction:
            self._refuse("Space starts the next attempt; Esc ends the transaction.", character)
        elif key == "ctrl+a":
            self.add_volunteer()
        elif key == "ctrl+f":
            self.ask_factors()
        elif key == "tab" and session.person:
            self.ask_step()
        elif character or key in ("up", "down"):
            self.prompt = picker = Picker("Who is next?")
            self._search(picker)
            self._in_picker(picker, key, character)

    def _while_driven(self, key: str, character: str | None) -> None:
        if key not in ("escape", "ctrl+z"):
            if not self._is_stray(character):
                self._refuse("The device gives the results. Esc or Ctrl+Z stops it.", character)
        elif not self.stop_driver():
            self.bell = True
        elif key == "escape" and self.session.transaction:
            self.ask_ending()
        else:
            self.tell(UNDONE["start"])

    def _undo(self) -> None:
        latest, what = self.session.turn.latest, self.session.undo()
        self.tell(UNDONE[what])
        if latest and what == "result" and self.driven.is_due:
            self.undo_driven_result(latest)
        running = self.session.running
        score = running.undone.result.score if running and running.undone else None
        self.score = "" if score is None else repr(score).removesuffix(".0")
        self._offered = True

    def _start(self, *, timed: bool) -> None:
        if ended := self.session.expire():  # before the next tick could
            self.tell_ending(ended)
            return
        if not self.session.step:
            raise BiotrialError("Nothing was started. First type or scan a pseudonym.")
        self.driven.start() if self.driven.is_due else self.session.start(timed=timed)
        self.score = ""
        self.tell("")

    def _is_stray(self, character: str | None) -> bool:
        """Whether a key is the rest of a badge that was scanned in mid-transaction."""
        now = self.session.clock.now()
        stray = bool(character) and 0 < self._ignoring_until - now <= SCAN_GAP
        if stray:
            self._ignoring_until = now + SCAN_GAP
        return stray

    def _refuse(self, message: str, character: str | None) -> None:
        if character and character.strip() and character.lower() not in RESULT_KEYS:
            self._ignoring_until = self.session.clock.now() + SCAN_GAP
        raise BiotrialError(message)

    def _in_attempt(self, key: str, letter: str) -> None:
        assert self.session.step
        step = self.session.step
        if letter in SCORE_KEYS or (self.score and (key == "backspace" or letter in EXPONENT_KEYS)):
            self.session.stop_clock()
            kept = "" if self._offered and letter in SCORE_KEYS else self.score
            self.score, self._offered = edited(kept, key, letter)[:24], False
        elif letter == "f" or (letter == "n" and step.kind == Kind.ENROL):
            self._record(AttemptResult(acquisition=Acquisition.FAILED))
        elif letter == "m" and step.kind == Kind.ENROL:
            self._record(AttemptResult(acquisition=Acquisition.ACQUIRED))
        elif step.kind == Kind.IDENTIFY and letter in ("m", "n", "w"):
            self._end_search(letter, step.subject if step.is_mated else None)
        elif letter in ("m", "n"):
            decision = Decision.MATCH if letter == "m" else Decision.NON_MATCH
            self._record(AttemptResult(decision=decision, score=self._number()))
        else:
            self._refuse("An attempt is running: end it with M, N or F.", letter)

    def _end_search(self, letter: str, mate: str | None) -> None:
        def returned(score: float | None, typed: str) -> None:
            known = self.session.progress.find(typed) if typed.strip() else []
            who = known[0] if len(known) == 1 and _is_meant(typed, known[0]) else typed.strip()
            self._record(
                AttemptResult(decision=Decision.MATCH, score=score, candidates=[(who, score)])
            )

        score = self._number()
        if letter == "n":
            self._record(AttemptResult(decision=Decision.NON_MATCH, score=score, candidates=[]))
        elif letter == "m" and mate:
            returned(score, mate)
        else:
            self.session.stop_clock()
            detail = "Type their pseudonym, or leave it empty if you do not know it."
            self.prompt = TextPrompt("Who was returned?", partial(returned, score), detail=detail)

    def _number(self) -> float | None:
        try:
            number = float(self.score.replace(",", ".")) if self.score else None
        except ValueError:
            number = math.nan
        if number is not None and not math.isfinite(number):
            typed, self.score = self.score, ""
            raise BiotrialError(f"{quote(typed)} is not a number. Type the score again, or none.")
        return number

    def _record(self, result: AttemptResult) -> None:
        """First ask for what the plan wants beside the result. Esc goes back to the attempt."""
        session, capture = self.session, self.session.capture
        result = result if result.failed else replace(result, acquisition=Acquisition.ACQUIRED)

        def ask_detector() -> None:
            if not capture.attack_detector:
                self._store(result)
                return
            options = [(d.word, partial(self._store, result, d.word)) for d in PadDecision]
            options.append(("(I did not see)", partial(self._store, result)))
            session.stop_clock()
            self.prompt = Menu("What did the attack detector say?", options)

        def named(sample: str) -> None:
            question.typed = ""  # so that the next scan replaces one that is refused
            session.name_sample(sample.strip() or session.sample or "")
            ask_detector()

        if capture.sample_ids == "typed" and not result.failed:
            session.stop_clock()
            default = f"keeps {session.sample}" if session.sample else "logs none"
            detail = f"Type or scan it. Enter alone {default}."
            self.prompt = question = TextPrompt("The sample's id", named, detail=detail)
        else:
            ask_detector()

    def _store(self, result: AttemptResult, pad_decision: str | None = None) -> None:
        before = self.session.due
        transaction = self.session.record(result, pad_decision)
        self.score = ""
        entry, result = transaction.entry, transaction.attempts[-1].result
        words = self.tell_result(transaction)
        self.bell |= self.session.due != before
        scored = AttemptResult(score=result.score, modality=result.modality)
        by_score, told = (each.matched(entry.kind, entry.policy) for each in (scored, result))
        if result.score is not None and by_score not in (None, told):
            self.alarm(
                f"{words}But {result.score:g} is on the other side of the threshold, "
                f"{entry.policy.scale(result.modality).threshold:g}. Ctrl+Z undoes it."
            )
        if result.failed:
            self.ask_reason()

    def _in_menu(self, menu: Menu, key: str, character: str | None) -> None:
        chosen = menu.cursor if key == "enter" else None
        if character:
            menu.cursor = None
        if self._is_stray(character):
            return
        if character and character in menu.DIGITS[: len(menu.options)]:
            chosen = int(character) - 1
        if chosen is not None and character and menu.alarming:
            # Enter confirms, so that a numeric badge scanned twice gives nobody's consent.
            menu.cursor, self._ignoring_until = chosen, self.session.clock.now() + SCAN_GAP
        elif chosen is not None:
            self._ignoring_until = 0
            self.prompt = None
            menu.options[chosen][1]()
        elif key in ("up", "down"):
            menu.cursor = moved(menu.cursor, key, len(menu.options))
        elif key == "escape" or (menu.optional and key == "enter"):
            self.prompt = None
            menu.on_escape()
        elif menu.optional and not (character or "").isdigit():
            self.prompt = None
            self._at_desk(key, character)
        else:
            self._refuse("Choose by number, or press Esc.", character)

    def _in_question(self, question: TextPrompt, key: str, character: str | None) -> None:
        if key == "escape":
            self.prompt = None
            question.on_escape()
        elif key in ("enter", "tab"):  # scanners end with either
            self.prompt = None
            try:
                question.on_answer(question.typed)
            except BiotrialError:
                self.prompt = question
                raise
        else:
            question.typed = edited(question.typed, key, character)

    def _in_picker(self, picker: Picker, key: str, character: str | None) -> None:
        # A result key pressed twice opens the picker, and must not swallow the next attempt.
        slipped = self.session.step and picker.typed and {*picker.typed.lower()} <= RESULT_KEYS
        if key in ("escape", "ctrl+a") or (slipped and key in ("space", "ctrl+z", "ctrl+l")):
            self.prompt = None
            if key != "escape":
                self._at_desk(key, character)
        elif key in ("up", "down"):
            picker.cursor = moved(picker.cursor, key, len(picker.found))
        elif key in ("enter", "tab"):  # scanners end with either
            self._take(picker)
        else:
            picker.typed = edited(picker.typed, key, character)
            self._search(picker)
            if self.session.step and picker.typed.lower() in RESULT_KEYS:
                self.alarm("Nothing was recorded: Space starts an attempt first.")
            elif key == "space":
                self.alarm("Nothing was started. Enter picks the subject, and Esc goes back.")
            else:
                self.tell("")

    def _search(self, picker: Picker) -> None:
        picker.found, picker.cursor = self.session.progress.find(picker.typed), None

    def _take(self, picker: Picker) -> None:
        found, typed = picker.found, picker.typed
        if picker.cursor is None and not (len(found) == 1 and _is_meant(typed, found[0])):
            if found:
                picker.cursor = 0
                raise BiotrialError("That is not a whole pseudonym. Enter takes the one marked.")
            # Whoever was here before has gone, and must not get the newcomer's attempts.
            self.prompt = None
            self.session.dismiss()
            raise BiotrialError(
                f"No pseudonym matches {quote(typed)}. Try again; Ctrl+A adds a volunteer."
            )
        self.prompt = None
        self.pick(found[picker.cursor or 0])


def _is_meant(typed: str, pseudonym: str) -> bool:
    """A part of a generated pseudonym will do, but S1 is not S10."""
    return fold(typed) == fold(pseudonym) or (is_generated(pseudonym) and len(fold(typed)) >= 4)
