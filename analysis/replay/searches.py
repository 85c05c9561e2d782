"""Whether a mated search found the right person, under a policy and a rank limit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from biotrial.analysis.dataset.candidates import ABSENT
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED, UNDETERMINED, Setting
from biotrial.analysis.replay.replay import Replay
from biotrial.schema.records import Ints, Mask, known
from biotrial.schema.vocabulary import Kind


@dataclass(frozen=True)
class Searches:
    """`returns` judges whether anyone was returned, which is all that a device can tell."""

    returns: Replay
    rank: int

    @cached_property
    def by_rank_alone(self) -> Mask:
        """Attempts with a list, but neither a threshold nor a decision to cut it."""
        dataset, returns = self.returns.dataset, self.returns
        uncut = ~known(returns.match) & (dataset.attempts.returned > 0)
        uncut &= dataset.runs.each_attempt(np.isnan(returns.rules.threshold))
        if returns.policy.replays:  # a recorded outcome shows that the device had a threshold
            uncut &= ~known(dataset.transactions.outcome)[dataset.runs.owner]
        return uncut

    @cached_property
    def _returned(self) -> Ints:
        return np.where(self.by_rank_alone, np.int8(ACCEPTED), self.returns.match)

    @cached_property
    def _right(self) -> Ints:
        """Each attempt's verdict, had it been the only one."""
        dataset, threshold = self.returns.dataset, self.returns.rules.threshold
        place, length = dataset.mate_rank, dataset.attempts.returned
        cut = (length == dataset.lists.longest) | (dataset.leniency(threshold) > 0)
        may_follow = cut & (length < self.rank)
        may_follow &= dataset.against(dataset.floor, threshold) != REJECTED
        too_low = (place > 1) & (dataset.against(dataset.mate_score, threshold) == REJECTED)
        wrong = (place > self.rank) | too_low | ((place == ABSENT) & ~may_follow)
        right = np.where(place > ABSENT, self._returned, np.int8(UNDETERMINED))
        right[wrong | (self._returned == REJECTED)] = REJECTED
        return right

    @cached_property
    def _misled(self) -> Mask:
        """Attempts from a wrong identity onwards. A device stops there, as at any accept, unless
        the log shows that it went on after that very result."""
        dataset, rules, runs = self.returns.dataset, self.returns.rules, self.returns.dataset.runs
        wrong = (self._returned == ACCEPTED) & (self._right == REJECTED)
        went_on = (dataset.matches() != REJECTED) & ~runs.each_attempt(rules.all_attempts)
        went_on[runs.last] = False
        stops = wrong & ~went_on & (runs.running(wrong) >= runs.each_attempt(rules.matches))
        return runs.running(stops) > 0

    @cached_property
    def _found(self) -> Replay:
        return replace(self.returns, match=np.where(self._misled, np.int8(REJECTED), self._right))

    def verdicts_at(self, limit: Setting) -> Ints:
        dataset = self.returns.dataset
        over = self.returns.over_at(limit) | self._misled[dataset.runs.last]
        verdict = self._found.walk.verdicts(limit, over)
        verdict[dataset.partial] = UNDETERMINED
        return verdict

    @cached_property
    def verdict(self) -> Ints:
        """ACCEPTED where the right person was found."""
        returns, dataset = self.returns, self.returns.dataset
        if returns.policy.replays:
            return self.verdicts_at(returns.rules.max_attempts)
        match, runs = self._found.match, dataset.runs
        verdict = -(dataset.unfinished | (runs.count(~known(match)) > 0)).astype(np.int8)
        verdict[runs.count(match == ACCEPTED) > 0] = ACCEPTED
        verdict[returns.verdict == REJECTED] = REJECTED
        verdict[dataset.partial] = UNDETERMINED
        return verdict


def mated_verdict(replay: Replay, rank: int) -> Ints:
    """Each transaction's verdict, where a mated search must also find the right person."""
    mated = _mated_searches(replay)
    return (
        np.where(mated, Searches(replay, rank).verdict, replay.verdict)
        if mated.any()
        else replay.verdict
    )


def verdicts_of_mated(replay: Replay, rank: int, limits: Sequence[int]) -> list[Ints]:
    """`mated_verdict` under each of these attempt limits."""
    mated, searches = _mated_searches(replay), Searches(replay, rank)
    if not mated.any():
        return [replay.verdicts_at(limit) for limit in limits]
    return [np.where(mated, searches.verdicts_at(n), replay.verdicts_at(n)) for n in limits]


def _mated_searches(replay: Replay) -> Mask:
    return replay.dataset.of_kind(Kind.IDENTIFY) & np.equal(replay.dataset.mated, 1)
