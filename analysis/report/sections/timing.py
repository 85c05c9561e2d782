"""Times, throughput, and how results change with practice."""

from collections.abc import Iterator

from biotrial.analysis.dataset.levels import find_factor, levels
from biotrial.analysis.measures.timing import Spread, Throughput
from biotrial.analysis.report import cells, charts
from biotrial.analysis.report.cells import FEWEST_DRAWN
from biotrial.analysis.report.charts import drawable
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table
from biotrial.analysis.report.pooling import pool
from biotrial.analysis.report.study import Study
from biotrial.analysis.wording import KINDS

FAILURES = {"frr": "FRR", "fnir": "FNIR", "rejection_rate": "Rejected"}
OUTCOMES = {"accept": "accepted", "reject": "rejected", "timeout": "timed out", "error": "in error"}
SPREAD = ["Transactions", "Mean", "Median", "95th percentile"]


def times(study: Study) -> Iterator[Block]:
    analysis, rows, notes = study.analysis, [], []
    for word, name in KINDS.items():
        if (found := analysis.times[word]).count:
            rows.append([Cell(name, tone="strong"), *spread_cells(found)])
            parts = {OUTCOMES.get(end, end): each for end, each in found.by_outcome.items()}
            parts = parts if len(parts) > 1 else {}
            if len(found.by_attempts) > 1:
                for used, each in found.by_attempts.items():
                    parts[f"with {used} attempt{'s' * (used != '1')}"] = each
            if found.matching and found.matching.count:
                parts["matching alone, per attempt"] = found.matching
            rows += [[cells.within(part), *spread_cells(each)] for part, each in parts.items()]
        if found.undetermined:
            notes.append(f"{name} leaves out {found.undetermined:,} whose end is undetermined.")
    if rows:
        notes.append("Impostors' transactions are left out: they retry more than real users do.")
        yield Table("Transaction times", ["Kind", *SPREAD], rows, notes=notes)
    else:
        yield Paragraph("No transaction has a known duration.", lead="Times: not measurable.")
    if max(found.count for found in analysis.times.values()) >= FEWEST_DRAWN:
        yield from drawable(charts.times(study), charts.time_allowed(study))
    yield from throughput(analysis.throughput, pooled=analysis.counts.devices > 1)
    yield from over_time(study)


def over_time(study: Study) -> Iterator[Block]:
    if study.analysis.counts.transactions >= FEWEST_DRAWN:
        yield from (chart for chart in drawable(charts.throughput(study)) if len(chart.rows) > 1)


def spread_cells(spread: Spread) -> list[Cell]:
    return [
        cells.count(spread.count),
        *map(cells.seconds, (spread.mean, spread.median, spread.p95)),
    ]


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
    if not (found := study.analysis.habituation):
        return
    trends = {"Time since enrolment": found.since_enrolment, "Transaction": found.by_transaction}
    visit = find_factor(study.dataset, "visit")
    if (
        visit
        and not pool(study.dataset, levels(study.dataset, visit), study.options.min_group).any()
    ):
        trends = {"Visit": found.by_visit, **trends}
    titles = {"Transaction": "By a person's first, second and later transactions on a device"}
    for name, trend in trends.items():
        stages = trend.stages
        enough = sum(stage.transactions for stage in stages) >= FEWEST_DRAWN * len(stages)
        if len(stages) > 1 and enough and stages[0].failure.measurable:
            rows = [
                [
                    Cell(stage.level),
                    cells.rate(stage.failure, inline=True),
                    cells.rate(stage.first_attempt, inline=True),
                    cells.seconds(stage.time.median),
                ]
                for stage in stages
            ]
            headings = [name, FAILURES[found.failure], "With one attempt", "Median time"]
            notes = [cells.key(study.analysis.confidence)]
            yield Table(titles.get(name, f"By {name.lower()}"), headings, rows, notes=notes)
