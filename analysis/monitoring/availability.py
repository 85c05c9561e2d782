"""A device's availability: the time in which traffic was due, less its outages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from biotrial.analysis.figure import Figure
from biotrial.analysis.monitoring.outages import Cause, Downtime, find_outages
from biotrial.analysis.monitoring.results import NO_LEVEL, Alert
from biotrial.analysis.monitoring.schedules import DeviceSchedule, Span
from biotrial.analysis.monitoring.silence import MISSED, SHORTEST
from biotrial.analysis.monitoring.sitetime import DAY, HOUR, weekday
from biotrial.analysis.monitoring.traffic import Traffic
from biotrial.analysis.monitoring.window import out_of_service
from biotrial.schema.records import Floats, Ints, Mask

HISTORY = 28 * DAY  # before the period or an outage, from which hours of use are learnt too
LEAST_HISTORY = 7 * DAY
COARSEST = 2  # hours: an outage this long must miss enough transactions to show
DOUBTFUL = 10  # acceptances that a pause missed, for it to be a possible outage
NOT_DUE = "no traffic was due"
NEVER_USED = "no biometric transaction has been logged"
TOO_NEW = "it takes a week of records to learn the hours of use"
TOO_QUIET = "too few people come to tell an outage from a quiet spell"


@dataclass(frozen=True, kw_only=True)
class Outage:
    device: str
    cause: Cause
    start: datetime  # by its site's clock; it may lie before the period
    end: datetime | None  # None if it outlasted the period
    hours: float  # of the period, in which traffic was due


@dataclass(frozen=True, kw_only=True)
class Availability:
    """Of a device, or of several with their hours added up."""

    due_hours: float = 0
    lost_hours: float = 0
    doubtful_hours: float = 0  # in pauses that may have been outages
    reason: str | None = None  # why outages might not show
    share: Figure = field(init=False)  # `low` counts the doubtful hours as lost

    def __post_init__(self) -> None:
        share = Figure.not_measurable(self.reason or NOT_DUE)
        left = max(1 - self.lost_hours / self.due_hours, 0) if self.due_hours else 0
        if self.due_hours and not self.reason:
            share = Figure(value=left, low=max(left - self.doubtful_hours / self.due_hours, 0))
        elif self.lost_hours:
            share = Figure(at_least=0, at_most=left, reason=self.reason)
        object.__setattr__(self, "share", share)


def pooled(devices: Sequence[Availability]) -> Availability:
    reasons = [each.reason for each in devices if each.reason and each.reason != NEVER_USED]
    unseen = f"outages could go unseen at {len(reasons):,} of {len(devices):,} devices"
    if len({each.reason for each in devices}) == 1:
        reasons, unseen = [*filter(None, [devices[0].reason])], devices[0].reason or ""
    return Availability(
        due_hours=sum(each.due_hours for each in devices),
        lost_hours=sum(each.lost_hours for each in devices),
        doubtful_hours=sum(each.doubtful_hours for each in devices),
        reason=unseen if reasons else None,
    )


def availability(
    device: str,
    traffic: Traffic,
    accepted: Mask,
    alerts: Iterable[Alert],
    schedule: DeviceSchedule,
    period: Span,
) -> tuple[Availability, list[Outage]]:
    """`traffic` is all of the device's up to the period's end, and `accepted` marks its rows."""
    if not traffic.biometric.any():
        return Availability(reason=NEVER_USED), []
    (start, end), clock, first = period, schedule.clock, int(traffic.started[0])
    judged = np.flatnonzero(~_within(traffic.started, out_of_service(schedule)))
    downs = [d for d in find_outages(traffic[judged], accepted[judged], alerts) if d.end > start]
    excused = [*schedule.closed, *out_of_service(schedule), (-(2**62), first)]

    # Time is cut wherever an hour, a closure or an outage begins or ends.
    hours = clock.hours(max(min([start, *(d.start for d in downs)]) - HISTORY, first), end)
    cuts = [start, end, *(at for span in (*excused, *downs) for at in span[:2])]
    edges = np.sort(np.append(hours, cuts).clip(hours[0], end), kind="stable")  # nearly in order
    edges = edges[np.append(True, np.diff(edges) > 0)]
    begins, lengths = edges[:-1], np.diff(edges) / HOUR
    hour = hours.searchsorted(begins, "right") - 1
    in_service, silent = ~_within(begins, excused), [d for d in downs if d.cause in NO_LEVEL]
    usual = np.bincount(hour, lengths * (in_service & ~_within(begins, silent)), len(hours) - 1)
    wall = clock.wall(hours[:-1].astype(np.float64))
    passes = traffic.started[traffic.biometric | traffic.fallback]
    rate = _usual_traffic(np.diff(passes.searchsorted(hours)), usual > 0.5, wall)[hour]
    unreached = _within(begins, [d for d in downs if d.cause == "unreachable"])  # at any hour
    due = lengths * (((rate > 0) | unreached) & in_service & (begins >= start))

    outages, lost = [], np.zeros(len(begins), bool)
    for down in downs:
        own = _within(begins, [down]) & ~lost
        lost |= own
        if length := float(due[own].sum()):
            over = clock.moment(down.end) if down.end < end else None
            began = clock.moment(down.start)
            outages.append(
                Outage(device=device, cause=down.cause, start=began, end=over, hours=length)
            )
    rate *= np.count_nonzero(accepted) / len(passes) or 1
    expected, reason = float(due @ rate), None
    days = len(np.unique(wall[hour[due > 0]] // DAY))
    if end - first < LEAST_HISTORY:
        reason = TOO_NEW
    elif not rate.any() or expected < MISSED * max(
        due.sum() / COARSEST, min(days, (end - start) / DAY)
    ):
        reason = TOO_QUIET
    found = Availability(
        due_hours=float(due.sum()),
        lost_hours=float(due[lost].sum()),
        doubtful_hours=_doubtful(traffic.started[accepted], edges, due * ~lost, rate),
        reason=reason,
    )
    return found, outages


def _within(instants: Floats | Ints, spans: Iterable[Span | Downtime]) -> Mask:
    inside = np.zeros(len(instants), bool)
    for span in spans:
        inside[slice(*instants.searchsorted(span[:2]))] = True
    return inside


def _usual_traffic(counts: Ints, sound: Mask, wall: Floats) -> Floats:
    """For each hour, the mean of its like in other weeks; 0 unless half of those were in use.

    Where no week shows that hour, the other weekdays stand in, or the other day of the weekend.
    """
    day, hour = weekday(wall), (wall % DAY // HOUR).astype(np.int64)
    rates = np.zeros(len(wall))
    for alike in ((day > 4) * 24 + hour, day * 24 + hour):
        seen, used, total = (
            np.bincount(alike, sound * each)[alike] for each in (1, counts > 0, counts)
        )
        rates = np.where(seen > 0, total / np.maximum(seen, 1) * (2 * used >= seen), rates)
    return rates


def _doubtful(acceptances: Floats, edges: Ints, due: Floats, rate: Floats) -> float:
    """Hours in the longest pause, and in any other that missed a good many acceptances."""
    marks = np.concatenate([edges[:1], acceptances[acceptances > edges[0]], edges[-1:]])
    hours, missed = (
        np.diff(np.interp(marks, edges, np.append(0, np.cumsum(each))))
        for each in (due, due * rate)
    )
    doubtful = (hours >= SHORTEST / HOUR) & (missed >= DOUBTFUL)
    doubtful[hours.argmax()] = True
    return float(hours[doubtful].sum())
