"""A site's figures for Prometheus. One that is not measurable is left out, never 0."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from biotrial.api.views import (
    SITE,
    FleetFigures,
    FleetOverview,
    Measure,
    Operations,
    Performance,
    Watched,
    settled_rate,
)

EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
SUFFIXES = {"rate": "_ratio", "share": "_ratio", "seconds": "_time_seconds"}  # by unit
BOUNDED = ("rejection_rate", "fta")  # whose bounds are gauges too


def _values(
    of: Performance | FleetFigures, measures: Sequence[Measure]
) -> dict[tuple[str, str], float | None]:
    """By name and help. Gauges all, since the period moves and corrections can lower a count."""
    values = {}
    for measure in measures:
        figure, name = measure.of(of), measure.field.removesuffix("_rate")
        values[name + SUFFIXES.get(measure.unit, ""), measure.meaning] = settled_rate(figure)
        if measure.key in BOUNDED:
            for bound, value in (("at_least", figure.at_least), ("at_most", figure.at_most)):
                about = f"{measure.name}, however the undetermined trials turn out"
                values[f"{name}_{bound}_ratio", about] = figure.value if value is None else value
    seen = of.last_seen.timestamp() if of.last_seen else None
    return values | {("last_seen_timestamp_seconds", "Start of the last transaction"): seen}


def family(name: str, about: str, labels: list[str], values: Mapping[Any, float | None]) -> Metric:
    gauges = GaugeMetricFamily(f"biotrial_{name}", about, labels=labels)
    for own, value in values.items():
        if value is not None:
            gauges.add_metric(own, value)
    return gauges


def figure_families(
    result: Operations | FleetOverview, measures: Sequence[Measure]
) -> Iterator[Metric]:
    # Prometheus drops an empty label, so a device with no site keeps its series.
    devices = {(n, own.site or ""): _values(own, measures) for n, own in result.devices.items()}
    sites = {(name,): _values(own, measures) for name, own in result.sites.items()}
    for key, whole in _values(result.site, measures).items():
        name, about = key
        yield family(name, about, ["device", "site"], {at: own[key] for at, own in devices.items()})
        yield family(f"site_{name}", about, [], {(): whole})
        yield family(f"by_site_{name}", about, ["site"], {s: v[key] for s, v in sites.items()})


@dataclass(frozen=True)
class _Figures(Collector):
    result: Operations

    def collect(self) -> Iterator[Metric]:
        result, labels = self.result, ["device", "site"]
        yield from figure_families(result, SITE)
        devices = [(name, own.site or "") for name, own in result.devices.items()]
        standing = {(alert.device, alert.measure) for alert in result.alerts}
        yield family(
            "alert",
            "1 if it stands",
            [*labels, "measure"],
            {(d, s, m): (d, m) in standing for d, s in devices for m in get_args(Watched)},
        )
        waiting = Counter(alert.device for alert in result.alerts if alert.unanswered)
        about = "Standing alerts that are neither acknowledged nor snoozed"
        yield family("unanswered_alerts", about, labels, {at: waiting[at[0]] for at in devices})
        for name, about, count in (
            ("re_enrol_candidates", "People who keep failing", len(result.re_enrol)),
            (
                "unclocked_attempts",
                "With no clock time or a reset clock",
                result.unclocked_attempts,
            ),
            ("future_attempts", "Dated later than now", result.future_attempts),
        ):
            yield family(name, about, [], {(): count})


def exposition(result: Operations) -> bytes:
    return generate_latest(_Figures(result))
