"""The service that each device and site gave in a period, against the plan's limits."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import NOT_RECORDED, device_names
from biotrial.analysis.figure import Figure
from biotrial.analysis.monitoring.availability import Availability, Outage, availability, pooled
from biotrial.analysis.monitoring.deployment import Deployment
from biotrial.analysis.monitoring.overview import Site
from biotrial.analysis.monitoring.responses import later_responses
from biotrial.analysis.monitoring.results import Alert, Operations, Period
from biotrial.analysis.monitoring.sitetime import DAY, SiteClock
from biotrial.analysis.monitoring.traffic import Traffic
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.requirements import MET, NOT_MET, NOT_SHOWN, Verdict, judge
from biotrial.analysis.sections import AnalysisOptions
from biotrial.analysis.serialize import Serializable
from biotrial.analysis.uncertainty.derived import extremes
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.acts import CLOSURES, Act, closures
from biotrial.schema.clock import to_instant
from biotrial.schema.plan import Requirement
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints
from biotrial.schema.vocabulary import Kind

SOURCE = "the service limits"
WORST_FIRST = (NOT_MET, NOT_SHOWN, MET)
FILTERED = "only some of the records were chosen"
THROUGHOUT = 0.9  # of an incident: a quiet device may log the last before it, or the first after
_FIGURES = {
    "rejection_rate": ("verification.rejection_rate", "identification.rejection_rate"),
    "fta": ("verification.fta", "identification.fta"),
    "p95_time": ("times.verify.p95", "times.identify.p95"),
}


@dataclass(frozen=True, kw_only=True)
class ServiceLevel:
    """Of a device or a group of them. The limits are on each device, so a group has the worst."""

    availability: Availability
    verdicts: dict[str, Verdict]  # by the name of the limit
    # Days with traffic, added up over the devices; hours, for a period of under two days.
    logged: int
    logged_before: int


@dataclass(frozen=True, kw_only=True)
class Service(Serializable):
    overall: ServiceLevel
    sites: dict[str, ServiceLevel]
    devices: dict[str, ServiceLevel]
    outages: list[Outage]
    acts: list[Act]  # that took effect in the period, or were in force
    later_responses: dict[str, list[Act]]  # by the alert's id: those recorded after the period


def service_of(
    judged: Site, done: Operations, within: Dataset, acts: Sequence[Act] = (), *, filtered: bool
) -> Service:
    """`within` holds the period's records. `filtered` ones are not all that the devices logged.

    `acts` are all that the trial has. Those recorded after the period change no figure.
    """
    start, end = to_instant(done.start), to_instant(done.end)
    period = start, min(end, judged.now)  # hours still to come are neither kept nor lost
    deployment, plan = cast(Deployment, judged.schedules), within.plan
    traffic, names = judged.traffic.between(-np.inf, end), judged.dataset.records.names.devices
    accepted = replay(judged.dataset, Policy()).accepted
    used = {names[code]: own for code, own in traffic.by_device()}
    schedules = deployment([*done.devices], int(traffic.started[0]), end)
    verdicts, alerts = _verdicts(within, judged.confidence), [*done.alerts, *done.past_alerts]
    alerts += _silent_with_their_site(done, used, judged.clock)
    devices, outages = {}, []
    of_device: dict[str, list[Alert]] = defaultdict(list)
    for alert in alerts:
        of_device[alert.device].append(alert)
    at_site: dict[str | None, list[ServiceLevel]] = defaultdict(list)
    counted_by = _edges(done, judged.clock)
    for name, schedule in schedules.items():
        own, found = used.get(name) or traffic[:0], Availability(reason=FILTERED)
        if not filtered:
            past, its = own.between(-np.inf, period[1]), of_device[name]
            worked = accepted[past.row] & past.biometric
            found, down = availability(name, past, worked, its, schedule, period)
            outages += down
        judgements = verdicts.get(name, {})
        if (limit := plan.service_limits.availability) and (found.due_hours or found.reason):
            judgements = {"availability": _available(name, found.share, limit), **judgements}
        now, before = _logged(own, counted_by)
        devices[name] = ServiceLevel(
            availability=found, verdicts=judgements, logged=now, logged_before=before
        )
        at_site[done.devices[name].site].append(devices[name])
    return Service(
        overall=_together([*devices.values()]),
        sites={site: _together(at_site[site]) for site in done.sites},
        devices=devices,
        outages=sorted(outages, key=lambda each: each.start.timestamp()),
        acts=sorted(_acts(deployment, done, start, end), key=lambda act: act.since.timestamp()),
        later_responses=later_responses(judged, done, acts),
    )


def _silent_with_their_site(
    done: Operations, used: Mapping[str, Traffic], clock: SiteClock
) -> Iterator[Alert]:
    """Where a whole site fell silent, the silences of devices too quiet to raise their own."""
    for incident in done.incidents:
        silences = [
            alert
            for alert in (*done.alerts, *done.past_alerts)
            if alert.id in incident.alerts and alert.measure == "silence"
        ]
        if len(alerted := {alert.device for alert in silences}) < 2:
            continue
        there = [name for name in used if name in done.devices]
        there = [name for name in there if done.devices[name].site == incident.site]
        first = max(to_instant(alert.since) for alert in silences)
        last = min(to_instant(alert.cleared or done.end) for alert in silences)
        if first >= last:
            continue
        logged = (used[name].between(first, last).started for name in there)
        marks = np.sort(np.concatenate([[first, last], *logged]))
        longest = int(np.diff(marks).argmax())
        start, end = marks[longest : longest + 2]
        if end - start >= THROUGHOUT * (last - first):
            over = clock.moment(end) if end < to_instant(done.end) else None
            shared = replace(silences[0], since=clock.moment(start), cleared=over)
            yield from (replace(shared, device=name) for name in there if name not in alerted)


def _verdicts(within: Dataset, confidence: Confidence) -> dict[str, dict[str, Verdict]]:
    """A period's transactions are all counted and are no sample, so its result is judged.

    A device that verifies and searches has the worse of the two verdicts.
    """
    in_use = [within.of_kind(kind).any() for kind in (Kind.VERIFY, Kind.IDENTIFY)]
    named = {
        figure: (name, limit)
        for name, figures in _FIGURES.items()
        for figure, wanted in zip(figures, in_use, strict=True)
        if wanted and (limit := getattr(within.plan.service_limits, name))
    }
    asked = [
        Requirement(figure=figure, limit=limit, judge="estimate", min_trials=_fewest(name, limit))
        for figure, (name, limit) in named.items()
    ]
    found: dict[str, dict[str, Verdict]] = {}
    for each in judge(replay(within, Policy()), confidence, AnalysisOptions(), {SOURCE: asked}):
        device = "" if each.device == NOT_RECORDED else each.device or device_names(within)[0]
        own, name = found.setdefault(device, {}), named[each.figure][0]
        own[name] = min(each, own.get(name, each), key=_worst_first)
    return found


def _fewest(name: str, limit: float) -> int:
    """Enough transactions for the limit to allow three failures, or three slow ones."""
    return math.ceil(3 / (0.05 if name == "p95_time" else limit))


def _available(device: str, share: Figure, limit: float) -> Verdict:
    verdict, reason = NOT_SHOWN, share.reason or "pauses that may have been outages put it in doubt"
    if share.measurable and max(extremes(share)) < limit:
        verdict = NOT_MET
    elif share.low is not None and share.low >= limit:
        verdict = MET
    return Verdict(
        figure="availability",
        device=device,
        matcher=None,
        limit=limit,
        side="minimum",
        verdict=verdict,
        estimate=share,
        bound=share.low,
        confidence=Requirement.model_fields["confidence"].default,
        judge="bound",
        subjects=0,
        min_subjects=None,
        min_trials=None,
        reason=reason if verdict == NOT_SHOWN else None,
        source=SOURCE,
    )


def _worst_first(verdict: Verdict) -> tuple[int, float]:
    sign = 1 if verdict.side == "minimum" else -1
    result = max(extremes(verdict.estimate), default=verdict.limit)
    return WORST_FIRST.index(verdict.verdict), sign * result


def _together(devices: Sequence[ServiceLevel]) -> ServiceLevel:
    return ServiceLevel(
        availability=pooled([own.availability for own in devices]),
        verdicts={
            name: min(found, key=_worst_first)
            for name in ("availability", *_FIGURES)
            if (found := [own.verdicts[name] for own in devices if name in own.verdicts])
        },
        logged=sum(own.logged for own in devices),
        logged_before=sum(own.logged_before for own in devices),
    )


def by_days(period: Period) -> bool:
    """Whether `logged` counts days."""
    return to_instant(period.end) - to_instant(period.start) >= 2 * DAY


def _edges(done: Operations, clock: SiteClock) -> list[Ints]:
    """Of the days or hours that `logged` counts: in the period, and in any before it."""
    edges = clock.days if by_days(done) else clock.hours
    periods = filter(None, (done, done.previous))
    bounds = ((to_instant(period.start), to_instant(period.end)) for period in periods)
    return [edges(*ends).clip(*ends) for ends in bounds]


def _logged(traffic: Traffic, edges: Sequence[Ints]) -> tuple[int, int]:
    """A day with under a tenth of the usual traffic, such as one of a few tests, does not count."""
    passes = traffic.started[traffic.biometric | traffic.fallback]
    counts = [np.diff(passes.searchsorted(each)) for each in edges]
    usual = max((np.median(each[each > 0]) for each in counts if each.any()), default=1)
    now, before, *_ = *(int(np.count_nonzero(each >= usual / 10)) for each in counts), 0
    return now, before


def _acts(deployment: Deployment, done: Operations, start: int, end: int) -> Iterator[Act]:
    site_of = deployment.site_of
    others = (act for act in deployment.acts if act.action not in (*CLOSURES, "reopen"))
    for act in (*closures(deployment.acts), *others):
        lasted = act.action in CLOSURES and act.lasts_beyond(done.start)
        since = to_instant(act.since)
        ours = any(act.covers(device, site_of(device)) for device in done.devices)
        if ours and (lasted or since >= start) and since < end:
            yield act.in_zone(deployment.clock_of(act.site or site_of(act.device or "")).zone)
