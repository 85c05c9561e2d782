"""A site's figures for Prometheus. One that is not measurable is left out, never 0."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from biotrial.api.views import SITE, Operations, Performance, Watched

SUFFIXES = {"rate": "_ratio", "share": "_ratio", "seconds": "_time_seconds"}  # by unit


def _values(of: Performance) -> dict[tuple[str, str], float | None]:
    """By name and help. Gauges all, since the period moves and corrections can lower a count."""
    values = {
        (m.field.removesuffix("_rate") + SUFFIXES.get(m.unit, ""), m.meaning): m.of(of).value
        for m in SITE
    }
    seen = of.last_seen.timestamp() if of.last_seen else None
    return values | {("last_seen_timestamp_seconds", "Start of the last transaction"): seen}


@dataclass(frozen=True)
class _Figures(Collector):
    result: Operations

    def collect(self) -> Iterator[Metric]:
        result = self.result
        devices = {device: _values(own) for device, own in result.devices.items()}
        for (name, about), of_site in _values(result.site).items():
            family = GaugeMetricFamily(f"biotrial_{name}", about, labels=["device"])
            for device, values in devices.items():
                if (value := values[name, about]) is not None:
                    family.add_metric([device], value)
            yield family
            if of_site is not None:
                yield GaugeMetricFamily(f"biotrial_site_{name}", about, of_site)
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
