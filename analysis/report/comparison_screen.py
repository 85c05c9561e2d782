"""A comparison as a terminal shows it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from biotrial.analysis.comparison import Comparison, Contrast
from biotrial.analysis.figure import Figure
from biotrial.analysis.margins import INFERIOR, NON_INFERIOR
from biotrial.analysis.measures.measure import COMPARISON, Measure
from biotrial.analysis.measures.table import measure_at
from biotrial.analysis.percentages import percent
from biotrial.analysis.report import cells
from biotrial.analysis.report.document import Cell, Document, Paragraph, Table, Tone, screen
from biotrial.analysis.wording import (
    confidence_text,
    counts_text,
    people_text,
    policy_text,
    rate_text,
    verdict_text,
)
from biotrial.schema.advice import Advice, Command, Message
from biotrial.schema.errors import plural

TONES: dict[str, Tone] = {NON_INFERIOR: "good", INFERIOR: "bad"}


def comparison_screen(found: Comparison, *, detail: bool = False) -> Document:
    sides = found.first, found.second
    names, about = [f"{found.by} {side.name}" if found.by else side.name for side in sides], []
    for name, side in zip(names, sides, strict=True):
        people = f"{people_text(side.counts, 'subject')}, " if side.counts.subjects else ""
        transactions = plural(side.counts.transactions, "transaction")
        about.append(Paragraph(f"{name}: {people}{transactions}. {policy_text(side.policy)}"))
    title = f"{'SIMULATED: ' * found.simulated}{names[0]} less {names[1]}"
    rows, remarks = [], defaultdict(list)
    for measure, contrast in main_contrasts(found, detail=detail):
        rows.append([Cell(measure.column), *_cells(contrast, seconds=measure.unit == "seconds")])
        if remark := contrast.difference.reason or contrast.difference.caution:
            remarks[remark].append(measure.column)
    if not rows:
        why = Advice("; ", Command("analyze"), " says why")
        return screen(
            title,
            about,
            [Paragraph(Message("Neither has a figure that can be measured", why, "."))],
            _margins(found, names),
        )
    notes = ["Rates differ by percentage points; times are means. * Interval excludes 0."]
    notes += [f"{plural(found.subjects_in_both, 'subject')} in both, paired."] * bool(
        found.subjects_in_both
    )
    notes += [Message(f"{', '.join(some)}: ", remark, ".") for remark, some in remarks.items()]
    headings = ["", *names, "Difference", confidence_text(found.confidence), ""]
    table = Table("", headings, rows, stacked=True)
    return screen(title, about, [table], map(Paragraph, notes), _margins(found, names))


def _margins(found: Comparison, names: list[str]) -> Iterator[Table]:
    rows, unshown = [], defaultdict(list)
    for each in found.margins:
        measure = measure_at(each.figure)
        seconds = measure.unit == "seconds"
        limit = f"{'≥' if measure.higher_is_better else '≤'} {_signed(each.limit, seconds=seconds)}"
        word = Cell(verdict_text(each.verdict), tone=TONES.get(each.verdict, "unsure"))
        texts = measure.column, *difference_texts(each.difference, seconds=seconds), limit
        rows.append([*map(Cell, texts), word])
        if each.reason:
            unshown[each.reason].append(measure.column)
    if rows:
        bounds = confidence_text(replace(found.confidence, sides=1))
        notes = [
            Message(", ".join(some), " inconclusive: ", why, ".") for why, some in unshown.items()
        ]
        title = f"Is {names[0]} non-inferior to {names[1]}?"
        yield Table(title, ["", "Difference", bounds, "Allowed", "Verdict"], rows, notes=notes)


def main_contrasts(found: Comparison, *, detail: bool) -> Iterator[tuple[Measure, Contrast]]:
    for path, contrast in found.figures.items():
        measure = measure_at(path)
        main = COMPARISON in measure.shown and contrast != found.figures.get(measure.usually)
        if (detail or main) and (contrast.first.measurable or contrast.second.measurable):
            yield measure, contrast


def _cells(contrast: Contrast, *, seconds: bool) -> list[Cell]:
    sides = [
        cells.seconds(side.value) if seconds else Cell(rate_text(side), counts_text(side))
        for side in (contrast.first, contrast.second)
    ]
    texts = difference_texts(contrast.difference, seconds=seconds)
    return [*sides, *map(Cell, (*texts, "*" * bool(contrast.differs)))]


def difference_texts(found: Figure, *, seconds: bool) -> tuple[str, str]:
    """The difference and its interval."""
    return _difference(found, seconds=seconds), _span(found.low, found.high, seconds=seconds)


def _difference(found: Figure, *, seconds: bool) -> str:
    if found.value is None:
        return _span(found.at_least, found.at_most, seconds=seconds)
    return _signed(found.value, seconds=seconds) + " s" * seconds


def _signed(value: float, *, seconds: bool) -> str:
    size = f"{abs(value):,.2f}" if seconds else percent(abs(value)).removesuffix("%")
    return f"{'+' if value > 0 else '-' if value < 0 else ''}{size}"


def _span(low: float | None, high: float | None, *, seconds: bool) -> str:
    if low is None or high is None:
        return ""
    return " to ".join(_signed(end, seconds=seconds) for end in (low, high))
