"""A site's figures for Prometheus. One that is not measurable is left out, never 0."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from biotrial.analysis.monitoring.results import Operations, Performance, Watched

# Gauges all, since they cover a moving period, and corrections can lower a count.
GAUGES: dict[str, tuple[str, Callable[[Performance], float | None]]] = {
    "transactions": ("Verifications and searches", lambda of: of.transactions),
    "attempts": ("Their attempts", lambda of: of.attempts),
    "fallbacks": ("Card or PIN transactions", lambda of: of.fallbacks),
    "rejection_ratio": ("Transactions not accepted", lambda of: of.rejection_rate.value),
    "fta_ratio": ("Attempts that gave no sample", lambda of: of.fta.value),
    "first_attempt_success_ratio": (
        "Transactions accepted at once",
        lambda of: of.first_attempt_success.value,
    ),
    "attempts_per_transaction": ("Mean attempts", lambda of: of.attempts_per_transaction.value),
    "fallback_ratio": ("Transactions by card or PIN", lambda of: of.fallback_rate.value),
    "median_time_seconds": ("Median transaction time", lambda of: of.time.median),
    "p95_time_seconds": ("95th percentile of transaction time", lambda of: of.time.p95),
    "observed_per_hour": (
        "Transactions per hour of activity",
        lambda of: of.throughput.observed_per_hour.value,
    ),
    "peak_per_hour": ("Most in 60 minutes", lambda of: of.throughput.peak_per_hour.value),
    "utilisation_ratio": ("Time occupied, in hours of use", lambda of: of.utilisation.value),
    "last_seen_timestamp_seconds": (
        "Start of the last transaction",
        lambda of: of.last_seen.timestamp() if of.last_seen else None,
    ),
}


@dataclass(frozen=True)
class _Figures(Collector):
    result: Operations

    def collect(self) -> Iterator[Metric]:
        result = self.result
        for name, (about, value_of) in GAUGES.items():
            family = GaugeMetricFamily(f"biotrial_{name}", about, labels=["device"])
            for device, performance in result.devices.items():
                if (value := value_of(performance)) is not None:
                    family.add_metric([device], value)
            yield family
            if (value := value_of(result.site)) is not None:
                yield GaugeMetricFamily(f"biotrial_site_{name}", about, value)
        standing = {(alert.device, alert.measure) for alert in result.alerts}
        alerts = GaugeMetricFamily("biotrial_alert", "1 if it stands", labels=["device", "measure"])
        for device in result.devices:
            for measure in get_args(Watched):
                alerts.add_metric([device, measure], (device, measure) in standing)
        yield alerts
        people = len(result.re_enrol)
        yield GaugeMetricFamily("biotrial_re_enrol_candidates", "People who keep failing", people)


def exposition(result: Operations) -> bytes:
    return generate_latest(_Figures(result))
