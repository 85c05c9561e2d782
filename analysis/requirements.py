"""Verdicts on requirements: met, not met or not shown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import gt, lt
from types import SimpleNamespace
from typing import Literal

import numpy as np

from biotrial.analysis.dataset.levels import NOT_RECORDED, OWN_DECISIONS, device_names, split
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.attacks import AttackMeasure
from biotrial.analysis.measures.identification import cumulative_matches
from biotrial.analysis.measures.measure import Measure
from biotrial.analysis.measures.offline import NO_PROBES, NONE_GIVEN
from biotrial.analysis.measures.rates import ALL, MATED, NON_MATED, RateEstimator
from biotrial.analysis.measures.table import (
    MEASURES,
)
from biotrial.analysis.measures.timing import HOUR, throughput, timed
from biotrial.analysis.percentages import percent
from biotrial.analysis.replay.replay import Replay, replay, replay_by
from biotrial.analysis.requirement_terms import AT_FMR, BY_RANK, measures_of, offline_twin
from biotrial.analysis.sections import AnalysisOptions, GroupSections, Sections
from biotrial.analysis.uncertainty.derived import cautioned, extremes
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.analysis.uncertainty.time_bounds import mean_interval, percentile_bound
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.plan import Requirement
from biotrial.schema.records import known
from biotrial.schema.text import folded
from biotrial.schema.vocabulary import Kind

MET, NOT_MET, NOT_SHOWN = "met", "not met", "not shown"
UNENDED = "it is not known when some transactions would have ended"
NO_BOUND = Message(
    "it depends on how many people came, so it has no bound; to judge its estimate, ",
    Advice("add ,judge=estimate to ", Option("require"), " or "),
    'set judge = "estimate"',
)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    figure: str  # its path in the JSON
    device: str | None  # where there are several, each is judged by itself
    matcher: str | None  # likewise
    limit: float
    side: Literal["maximum", "minimum"]
    verdict: str
    estimate: Figure  # its `low` and `high` are one-sided bounds
    bound: float | None  # that on the limit's side, where it is what is judged
    confidence: float
    sides: int = 1
    judge: Literal["bound", "estimate"]
    subjects: int
    min_subjects: int | None
    min_trials: int | None
    reason: str | None  # why it is not shown
    source: str


def judge(
    whole: Replay,
    confidence: Confidence,
    asked: AnalysisOptions,
    requirements: Mapping[str, Sequence[Requirement]],
) -> list[Verdict]:
    """`requirements` are listed under their source. Of `confidence`, only the method counts."""
    listed = [(each, measures_of(each), by) for by, some in requirements.items() for each in some]
    if not listed:
        return []
    found: list[list[Verdict]] = [[] for _ in listed]
    # A detector is the device's, whichever matchers judge what it lets through.
    by_matcher = [
        whole.dataset.several_matchers and each[0].section != "pad" for _, each, _ in listed
    ]
    for matchers in set(by_matcher):
        sections = cache(partial(GroupSections, _by_system(whole, matchers=matchers)))
        for group, (device, matcher, part) in enumerate(each_system(whole, matchers=matchers)):
            judged = _Judge(part, sections, group, confidence, asked, device, matcher)
            for place, (requirement, measures, source) in enumerate(listed):
                # A device that never did this job, such as an enrolment desk, is not judged on it.
                used = (each for each in measures if each.estimator(part).in_use)
                if by_matcher[place] == matchers and (measure := next(used, None)):
                    found[place] += judged.verdicts(requirement, measure, source)
    judged = _Judge(whole, cache(partial(GroupSections, whole)), 0, confidence, asked)
    return [
        verdict
        for verdicts, (requirement, measures, source) in zip(found, listed, strict=True)
        for verdict in verdicts or judged.verdicts(requirement, measures[0], source)
    ]


def each_system(
    whole: Replay, *, matchers: bool
) -> Iterator[tuple[str | None, str | None, Replay]]:
    """Each device and, with `matchers`, each of its matchers, named where there are several."""
    if not ((several := _has_several_devices(whole)) or matchers):
        yield None, None, whole
        return
    for _, part in split(whole.dataset, "device,matcher" if matchers else "device"):
        device = device_names(part)[0] or NOT_RECORDED
        matcher = [*part.matchers, OWN_DECISIONS if part.recognition.any() else None]
        yield (
            device if several else None,
            matcher[part.matcher.max()] if matchers else None,
            replay(part, whole.policy),
        )


def _by_system(whole: Replay, *, matchers: bool) -> Replay:
    """Divided into the groups of `each_system`."""
    if not (_has_several_devices(whole) or matchers):
        return whole
    return replay_by(whole, "device,matcher" if matchers else "device")[1]


def _has_several_devices(whole: Replay) -> bool:
    devices = whole.dataset.transactions.device
    return bool(len(devices) and np.ptp(devices))


@dataclass(frozen=True)
class _Judge:
    replay: Replay
    sections: Callable[[Confidence, AnalysisOptions], GroupSections]  # of all the systems
    group: int
    confidence: Confidence
    asked: AnalysisOptions
    device: str | None = None
    matcher: str | None = None
    _sections: dict[object, Sections] = field(default_factory=dict)

    def verdicts(self, requirement: Requirement, asked: Measure, source: str) -> Iterator[Verdict]:
        one_sided = replace(self.confidence, level=requirement.confidence, sides=1)
        found = self._found(replace(one_sided, method="effective"), asked)
        for measure in _as_logged(asked, found):
            figure, subjects = _figure(measure, found), _subjects(found, measure)
            if one_sided.method == "bootstrap":
                resampled = _figure(measure, self._found(one_sided, asked))
                figure = _wider(figure, resampled, lower=measure.higher_is_better)
            trials = found.times[measure.kind.word].count if measure.unit == "seconds" else None
            short = _shortfalls(requirement, subjects, trials or figure.trials or 0)
            yield _verdict(requirement, measure, figure, subjects, short, self, source)

    def _found(self, confidence: Confidence, asked: Measure) -> Sections:
        at_fmr = (float(asked.member),) if asked.key == AT_FMR else ()
        asked_of_all = replace(self.asked, at_fmr=at_fmr, predict=tuple(self.asked.predict))
        fresh = Sections(self.sections(confidence, asked_of_all), self.group, self.replay)
        return self._sections.setdefault((confidence, at_fmr), fresh)


def _wider(figure: Figure, resampled: Figure, *, lower: bool) -> Figure:
    """A bootstrap's bound is too often wrong to carry a verdict alone. The other is named too."""
    ends = [each.low if lower else each.high for each in (figure, resampled)]
    if ends[0] is None or ends[1] is None or ends[0] == ends[1]:
        return figure
    if (ends[1] < ends[0]) == lower:
        return resampled
    return cautioned(figure, f"the bootstrap alone gives a bound of {percent(ends[1])}")


def _as_logged(asked: Measure, found: Sections) -> list[Measure]:
    """The live and offline figures that there are; each species, or one as the log spells it."""
    if (twin := offline_twin(asked)) and twin.of(found).reason not in (NONE_GIVEN, NO_PROBES):
        return [asked, twin] if asked.estimator(found.replay).non_mated.any() else [twin]
    if not (isinstance(asked, AttackMeasure) and asked.member):
        return asked.members(found) or [asked]
    members = MEASURES[asked.key].members(found)
    return [each for each in members if folded(each.member) == folded(asked.member)] or [asked]


def _figure(measure: Measure, found: Sections) -> Figure:
    if measure.key == AT_FMR:  # the requirement may spell the FMR in another way
        return next(iter(found.scores.fnmr_at_fmr.values()))
    if measure.key == BY_RANK:
        searches = RateEstimator(found.replay, Kind.IDENTIFY, found.confidence)
        _, why_none, by_rank = cumulative_matches(searches, [int(measure.member)])[0]
        return by_rank.get(measure.member) or Figure.not_measurable(why_none or "")
    if measure.unit == "seconds":
        return _time(found, measure.kind.word, measure.field)
    return _throughput(found, measure) if measure.unit == "per hour" else measure.of(found)


def _throughput(found: Sections, measure: Measure) -> Figure:
    """Capacity is an hour over the mean time, so its lower bound is that of the mean's upper."""
    part = found.replay
    figure = measure.of(SimpleNamespace(throughput=throughput(part)[0]))
    if measure.field != "capacity_per_hour" or not figure.measurable:
        return figure
    wanted = timed(part, Kind.VERIFY, Kind.IDENTIFY)
    if (wanted & part.time_undetermined).any():
        return Figure.not_measurable(UNENDED)
    wanted &= known(part.seconds) & (part.accepted | (".accepted." not in measure.key))
    people = part.dataset.people[wanted]
    ends = mean_interval(
        part.seconds[wanted], people, found.confidence.tail, part.dataset.pieces.among(people)
    )
    low, high = (HOUR / ends[1], HOUR / ends[0]) if ends else (None, None)
    return replace(figure, low=low, high=high, method="3600 over Student's t bounds, by subject")


def _time(found: Sections, kind: str, statistic: str) -> Figure:
    times, part = found.times[kind], found.replay
    if times.reason:
        return Figure.not_measurable(times.reason)
    if statistic == "mean" and times.undetermined:
        return Figure.not_measurable(UNENDED)
    if statistic == "mean":
        return Figure(value=times.mean, high=times.mean_high, method="Student's t, by subject")
    # One whose end is undetermined may have taken any time.
    wanted = timed(part, Kind.of(kind)) & (known(part.seconds) | part.time_undetermined)
    seconds = np.where(part.time_undetermined, np.inf, part.seconds)[wanted]
    share, people = {"median": 0.5, "p95": 0.95}[statistic], part.dataset.people[wanted]
    pieces = part.dataset.pieces.among(people)
    return Figure(
        value=getattr(times, statistic),
        high=percentile_bound(seconds, people, share, found.confidence, pieces),
        method="the rate of longer transactions, by subject",
    )


def _subjects(found: Sections, measure: Measure) -> int:
    """The people who presented in the trials behind a figure."""
    if measure.section == "offline":
        return found.offline.subjects
    part = found.replay
    estimator = measure.estimator(part)
    wanted = estimator.mask(estimator.users if measure.trials in (ALL, MATED) else measure.trials)
    people = estimator.people[wanted]
    if measure.trials == NON_MATED:  # with unordered pairs, one person is only ever claimed
        people = np.append(people, part.dataset.transactions.claimed[wanted])
    return part.dataset.pieces.fewest_people(people).item()


def _shortfalls(requirement: Requirement, subjects: int, trials: int) -> list[str]:
    least = {"people": requirement.min_subjects, "trials": requirement.min_trials}
    return [
        f"it needs {needed:,} {name}, and the test had {seen:,}"
        for (name, needed), seen in zip(least.items(), (subjects, trials), strict=True)
        if needed and seen < needed
    ]


def _verdict(
    requirement: Requirement,
    measure: Measure,
    figure: Figure,
    subjects: int,
    shortfalls: list[str],
    judged: _Judge,
    source: str,
) -> Verdict:
    limit, by_bound = requirement.limit, requirement.judge == "bound"
    beyond, bound = (lt, figure.low) if measure.higher_is_better else (gt, figure.high)
    over = [beyond(end, limit) for end in extremes(figure)]
    verdict, reason = NOT_SHOWN, None
    if not over:
        reason = figure.reason
    elif all(over):
        verdict = NOT_MET
    elif any(over) or (by_bound and bound is None and figure.value is None):
        reason = f"the result is only known as a range, because {figure.reason}"
    elif shortfalls:
        reason = "; ".join(shortfalls)
    elif by_bound and measure.field in ("observed_per_hour", "peak_per_hour"):
        reason = NO_BOUND
    elif by_bound and bound is None:
        reason = (
            "the result is within the limit, but too few people took part to give a bound; test "
            "more"
        )
    elif by_bound and bound is not None and beyond(bound, limit):
        reason = "the result is within the limit, but its bound is not; test more people"
    else:
        verdict = MET
    return Verdict(
        figure=measure.path,
        device=judged.device,
        matcher=judged.matcher,
        limit=limit,
        side="minimum" if measure.higher_is_better else "maximum",
        verdict=verdict,
        estimate=figure,
        bound=bound if by_bound else None,
        confidence=requirement.confidence,
        judge="bound" if by_bound else "estimate",
        subjects=subjects,
        min_subjects=requirement.min_subjects,
        min_trials=requirement.min_trials,
        reason=reason,
        source=source,
    )
