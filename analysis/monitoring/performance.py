"""The figures of a period, for all devices or all sites at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import ALL, GENUINE_OR_UNKNOWN, UNGROUPED
from biotrial.analysis.measures.timing import NO_DURATIONS, no_flow, spreads, throughput
from biotrial.analysis.measures.verification import causes
from biotrial.analysis.monitoring.results import Performance
from biotrial.analysis.monitoring.traffic import Recognitions, Traffic
from biotrial.analysis.replay.replay import Replay, replay_of
from biotrial.analysis.uncertainty.clusters import SubjectClusters
from biotrial.analysis.uncertainty.intervals import Confidence, rates_in
from biotrial.analysis.uncertainty.members import Members
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints, known
from biotrial.schema.vocabulary import MICROSECONDS, Kind

NO_TRAFFIC = Figure.not_measurable("there are no verifications or searches in this period")
NO_FALLBACKS = Figure.not_measurable("the log records no card or PIN transactions")
_UNTIMED = Figure.not_measurable(NO_DURATIONS)
_RATES = "rejection_rate", "first_attempt_success", "fta", "attempts_per_transaction"
_QUIET = dict.fromkeys(_RATES, NO_TRAFFIC) | {
    "transactions": 0,
    "attempts": 0,
    "throughput": no_flow(NO_TRAFFIC.why),
}
_BUSY = "the share of time occupied, in the clock hours with any traffic"


@dataclass(frozen=True)
class Meter:
    """Measures one period's traffic, divided in any way by device."""

    dataset: Dataset
    traffic: Traffic
    hours: Ints  # the edges of the period's clock hours
    logs_fallbacks: bool
    confidence: Confidence

    def performances(self, group: Ints, more: Sequence[dict[str, Any]]) -> list[Performance]:
        """`group` is that of each device's code; `more`, the other fields of each group."""
        traffic, size = self.traffic, len(more)
        groups = Groups(group[traffic.device], size)
        columns = zip(
            self._recognitions(group, size),
            groups.count(traffic.fallback).tolist(),
            self._fallback_rates(groups),
            spreads(traffic.seconds, groups, known(traffic.seconds)),
            self._utilisations(groups),
            more,
            strict=True,
        )
        return [
            Performance(
                **recognitions or {**_QUIET, "causes": {}, "fta_reasons": {}},
                fallbacks=fallbacks,
                fallback_rate=fallback_rate,
                time=seconds,
                utilisation=busy,
                peak_utilisation=peak,
                **rest,
            )
            for recognitions, fallbacks, fallback_rate, seconds, (busy, peak), rest in columns
        ]

    @cached_property
    def _replay(self) -> Replay:
        """Of the period's verifications and searches."""
        return replay_of(self.dataset, np.sort(self.traffic.row[self.traffic.biometric]), Policy())

    def _recognitions(self, group: Ints, size: int) -> list[dict[str, Any] | None]:
        """The fields that rest on verifications and searches; None where there are none."""
        if not self.traffic.biometric.any():
            return [None] * size
        groups = Groups(group[self._replay.dataset.transactions.device], size)
        replayed = self._replay.divided(groups)
        estimator = Recognitions(replayed, Kind.VERIFY, self.confidence)
        at_once = np.where(replayed.attempts_made > 1, np.int8(REJECTED), replayed.verdict)
        columns: dict[str, list[Any]] = {
            "transactions": groups.count().tolist(),
            "attempts": replayed.attempt_groups.count().tolist(),
            "rejection_rate": estimator.rejects(GENUINE_OR_UNKNOWN),
            "first_attempt_success": estimator.of_transactions(
                GENUINE_OR_UNKNOWN, at_once, ACCEPTED
            ),
            "fta": estimator.fta(ALL),
            "attempts_per_transaction": _mean_attempts(estimator),
            "causes": causes(replayed, estimator.genuine_or_unknown),
            "fta_reasons": estimator.fta_reasons(),
            "throughput": throughput(replayed),
        }
        each = zip(*columns.values(), strict=True)
        return [dict(zip(columns, own, strict=True)) if own[0] else None for own in each]

    def _fallback_rates(self, groups: Groups) -> list[Figure]:
        traffic = self.traffic
        passes = traffic.biometric | traffic.fallback
        used = groups.count(passes).tolist()
        if not self.logs_fallbacks:
            return [NO_FALLBACKS if count else NO_TRAFFIC for count in used]
        members = Members.of(traffic.person[passes], None, groups.where(passes))
        clusters = SubjectClusters(members, self.dataset.pieces)
        rates = rates_in(clusters, traffic.fallback[passes], self.confidence)
        return [rate if count else NO_TRAFFIC for rate, count in zip(rates, used, strict=True)]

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


def _mean_attempts(estimator: Recognitions) -> list[Figure]:
    groups, retried = estimator.groups, estimator.genuine_or_unknown & estimator.grouped
    totals = groups.total(estimator.replay.attempts_made * retried).tolist()
    each = totals, groups.count(retried).tolist(), estimator.lacking(GENUINE_OR_UNKNOWN)
    return [
        Figure(value=total / count) if count else Figure.not_measurable(reason or UNGROUPED)
        for total, count, reason in zip(*each, strict=True)
    ]
