"""The terminal's tables of figures by group, by stage and by subject."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from rich.cells import cell_len
from rich.console import RenderableType
from rich.text import Text

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.groups import SUMMARISED, Disparities
from biotrial.analysis.results import Analysis, Figures
from biotrial.analysis.wording import (
    counts_text,
    interval_text,
    per_hour_text,
    percent,
    range_text,
    seconds_text,
)
from biotrial.cli.terminal import console, harmless
from biotrial.schema.errors import plural

GROUPED = {
    "FRR": "verification.frr",
    "FAR": "verification.far",
    "Rejected": "verification.rejection_rate",
    "FNIR": "identification.fnir",
    "FPIR": "identification.fpir",
    "Searches rejected": "identification.rejection_rate",
    "FTE": "enrolment.fte",
    "FTA": "verification.fta",
    "Search FTA": "identification.fta",
    "EER": "scores.eer",
    "Worst IAPAR": "worst_attack.iapar",
}
STAND_INS = {"Rejected": "FRR", "Searches rejected": "FNIR"}  # shown only in their absence


def cells(figure: Figure) -> tuple[str, str, str]:
    return range_text(figure), counts_text(figure), interval_text(figure)


def listing(columns: Sequence[Sequence[str]], left: int = 1) -> Text:
    """Columns under their headings. Rich's own tables are slow with thousands of rows."""
    padded = []
    for place, column in enumerate(columns):
        lengths = [*map(cell_len, column)]
        width = max(lengths)
        gaps = zip(column, (" " * (width - length) for length in lengths), strict=True)
        padded.append([text + gap if place < left else gap + text for text, gap in gaps])
    heading, *rows = ("  ".join(row).rstrip() for row in zip(*padded, strict=True))
    return Text.assemble((heading, "bold"), "\n", "\n".join(rows))


def rate_tables(
    title: str, labels: Sequence[str], columns: Mapping[str, Sequence[Figure]]
) -> Iterator[RenderableType]:
    """Each measured rate with its counts and interval, as many to a table as the screen holds."""
    first = [harmless(text) for text in (title, *labels)]
    room, used = console().width - max(map(len, first)), 0
    shown: list[Sequence[str]] = []
    for name, figures in columns.items():
        if not any(figure.measurable for figure in figures):
            continue
        parts = [
            part for part in zip((name, "", ""), *map(cells, figures), strict=True) if any(part)
        ]
        width = sum(max(map(len, part)) + 2 for part in parts)
        if shown and used + width > room:
            yield listing([first, *shown])
            used, shown = 0, []
        used, shown = used + width, [*shown, *parts]
    if shown:
        yield listing([first, *shown])


def levels(
    name: str, groups: Mapping[str, Figures], summary: Disparities | None
) -> Iterator[RenderableType]:
    columns = {what: [*map(attrgetter(path), groups.values())] for what, path in GROUPED.items()}
    for stand_in, rate in STAND_INS.items():
        if any(figure.measurable for figure in columns[rate]):
            del columns[stand_in]
    yield from rate_tables(name, [*groups], columns)
    rows = [(harmless(name), "Timed", "Mean time", "", "p95", "Capacity/h", "Observed/h")]
    for level, group in groups.items():
        times = max(group.times["verify"], group.times["identify"], key=lambda t: t.count)
        flow = group.throughput
        rows.append(
            (
                harmless(level),
                f"{times.count:,}",
                seconds_text(times.mean),
                f"{seconds_text(times.mean_low)[:-2]}–{seconds_text(times.mean_high)}"
                if times.mean_low
                else "",
                seconds_text(times.p95),
                per_hour_text(flow.capacity_per_hour),
                per_hour_text(flow.observed_per_hour),
            )
        )
    first, *columns_of_times = zip(*rows, strict=True)
    measured = [c for c in columns_of_times if set(c[1:]) - {seconds_text(None), "", "0"}]
    if name != "device":  # other groups share their lanes' hours of activity
        measured = [column for column in measured if column[0] != "Observed/h"]
    if measured:
        yield listing([first, *measured])
    if summary:
        yield from _disparities(summary, {GROUPED[what] for what in columns})


def _disparities(summary: Disparities, shown: set[str]) -> Iterator[RenderableType]:
    titles = {path: what for what, path in GROUPED.items() if path in shown}
    rows = [("Over groups", "Worst", "Best", "Worst/best", "Worst/mean", "")]
    for rate, found in summary.rates.items():
        if found.worst and found.best and found.worst != found.best and SUMMARISED[rate] in titles:
            over_best, over_mean = found.worst_over_best, found.worst_over_geometric_mean
            rows.append(
                (
                    titles[SUMMARISED[rate]],
                    harmless(found.worst),
                    harmless(found.best),
                    _number(over_best),
                    _number(over_mean),
                    "intervals overlap" * ("overlap" in (over_best.caution or "")),
                )
            )
    if rows[1:]:
        yield listing([*zip(*rows, strict=True)], left=3)
    if summary.fairness.fdr.measurable:
        figures = vars(summary.fairness).items()
        yield ", ".join(f"{name.upper()} {_number(figure, 4)}" for name, figure in figures)


def _number(figure: Figure, digits: int = 3) -> str:
    return "no ratio" if figure.value is None else f"{figure.value:.{digits}g}"


def habituation(analysis: Analysis) -> Iterator[RenderableType]:
    if not (found := analysis.habituation):
        return
    failure = "Rejected" if found.failure == "rejection_rate" else found.failure.upper()
    for title, trend in (
        ("Visit", found.by_visit),
        ("Transaction", found.by_transaction),
        ("Since enrolment", found.since_enrolment),
    ):
        rows = [(title, failure, "", "", "In 1 attempt", "Mean time")]
        rows += [
            (
                harmless(s.level),
                *cells(s.failure),
                range_text(s.first_attempt),
                seconds_text(s.time.mean),
            )
            for s in trend.stages
        ]
        if len(trend.stages) > 1:
            yield listing([*zip(*rows, strict=True)])


def worst_subjects(analysis: Analysis) -> Iterator[RenderableType]:
    worst = analysis.worst_subjects
    for title, found in (
        ("False rejects", worst.false_rejects),
        ("False accepts, by who presented", worst.false_accepts),
        ("False accepts, by who was claimed", worst.falsely_matched),
    ):
        if found.share is not None:
            people = ", ".join(
                f"{each.subject} {each.errors}/{each.trials}" for each in found.worst
            )
            yield harmless(
                f"{title}: {len(found.worst)} of {plural(found.people, 'subject')} account for "
                f"{percent(found.share)} of {found.errors:,}.\n{people}"
            )
