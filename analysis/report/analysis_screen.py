"""An analysis as a terminal shows it: one screen by default, and everything in detail."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from biotrial.analysis.measures.measure import DETAIL, GROUPS, SCREEN, Measure
from biotrial.analysis.measures.table import in_order, listed, main_rates, repeats, superseded
from biotrial.analysis.measures.timing import NO_CLOCK
from biotrial.analysis.percentages import percent
from biotrial.analysis.report import cells, side_by_side, tables
from biotrial.analysis.report.document import (
    Block,
    Cell,
    Document,
    Heading,
    Paragraph,
    Table,
    screen,
)
from biotrial.analysis.report.sections import attacks, changes, requirements
from biotrial.analysis.results import Analysis, Figures
from biotrial.analysis.wording import (
    people_text,
    per_hour_text,
    policy_text,
    rate_text,
    search_text,
)
from biotrial.schema.advice import Message
from biotrial.schema.errors import plural

LIMITS_ON_SCREEN = 5
SYSTEMS_ACROSS = 3
VOLUMES = ("Timed", "Mean time", "95th percentile", "Capacity per hour", "Pace in use")
Groups = Mapping[str, Mapping[str, Figures]]


def analysis_screen(analysis: Analysis, *, detail: bool = False) -> Document:
    counts, unlike = analysis.counts, analysis.unlike_systems
    title = [people_text(counts, "subject")] if counts.subjects else []
    title += [plural(counts.transactions, "transaction"), plural(counts.attempts, "attempt")]
    if unlike:
        title.append(plural(len(unlike), "system"))
    elif counts.devices > 1:
        title.append(f"{plural(counts.devices, 'device')} pooled")
    systems = {name: analysis.of_system(name) for name in unlike} or {"": analysis}
    measures = {name: _measures(own, detail) for name, own in systems.items()}
    groups = analysis.groups
    if detail and not groups and analysis.devices.keys() - unlike.keys():
        groups = {"device": analysis.devices}
    notes = (_notes(own, measures[name], detail) for name, own in systems.items())
    return screen(
        "SIMULATED: " * analysis.simulated + ", ".join(title),
        *(
            _side_by_side(analysis, systems, measures, detail)
            if unlike
            else _alone(analysis, measures[""], groups, detail)
        ),
        *(_by_person(analysis) if detail else ()),
        *(_groups(name, own, analysis) for name, own in groups.items()),
        map(Paragraph, analysis.truth.summary() if analysis.truth else ()),
        map(Paragraph, [*_said_once(systems, notes), *analysis.notes]),
        requirements.by_source(analysis, brief=True),
        changes.on_screen(analysis),
    )


def _measures(analysis: Analysis, detail: bool) -> list[Measure]:
    found = listed(analysis, DETAIL if detail else SCREEN)
    return [each for each in found if _wanted(each, analysis, detail)]


def _basis(analysis: Analysis) -> Iterator[str]:
    yield policy_text(analysis.policy)
    if (searched := analysis.identification).fnir.measurable or searched.fpir.measurable:
        yield search_text(searched)


def _alone(
    analysis: Analysis, measures: list[Measure], groups: Groups, detail: bool
) -> Iterator[Iterable[Block]]:
    yield map(Paragraph, _basis(analysis))
    yield tables.rates("", measures, analysis)
    yield from _beside_rates(analysis, groups, detail)


def _side_by_side(
    analysis: Analysis,
    systems: Mapping[str, Analysis],
    measures: Mapping[str, list[Measure]],
    detail: bool,
) -> Iterator[Iterable[Block]]:
    yield map(Paragraph, _said_once(systems, map(_basis, systems.values())))
    rows = side_by_side.rate_rows(systems, in_order(measures.values()))
    if not detail:
        rows |= side_by_side.limit_rows(systems, LIMITS_ON_SCREEN)
        rows |= side_by_side.time_rows(systems, *VOLUMES[1:])
    yield map(side_by_side.on_screen, side_by_side.columns(analysis, rows, SYSTEMS_ACROSS))
    yield [Paragraph(f"{name}, {rate_text(own)}.") for name, own in attacks.headlines(analysis)]
    if not detail:
        yield _untitled(tables.numeric_factors(systems, analysis))
    for name, own in systems.items() if detail else ():
        yield [Heading(name)]
        yield from _beside_rates(own, {}, detail)


def _said_once(names: Iterable[str], each: Iterable[Iterable[str]]) -> Iterator[str]:
    """What is said of each system, under their names unless it holds for them all."""
    names, about = list(names), dict[str, list[str]]()
    for name, said in zip(names, each, strict=True):
        for text in said:
            about.setdefault(text, []).append(name)
    for text, some in about.items():
        yield text if len(some) == len(names) else Message(f"[{'; '.join(some)}] ", text)


def _beside_rates(analysis: Analysis, groups: Groups, detail: bool) -> Iterator[Iterable[Block]]:
    most = None if detail else LIMITS_ON_SCREEN
    yield _cmc(analysis.identification.cmc)
    yield _untitled(_systems(analysis, groups.values()))
    yield _untitled(tables.by_attempts(analysis, "verification", most))
    yield _untitled(tables.by_attempts(analysis, "offline", most))
    yield _untitled(tables.offline_matchers(analysis))
    yield _untitled(tables.by_attempts(analysis, "identification", most))
    yield _predictions(analysis, detail)
    yield attacks.points(analysis) if detail else ()
    yield [*_untitled(tables.times(analysis, split=detail)), *_throughput(analysis, detail)]
    yield _untitled(tables.numeric_factors({"": analysis}, analysis))
    yield from _more(analysis) if detail else ()


def _wanted(measure: Measure, analysis: Analysis, detail: bool) -> bool:
    if detail:
        return measure.applies(analysis) or measure.section == "enrolment"
    scored = analysis.scores.eer.measurable or analysis.verification.fmr.measurable
    if measure.section == "scores" and not (scored or analysis.systems):
        return False
    adds = measure.usually and measure.of(analysis).measurable and not repeats(measure, analysis)
    return measure.applies(analysis) and bool(adds or not superseded(measure, analysis))


def _untitled(found: Iterable[Table]) -> Iterator[Table]:
    """Where the first heading says enough."""
    return (replace(table, title="") for table in found)


def _cmc(cmc: list[float]) -> Iterator[Block]:
    if len(cmc) > 1:
        ranks = sorted({rank for rank in (1, 2, 5, 10, 50) if rank < len(cmc)} | {len(cmc)})
        yield Paragraph(
            "CMC, by rank: " + ", ".join(f"{percent(cmc[n - 1])} at {n}" for n in ranks)
        )


def _systems(analysis: Analysis, groups: Iterable[Mapping[str, Figures]]) -> Iterator[Table]:
    """Scores that are not pooled, unless a table of groups is to show the same."""
    if not any(analysis.systems.keys() <= shown.keys() for shown in groups):
        measures = [each for each in listed(analysis, SCREEN) if each.section == "scores"]
        yield from tables.operating_points(analysis, analysis.systems, measures)


def _predictions(analysis: Analysis, detail: bool) -> Iterator[Block]:
    found = analysis.identification.predictions
    if found and not found[0].fpir.measurable:
        yield Paragraph(Message("No FPIR can be predicted: ", found[0].fpir.why, "."))
    yield from (
        each if detail else replace(each, notes=()) for each in tables.predictions(analysis)
    )


def _throughput(analysis: Analysis, detail: bool) -> Iterator[Block]:
    flows = [("Per hour", analysis.throughput), ("Accepted", analysis.throughput.accepted)]
    for name, flow in flows[: 1 + detail]:
        figures = {
            "capacity of one lane": flow.capacity_per_hour,
            "pace while in use": flow.observed_per_hour,
            "busiest hour": flow.peak_per_hour,
        }
        if parts := [f"{what} {per_hour_text(f)}" for what, f in figures.items() if f.measurable]:
            yield Paragraph(f"{name}: {', '.join(parts)}")


def _more(analysis: Analysis) -> Iterator[Iterable[Block]]:
    if found := analysis.scores.distributions:
        sides = {"Mated": found.mated, "Non-mated": found.non_mated}
        columns = {"Count": [cells.count(side.count) for side in sides.values()]}
        for name in ("mean", "sd", "min", "median", "max"):
            values = (getattr(side, name) for side in sides.values())
            columns[name.capitalize()] = [Cell("" if v is None else f"{v:.4g}") for v in values]
        yield cells.side_by_side("", "Scores", sides, columns)
    verified, searched = analysis.verification, analysis.identification
    yield cells.causes(verified.causes, verified.fta_reasons)
    of_searches = cells.causes(searched.causes, searched.fta_reasons)
    yield [replace(table, title=f"{table.title}, in searches") for table in of_searches]


def _by_person(analysis: Analysis) -> Iterator[Iterable[Block]]:
    yield _untitled(tables.practice(analysis, "mean"))
    titles = "False rejects", "False accepts, by who presented", "False accepts, by who was claimed"
    for title, errors in zip(titles, vars(analysis.worst_subjects).values(), strict=True):
        if errors.share is not None:
            few = f"{len(errors.worst)} of {plural(errors.people, 'subject')}"
            yield [
                Paragraph(
                    f"{title}: {few} account for {percent(errors.share)} of {errors.errors:,}."
                ),
                Paragraph(", ".join(f"{w.subject} {w.errors}/{w.trials}" for w in errors.worst)),
            ]


def _groups(name: str, groups: Mapping[str, Figures], analysis: Analysis) -> Iterator[Table]:
    measures = main_rates(*groups.values(), shown=GROUPS)
    yield from _untitled(tables.group_rates(name, groups, measures, analysis))
    yield from _untitled(tables.group_times(name, groups, *VOLUMES))
    yield from _untitled(tables.numeric_factors(groups, analysis))
    if summary := analysis.disparities.get(name):
        yield from tables.differences(name, summary, measures)


def _notes(analysis: Analysis, measures: list[Measure], detail: bool) -> Iterator[str]:
    named, flow, kinds = [], analysis.throughput, analysis.counts.kinds
    for each in measures:
        name = each.short.partition(",")[0]
        named.append(
            ("Pooled " * (name == "EER" and bool(analysis.systems)) + name, each.of(analysis))
        )
    if kinds["verify"] or kinds["identify"]:
        capacity, observed = flow.capacity_per_hour, flow.observed_per_hour
        if observed.reason == NO_CLOCK and not capacity.value:
            named.append(("Times and throughput", capacity))
        else:
            named += [("Capacity", capacity), ("Observed throughput", observed)]
    yield from cells.remarks(named, brief=True)
    searched = analysis.identification
    if searched.cmc_note and (searched.cmc or (detail and kinds["identify"])):
        yield Message("CMC: ", searched.cmc_note, ".")
