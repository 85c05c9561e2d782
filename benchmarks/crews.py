"""Simulated tests whose true error rates are known, for the coverage study and the tests."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri


@dataclass(frozen=True)
class Cells:
    """Trials and errors for each person, or for each ordered pair."""

    tried: np.ndarray
    failed: np.ndarray
    people: np.ndarray
    others: np.ndarray | None = None

    def trials(self):
        """The first three arguments of `rate`."""
        turn = np.arange(self.tried.sum()) - np.repeat(self.tried.cumsum() - self.tried, self.tried)
        others = None if self.others is None else np.repeat(self.others, self.tried)
        return turn < np.repeat(self.failed, self.tried), np.repeat(self.people, self.tried), others


def trial_counts(random, cells, each):
    """`each` trials, or for "unequal" a long-tailed number that averages about ten."""
    if each == "unequal":
        return np.ceil(random.lognormal(1.75, 1, cells)).astype(int)
    return np.full(cells, each)


def own_rates(random, rate, correlation, size):
    if correlation == 0 or not np.any(rate):
        return np.full(size, rate)
    if correlation == 1:
        return (random.random(size) < rate).astype(float)
    weight = 1 / correlation - 1
    return random.beta(rate * weight, (1 - rate) * weight, size)


def ordered_pairs(people):
    return tuple(role.astype(np.int32) for role in np.nonzero(~np.eye(people, dtype=bool)))


def mated(random, rate, people, correlation, each=10):
    """Beta-binomial errors."""
    tried = trial_counts(random, people, each)
    failed = random.binomial(tried, own_rates(random, rate, correlation, people))
    return Cells(tried, failed, np.arange(people, dtype=np.int32))


def non_mated(random, rate, people, sd, each=10):
    """Probit errors, with an effect for each of the two people and one for the pair."""
    first, second = ordered_pairs(people)
    person, pair = random.normal(0, sd, people), np.triu(random.normal(0, sd, (people, people)))
    effect = person[first] + person[second] + (pair + pair.T)[first, second]
    tried = trial_counts(random, people, each)[first]
    failed = random.binomial(tried, ndtr(ndtri(rate) * np.sqrt(1 + 3 * sd**2) + effect))
    return Cells(tried, failed, first, second)


def scores(random, gap, people, mated_each, non_mated_each):
    """Mated and non-mated (scores, people, others), normal with sd 1 and means `gap` apart.

    People who match themselves poorly also match others more easily.
    """
    own = np.repeat(np.arange(people, dtype=np.int32), mated_each)
    first, second = (np.repeat(role, non_mated_each) for role in ordered_pairs(people))
    goat = random.normal(0, 1, people)
    lamb = 0.4 * (0.5 * goat + random.normal(0, 0.75**0.5, people))
    mated_scores = gap - 0.6 * goat[own] + random.normal(0, 0.8, len(own))
    other_scores = lamb[first] + lamb[second] + random.normal(0, 0.68**0.5, len(first))
    return (mated_scores, own), (other_scores, first, second)
