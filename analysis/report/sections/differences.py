"""Systems set against each other, person by person."""

from collections.abc import Iterator
from dataclasses import replace

from biotrial.analysis.comparison import Comparison, Contrast
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.measure import Measure
from biotrial.analysis.measures.table import measure_at
from biotrial.analysis.report import cells, charts
from biotrial.analysis.report.comparison_screen import difference_texts, main_contrasts
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table
from biotrial.analysis.report.study import Study
from biotrial.analysis.wording import confidence_text, rate_text
from biotrial.schema.errors import plural

TITLE = "Differences between the systems"
METHOD = (
    "Where the same people used both systems, each person's results on one are set against their "
    "results on the other. A difference is clear when its interval leaves out zero. One that is "
    "not clear could be chance, which does not show that the systems are equal. Among many "
    "differences, a few may look clear by chance."
)
_OFFLINE = "offline.far"  # it is on the first page, so a reader will look for it here


def section(study: Study) -> Iterator[Block]:
    if tables := [table for each in study.comparisons for table in _table(each)]:
        first = study.comparisons[0].first.name
        everyone = len(tables) < 3 or any(each.first.name != first for each in study.comparisons)
        yield Paragraph(METHOD + f" Each system is compared with {first}." * (not everyone))
        yield from tables
    yield from charts.forests(study, "system", study.analysis.unlike_systems)


def _rows(found: Comparison) -> list[tuple[Measure, Contrast]]:
    """Those that both sides measure. An enrolment that the systems share is no difference."""
    listed = [*main_contrasts(found, detail=False)]
    if _OFFLINE in found.figures:
        place = sum(each.section in ("enrolment", "verification") for each, _ in listed)
        listed.insert(place, (measure_at(_OFFLINE), found.figures[_OFFLINE]))
    return [(each, own) for each, own in listed if own.first.measurable and own.second.measurable]


def _figures(found: Comparison, measure: Measure, own: Contrast) -> Iterator[tuple[str, Figure]]:
    """A difference repeats one side's caution, without saying whose it is."""
    yield f"{measure.name} on {found.first.name}", own.first
    yield f"{measure.name} on {found.second.name}", own.second
    if own.first.value is not None and own.second.value is not None:
        repeated = own.difference.caution in (own.first.caution, own.second.caution)
        yield (
            measure.name,
            replace(own.difference, caution=None) if repeated else own.difference,
        )


def _table(found: Comparison) -> Iterator[Table]:
    first, second, rows = found.first.name, found.second.name, []
    listed = _rows(found)
    for measure, contrast in listed:
        timed = measure.unit == "seconds"
        sides = (
            cells.seconds(each.value) if timed else Cell(rate_text(each), value=each.value)
            for each in (contrast.first, contrast.second)
        )
        difference, interval = difference_texts(contrast.difference, seconds=timed)
        word = Cell("not clear" if contrast.differs is False else "cannot tell", tone="muted")
        if contrast.differs:
            lower = (contrast.difference.high or 0) < 0
            word = Cell(first if lower != measure.higher_is_better else second, tone="strong")
        rows.append([Cell(measure.name), *sides, Cell(difference), Cell(interval), word])
    if not rows:
        return
    paired = "The records name nobody who used both, so the results are not paired."
    if found.subjects_in_both:
        paired = f"{plural(found.subjects_in_both, 'person')} took part on both."
    notes = [
        f"A difference is {first} minus {second}, in percentage points for a rate. {paired}",
        *cells.remarks(pair for row in listed for pair in _figures(found, *row)),
    ]
    headings = ["Measure", first, second, "Difference", confidence_text(found.confidence), "Better"]
    yield Table(f"{first} against {second}", headings, rows, notes=notes)
