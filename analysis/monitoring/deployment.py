"""The sites of a trial, and what people had done about their devices and alerts by some time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import cast

from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.monitoring.incidents import incidents, urgency
from biotrial.analysis.monitoring.results import Alert, Operations, Watched
from biotrial.analysis.monitoring.schedules import FOR_EVER, DeviceSchedule, Span
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.monitoring.wording import device_text
from biotrial.schema.acts import Act, closures
from biotrial.schema.clock import to_instant
from biotrial.schema.heartbeats import Heartbeats
from biotrial.schema.plan import Plan


@dataclass(frozen=True)
class Deployment:
    """Calling it gives the detectors their `Schedules`."""

    plan: Plan
    clock: SiteClock  # of devices whose site has no zone
    sites: Mapping[str, str]  # of each device that the plan or the log places
    acts: Sequence[Act] = ()  # in the order of their recording
    heartbeats: Sequence[Heartbeats] = ()

    def site_of(self, device: str) -> str | None:
        return self.sites.get(device) or self._sole_site

    @cached_property
    def _sole_site(self) -> str | None:
        return self.plan.sole_site

    def clock_of(self, site: str | None) -> SiteClock:
        zone = self.plan.zone_of(site)
        return SiteClock.of(zone) if zone else self.clock

    @cached_property
    def _closures(self) -> dict[str | None, list[Act]]:
        return _by_device(closures(self.acts))

    @cached_property
    def _by_device(self) -> dict[str | None, list[Act]]:
        return _by_device(self.acts)

    def _done(self, device: str, *actions: str) -> list[Act]:
        return [act for act in self._by_device.get(device, ()) if act.action in actions]

    def __call__(self, devices: Sequence[str], start: int, end: int) -> dict[str, DeviceSchedule]:
        @cache
        def of_site(site: str | None) -> DeviceSchedule:
            clock, day, closed = self.clock_of(site), timedelta(days=1), []
            if site in self.plan.sites:
                dates = (clock.moment(each).date() for each in (start, end))
                days = self.plan.sites[site].closed_days(*dates)
                closed = [(clock.opening(each), clock.opening(each + day)) for each in days]
            shared = [act for act in self._closures.get(None, ()) if act.site in (None, site)]
            return _closed(DeviceSchedule(clock=clock, site=site, closed=closed), shared)

        def of_device(device: str) -> DeviceSchedule:
            schedule = of_site(self.site_of(device))
            if device not in self._by_device:
                return schedule
            return replace(
                _closed(schedule, self._closures.get(device, ())),
                retired=[to_instant(act.since) for act in self._done(device, "retire")],
                replaced=[to_instant(act.since) for act in self._done(device, "replace")],
                accepted=[
                    (to_instant(act.since), cast(Watched, act.measure))
                    for act in self._done(device, "accept")
                ],
            )

        return {device: of_device(device) for device in devices}

    def unapplied_calendars(self, devices: Iterable[str]) -> Iterator[str]:
        """A warning, where the plan has holidays that may be meant for devices that lack them."""
        dated = {name for name, site in self.plan.sites.items() if site.holidays or site.closed}
        places = {device: self.site_of(device) for device in devices} if dated else {}
        unused = dated - {*places.values()}
        if missed := [
            device
            for device, site in places.items()
            if site is None or (unused and site not in self.plan.sites)
        ]:
            more = f" and {len(missed) - 3:,} more" * (len(missed) > 3)
            yield (
                "The plan's holidays and closed days do not apply to "
                f"{', '.join(map(device_text, missed[:3]))}{more}. For that, the plan must give "
                "each device one of its sites."
            )

    def retirement(self, device: str, at: datetime) -> Act | None:
        past = [a for a in self._done(device, "retire", "replace") if _start(a) <= at.timestamp()]
        last = max(reversed(past), key=_start, default=None)
        return last if last and last.action == "retire" else None

    def in_service(self, devices: Iterable[str], at: datetime) -> dict[str | None, list[str]]:
        """Each site's devices that are neither retired nor closed by themselves."""
        shut = {
            c.device
            for c in closures(self.acts)
            if _start(c) <= at.timestamp() and c.lasts_beyond(at)
        }
        found = defaultdict(list)
        for device in devices:
            if device not in shut and not self.retirement(device, at):
                found[self.site_of(device)].append(device)
        return found

    def answer(self, alert: Alert) -> Act | None:
        """The latest acknowledgement or snooze that was made while it stood.

        It goes by the device and the measure, as a late record may move an alert's times and id.
        """
        end = alert.cleared.timestamp() if alert.cleared else float("inf")
        for act in reversed(self._done(alert.device, "acknowledge", "snooze")):
            if act.measure == alert.measure and alert.raised.timestamp() <= _start(act) < end:
                return act
        return None

    def answered(self, alert: Alert, at: datetime) -> Alert:
        if not (act := self.answer(alert)) or not act.lasts_beyond(at):
            return alert
        act = self._local(act)
        return replace(alert, snoozed=act) if act.until else replace(alert, acknowledged=act)

    def _local(self, act: Act) -> Act:
        return act.in_zone(self.clock_of(act.site or self.site_of(act.device or "")).zone)

    def attended(self, result: Operations, recent: Sequence[Alert] = ()) -> Operations:
        """With acts and incidents, and with alerts and sites in order of need.

        `recent` may add alerts that cleared before the period, and belong to its incidents.
        """
        end = result.end
        standing = sorted((self.answered(alert, end) for alert in result.alerts), key=urgency)
        rank = {alert.id: place for place, alert in enumerate(standing)}
        shown = {a.id: a for a in (*recent, *result.past_alerts, *result.alerts)}.values()
        found = incidents(
            [alert for alert in shown if alert.device in result.devices],
            self.in_service(result.devices, end),
        )
        found = [i for i in found if (i.cleared or end).timestamp() >= result.start.timestamp()]

        def need(own: Sequence[Alert]) -> tuple[int, int]:
            waiting = {alert.device for alert in own if alert.unanswered}
            return -len(waiting), rank[own[0].id] if own else len(rank)

        found.sort(key=lambda each: need([alert for alert in standing if alert.id in each.alerts]))
        sites = sorted(result.sites, key=natural)
        sites.sort(key=lambda site: need([alert for alert in standing if alert.site == site]))

        places = {None, *map(self.site_of, result.devices)}
        acts = [act for act in self.acts if act.site in places]
        acts = [act for act in acts if act.device is None or act.device in result.devices]
        ids, start = {act.id for act in acts}, result.start.timestamp()
        out = [each for each in closures(self.acts) if each.id in ids and each.lasts_beyond(end)]
        out += filter(None, (self.retirement(device, end) for device in result.devices))
        return replace(
            result,
            alerts=standing,
            past_alerts=[
                self.answered(alert, alert.cleared or end) for alert in result.past_alerts
            ],
            incidents=found,
            sites={site: result.sites[site] for site in sites},
            out_of_service=[self._local(act) for act in out],
            acts=[self._local(act) for act in acts if act.recorded.timestamp() >= start],
        )


def _by_device(acts: Sequence[Act]) -> dict[str | None, list[Act]]:
    found: dict[str | None, list[Act]] = {}
    for act in acts:
        found.setdefault(act.device, []).append(act)
    return found


def _closed(schedule: DeviceSchedule, acts: Sequence[Act]) -> DeviceSchedule:
    closed, maintenance = (
        [_span(a) for a in acts if a.action == x] for x in ("close", "maintenance")
    )
    return replace(
        schedule,
        closed=[*schedule.closed, *closed],
        maintenance=[*schedule.maintenance, *maintenance],
    )


def _start(act: Act) -> float:
    return act.since.timestamp()


def _span(act: Act) -> Span:
    return to_instant(act.since), to_instant(act.until) if act.until else FOR_EVER
