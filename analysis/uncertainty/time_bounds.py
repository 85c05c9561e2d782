"""Intervals on transaction times, allowing for the fact that some people are always slower."""

import math
from bisect import bisect_left

import numpy as np
from scipy.special import stdtrit

from biotrial.analysis.dataset.groups import Groups, tally
from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.uncertainty.clusters import SubjectClusters
from biotrial.analysis.uncertainty.intervals import Confidence, Precision
from biotrial.analysis.uncertainty.members import Members
from biotrial.schema.records import Floats, Ints, chunks
from biotrial.schema.vocabulary import MICROSECONDS


def skew_allowance(
    pulls: Floats, spans: Spans, quantile: Floats | float, least: Floats | float
) -> Floats:
    """The standard errors to add to an upper bound on each group's mean, by Cornish and Fisher's
    expansion.

    A sample that missed the long tail shows too low a mean and too little skew at once, so the
    skewness of the mean is taken to be no less than `least`.
    """
    spans = spans.where(pulls != 0)
    ordered = spans.sort(pulls[pulls != 0])
    squares = np.square(ordered)
    seen = spans.total(squares * ordered) / spans.reduce(np.add, squares, 1) ** 1.5
    return np.asarray(np.maximum(seen, least) * (2 * quantile**2 + 1) / 6)


def mean_interval(
    seconds: Floats, people: Ints, tail: float, pieces: int = 1
) -> tuple[float, float] | None:
    """`mean_intervals` of one group."""
    return mean_intervals(seconds, Members.of(people), tail, pieces)[0]


def mean_intervals(
    seconds: Floats, members: Members, tail: float, pieces: Ints | int = 1
) -> list[tuple[float, float] | None]:
    """Student's t on each person's effect on the mean, on a log scale since times are skewed.

    None for a group with a single person. `pieces` is as for `Clusters`.
    """
    sizes, sums, spans = _by_person(seconds, members)
    each = np.full(len(spans), pieces)
    count, total = spans.total(sizes), spans.total(sums)
    with np.errstate(divide="ignore", invalid="ignore"):  # in groups that get no interval
        mean, trials = total / count, spans.each_row(count)
        pulls = sums - spans.each_row(mean) * sizes
        shares = np.minimum(sizes * spans.each_row(each), trials - 1) / trials
        squares = spans.sort(np.square(pulls) / (1 - shares))
        relative = np.sqrt(spans.total(squares) * each) / count / mean
        freedom = np.maximum(1.0, count**2 / spans.total(np.square(sizes)) / each - 1)
        has_one = (total > 0) & (spans.lengths > 1)
        arm = stdtrit(np.where(has_one, freedom, np.nan), 1 - tail)
        # At least as skewed as log-normal times would be.
        further = arm + skew_allowance(pulls, spans, arm, np.minimum(3 * relative, 1))
        low, high = (np.exp(np.minimum(reach * relative, 50)) for reach in (arm, further))
    ends = (mean / low / MICROSECONDS).tolist(), (mean * high / MICROSECONDS).tolist()
    return [(a, b) if has else None for a, b, has in zip(*ends, has_one.tolist(), strict=True)]


def _by_person(seconds: Floats, members: Members) -> tuple[Ints, Floats, Spans]:
    """Each one's transactions and their microseconds. One that names no one counts as a person."""
    (member, *_), named = members.roles, members.named
    sizes, sums = tally(member, len(members)), np.zeros(len(members))
    for some in chunks(len(member), len(members)):
        sums += np.bincount(member[some], _whole(seconds[some]), len(members))
    own = np.flatnonzero(named & (sizes > 0))
    nameless = np.flatnonzero(~named[member]) if sizes[~named].any() else own[:0]
    groups = Groups.of_spans(members.spans).where(np.append(own, member[nameless]))
    rows, spans = groups.gather(np.ones(len(groups.codes), bool))
    sizes = np.append(sizes[own], np.ones(len(nameless), np.int64))
    return sizes[rows], np.append(sums[own], _whole(seconds[nameless]))[rows], spans


def _whole(seconds: Floats) -> Floats:
    """In whole microseconds, whose sums do not depend on their order."""
    return np.round(seconds * MICROSECONDS)


def percentile_bound(
    seconds: Floats, people: Ints, share: float, confidence: Confidence, pieces: int = 1
) -> float | None:
    """The least logged time that at least `share` of transactions are shown to stay within.

    The rate of longer ones gets the interval of an error rate. None if no time is long enough.
    """
    ordered, clusters = np.sort(seconds), SubjectClusters.of(people, pieces=pieces)

    def shown(row: int) -> bool:
        longer = Precision.of(clusters, seconds > ordered[row], confidence)
        return longer.high(longer.rate) <= 1 - share

    start = math.ceil(share * (len(ordered) - 1))
    row = bisect_left(range(len(ordered)), True, start, key=shown)
    return float(ordered[row]) if row < len(ordered) and math.isfinite(ordered[row]) else None
