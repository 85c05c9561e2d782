"""The sections that are worked out on each group's own data set, since few logs have them."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.replay.replay import Replay, replay
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints, Mask, spans

T = TypeVar("T")


def each_apart(whole: Replay, work: Callable[[Replay], T], concerned: Mask) -> list[T]:
    """The result of `work` on each group.

    Where a group has none of the `concerned` transactions, the result may depend only on the
    policies under which its transactions were collected. Such groups then share it.
    """
    groups, policy = whole.groups, whole.policy
    if groups.size == 1:
        return [work(whole)]
    dataset = whole.dataset.without_candidates
    own = groups.any(concerned)
    rows, lengths = groups.gather(groups.each_row(own))
    # Enrolments have no say in the policy in force, unless they are all that there is.
    kind = dataset.collected.astype(np.int32) * 2 + dataset.recognition
    group, kinds = groups.distinct(kind, groups.each_row(~own))
    examples = {n: int(np.argmax((kind == n) & ~concerned)) for n in np.unique(kinds).tolist()}
    shared: dict[bytes, T] = {}

    def of(members: Ints, kinds: Ints) -> T:
        if len(members):
            return work(replay_of(dataset, members, policy))
        if (key := kinds.tobytes()) not in shared:
            rows = np.sort([examples[n] for n in kinds.tolist()])
            shared[key] = work(replay_of(dataset, rows, policy))
        return shared[key]

    each = Spans(np.bincount(group, minlength=groups.size)).split(kinds)
    return list(map(of, lengths.split(rows), each))


def replay_of(dataset: Dataset, rows: Ints, policy: Policy) -> Replay:
    """Of these transactions alone, which must ascend."""
    first, last = dataset.runs.first[rows], dataset.runs.last[rows]
    return replay(dataset.subset(spans(first, last - first + 1)), policy)
