"""Each chart of a study by name, or else why the data cannot give it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.detector import presentations
from biotrial.analysis.dataset.levels import NOT_RECORDED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.curves import Curve, Ranking
from biotrial.analysis.measures.detection import WORST, detection_curves
from biotrial.analysis.measures.distributions import Distributions, distributions
from biotrial.analysis.measures.offline import offline_curve
from biotrial.analysis.measures.scoring import curve_of, scored
from biotrial.analysis.measures.table import KINDS, MEASURES, main_rates
from biotrial.analysis.measures.timing import NO_CLOCK, NO_DURATIONS, NO_RECOGNITION, timed
from biotrial.analysis.monitoring.results import Trend
from biotrial.analysis.monitoring.sitetime import DAY
from biotrial.analysis.monitoring.traffic import traffic_of
from biotrial.analysis.monitoring.trends import heat_map, trend
from biotrial.analysis.monitoring.wording import COLUMNS, device_text
from biotrial.analysis.plots import scores, site, tradeoffs, transactions
from biotrial.analysis.plots.chart import SERIES, Chart
from biotrial.analysis.plots.forest import forest
from biotrial.analysis.plots.tradeoffs import Tradeoff
from biotrial.analysis.plots.transactions import Ladder
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.report.cells import joined
from biotrial.analysis.report.study import Study
from biotrial.analysis.results import Figures
from biotrial.analysis.thresholds.tradeoff import success_by_time, transaction_curves
from biotrial.analysis.wording import confidence_text, factor_text
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import plural
from biotrial.schema.policy import Policy
from biotrial.schema.records import known
from biotrial.schema.vocabulary import Kind

ALL = "All devices"
MOST_ROWS = 25  # of a forest plot: more would not fit a page
HOURLY_FOR = 8 * DAY
ONE_SYSTEM = Message(
    "it would pool unlike systems",
    Advice("; choose one with ", Option("where", ("device", "NAME"))),
)
T = TypeVar("T")


def _series(study: Study, make: Callable[[Dataset, Figures], T | None]) -> dict[str, T]:
    """One for each device if they can be told apart on a chart, else one for them all."""
    analysis = study.analysis
    if study.unlike:  # never pooled: a chart shows as many as it can tell apart
        made = {name: make(own.dataset, own.analysis) for name, own in study.unlike.items()}
    elif 0 < len(analysis.devices) <= len(SERIES):
        made = {name: make(part, analysis.devices[name]) for name, part in study.devices.items()}
    else:
        made = {ALL if analysis.counts.devices > 1 else _only(study): make(study.dataset, analysis)}
    return dict([(name, each) for name, each in made.items() if each is not None][: len(SERIES)])


def _only(study: Study) -> str:
    return next(filter(None, study.device_names), "The system")


def _score_series(study: Study, make: Callable[[Dataset, Figures], T | None]) -> dict[str, T]:
    """One for each score scale, where there are several."""
    if not 0 < len(study.systems) <= len(SERIES):
        return _series(study, make)
    made = {name: make(*system) for name, system in study.systems.items()}
    return {name: each for name, each in made.items() if each is not None}


def _partly(study: Study, drawn: Collection[str], chart: Chart) -> Chart:
    """Its caption names the systems for which it had no room."""
    rest = [name for name in study.unlike if name not in drawn]
    if not rest or len(study.unlike) - len(rest) < len(SERIES):
        return chart
    note = f"It shows {len(drawn)} of {len(study.unlike)} systems, and leaves out {joined(rest)}."
    return replace(chart, caption=f"{chart.caption} {note}")


def _point(across: Figure, up: Figure) -> tuple[float, float] | None:
    return None if across.value is None or up.value is None else (across.value, up.value)


def _tradeoff(dataset: Dataset, figures: Figures) -> Tradeoff | None:
    if not figures.scores.eer.measurable or (curve := curve_of(dataset)) is None:
        return None
    curve, rates = curve.thinned(), figures.verification
    return Tradeoff(curve.threshold, curve.fmr, curve.fnmr, _point(rates.fmr, rates.fnmr))


def det_and_roc(study: Study) -> tuple[Chart | str, Chart | str]:
    """Together, because they show the same curves, which take a sort of every score."""
    if not (curves := _score_series(study, _tradeoff)):
        return _no_scores(study), _no_scores(study)
    det, roc = tradeoffs.det(curves, study.options.axes), tradeoffs.roc(curves)
    return _partly(study, curves, det), _partly(study, curves, roc)


def offline_det(study: Study) -> Chart | str:
    def tradeoff(dataset: Dataset, figures: Figures) -> Tradeoff | None:
        if (curve := offline_curve(replay(dataset, study.policy))) is None:
            return None
        in_force = _point(figures.offline.fmr, figures.verification.fnmr)
        return Tradeoff(curve.threshold, curve.fmr, curve.fnmr, in_force)

    if not (curves := _score_series(study, tradeoff)):
        return "it takes live mated scores and offline scores on one scale, which overlap"
    chart = tradeoffs.det(
        curves,
        study.options.axes,
        title="Detection error trade-off (DET) against offline impostors",
        rates=("False match rate (FMR), offline", MEASURES["verification.fnmr"].name),
    )
    return _partly(study, curves, chart)


def _no_scores(study: Study) -> str:
    return study.analysis.scores.eer.reason or "no device has both mated and non-mated scores"


def score_distributions(study: Study) -> Chart | str:
    def panel(dataset: Dataset, figures: Figures) -> tuple[Distributions, float | None] | None:
        found = figures.scores.distributions
        return (_close_up(dataset, found), figures.policy.threshold) if found else None

    panels = _score_series(study, panel)
    if not panels:
        return _no_scores(study)
    return _partly(study, panels, scores.score_distributions(panels))


def _close_up(dataset: Dataset, found: Distributions) -> Distributions:
    """Binned again where a long tail has squeezed most scores into a few bins."""
    sides = found.mated, found.non_mated
    low, high = min(side.p5 for side in sides), max(side.p95 for side in sides)
    spare = (high - low) / 4
    if not spare or found.edges[-1] - found.edges[0] < 12 * spare:
        return found
    if isinstance(both := scored(replay(dataset, Policy())), str):
        return found
    ends = low - spare, high + spare
    kept = (side.acquired_scores.clip(*ends) for side in (both.mated, both.non_mated))
    return distributions(Ranking.of(*kept))


def transaction_det(study: Study, kind: Kind = Kind.VERIFY) -> Chart | str:
    """Through the thresholds that leave nothing undetermined: a curve for each attempt limit or,
    of unlike systems, for the highest limit of each."""
    searches = kind == Kind.IDENTIFY
    across = MEASURES["identification.fpir" if searches else "verification.far"]
    up = MEASURES["identification.fnir" if searches else "verification.frr"]

    def by_limit(dataset: Dataset, figures: Figures) -> dict[str, Tradeoff]:
        found = transaction_curves(dataset, study.policy, kind, study.asked.rank, points=80)
        in_force, curves = _point(across.of(figures), up.of(figures)), {}
        for curve in [*found[:-1][: len(SERIES) - 1], *found[-1:]]:
            exact = curve.frr_at_least == curve.frr_at_most
            exact &= curve.far_at_least == curve.far_at_most
            if (exact & (curve.far_at_most > 0) & (curve.frr_at_most > 0)).any():
                curves[plural(curve.max_attempts, "attempt")] = Tradeoff(
                    curve.threshold[exact],
                    curve.far_at_most[exact],
                    curve.frr_at_most[exact],
                    in_force if curve is found[-1] else None,
                )
        return curves

    if study.unlike:
        highest = _series(study, lambda *own: next(reversed(by_limit(*own).items()), None))
        curves = {f"{name}, {limit}": curve for name, (limit, curve) in highest.items()}
    else:
        curves = by_limit(study.dataset, study.analysis)
    if not curves:
        return "it takes mated and non-mated scores on one scale, and errors of both kinds"
    chart = tradeoffs.det(
        curves,
        study.options.axes,
        title=f"Detection error trade-off (DET) of {'searches' if searches else 'transactions'}",
        rates=(across.name, up.name),
        basis="Transactions are judged again at each threshold that the records allow",
    )
    return _partly(study, highest, chart) if study.unlike else chart


def detection_det(study: Study) -> Chart | str:
    """A curve for each species or, of detectors that are not pooled, the worst of each."""
    pad = study.analysis.pad
    found = detection_curves(study.replay) if pad.by_species else pad.eer.why
    if isinstance(found, str):
        apart = {
            name: own for name, part in _detectors(study.dataset) if (own := _worst_curve(part))
        }
        if not apart:
            return found
        curves, basis = (
            apart,
            "Each curve is a detector's hardest kind of attack, at every threshold",
        )
    else:
        hardest = sorted(pad.by_species, key=lambda name: -(pad.by_species[name].eer.value or 0))
        drawn = {WORST, *hardest[: len(SERIES) - 1]}
        curves = {
            name: _detection_tradeoff(curve, pad.apcer.get(name), pad.bpcer)
            for name, curve in found.items()
            if name in drawn
        }
        basis = "Each curve is a kind of attack, at every threshold of the detector"
    if len(curves) > len(SERIES):
        return Message("there are too many detectors", Advice("; choose with ", Option("where")))
    return tradeoffs.det(
        curves,
        study.options.axes,
        title="Detection error trade-off (DET) of the attack detector",
        rates=("Attacks not detected (APCER)", MEASURES["pad.bpcer"].name),
        basis=basis,
    )


def _detectors(dataset: Dataset) -> Iterator[tuple[str, Dataset]]:
    if (found := presentations(dataset)) and len(found.detectors) > 1:
        for each in found.detectors:
            name = ", ".join(filter(None, (each.device, each.modality))) or NOT_RECORDED
            yield name, dataset.subset(found.attempts[each.rows])


def _worst_curve(dataset: Dataset) -> Tradeoff | None:
    found = detection_curves(replay(dataset, Policy()))
    return None if isinstance(found, str) else _detection_tradeoff([*found.values()][-1])


def _detection_tradeoff(
    curve: Curve, apcer: Figure | None = None, bpcer: Figure | None = None
) -> Tradeoff:
    curve, in_force = curve.thinned(), _point(apcer, bpcer) if apcer and bpcer else None
    return Tradeoff(curve.threshold, curve.fmr, curve.fnmr, in_force)


def cmc(study: Study) -> Chart | str:
    if curves := _series(study, lambda _, figures: figures.identification.cmc or None):
        return _partly(study, curves, scores.cmc(curves))
    searches = study.analysis.identification
    return searches.cmc_note or searches.cir.reason or "the log has no candidate lists"


def attempts(study: Study, kind: Kind | None = None) -> Chart | str:
    """Of verifications if there are any, else of searches."""
    if study.unlike:
        return ONE_SYSTEM
    verified, searched = study.analysis.verification, study.analysis.identification
    if kind != Kind.IDENTIFY and (rows := verified.by_attempts):
        limits = [row.max_attempts for row in rows]
        frr, far = [row.frr_first_order for row in rows], [row.far_first_order for row in rows]
        ladders = [
            Ladder("Genuine users accepted", [row.frr for row in rows], frr, True),
            Ladder("Impostors accepted", [row.far for row in rows], far, False),
        ]
        rejected = [row.rejection_rate for row in rows]
    elif kind != Kind.VERIFY and (searches := searched.by_attempts):
        limits, none = [row.max_attempts for row in searches], [None] * len(searches)
        ladders = [
            Ladder("Enrolled people found", [row.fnir for row in searches], none, True),
            Ladder("Others wrongly found", [row.fpir for row in searches], none, False),
        ]
        rejected = [row.rejection_rate for row in searches]
    else:
        return verified.rejection_rate.reason or NO_RECOGNITION
    if not ladders[0].figures[0].measurable:
        ladders[0] = Ladder("Transactions accepted", rejected, [None] * len(limits), True)
    ladders = [ladder for ladder in ladders if ladder.figures[0].measurable]
    if not ladders:
        return rejected[0].why
    return transactions.success_by_attempts(limits, ladders, _interval(study))


def _interval(study: Study) -> str:
    return confidence_text(study.analysis.confidence)


def time_allowed(study: Study) -> Chart | str:
    found = _series(
        study, lambda part, _: success_by_time(part, study.policy, study.asked.rank, 200)
    )
    if not found:
        return "it takes accepted transactions with known times, in a log that has failures too"
    curves = {name: (it.seconds, it.share) for name, it in found.items()}
    return _partly(study, curves, transactions.success_by_time(curves))


def times(study: Study) -> Chart | str:
    if study.unlike:
        return ONE_SYSTEM
    kinds = {}
    for word, name in KINDS.items():
        if (spread := study.analysis.times[word]).count:
            seconds = study.replay.seconds[timed(study.replay, Kind.of(word))]
            kinds[name] = seconds[known(seconds)], spread
    return transactions.time_distributions(kinds) if kinds else NO_DURATIONS


def _trend(study: Study) -> tuple[Trend, str] | str:
    """By the hour for about a week, and by the day for longer."""
    if done := study.operations:
        short = (done.end - done.start).days < HOURLY_FOR // DAY
        return (done.hourly, "hour") if done.hourly and short else (done.daily, "day")
    started = study.dataset.started[study.dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY)]
    if not known(started).any():
        return NO_CLOCK if len(started) else NO_RECOGNITION
    start, end, clock = np.nanmin(started), np.nanmax(started) + 1, study.clock
    short = bool(end - start < 3 * HOURLY_FOR)  # a trial runs in bursts, which days would hide
    edges = clock.hours(start, end) if short else clock.days(start, end)
    return trend(traffic_of(study.replay), {}, edges, clock), "hour" if short else "day"


def throughput(study: Study) -> Chart | str:
    if isinstance(found := _trend(study), str):
        return found
    return site.volumes(found[0].starts, found[0].site.transactions, found[1], study.zone)


def _coarse_trend(study: Study) -> tuple[Trend, str] | str:
    """An hour holds too few transactions for a rate, unless there is little else to show."""
    done = study.operations
    return (done.daily, "day") if done and len(done.daily.starts) > 3 else _trend(study)


def rejections(study: Study) -> Chart | str:
    if isinstance(found := _coarse_trend(study), str):
        return found
    over, unit = found
    own = {device_text(name): series for name, series in over.devices.items()}
    series = own if 1 < len(own) <= len(SERIES) else {ALL: over.site}
    rates = {
        name: site.when_busy(it.rejection_rate, it.transactions) for name, it in series.items()
    }
    if not (rates := {name: each for name, each in rates.items() if set(each) != {None}}):
        return f"no {unit} has {site.BUSY_ENOUGH} transactions whose failures would be logged"
    return site.trends("Rejection rate over time", over.starts, rates, unit, study.zone)


def time_trend(study: Study) -> Chart | str:
    if isinstance(found := _coarse_trend(study), str):
        return found
    over, unit = found
    both = {
        COLUMNS["time.median"].name: over.site.median_time,
        COLUMNS["time.p95"].name: over.site.p95_time,
    }
    series = {name: site.when_busy(each, over.site.transactions) for name, each in both.items()}
    if set(series[COLUMNS["time.median"].name]) == {None}:
        return f"no {unit} has {site.BUSY_ENOUGH} transactions with known times"
    title = "Transaction time over time"
    return site.trends(title, over.starts, series, unit, study.zone, seconds=True)


def week(study: Study) -> Chart | str:
    if study.operations:
        return site.heat_map(study.operations.heat_map, study.zone)
    if not study.span:
        return NO_CLOCK
    start, end = study.clock.midnight(study.span[0]), int(study.span[1]) + 1
    return site.heat_map(heat_map(traffic_of(study.replay), start, end, study.clock), study.zone)


def forests(study: Study, name: str, groups: Mapping[str, Figures]) -> Iterator[Chart]:
    """As many as the groups need, in even parts."""
    if len(groups) > 1 and main_rates(study.analysis, *groups.values()):
        for part in np.array_split(range(len(groups)), -(-len(groups) // MOST_ROWS)):
            rows = list(groups.items())[part[0] : part[-1] + 1]
            yield _forest(study, name, dict(rows))


def _forest(study: Study, name: str, groups: Mapping[str, Figures]) -> Chart:
    panels = {
        each.column: (
            {level: each.of(own) for level, own in groups.items()},
            Figure() if study.unlike else each.of(study.analysis),
        )
        for each in main_rates(study.analysis, *groups.values())[:4]
    }
    return forest(factor_text(name), panels, _interval(study))


def first_forest(study: Study) -> Chart | str:
    """Of the first breakdown asked for, else of the devices, however tall it comes out."""
    name, groups = next(iter(study.groups.items()), ("device", study.analysis.devices))
    if not main_rates(study.analysis):
        return "no error rate is measurable"
    if len(groups) < 2:
        if not study.by:
            return Message("it takes groups", Advice("; give ", Option("by", "NAME")))
        see = Advice("; see ", Option("min_group"), " and ", Option("identifiers"))
        return Message("there are not two groups that can be shown", see)
    if len(groups) > 8 * MOST_ROWS:
        return f"{len(groups):,} groups are too many to draw; the limit is {8 * MOST_ROWS}"
    return _forest(study, name, groups)


CHARTS: dict[str, Callable[[Study], Chart | str]] = {
    "det": lambda study: det_and_roc(study)[0],
    "det-transactions": transaction_det,
    "det-searches": lambda study: transaction_det(study, Kind.IDENTIFY),
    "det-offline": offline_det,
    "det-pad": detection_det,
    "roc": lambda study: det_and_roc(study)[1],
    "cmc": cmc,
    "scores": score_distributions,
    "attempts": attempts,
    "time-allowed": time_allowed,
    "times": times,
    "throughput": throughput,
    "forest": first_forest,
    "rejections": rejections,
    "time-trend": time_trend,
    "heat-map": week,
}


def drawable(*charts: Chart | str) -> Iterator[Chart]:
    return (chart for chart in charts if isinstance(chart, Chart))
