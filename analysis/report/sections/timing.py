"""Times, throughput, and how results change with practice."""

from collections.abc import Iterator

from biotrial.analysis.dataset.levels import find_factor, levels
from biotrial.analysis.measures.timing import Throughput
from biotrial.analysis.report import cells, charts, tables
from biotrial.analysis.report.cells import FEWEST_DRAWN
from biotrial.analysis.report.charts import drawable
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table
from biotrial.analysis.report.pooling import pool
from biotrial.analysis.report.study import Study


def times(study: Study) -> Iterator[Block]:
    analysis = study.analysis
    none = Paragraph("No transaction has a known duration.", lead="Times: not measurable.")
    yield next(tables.times(analysis), none)
    if max(found.count for found in analysis.times.values()) >= FEWEST_DRAWN:
        yield from drawable(charts.times(study), charts.time_allowed(study))
    yield from throughput(analysis.throughput, pooled=analysis.counts.devices > 1)
    yield from over_time(study)


def over_time(study: Study) -> Iterator[Block]:
    if study.analysis.counts.transactions >= FEWEST_DRAWN:
        yield from (chart for chart in drawable(charts.throughput(study)) if len(chart.rows) > 1)


def throughput(flow: Throughput, *, pooled: bool) -> Iterator[Table]:
    together = ", on all devices together" * pooled
    meanings = {
        "Capacity": "What one lane could do with no gaps: an hour over the mean time",
        "Observed": f"Per hour of activity{together}, less gaps over {flow.idle_gap:g} s",
        "Peak": f"The most started in any 60 minutes{together}",
    }
    pairs = {
        name: [getattr(part, f"{name.lower()}_per_hour") for part in (flow, flow.accepted)]
        for name in meanings
    }
    rows = [
        [Cell(name, meanings[name]), *map(cells.per_hour, pair)]
        for name, pair in pairs.items()
        if pair[0].measurable
    ]
    if rows:
        notes = cells.remarks((name, pair[0]) for name, pair in pairs.items())
        yield Table("Transactions per hour", ["Measure", "All", "Accepted"], rows, notes=notes)


def practice(study: Study) -> Iterator[Block]:
    dataset = study.dataset
    if study.analysis.habituation:
        visit = find_factor(dataset, "visit")
        safe = not (visit and pool(dataset, levels(dataset, visit), study.options.min_group).any())
        yield from tables.practice(study.analysis, "median", fewest=FEWEST_DRAWN, visits=safe)
