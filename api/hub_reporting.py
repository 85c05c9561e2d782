"""The part of a hub that a report needs."""

from dataclasses import replace

from biotrial.analysis.monitoring.sitetime import DAY, SiteClock
from biotrial.api.hub_loading import narrowed, opened
from biotrial.api.loading import Where
from biotrial.api.when import When
from biotrial.schema.clock import now
from biotrial.schema.hub import Hub
from biotrial.schema.store.hub import sites
from biotrial.schema.vocabulary import SITE

# A report's alerts are judged from all earlier records, or beyond so many from so long before.
ALL_HISTORY_UP_TO, HISTORY = 3_000_000, 120 * DAY


def reported(hub: Hub, where: Where | None, site: str | None, when: When) -> Hub:
    hub = narrowed(narrowed(hub, where), {SITE: site} if site else {})
    with opened(hub) as loader:
        if not (when.period or when.since) or loader.attempts() <= ALL_HISTORY_UP_TO:
            return hub
        clock = SiteClock.of(when.timezone or loader.timezone())
        last = sites.latest_time(loader.link, [site.name for site in loader.sites])
    start, end = when.bounds(clock, last or now())
    first = clock.period_before(start, end) - HISTORY
    return replace(hub, window=(first, end + DAY))
