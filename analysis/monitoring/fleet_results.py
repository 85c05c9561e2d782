"""What a hub's sites did in a period. A field that `Operations` has too means the same here."""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.timing import Spread
from biotrial.analysis.monitoring.results import Alert, DiaryEvent, Trend
from biotrial.analysis.serialize import Serializable
from biotrial.schema.hub import SITE_MARK

SyncState = Literal["current", "late", "unfinished", "never"]


@dataclass(frozen=True, kw_only=True)
class FleetFigures:
    """The counts are None, and not 0, where the hub has not been told of the period."""

    transactions: int | None
    attempts: int | None
    fallbacks: int | None
    rejection_rate: Figure
    fta: Figure
    time: Spread
    busiest_hour: int | None  # the most transactions in one clock hour
    busiest_hour_start: datetime | None
    last_seen: datetime | None
    partial: bool  # records of the period may be waiting for a sync
    site: str | None = None  # a device's


@dataclass(frozen=True, kw_only=True)
class FleetSite(FleetFigures):
    # Its own whole hours, which are later than the fleet's if its zone is a half-hour one.
    start: datetime
    end: datetime
    timezone: str
    sync: SyncState  # at present, whatever the period
    last_sync: datetime | None


@dataclass(frozen=True, kw_only=True)
class FleetPeriod:
    start: datetime
    end: datetime
    site: FleetFigures  # of all that is shown
    devices: dict[str, FleetFigures]  # only if one site is asked for
    sites: dict[str, FleetSite]  # in order of need


@dataclass(frozen=True, kw_only=True)
class FleetTrend(Trend):
    end: datetime  # before the period's, if no site has synced since


@dataclass(frozen=True, kw_only=True)
class FleetAlert(Alert):
    """A device's. Its id is the site's name, a slash, and the id that it has at that site."""

    site: str
    as_of: datetime | None  # the site's last sync
    stale: bool  # the site is not syncing, so it may have cleared or been answered since

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "id", f"{self.site}{SITE_MARK}{self.id}")


@dataclass(frozen=True, kw_only=True)
class SyncAlert:
    """A site is not syncing. Nobody can answer it but by a sync, or by removing the site."""

    id: str
    site: str
    message: str
    since: datetime | None  # its last sync, if it has had one
    raised: datetime | None
    device: None = None
    measure: Literal["sync"] = "sync"
    cleared: None = None
    acknowledged: None = None
    snoozed: None = None
    unanswered: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class FleetOverview(FleetPeriod, Serializable):
    name: str | None  # the site's, if one is asked for
    device: str | None = None  # if one is asked for; `site` and `sites` are then of it alone
    timezone: str
    previous: FleetPeriod | None  # None if it has no records
    hourly: FleetTrend | None  # None for a period of over 62 days
    daily: FleetTrend
    alerts: list[FleetAlert | SyncAlert]  # standing, in order of need
    past_alerts: list[FleetAlert]  # cleared within it
    notes: list[str]
    last_record: datetime | None  # if this period is empty
    diary: ClassVar[tuple[DiaryEvent, ...]] = ()  # each site keeps its own
