"""A fleet's figures for Prometheus, under the names that a trial's have."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from biotrial.api.views import FleetOverview, fleet_wording
from biotrial.web.metrics import family, figure_families


@dataclass(frozen=True)
class _FleetGauges(Collector):
    result: FleetOverview

    def collect(self) -> Iterator[Metric]:
        result, sites = self.result, self.result.sites
        yield from figure_families(result, [*fleet_wording.FLEET.values()])
        standing = ((a.device, a.site, a.measure) for a in result.alerts if a.device is not None)
        labels = ["device", "site", "measure"]
        yield family("alert", "1 if it stands", labels, dict.fromkeys(standing, 1))
        waiting = Counter(alert.site for alert in result.alerts if alert.unanswered)
        of_sites: dict[tuple[str, str], list[float | None]] = {
            ("unanswered_alerts", "Standing alerts that are neither acknowledged nor snoozed"): [
                waiting[name] for name in sites
            ],
            ("sync_alert", "1 if it is late, has never synced, or its sync stays unfinished"): [
                own.sync != "current" for own in sites.values()
            ],
            ("partial", "1 if records of the period may be waiting for a sync"): [
                own.partial for own in sites.values()
            ],
            ("last_sync_timestamp_seconds", "When its last sync finished"): [
                own.last_sync.timestamp() if own.last_sync else None for own in sites.values()
            ],
        }
        for (name, about), values in of_sites.items():
            by_site = dict(zip(zip(sites), values, strict=True))
            yield family(f"by_site_{name}", about, ["site"], by_site)


def fleet_exposition(result: FleetOverview) -> bytes:
    return generate_latest(_FleetGauges(result))
