"""Verdicts: one for each requirement on the first page, and the evidence for them later."""

from collections import defaultdict
from collections.abc import Iterator

from biotrial.analysis.measures.rates import OF_ACQUIRED
from biotrial.analysis.measures.table import measure_at
from biotrial.analysis.report import cells
from biotrial.analysis.report.document import Aside, Block, Cell, Paragraph, Table, Tone
from biotrial.analysis.requirements import MET, NOT_MET, NOT_SHOWN, Verdict
from biotrial.analysis.results import Analysis
from biotrial.analysis.wording import basis_text, counts_text, verdict_cells
from biotrial.schema.advice import Message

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
            [
                Cell(measure_at(worst.figure).name),
                _limit(worst),
                _result(worst),
                _word(worst, where),
            ]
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
    if analysis.requirements:
        yield Paragraph(
            "A requirement is met when its unrounded one-sided upper bound is within the limit "
            "and enough people took part; where no bound is listed, the estimate is judged. It is "
            "not met when the estimate itself is over the limit, and otherwise it is not shown."
        )
    yield from by_source(analysis)


def by_source(analysis: Analysis, *, brief: bool = False) -> Iterator[Table]:
    """`brief` abbreviates names, and says below the table what was judged."""
    for source in dict.fromkeys(each.source for each in analysis.requirements):
        rows, about = [], defaultdict[tuple[str, str], dict[str, None]](dict)
        for each in (each for each in analysis.requirements if each.source == source):
            name = measure_at(each.figure).short if brief else measure_at(each.figure).name
            needed = Aside(f"{each.min_subjects:,} needed" if each.min_subjects else "")
            word = Cell(each.verdict, tone=TONES[each.verdict]) if brief else _word(each)
            found = _limit(each), _result(each), _bound(each), cells.count(each.subjects, needed)
            rows.append([Cell(name, each.device or ""), *found, word])
            if brief:
                name = name.partition(",")[0]
                about[" judged on ", basis_text(each)][name] = None
            if OF_ACQUIRED in (each.estimate.caution or ""):
                about[": ", OF_ACQUIRED][name] = None
            if each.reason:
                about[" not shown: ", each.reason][name] = None
        notes = [Message(", ".join(names), *remark, ".") for remark, names in about.items()]
        headings = ["Requirement", "Limit", "Result", "Upper bound", "People", "Verdict"]
        title = "Requirements " + (source if source == ASKED else f"of {source}")
        yield Table(title, headings, rows, notes=notes)


def _judged(verdict: Verdict) -> float:
    return verdict.estimate.value or verdict.estimate.at_most or 0


def _limit(verdict: Verdict) -> Cell:
    return Cell(verdict_cells(verdict)[0], value=verdict.limit)


def _result(verdict: Verdict) -> Cell:
    figure = verdict.estimate
    cell = Cell(verdict_cells(verdict)[1], Aside(counts_text(figure)), figure.value)
    return cell if figure.measurable else cells.UNMEASURED


def _bound(verdict: Verdict) -> Cell:
    basis = "" if verdict.bound is None else f"{verdict.confidence * 100:g}% one-sided"
    return Cell(verdict_cells(verdict)[2], Aside(basis), verdict.bound)


def _word(verdict: Verdict, detail: str = "") -> Cell:
    return Cell(verdict.verdict.capitalize(), detail, tone=TONES[verdict.verdict])
