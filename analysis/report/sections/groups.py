"""Devices side by side, and the groups asked for."""

from collections.abc import Iterator, Mapping

from biotrial.analysis.measures.groups import SUMMARISED, disparities
from biotrial.analysis.measures.timing import Spread
from biotrial.analysis.report import cells, charts
from biotrial.analysis.report.document import Block, Cell, Heading, Paragraph, Table
from biotrial.analysis.report.names import TERMS, main_rates
from biotrial.analysis.report.pooling import is_identifier
from biotrial.analysis.report.study import Study, pick
from biotrial.analysis.results import Figures

MOST_DRAWN = 100  # groups
FAIRNESS = {
    "fdr": ("Fairness discrepancy rate (FDR)", 1),
    "ir": ("Inequity rate (IR)", 1),
    "garbe": ("Gini aggregation rate (GARBE)", 0),
}


def devices(study: Study) -> Iterator[Block]:
    if study.analysis.devices:
        yield from _breakdown(study, "device", study.analysis.devices)


def groups(study: Study) -> Iterator[Block]:
    smallest = study.options.min_group
    for name, found in study.groups.items():
        if study.is_listed_device(name) and not study.operations:
            continue
        yield Heading(f"By {name}")
        if not found:
            yield Paragraph(
                "Left out, because it would identify people."
                if is_identifier(name)
                else f"Left out: these groups are so small that people could be picked out (under "
                f"{smallest}, or left over by subtraction)."
            )
            continue
        if any(level.endswith(" groups pooled)") for level in found):
            yield Paragraph(
                f"Groups of fewer than {smallest} people are pooled, with the next smallest if "
                "need be, so that nobody can be picked out."
            )
        yield from _breakdown(study, name, found)
        if len(found) > 1 and not is_identifier(name):
            yield from _differences(name, found, study.analysis)


def _breakdown(study: Study, name: str, found: Mapping[str, Figures]) -> Iterator[Block]:
    paths = list(main_rates(study.analysis))
    rows = [
        [
            Cell(level),
            *(cells.rate(pick(own, path), inline=len(paths) < 3) for path in paths),
        ]
        for level, own in found.items()
    ]
    named = [(TERMS[path].short, pick(own, path)) for own in found.values() for path in paths]
    notes = [cells.key(study.analysis.confidence)]
    notes += cells.remarks((short, it) for short, it in named if it.value is None)
    if paths:
        headings = [_heading(name), *(TERMS[path].short for path in paths)]
        yield Table(f"Error rates by {name}", headings, rows, notes=notes)
    if len(found) <= MOST_DRAWN:
        yield from charts.forests(study, name, found)
    columns = {
        "Transactions": [cells.count(own.counts.transactions) for own in found.values()],
        "Median time": [cells.seconds(_time(own).median) for own in found.values()],
        "95th percentile": [cells.seconds(_time(own).p95) for own in found.values()],
    }
    for heading in ("Capacity", "Observed", "Peak") if name == "device" else ("Capacity",):
        flows = (getattr(own.throughput, f"{heading.lower()}_per_hour") for own in found.values())
        columns[f"{heading} per hour"] = [*map(cells.per_hour, flows)]
    columns = {
        name: column for name, column in columns.items() if set(column) != {cells.UNMEASURED}
    }
    if len(columns) > 1 or not paths:
        table = list(zip(map(Cell, found), *columns.values(), strict=True))
        yield Table(f"Volumes and times by {name}", [_heading(name), *columns], table)


def _heading(name: str) -> str:
    return name.capitalize() if name.isalpha() and name.islower() else name


def _time(figures: Figures) -> Spread:
    spread = max(figures.times["verify"], figures.times["identify"], key=lambda it: it.count)
    return spread if spread.count else figures.times["enrol"]


def _differences(name: str, found: Mapping[str, Figures], whole: Figures) -> Iterator[Block]:
    summary, paths = disparities(found), main_rates(whole)
    gaps = {
        TERMS[SUMMARISED[key]].short: gap
        for key, gap in summary.rates.items()
        if SUMMARISED[key] in paths and gap.worst
    }
    rows = [
        [
            *map(Cell, (short, str(gap.worst), str(gap.best))),
            cells.decimal(gap.worst_over_best.value),
            cells.decimal(gap.worst_over_geometric_mean.value),
        ]
        for short, gap in gaps.items()
    ]
    notes = cells.remarks((short, gap.worst_over_best) for short, gap in gaps.items())
    notes += [
        f"{title} of FMR and FNMR: {figure.value:.4f}, where equal groups give {equal}."
        for key, (title, equal) in FAIRNESS.items()
        if (figure := getattr(summary.fairness, key)).value is not None
    ]
    if rows:
        headings = ["Rate", "Worst", "Best", "Worst over best", "Worst over geometric mean"]
        yield Table(f"Differences by {name}", headings, rows, left=3, notes=notes)
