"""What a site did in a period. The terminal, the dashboard, metrics and reports are views of this.

Times are in the site's zone. A period holds the transactions that started at or after its start
and before its end.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.timing import Spread, Throughput
from biotrial.analysis.serialize import Serializable
from biotrial.schema.acts import Act

Watched = Literal[
    "rejection_rate", "fta", "fallback_rate", "time", "score", "silence", "unreachable"
]
NO_LEVEL = ("silence", "unreachable")  # alerts that nothing is arriving
Against = Literal["history", "limit"]  # the device's own, or the plan's
# Lapsed: the records no longer show how it began. The last three are people's acts.
Ending = Literal["recovered", "lapsed", "accepted", "replaced", "retired"]


@dataclass(frozen=True, kw_only=True)
class Performance:
    """Of verifications and searches together."""

    transactions: int
    attempts: int
    fallbacks: int  # to card or PIN
    rejection_rate: Figure
    causes: dict[str, int]  # of the rejections
    fta: Figure
    fta_reasons: dict[str, int]
    first_attempt_success: Figure  # its `errors` are the successes
    attempts_per_transaction: Figure
    fallback_rate: Figure  # of biometric and fallback transactions together
    time: Spread
    throughput: Throughput
    utilisation: Figure  # the share of time occupied, over the clock hours with any traffic
    peak_utilisation: Figure  # the same in the fullest clock hour
    last_seen: datetime | None  # by the period's end; None if never
    site: str | None = None  # a device's, if the plan gives it one


@dataclass(frozen=True, kw_only=True)
class Period:
    start: datetime
    end: datetime
    site: Performance
    devices: dict[str, Performance]  # the unnamed device is ""
    sites: dict[str, Performance] = field(default_factory=dict)  # those that the plan names


@dataclass(frozen=True, kw_only=True)
class Series:
    """One value for each hour or day; None where it is not measurable."""

    transactions: list[int]
    fallbacks: list[int]
    undetermined: list[int]  # left out of the rejection rate, which has no value if they are many
    rejection_rate: list[float | None]
    fta: list[float | None]
    median_time: list[float | None]
    p95_time: list[float | None]


@dataclass(frozen=True, kw_only=True)
class Trend:
    starts: list[datetime]  # of each clock hour or day; the period may cut the first and the last
    site: Series
    devices: Mapping[str, Series]


@dataclass(frozen=True, kw_only=True)
class HeatMap:
    """Seven rows from Monday, of 24 hours. None marks an hour that it does not cover."""

    start: datetime  # it ends with the period, and looks further back if that is under a week
    per_hour: list[list[float | None]]  # the mean number of transactions
    rejection_rate: list[list[float | None]]


@dataclass(frozen=True, kw_only=True)
class DiaryEvent:
    """An entry in the diary."""

    happened: datetime
    device: str | None  # None: the whole site
    text: str


@dataclass(frozen=True, kw_only=True)
class Alert:
    id: str = field(init=False)  # the same whenever and wherever the alert is judged
    device: str
    measure: Watched
    against: Against
    message: str  # what changed, from what to what, and since when; it leaves out the device
    expected: float  # the device's usual level, or the limit
    observed: float
    # The span over which `observed` was counted; with no end, up to the time judged. An alert that
    # is read from the store has it only in its message.
    observed_from: datetime | None = field(default=None, compare=False)
    observed_until: datetime | None = field(default=None, compare=False)
    since: datetime  # the best estimate of when the change began
    raised: datetime  # when the records first showed it
    cleared: datetime | None = None
    ending: Ending | None = None
    event: DiaryEvent | None = None  # the diary's nearest entry around `since`
    site: str | None = None
    acknowledged: Act | None = None
    snoozed: Act | None = None

    @property
    def unanswered(self) -> bool:
        return not (self.acknowledged or self.snoozed)

    def __post_init__(self) -> None:
        key = f"{self.device}\0{self.measure}\0{self.against}\0{self.raised.timestamp():.3f}"
        object.__setattr__(self, "id", hashlib.sha256(key.encode()).hexdigest()[:8])


@dataclass(frozen=True, kw_only=True)
class Incident:
    """Alerts of several devices of one site that began together."""

    id: str
    site: str | None
    measure: Watched
    message: str
    devices: list[str]
    all_devices: bool  # of those in service at the site
    alerts: list[str]  # their ids
    since: datetime
    raised: datetime
    cleared: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Struggler:
    """A candidate for re-enrolment. The counts are of their latest transactions."""

    subject: str
    rejected: int
    transactions: int
    devices: list[str]  # that rejected them
    last_rejected: datetime


@dataclass(frozen=True, kw_only=True)
class Operations(Period, Serializable):
    name: str | None  # the plan's
    timezone: str
    simulated: bool
    previous: Period | None  # as long as this one and just before it; None if it has no records
    hourly: Trend | None  # None for a period of over 62 days
    daily: Trend
    heat_map: HeatMap
    alerts: list[Alert]  # standing at the period's end
    past_alerts: list[Alert]  # cleared within it
    re_enrol: list[Struggler]
    diary: list[DiaryEvent]
    notes: list[str]
    incidents: list[Incident] = field(default_factory=list)  # standing, or cleared within it
    out_of_service: list[Act] = field(default_factory=list)  # closures to come are here too
    acts: list[Act] = field(default_factory=list)  # recorded within it
    # Of the whole trial, and so None for someone who may see only one site.
    unclocked_attempts: int | None = 0  # with no clock time or a reset clock
    future_attempts: int | None = 0  # dated later than now
    reach: dict[str, str] = field(default_factory=dict)  # of polled devices, at its end
    last_record: datetime | None = None  # of the whole trial, if this period is empty
