"""The rates of many devices or sites at once, each just as `analyze` would give it.

Estimating a group by itself takes a millisecond, which thousands of devices cannot afford. But a
figure's reason and cautions depend only on the kinds of transaction in its group, and its
interval only on each person's trials and errors. So each is worked out once for all alike.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import ALL, GENUINE_OR_UNKNOWN, UNGROUPED
from biotrial.analysis.monitoring.traffic import Recognitions
from biotrial.analysis.replay.replay import Replay, replay
from biotrial.analysis.uncertainty import intervals
from biotrial.analysis.uncertainty.clusters import SubjectClusters
from biotrial.analysis.uncertainty.derived import cautioned
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints, Mask, known, spans
from biotrial.schema.vocabulary import UNKNOWN, Kind

# By how the people fared, which at most devices is the same from one refresh to the next.
_RATES: dict[tuple[bytes, int, Confidence], Figure] = {}
MOST_KEPT = 20_000


class Rates(NamedTuple):
    rejection_rate: Figure
    first_attempt_success: Figure
    fta: Figure
    attempts_per_transaction: Figure


def replay_of(dataset: Dataset, rows: Ints) -> Replay:
    """Of these transactions alone, which must ascend."""
    first, last = dataset.runs.first[rows], dataset.runs.last[rows]
    return replay(dataset.subset(spans(first, last - first + 1)), Policy())


class Intervals:
    """Rates with their intervals. Groups whose people fared alike share one."""

    def __init__(self, dataset: Dataset, confidence: Confidence) -> None:
        self.pieces, self.confidence = dataset.pieces, confidence

    def of(self, groups: Groups, errors: Mask, people: Ints) -> Callable[[int], Figure]:
        """Gives the rate of any group that has rows."""
        width = int(people.max(initial=0)) + 2
        cells = groups.codes.astype(np.int64) * width + people + 1
        cells, owner, trials = np.unique(cells, return_inverse=True, return_counts=True)
        failures = np.bincount(owner[errors], minlength=len(cells))
        fates = trials << 32 | failures << 1 | (cells % width == UNKNOWN + 1)
        outlines = Groups(cells // width, groups.size).sorted(fates, np.ones(len(cells), bool))
        rows = groups.split(np.arange(len(people)))

        def rate(group: int) -> Figure:
            own, confidence = people[rows[group]], self.confidence
            pieces = self.pieces.among(own)
            key = sha256(outlines[group].data).digest(), pieces, confidence
            if confidence.method == "bootstrap" or not (figure := _RATES.get(key)):
                if len(_RATES) >= MOST_KEPT:
                    _RATES.clear()
                figure = intervals.rate(errors[rows[group]], own, None, confidence, pieces)
                _RATES[key] = figure
            return figure

        return rate


class _WithoutIntervals(Recognitions):
    def _rate(self, clusters: SubjectClusters, errors: Mask) -> Figure:
        return Figure(value=0)


class GroupRates:
    """`estimator` is of verifications and searches alone, whose groups `of` takes."""

    def __init__(self, estimator: Recognitions, intervals: Intervals) -> None:
        self.estimator, self.intervals = estimator, intervals
        self._wordings: dict[bytes, Rates] = {}

    @cached_property
    def _kinds(self) -> Ints:
        """All that the wording of a rate can depend on, for each transaction."""
        dataset, told = self.estimator.replay.dataset, self._told
        stated = known(dataset.acquired)
        attempts = told & stated, told & ~stated, stated
        signs = [dataset.runs.count(each) > 0 for each in attempts]
        signs += [dataset.acquired[dataset.runs.first] == 1, dataset.mated == 0, dataset.mated == 1]
        bits = np.packbits(signs, axis=0)[0]
        return np.asarray(dataset.transactions.caveats.astype(np.int64) << 8 | bits)

    @cached_property
    def _told(self) -> Mask:
        """The attempts that enter FTA."""
        return self.estimator.attempts_of(ALL) & self.estimator.replay.dataset.tell_acquisition

    def of(self, groups: Groups) -> Iterator[Rates | None]:
        """None for a group with no transactions."""
        estimator, replayed = self.estimator, self.estimator.replay
        dataset, people, users = replayed.dataset, estimator.people, estimator.genuine_or_unknown
        used, at_once = _attempts_used(replayed)
        counted, owners = groups.where(users), dataset.runs.owner[self._told]
        shares = (
            self.intervals.of(counted, replayed.verdict[users] == REJECTED, people[users]),
            self.intervals.of(counted, at_once[users] == ACCEPTED, people[users]),
            self.intervals.of(
                groups.where(owners), dataset.acquired[self._told] == 0, people[owners]
            ),
        )
        retried = users & estimator.grouped
        means = (groups.total(used * retried) / np.maximum(groups.count(retried), 1)).tolist()
        unsettled = groups.count(users & ~known(replayed.verdict)).tolist()
        kinds, kind = np.unique(self._kinds, return_inverse=True)
        present = np.zeros((groups.size, len(kinds)), bool)
        present[groups.codes, kind] = True
        for group, rows in enumerate(groups.split(np.arange(len(users)))):
            if not len(rows):
                yield None
                continue
            key = kinds[present[group]].tobytes()
            wording = None if unsettled[group] else self._wording(key, rows)
            if wording is None or wording.fta.undetermined:
                yield self._estimated(Recognitions, rows)  # the reason depends on the very rows
                continue
            rejections, first, fta = (
                _worded(share(group), like) if like.measurable else like
                for share, like in zip(shares, wording, strict=False)
            )
            mean = Figure(value=means[group]) if means[group] else wording.attempts_per_transaction
            yield Rates(rejections, first, fta, mean)

    def _wording(self, kinds: bytes, rows: Ints) -> Rates:
        if kinds not in self._wordings:
            self._wordings[kinds] = self._estimated(_WithoutIntervals, rows)
        return self._wordings[kinds]

    def _estimated(self, kind: type[Recognitions], rows: Ints) -> Rates:
        replayed = replay_of(self.estimator.replay.dataset, rows)
        estimator = kind(replayed, Kind.VERIFY, self.estimator.confidence)
        used, at_once = _attempts_used(replayed)
        retried = estimator.genuine_or_unknown & estimator.grouped
        return Rates(
            estimator.rejects(GENUINE_OR_UNKNOWN),
            estimator.of_transactions(GENUINE_OR_UNKNOWN, at_once, ACCEPTED),
            estimator.fta(ALL),
            Figure(value=float(used[retried].mean()))
            if retried.any()
            else Figure.not_measurable(estimator.lacking(GENUINE_OR_UNKNOWN) or UNGROUPED),
        )


def _attempts_used(replayed: Replay) -> tuple[Ints, Ints]:
    """With each transaction's verdict on its first attempt."""
    used = replayed.dataset.attempts.number[replayed.ending]
    return used, np.where(used > 1, np.int8(REJECTED), replayed.verdict)


def _worded(figure: Figure, like: Figure) -> Figure:
    return cautioned(figure, like.caution) if like.caution else figure
