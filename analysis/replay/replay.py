"""Judges a data set under a policy: each attempt, each transaction, and the time it took."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.levels import divide
from biotrial.analysis.dataset.limits import (
    ACCEPTED,
    NEVER,
    REJECTED,
    UNDETERMINED,
    ReplayRules,
    Setting,
    Walk,
    walk,
)
from biotrial.analysis.uncertainty.members import Members
from biotrial.schema.advice import Advice, Option
from biotrial.schema.errors import UsageError
from biotrial.schema.policy import Policy
from biotrial.schema.records import Floats, Ints, Mask, gathered, known, spans
from biotrial.schema.vocabulary import MICROSECONDS, Caveat, Kind, Outcome


@dataclass(frozen=True)
class Replay:
    dataset: Dataset
    policy: Policy  # as asked for; unless it `replays`, the recorded outcomes stand
    rules: ReplayRules
    match: Ints  # each attempt's verdict at the threshold in force
    pools_unlike: bool = False  # its records are of several systems, which should be read apart
    division: Groups | None = None  # of its transactions; by default they are one group
    # Its groups' scores may be pooled. A small one says less of its scales than the whole does.
    one_scale: bool = False

    def divided(self, groups: Groups, *, one_scale: bool = False) -> "Replay":
        """The same verdicts, which are not worked out again, to be counted in these groups."""
        found = replace(self, division=groups, one_scale=one_scale, pools_unlike=False)
        own = ("groups", "members", "detector_alone")
        vars(found).update({k: v for k, v in vars(self).items() if k not in (*own, *vars(found))})
        return found

    @cached_property
    def groups(self) -> Groups:
        return self.division or Groups.one(len(self.dataset.transactions))

    @property
    def attempt_groups(self) -> Groups:
        return self.groups.where(self.dataset.runs.owner)

    def any_attempt(self, attempts: Mask) -> Mask:
        """The groups that have some of these."""
        return self.groups.any(attempts, self.dataset.runs.owner)

    @cached_property
    def members(self) -> Members:
        """Who presented in each transaction, and who was claimed."""
        return Members.of(self.dataset.people, self.dataset.transactions.claimed, self.groups)

    @cached_property
    def detector_alone(self) -> Mask:
        """As for the data set, were each group all that it held."""
        alone = self.dataset.detector_alone
        if not alone.any():
            return alone
        return np.asarray(alone & self.groups.each_row(self.any_attempt(self.dataset.compared)))

    @cached_property
    def walk(self) -> Walk:
        dataset, timed = self.dataset, self.rules.has_time_limit
        elapsed, within = (dataset.elapsed, dataset.accepted_within) if timed else (None, np.inf)
        failed, numbers = dataset.acquired == 0, dataset.attempts.number
        return walk(dataset.runs, numbers, self.match, failed, elapsed, self.rules, within)

    @cached_property
    def gave_up(self) -> Mask:
        return self.dataset.outcome >= Outcome.ABANDONED.value

    def over_at(self, limit: Setting) -> Mask:
        """Transactions in which this limit would have brought no further attempt.

        With no limit stated, the longest transaction shows that so many attempts were on offer.
        """
        dataset = self.dataset
        if not dataset.stopped.any():
            return self.gave_up
        over: Mask = self.gave_up | dataset.stopped & (limit <= dataset.collection.max_attempts)
        return over

    def verdicts_at(self, limit: Setting) -> Ints:
        """Each transaction's verdict under these rules with another attempt limit."""
        verdict = self.walk.verdicts(limit, self.over_at(limit))
        verdict[self.dataset.partial] = UNDETERMINED
        return verdict

    def under(self, limit: int) -> "Replay":
        """These rules with another attempt limit."""
        policy = Policy(max_attempts=limit).over(self.policy)
        return replace(self, policy=policy, rules=replace(self.rules, max_attempts=np.int32(limit)))

    @cached_property
    def replayed(self) -> Mask:
        """Transactions judged by the walk, not by their recorded outcome."""
        return self.dataset.recognition & self.policy.replays

    @property
    def _as_recorded(self) -> Ints:
        return np.where(self.gave_up, np.int8(REJECTED), self.dataset.outcome)

    @cached_property
    def verdict(self) -> Ints:
        """ACCEPTED, REJECTED or UNDETERMINED, for each transaction."""
        verdict = self._as_recorded
        if self.policy.replays:
            verdict = np.where(self.replayed, self.verdicts_at(self.rules.max_attempts), verdict)
        verdict[self.dataset.partial] = UNDETERMINED
        return verdict

    @cached_property
    def outcome(self) -> Ints:
        """Each transaction's `Outcome` under the policy, or UNKNOWN."""
        if not self.policy.replays:
            return np.where(known(self.verdict), self.dataset.outcome, self.verdict)
        outcome = np.where(self.replayed & ~self._ran_out, self.verdict, self.dataset.outcome)
        outcome[self.replayed & self.walk.timed_out & (self.verdict == REJECTED)] = Outcome.TIMEOUT
        return np.where(known(self.verdict), outcome, self.verdict)

    @cached_property
    def _ran_out(self) -> Mask:
        """Rejected only because the person or the device gave up."""
        in_reach = (self.walk.possibly <= self.rules.max_attempts) & ~self.walk.late
        over = self.over_at(self.rules.max_attempts)
        ran_out: Mask = in_reach & over & (self.verdict == REJECTED)
        return ran_out

    @cached_property
    def _cut(self) -> Mask:
        """Transactions that end with their deciding attempt, whatever was recorded after it.

        One that a replay leaves as it was keeps its time, so the policy in force changes none.
        """
        dataset = self.dataset
        exhaustive = self.rules.all_attempts & dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY)
        cut: Mask = self.replayed | exhaustive
        # The attempts go on until every matcher is done.
        shared = len(dataset.matchers) > 1 and known(dataset.matcher) & dataset.recognition
        if not (cut.any() or np.any(shared)):
            return cut
        early = self.walk.deciding < dataset.runs.last
        altered = early | (self.verdict != self._as_recorded)
        ends_early: Mask = exhaustive | self.replayed & altered | shared & early & ~dataset.mismatch
        return ends_early & ~self._ran_out

    @cached_property
    def ending(self) -> Ints:
        """The row of each transaction's final attempt."""
        if not self._cut.any():
            return self.dataset.runs.last
        return np.where(self._cut, self.walk.deciding, self.dataset.runs.last)

    @cached_property
    def seconds(self) -> Floats:
        """Each transaction's time; NaN where it was not logged or its end is undetermined."""
        return self._own_seconds[self._slowest]

    @property
    def attempts_made(self) -> Ints:
        return gathered(self.dataset.attempts.number, self.ending[self._slowest])

    @cached_property
    def _slowest(self) -> Ints | slice:
        """Of the matchers that judged each presentation, the one that the person waits for."""
        dataset = self.dataset
        if not dataset.repeated.any():
            return slice(None)
        order = np.lexsort((dataset.attempts.number[self.ending], self._own_seconds))
        last = np.zeros(dataset.presentation.max() + 1, np.int64)
        last[dataset.presentation[order]] = order
        return np.where(known(dataset.matcher), last[dataset.presentation], np.arange(len(order)))

    @cached_property
    def _own_seconds(self) -> Floats:
        dataset, seconds = self.dataset, self.dataset.seconds
        if self._cut.any():
            seconds = np.where(self._cut, dataset.elapsed[self.ending] / MICROSECONDS, seconds)
        return np.where(self.open_ended, np.nan, seconds) if self.open_ended.any() else seconds

    @cached_property
    def open_ended(self) -> Mask:
        unsure = self.replayed | self.dataset.partial | self.dataset.has(Caveat.UNFINISHED)
        open_ended: Mask = unsure & (self.verdict == UNDETERMINED)
        return open_ended

    @cached_property
    def time_undetermined(self) -> Mask:
        """Open-ended, or timed as a whole but now ending at an attempt that was not."""
        if not self._cut.any():
            return self.open_ended
        return self.open_ended | (known(self.dataset.seconds) & ~known(self.seconds))

    @cached_property
    def ends_flagged(self) -> Mask:
        """Transactions whose accept, if they have one, rests on an attempt classed as an attack."""
        dataset, runs = self.dataset, self.dataset.runs
        so_far = runs.running(dataset.flagged & (self.match == ACCEPTED))
        last = np.where(self.walk.surely < NEVER, self.walk.deciding, runs.last)
        flagged: Mask = (so_far[last] > 0) | dataset.flagged[last]
        return flagged

    @property
    def accepted(self) -> Mask:
        accepted: Mask = self.verdict == ACCEPTED
        return accepted


def replay(dataset: Dataset, policy: Policy) -> Replay:
    rules = dataset.rules(policy)
    beyond = rules.needed > rules.max_attempts
    if np.any(beyond) and np.any(beyond & dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY)):
        other = Option("matches" if rules.part is None else "must_match")
        raise UsageError(
            f"{np.max(rules.needed)} matches cannot come from so few attempts",
            Advice("; give both ", other, " and ", Option("max_attempts")),
        )
    return Replay(dataset, policy, rules, judged(dataset, policy))


def judged(dataset: Dataset, policy: Policy) -> Ints:
    """Each attempt's verdict. A modality that is given no threshold keeps its decisions."""
    matches = partial(dataset.matches, pad_blocks=policy.pad_blocks)
    if not policy.modalities:
        return matches(policy.threshold)
    threshold = dataset.parts.scales([policy], np.zeros(len(dataset.attempts), int))["threshold"]
    return np.where(np.isnan(threshold), matches(), matches(threshold))


def replay_by(whole: Replay, name: str, *, one_scale: bool = False) -> tuple[list[str], Replay]:
    """The levels of a column or factor in natural order, and the replay divided into them."""
    levels, dataset, groups = divide(whole.dataset, name)
    found = whole if dataset is whole.dataset else replay(dataset, whole.policy)
    return levels, found.divided(groups, one_scale=one_scale)


def replay_of(dataset: Dataset, rows: Ints, policy: Policy) -> Replay:
    """Of these transactions alone, which must ascend."""
    first, last = dataset.runs.first[rows], dataset.runs.last[rows]
    return replay(dataset.subset(spans(first, last - first + 1)), policy)
