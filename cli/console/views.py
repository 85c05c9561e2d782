"""What each part of the screen shows. Users' text goes in as `Text`, never as markup."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.text import Text

from biotrial.api.sessions import (
    OperatorSession,
    Step,
    StepTransaction,
    characteristic_name,
    task_names,
)
from biotrial.cli.console.dialogues import result_words
from biotrial.cli.console.keys import KeyHandler
from biotrial.cli.console.prompts import Menu, Picker, Prompt, TextPrompt
from biotrial.cli.terminal import harmless
from biotrial.schema.errors import plural
from biotrial.schema.vocabulary import MICROSECONDS, Kind

GOOD, BAD, WARY, KEY, FAINT = "#5fd787", "#ff8787", "#ffd75f", "bold #87d7ff", "#a8a8a8"
SIDE, FRAME = 30, 4  # columns: of the side panel, and of the border and padding of either
MOST_CONDITION_ROWS = 5


def line(*parts: str | tuple[str, str]) -> Text:
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((harmless(text).replace("\n", " "), style) for text, style in pairs))


def lines(*rows: Text) -> Text:
    return Text("\n").join(rows)


def main(keys: KeyHandler, height: int, width: int = 80) -> tuple[Text, Text]:
    """The title and the content of the large panel."""
    session = keys.session
    if prompt := keys.modal:
        return line((prompt.title, "bold")), _prompt(session, prompt, height, width - FRAME)
    if not session.person:
        return line(("Who is next?", "bold")), _welcome(keys)
    visits = session.progress.plan.schedule.visits
    visit = f" · visit {session.visit} of {visits}" if visits > 1 else ""
    content = _step(session, session.step) if session.step else _nothing_due(session)
    if transaction := session.turn.latest:
        content.append(line())
        if transaction.entry.finished:
            content.append(line((f"Before: {transaction.step.title.lower()}", FAINT)))
        inside = width - SIDE - FRAME
        room = height - sum(len(_wrapped(row.plain, inside)) for row in content)
        for row in list(_attempts(transaction))[-max(room, 1) :]:
            row.truncate(inside, overflow="ellipsis")  # or the latest would be pushed out of sight
            content.append(row)
    return line((session.person.pseudonym, "bold"), visit), lines(*content)


def _welcome(keys: KeyHandler) -> Text:
    session = keys.session
    if not session.progress.subjects:
        return lines(
            line(), line("The crew is empty."), line(("Ctrl+A", KEY), " adds a volunteer.")
        )
    how = [
        line("Then, for each attempt:"),
        line(("  Space", KEY), "  as they begin"),
        line(("  M N F", KEY), "  match, non-match or failed to acquire"),
    ]
    if all(
        map(keys.driven.drives, [session.device] if session.device else session.progress.devices)
    ):
        how = [
            line("Then ", ("Space", KEY), " starts each transaction. The device gives the results.")
        ]
    return lines(
        line(),
        line(("Scan a badge, or type part of a pseudonym.", "bold")),
        line(),
        *how,
        line(),
        line(("If the bell sounds, look at the screen.", FAINT)),
    )


def _step(session: OperatorSession, step: Step) -> list[Text]:
    count = f"{step.number} of {step.of}" if step.number else "extra"
    if step.kind == Kind.ENROL and step.number:
        count = f"try {count}" if step.number > 1 else ""
    unusual = step.kind != Kind.ENROL and (step.attack or not step.is_mated)
    step = replace(step, modality=None, instance=None)  # which may change with each attempt
    rows = [
        line(("At ", FAINT), (step.device, "bold")) if step.device else line(),
        line((step.title.upper(), "bold"), (f"  {count}", FAINT)),
        line((step.instruction, f"bold {WARY}" if unusual else "")),
    ]
    if due := characteristic_name(*session.due):
        rows.append(line(("Use the ", FAINT), (due, "bold reverse")))
    return rows + [line((f"! {warning}", f"bold {BAD}")) for warning in session.warnings]


def _attempts(transaction: StepTransaction) -> Iterator[Text]:
    entry = transaction.entry
    for number, attempt in enumerate(transaction.attempts, 1):
        result = attempt.result
        colour = (
            WARY if result.failed else GOOD if result.matched(entry.kind, entry.policy) else BAD
        )
        timed = attempt.started and attempt.ended and attempt.ended - attempt.started
        yield line(
            (f"{number:>2}  ", FAINT),
            (result_words(result, entry.kind, transaction.step.subject), colour),
            "" if result.score is None else f"  {result.score:g}",
            (f"  {timed / MICROSECONDS:.1f} s" if timed else "", FAINT),
            (f"  {attempt.reason or ''}", FAINT),
        )
        used = characteristic_name(result.modality, result.instance)
        if details := " · ".join(filter(None, (used, attempt.sample, attempt.pad_decision))):
            yield line((f"    {details}", FAINT))


def _nothing_due(session: OperatorSession) -> list[Text]:
    assert session.person
    progress, subject = session.progress, session.person.pseudonym
    left, visits = progress.left_in_visit(subject, session.visit), progress.plan.schedule.visits
    elsewhere = progress.next_step(subject, visit=session.visit)
    if elsewhere:
        news = [f"Done here. Send them to {elsewhere.device}."]
    elif left.any():
        news = ["Done for now.", "Non-mated transactions wait for others to enrol."]
    elif progress.left_in_visit(subject, visits).any():
        news = [
            f"Visit {session.visit} is complete.",
            f"They come back for visit {session.visit + 1}.",
        ]
    else:
        news = ["They have finished the trial."]
    failed = (f"Failed to enrol{d and f' on {d}'}." for d in progress.failed_devices(subject))
    return [line(), line((news[0], f"bold {GOOD}")), *map(line, (*news[1:], *failed))]


def _prompt(session: OperatorSession, prompt: Prompt, height: int, width: int) -> Text:
    top = [line((prompt.detail, FAINT)), line()] if prompt.detail else [line()]
    if isinstance(prompt, Menu):
        return lines(*top, *_options(prompt, height - len(top) - 1, width))
    assert isinstance(prompt, TextPrompt | Picker)
    typing = line(("> ", KEY), (prompt.typed, "bold"), (" ", "reverse"))
    if isinstance(prompt, TextPrompt):
        return lines(*top, typing)
    rows = [
        line(
            (f" {prompt.found[at]:<14}", "reverse" if at == prompt.cursor else ""),
            (f"  {_state(session, prompt.found[at])}", FAINT),
        )
        for at in _window(len(prompt.found), prompt.cursor, height - 2)
    ]
    return lines(typing, line(), *(rows or [line(("Nobody matches.", FAINT))]))


def _state(session: OperatorSession, subject: str) -> str:
    progress = session.progress
    if progress.member(subject).consent is False:
        return "refused consent"
    if not len(progress.completed(subject)):
        return "not started"
    left = int(progress.left_in_visit(subject, progress.plan.schedule.visits).sum())
    return f"{left:,} to do" if left else "finished"


def _options(menu: Menu, height: int, width: int) -> list[Text]:
    """A long option goes on in further rows, and the list scrolls to keep the marked one whole."""
    rows: list[Text] = []
    marked = None
    for at, (label, _) in enumerate(menu.options):
        for place, part in enumerate(_wrapped(label, width - 2)):
            digit = "" if place else menu.DIGITS[at : at + 1]
            rows.append(line((f"{digit:1} ", KEY), (part, "reverse" if at == menu.cursor else "")))
        marked = len(rows) - 1 if at == menu.cursor else marked
    shown = _window(len(rows), marked, height)
    return rows[shown.start : shown.stop] + [line(("  ↓ more", FAINT))] * (shown.stop < len(rows))


def _wrapped(text: str, width: int, most: int | None = None) -> list[str]:
    return textwrap.wrap(text, max(width, 10), max_lines=most, placeholder="…") or [""]


def _window(length: int, cursor: int | None, height: int) -> range:
    start = max((cursor or 0) - max(height, 1) + 1, 0)
    return range(start, min(start + max(height, 1), length))


def side(keys: KeyHandler, height: int) -> tuple[Text, Text] | None:
    session = keys.session
    if menu := keys.aside:
        return line((menu.title, "bold")), lines(*_options(menu, height - 1, SIDE - FRAME))
    if keys.modal or not session.person:
        return None
    progress, subject, rows = session.progress, session.person.pseudonym, []
    left, tasks = progress.left_in_visit(subject, session.visit), task_names(progress.plan)
    for name in progress.device_order(subject, session.visit):
        counts = left[progress.devices.index(name)].tolist()
        here = session.step is not None and session.step.device == name
        owed = [line(f"{n:>4} {tasks[task]}") for task, n in enumerate(counts) if n]
        # With many devices, only the present one has room for its detail.
        brief = not owed or (not here and len(progress.devices) > 2)
        tail = (f"  {sum(counts)}", FAINT) if owed else ("  done", GOOD)
        if name or brief:
            rows.append(line((name, "bold" if here else FAINT), tail if brief else ""))
        rows += [] if brief else owed
    return line("Left in this visit"), lines(*rows)


def banner(keys: KeyHandler) -> tuple[str, Text]:
    """A mood, whose colour can be seen from the corner of an eye, and the banner's text."""
    session = keys.session
    transaction, running, left = session.transaction, session.running, session.seconds_left()
    if prompt := keys.modal:
        todo = "Choose by number" if isinstance(prompt, Menu) else "Type, then press Enter"
        return (
            ("alarm", line(f"{todo}, then press Enter"))
            if prompt.alarming
            else ("asking", line(todo))
        )
    if not session.step:
        return "asking", line("Type or scan the next pseudonym")
    policy = transaction.entry.policy if transaction else None
    policy = policy or session.progress.plan.policy_for(session.step.device, session.step.kind)
    number = (transaction.state.used if transaction else 0) + 1
    attempt = f"attempt {number}{f' of {policy.max_attempts}' if policy.max_attempts else ''}"
    sample = f"sample {session.sample}" if running and session.sample else ""
    about = "   ".join(
        filter(None, (characteristic_name(*session.due).upper(), sample, keys.driven.prompt))
    )
    below = [line(about)] * bool(about)
    limit = "" if left is None else f"   {left:.0f} s left" if left > 0 else "   TIME IS UP"
    if keys.driven.is_active and not running:
        return "asking", line(f"Wait: the device is getting ready{limit}")
    if not running:
        settled = transaction and transaction.state.outcome is not None
        word = "TAKE EVERY ATTEMPT" if settled else "AGAIN" if transaction else "READY"
        text = line(f"{word}   Space starts {attempt}{limit}")
        return "again" if transaction else "ready", lines(text, *below)
    time = "not timed"
    if running.started:
        time = f"{((running.ended or session.clock.now()) - running.started) / MICROSECONDS:.1f} s"
    score = f"   score {keys.score}" if keys.score else ""
    mood = "alarm" if left is not None and left <= 0 else "running"
    return mood, lines(line(f"{attempt.upper()}   {time}{score}{limit}"), *below)


def saving(session: OperatorSession, *, slow: bool) -> Text:
    """It says "saved" only when all that the operator has entered is on disk."""
    outbox = session.outbox
    waiting = len(outbox.waiting)
    if outbox.refused:
        return line((f" {len(outbox.refused)} NOT SAVED ", "bold #ffffff on #af0000"))
    if waiting and (slow or outbox.trouble):
        return line((f" {plural(waiting, 'record')} NOT SAVED YET ", f"bold #000000 on {WARY}"))
    return line(("saving… ", FAINT)) if waiting else line(("✓ all saved ", GOOD))


def message(keys: KeyHandler, *, slow: bool) -> Text:
    outbox = keys.session.outbox
    rows = [line((keys.message, f"bold {WARY}" if keys.alarmed else "bold"))] * bool(keys.message)
    if outbox.refused:
        rows.append(line((f"Not saved: {outbox.refused[-1][1]}", BAD)))
    elif outbox.trouble:
        rows.append(line((f"{outbox.trouble}. Keep this console open: it will try again.", BAD)))
    elif slow:
        rows.append(
            line(("Another program is writing. Carry on, and keep this console open.", WARY))
        )
    return lines(*rows)


def totals(keys: KeyHandler) -> Text:
    session = keys.session
    if not keys.show_totals:
        return line((f"{plural(len(session.finished), 'transaction')} here; results hidden", FAINT))
    counts = (f"{name} {errors}/{trials}" for name, (errors, trials) in session.totals().items())
    return line((" · ".join(counts) or "No transactions at this console yet", FAINT))


def title(session: OperatorSession) -> Text:
    return line((" " + (session.progress.plan.name or session.database.path.name), "bold"))


def conditions(session: OperatorSession, width: int) -> list[Text]:
    """In rows of their own, since they are stored with every attempt and must be seen whole."""
    levels = " · ".join(f"{name}: {level}" for name, level in session.factors.items())
    rows = _wrapped(levels, width - 2, MOST_CONDITION_ROWS)
    return [line(f" {row}") for row in rows if row]


def hints(keys: KeyHandler) -> Text:
    session, prompt = keys.session, keys.prompt
    always = ["Ctrl+Z undo", "Ctrl+N note", *["Ctrl+T totals"] * (not keys.blind), "Ctrl+Q quit"]
    always[:0] = ["Ctrl+E switch"] * (len(session.choices) > 1)
    if keys.aside:
        return lines(_hints(["1-9 reason", "Space next attempt", "Esc no reason"]), _hints(always))
    if isinstance(prompt, Menu):
        digits = f"1-{min(len(prompt.options), 9)}".replace("1-1", "1")
        return _hints([f"{digits} choose", f"Esc {prompt.escape}"])
    if isinstance(prompt, Picker):
        return _hints(["Enter pick", "↑↓ move", "Ctrl+A new volunteer", "Esc back"])
    if prompt:
        return _hints(["Enter done", "Esc back"])
    if keys.driven.is_active:
        return _hints(["Esc stop and end", "Ctrl+Z stop", "Ctrl+N note", "Ctrl+Q quit"])
    start = ["Space start", *["Ctrl+L missed the start"] * (not keys.driven.is_due)]
    if session.running and session.step:
        first = {
            Kind.ENROL: ["M enrolled", "F failed"],
            Kind.IDENTIFY: [
                "M right person",
                "W wrong person",
                "N nobody",
                "F failed",
                "0-9 score",
            ],
        }.get(session.step.kind, ["M match", "N non-match", "F failed to acquire", "0-9 score"])
        first.append("Esc end")
    elif session.transaction:
        first = [*start, "Esc end the transaction"]
    else:
        first = start * bool(session.step)
        first += ["Tab other step"] * bool(session.person)
        first += ["↓ list the crew"] * (not session.step) + ["Ctrl+A new volunteer"]
        always[-1:-1] = ["Ctrl+F conditions"] * bool(session.progress.plan.factors)
        if len(always) > 5:  # which is all that 80 columns hold
            always.remove("Ctrl+T totals")
    return lines(_hints(first), _hints(always))


def _hints(hints: Sequence[str]) -> Text:
    pairs = (hint.partition(" ") for hint in hints)
    return Text("  ").join(line((key, KEY), f" {what}") for key, _, what in pairs)
