"""From the sums and alerts that a hub holds to all that its sites did in a period."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.monitoring.fleet_alerts import alert_at, need, sync_alert, sync_state
from biotrial.analysis.monitoring.fleet_results import (
    FleetAlert,
    FleetFigures,
    FleetOverview,
    FleetPeriod,
    FleetSite,
    FleetTrend,
    SyncAlert,
)
from biotrial.analysis.monitoring.fleet_sums import NO_VOLUMES, Totals, Volumes, figures_of
from biotrial.analysis.monitoring.fleet_wording import notes_on
from biotrial.analysis.monitoring.overview import HOURLY_FOR
from biotrial.analysis.monitoring.results import Series
from biotrial.analysis.monitoring.sitetime import HOUR, MINUTE, SiteClock
from biotrial.schema.clock import now, to_instant
from biotrial.schema.hours import HourRows
from biotrial.schema.hub import HubSite
from biotrial.schema.records import Ints

BEFORE, WITHIN = 0, 1  # the two periods
FRESH = 15 * MINUTE  # a site that synced so lately is taken to have sent everything


def hour_floor(instant: int, clock: SiteClock) -> int:
    return instant - int(clock.wall(np.array([instant]))[0]) % HOUR


def hour_ceiling(instant: int, clock: SiteClock) -> int:
    return instant + -int(clock.wall(np.array([instant]))[0]) % HOUR


def fleet_clock(sites: Sequence[HubSite], timezone: str | None) -> SiteClock:
    """The zone that is asked for; or else the one that the sites share, or UTC."""
    zones = {site.timezone for site in sites if site.synced}
    return SiteClock.of(timezone or (zones.pop() if len(zones) == 1 else None))


def _order(alert: FleetAlert | SyncAlert) -> tuple[Any, ...]:
    return need(alert), natural(alert.site)


@dataclass(frozen=True)
class Summed:
    """What is kept of a site's or a device's hours, for the period before and the period."""

    totals: Totals
    volumes: Volumes = NO_VOLUMES


@dataclass
class Fleet:
    """Takes in the hours of one site or device at a time, so that few are in memory at once."""

    sites: Sequence[HubSite]
    clock: SiteClock
    start: int
    end: int
    now: int = field(default_factory=now)

    def __post_init__(self) -> None:
        clock, start, end = self.clock, self.start, self.end
        self.before = hour_floor(clock.period_before(start, end), clock)
        self._periods = np.array([self.before, start, end])
        # A trend's first cell takes the period before, and is never shown.
        self._days = self._edges(clock.days(start, end))
        self._by_hour = end - start <= HOURLY_FOR
        self._fine = Totals(self._edges(clock.hours(start, end)) if self._by_hour else self._days)
        hours = clock.hours(self.before, end)[:-1]
        self._volumes = Volumes(hours, np.zeros(len(hours)))
        self._of_sites: dict[str, Summed] = {}
        self._of_devices: dict[str, Summed] = {}
        self._device_trends: dict[str, list[Series]] = {}

    def _edges(self, edges: Ints) -> Ints:
        return np.append(self.before, edges.clip(self.start, self.end))

    def _summed(self, rows: HourRows) -> tuple[Summed, Totals]:
        """By period, and by the trend's cells. The rows are many, so they are read only once."""
        (fine := Totals(self._fine.edges)).add(rows)
        (totals := Totals(self._periods)).absorb(fine)
        return Summed(totals, Volumes.of(rows)), fine

    def add_site(self, name: str, rows: HourRows) -> None:
        own, fine = self._summed(rows)
        self._of_sites[name] = own
        self._fine.absorb(fine)
        hour = self._volumes.starts.searchsorted(own.volumes.starts, "right") - 1
        np.add.at(self._volumes.counts, hour, own.volumes.counts)

    def add_device(self, name: str, rows: HourRows) -> None:
        self._of_devices[name], fine = self._summed(rows)
        self._device_trends[name] = self._series(fine)

    def _series(self, fine: Totals) -> list[Series]:
        """By day, and by hour if the period is short enough."""
        (daily := Totals(self._days)).absorb(fine)
        return [own.series(slice(1, None)) for own in (daily, fine)[: 1 + self._by_hour]]

    def alerts(self, sent: Iterable[tuple[str, Mapping[str, Any]]]) -> list[FleetAlert]:
        at, sites = self.clock.moment(min(self.end, self.now)), {s.name: s for s in self.sites}
        return [alert_at(own, sites[name], self._clock_of(sites[name]), at) for name, own in sent]

    def _clock_of(self, site: HubSite) -> SiteClock:
        """The one by which its hours were summed and its alerts are worded."""
        return SiteClock.of(site.timezone)

    def overview(
        self,
        alerts: Sequence[FleetAlert],
        sites_seen: Sequence[Mapping[str, int]],
        devices_seen: Sequence[Mapping[str, int]] = ({}, {}),
        devices: Iterable[str] | None = None,
    ) -> FleetOverview:
        """The times last seen are by the end of each period. `devices` are those of one site."""
        unsynced = (sync_alert(site, self._clock_of(site)) for site in self.sites)
        standing: list[FleetAlert | SyncAlert] = [*filter(None, unsynced)]
        standing = sorted([*standing, *(a for a in alerts if not a.cleared)], key=_order)
        sites = self._in_order_of_need(standing)
        listed = [a.device for a in standing if a.device is not None] * (devices is not None)
        listed = [*dict.fromkeys([*listed, *sorted(devices or (), key=natural)])]
        before, within = (
            self._period(period, sites, listed, sites_seen[period], devices_seen[period])
            for period in (BEFORE, WITHIN)
        )
        trends = [*self._trends(listed)]
        result = FleetOverview(
            **vars(within),
            name=None if devices is None else sites[0].name,
            timezone=str(self.clock.zone),
            previous=before if before.site.transactions or before.site.fallbacks else None,
            daily=trends[0],
            hourly=trends[1] if self._by_hour else None,
            alerts=standing,
            past_alerts=[alert for alert in alerts if alert.cleared],
            notes=[],
            last_record=None,
        )
        return replace(result, notes=[*notes_on(result, self.sites, zone_known=self.clock.known)])

    def _in_order_of_need(self, standing: Sequence[FleetAlert | SyncAlert]) -> list[HubSite]:
        """Those that are not syncing, then as in a trial: by the devices that wait for someone."""
        waiting = Counter(
            site for site, _ in {(a.site, a.device) for a in standing if a.unanswered}
        )
        rank = {alert.site: place for place, alert in reversed([*enumerate(standing)])}

        def order(site: HubSite) -> tuple[Any, ...]:
            name, syncing = site.name, sync_state(site) == "current"
            return syncing, -waiting[name], rank.get(name, len(standing)), natural(name)

        return sorted(self.sites, key=order)

    def _is_partial(self, site: HubSite, start: int, end: int) -> bool:
        if not (site.synced and site.complete):
            return True
        synced = to_instant(site.synced)
        return synced < end and (site.is_late or synced < self.now - FRESH or synced < start)

    @cached_property
    def _whole(self) -> Summed:
        (totals := Totals(self._periods)).absorb(self._fine)
        return Summed(totals, self._volumes)

    def _period(
        self,
        period: int,
        sites: Sequence[HubSite],
        devices: Sequence[str],
        sites_seen: Mapping[str, int],
        devices_seen: Mapping[str, int],
    ) -> FleetPeriod:
        (start, end), moment = self._periods[period : period + 2].tolist(), self.clock.moment
        nothing = Summed(Totals(self._periods))

        def measured(own: Summed | None, seen: int | None, partial: bool) -> dict[str, Any]:
            own = own or nothing
            found = figures_of(own.totals, own.volumes, period, self.clock, partial=partial)
            return found | {"last_seen": None if seen is None else moment(seen)}

        def of_site(site: HubSite) -> FleetSite:
            name, clock = site.name, self._clock_of(site)
            since, until = hour_ceiling(start, clock), hour_ceiling(end, clock)
            partial = self._is_partial(site, since, until)
            return FleetSite(
                **measured(self._of_sites.get(name), sites_seen.get(name), partial),
                start=clock.moment(since),
                end=clock.moment(until),
                timezone=str(clock.zone),
                sync=sync_state(site),
                last_sync=site.synced and site.synced.astimezone(self.clock.zone),
            )

        each = {site.name: of_site(site) for site in sites}
        partial = any(own.partial for own in each.values()) or not each
        seen = max(sites_seen.values(), default=None)
        return FleetPeriod(
            start=moment(start),
            end=moment(end),
            site=FleetFigures(**measured(self._whole, seen, partial)),
            devices={
                name: FleetFigures(
                    **measured(self._of_devices.get(name), devices_seen.get(name), partial),
                    site=sites[0].name,
                )
                for name in devices
            },
            sites=each,
        )

    def _trends(self, devices: Sequence[str]) -> Iterator[FleetTrend]:
        """They stop where the hub's knowledge does, as hours of 0 would look like quiet ones."""
        synced = [to_instant(site.synced) for site in self.sites if site.synced and site.complete]
        used = self._fine.edges[:-1][self._fine.sums.any(axis=0)]
        known = max([self.start - 1, *synced, *used[-1:].tolist()])
        quiet = self._series(Totals(self._fine.edges))
        calendars = (self.clock.days(self.start, self.end), self._fine.edges[1:])
        for unit, whole in enumerate(self._series(self._fine)):
            edges = calendars[unit]
            count = int((edges[:-1].clip(self.start) <= known).sum())

            def cut(series: Series, count: int = count) -> Series:
                return Series(**{name: column[:count] for name, column in vars(series).items()})

            yield FleetTrend(
                starts=[self.clock.moment(edge) for edge in edges[:count].tolist()],
                end=self.clock.moment(min(max(edges[count], self.start), self.end)),
                site=cut(whole),
                devices={name: cut(self._device_trends.get(name, quiet)[unit]) for name in devices},
            )
