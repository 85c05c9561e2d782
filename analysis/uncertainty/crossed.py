"""Intervals on trials that cross people with references, from sums and never from a row a trial."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.figure import Figure
from biotrial.analysis.uncertainty.clusters import Clusters, Failures, worth
from biotrial.analysis.uncertainty.intervals import Confidence, Estimates, Precision, figure_of
from biotrial.schema.records import Floats, Ints, Mask

WEIGHTS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Crossing:
    """Counts for each ordered pair of different people: `offered @ meets`, and some exceptions.

    A *sort* of trial meets one set of people. Each exception adds its `change` to one pair.
    """

    offered: Floats  # by person and sort
    meets: Mask  # by sort and other person
    people: Ints
    others: Ints
    change: Ints

    @cached_property
    def _with_themselves(self) -> Floats:
        own: Floats = (self.offered * self.meets.T).sum(1)
        return own

    @cached_property
    def by_person(self) -> Ints:
        """In both roles."""
        counts = self.offered @ self.meets.sum(1) + self.offered.sum(0) @ self.meets
        counts -= 2 * self._with_themselves
        for role in (self.people, self.others):
            counts += np.bincount(role, self.change, len(counts))
        whole: Ints = counts.astype(np.int64)
        return whole

    @property
    def total(self) -> int:
        return int(self.by_person.sum()) // 2

    def with_exceptions(self, people: Ints, others: Ints, change: Ints) -> Self:
        changed = change != 0
        return replace(self, people=people[changed], others=others[changed], change=change[changed])

    def worth_of_pairs(self, correlation: float) -> float:
        """See `worth`. People who offer the same and meet the same are counted together."""
        kinds, alike = np.unique(
            np.hstack([self.offered, self.meets.T]), axis=0, return_counts=True
        )
        offered, meets = np.hsplit(kinds, 2)
        trials = offered @ meets.T
        pairs = (np.outer(alike, alike) - np.diag(alike)) / 2
        total = float((pairs * worth(trials + trials.T, correlation)).sum())
        width = np.int64(len(self.offered))
        keys = np.minimum(self.people, self.others) * width + np.maximum(self.people, self.others)
        keys, place = np.unique(keys, return_inverse=True)
        first, second = np.divmod(keys, width)
        usual = np.zeros(len(keys))
        for each, met in zip(self.offered.T, self.meets, strict=True):
            usual += each[first] * met[second] + each[second] * met[first]
        changed = usual + np.bincount(place, self.change)
        return total + float((worth(changed, correlation) - worth(usual, correlation)).sum())

    def weighted(self, weights: Floats) -> Floats:
        """The total, for each row of how many times each person is drawn."""
        from scipy.sparse import csr_array

        size = (len(self.offered),) * 2
        changes = csr_array((self.change.astype(float), (self.people, self.others)), size)
        totals: Floats = ((weights @ self.offered) * (weights @ self.meets.T)).sum(1)
        totals += ((weights @ changes - weights * self._with_themselves) * weights).sum(1)
        return totals


class CrossedClusters(Clusters):
    """Of one group."""

    def __init__(self, crossing: Crossing, pieces: int = 1) -> None:
        self.crossing, self.present = crossing, np.flatnonzero(crossing.by_person)
        self.trials, self.roles, self.pieces = np.array([[crossing.total], [2], [pieces]])
        self.unnamed, self.lacks_a_role = np.zeros(1, np.int64), np.zeros(1, bool)
        self.tried = crossing.by_person[self.present].astype(np.float64)
        self.spans = Spans.one(len(self.present))

    def _worth_of_pairs(self, correlation: float) -> Floats:
        return np.array([self.crossing.worth_of_pairs(correlation)])


def crossed_rate(clusters: CrossedClusters, errors: Crossing, confidence: Confidence) -> Figure:
    """The share of one or more trials that are errors."""
    by_person = errors.by_person[clusters.present]
    failed = Failures(np.array([errors.total]), clusters.unnamed, by_person)
    found = Precision(Estimates(clusters, failed, confidence.tail, confidence.sides), 0)
    resample = partial(_resampled, clusters, errors, confidence)
    return figure_of(found, confidence, resample, "bootstrap of people in both roles")


def _resampled(clusters: CrossedClusters, errors: Crossing, confidence: Confidence) -> Floats:
    """A person who is drawn brings both their probes and their reference."""
    random, crew = np.random.default_rng(confidence.seed), len(clusters.present)
    batch, rates = max(1, WEIGHTS_AT_ONCE // len(errors.offered)), []
    for done in range(0, confidence.replicates, batch):
        size = min(batch, confidence.replicates - done)
        weights = np.zeros((size, len(errors.offered)))
        weights[:, clusters.present] = random.multinomial(crew, np.full(crew, 1 / crew), size)
        trials = clusters.crossing.weighted(weights)
        rates.append(errors.weighted(weights)[trials > 0] / trials[trials > 0])
    return np.concatenate(rates)
