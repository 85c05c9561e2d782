"""A site's transactions in order of time, judged exactly as `analyze` judges them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.limits import REJECTED
from biotrial.analysis.measures.rates import RateEstimator
from biotrial.analysis.measures.timing import timed
from biotrial.analysis.replay.replay import Replay
from biotrial.schema.records import Floats, Ints, Mask, known
from biotrial.schema.vocabulary import UNKNOWN, Caveat, Kind

RECOGNITION = (Kind.VERIFY, Kind.IDENTIFY)


class Recognitions(RateEstimator):
    """Counts verifications and searches together, since a site may have both."""

    @cached_property
    def logged(self) -> Mask:
        return self.replay.dataset.presentations(*RECOGNITION)


@dataclass(frozen=True)
class Traffic:
    """One row for each transaction that has a clock time, whatever its kind."""

    row: Ints  # in the data set
    device: Ints
    started: Floats
    person: Ints
    biometric: Mask  # a bona fide verification or search
    fallback: Mask
    enrolled: Mask  # a successful enrolment
    counted: Mask  # it enters the rejection rate
    rejected: Ints  # 1 or 0; UNKNOWN if it is not counted, or undetermined
    presentations: Ints  # its attempts that enter FTA
    failures: Ints  # those that gave no sample; UNKNOWN if the log does not say of them all
    first_failed: Ints  # the same of its first attempt
    reason: Ints  # why that failed
    score: Floats  # of its first attempt
    seconds: Floats  # NaN unless it enters the times
    occupied: Floats  # seconds for which it held the device

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: Ints | slice) -> "Traffic":
        columns = (getattr(self, field.name) for field in fields(self))
        return Traffic(*(c[rows] if isinstance(rows, slice) else c.take(rows) for c in columns))

    def between(self, start: float, end: float) -> "Traffic":
        return self[slice(*self.started.searchsorted([start, end]))]

    def grouped(self) -> "Traffic":
        """In order of device, and then of time."""
        return self[Groups(self.device, int(self.device.max(initial=0)) + 1).order]

    def by_device(self) -> Iterator[tuple[int, "Traffic"]]:
        counts = np.bincount(self.device)
        # One gather for all, since each device's rows are scattered over the whole of a column.
        grouped, ends = self.grouped(), np.cumsum(counts)
        for code in np.flatnonzero(counts).tolist():
            yield code, grouped[ends[code] - counts[code] : ends[code]]


def traffic_of(replay: Replay) -> Traffic:
    dataset, estimator = replay.dataset, Recognitions(replay, Kind.VERIFY)
    kind, first, counted = (
        dataset.transactions.kind,
        dataset.runs.first,
        estimator.genuine_or_unknown,
    )
    columns: dict[str, Any] = {
        "device": dataset.transactions.device,
        "started": dataset.started,
        "person": estimator.people,
        "biometric": estimator.logged,
        "fallback": dataset.of_kind(Kind.FALLBACK),
        "enrolled": (kind == Kind.ENROL.value) & replay.accepted,
        "counted": counted,
        "rejected": _flags(replay.verdict == REJECTED, counted & known(replay.verdict)),
        "first_failed": _flags(
            dataset.acquired[first] == 0,
            estimator.all & known(dataset.acquired[first]) & ~dataset.has(Caveat.NO_ACQUISITIONS),
        ),
        "reason": dataset.attempts.reason[first],
        "score": np.where(estimator.logged & (dataset.mated != 0), dataset.score[first], np.nan),
        "seconds": np.where(timed(replay, *RECOGNITION), replay.seconds, np.nan),
        "occupied": dataset.seconds,
        **_acquisitions(estimator),
    }
    order = _in_order(columns | {"ended": dataset.ended})
    return Traffic(row=order, **{name: column.take(order) for name, column in columns.items()})


def _flags(flags: Mask, measured: Mask) -> Ints:
    return np.where(measured, flags.view(np.int8), np.int8(UNKNOWN))


def _acquisitions(estimator: RateEstimator) -> dict[str, Ints]:
    dataset = estimator.replay.dataset
    told = estimator.all & ~dataset.has(Caveat.NO_ACQUISITIONS)
    failures = dataset.runs.count(dataset.acquired == 0) * told
    presentations = dataset.runs.count(dataset.tell_acquisition)
    if (untold := dataset.presented & ~known(dataset.acquired)).any():
        failures[(dataset.runs.count(untold) > 0) & told] = UNKNOWN
    return {"presentations": presentations * told, "failures": failures}


def _in_order(columns: dict[str, Any]) -> Ints:
    """The rows with clock times. Ties go by content, so that row order changes nothing."""
    started = columns["started"]
    order = np.argsort(started, kind="stable")[: np.count_nonzero(known(started))]
    same = np.diff(started[order]) == 0
    if same.any():
        tied = np.append(same, False) | np.append(False, same)
        rows = order[tied]
        by = ("score", "first_failed", "rejected", "ended", "person", "started")
        order[tied] = rows[np.lexsort([columns[name][rows] for name in by])]
    return order
