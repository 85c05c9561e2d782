"""A fleet's figures in words, the same in the terminal and the dashboard."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from biotrial.analysis.measures.measure import Measure
from biotrial.analysis.measures.table import SITE
from biotrial.analysis.monitoring.fleet_results import (
    FleetAlert,
    FleetOverview,
    FleetSite,
    SyncAlert,
)
from biotrial.analysis.monitoring.incidents import answer_text
from biotrial.analysis.monitoring.wording import alert_text, event_text, length_text, when
from biotrial.analysis.wording import reason_text
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.clock import now
from biotrial.schema.errors import plural
from biotrial.schema.hub import HubSite
from biotrial.schema.vocabulary import MICROSECONDS

_OF_A_SITE = {measure.key: measure for measure in SITE}
# Each key is a path in `FleetFigures`.
FLEET = {
    measure.key: measure
    for measure in (
        *(_OF_A_SITE[key] for key in ("transactions", "rejection_rate", "fta")),
        *(_OF_A_SITE[key] for key in ("time.median", "time.p95")),
        Measure("Mean time", "The mean time of a transaction", key="time.mean", unit="seconds"),
        *(_OF_A_SITE[key] for key in ("attempts", "fallbacks")),
        replace(
            _OF_A_SITE["throughput.peak_per_hour"],
            name="Busiest clock hour",
            key="busiest_hour",
            meaning="The most transactions in one clock hour",
            unit="count",
        ),
    )
}
SYNC_STATES = {"late": "Late", "unfinished": "Unfinished", "never": "Never synced"}
FROM_SUMS = (
    "These figures come from hourly sums. Periods are whole clock hours, percentiles of time are "
    "within 1%, and rates have no margins."
)
NAMED = 5  # sites, in a note


def sync_text(site: FleetSite) -> str:
    if not site.last_sync:
        return "never"
    return f"{length_text(max(now() / MICROSECONDS - site.last_sync.timestamp(), 0))} ago"


def fleet_alert_text(alert: FleetAlert | SyncAlert, *, device: bool = True) -> str:
    """It never names the site, and names the device if asked to."""
    if isinstance(alert, SyncAlert):
        return alert.message
    diary = f" Diary, {event_text(alert.event)}" if alert.event else ""
    sync = f"last sync, {when(alert.as_of)}" if alert.as_of else "unfinished sync"
    stale = f" (As of the site's {sync}.)" * alert.stale
    return f"{alert_text(alert) if device else alert.message}{diary}{answer_text(alert)}{stale}"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMED]) + f" and {len(names) - NAMED:,} more" * (len(names) > NAMED)


def notes_on(result: FleetOverview, held: Sequence[HubSite], *, zone_known: bool) -> Iterator[str]:
    sites, several = result.sites, len(result.sites) > 1
    if not sites:
        yield "The hub has no site that this role may see."
        return
    if simulated := [site.name for site in held if site.simulated]:
        yield f"The records of {_listed(simulated)} are simulated."
    if unclocked := {site.name: site.unclocked for site in held if site.unclocked}:
        yield (
            f"Attempts with no clock time or a reset clock are left out: "
            f"{sum(unclocked.values()):,} at {_listed([*unclocked])}."
        )
    if partial := [name for name, own in sites.items() if own.partial]:
        whose = f"{plural(len(partial), 'site')} ({_listed(partial)})" if several else "this site"
        yield f"The figures and alerts of {whose} go only as far as the last sync."
    for key in ("rejection_rate", "fta"):
        measure = FLEET[key]
        whole = measure.of(result.site)
        used = ((name, measure.of(own)) for name, own in sites.items() if own.transactions)
        if result.site.transactions and whole.reason:
            verb = "is a range" if whole.measurable else "cannot be measured"
            yield Message(f"“{measure.name}” {verb}, because ", reason_text(whole.reason), ".")
        elif lacking := [name for name, figure in used if not figure.measurable]:
            yield f"“{measure.name}” leaves out the sites that cannot show it: {_listed(lacking)}."
    if later := [n for n, own in sites.items() if own.end.timestamp() != result.end.timestamp()]:
        yield (
            f"The clocks at {_listed(later)} differ from these times by part of an hour, so the "
            "period there starts and ends a little later, on the hour."
        )
    if not zone_known and result.site.last_seen:
        yield Message(
            "Hours and days are in UTC" + ", but an alert has its site's time" * several + ".",
            Advice(" To change that, give ", Option("timezone"), "."),
        )
    yield FROM_SUMS
