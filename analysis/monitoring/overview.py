"""From a data set to all that a site did in a period."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.measures.rates import NONE_STATED, UNKNOWN_CODES
from biotrial.analysis.monitoring.alerts import CarriedAlerts, Checkpoint, Judge, history_start
from biotrial.analysis.monitoring.deployment import Deployment
from biotrial.analysis.monitoring.people import strugglers
from biotrial.analysis.monitoring.performance import Meter
from biotrial.analysis.monitoring.reachability import reach_at, reach_notes, unreachable
from biotrial.analysis.monitoring.results import Alert, DiaryEvent, Operations, Performance, Period
from biotrial.analysis.monitoring.schedules import Schedules, one_site
from biotrial.analysis.monitoring.sitetime import DAY, HOUR, SiteClock
from biotrial.analysis.monitoring.traffic import Traffic, traffic_of
from biotrial.analysis.monitoring.trends import heat_map, trend
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.clock import now
from biotrial.schema.errors import plural
from biotrial.schema.heartbeats import Heartbeats
from biotrial.schema.policy import Policy
from biotrial.schema.records import Names, known
from biotrial.schema.vocabulary import UNKNOWN, Caveat

WEEK = 7 * DAY
HOURLY_FOR = 62 * DAY
SOME_WITHOUT_FTA = (
    "A device that does not log tries that got no usable image has no figure for “Could not read”."
)
EVENT_BEFORE, EVENT_AFTER = timedelta(hours=24), timedelta(hours=2)


def earliest_needed(start: int, end: int, clock: SiteClock) -> int:
    """How far back the records must go for a period."""
    return min(clock.period_before(start, end), history_start(end, clock))


def with_left_out(result: Operations, unclocked: int, future: int) -> Operations:
    """Counts the attempts that are in no period up to the present."""
    notes = list(result.notes)
    if unclocked:
        notes.append(
            f"The figures leave out {plural(unclocked, 'attempt')} with no time or a reset clock."
        )
    if future:
        notes.append(f"Attempts dated in the future: {future:,}. Check the devices' clocks.")
    return replace(result, notes=notes, unclocked_attempts=unclocked, future_attempts=future)


@dataclass(frozen=True)
class Site:
    """A data set, ready to be asked about any period that it covers."""

    dataset: Dataset
    clock: SiteClock
    diary: Sequence[DiaryEvent] = ()
    confidence: Confidence = Confidence()
    schedules: Schedules | None = None  # by default, one site on `clock`
    # What went before the data set, if that is not the whole of the log.
    checkpoint: Checkpoint | None = None
    carried: CarriedAlerts = CarriedAlerts()
    now: int = field(default_factory=now)  # no traffic is missed after it

    @cached_property
    def traffic(self) -> Traffic:
        return traffic_of(replay(self.dataset, Policy()))

    def resuming(
        self, checkpoint: Checkpoint | None, schedules: Schedules, carried: CarriedAlerts
    ) -> "Site":
        site = replace(self, checkpoint=checkpoint, schedules=schedules, carried=carried)
        vars(site)["traffic"] = self.traffic  # not worked out again
        return site

    @cached_property
    def _around(self) -> Schedules:
        return self.schedules or one_site(self.clock)

    @property
    def _heartbeats(self) -> Sequence[Heartbeats]:
        return self.schedules.heartbeats if isinstance(self.schedules, Deployment) else ()

    @cached_property
    def _sites(self) -> dict[str, str | None]:
        devices = [*self.dataset.plan.devices, *self.dataset.records.names.devices]
        devices += {run.device for run in self._heartbeats}
        found = self._around(
            [*devices, *(self.checkpoint.devices if self.checkpoint else ())], 0, 0
        )
        return {device: own.site for device, own in found.items()}

    @cached_property
    def _judgements(self) -> dict[int, list[Checkpoint]]:
        return {}

    def _judged(self, end: int) -> list[Checkpoint]:
        def judged(traffic: Traffic, names: Names) -> Checkpoint:
            first = int(traffic.started[:1].min(initial=end)) // DAY - 1
            judge = Judge(traffic, names, self.dataset.plan, self._around, self.carried)
            return judge.until(self.checkpoint or Checkpoint(first), end, self.now)

        if end not in self._judgements:
            self._judgements[end] = [judged(*each) for each in self._of_each_trial()]
        return self._judgements[end]

    def _of_each_trial(self) -> Iterator[tuple[Traffic, Names]]:
        """A hub's sites are judged apart, so that each has the alerts that it finds itself."""
        traffic, names = self.traffic, self.dataset.records.names
        if len(trials := {*(site_of := self.dataset.trail.site_of).values()}) < 2:
            yield traffic, names
            return
        for trial in sorted(trials):
            wanted = np.array([site_of.get(name) == trial for name in names.devices])
            own = traffic[np.flatnonzero(wanted[traffic.device])]
            own = replace(own, device=(np.cumsum(wanted, dtype=np.int32) - 1)[own.device])
            yield own, replace(names, devices=[*compress(names.devices, wanted)])

    def alerts(self, end: int, since: int | None = None) -> list[Alert]:
        """Those that stand at `end`, and those cleared since a time: by default, for four weeks."""
        since = history_start(end, self.clock) if since is None else since
        devices = [name for each in self._judged(end) for name in each.devices]
        around = self._around([*devices, *reach_at(self._heartbeats, end)], end, end)
        episodes = [episode for each in self._judged(end) for episode in each.episodes]
        episodes += unreachable(self._heartbeats, around, min(end, self.now))
        shown = [each for each in episodes if (each.cleared or since) >= since]
        shown.sort(key=lambda each: (each.raised, each.device, each.measure, each.against))
        alerts = (each.alert(around[each.device]) for each in shown)
        return [replace(alert, event=self._event(alert)) for alert in alerts]

    def operations(
        self,
        start: int,
        end: int,
        device: str | None = None,
        site: str | None = None,
        *,
        brief: bool = False,
    ) -> Operations:
        """With `device` or `site`, as if there were no other. See `monitor` for `brief`."""
        clock, names, traffic = self.clock, self.dataset.records.names, self.traffic
        before, recent = clock.period_before(start, end), history_start(end, clock)
        traffic = traffic.between(min(before, recent), end)
        listed = {*self.dataset.plan.devices} if "" not in names.devices else set()
        listed.update(compress(names.devices, np.bincount(traffic.device)))
        found, reach = self.alerts(end, start), reach_at(self._heartbeats, min(end, self.now))
        listed.update(reach)
        listed.update(alert.device for alert in found)  # however long it has been silent

        def shown(name: str) -> bool:
            return device in (None, name) and site in (None, self._sites.get(name))

        # Of every device, so that one reads the same by itself as among the others.
        logs_fallbacks = bool(traffic.fallback.any())
        if device is not None or site is not None:
            listed = set(filter(shown, listed if device is None else [device]))
            wanted = np.array([name in listed for name in names.devices], bool)
            traffic = traffic[np.flatnonzero(wanted[traffic.device])]
        codes = {name: code for code, name in enumerate(names.devices)}
        devices = {name: codes.get(name, UNKNOWN) for name in sorted(listed, key=natural)}
        within = traffic.between(start, end)

        def period(start: int, end: int, whole_only: bool = False) -> Period:
            own, hours = traffic.between(start, end), clock.hours(start, end).clip(start, end)
            meter = Meter(self.dataset, own, hours, logs_fallbacks, self.confidence)
            return self._period(meter, list(devices), start, end, whole_only)

        mapped = start if end - start >= WEEK - HOUR else min(start, recent)
        mapped = max(mapped, clock.midnight(traffic.started[0])) if len(traffic) else start
        alerts = [alert for alert in found if shown(alert.device)]
        reach = {name: reach[name] for name in devices if name in reach}
        busy = {*compress(names.devices, np.bincount(within.device))} - {
            a.device for a in alerts if a.measure == "silence" and not a.cleared
        }
        notes = [*self._notes(within), *reach_notes(reach, busy)]
        if isinstance(self.schedules, Deployment) and device is None and site is None:
            notes += self.schedules.unapplied_calendars(devices)
        return Operations(
            **vars(period(start, end)),
            name=self.dataset.plan.name,
            timezone=str(clock.zone),
            simulated=bool(self.dataset.has(Caveat.SIMULATED).any()),
            previous=period(before, start, brief) if len(traffic.between(before, start)) else None,
            hourly=trend(within, devices, clock.hours(start, end), clock)
            if end - start <= HOURLY_FOR
            else None,
            daily=trend(within, devices, clock.days(start, end), clock),
            heat_map=heat_map(traffic, mapped, end, clock),
            alerts=[alert for alert in alerts if not alert.cleared],
            past_alerts=[alert for alert in alerts if alert.cleared],
            re_enrol=strugglers(traffic.between(min(start, recent), end), names, clock),
            diary=[
                event
                for event in self.diary
                if start <= clock.instant(event.happened) < end
                and (event.device is None or shown(event.device))
            ],
            notes=notes,
            reach=reach,
        )

    def _last_seen(self, end: int) -> dict[str, float]:
        names, so_far = self.dataset.records.names.devices, self.traffic.between(-np.inf, end)
        latest = np.full(len(names), -np.inf)
        np.maximum.at(latest, so_far.device, so_far.started)
        earlier = self.checkpoint.last_seen.items() if self.checkpoint else ()
        pairs = *earlier, *zip(names, latest.tolist(), strict=True)
        return {name: at for name, at in pairs if -np.inf < at < end}

    def _period(
        self, meter: Meter, devices: list[str], start: int, end: int, whole_only: bool
    ) -> Period:
        names, seen = self.dataset.records.names.devices, self._last_seen(end)

        def measured(groups: Sequence[Sequence[str]], *, alone: bool = False) -> list[Performance]:
            """Every device that is shown must be in one of the groups."""
            place = {name: at for at, group in enumerate(groups) for name in group}
            more: list[dict[str, Any]] = []
            for group in groups:
                last = max((seen[name] for name in group if name in seen), default=None)
                seen_at = None if last is None else self.clock.moment(last)
                more.append(
                    {"last_seen": seen_at, "site": self._sites.get(group[0]) if alone else None}
                )
            return meter.performances(np.array([place.get(name, 0) for name in names], int), more)

        members: dict[str | None, list[str]] = {}
        for name in devices:
            members.setdefault(self._sites.get(name), []).append(name)
        (whole,), moment = measured([devices]), self.clock.moment
        if whole_only:
            return Period(start=moment(start), end=moment(end), site=whole, devices={}, sites={})
        sites = measured(list(members.values())) if len(members) > 1 else [whole] * len(members)
        if len(devices) > 1:
            each = measured([[name] for name in devices], alone=True)
        else:
            each = [replace(whole, site=site) for site in members]
        return Period(
            start=moment(start),
            end=moment(end),
            site=whole,
            devices=dict(zip(devices, each, strict=True)),
            sites={site: own for site, own in zip(members, sites, strict=True) if site},
        )

    def _event(self, alert: Alert) -> DiaryEvent | None:
        near = [
            event
            for event in self.diary
            if event.device in (None, alert.device)
            and -EVENT_BEFORE <= event.happened - alert.since <= EVENT_AFTER
        ]
        return min(near, key=lambda event: abs(event.happened - alert.since), default=None)

    def _notes(self, within: Traffic) -> Iterator[str]:
        dataset = self.dataset
        if not self.clock.known and len(within):
            yield Message(
                "Hours and days are in UTC.",
                Advice(" Give ", Option("timezone"), ", or set timezone in the plan."),
            )
        if dataset.has(Caveat.SUCCESSES_ONLY)[within.row].any():
            yield "Some logs record successes only, and so can show no rise in failures."
        if dataset.has(Caveat.JOINED)[within.row].any():
            yield "Retries were recognised by their timing, so transactions are an estimate."
        if dataset.has(Caveat.UNKNOWN_CODES)[within.row].any():
            yield Message("Some readers have no rates: ", UNKNOWN_CODES, ".")
        if (dataset.has(Caveat.NO_ACQUISITIONS)[within.row] & within.counted).any():
            yield SOME_WITHOUT_FTA
        elif within.presentations.any() and not known(dataset.attempts.acquisition).any():
            yield NONE_STATED
