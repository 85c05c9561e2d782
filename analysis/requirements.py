"""Verdicts on requirements: met, not met or not shown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from math import isfinite
from typing import Literal

import numpy as np

from biotrial.analysis.dataset.levels import split
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.measure import DETAIL, Measure
from biotrial.analysis.measures.rates import ALL, MATED, NON_MATED
from biotrial.analysis.measures.table import (
    ALIASES,
    MEASURES,
    TIMES,
    measure_at,
)
from biotrial.analysis.measures.timing import timed
from biotrial.analysis.replay.replay import Replay, replay
from biotrial.analysis.sections import AnalysisOptions, Sections
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.analysis.uncertainty.time_bounds import percentile_bound
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.plan import Requirement
from biotrial.schema.records import known
from biotrial.schema.vocabulary import Kind

MET, NOT_MET, NOT_SHOWN = "met", "not met", "not shown"
AT_FMR = "scores.fnmr_at_fmr"
_RATES = (each for each in MEASURES.values() if DETAIL in each.shown and each.key != AT_FMR)
# A last part that stands in several means the first whose transactions the log has.
LIMITED = [
    each
    for each in (*sorted(_RATES, key=lambda each: each.kind == Kind.ENROL), *TIMES.values())
    if not each.higher_is_better
]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    figure: str  # its path in the JSON
    device: str | None  # where there are several, each is judged by itself
    limit: float
    verdict: str
    estimate: Figure  # its `low` and `high` are one-sided bounds
    bound: float | None  # the upper one, where that is what is judged
    confidence: float
    sides: int = 1
    judge: Literal["bound", "estimate"]
    subjects: int
    min_subjects: int | None
    reason: str | None  # why it is not shown
    source: str


def measures_of(requirement: Requirement) -> list[Measure]:
    """The measures that a requirement may mean. It raises if the requirement makes no sense."""
    name = requirement.figure.strip()
    if f"scores.{name.removeprefix('scores.')}".startswith(f"{AT_FMR}."):
        target = name.partition("fnmr_at_fmr.")[2]
        found = [MEASURES[AT_FMR].named(target)] if _is_rate(target) else []
    elif any(each.naming and name.startswith(f"{each.key}.") for each in LIMITED):
        found = [measure_at(name)]
    else:
        ending = f".{ALIASES.get(name.casefold(), name.casefold())}"
        found = [each for each in LIMITED if f".{each.key}".endswith(ending)]
    if not found:
        words = [word for each in LIMITED for word in (each.key, each.field)]
        near = get_close_matches(name, [*words, *ALIASES], 1)
        raise BiotrialError(
            f"a requirement is an upper limit on an error rate or a time, and {quote(name)} names "
            f"none; try {near[0] if near else 'frr, far, fte, fnir, iapar or times.verify.p95'}"
        )
    a_time = found[0].unit == "seconds"
    if not (isfinite(requirement.limit) and 0 <= requirement.limit < (np.inf if a_time else 1)):
        unit = "seconds" if a_time else "a fraction under 1, such as 0.05 for 5%"
        raise BiotrialError(f"the limit on {quote(name)} must be {unit}")
    if requirement.confidence < 0.5:
        raise BiotrialError(f"the confidence for {quote(name)} must be at least 0.5")
    return found


def _is_rate(text: str) -> bool:
    try:
        return 0 <= float(text) <= 1
    except ValueError:
        return False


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
    for device, part in _devices(whole):
        judged = _Judge(part, confidence, asked, device)
        for verdicts, (requirement, measures, source) in zip(found, listed, strict=True):
            # A device that never did this job, such as an enrolment desk, is not judged on it.
            if measure := next((each for each in measures if each.estimator(part).in_use), None):
                verdicts += judged.verdicts(requirement, measure, source)
    judged = _Judge(whole, confidence, asked, None)
    return [
        verdict
        for verdicts, (requirement, measures, source) in zip(found, listed, strict=True)
        for verdict in verdicts or judged.verdicts(requirement, measures[0], source)
    ]


def _devices(whole: Replay) -> Iterator[tuple[str | None, Replay]]:
    devices = whole.dataset.transactions.device
    if len(devices) and np.ptp(devices):
        parts = split(whole.dataset, "device")
        yield from ((name, replay(part, whole.policy)) for name, part in parts)
    else:
        yield None, whole


@dataclass(frozen=True)
class _Judge:
    replay: Replay
    confidence: Confidence
    asked: AnalysisOptions
    device: str | None
    _sections: dict[object, Sections] = field(default_factory=dict)

    def verdicts(self, requirement: Requirement, asked: Measure, source: str) -> Iterator[Verdict]:
        at_fmr = (float(asked.member),) if asked.key == AT_FMR else ()
        one_sided = replace(self.confidence, level=requirement.confidence, sides=1)
        fresh = Sections(self.replay, one_sided, replace(self.asked, at_fmr=at_fmr))
        found = self._sections.setdefault((one_sided, at_fmr), fresh)
        for measure in asked.members(found) or [asked]:
            if at_fmr:  # the requirement may spell the FMR in another way
                (figure,) = found.scores.fnmr_at_fmr.values()
            elif measure.unit == "seconds":
                figure = _time(found, measure.kind.word, measure.field)
            else:
                figure = measure.of(found)
            subjects = _subjects(self.replay, measure)
            yield _verdict(requirement, measure.path, figure, subjects, self.device, source)


def _time(found: Sections, kind: str, statistic: str) -> Figure:
    times, part = found.times[kind], found.replay
    if times.reason:
        return Figure.not_measurable(times.reason)
    if statistic == "mean" and times.undetermined:
        return Figure.not_measurable("it is not known when some transactions would have ended")
    if statistic == "mean":
        return Figure(value=times.mean, high=times.mean_high, method="Student's t, by subject")
    # One whose end is undetermined may have taken any time.
    wanted = timed(part, Kind.of(kind)) & (known(part.seconds) | part.time_undetermined)
    seconds = np.where(part.time_undetermined, np.inf, part.seconds)[wanted]
    share, tail = {"median": 0.5, "p95": 0.95}[statistic], found.confidence.tail
    people = part.dataset.people[wanted]
    return Figure(
        value=getattr(times, statistic),
        high=percentile_bound(seconds, people, share, tail, part.dataset.pieces.among(people)),
        method="the rate of longer transactions, by subject",
    )


def _subjects(part: Replay, measure: Measure) -> int:
    """The people who presented in the trials behind a figure."""
    estimator = measure.estimator(part)
    wanted = estimator.mask(estimator.users if measure.trials in (ALL, MATED) else measure.trials)
    people = estimator.people[wanted]
    if measure.trials == NON_MATED:  # with unordered pairs, one person is only ever claimed
        people = np.append(people, part.dataset.transactions.claimed[wanted])
    return part.dataset.pieces.fewest_people(people)


def _verdict(
    requirement: Requirement,
    path: str,
    figure: Figure,
    subjects: int,
    device: str | None,
    source: str,
) -> Verdict:
    limit, fewest = requirement.limit, requirement.min_subjects
    by_bound = requirement.judge == "bound"
    least, most = (figure.at_least, figure.at_most) if figure.value is None else [figure.value] * 2
    verdict, reason = NOT_SHOWN, None
    if least is None or most is None:
        reason = figure.reason
    elif least > limit:
        verdict = NOT_MET
    elif most > limit or (by_bound and figure.high is None and figure.value is None):
        reason = f"it is undetermined: {figure.reason}"
    elif fewest and subjects < fewest:
        reason = f"it takes {fewest:,} subjects, and the log shows {subjects:,}"
    elif by_bound and (figure.high is None or figure.high > limit):
        reason = "the estimate is inside the limit but its bound is not; test more people"
    else:
        verdict = MET
    return Verdict(
        figure=path,
        device=device,
        limit=limit,
        verdict=verdict,
        estimate=figure,
        bound=figure.high if by_bound else None,
        confidence=requirement.confidence,
        judge="bound" if by_bound else "estimate",
        subjects=subjects,
        min_subjects=fewest,
        reason=reason,
        source=source,
    )
