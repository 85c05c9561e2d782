"""The tables of an analysis that the terminal and reports share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from biotrial.analysis.measures.groups import SUMMARISED, Disparities
from biotrial.analysis.measures.measure import Measure
from biotrial.analysis.measures.table import (
    KINDS,
    MEASURES,
    Scores,
    of_section,
    repeats,
    superseded,
)
from biotrial.analysis.measures.timing import Spread, Times
from biotrial.analysis.report import cells
from biotrial.analysis.report.cells import rate, side_by_side
from biotrial.analysis.report.document import Aside, Cell, Table
from biotrial.analysis.results import Analysis, Figures
from biotrial.analysis.wording import confidence_text, factor_text, seconds_text

OUTCOMES = {"accept": "accepted", "reject": "rejected", "timeout": "timed out", "error": "in error"}
SPREAD = ["Transactions", "Mean", "Median", "95th percentile"]
FAIRNESS = {
    "fdr": ("Fairness discrepancy rate (FDR)", 1),
    "ir": ("Inequity rate (IR)", 1),
    "garbe": ("Gini aggregation rate (GARBE)", 0),
}
FIRST_ORDER = (
    " “Predicted” is worked out from first attempts, as if each retry were a fresh start. One "
    "person's attempts tend to fail or succeed together, so rely on the counted figure."
)


def rates(title: str, measures: Sequence[Measure], analysis: Analysis) -> Iterator[Table]:
    """Those that can be measured."""
    found = {each: figure for each in measures if (figure := each.of(analysis)).measurable}
    thresholds = any(figure.threshold is not None for figure in found.values())
    rows = [
        [
            Cell(each.label(analysis) if title else each.name, Aside(each.meaning)),
            *cells.rate_columns(figure),
            *[cells.score(figure.threshold)] * thresholds,
        ]
        for each, figure in found.items()
    ]
    headings = ["Measure", "Rate", "Count", confidence_text(analysis.confidence)]
    # A screen has no room beside a name for where the worst case was found.
    added = {} if title else {m: m.label(analysis).removeprefix(m.name) for m in found}
    notes = [f"{each.short}{where}" for each, where in added.items() if where]
    if rows:
        yield Table(title, headings + ["Threshold"] * thresholds, rows, notes=notes)


def numeric_factors(
    groups: Mapping[str, Figures], analysis: Analysis, fewest: int = 1
) -> Iterator[Table]:
    """Of the whole, under the name "", or of each group that has the `fewest` people or more."""
    rows = [
        [
            Cell(", ".join(filter(None, (name.replace("_", " "), level)))),
            Cell(f"{own.mean.value:.4g}", value=own.mean.value, tone="strong"),
            Cell("" if own.mean.low is None else f"{own.mean.low:.4g} to {own.mean.high:.4g}"),
            Cell(f"{own.median:.4g}", value=own.median),
            cells.count(own.people),
        ]
        for name in analysis.factors
        for level, figures in groups.items()
        if (own := figures.factors.get(name)) and own.people >= fewest
    ]
    if rows:
        headings = ["Factor", "Mean", confidence_text(analysis.confidence), "Median", "People"]
        note = Aside("Each person counts once, with the mean of their transactions.")
        yield Table("Ratings and other numbers", headings, rows, notes=[note])


def by_attempts(analysis: Analysis, section: str, most: int | None = None) -> Iterator[Table]:
    """With `most`, only so many limits and only the main rates."""
    limits, columns = getattr(analysis, section).by_attempts, {}
    if len(limits) < 2:
        return
    limits = [*limits[:-1][: most - 1], limits[-1]] if most else limits
    inline = section == "offline" and not most  # its one column has room
    for each in (each for each in of_section(section) if hasattr(limits[0], each.field)):
        if not (superseded(each, analysis) if most else repeats(each, analysis)):
            columns[each.column] = [
                rate(getattr(limit, each.field), inline=inline) for limit in limits
            ]
        if not most and hasattr(limits[0], guess := f"{each.field}_first_order"):
            columns[f"{each.short}, predicted"] = [cells.share(vars(n)[guess]) for n in limits]
    guessed = any(
        getattr(limits[0], f"{name}_first_order", None) is not None for name in ("frr", "far")
    )
    note = Aside(cells.key(analysis.confidence) + FIRST_ORDER * guessed)
    titles = {
        "verification": "Errors",
        "offline": "Offline errors",
        "identification": "Search errors",
    }
    title = f"{titles[section]} by the number of attempts allowed"
    labels = [f"{limit.max_attempts:,}" for limit in limits]
    yield from side_by_side(title, "Attempts", labels, columns, note)


def offline_matchers(analysis: Analysis) -> Iterator[Table]:
    """Those that only compared offline."""
    found = analysis.offline.matchers
    columns = {
        each.column: [rate(getattr(own, each.field)) for own in found.values()]
        for each in of_section("offline")
        if not each.usually
    }
    gaps = ((name, own.far) for name, own in found.items() if own.far.value is None)
    notes = cells.key(analysis.confidence), *cells.remarks(gaps)
    yield from side_by_side("Offline figures by matcher", "Matcher", found, columns, *notes)


def operating_points(
    analysis: Analysis, scored: Mapping[str, Scores], measures: Sequence[Measure]
) -> Iterator[Table]:
    """Of each device or system, where scores are not pooled."""
    noun = "device" if scored.keys() <= analysis.devices.keys() else "system"
    parts = [replace(analysis, scores=own) for own in scored.values()]
    columns = {each.short: [rate(each.of(part)) for part in parts] for each in measures}
    title, note = f"Error rates of each {noun} at other thresholds", cells.key(analysis.confidence)
    notes = [note]
    if any(each.of(part).high == 1 for each in measures for part in parts):
        notes.append(
            Aside(
                "An interval reaches 100% where the impostors were too few to show so low an FMR."
            )
        )
    yield from side_by_side(title, noun.capitalize(), scored, columns, *notes)


def predictions(analysis: Analysis) -> Iterator[Table]:
    if found := analysis.identification.predictions:
        columns = {"FNIR": [rate(p.fnir) for p in found], "FPIR": [rate(p.fpir) for p in found]}
        note = f"These are not counted, but {found[0].basis}, as if comparisons were independent."
        sizes = [f"{each.gallery_size:,}" for each in found]
        yield from side_by_side("Predictions for one attempt", "Gallery size", sizes, columns, note)


def spread_cells(spread: Spread) -> list[Cell]:
    seconds = map(cells.seconds, (spread.mean, spread.median, spread.p95))
    return [cells.count(spread.count), *seconds]


def times(analysis: Analysis, *, split: bool = True) -> Iterator[Table]:
    """`split` adds the times of each outcome and of each number of attempts."""
    rows, notes = [], []
    for word, name in KINDS.items():
        found, parts = analysis.times[word], dict[str, Spread]()
        if split and len(found.by_outcome) > 1:
            parts |= {OUTCOMES.get(end, end): each for end, each in found.by_outcome.items()}
        if split and len(used := found.by_attempts) > 1:
            parts |= {f"with {n} attempt{'s' * (n != '1')}": each for n, each in used.items()}
        if found.matching.count:
            parts["matching alone, per attempt"] = found.matching
        if found.count or parts:
            rows.append([Cell(name, tone="strong"), *spread_cells(found)])
            rows += [[cells.within(part), *spread_cells(each)] for part, each in parts.items()]
        if found.undetermined:
            notes.append(f"{name} leaves out {found.undetermined:,} whose end is undetermined.")
    if rows:
        impostors = (
            "Times are of whole transactions. Known impostors are left out, because they retry "
            "more than real users do."
        )
        yield Table("Transaction times", ["Time", *SPREAD], rows, notes=[*notes, Aside(impostors)])


def practice(
    analysis: Analysis, statistic: str, *, fewest: int = 0, visits: bool = True
) -> Iterator[Table]:
    """With that statistic of the times, where stages average the `fewest` transactions or more."""
    if not (found := analysis.habituation):
        return
    failure = MEASURES.get(f"verification.{found.failure}") or MEASURES["identification.fnir"]
    trends = {"Visit": found.by_visit} if visits else {}
    trends |= {"Time since enrolment": found.since_enrolment, "Transaction": found.by_transaction}
    titles = {"Transaction": "Results of each person's first, second and later transactions"}
    for name, trend in trends.items():
        stages = trend.stages
        if len(stages) > 1 and sum(each.transactions for each in stages) >= fewest * len(stages):
            once = (rate(each.first_attempt, inline=True) for each in stages)
            columns = {
                failure.column: [rate(each.failure, inline=True) for each in stages],
                f"{failure.column}, one attempt": [
                    c if c is cells.UNMEASURED else replace(c, detail=Aside(c.detail)) for c in once
                ],
                f"{statistic.capitalize()} time": [
                    cells.seconds(vars(s.time)[statistic]) for s in stages
                ],
            }
            title, labels = (
                titles.get(name, f"Results by {name.lower()}"),
                [s.level for s in stages],
            )
            yield from side_by_side(title, name, labels, columns, cells.key(analysis.confidence))


def group_rates(
    name: str, groups: Mapping[str, Figures], measures: Sequence[Measure], analysis: Analysis
) -> Iterator[Table]:
    figures = {each.column: [*map(each.of, groups.values())] for each in measures}
    columns = {
        short: [rate(each, inline=len(figures) < 3) for each in own]
        for short, own in figures.items()
    }
    gaps = ((short, each) for short, own in figures.items() for each in own if each.value is None)
    notes = cells.key(analysis.confidence), *cells.remarks(gaps)
    yield from side_by_side(
        f"Error rates by {factor_text(name)}", _heading(name), groups, columns, *notes
    )


def group_times(name: str, groups: Mapping[str, Figures], *headings: str) -> Iterator[Table]:
    """The columns with these headings. Groups other than devices share their hours of activity."""
    rows = [volumes(own) for own in groups.values()]
    wanted = [h for h in headings if name == "device" or not h.startswith(("Pace", "Busiest"))]
    columns = {heading: [row[heading] for row in rows] for heading in wanted}
    yield from side_by_side(
        f"Transactions and times by {factor_text(name)}", _heading(name), groups, columns
    )


def main_times(figures: Figures) -> Times:
    """Of verifications or searches, whichever are more; with neither, of enrolments."""
    found = max(figures.times["verify"], figures.times["identify"], key=lambda it: it.count)
    return found if found.count else figures.times["enrol"]


def volumes(own: Figures) -> dict[str, Cell]:
    timed, flow = main_times(own), own.throughput
    mean = cells.seconds(timed.mean)
    if timed.mean_low:
        interval = f"{seconds_text(timed.mean_low)[:-2]}–{seconds_text(timed.mean_high)}"
        mean = replace(mean, detail=interval)
    return {
        "Transactions": cells.count(own.counts.transactions),
        "Timed": cells.count(timed.count) if timed.count else cells.UNMEASURED,
        "Mean time": mean,
        "Median time": cells.seconds(timed.median),
        "95th percentile": cells.seconds(timed.p95),
        "Capacity per hour": cells.per_hour(flow.capacity_per_hour),
        "Pace in use": cells.per_hour(flow.observed_per_hour),
        "Busiest hour": cells.per_hour(flow.peak_per_hour),
    }


def _heading(name: str) -> str:
    words = factor_text(name)
    return words[:1].upper() + words[1:]


def differences(name: str, summary: Disparities, measures: Sequence[Measure]) -> Iterator[Table]:
    gaps = {
        SUMMARISED[key].column: gap
        for key, gap in summary.rates.items()
        if SUMMARISED[key] in measures and gap.worst != gap.best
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
        yield Table(f"Differences by {factor_text(name)}", headings, rows, left=3, notes=notes)
