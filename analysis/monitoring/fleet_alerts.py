"""A fleet's alerts: those that its sites have sent, and those of sites that send nothing."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime, timedelta
from typing import Any

from biotrial.analysis.monitoring.fleet_results import FleetAlert, SyncAlert, SyncState
from biotrial.analysis.monitoring.incidents import urgency
from biotrial.analysis.monitoring.results import Alert, DiaryEvent
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.monitoring.wording import length_text, when
from biotrial.schema.acts import Act
from biotrial.schema.hub import SITE_MARK, HubSite

# A sync that is under way is unfinished too, so a site that synced this lately raises no alert.
GRACE = timedelta(minutes=10)
_TIMES = {"since", "until", "raised", "cleared", "recorded", "happened"}
_TIMES |= {"observed_from", "observed_until"}


def sync_state(site: HubSite) -> SyncState:
    if not site.has_begun:
        return "never"
    if not site.complete and (site.is_late or (site.sync_age or GRACE) >= GRACE):
        return "unfinished"
    return "late" if site.is_late else "current"


def sync_alert(site: HubSite, clock: SiteClock) -> SyncAlert | None:
    if (state := sync_state(site)) == "current":
        return None
    since, raised = site.synced and site.synced.astimezone(clock.zone), None
    if not (site.synced and since and site.sync_age is not None):
        message = (
            "It was added to the hub, but has never synced."
            if state == "never"
            else "Its first sync is under way or was cut short, so records are missing."
        )
    else:
        last = f"{when(since)} {since:%Z}, {length_text(site.sync_age.total_seconds())} ago"
        allowed = timedelta(seconds=site.late_after or 0)
        if state == "late":
            message = f"No sync since {last}, so the hub lacks its latest records."
        else:
            message = f"A sync is under way or was cut short. The last to finish was at {last}."
            allowed = min(allowed, GRACE)
        raised = (site.synced + allowed).astimezone(clock.zone)
    id_ = f"{site.name}{SITE_MARK}sync"
    return SyncAlert(id=id_, site=site.name, message=message, since=since, raised=raised)


def alert_at(sent: Mapping[str, Any], site: HubSite, clock: SiteClock, at: datetime) -> FleetAlert:
    """An alert of a site's last sync, as it stood at a time: snoozes run out without a sync."""

    def values(kind: Any, plain: Mapping[str, Any]) -> dict[str, Any]:
        own = {each.name: plain.get(each.name) for each in fields(kind) if each.init}
        for name in _TIMES & {name for name in own if own[name]}:
            own[name] = datetime.fromisoformat(f"{own[name]}").astimezone(clock.zone)
        return own

    def reached(moment: datetime) -> bool:
        return moment.timestamp() <= at.timestamp()

    own = values(Alert, sent)
    if own["cleared"] and not reached(own["cleared"]):
        own |= {"cleared": None, "ending": None}
    for answer in ("acknowledged", "snoozed"):
        act = own[answer] and Act(**values(Act, own[answer]))
        holds = act and (own["cleared"] or (reached(act.recorded) and act.lasts_beyond(at)))
        own[answer] = act if holds else None
    own["event"] = own["event"] and DiaryEvent(**values(DiaryEvent, own["event"]))
    as_of = site.synced and site.synced.astimezone(clock.zone)
    stale = sync_state(site) != "current" and not own["cleared"]
    own["site"] = site.name
    return FleetAlert(**own, as_of=as_of, stale=stale)


def need(alert: FleetAlert | SyncAlert) -> tuple[bool, float, float]:
    """A sort key. A site of which nothing is known comes first."""
    return urgency(alert) if isinstance(alert, Alert) else (False, -2, 0)
