"""Intervals on the difference between two rates or two means, paired by subject.

Each person's pull on the first figure is set against their pull on the second. Someone who is on
one side only has no pull on the other, so one formula serves the same crew, two crews, or a mix.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.figure import Figure
from biotrial.analysis.uncertainty.clusters import SubjectClusters
from biotrial.analysis.uncertainty.derived import extremes
from biotrial.analysis.uncertainty.intervals import (
    Confidence,
    Precision,
    Trials,
    caution_for,
    error_free_bound,
)
from biotrial.analysis.uncertainty.time_bounds import skew_allowance
from biotrial.schema.records import Floats, Mask

LEAST_SKEW = 1.0  # that is assumed of one person's difference in time
FEWEST_PAIRED = 4  # a correlation over fewer people is noise


def rate_difference(first: Trials, second: Trials, confidence: Confidence) -> Figure:
    """First less second, by Newcombe's method: the arms of the two rates' own intervals are
    combined as standard errors would be."""
    sides = [
        Precision.of(
            SubjectClusters.of(side.people, side.others, side.pieces),
            side.values.astype(bool),
            confidence,
        )
        for side in (first, second)
    ]
    pulls = _Pulls(first, second)
    correlation = pulls.correlation()
    if max(first.pieces, second.pieces) > 1:  # the pairing is known only within each piece
        correlation = min(correlation, 0.0)
    (down1, up1), (down2, up2) = (
        (side.rate - side.low(side.rate), side.high(side.rate) - side.rate) for side in sides
    )
    # However alike the two sides were, the next person may fail on just one of them.
    unseen = min(error_free_bound(side.error_free_size, confidence.tail) for side in sides)

    def combined(one: float, other: float) -> float:
        arm = math.sqrt(max(0, one**2 + other**2 - 2 * correlation * one * other))
        return max(arm, min(unseen, max(one, other)))

    value = sides[0].rate - sides[1].rate
    return Figure(
        value=value,
        low=max(-1.0, value - combined(down1, up2)),
        high=min(1.0, value + combined(up1, down2)),
        method=f"Newcombe's combination of the two intervals, {pulls.basis}",
        caution=caution_for(sides[0].crew) or caution_for(sides[1].crew),
    )


def mean_difference(first: Trials, second: Trials, confidence: Confidence) -> Figure:
    """First less second, by Student's t on each person's pull."""
    pulls = _Pulls(first, second)
    value = pulls.means[0] - pulls.means[1]
    figure = Figure(value=value)
    if pulls.freedom < 1:
        return replace(figure, caution="an interval needs two or more subjects on each side")
    variance = float(np.square(pulls.first - pulls.second).sum()) + sum(pulls.unnamed)
    pieces = max(first.pieces, second.pieces)
    freedom = max(1.0, pulls.freedom / pieces)
    down = up = float(stdtrit(freedom, 1 - confidence.tail))
    if confidence.sides == 1:  # skew takes from one tail what it gives to the other
        apart, least = pulls.first - pulls.second, LEAST_SKEW / math.sqrt(freedom + 1)
        spans = Spans.one(len(apart))
        down, up = (up + skew_allowance(s * apart, spans, up, least).item() for s in (-1, 1))
    error, method = math.sqrt(variance * pieces), f"Student's t, {pulls.basis}"
    return replace(figure, low=value - down * error, high=value + up * error, method=method)


def unpaired_difference(first: Figure, second: Figure) -> Figure:
    """For figures that are not a mean over trials. It is on the wide side for a shared crew.

    With undetermined trials, the interval runs from the least difference to the greatest.
    """
    reason = first.reason or second.reason
    if not (first.measurable and second.measurable):
        return Figure.not_measurable(reason or "")
    one, other = extremes(first), extremes(second)
    least, most = min(one) - max(other), max(one) - min(other)
    if first.value is None or second.value is None:
        figure = Figure(at_least=least, at_most=most, reason=reason)
    else:
        figure = Figure(value=most, caution=first.caution or second.caution)
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return figure
    return replace(
        figure,
        low=least - math.hypot(min(one) - first.low, second.high - max(other)),
        high=most + math.hypot(first.high - max(one), min(other) - second.low),
        method="Newcombe's combination of the two intervals, without pairing",
    )


class _Pulls:
    """How far each person moves the mean of each side."""

    def __init__(self, first: Trials, second: Trials) -> None:
        roles = [r for side in (first, second) for r in (side.people, side.others) if r is not None]
        self._bins = max(int(role.max()) for role in roles) + 2
        self.means: list[float] = []
        self.unnamed: list[float] = []  # the variance from trials that name no one
        self.freedom = math.inf
        self.first, in_first = self._measure(first)
        self.second, in_second = self._measure(second)
        self.in_both = int(np.count_nonzero(in_first & in_second))
        self.basis = "assuming independent trials"
        if self.in_both:
            everyone = np.count_nonzero(in_first | in_second)
            self.basis = f"paired by subject ({self.in_both:,} of {everyone:,} are in both)"
        elif in_first.any() or in_second.any():
            self.basis = "allowing for subjects (none is in both)"

    def _measure(self, side: Trials) -> tuple[Floats, Mask]:
        order = side.values.argsort()  # so that rounding does not depend on the order of trials
        values, trials = side.values[order].astype(np.float64), len(order)
        self.means.append(float(values.mean()))
        residuals = (values - self.means[-1]) / trials
        pull, tried, alone = np.zeros(self._bins), np.zeros(self._bins), np.ones(trials, np.bool_)
        for role in (side.people, side.others):
            if role is not None:
                bins = role[order] + 1
                pull += np.bincount(bins, residuals, self._bins)
                tried += np.bincount(bins, minlength=self._bins)
                alone &= bins == 0
        pull, tried = pull[1:], tried[1:]
        # Each trial pulled the mean towards itself, which makes its own residual too small.
        pull /= np.sqrt(np.maximum(1 - tried / trials, 1 / trials))
        self.unnamed.append(float(np.square(residuals[alone]).sum()) * trials / max(1, trials - 1))
        sizes = np.count_nonzero(alone) + np.square(tried).sum()
        equal_people = (np.count_nonzero(alone) + tried.sum()) ** 2 / sizes
        several = np.count_nonzero(alone) + np.count_nonzero(tried) > 1
        self.freedom = min(self.freedom, max(1.0, equal_people - 1) if several else 0.0)
        return pull, tried > 0

    def correlation(self) -> float:
        """Taken one standard error low, since too high a guess would narrow the interval."""
        variances = [
            float(np.square(pull).sum()) + unnamed
            for pull, unnamed in zip((self.first, self.second), self.unnamed, strict=True)
        ]
        # Where every person has the same rate, what is left of their pulls is rounding.
        if self.in_both < FEWEST_PAIRED or min(variances) < 1e-24:
            return 0.0
        found = float((self.first * self.second).sum()) / math.sqrt(variances[0] * variances[1])
        if found <= 0:
            return found
        return max(0.0, math.tanh(math.atanh(min(found, 1 - 1e-9)) - (self.in_both - 3) ** -0.5))
