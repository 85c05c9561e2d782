"""The figures of a period, for all devices or all sites at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import ALL
from biotrial.analysis.measures.timing import (
    NO_DURATIONS,
    Flow,
    Throughput,
    capacity_of,
    spread_of_sorted,
    throughput_of_sorted,
    timed,
)
from biotrial.analysis.measures.verification import cause_of_each
from biotrial.analysis.monitoring.group_rates import GroupRates, Intervals, Rates, replay_of
from biotrial.analysis.monitoring.results import Performance
from biotrial.analysis.monitoring.traffic import RECOGNITION, Recognitions, Traffic
from biotrial.schema.records import Ints, known
from biotrial.schema.vocabulary import MICROSECONDS, Kind, Outcome

NO_TRAFFIC = Figure.not_measurable("there are no verifications or searches in this period")
NO_FALLBACKS = Figure.not_measurable("the log records no card or PIN transactions")
_UNTIMED = Figure.not_measurable(NO_DURATIONS)
_IDLE = Flow(**dict.fromkeys(Flow.__annotations__, NO_TRAFFIC))
_QUIET = dict.fromkeys(Rates._fields, NO_TRAFFIC) | {
    "transactions": 0,
    "attempts": 0,
    "throughput": Throughput(**vars(_IDLE), accepted=_IDLE),
}
_BUSY = "the share of time occupied, in the clock hours with any traffic"


@dataclass(frozen=True)
class Meter:
    """Measures one period's traffic, divided in any way by device."""

    dataset: Dataset
    traffic: Traffic
    hours: Ints  # the edges of the period's clock hours
    logs_fallbacks: bool
    intervals: Intervals

    def performances(self, group: Ints, more: Sequence[dict[str, Any]]) -> list[Performance]:
        """`group` is that of each device's code; `more`, the other fields of each group."""
        traffic, size = self.traffic, len(more)
        groups = Groups(group[traffic.device], size)
        columns = zip(
            self._recognitions(group, size),
            groups.count(traffic.fallback).tolist(),
            self._fallback_rates(groups),
            groups.sorted(traffic.seconds, known(traffic.seconds)),
            self._utilisations(groups),
            more,
            strict=True,
        )
        return [
            Performance(
                **recognitions or {**_QUIET, "causes": {}, "fta_reasons": {}},
                fallbacks=fallbacks,
                fallback_rate=fallback_rate,
                time=spread_of_sorted(seconds),
                utilisation=busy,
                peak_utilisation=peak,
                **rest,
            )
            for recognitions, fallbacks, fallback_rate, seconds, (busy, peak), rest in columns
        ]

    @cached_property
    def _rates(self) -> GroupRates:
        replayed = replay_of(self.dataset, np.sort(self.traffic.row[self.traffic.biometric]))
        estimator = Recognitions(replayed, Kind.VERIFY, self.intervals.confidence)
        return GroupRates(estimator, self.intervals)

    def _recognitions(self, group: Ints, size: int) -> list[dict[str, Any] | None]:
        """The fields that rest on verifications and searches; None where there are none."""
        if not self.traffic.biometric.any():
            return [None] * size
        estimator = self._rates.estimator
        dataset = estimator.replay.dataset
        groups = Groups(group[dataset.transactions.device], size)
        of_attempts = groups.where(dataset.runs.owner)
        rejected, causes, names = cause_of_each(estimator.replay, estimator.genuine_or_unknown)
        failed = estimator.attempts_of(ALL) & (dataset.acquired == 0)
        reasons = [*dataset.records.names.labels, "not recorded"]
        columns = {
            "transactions": groups.count().tolist(),
            "attempts": of_attempts.count().tolist(),
            "causes": groups.tallies(causes, rejected, names),
            "fta_reasons": of_attempts.tallies(dataset.attempts.reason[failed], failed, reasons),
            "throughput": list(self._throughputs(groups)),
        }
        return [
            rates._asdict() | {name: each[at] for name, each in columns.items()} if rates else None
            for at, rates in enumerate(self._rates.of(groups))
        ]

    def _throughputs(self, groups: Groups) -> Iterator[Throughput | None]:
        replayed = self._rates.estimator.replay
        dataset, users = replayed.dataset, timed(replayed, *RECOGNITION)
        clocked, capacities = known(dataset.started), []
        for wanted in (users, users & replayed.accepted):
            seconds = groups.sorted(replayed.seconds, wanted & known(replayed.seconds))
            left_out = groups.count(wanted & replayed.time_undetermined).tolist()
            capacities.append(map(capacity_of, seconds, left_out))
        for starts, ends, passed, unknown, *capacity in zip(
            groups.sorted(dataset.started, clocked),
            groups.sorted(dataset.ended, clocked),
            groups.sorted(dataset.started, dataset.outcome == Outcome.ACCEPT.value),
            groups.count(~known(dataset.outcome)).tolist(),
            *capacities,
            strict=True,
        ):
            accepted = None if unknown else passed
            yield throughput_of_sorted(starts, ends, accepted, *capacity) if len(starts) else None

    def _fallback_rates(self, groups: Groups) -> list[Figure]:
        traffic = self.traffic
        passes = traffic.biometric | traffic.fallback
        used = groups.count(passes).tolist()
        if not self.logs_fallbacks:
            return [NO_FALLBACKS if count else NO_TRAFFIC for count in used]
        rate = self.intervals.of(
            groups.where(passes), traffic.fallback[passes], traffic.person[passes]
        )
        return [rate(group) if count else NO_TRAFFIC for group, count in enumerate(used)]

    def _utilisations(self, groups: Groups) -> Iterator[tuple[Figure, Figure]]:
        traffic, hours = self.traffic, self.hours
        rows = known(traffic.occupied)
        hour = hours.searchsorted(traffic.started[rows], "right") - 1
        cells = groups.codes[rows].astype(np.int64) * len(hours) + hour
        cells, cell = np.unique(cells, return_inverse=True)
        # Each device counts for the hours in which it was used.
        devices = int(traffic.device.max(initial=0)) + 1
        lanes = np.bincount(np.unique(cell * devices + traffic.device[rows]) // devices)
        open_for = lanes * np.diff(hours)[cells % len(hours)] / MICROSECONDS
        busy, owners = np.bincount(cell, traffic.occupied[rows]), cells // len(hours)
        # A few minutes at the period's edge are no hour's peak.
        whole = np.maximum(open_for, lanes * min(3600, np.ptp(hours) / MICROSECONDS))
        peaks, by_group = np.zeros(groups.size), Groups(owners, groups.size)
        np.maximum.at(peaks, owners, busy / whole)
        columns = groups.count(), by_group.total(busy), by_group.total(open_for), peaks
        for count, occupied, seconds, peak in zip(*(c.tolist() for c in columns), strict=True):
            if seconds:
                share = Figure(value=min(1.0, occupied / seconds), method=_BUSY)
                yield share, Figure(value=min(1.0, peak), method="in the fullest clock hour")
            else:
                yield (_UNTIMED, _UNTIMED) if count else (NO_TRAFFIC, NO_TRAFFIC)
