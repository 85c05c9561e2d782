"""Times, throughput, and how results change with practice."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from biotrial.analysis.dataset.levels import find_factor, levels
from biotrial.analysis.measures.timing import Throughput
from biotrial.analysis.report import cells, charts, tables
from biotrial.analysis.report.cells import FEWEST_DRAWN
from biotrial.analysis.report.charts import drawable
from biotrial.analysis.report.document import Block, Cell, Heading, Paragraph, Table
from biotrial.analysis.report.pooling import pool
from biotrial.analysis.report.study import Study


def times(study: Study) -> Iterator[Block]:
    analysis = study.analysis
    none = Paragraph("No transaction has a known duration.", lead="Times: not measurable.")
    yield next(tables.times(analysis), none)
    if max(found.count for found in analysis.times.values()) >= FEWEST_DRAWN:
        yield from drawable(charts.times(study), charts.time_allowed(study))
    yield from throughput(analysis.throughput, pooled=analysis.counts.devices > 1)


def of_all(study: Study) -> Iterator[Block]:
    """What follows the times of each system."""
    drawn = [*over_time(study)]
    yield from [Heading("All systems together"), *drawn] if drawn and study.unlike else drawn


def over_time(study: Study) -> Iterator[Block]:
    if study.analysis.counts.transactions >= FEWEST_DRAWN:
        yield from (chart for chart in drawable(charts.throughput(study)) if len(chart.rows) > 1)


def throughput(flow: Throughput, *, pooled: bool) -> Iterator[Table]:
    together = ", on all devices together" * pooled
    measures = {
        "capacity": ("Capacity", "What one device could handle if it were used without a pause"),
        "observed": (
            "Pace while in use",
            f"How many an hour while people kept coming{together}, leaving out pauses of over "
            f"{flow.idle_gap / 60:g} minutes",
        ),
        "peak": ("Busiest hour", f"The most that really began in any 60 minutes{together}"),
    }
    rows, named = [], []
    for field, (name, meaning) in measures.items():
        every, accepted = (getattr(part, f"{field}_per_hour") for part in (flow, flow.accepted))
        named.append((name, replace(every, caution=None) if field == "observed" else every))
        if every.measurable:
            rows.append([Cell(name, meaning), cells.per_hour(every), cells.per_hour(accepted)])
    notes = cells.remarks(named)
    if (flow.observed_per_hour.value or 0) > (flow.peak_per_hour.value or 0):
        notes.append(
            "The pace is higher than the busiest hour because use came in short spells, and was "
            "never kept up for a whole hour."
        )
    if (flow.accepted.capacity_per_hour.value or 0) > (flow.capacity_per_hour.value or inf):
        notes.append("Accepted transactions are quicker, so the capacity for them alone is higher.")
    if rows:
        yield Table("Transactions per hour", ["Measure", "All", "Accepted"], rows, notes=notes)


def practice(study: Study) -> Iterator[Block]:
    dataset = study.dataset
    if study.analysis.habituation:
        visit = find_factor(dataset, "visit")
        safe = not (visit and pool(dataset, levels(dataset, visit), study.options.min_group).any())
        yield from tables.practice(study.analysis, "median", fewest=FEWEST_DRAWN, visits=safe)
