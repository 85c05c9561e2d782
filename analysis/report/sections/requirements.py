"""Verdicts: one for each requirement on the first page, and the evidence for them later."""

from collections import defaultdict
from collections.abc import Iterator

from biotrial.analysis.measures.rates import OF_ACQUIRED
from biotrial.analysis.report import cells
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table, Tone
from biotrial.analysis.report.names import name_of
from biotrial.analysis.requirements import MET, NOT_MET, NOT_SHOWN, Verdict
from biotrial.analysis.results import Analysis
from biotrial.analysis.wording import counts_text, verdict_cells

ASKED = "as asked"  # the source of limits that were given as options
TONES: dict[str, Tone] = {NOT_MET: "bad", NOT_SHOWN: "unsure", MET: "good"}  # worst first


def verdicts(analysis: Analysis) -> Iterator[Block]:
    if not analysis.requirements:
        yield Paragraph("None was set, so this report gives no verdict.", lead="Requirements.")
        return
    alike: dict[object, list[Verdict]] = defaultdict(list)
    for each in analysis.requirements:
        alike[each.figure, each.limit, each.confidence, each.judge, each.source].append(each)
    rows, outcomes = [], []
    for same in alike.values():
        worst = min(same, key=lambda each: (list(TONES).index(each.verdict), -_judged(each)))
        devices = [each.device for each in same if each.device and each.verdict == worst.verdict]
        where = f"on {cells.joined(devices, 3)}" if devices else ""
        if len(devices) == len(same) > 1:
            where = "on every device"
        outcomes.append(worst.verdict)
        rows.append(
            [Cell(name_of(worst.figure)), _limit(worst), _result(worst), _word(worst, where)]
        )
    tally = [f"{outcomes.count(word):,} {word}" for word in TONES if word in outcomes]
    said = f"Of {len(rows):,}: {cells.joined(tally[::-1])}." if len(tally) > 1 else ""
    if NOT_SHOWN in outcomes:
        said += " “Not shown” means that no result is over the limit, but the evidence is too thin."
    lead = "Every requirement is met."
    if not analysis.requirements_met:
        lead = f"Not every requirement is {'met' if NOT_MET in outcomes else 'shown to be met'}."
    yield Paragraph(said.strip(), lead=lead)
    sources = {each.source: None for each in analysis.requirements if each.source != ASKED}
    notes = [f"Limits from {cells.joined([*sources])}."] if sources else []
    several = any(each.device for each in analysis.requirements)
    headings = ["Requirement", "Limit", "Worst device" if several else "Result", "Verdict"]
    yield Table("Verdicts", headings, rows, notes=notes)


def evidence(analysis: Analysis) -> Iterator[Block]:
    sources: dict[str, list[Verdict]] = defaultdict(list)
    for each in analysis.requirements:
        sources[each.source].append(each)
    if sources:
        yield Paragraph(
            "A requirement is met when its unrounded one-sided upper bound is within the limit "
            "and enough people took part; where no bound is listed, the estimate is judged. It is "
            "not met when the estimate itself is over the limit, and otherwise it is not shown."
        )
    for source, listed in sources.items():
        rows = [
            [
                Cell(name_of(each.figure), each.device or ""),
                _limit(each),
                _result(each),
                _bound(each),
                cells.count(
                    each.subjects, f"{each.min_subjects:,} needed" if each.min_subjects else ""
                ),
                _word(each),
            ]
            for each in listed
        ]
        why: dict[str, dict[str, None]] = defaultdict(dict)
        for each in listed:
            if each.reason:
                why[each.reason][name_of(each.figure)] = None
        notes = [
            f"Not shown: {'; '.join(names)}. {cells.sentence(text)}" for text, names in why.items()
        ]
        if partly := [v for v in listed if OF_ACQUIRED in (v.estimate.caution or "")]:
            names = dict.fromkeys(name_of(each.figure) for each in partly)
            notes.append(f"{'; '.join(names)}: {OF_ACQUIRED}.")
        headings = ["Requirement", "Limit", "Result", "Upper bound", "People", "Verdict"]
        title = "Requirements " + (source if source == ASKED else f"of {source}")
        yield Table(title, headings, rows, notes=notes)


def _judged(verdict: Verdict) -> float:
    return verdict.estimate.value or verdict.estimate.at_most or 0


def _limit(verdict: Verdict) -> Cell:
    return Cell(verdict_cells(verdict)[0], value=verdict.limit)


def _result(verdict: Verdict) -> Cell:
    figure = verdict.estimate
    cell = Cell(verdict_cells(verdict)[1], counts_text(figure), figure.value)
    return cell if figure.measurable else cells.UNMEASURED


def _bound(verdict: Verdict) -> Cell:
    basis = "" if verdict.bound is None else f"{verdict.confidence * 100:g}% one-sided"
    return Cell(verdict_cells(verdict)[2], basis, verdict.bound)


def _word(verdict: Verdict, detail: str = "") -> Cell:
    return Cell(verdict.verdict.capitalize(), detail, tone=TONES[verdict.verdict])
