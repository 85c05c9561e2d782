"""What the first page and the terminal say of changes to the plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from biotrial.analysis.audit import NO_REPLAY, Audit, LateRevision
from biotrial.analysis.measures.table import measure_at
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.plan_changes import SettingChange, in_a_sentence
from biotrial.analysis.report import cells
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table
from biotrial.analysis.report.sections.requirements import ASKED, TONES, limit_and_word
from biotrial.analysis.requirements import Verdict
from biotrial.analysis.results import Analysis
from biotrial.schema.errors import plural
from biotrial.schema.remarks import ROUTINE

if TYPE_CHECKING:  # the terminal needs no study
    from biotrial.analysis.report.study import Study

SHOWN = 3  # changes, and verdicts; the annex has them all
NONE, UNKNOWN = Cell("None", tone="muted"), Cell("Unknown", tone="unsure")
FOR_THIS_REPORT = "for this report"


def beside_verdicts(study: "Study") -> Iterator[Block]:
    """It goes before them, so that no page break can part "met" from it."""
    analysis = study.analysis
    yield from _flags(analysis, study.clock, FOR_THIS_REPORT)
    if not study.dataset.trail.plans and analysis.requirements:
        yield Paragraph(
            "The requirements were given when this report was made. The records do not show "
            "whether they were set before the test."
        )
    elif added := {each.figure for each in analysis.requirements if each.source == ASKED}:
        yield Paragraph(
            f"{were(len(added), 'requirement')} added for this report, in addition to any in the "
            "plan."
        )


def on_screen(analysis: Analysis) -> Iterator[Block]:
    notes = analysis.audit.reading_notes
    yield from (Paragraph(note.message) for note in notes if note.code in ROUTINE)
    for flag in _flags(analysis, SiteClock.of(None), "for this analysis"):
        yield Paragraph(f"{flag.lead} {flag.text}", tone="unsure")


def _flags(analysis: Analysis, clock: SiteClock, here: str) -> Iterator[Paragraph]:
    audit = analysis.audit
    if analysis.requirements and audit.revisions and audit.revisions[0].first:
        yield _first_given(audit, clock)
    if audit.verdicts_as_planned is None:
        return
    later = [each for each in audit.revisions if each.decisive and not each.first]
    listed = [
        f"{_change(change)} {f'on {day(each.recorded, clock)}' if each.recorded else here}."
        for each in later
        for change in each.changes
        if change.decisive
    ]
    said = listed[:SHOWN]
    if (rest := len(listed) - SHOWN) > 0:
        said.append(f"{were(rest, 'other such change')} made.")
    rows = [*verdict_rows(audit.verdicts_as_planned, analysis.requirements)]
    if then := [*_verdicts_then(row for row in rows if row[2] != NONE)]:
        then[SHOWN:] = [f"{len(then) - SHOWN:,} more would differ"] * (len(then) > SHOWN)
        said.append(f"Under {earlier_plan(audit)}, {'; '.join(then)}.")
    elif audit.verdicts_as_planned:
        said.append(f"Under {earlier_plan(audit)}, the verdicts would be the same.")
    yield Paragraph(" ".join(said), lead=_lead(later, here))


def earlier_plan(audit: Audit) -> str:
    first = audit.revisions[0].first
    return "the plan as first stored" if first else "the plan as it stood when collection began"


def _verdicts_then(rows: Iterable[Sequence[Cell]]) -> Iterator[str]:
    """One clause for each limit, whatever the number of systems."""
    ends = defaultdict[str, list[str]](list)
    for figure, limit, word, *_ in rows:
        at = limit.text.replace("≤", "at most").replace("≥", "at least")
        said = "cannot be worked out" if word == UNKNOWN else f"would be “{word.text.lower()}”"
        about = f"the verdict on the {in_a_sentence(figure.text)}, with a limit of {at},"
        ends[about].append(said + f" for {figure.detail}" * bool(figure.detail))
    return (f"{about} {cells.joined(said)}" for about, said in ends.items())


def _first_given(audit: Audit, clock: SiteClock) -> Paragraph:
    stored, began = audit.revisions[0].recorded, audit.collection_began
    assert stored
    said = f"That was on {day(stored, clock)}"
    if began and day(began, clock) != day(stored, clock) and began < stored:
        said += f", and collection began on {day(began, clock)}"
    said += ". The records do not show that its requirements were set before the test."
    return Paragraph(said, lead="The plan was first stored after collection began.")


def _lead(revisions: Sequence[LateRevision], here: str) -> str:
    stored = [each for each in revisions if each.recorded]
    if not stored:
        return f"The stored plan was overruled {here}."
    if any(each.certain for each in stored):
        return "The plan was changed after collection began."
    return "The plan was changed, perhaps after collection began: some records bear no date."


def day(moment: datetime, clock: SiteClock) -> str:
    return cells.day_text(moment.astimezone(clock.zone))


def _change(change: SettingChange) -> str:
    if not change.setting.startswith("requirements."):
        return f"“{change.name}” went from {change.old} to {change.new}"
    name = in_a_sentence(change.name)
    if "none" not in (change.old, change.new):
        return f"The {name} went from “{change.old}” to “{change.new}”"
    if change.new == "none":
        return f"The {name}, “{change.old}”, was removed"
    return f"A {name}, “{change.new}”, was added"


def verdict_rows(then: Sequence[Verdict], now: Sequence[Verdict]) -> Iterator[list[Cell]]:
    """The figures whose verdict differs, on any system. Those that were met before come last."""
    before, after = _worst(then), _worst(each for each in now if each.source != ASKED)
    alike = defaultdict[tuple[Cell, ...], list[str]](list)
    for figure, system in before | after:
        old, new = before.get((figure, system)), after.get((figure, system))
        if not (old and new and old.verdict == new.verdict and old.reason != NO_REPLAY):
            alike[Cell(measure_at(figure).name), *_said(old), *_said(new)].append(system)
    ranks = {tone: place for place, tone in enumerate(TONES.values())}
    for row in sorted(alike, key=lambda row: ranks.get(row[2].tone, len(ranks))):
        systems = [*filter(None, alike[row])]
        yield [Cell(row[0].text, cells.listing(systems, 3)), *row[1:]]


def verdict_table(analysis: Analysis) -> Iterator[Table]:
    audit = analysis.audit
    if audit.verdicts_as_planned is None:
        return
    if rows := [*verdict_rows(audit.verdicts_as_planned, analysis.requirements)]:
        notes = [f"“Then” means under {earlier_plan(audit)}."]
        if any(row[2] == UNKNOWN for row in rows):
            notes.append(f"A verdict is unknown where {NO_REPLAY}.")
        headings = ["Requirement", "Limit then", "Verdict then", "Limit now", "Verdict now"]
        yield Table("Verdicts that the changes affect", headings, rows, notes=notes)


def _worst(verdicts: Iterable[Verdict]) -> dict[tuple[str, str], Verdict]:
    found: dict[tuple[str, str], Verdict] = {}
    for each in sorted(verdicts, key=lambda each: list(TONES).index(each.verdict)):
        system = " on ".join(filter(None, (each.matcher, each.device)))
        found.setdefault((each.figure, system), each)
    return found


def _said(verdict: Verdict | None) -> list[Cell]:
    if verdict is None:
        return [NONE, NONE]
    limit, word = limit_and_word(verdict)
    return [limit, UNKNOWN if verdict.reason == NO_REPLAY else word]


def was(number: int) -> str:
    return "was" if number == 1 else "were"


def were(number: int, noun: str) -> str:
    return f"{plural(number, noun)} {was(number)}"
