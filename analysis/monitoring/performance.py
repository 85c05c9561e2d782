"""The figures of a site, or of one device, over a period."""

from dataclasses import replace

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import ALL, GENUINE_OR_UNKNOWN, UNGROUPED
from biotrial.analysis.measures.timing import NO_DURATIONS, Flow, Throughput, spread, throughput
from biotrial.analysis.measures.verification import causes
from biotrial.analysis.monitoring.results import Performance
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.monitoring.traffic import Recognitions, Traffic
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.uncertainty import intervals
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.policy import Policy
from biotrial.schema.records import Floats, Ints, known, spans
from biotrial.schema.vocabulary import MICROSECONDS, Kind

NO_TRAFFIC = Figure.not_measurable("there are no verifications or searches in this period")
NO_FALLBACKS = Figure.not_measurable("the log records no card or PIN transactions")


class Meter:
    """Measures parts of one data set's traffic within one period."""

    def __init__(
        self,
        dataset: Dataset,
        logs_fallbacks: bool,
        period: tuple[int, int],
        clock: SiteClock,
        confidence: Confidence,
    ) -> None:
        self.dataset, self.logs_fallbacks = dataset, logs_fallbacks
        self.clock, self.confidence = clock, confidence
        self.hours = clock.hours(*period).clip(*period)

    def performance(self, traffic: Traffic, last_seen: float | None) -> Performance:
        utilisation, peak = self._utilisation(traffic)
        idle = Flow(**dict.fromkeys(Flow.__annotations__, NO_TRAFFIC))
        quiet = Performance(
            transactions=0,
            attempts=0,
            fallbacks=int(np.count_nonzero(traffic.fallback)),
            rejection_rate=NO_TRAFFIC,
            causes={},
            fta=NO_TRAFFIC,
            fta_reasons={},
            first_attempt_success=NO_TRAFFIC,
            attempts_per_transaction=NO_TRAFFIC,
            fallback_rate=self._fallback_rate(traffic),
            time=spread(traffic.seconds),
            throughput=Throughput(**vars(idle), accepted=idle),
            utilisation=utilisation,
            peak_utilisation=peak,
            last_seen=None if last_seen is None else self.clock.moment(last_seen),
        )
        rows = np.sort(traffic.row[traffic.biometric])
        return self._with_rates(quiet, rows) if len(rows) else quiet

    def _with_rates(self, quiet: Performance, rows: Ints) -> Performance:
        runs = self.dataset.runs
        dataset = self.dataset.subset(
            spans(runs.first[rows], runs.last[rows] - runs.first[rows] + 1)
        )
        replayed = replay(dataset, Policy())
        estimator = Recognitions(replayed, Kind.VERIFY, self.confidence)
        users, used = estimator.genuine_or_unknown, dataset.attempts.number[replayed.ending]
        retried = users & estimator.grouped
        at_once = np.where(used > 1, np.int8(REJECTED), replayed.verdict)
        return replace(
            quiet,
            transactions=len(rows),
            attempts=len(dataset.attempts),
            rejection_rate=estimator.rejects(GENUINE_OR_UNKNOWN),
            causes=causes(replayed, users),
            fta=estimator.fta(ALL),
            fta_reasons=estimator.fta_reasons(),
            first_attempt_success=estimator.of_transactions(GENUINE_OR_UNKNOWN, at_once, ACCEPTED),
            attempts_per_transaction=Figure(value=float(used[retried].mean()))
            if retried.any()
            else Figure.not_measurable(estimator.lacking(GENUINE_OR_UNKNOWN) or UNGROUPED),
            throughput=throughput(replayed),
        )

    def _fallback_rate(self, traffic: Traffic) -> Figure:
        passes = traffic.biometric | traffic.fallback
        if not passes.any():
            return NO_TRAFFIC
        if not self.logs_fallbacks:
            return NO_FALLBACKS
        people = traffic.person[passes]
        pieces = self.dataset.pieces.among(people)
        return intervals.rate(traffic.fallback[passes], people, None, self.confidence, pieces)

    def _utilisation(self, traffic: Traffic) -> tuple[Figure, Figure]:
        timed = known(traffic.occupied)
        if not timed.any():
            none = Figure.not_measurable(NO_DURATIONS) if len(traffic) else NO_TRAFFIC
            return none, none
        hour = self.hours.searchsorted(traffic.started[timed], "right") - 1
        # Each device counts for the hours in which it was used.
        devices = int(traffic.device.max()) + 1
        lanes = np.bincount(np.unique(hour * devices + traffic.device[timed]) // devices)
        open_for: Floats = lanes * np.diff(self.hours)[: len(lanes)] / MICROSECONDS
        busy = np.bincount(hour, traffic.occupied[timed])
        # A few minutes at the period's edge are no hour's peak.
        whole = np.maximum(open_for, np.maximum(lanes, 1) * min(3600, np.ptp(self.hours) / 1e6))
        return (
            Figure(
                value=min(1.0, float(busy.sum() / open_for.sum())),
                method="the share of time occupied, in the clock hours with any traffic",
            ),
            Figure(value=min(1.0, float((busy / whole).max())), method="in the fullest clock hour"),
        )
