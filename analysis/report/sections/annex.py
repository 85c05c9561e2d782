"""The annex: whatever departed from the plan, was changed or was left out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from biotrial.analysis.audit import LateRevision
from biotrial.analysis.findings import Finding
from biotrial.analysis.plan_changes import NOT_SET, SettingChange
from biotrial.analysis.report import cells
from biotrial.analysis.report.corrections import Reason, errors_removed
from biotrial.analysis.report.document import Block, Bullets, Cell, Heading, Paragraph, Side, Table
from biotrial.analysis.report.sections import changes, removals
from biotrial.analysis.report.study import Study
from biotrial.schema.clock import to_instant
from biotrial.schema.errors import plural
from biotrial.schema.trail import DiaryLine

TITLE = "Deviations and changes"
PARTLY_EXCLUDED = (
    "A transaction counts here even if only some of its attempts were excluded. Unless its outcome "
    "is recorded, it is then judged by the rest, and is “abandoned” if they failed with attempts "
    "to spare."
)
REASONS_LISTED = 30  # of those that are withheld; the rest are added up
DAYS_LISTED = 40  # a longer diary is counted by month
ELSEWHERE = "other devices"


def annex(study: Study) -> Iterator[Block]:
    parts = {
        "Changes of plan": (_plan(study), "no change of plan after collection began"),
        "Deviations": (_deviations(study), "no deviation"),
        "Exclusions": (_exclusions(study), "no exclusion"),
        "Corrections": (_amendments(study), "no correction to a result"),
        "Notes on the files read": (_reading(study), ""),
        "The diary": (_diary(study), "no diary entry"),
    }
    found = {title: [*blocks] for title, (blocks, _) in parts.items()}
    if not study.dataset.trail.stored:
        parts = {"Deviations": parts["Deviations"]}
    elif not study.dataset.trail.plans:
        del parts["Changes of plan"]
    said = ["This annex lists whatever departed from the plan, was changed or was left out."]
    said += filter(None, [_scope(study)])
    if none := [words for title, (_, words) in parts.items() if words and not found[title]]:
        said.append(f"The records show {cells.joined(none)}.")
    yield Paragraph(" ".join(said))
    for title, blocks in found.items():
        yield from [Heading(title), *blocks] if blocks else ()


def _scope(study: Study) -> str:
    if not study.dataset.trail.stored:
        return (
            "This report was made from a log, which does not tell whether its plan was changed or "
            "its records were corrected beforehand."
        )
    said = "" if study.dataset.trail.plans else "No plan is stored with the records. "
    if study.covers_a_part:
        said += "Changes and exclusions are those of all the records, not only of those analysed."
    return said.strip()


def _plan(study: Study) -> Iterator[Block]:
    audit = study.analysis.audit
    if not audit.revisions:
        return
    said = []
    if began := audit.collection_began:
        said.append(f"The records show that collection began on {changes.day(began, study.clock)}.")
    if any(each.first for each in audit.revisions):
        said.append("No plan was stored before collection began.")
    if not all(each.certain for each in audit.revisions):
        said.append("Some records bear no date, so every change is listed, however early.")
    yield from [Paragraph(" ".join(said))] if said else ()
    rows = [row for each in audit.revisions for row in _revision(study, each)]
    yield Table("Changes of plan", ["When and why", "Setting", "Before", "After"], rows, left=4)
    yield from changes.verdict_table(study.analysis)


def _revision(study: Study, revision: LateRevision) -> Iterator[list[Cell]]:
    when, listed = Cell(changes.FOR_THIS_REPORT.capitalize()), revision.changes
    if revision.recorded:
        why = study.public_text(revision.why or "") or "No reason was given."
        signed = f" ({revision.who})" if revision.who and study.options.identifiers else ""
        when = Cell(changes.day(revision.recorded, study.clock), why + signed)
    if revision.first:
        yield [when, Cell("The whole plan"), Cell("none"), Cell("first stored")]
        when, listed = Cell(""), [each for each in listed if each.decisive]
    for change in filter(lambda change: _concerns(study, change), listed):
        values = (change.old, change.new)
        texts = values if change.decisive else map(study.public_text, values)
        name = Cell(change.name, tone="strong" if change.decisive else "plain")
        yield [when, name, *map(Cell, texts)]
        when = Cell("")


def _concerns(study: Study, change: SettingChange) -> bool:
    """Not a default that came with a new device, nor a device or site outside a site's report."""
    table, _, rest = change.setting.partition(".")
    if table == "devices" and (change.old, change.new) == (NOT_SET, "no"):
        return False
    if not (done := study.operations) or table not in ("devices", "sites"):
        return True
    if len(study.selected.attempts) == len(study.source.attempts):
        return True
    return any(f"{rest}.".startswith(f"{name}.") for name in getattr(done, table))


def _deviations(study: Study) -> Iterator[Block]:
    if study.deviations:
        yield Bullets([_sentence(each) for each in study.deviations])


def _sentence(finding: Finding) -> str:
    """Most findings are a count and its description."""
    if not finding.examples or not finding.message[0].isdigit():
        return f"{finding.message}."
    return f"There {changes.was(finding.count)} {finding.message}."


def _exclusions(study: Study) -> Iterator[Block]:
    found = study.corrections
    if found.exclusions:
        rows = [
            [*_about(study, name, some), *_counts(some, attempts=True), _effect(some)]
            for name, some in _named(study, found.exclusions)
        ]
        headings = ["Reason", "Excluded on", "Transactions", "Attempts", "Effect on errors"]
        notes = [] if found.whole else [PARTLY_EXCLUDED]
        notes += _notes(study, found.exclusions)
        sides: Sequence[Side] = ("left", "left", "right", "right", "left")
        yield Table("Exclusions, by reason", headings, rows, 5, [" ".join(notes)], aligned=sides)
    if found.reinstated:
        yield Paragraph(
            f"{changes.were(found.reinstated, 'transaction')} excluded and later reinstated."
        )


def _amendments(study: Study) -> Iterator[Block]:
    if found := study.corrections.amendments:
        rows = [
            [*_about(study, name, some), _fields(some), *_counts(some), _effect(some)]
            for name, some in _named(study, found)
        ]
        headings = ["Reason", "Corrected on", "Changed", "Transactions", "Effect on errors"]
        sides: Sequence[Side] = ("left", "left", "left", "right", "left")
        yield Table(
            "Corrections, by reason",
            headings,
            rows,
            5,
            [" ".join(_notes(study, found))],
            aligned=sides,
        )


def _is_quoted(study: Study, reason: Reason) -> bool:
    """What was said of many people alike is about none of them."""
    if study.options.identifiers:
        return True
    general = reason.people >= max(study.options.min_group, 2)
    return general and study.public_text(reason.text) == reason.text


def _named(study: Study, reasons: Sequence[Reason]) -> Iterator[tuple[Cell, Sequence[Reason]]]:
    withheld: list[Reason] = []
    for each in reasons:
        if _is_quoted(study, each):
            yield Cell(each.text, cells.joined(each.signers) * study.options.identifiers), [each]
            continue
        withheld.append(each)
        if len(withheld) <= REASONS_LISTED:
            yield Cell(f"Reason {len(withheld)}, withheld", "for privacy", tone="muted"), [each]
    if rest := withheld[REASONS_LISTED:]:
        yield Cell(f"{plural(len(rest), 'more reason')}, withheld", tone="muted"), rest


def _notes(study: Study, reasons: Sequence[Reason]) -> list[str]:
    notes = ["The effect is on the results logged at the time, under the policy then in use."]
    if study.source.several_matchers:
        notes.append("A transaction counts once here, and its errors once for each matcher.")
    if study.analysis.truth:
        notes.append("Scans are not used here, so a false accept that only a scan shows is missed.")
    if not all(_is_quoted(study, each) for each in reasons):
        notes.append(
            "“Withheld” means that a reason was recorded but is not printed, because it could "
            "identify someone: it holds a name, or was given for fewer than "
            f"{max(study.options.min_group, 2)} people. The trial's history has it in full."
        )
    return notes


def _about(study: Study, name: Cell, reasons: Sequence[Reason]) -> list[Cell]:
    ends = min(each.first for each in reasons), max(each.last for each in reasons)
    devices = _devices(study, (device for each in reasons for device in each.devices))
    return [name, Cell(cells.days_text(*map(study.clock.moment, ends)), devices)]


def _devices(study: Study, names: Iterable[str]) -> str:
    """A report on one site does not name another's devices."""
    chosen = (
        {*study.device_names} if len(study.selected.attempts) < len(study.source.attempts) else None
    )
    shown = {name if chosen is None or name in chosen else ELSEWHERE for name in names if name}
    return cells.joined(sorted(shown), 4)


def _counts(reasons: Sequence[Reason], *, attempts: bool = False) -> list[Cell]:
    numbers = sum(each.transactions for each in reasons), sum(each.attempts for each in reasons)
    return [*map(cells.count, numbers[: 1 + attempts])]


def _fields(reasons: Sequence[Reason]) -> Cell:
    names = sorted({name.replace("_", " ") for each in reasons for name in each.fields})
    return Cell(cells.joined(names))


def _effect(reasons: Sequence[Reason]) -> Cell:
    fewer = errors_removed(reasons)
    if not fewer:
        return Cell("None", tone="muted")
    text = removals.errors_text(fewer)
    return Cell(text[0].upper() + text[1:], tone="bad" if max(fewer.values()) > 0 else "plain")


def _reading(study: Study) -> Iterator[Block]:
    if notes := study.analysis.audit.reading_notes:
        yield Paragraph(
            "These cover all the files that were read. An event that is in two overlapping files "
            "may count twice here, though it counts once in the figures."
        )
        yield Bullets([note.message for note in notes])


def _diary(study: Study) -> Iterator[Block]:
    entries: Sequence[DiaryLine] = study.dataset.trail.audit_records.diary
    if done := study.operations:
        start, end = to_instant(done.start), to_instant(done.end)
        whole = len(study.dataset.attempts) == len(study.selected.attempts)
        entries = [each for each in entries if whole or start <= each.happened < end]
    if len(study.selected.attempts) < len(study.source.attempts):
        entries = [each for each in entries if each.device in (None, *study.device_names)]
    if not entries:
        return
    if study.options.identifiers:
        rows = [_entry(study, each) for each in entries]
        yield Table("Diary entries", ["When", "About", "Entry"], rows, left=3)
        return
    days = [cells.day_text(study.clock.moment(each.happened)) for each in entries]
    if len({*days}) > DAYS_LISTED:
        days = [text.partition(" ")[2] for text in days]
    tally = Counter(zip(days, map(_subject_matter, entries), strict=True))
    rows = [[Cell(when), Cell(about), cells.count(n)] for (when, about), n in tally.items()]
    notes = ["The entries are free text that could name a person, so they are only counted."]
    yield Table("Diary entries", ["When", "About", "Entries"], rows, left=2, notes=notes)


def _subject_matter(entry: DiaryLine) -> str:
    if entry.transaction:
        return "A transaction" + (f" on {entry.device}" if entry.device else "")
    return entry.device or "The site"


def _entry(study: Study, entry: DiaryLine) -> list[Cell]:
    moment = study.clock.moment(entry.happened)
    return [
        Cell(cells.day_text(moment), f"{moment:%H:%M}"),
        Cell(_subject_matter(entry), entry.transaction or ""),
        Cell(entry.text, entry.who),
    ]
