"""Verdicts: one for each requirement on the first page, and the evidence for them later."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isclose

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import OF_ACQUIRED
from biotrial.analysis.measures.table import measure_at
from biotrial.analysis.percentages import percent
from biotrial.analysis.report import cells
from biotrial.analysis.report.document import Aside, Block, Cell, Paragraph, Table, Tone
from biotrial.analysis.requirements import MET, NO_BOUND, NOT_MET, NOT_SHOWN, Verdict
from biotrial.analysis.results import Analysis
from biotrial.analysis.uncertainty.derived import extremes
from biotrial.analysis.wording import (
    counts_text,
    per_hour_text,
    rate_text,
    reason_text,
    seconds_text,
    verdict_text,
)
from biotrial.schema.advice import Message

ASKED = "as asked"  # the source of limits that were given as options
TONES: dict[str, Tone] = {NOT_MET: "bad", NOT_SHOWN: "unsure", MET: "good"}  # worst first
_END = {"maximum": "upper", "minimum": "lower"}
MOST_ACROSS = 4  # systems, each with a column of verdicts
INCONCLUSIVE = (
    "“Inconclusive” means that the result does not break the limit, but the test gave too little "
    "evidence to confirm that it is met."
)


def verdicts(analysis: Analysis) -> Iterator[Block]:
    if not analysis.requirements:
        yield Paragraph(
            "No requirement was set, so this report gives no verdict.", lead="Requirements."
        )
        return
    alike: dict[object, list[Verdict]] = defaultdict(list)
    for each in analysis.requirements:
        alike[each.figure, each.limit, each.confidence, each.judge, each.source].append(each)
    groups = [*alike.values()]
    places = [*dict.fromkeys(map(_where, analysis.requirements))]
    noun = "system" if any(each.matcher for each in analysis.requirements) else "device"
    if analysis.unlike_systems and all(places) and 1 < len(places) <= MOST_ACROSS:
        own = {
            name: [{_where(it): it for it in same}.get(name) for same in groups] for name in places
        }
        said = [f"{name}: {_tally([*filter(None, some)])}." for name, some in own.items()]
        columns = {name: [*map(_word_and_result, some)] for name, some in own.items()}
    else:
        worst = [*map(_worst, groups)]
        said = [f"{_tally(worst).capitalize()}."] * (len({each.verdict for each in worst}) > 1)
        columns = {
            "Worst result" if any(places) else "Result": [_result(it, True) for it in worst],
            "Verdict": [_word(_worst(same), _whose(same, noun)) for same in groups],
        }
    outcomes = {each.verdict for each in analysis.requirements}
    lead = "Every requirement is met."
    if not analysis.requirements_met:
        lead = f"Not every requirement is {'met' if NOT_MET in outcomes else 'confirmed as met'}."
    yield Paragraph(" ".join(said + [INCONCLUSIVE] * (NOT_SHOWN in outcomes)), lead=lead)
    rows = [
        [Cell(measure_at(same[0].figure).name), _limit(same[0]), *found]
        for same, *found in zip(groups, *columns.values(), strict=True)
    ]
    sources = {each.source: None for each in analysis.requirements if each.source != ASKED}
    notes = [f"The limits come from {cells.joined([*sources])}."] if sources else []
    yield Table("Verdicts", ["Requirement", "Limit", *columns], rows, notes=notes)


def _worst(same: Sequence[Verdict]) -> Verdict:
    return min(same, key=lambda each: (list(TONES).index(each.verdict), -_badness(each)))


def _whose(same: Sequence[Verdict], noun: str) -> str:
    """Where the worst verdict holds."""
    worst = _worst(same).verdict
    places = [_where(each) for each in same if _where(each) and each.verdict == worst]
    if len(places) == len(same) > 1:
        return f"on every {noun}"
    return f"on {cells.listing(places, 3)}" if places else ""


def _tally(some: Sequence[Verdict]) -> str:
    words = [each.verdict for each in some]
    order = (word for word in (MET, NOT_MET, NOT_SHOWN) if word in words)
    return cells.joined([f"{words.count(word):,} {verdict_text(word)}" for word in order])


def _word_and_result(verdict: Verdict | None) -> Cell:
    if verdict is None:
        return Cell("not tested", tone="muted")
    result = _result(verdict)
    return _word(verdict, result.text + f" ({result.detail})" * bool(result.detail))


def evidence(analysis: Analysis) -> Iterator[Block]:
    if analysis.requirements:
        yield Paragraph(
            "A test sees only a sample of people, so the true figure may be worse than the result. "
            "The bound is the worst that it is likely to be. A requirement is met if the bound is "
            "within the limit and the test was large enough. It is not met if the result itself is "
            "beyond the limit. Otherwise it is inconclusive. Figures are judged before rounding."
        )
    yield from by_source(analysis)


def by_source(analysis: Analysis, *, brief: bool = False) -> Iterator[Table]:
    """`brief` abbreviates names, and says below the table what was judged."""
    for source in dict.fromkeys(each.source for each in analysis.requirements):
        own, rows = [each for each in analysis.requirements if each.source == source], []
        remarks = [] if brief else [*dict.fromkeys(text for it in own for text in _remarks(it))]
        for each in own:
            needed = Aside(f"{each.min_subjects:,} needed" if each.min_subjects else "")
            result = _result(each)
            if each.min_trials:
                result = replace(
                    result, detail=Aside(f"{result.detail}\n{each.min_trials:,} needed".strip())
                )
            found = _limit(each), result, _bound(each), cells.count(each.subjects, needed)
            if brief:
                name = measure_at(each.figure).short
                word = Cell(verdict_text(each.verdict), tone=TONES[each.verdict])
            else:
                name = measure_at(each.figure).name
                numbers = [str(n) for n in sorted(remarks.index(it) + 1 for it in _remarks(each))]
                word = _word(each, f"note {', '.join(numbers)}" if numbers else "")
            rows.append([Cell(name, _where(each)), *found, word])
        notes = [f"Note {number}. {text}" for number, text in enumerate(remarks, 1)]
        sides = {_END[each.side] for each in own}
        bound = f"{sides.pop().capitalize()} bound" if len(sides) == 1 and not brief else "Bound"
        headings = ["Requirement", "Limit", "Result", bound, "People", "Verdict"]
        title = "Requirements " + (source if source == ASKED else f"of {source}")
        title = "Requirements given for this report" if source == ASKED and not brief else title
        yield Table(title, headings, rows, notes=_brief_notes(own) if brief else notes)


def _caution(verdict: Verdict) -> str:
    """Only a verdict of "met" needs every reservation."""
    caution = verdict.estimate.caution or ""
    if verdict.verdict == MET:
        return caution
    return "; ".join(
        each for each in caution.split("; ") if OF_ACQUIRED in each or "bootstrap" in each
    )


def _remarks(verdict: Verdict) -> Iterator[str]:
    if verdict.judge == "estimate":
        yield "This requirement is judged on the result itself, with no bound."
    if verdict.reason:
        yield cells.sentence(reason_text(verdict.reason))
    if caution := _caution(verdict):
        yield cells.sentence(cells.caution_text(caution))


def _brief_notes(own: Sequence[Verdict]) -> list[str]:
    about = defaultdict[tuple[str, str], dict[str, None]](dict)
    for each in own:
        name = measure_at(each.figure).short.partition(",")[0]
        if each.judge == "estimate" or each.reason != NO_BOUND:
            about[" judged on ", _basis(each)][name] = None
        if caution := _caution(each):
            about[": ", caution][name] = None
        if each.reason:
            about[" inconclusive: ", each.reason][name] = None
    return [Message(", ".join(names), *remark, ".") for remark, names in about.items()]


def _where(verdict: Verdict) -> str:
    return ", ".join(filter(None, (verdict.device, verdict.matcher)))


def _badness(verdict: Verdict) -> float:
    sign = -1 if verdict.side == "minimum" else 1
    return max((sign * end for end in extremes(verdict.estimate)), default=0)


def result_and_bound(verdict: Verdict) -> tuple[Cell, Cell]:
    return _result(verdict), _bound(verdict)


def _basis(verdict: Verdict) -> str:
    if verdict.judge == "estimate":
        return "the estimate"
    return f"the one-sided {verdict.confidence * 100:g}% {_END[verdict.side]} bound"


def _exact(verdict: Verdict, value: float, digits: int) -> str:
    unit = measure_at(verdict.figure).unit
    if unit == "rate":
        return f"{value * 100:.{digits}g}%"
    return f"{value:,.{digits}g}" + " s" * (unit == "seconds")


def _beside_limit(verdict: Verdict, value: float) -> str:
    """With the digits to tell on which side of the limit it is."""
    unit = measure_at(verdict.figure).unit
    usual = percent(value) if unit == "rate" else seconds_text(value)
    usual = per_hour_text(Figure(value=value)) if unit == "per hour" else usual
    shown = float(usual.rstrip("%s").replace(",", "")) / (100 if unit == "rate" else 1)
    misleads = isclose(shown, verdict.limit) or (shown < verdict.limit) != (value < verdict.limit)
    return _exact(verdict, value, 7) if misleads and value else usual


def _limit(verdict: Verdict) -> Cell:
    sign = "≥ " if verdict.side == "minimum" else "≤ "
    return Cell(sign + _exact(verdict, verdict.limit, 10), value=verdict.limit)


def _result(verdict: Verdict, placed: bool = False) -> Cell:
    figure = verdict.estimate
    text = rate_text(figure) if figure.value is None else _beside_limit(verdict, figure.value)
    place = f" on {_where(verdict)}" * bool(placed and _where(verdict))
    cell = Cell(text, Aside((counts_text(figure) + place).strip()), figure.value)
    return cell if figure.measurable else cells.UNMEASURED


def _bound(verdict: Verdict) -> Cell:
    if verdict.bound is None:
        return Cell("")
    basis = Aside(f"{verdict.confidence * 100:g}% confidence")
    return Cell(_beside_limit(verdict, verdict.bound), basis, verdict.bound)


def _word(verdict: Verdict, detail: str = "") -> Cell:
    return Cell(verdict_text(verdict.verdict).capitalize(), detail, tone=TONES[verdict.verdict])


def limit_and_word(verdict: Verdict) -> tuple[Cell, Cell]:
    return _limit(verdict), _word(verdict)
