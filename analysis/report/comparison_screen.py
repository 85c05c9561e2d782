"""A comparison as a terminal shows it."""

from collections import defaultdict
from collections.abc import Iterator

from biotrial.analysis.comparison import Comparison, Contrast
from biotrial.analysis.measures.measure import COMPARISON, Measure
from biotrial.analysis.measures.table import measure_at
from biotrial.analysis.report import cells
from biotrial.analysis.report.document import Cell, Document, Paragraph, Table, screen
from biotrial.analysis.wording import (
    confidence_text,
    counts_text,
    people_text,
    percent,
    policy_text,
    rate_text,
)
from biotrial.schema.advice import Advice, Command, Message
from biotrial.schema.errors import plural


def comparison_screen(found: Comparison, *, detail: bool = False) -> Document:
    sides = found.first, found.second
    names, about = [f"{found.by} {side.name}" if found.by else side.name for side in sides], []
    for name, side in zip(names, sides, strict=True):
        people = f"{people_text(side.counts, 'subject')}, " if side.counts.subjects else ""
        transactions = plural(side.counts.transactions, "transaction")
        about.append(Paragraph(f"{name}: {people}{transactions}. {policy_text(side.policy)}"))
    title = f"{'SIMULATED: ' * found.simulated}{names[0]} less {names[1]}"
    rows, remarks = [], defaultdict(list)
    for measure, contrast in _shown(found, detail):
        rows.append([Cell(measure.column), *_cells(contrast, seconds=measure.unit == "seconds")])
        if remark := contrast.difference.reason or contrast.difference.caution:
            remarks[remark].append(measure.column)
    if not rows:
        why = Advice("; ", Command("analyze"), " says why")
        return screen(
            title,
            about,
            [Paragraph(Message("Neither has a figure that can be measured", why, "."))],
        )
    notes = ["Rates differ by percentage points; times are means. * Interval excludes 0."]
    notes += [f"{plural(found.subjects_in_both, 'subject')} in both, paired."] * bool(
        found.subjects_in_both
    )
    notes += [Message(f"{', '.join(some)}: ", remark, ".") for remark, some in remarks.items()]
    headings = ["", *names, "Difference", confidence_text(found.confidence), ""]
    return screen(title, about, [Table("", headings, rows, stacked=True)], map(Paragraph, notes))


def _shown(found: Comparison, detail: bool) -> Iterator[tuple[Measure, Contrast]]:
    for path, contrast in found.figures.items():
        measure = measure_at(path)
        main = COMPARISON in measure.shown and contrast != found.figures.get(measure.usually)
        if (detail or main) and (contrast.first.measurable or contrast.second.measurable):
            yield measure, contrast


def _cells(contrast: Contrast, *, seconds: bool) -> list[Cell]:
    def signed(value: float) -> str:
        size = f"{abs(value):,.2f}" if seconds else percent(abs(value)).removesuffix("%")
        return f"{'+' if value > 0 else '-' if value < 0 else ''}{size}"

    def span(low: float | None, high: float | None) -> str:
        return "" if low is None or high is None else f"{signed(low)} to {signed(high)}"

    sides = [
        cells.seconds(side.value) if seconds else Cell(rate_text(side), counts_text(side))
        for side in (contrast.first, contrast.second)
    ]
    found = contrast.difference
    if found.value is None:
        return [*sides, *map(Cell, (span(found.at_least, found.at_most), "", ""))]
    value = signed(found.value) + " s" * seconds
    return [*sides, *map(Cell, (value, span(found.low, found.high), "*" * bool(contrast.differs)))]
