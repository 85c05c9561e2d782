"""Confidence intervals on error rates, allowing for the fact that people differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np
from scipy.special import betaincinv

from biotrial.analysis.figure import Figure
from biotrial.analysis.uncertainty.absentees import further_matches, with_a_failing_person
from biotrial.analysis.uncertainty.bootstrap import resampled_rates
from biotrial.analysis.uncertainty.clusters import Clusters, Crew, Failures, SubjectClusters
from biotrial.schema.errors import UsageError
from biotrial.schema.records import Floats, Ints, Mask

FEWEST_REPLICATES, MOST_REPLICATES = 1_000, 1_000_000
FEW_ERRORS = 30
MANY_GROUPS = 20
NO_TRIALS = Figure.not_measurable("there are no such trials")


@dataclass(frozen=True, kw_only=True)
class Confidence:
    level: float = 0.95
    sides: Literal[1, 2] = 2  # one-sided: each end is a bound at `level` by itself
    method: Literal["effective", "bootstrap"] = "effective"
    replicates: int = FEWEST_REPLICATES
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0.5 <= self.level < 1:
            raise UsageError("confidence must be at least 0.5 and under 1, such as 0.95")
        if self.sides not in (1, 2):
            raise UsageError("an interval has 1 or 2 sides")
        if self.method not in ("effective", "bootstrap"):
            raise UsageError("the interval method must be effective or bootstrap")
        if not FEWEST_REPLICATES <= self.replicates <= MOST_REPLICATES:
            raise UsageError(
                f"the bootstrap takes {FEWEST_REPLICATES:,} to {MOST_REPLICATES:,} replicates"
            )
        if self.seed < 0:
            raise UsageError("the seed must be 0 or more")

    @property
    def tail(self) -> float:
        return (1 - self.level) / self.sides

    @property
    def is_summary(self) -> bool:
        """Whether a figure follows from a few sums over its trials."""
        return self.sides == 2 and self.method == "effective" and not isinstance(self, Tracing)


@dataclass(frozen=True, kw_only=True)
class Tracing(Confidence):
    """Has each rate keep its trials, so that two analyses can be set side by side."""


@dataclass(frozen=True)
class Trials:
    """Whether each trial was an error, or how long it took. See `SubjectClusters`."""

    values: Mask | Floats
    people: Ints
    others: Ints | None = None
    pieces: int = 1


@dataclass(frozen=True, kw_only=True)
class Traced(Figure):
    behind: Trials = field(compare=False)


def upper_bound(rate: float, size: float, tail: float, worst: float = 0.0) -> float:
    """Clopper and Pearson's, for a sample size that need not be whole.

    Their bound allows for one more error. Errors come in lumps, and a crew may have missed the
    largest, so this allows for one more person like the `worst`, if that is more.
    """
    if rate >= 1:
        return 1.0
    return float(betaincinv(rate * size + max(1, worst * size), size - rate * size, 1 - tail))


def lower_bound(rate: float, size: float, tail: float, best: float = 0.0) -> float:
    if rate <= 0:
        return 0.0
    return float(betaincinv(rate * size, size - rate * size + max(1, best * size), tail))


def error_free_bound(size: float, tail: float) -> float:
    return -math.expm1(math.log(tail) / size)


class Precision:
    """How well one group's trials fix a rate. It also serves for rates at nearby thresholds."""

    def __init__(self, estimates: "Estimates", group: int) -> None:
        self._estimates, self._group = estimates, group
        self.crew, self.tail = estimates.clusters.crews[group], estimates.tail
        self.errors, self.size, self.worst, self.best = estimates.evidence[group]
        self.rate = self.errors / self.crew.trials
        # Each end may carry a claim by itself.
        self.alone = estimates.sides == 1 and self.crew.roles > 0

    @classmethod
    def of(cls, clusters: SubjectClusters, errors: Mask, confidence: Confidence) -> Self:
        """Of the only group."""
        return cls(Estimates.of(clusters, errors, confidence), 0)

    @property
    def error_free_size(self) -> float:
        return self._estimates.clusters.error_free_size.item(self._group)

    def high(self, rate: float) -> float:
        high = self._at_least_error_free(upper_bound(rate, self.size, self.tail, self.worst))
        return max(high, self._with_worse(rate)) if self.alone else high

    def low(self, rate: float) -> float:
        low = lower_bound(rate, self.size, self.tail, self.best)
        successes = self._at_least_error_free(1 - low)
        if self.alone:
            successes = max(successes, self._with_better(1 - rate))
        return low if successes == 1 - low else 1 - successes

    @cached_property
    def _by_person(self) -> tuple[Floats, Floats]:
        """Trials and errors."""
        clusters = self._estimates.clusters
        own = clusters.spans.slices[self._group]
        return clusters.tried[own], self._estimates.by_person[own].astype(float)

    @cached_property
    def _with_worse(self) -> Callable[[float], float]:
        return self._with_absentees(*self._by_person, self.rate)

    @cached_property
    def _with_better(self) -> Callable[[float], float]:
        tried, failed = self._by_person
        return self._with_absentees(tried, tried - failed, 1 - self.rate)

    def _with_absentees(
        self, tried: Floats, failed: Floats, seen: float
    ) -> Callable[[float], float]:
        crew, tail, size = self.crew, self.tail, self.size
        if crew.roles == 2:
            least = error_free_bound(self._estimates.clusters.pairs.item(self._group), tail)
            excess = float((failed - seen * tried).max()) * crew.pieces
            worst = further_matches(excess, tail) / crew.trials
            return lambda rate: max(least, upper_bound(rate, size, tail, worst))
        bound, error_free = (
            with_a_failing_person(tried, each, tail, crew.pieces)
            for each in (failed, np.zeros_like(failed))
        )
        least = error_free(0)
        return lambda rate: max(least, bound(rate))

    def _at_least_error_free(self, bound: float) -> float:
        """Making an error must not earn a better bound than making none."""
        if bound >= 1:
            return bound
        crew, needed = self.crew, math.log(self.tail) / math.log1p(-bound)
        # Counting pairs takes a sort, and there are at least half as many as there are people.
        if crew.people > 2 * needed * crew.pieces or self.error_free_size >= needed:
            return bound
        return max(bound, error_free_bound(self.error_free_size, self.tail))


class Estimates:
    """What each group's errors say of its rate."""

    def __init__(self, clusters: Clusters, failed: Failures, tail: float, sides: int) -> None:
        self.clusters, self.by_person = clusters, failed.by_person
        self.tail, self.sides = tail, sides
        columns = (column.tolist() for column in (failed.errors, *clusters.evidence(failed, tail)))
        self.evidence: list[tuple[int, float, float, float]] = list(zip(*columns, strict=True))

    @classmethod
    def of(cls, clusters: SubjectClusters, errors: Mask, confidence: Confidence) -> Self:
        return cls(clusters, clusters.failures(errors), confidence.tail, confidence.sides)


def rate(
    errors: Mask, people: Ints, others: Ints | None, confidence: Confidence, pieces: int = 1
) -> Figure:
    """The share of one or more trials that are errors.

    `people` holds the code of the person behind each trial, or UNKNOWN. For non-mated trials,
    `others` holds the person claimed.
    """
    return rates_in(SubjectClusters.of(people, others, pieces), errors, confidence)[0]


def rates_in(clusters: SubjectClusters, errors: Mask, confidence: Confidence) -> list[Figure]:
    """The `rate` of each group."""
    estimates, crews = Estimates.of(clusters, errors, confidence), clusters.crews

    def resample(group: int) -> Floats:
        roles, own = clusters.people(group, used_only=True), errors[clusters.rows[group]]
        return resampled_rates(own, roles, confidence.replicates, confidence.seed)

    def of(group: int) -> Figure:
        if not crews[group].trials:
            return NO_TRIALS
        found = Precision(estimates, group)
        figure = figure_of(found, confidence, partial(resample, group), "nested bootstrap")
        if not isinstance(confidence, Tracing):
            return figure
        people, *others = clusters.people(group)
        claimed = others[0] if others else None
        trials = Trials(errors[clusters.rows[group]], people, claimed, found.crew.pieces)
        return Traced(**vars(figure), behind=trials)

    if len(crews) < MANY_GROUPS or not confidence.is_summary:
        return [of(group) for group in range(len(crews))]
    # Small groups often fare alike, and then share a figure.
    first: dict[object, int] = {}
    fates = zip(crews, estimates.evidence, clusters.error_free_size.tolist(), strict=True)
    like = [first.setdefault(fate, group) for group, fate in enumerate(fates)]
    figures = {group: of(group) for group in first.values()}
    return [figures[group] for group in like]


def figure_of(
    found: Precision, confidence: Confidence, resample: Callable[[], Floats], bootstrap: str
) -> Figure:
    """`resample` gives the rate of each replicate, under the method that `bootstrap` names."""
    crew = found.crew
    method, caution = method_for(crew), caution_for(crew)
    obstacle = _bootstrap_obstacle(found) if confidence.method == "bootstrap" else None
    if confidence.method == "bootstrap" and not obstacle:
        rates = resample()
        low, high = map(float, np.quantile(rates, [confidence.tail, 1 - confidence.tail]))
        low, high = min(low, found.rate), max(high, found.rate)
        method = f"{bootstrap}, {confidence.replicates:,} replicates, seed {confidence.seed}"
        if min(found.errors, crew.trials - found.errors) < FEW_ERRORS:
            caution = f"a bootstrap interval on under {FEW_ERRORS} errors is often too narrow"
    else:
        low, high = found.low(found.rate), found.high(found.rate)
        method += " and for those whom the crew may have missed" if found.alone else ""
        method += f" (no bootstrap: {obstacle})" if obstacle else ""
    return Figure(
        value=found.rate,
        errors=found.errors,
        trials=crew.trials,
        low=low,
        high=high,
        method=method,
        caution=caution,
    )


def method_for(crew: Crew) -> str:
    if not crew.roles:
        return "Clopper-Pearson, assuming independent trials"
    method = "Clopper-Pearson on the effective sample size, allowing for subjects"
    return f"{method} on one side of each comparison" if crew.lacks_a_role else method


def caution_for(crew: Crew) -> str | None:
    if crew.people == 1:
        return "one subject says little about any other, so the interval is wide"
    if crew.roles and crew.named_share < 0.9:
        return (
            f"{1 - crew.named_share:.0%} of identities are missing; the interval takes those "
            "trials to come from the same people as the rest"
        )
    return None


def _bootstrap_obstacle(found: Precision) -> str | None:
    if found.rate in (0, 1):
        return "every replicate would be the same"
    if found.crew.named_share < 1 or found.crew.pieces > 1:
        return "it needs every identity"
    return "it needs several subjects" if found.crew.people == 1 else None
