"""Replays each mated transaction against every other person's reference.

Nearly every reference gives a transaction the same result: no attempt matches or, in a sparse list,
no attempt has a score. So each transaction is walked once as it usually goes, and again only for
the references that are exceptions.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.limits import (
    ACCEPTED,
    REJECTED,
    UNDETERMINED,
    AttemptIndex,
    ReplayRules,
    Setting,
    Walk,
    walk,
)
from biotrial.analysis.dataset.offline_scores import MatcherScores
from biotrial.analysis.dataset.references import attempt_ids, sampled
from biotrial.analysis.uncertainty.crossed import Crossing
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints, Mask, spans

WALKED_AT_ONCE = 1 << 19  # attempts
_BY_ATTEMPT = ("threshold", "distance", "part")


@dataclass(frozen=True)
class Exceptions:
    """The comparisons that do not go as their probe's usually do."""

    attempts: Ints
    others: Ints
    match: Ints


class OfflineReplay:
    """`dataset` holds only transactions that are offered. `among` limits the references."""

    def __init__(
        self, scores: MatcherScores, dataset: Dataset, policy: Policy, among: Mask | None = None
    ) -> None:
        self.scores, self.dataset, self.rules = scores, dataset, dataset.rules(policy)
        self.rows = scores.references.rows(attempt_ids(dataset))  # in the whole data set
        self.probes, self.pools = sampled(dataset), scores.references.pool[self.rows]
        self.enrolled = self._enrolled() & (True if among is None else among)
        runs, people = dataset.runs, dataset.people
        # A failed acquisition may name no instance, so it has a say only where all failed.
        telling = self.probes | (runs.count(self.probes) == 0)[runs.owner]
        self._of_attempts = self._sorts(np.arange(len(self.rows)), self.pools, people[runs.owner])
        self._of_transactions = self._sorts(runs.owner[telling], self.pools[telling], people)
        # Where someone lacks a reference for one of the attempts, it has no score and is no match.
        own, met = (m.sum(1)[sort] for sort, m in (self._of_attempts, self._of_transactions))
        mostly = scores.present[self.rows] * 2 >= scores.owed(self.rows)
        self._usually_scored = self.probes & (mostly | (own < met[runs.owner]))
        self.usual = np.where(self.probes & ~self._usually_scored, UNDETERMINED, REJECTED)

    def _enrolled(self) -> Mask:
        """By pool and person. Where all parts must match, it takes them all to have enrolled."""
        enrolled, part = self.scores.enrolled.copy(), self.rules.part
        if part is not None:
            several = np.broadcast_to(
                self.dataset.runs.each_attempt(self.rules.parts > 1), len(part)
            )
            needed, system = np.unique(self.pools[several & (part >= 0)]), self.scores.system
            for pool in needed.tolist():
                enrolled[system == system[pool]] &= self.scores.enrolled[pool]
        return enrolled

    def _sorts(self, owners: Ints, pools: Ints, people: Ints) -> tuple[Ints, Mask]:
        """The sort of each owner of some pools, and the people whom each sort meets."""
        scores = self.scores
        in_use, place = np.unique(pools, return_inverse=True)
        member = np.zeros((len(people), len(in_use)), bool)
        member[owners, place] = True
        piece = sort = scores.piece[people]
        for column in np.packbits(member, axis=1).T:
            _, first, sort = np.unique(sort * 256 + column, return_index=True, return_inverse=True)
        meets = member[first] @ self.enrolled[in_use] & (scores.piece == piece[first, None])
        return sort, meets

    def _crossing(self, sorts: tuple[Ints, Mask], people: Ints, wanted: Mask) -> Crossing:
        (sort, meets), none = sorts, np.zeros(0, np.int32)
        offered = np.zeros((len(self.scores.piece), len(meets)))
        np.add.at(offered, (people[wanted], sort[wanted]), 1)
        return Crossing(offered, meets, none, none, none)

    @cached_property
    def exceptions(self) -> Exceptions:
        none = np.zeros(0, np.int32)
        attempts, others, match = map(
            np.concatenate, zip((none, none, none.astype(np.int8)), *self._found(), strict=True)
        )
        wanted = self.enrolled[self.pools[attempts], others]
        return Exceptions(attempts[wanted], others[wanted], match[wanted])

    def _found(self) -> Iterator[tuple[Ints, Ints, Ints]]:
        scores, rows, each = self.scores, self.rows, self.dataset.runs.each_attempt
        attempt = np.zeros(len(scores.counts), np.int32)
        attempt[rows] = np.arange(len(rows))
        threshold, distance = each(self.rules.threshold), each(self.rules.distance)
        for run in scores.runs(rows[self.probes]):
            own = attempt[run.probes]
            limit, lower = (
                np.repeat(setting[own], run.counts) if np.ndim(setting) else setting
                for setting in (threshold, distance)
            )
            hit = run.scores >= limit
            hit = np.where(lower, run.scores <= limit, hit) if np.any(lower) else hit
            sparse = ~self._usually_scored[own]
            found = np.flatnonzero(hit | np.repeat(sparse, run.counts) if sparse.any() else hit)
            found = found[run.others[found] >= 0]
            probes = own[np.cumsum(run.counts).searchsorted(found, "right")]
            yield probes, run.others[found], hit[found].astype(np.int8)
        for probes, others in scores.missing(rows[self._usually_scored]):
            yield attempt[probes], others.astype(np.int32), np.full(len(probes), UNDETERMINED, "i1")

    def _of_probes(self, wanted: Mask, change: Ints | None = None) -> Crossing:
        people, found = self.dataset.people[self.dataset.runs.owner], self.exceptions
        usual = self._crossing(self._of_attempts, people, wanted)
        if change is None:
            return usual
        return usual.with_exceptions(people[found.attempts], found.others, change)

    @cached_property
    def comparisons(self) -> Crossing:
        """Those that have a score."""
        scored = (self.exceptions.match != UNDETERMINED).astype(np.int8)
        usually = self._usually_scored
        return self._of_probes(usually, scored - usually[self.exceptions.attempts])

    @property
    def matches(self) -> Crossing:
        hits = (self.exceptions.match == ACCEPTED).astype(np.int8)
        return self._of_probes(np.zeros_like(self.probes), hits)

    @property
    def missing_pairs(self) -> int:
        return self._of_probes(self.probes).total - self.comparisons.total

    @cached_property
    def usual_walk(self) -> Walk:
        return self._walk(np.arange(len(self.dataset.transactions)))

    @cached_property
    def _exceptional(self) -> tuple[Ints, Ints, list[Walk]]:
        """The transaction and the other person of each exceptional pair, and their walks."""
        found, runs, width = self.exceptions, self.dataset.runs, np.int64(len(self.scores.piece))
        keys = runs.owner[found.attempts] * width + found.others
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        opens = np.diff(keys, prepend=-1) != 0
        transactions, others = (each.astype(np.int32) for each in np.divmod(keys[opens], width))
        pair, walks = np.cumsum(opens, dtype=np.int32) - 1, []
        step = max(WALKED_AT_ONCE // int((runs.last - runs.first).max() + 1), 1)
        for start in range(0, len(transactions), step):
            some = slice(*pair.searchsorted([start, start + step]))
            changes = pair[some] - start, found.attempts[order[some]], found.match[order[some]]
            walks.append(self._walk(transactions[start : start + step], changes))
        return transactions, others, walks

    def _walk(self, transactions: Ints, changes: tuple[Ints, Ints, Ints] | None = None) -> Walk:
        """`changes` are a place in `transactions`, one of its attempts, and that one's verdict."""
        dataset, first = self.dataset, self.dataset.runs.first[transactions]
        lengths = dataset.runs.last[transactions] - first + 1
        rows = spans(first, lengths)
        match = self.usual[rows].astype(np.int8)
        runs = AttemptIndex(np.repeat(np.arange(len(lengths), dtype=np.int32), lengths))
        if changes:
            place, attempt, verdict = changes
            match[runs.first[place] + attempt - first[place]] = verdict
        rules = self._rules(transactions, rows)
        failed, within = dataset.acquired[rows] == 0, dataset.accepted_within[transactions]
        elapsed = dataset.elapsed[rows] if rules.has_time_limit else None
        return walk(runs, dataset.attempts.number[rows], match, failed, elapsed, rules, within)

    def _rules(self, transactions: Ints, rows: Ints) -> ReplayRules:
        taken = {
            name: self.dataset.runs.each_attempt(value)[rows]
            if name in _BY_ATTEMPT
            else value[transactions]
            for name in (field.name for field in fields(self.rules))
            if np.ndim(value := getattr(self.rules, name))
        }
        return replace(self.rules, **taken)

    def transactions(self, wanted: Mask) -> Crossing:
        """The offline transactions that these live ones make."""
        return self._crossing(self._of_transactions, self.dataset.people, wanted)

    def accepted(self, wanted: Mask, limit: Setting) -> tuple[Crossing, Crossing]:
        """Of those, the ones that this limit surely accepts, and those that it may accept."""
        transactions, others, walks = self._exceptional
        limits = np.broadcast_to(limit, len(wanted))[transactions]
        ends = np.cumsum([len(each.surely) for each in walks], dtype=int)
        # A real impostor's further attempts are unknown, and the definition leaves them out.
        parts = zip(walks, np.split(limits, ends), strict=False)
        verdict = np.concatenate([np.zeros(0, "i1"), *(w.verdicts(n, True) for w, n in parts)])
        usual, partial = self.usual_walk.verdicts(limit, gave_up=True), self.dataset.partial
        usual[partial] = verdict[partial[transactions]] = UNDETERMINED

        def counted(usually: Mask, here: Mask) -> Crossing:
            change = (here.astype(np.int8) - usually[transactions]) * wanted[transactions]
            people = self.dataset.people[transactions]
            return self.transactions(wanted & usually).with_exceptions(people, others, change)

        surely = counted(usual == ACCEPTED, verdict == ACCEPTED)
        return surely, counted(usual != REJECTED, verdict != REJECTED)
