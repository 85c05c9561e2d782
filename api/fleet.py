"""How the sites of a hub are doing."""

from dataclasses import replace

from biotrial.analysis.monitoring.alerts import history_start
from biotrial.analysis.monitoring.fleet import Fleet, fleet_clock, hour_ceiling, hour_floor
from biotrial.analysis.monitoring.fleet_results import FleetAlert, FleetOverview
from biotrial.analysis.monitoring.sitetime import DAY, SiteClock
from biotrial.api.when import LAST, When
from biotrial.schema.advice import Option
from biotrial.schema.clock import now
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.hub import Hub
from biotrial.schema.sites import MOST_LISTED
from biotrial.schema.store.hub import fleet as stored
from biotrial.schema.store.hub.connection import Link, reading
from biotrial.schema.store.hub.sites import all_sites, chosen, find, latest_time

_ALWAYS = 300 * 365 * DAY  # an instant after any record


def monitor_fleet(
    hub: Hub | str, when: When | None = None, *, site: str | None = None, device: str | None = None
) -> FleetOverview:
    """The figures, trends and alerts of a hub's sites; by default, for the last 24 clock hours.

    The period is widened to whole clock hours. `site` adds that site's devices, and `device`
    narrows it to one of them. It only reads, so a replica will do.
    """
    hub, when = Hub.of(hub), when or When()
    if device is not None and site is None:
        raise UsageError(
            "sites may use the same device names, so ", Option("device"), " needs ", Option("site")
        )
    with reading(hub) as link:
        sites = chosen(all_sites(link), hub)
        if site is not None:
            site = find(site, [own.name for own in sites])
            sites = [own for own in sites if own.name == site]
        names, clock = [own.name for own in sites], fleet_clock(sites, when.timezone)
        last = latest_time(link, names) if when.at == LAST else None
        fleet = Fleet(sites, clock, *_whole_hours(when, clock, last))
        alerts = fleet.alerts(stored.alerts_between(link, names, fleet.start, fleet.end))
        if device is None:
            for name, rows in stored.site_hours(link, names, fleet.before, fleet.end):
                fleet.add_site(name, rows)
        if site is None:
            seen = [stored.sites_last_seen(link, names, end) for end in (fleet.start, fleet.end)]
            result = fleet.overview(alerts, seen)
        else:
            result = _by_device(link, fleet, alerts, site, device)
        if not (result.site.transactions or result.site.fallbacks) and device is None:
            last = latest_time(link, names)
            result = replace(result, last_record=None if last is None else clock.moment(last))
    return result


def check_hub(hub: Hub) -> None:
    """It raises unless the hub's sites can be read."""
    with reading(hub) as link:
        all_sites(link)


def _whole_hours(when: When, clock: SiteClock, last: int | None) -> tuple[int, int]:
    """The end is rounded first, so that a day stays 24 hours long."""
    present = now() if last is None else last + 1
    end = present if when.at is None or when.at == LAST else clock.instant(when.at)
    if not clock.month(when.period, end):  # which month is the last does not depend on rounding
        when, end = replace(when, at=None), hour_ceiling(end, clock)
    start, end = when.bounds(clock, end)
    return hour_floor(start, clock), hour_ceiling(end, clock)


def _by_device(
    link: Link, fleet: Fleet, alerts: list[FleetAlert], site: str, device: str | None
) -> FleetOverview:
    """As in a trial, a device is listed if it was used in the last four weeks or has an alert."""
    ends, recent = (
        (fleet.start, fleet.end),
        min(fleet.before, history_start(fleet.end, fleet.clock)),
    )
    alerts = [alert for alert in alerts if device in (None, alert.device)]
    seen = [stored.devices_last_seen(link, site, recent, end) for end in ends]
    devices = {*seen[1], *(alert.device for alert in alerts)} if device is None else {device}
    if not devices <= seen[1].keys():
        if device is not None and not alerts:
            _check_device(link, site, device)
        seen = [stored.devices_last_seen(link, site, None, end) for end in ends]
    for name, rows in stored.device_hours(link, site, [*devices], fleet.before, fleet.end):
        fleet.add_device(name, rows)
        if device is not None:  # as if the site had no other
            fleet.add_site(site, rows)
    if device is None:
        of_site = [stored.sites_last_seen(link, [site], end) for end in ends]
    else:
        of_site = [{site: own[device]} if device in own else {} for own in seen]
    return replace(fleet.overview(alerts, of_site, seen, devices), device=device)


def _check_device(link: Link, site: str, device: str) -> None:
    if device not in (names := sorted(stored.devices_last_seen(link, site, None, _ALWAYS))):
        listed = ", ".join(map(quote, names[:MOST_LISTED])) + ", …" * (len(names) > MOST_LISTED)
        raise BiotrialError(
            f"the site {quote(site)} has no device named {quote(device)}; it has {listed or 'none'}"
        )
