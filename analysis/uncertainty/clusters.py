"""The people behind each group's trials, and how much independent evidence those trials hold."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from biotrial.analysis.dataset.groups import Groups, narrowest, tally
from biotrial.analysis.dataset.pieces import Pieces
from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.uncertainty.members import Members
from biotrial.schema.records import Floats, Ints, Mask, gathered

# A role that is named on fewer of the trials says too little of how the rest cluster.
LEAST_NAMED = 0.25
# With no errors there is no correlation to measure, so a high one is assumed.
ASSUMED_CORRELATION = 0.6


def worth(trials: Ints | Floats | float, correlation: float = ASSUMED_CORRELATION) -> Floats:
    """How many independent trials one person's, or one pair's, count for if none is an error."""
    return np.divide(trials, 1 + np.maximum(trials - 1, 0) * correlation)


def small_sample_factor(freedom: Any, tail: float) -> Any:
    """(z/t)²: the share of a sample size that is left once its variance is only an estimate."""
    tail = min(tail, 0.49)  # both quantiles vanish at one half
    return (ndtri(tail) / stdtrit(freedom, tail)) ** 2


class Failures(NamedTuple):
    errors: Ints  # of each group
    unnamed: Ints  # those that name no one
    by_person: Ints


class Evidence(NamedTuple):
    """For each group."""

    size: Floats  # the number of independent trials that would give as precise a rate
    worst: Floats  # the most that one person raises the rate
    best: Floats  # the most that one person lowers it


class Crew(NamedTuple):
    """The people behind one group's trials."""

    trials: int
    people: int
    roles: int  # those that are named often enough: none, one, or both of a pair
    pieces: int
    named_share: float
    lacks_a_role: bool


class Clusters(ABC):
    """Each group's trials, counted by person.

    After retention, one person may stand under as many as `pieces` codes. At worst, the same
    people fail in every piece, and the trials hold that many times less evidence.
    """

    # For each group, as in `Crew`.
    trials: Ints
    roles: Ints
    pieces: Ints
    lacks_a_role: Mask
    unnamed: Ints  # the places in those roles that name no one

    tried: Floats  # by each person
    spans: Spans  # the people of each group

    @cached_property
    def crews(self) -> list[Crew]:
        columns = self.trials, self.spans.lengths, self.roles, self.pieces
        rest = self._named_share, self.lacks_a_role
        return list(map(Crew, *(column.tolist() for column in (*columns, *rest))))

    @cached_property
    def _named_share(self) -> Floats:
        places = self.roles * self.trials
        return np.where(places > 0, 1 - self.unnamed / np.maximum(places, 1), 0.0)

    def evidence(self, failed: Failures, tail: float) -> Evidence:
        varied = (self.roles > 0) & (failed.errors > 0) & (failed.errors < self.trials)
        size = np.ones(len(varied)) if varied.all() else np.where(varied, 1, self.error_free_size)
        found = Evidence(size, np.zeros(len(varied)), np.zeros(len(varied)))
        if not (varied := varied & (self.spans.lengths > 1)).any():
            return found
        spans, trials, pieces = self.spans, self.trials, self.pieces
        with np.errstate(divide="ignore", invalid="ignore"):  # in groups that are not `varied`
            share = failed.errors / trials
            residuals = failed.by_person - spans.each_row(share) * self.tried
            variance, freedom = self._variance(residuals, failed, share)
            size[varied] = (trials * np.fmin(1.0, failed.errors * (1 - share) / variance))[varied]
        # Twice, since a few people who fail in every piece look like many who fail a little.
        freedom = np.maximum(freedom / pieces**2, np.minimum(freedom, 1))
        size[varied] *= small_sample_factor(freedom[varied], tail) / pieces[varied]
        # The variance of paired trials counts each pair twice, which is margin enough.
        if (own := varied & (self.roles == 1)).any():
            size[own] = np.maximum(size, self._least_size / pieces)[own]
            found.worst[own] = spans.reduce(np.maximum, residuals)[own] / trials[own] * pieces[own]
            found.best[own] = -spans.reduce(np.minimum, residuals)[own] / trials[own] * pieces[own]
        return found

    def _variance(
        self, residuals: Floats, failed: Failures, share: Floats
    ) -> tuple[Floats, Floats]:
        """The variance of the count of errors, and the degrees of freedom of that estimate."""
        spans, people = self.spans, self.spans.lengths
        squares = spans.sort(np.square(residuals) * self._leverage)
        variance = spans.total(squares)
        spread = spans.total(np.square(squares)) - variance**2 / people
        freedom = np.where(self.roles == 2, people - 1, np.maximum(1, self._least_size - 1))
        satterthwaite = np.where(spread > 0, 2 * variance**2 / spread, np.inf)
        freedom = np.minimum(freedom, satterthwaite)
        if not self.unnamed.any():
            return variance, freedom

        # Two trials of one person show their covariance only if both are named, so scale it up.
        def if_independent(failures: Ints, trials: Ints) -> Floats:
            return failures * (1 - share) ** 2 + (trials - failures) * share**2

        alone = if_independent(failed.unnamed, self.unnamed)
        named = if_independent(failed.errors, self.trials) * self.roles - alone
        variance += np.maximum(0.0, variance - named) * (self._named_share**-2 - 1)
        return variance + alone, freedom * np.where(variance > 0, 1 + alone / variance, 1) ** 2

    @cached_property
    def _leverage(self) -> Floats:
        """n/(n − 1) for equal trials. Someone with many pulls the rate towards their own."""
        trials, pieces, roles = map(self.spans.each_row, (self.trials, self.pieces, self.roles))
        return np.where(roles == 2, 1.0, trials / np.maximum(trials - self.tried * pieces, 1))

    @cached_property
    def _least_size(self) -> Floats:
        """If each person always or never failed. With equal trials, the number of people."""
        total, squares = self.spans.total(self.tried), self.spans.total(np.square(self.tried))
        return np.asarray(total**2 / np.maximum(squares, 1))

    @cached_property
    def error_free_size(self) -> Floats:
        """The number of independent trials that these would count for, had none been an error."""
        size = self.trials.astype(np.float64)
        if (own := self.roles == 1).any():
            size[own] = self._worth_of_people()[own]
        if (own := self.roles == 2).any():
            size[own] = self._worth_of_pairs(ASSUMED_CORRELATION)[own]
        return size / self.pieces

    @cached_property
    def pairs(self) -> Floats:
        """The unordered pairs of people who met."""
        return self._worth_of_pairs(1) / self.pieces

    def _worth_of_people(self) -> Floats:
        """Those who are not named count as one."""
        ordered = self.spans.sort(self.tried.copy())
        return np.asarray(self.spans.total(worth(ordered)) + worth(self.unnamed))

    @abstractmethod
    def _worth_of_pairs(self, correlation: float) -> Floats:
        """The sum of `worth` over each group's pairs."""


class SubjectClusters(Clusters):
    """Of trials that have a row each. For non-mated ones, `members` has both roles."""

    def __init__(self, members: Members, pieces: Pieces | Ints | int = 1) -> None:
        self.members, everyone, named = members, members.spans, members.named
        tallies = [tally(role, len(members)) for role in members.roles]
        self.trials = everyone.total(tallies[0])
        least = np.maximum(LEAST_NAMED * self.trials, 1)
        self._used = [everyone.total(each * named) >= least for each in tallies]
        self.roles = sum(self._used, np.zeros_like(self.trials))
        self.lacks_a_role = self.roles < len(tallies)
        tried = self._in_used_roles(tallies)
        self._present, self.unnamed = named & (tried > 0), everyone.total(tried * ~named)
        self.tried, self.spans = tried[self._present].astype(float), everyone.where(self._present)
        if isinstance(pieces, Pieces):
            pieces = pieces.in_groups(members.person, everyone, np.any(tallies, axis=0) & named)
        self.pieces = np.where(self.roles > 0, pieces, 1)

    @classmethod
    def of(cls, people: Ints, others: Ints | None = None, pieces: int = 1) -> Self:
        """Of one group. `people` holds the code of the person behind each trial, or UNKNOWN. For
        non-mated trials, `others` holds the person claimed."""
        return cls(Members.of(people, others), pieces)

    def _in_used_roles(self, tallies: list[Ints]) -> Ints:
        each = zip(tallies, map(self.members.spans.each_row, self._used), strict=True)
        return np.asarray(sum(counts * used for counts, used in each))

    def count(self, trials: Mask) -> Ints:
        """In each group."""
        if len(self.trials) == 1 or not trials.any():
            return np.full(len(self.trials), np.count_nonzero(trials))
        return self.members.spans.total(tally(self.members.roles[0], len(self.members), trials))

    def failures(self, errors: Mask) -> Failures:
        members = self.members
        tallies = [tally(role, len(members), errors) for role in members.roles]
        failed, total = self._in_used_roles(tallies), members.spans.total
        return Failures(total(tallies[0]), total(failed * ~members.named), failed[self._present])

    @cached_property
    def rows(self) -> list[Ints | slice]:
        """The trials of each group."""
        if len(self.trials) == 1:
            return [slice(None)]
        groups = Groups.of_spans(self.members.spans).where(self.members.roles[0])
        return [*Spans(self.trials).split(groups.order)]

    def people(self, group: int, *, used_only: bool = False) -> list[Ints]:
        """The people's codes in each role, for one group's trials."""
        roles = zip(self.members.roles, self._used, strict=True)
        kept = (role for role, used in roles if used[group] or not used_only)
        return [gathered(self.members.person, role[self.rows[group]]) for role in kept]

    def _worth_of_pairs(self, correlation: float) -> Floats:
        (first, second), width = self.members.roles, len(self.members)
        pairs: Ints = np.minimum(first, second, dtype=np.result_type(narrowest(width**2), "i4"))
        pairs *= width
        pairs += np.maximum(first, second)
        pairs.sort()
        # A pair that met once counts for one trial, and most did.
        again = gathered(pairs[1:], pairs[1:] == pairs[:-1])
        del pairs
        starts, more = runs(again)
        spans = Spans(np.diff(again[starts].searchsorted(self.members.spans.edges * width)))
        met = spans.sort(more + 1)
        return np.asarray(self.trials - spans.total(met) + spans.total(worth(met, correlation)))


def runs(ordered: Ints | Floats) -> tuple[Ints, Ints]:
    """Where each run of equal values starts, and its length."""
    edge = np.ones(len(ordered) + 1, np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=edge[1:-1])
    edges = edge.nonzero()[0]
    return edges[:-1], edges[1:] - edges[:-1]
