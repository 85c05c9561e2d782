"""What a person can do about a device, a site or an alert."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Any, Literal

from biotrial.schema.clock import to_datetime

Action = Literal[
    "maintenance", "close", "reopen", "retire", "replace", "acknowledge", "snooze", "accept"
]
CLOSURES = ("maintenance", "close")
OF_SERVICE = (*CLOSURES, "reopen", "retire", "replace")  # the others answer alerts


@dataclass(frozen=True, kw_only=True)
class Act:
    """With neither a device nor a site, it is of every device."""

    id: str
    action: Action
    recorded: datetime
    who: str
    why: str
    device: str | None = None
    site: str | None = None
    measure: str | None = None  # of the alert that it answers
    since: datetime  # when it takes effect
    until: datetime | None = None
    reopens: str | None = None  # the id of the closure that it ends

    @classmethod
    def of(cls, row: Mapping[str, Any], zone: tzinfo) -> "Act":
        fields = {name: value for name, value in row.items() if name != "uid"}
        for name in ("recorded", "since", "until"):
            fields[name] = None if row[name] is None else to_datetime(row[name], zone)
        return cls(**fields | {"id": row["uid"]})

    def in_zone(self, zone: tzinfo) -> "Act":
        recorded, since = self.recorded.astimezone(zone), self.since.astimezone(zone)
        until = self.until and self.until.astimezone(zone)
        return replace(self, recorded=recorded, since=since, until=until)

    def covers(self, device: str, site: str | None) -> bool:
        return self.device in (None, device) and self.site in (None, site)

    def lasts_beyond(self, moment: datetime) -> bool:
        return self.until is None or self.until.timestamp() > moment.timestamp()

    @property
    def target(self) -> str:
        if self.device is not None:
            return self.device or "(unnamed)"
        return f"site {self.site}" if self.site else "every device"

    @property
    def terms(self) -> str:
        """What it says, beside whom it concerns."""
        since, until = (f"{at:%Y-%m-%d %H:%M %Z}" if at else "" for at in (self.since, self.until))
        if self.action in CLOSURES:
            return f"from {since} until {until or 'it is reopened'} (id {self.id})"
        if self.measure:
            return f"the {self.measure} alert" + f" until {until}" * bool(until)
        return f"from {since}" + f" (ends {self.reopens})" * bool(self.reopens)


def closures(acts: Sequence[Act]) -> list[Act]:
    """Maintenance windows and closed lanes, each cut short where it was reopened."""
    found = {act.id: act for act in acts if act.action in CLOSURES}
    for act in acts:
        if (closure := found.get(act.reopens or "")) and closure.lasts_beyond(act.since):
            found[closure.id] = replace(closure, until=act.since)
    return [closure for closure in found.values() if closure.lasts_beyond(closure.since)]
