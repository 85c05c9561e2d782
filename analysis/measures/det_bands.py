"""Bands around the DET curves of many groups, and the figures that are read off them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from biotrial.analysis.dataset.pieces import Pieces
from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.curves import Ranking
from biotrial.analysis.measures.reasons import Reasons
from biotrial.analysis.uncertainty.clusters import SubjectClusters
from biotrial.analysis.uncertainty.intervals import (
    Confidence,
    Estimates,
    Precision,
    caution_for,
    error_free_bound,
)
from biotrial.analysis.uncertainty.members import Members
from biotrial.schema.records import Floats, Ints, gathered

MATED, NON_MATED = SIDES = 0, 1
_BASES = (
    "assuming independent trials",
    "allowing for subjects where they are known",
    "allowing for subjects",
)


@dataclass(frozen=True)
class Comparisons:
    """Mated or non-mated attempts, group by group. The rest is as for `SubjectClusters`."""

    scores: Floats  # NaN for a failed acquisition
    members: Members
    pieces: Pieces | int = 1
    lengths: Ints | None = None  # of the groups, if there are several

    @classmethod
    def of(cls, scores: Floats, people: Ints, others: Ints | None = None) -> Self:
        return cls(scores, Members.of(people, others))

    @property
    def spans(self) -> Spans:
        return Spans.one(len(self.scores)) if self.lengths is None else Spans(self.lengths)

    @property
    def acquired_scores(self) -> Floats:
        failed = np.isnan(self.scores)
        return self.scores[~failed] if failed.any() else self.scores


class DetBands:
    """The threshold of each figure is itself an estimate. So both error rates are moved to their
    bounds, which gives a band around the DET curve, and the figure is read off its two edges.

    `rankings` holds the groups that have a curve, and the figures come under the same keys.
    """

    too_few = (
        "too few non-mated trials or subjects to show an FMR of {}: "
        "even with no false match, the bound is {}"
    )

    def __init__(
        self,
        mated: Comparisons,
        non_mated: Comparisons,
        rankings: Mapping[int, Ranking],
        confidence: Confidence,
        cautions: Reasons,
        *,
        with_failures: bool = True,
    ) -> None:
        self.sides, self.rankings, self.confidence = (mated, non_mated), rankings, confidence
        failed = (np.isnan(side.scores) for side in self.sides)
        self._kept = [None if with_failures or not own.any() else ~own for own in failed]
        self.clusters = [
            SubjectClusters(
                s.members if own is None else s.members.take(own, paired=True), s.pieces
            )
            for s, own in zip(self.sides, self._kept, strict=True)
        ]
        self._cautions, self._bases = {}, {}
        for group in rankings:
            crews = [side.crews[group] for side in self.clusters]
            self._cautions[group] = (
                cautions[group] or caution_for(crews[0]) or caution_for(crews[1])
            )
            self._bases[group] = _BASES[sum(crew.roles > 0 for crew in crews)]

    def _each(self, threshold: Callable[[Ranking], float]) -> dict[int, float]:
        return {group: threshold(ranking) for group, ranking in self.rankings.items()}

    def _precisions(self, thresholds: Mapping[int, float], side: int) -> dict[int, Precision]:
        scores, slices = self.sides[side].scores, self.sides[side].spans.slices
        errors = np.zeros(len(scores), bool)
        for group, threshold in thresholds.items():
            own = slices[group]
            if self.rankings[group].distance:
                np.less_equal(scores[own], -threshold, out=errors[own])
            else:
                np.greater_equal(scores[own], threshold, out=errors[own])
        errors = errors if side == NON_MATED else ~errors
        errors = errors if (kept := self._kept[side]) is None else gathered(errors, kept)
        estimates = Estimates.of(self.clusters[side], errors, self.confidence)
        return {group: Precision(estimates, group) for group in thresholds}

    def equal_error_rates(self) -> dict[int, tuple[Figure, Figure]]:
        """At the nearest threshold, and interpolated."""
        points = {group: _equal_errors(ranking) for group, ranking in self.rankings.items()}
        chosen = {group: threshold for group, (threshold, _, _) in points.items()}
        fnmrs, fmrs = (self._precisions(chosen, side) for side in SIDES)
        found = {}
        for group, (threshold, value, between) in points.items():
            ranking, fnmr, fmr = self.rankings[group], fnmrs[group], fmrs[group]
            low = _meeting(ranking, fnmr.low, fmr.low)[0]
            high = _meeting(ranking, fnmr.high, fmr.high)[1]
            eer = Figure(
                value=value,
                low=min(low, value, between),
                high=max(high, value, between),
                method=f"Clopper-Pearson band on the DET curve, {self._bases[group]}",
                threshold=ranking.in_device_units(threshold) if math.isfinite(threshold) else None,
                caution=self._cautions[group],
            )
            found[group] = eer, eer if between == value else replace(eer, value=between)
        return found

    def fnmr_at(self, target: float) -> dict[int, Figure]:
        exact = Fraction(str(target))  # 0.29 × 100 is under 29 in floats

        def allowed(ranking: Ranking) -> int:
            return exact.numerator * len(ranking.non_mated) // exact.denominator

        thresholds = self._each(lambda ranking: ranking.allowing(allowed(ranking)))
        if target == 0:
            return self._at_extremes(thresholds, MATED)
        fnmrs = self._precisions(thresholds, MATED)
        # The precision of an FMR at the target, though the threshold may do better than that.
        at_target = self._each(lambda ranking: ranking.non_mated.item(-max(allowed(ranking), 1)))
        fmrs = self._precisions(at_target, NON_MATED)

        def of(group: int, ranking: Ranking, fnmr: Precision, fmr: Precision) -> Figure:
            trials, most = len(ranking.non_mated), allowed(ranking)
            surely = bisect_left(range(most + 1), True, key=lambda n: fmr.high(n / trials) > target)
            perhaps = _first(most, trials + 1, lambda n: fmr.low(n / trials) > target)
            low = fnmr.low(ranking.rates(ranking.allowing(perhaps - 1))[0])
            high = fnmr.high(ranking.rates(ranking.allowing(surely - 1))[0]) if surely else 1.0
            caution = self._cautions[group]
            if not surely:
                too_few = self.too_few.format(_percent(target), _percent(fmr.high(0)))
                caution = too_few + (f"; {caution}" if caution else "")
            method = f"Clopper-Pearson band on the DET curve, {self._bases[group]}"
            threshold = ranking.in_device_units(thresholds[group])
            return _point(fnmr, threshold, low, high, method, caution)

        return {g: of(g, ranking, fnmrs[g], fmrs[g]) for g, ranking in self.rankings.items()}

    def zero_fnmr(self) -> dict[int, Figure]:
        return self._at_extremes(self._each(lambda ranking: ranking.mated.item(0)), NON_MATED)

    def _at_extremes(self, thresholds: dict[int, float], side: int) -> dict[int, Figure]:
        """No test shows a rate of zero, so the interval is that of the threshold found."""
        other, sizes = ("FMR", "FNMR")[side], self.clusters[1 - side].error_free_size.tolist()
        figures = {}
        for group, found in self._precisions(thresholds, side).items():
            bound = _percent(error_free_bound(sizes[group], self.confidence.tail))
            method = f"Clopper-Pearson at this threshold, where {other} may be {bound}"
            figures[group] = _point(
                found,
                self.rankings[group].in_device_units(thresholds[group]),
                found.low(found.rate),
                found.high(found.rate),
                f"{method}, {self._bases[group]}",
                self._cautions[group],
            )
        return figures


def _equal_errors(ranking: Ranking) -> tuple[float, float, float]:
    """The threshold, the EER there, and the EER between the two nearest thresholds."""
    mated, non_mated, ends = len(ranking.mated), len(ranking.non_mated), ranking.crossing()
    errors = [ranking.errors(threshold) for threshold in ends]
    totals = [missed * non_mated + passed * mated for missed, passed in errors]
    (fnmr1, fmr1), (fnmr2, fmr2) = ((missed / mated, n / non_mated) for missed, n in errors)
    part = 0.0 if ends[0] == ends[1] else (fmr1 - fnmr1) / (fmr1 - fnmr1 + fnmr2 - fmr2)
    between = fnmr1 + part * (fnmr2 - fnmr1)
    return ends[totals[1] < totals[0]], min(totals) / (2 * mated * non_mated), between


def _meeting(
    ranking: Ranking, fnmr: Callable[[float], float], fmr: Callable[[float], float]
) -> tuple[float, float]:
    """The rates between which one edge of the band crosses FNMR = FMR."""
    mated, non_mated = ranking.mated, ranking.non_mated
    seen: dict[int, tuple[float, float]] = {}

    def edge(row: int) -> tuple[float, float]:
        """With tied mated scores taken one at a time, so that the steps are the finest."""
        if row not in seen:
            passed = len(non_mated) - int(non_mated.searchsorted(mated[row]))
            seen[row] = fnmr(row / len(mated)), fmr(passed / len(non_mated))
        return seen[row]

    def crossed(row: int) -> bool:
        missed, passed = edge(row)
        return missed >= passed

    row = _first(0, len(mated), crossed)
    before = edge(row - 1) if row else (fnmr(0), 1.0)
    after = edge(row) if row < len(mated) else (fnmr(1), fmr(0))
    return max(before[0], after[1]), min(after[0], before[1]) if row else after[0]


def _point(
    found: Precision, threshold: float, low: float, high: float, method: str, caution: str | None
) -> Figure:
    return Figure(
        value=found.rate,
        errors=found.errors,
        trials=found.crew.trials,
        low=low,
        high=high,
        method=method,
        threshold=threshold,
        caution=caution,
    )


def _first(start: int, stop: int, holds: Callable[[int], bool]) -> int:
    """The first number for which something holds, or `stop`, when it is likely near `start`."""
    step = 1 + math.isqrt(start)
    while start + step < stop and not holds(start + step):
        start, step = start + step, 2 * step
    return start + bisect_left(range(start, min(start + step, stop)), True, key=holds)


def _percent(rate: float) -> str:
    return np.format_float_positional(100 * rate, 2, fractional=False, trim="-") + "%"
