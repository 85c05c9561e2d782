"""Many policies side by side, and the best of them for a target FAR."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import floor, isfinite, log10
from typing import TYPE_CHECKING, Any

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.direction import check_direction
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED, UNDETERMINED
from biotrial.analysis.dataset.scales import check_one_scale, dividing_column, why_not_pooled
from biotrial.analysis.dataset.score_scales import score_scales
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.identification import NO_IDENTITIES
from biotrial.analysis.measures.offline import NO_PROBES, NONE_GIVEN, UNMEASURED, offline_estimator
from biotrial.analysis.measures.rates import (
    ALL,
    GENUINE_OR_UNKNOWN,
    MATED,
    NO_SCORES,
    NO_VERDICTS,
    NON_MATED,
    RateEstimator,
    TrialSet,
    busier,
)
from biotrial.analysis.measures.timing import HOUR, NO_DURATIONS, NO_RECOGNITION
from biotrial.analysis.percentages import percent
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.serialize import Serializable, flat_frame
from biotrial.analysis.thresholds.sweep import Sweep
from biotrial.analysis.thresholds.tradeoff import score_sign, scores_in
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.policy import Policy
from biotrial.schema.records import Floats, known
from biotrial.schema.vocabulary import MICROSECONDS, Caveat, Kind

if TYPE_CHECKING:
    import pandas as pd

MOST_POLICIES = 50_000
MOST_LIMITS = 50
THRESHOLDS_TRIED = 40  # at most, unless they are given
UNSETTLED = "the log does not settle every transaction under this policy"
OPTIMISTIC = Message(
    "Its figures are optimistic, as it was chosen and measured on the same people.",
    Advice(" With ", Option("holdout", 0.5), ", it is measured on others."),
)


@dataclass(frozen=True, kw_only=True)
class Grid:
    """What to try. Where a list is empty, the product chooses."""

    thresholds: Sequence[float] = ()
    max_attempts: Sequence[int] = ()
    time_limits: Sequence[float] = ()
    policy: Policy = Policy()  # the settings that all share
    rank: int = 1


@dataclass(frozen=True, kw_only=True)
class Tried:
    """For searches, `frr` holds FNIR and `far` FPIR; see `Policies.rates`."""

    threshold: float | None  # None: the recorded decisions
    max_attempts: int
    time_limit: float | None  # None: as collected
    frr: Figure
    far: Figure
    offline_far: Figure
    mean_time: Figure
    capacity_per_hour: Figure


@dataclass(frozen=True, kw_only=True)
class Policies(Serializable):
    rates: tuple[str, str]  # what `frr` and `far` hold
    simulated: bool
    confidence: Confidence  # one-sided: each figure's `high` is its upper bound
    policies: list[Tried]
    target_far: float | None
    recommended: Tried | None
    held_out: Tried | None  # the recommended policy, on the people who had no part in choosing it
    optimistic: bool
    note: str

    def frame(self) -> "pd.DataFrame":
        """One row for each policy."""
        return flat_frame(self.policies)


def try_policies(
    dataset: Dataset,
    grid: Grid,
    confidence: Confidence,
    target_far: float | None = None,
    holdout: float | None = None,
) -> Policies:
    """`holdout` is the share of the crew that is kept out of the choice, drawn by the seed."""
    if target_far is not None and not 0 < target_far < 1:
        raise UsageError("the target FAR must be a fraction between 0 and 1, such as 0.001 or 0.1%")
    if holdout is not None and (target_far is None or not 0 < holdout < 1):
        raise UsageError(
            Option("holdout"),
            " takes a share of the crew, such as 0.5, and needs ",
            Option("target_far"),
        )
    check_direction(dataset)
    confidence = replace(confidence, sides=1)
    estimator = _estimator(dataset, grid, confidence)
    grid = _filled(grid, estimator)
    choosing, held = _parts(estimator, holdout, confidence.seed) if holdout else (estimator, None)
    tried = list(_try(choosing, grid, apart=bool(held)))
    best, note = _recommend(tried, target_far)
    again = None
    if best and held:
        only = replace(
            grid,
            thresholds=[] if best.threshold is None else [best.threshold],
            max_attempts=[best.max_attempts],
            time_limits=[] if best.time_limit is None else [best.time_limit],
        )
        again = next(_try(held, only, apart=True))
        note = f"It was chosen without {holdout:.0%} of the crew, and then measured on them."
        if _bound(again) > (target_far or 0):
            note += " On them, its bound does not meet the target."
    if not grid.thresholds and why_not_pooled(dataset):
        one = Option("where", (dividing_column(score_scales(dataset)), "NAME"))
        choose = Advice(" To try thresholds, choose one with ", one, ".")
        note = Message(note, " The scores are not known to share a scale.", choose)
    verifying = estimator.kind == Kind.VERIFY
    misses, passes = ("frr", "far") if verifying else ("fnir", "fpir")
    return Policies(
        rates=(misses if estimator.mated.any() else "rejection_rate", passes),
        simulated=bool(dataset.has(Caveat.SIMULATED).any()),
        confidence=confidence,
        policies=tried,
        target_far=target_far,
        recommended=best,
        held_out=again,
        optimistic=bool(best and not again),
        note=note,
    )


def _estimator(dataset: Dataset, grid: Grid, confidence: Confidence) -> RateEstimator:
    widest = Policy(max_attempts=max(grid.max_attempts, default=None))
    estimator = busier(replay(dataset, widest.over(grid.policy)), confidence)
    if reason := (estimator.lacking_at(ALL, 1)[0] if estimator.logged.any() else NO_RECOGNITION):
        raise BiotrialError("no policy can be replayed: ", reason)
    ranked = estimator.kind == Kind.IDENTIFY and estimator.mated.any()
    if ranked and not known(dataset.mate_rank[estimator.attempts_of(MATED)]).any():
        raise BiotrialError(f"no policy can be replayed: {NO_IDENTITIES}")
    return estimator


def _filled(grid: Grid, estimator: RateEstimator) -> Grid:
    dataset, needed = estimator.replay.dataset, estimator.highest(estimator.replay.rules.needed)[0]
    limits = sorted(set(grid.max_attempts)) or estimator.limits()[0]
    for limit in limits:
        Policy(max_attempts=limit, matches=needed)  # it refuses what makes no sense
    if not all(map(isfinite, grid.thresholds)):
        raise UsageError("thresholds must be finite numbers")
    scored = known(dataset.score[estimator.attempts_of(ALL)]).any()
    if len(grid.thresholds):
        check_one_scale(dataset)
        if not scored:
            raise BiotrialError(NO_SCORES)
    elif scored and not why_not_pooled(dataset):
        grid = replace(grid, thresholds=_round_thresholds(estimator))
    elif estimator.unjudged[0]:
        check_one_scale(dataset)
        raise BiotrialError(NO_VERDICTS)
    if len(grid.time_limits) and not known(dataset.elapsed).any():
        raise BiotrialError(f"time limits cannot be replayed: {NO_DURATIONS}")
    size = max(len(grid.thresholds), 1) * len(limits) * max(len(grid.time_limits), 1)
    if size > MOST_POLICIES or len(limits) > MOST_LIMITS:
        raise UsageError(
            f"try at most {MOST_POLICIES:,} policies, and {MOST_LIMITS} attempt limits, at once"
        )
    return replace(
        grid,
        thresholds=sorted(set(map(float, grid.thresholds)), reverse=score_sign(estimator) < 0),
        max_attempts=limits,
        time_limits=sorted(set(grid.time_limits)),
    )


def _round_thresholds(estimator: RateEstimator) -> list[float]:
    """Round numbers over the range in which errors trade off, and the threshold in use."""
    genuine, impostor = scores_in(estimator, GENUINE_OR_UNKNOWN), scores_in(estimator, NON_MATED)
    offline = offline_estimator(
        replace(estimator.replay, policy=Policy(threshold=0)), estimator.confidence
    )
    crossed = np.zeros(0) if isinstance(offline, str) else offline.impostor_scores()
    crossed = score_sign(estimator) * crossed
    ends = [
        end
        for scores, shares in ((genuine, (0.01, 0.3)), (impostor, (0.9, 1)), (crossed, (0.99, 1)))
        for end in (np.quantile(scores, shares) if len(scores) else ())
    ]
    low, high = float(min(ends)), float(max(ends))
    least = (high - low) / (THRESHOLDS_TRIED - 3) or abs(low) / 10 or 1
    power = floor(log10(least))
    step = next(m * 10.0**power for m in (1, 2, 5, 10) if m * 10.0**power >= least)
    multiples = range(floor(low / step), floor(high / step) + 2)
    own = np.unique(estimator.replay.dataset.collection.threshold)
    rounded = [round(score_sign(estimator) * n * step, -power) + 0.0 for n in multiples]
    return [*rounded, *own[known(own)].tolist()]


def _parts(
    estimator: RateEstimator, share: float, seed: int
) -> tuple[RateEstimator, RateEstimator]:
    """The trials of those who choose, and of those held out. Comparisons across are dropped."""
    dataset = estimator.replay.dataset
    people, claimed = estimator.people, dataset.transactions.claimed
    if not known(people[estimator.all]).all():
        raise BiotrialError(Option("holdout"), " needs to know who presented; log subject")
    names = dataset.records.names.subjects
    crew = np.unique(people[estimator.all]).tolist()
    crew.sort(key=lambda who: hashlib.sha256(f"{seed}:{names[who]}".encode()).digest())
    part = np.zeros(len(names) + 1, np.int8)  # someone who is only ever claimed serves both
    part[crew], part[crew[: round(share * len(crew))]] = 1, 2

    def of(side: int) -> RateEstimator:
        wanted = estimator.all & (part[people] == side) & (part[claimed] != 3 - side)
        if not wanted.any():
            raise BiotrialError("the crew is too small to hold that share of it out")
        some = dataset.without_candidates.subset(np.flatnonzero(wanted[dataset.runs.owner]))
        return replace(estimator, replay=replay(some, estimator.replay.policy))

    return of(1), of(2)


def _try(estimator: RateEstimator, grid: Grid, *, apart: bool) -> Iterator[Tried]:
    """`apart` sets these people against one another's references only."""
    dataset, genuine = estimator.replay.dataset, estimator.genuine_or_unknown
    thresholds: Sequence[float | None] = grid.thresholds or [None]
    counted = estimator.mask(estimator.users)
    columns = slice(None) if np.array_equal(counted, genuine) else counted[genuine]

    def rate(wanted: TrialSet, verdict: Any, error: int, limit: int) -> Figure:
        if reason := estimator.lacking_at(wanted, limit)[0]:
            return Figure.not_measurable(reason)
        figures = estimator.share(verdict, error, estimator.clusters_of(wanted), UNSETTLED)
        return estimator.if_acquired_only(figures, wanted)[0]

    crew = (
        np.isin(np.arange(len(dataset.records.names.subjects)), dataset.people) if apart else None
    )

    def offline_fars(threshold: float | None, time_limit: float | None) -> list[Figure]:
        if not dataset.offline:
            return [UNMEASURED.far] * len(grid.max_attempts)
        stated = Policy(threshold=threshold, time_limit=time_limit).over(estimator.replay.policy)
        asked = replace(estimator.replay, policy=stated)
        found = offline_estimator(asked, estimator.confidence, among=crew)
        if isinstance(found, str):
            return [Figure.not_measurable(found)] * len(grid.max_attempts)
        return [found.far(limit) for limit in grid.max_attempts]

    time_limits: Sequence[float | None] = grid.time_limits or [None]
    for time_limit in time_limits:
        sweep = Sweep(
            policy=Policy(time_limit=time_limit).over(grid.policy),
            limits=grid.max_attempts,
            thresholds=np.array(grid.thresholds) if grid.thresholds else None,
            rank=grid.rank,
        )
        standings = (
            sweep.over(dataset, genuine, timed=True),
            sweep.over(dataset, estimator.non_mated),
        )
        for threshold, users, impostors in zip(thresholds, *standings, strict=True):
            offline = offline_fars(threshold, time_limit)
            for row, limit in enumerate(grid.max_attempts):
                open_ended = int(np.count_nonzero(users.verdict[row] == UNDETERMINED))
                mean, capacity = _pace(users.microseconds[row], open_ended)
                yield Tried(
                    threshold=threshold,
                    max_attempts=limit,
                    time_limit=time_limit,
                    frr=rate(estimator.users, users.verdict[row, columns], REJECTED, limit),
                    far=rate(NON_MATED, impostors.verdict[row], ACCEPTED, limit),
                    offline_far=offline[row],
                    mean_time=mean,
                    capacity_per_hour=capacity,
                )


def _pace(microseconds: Floats, undetermined: int) -> tuple[Figure, Figure]:
    timed = known(microseconds)
    total = float(np.fmax(microseconds, 0).sum()) / MICROSECONDS
    if not total:
        return (Figure.not_measurable(UNSETTLED if undetermined else NO_DURATIONS),) * 2
    mean = total / int(np.count_nonzero(timed))
    caution = f"leaves out {undetermined:,} undetermined transactions, which take longest"
    figure = Figure(value=mean, caution=caution if undetermined else None)
    return figure, replace(figure, value=HOUR / mean)


def _recommend(tried: list[Tried], target: float | None) -> tuple[Tried | None, str]:
    """Undetermined transactions count against a policy, on both sides."""
    if target is None:
        return None, Message("For a recommendation, give ", Option("target_far"), ", such as 0.1%.")
    for figure in (*_fars(tried[0]), tried[0].frr):
        if not figure.measurable:
            return None, Message("No policy can be recommended: ", figure.why, ".")
    tried = [each for each in tried if all(f.measurable for f in (*_fars(each), each.frr))]
    if safe := [each for each in tried if _bound(each) <= target]:
        return min(safe, key=_cost), OPTIMISTIC
    lowest = min(map(_bound, tried))
    return None, (
        f"No policy is shown to meet the target: the lowest bound is {percent(lowest)}. "
        "Try stricter thresholds, or test more people."
    )


def _fars(tried: Tried) -> list[Figure]:
    """The offline one where there is no live one, and both where both exist."""
    if tried.offline_far.reason in (NONE_GIVEN, NO_PROBES):
        return [tried.far]
    return [tried.offline_far, *[tried.far] * tried.far.measurable]


def _bound(tried: Tried) -> float:
    return max(1 if far.high is None else far.high for far in _fars(tried))


def _cost(tried: Tried) -> tuple[float, ...]:
    errors = [(f.errors or 0) + (f.undetermined or 0) for f in (tried.frr, *_fars(tried))]
    return *errors, tried.mean_time.value or 0, tried.max_attempts
