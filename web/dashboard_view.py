"""Arranges a period's results for the dashboard: the sites, one site's devices, or one device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from urllib.parse import urlencode

from biotrial.api import Act, Alert, Incident, SyncAlert
from biotrial.api.views import (
    NONE_STATED,
    SOME_WITHOUT_FTA,
    AlertGroup,
    FleetFigures,
    Operations,
    Performance,
    by_incident,
    site_wording,
    standing_groups,
    wording,
)
from biotrial.schema.errors import plural
from biotrial.web import charts, terms
from biotrial.web.monitoring import Choice
from biotrial.web.roles import Access

PRESENT = timedelta(minutes=2)  # a period that ends this near to now is the present
STATES = {"close": "Closed", "maintenance": "Maintenance", "retire": "Retired"}
# Notes that hold on every day are no news, so they go at the foot, and in the dashboard's terms.
FOOTNOTES = {
    SOME_WITHOUT_FTA: SOME_WITHOUT_FTA,
    NONE_STATED: "The log does not say whether each try got a usable image. If it leaves out "
    "those that did not, more people fail than is shown.",
}


@dataclass(frozen=True)
class ListRow:
    name: str
    link: str
    figures: Performance | FleetFigures
    state: str  # empty if all is well
    waiting: bool  # for someone to answer an alert
    detail: str


def alert_state(alerts: Sequence[Alert | SyncAlert]) -> str:
    if any(alert.unanswered for alert in alerts):
        return "Alert"
    return "" if not alerts else "Snoozed" if alerts[0].snoozed else "Acknowledged"


template_helpers = {
    "charts": charts,
    "words": site_wording,
    "figures": wording,
    "columns": site_wording.COLUMNS,
    "hints": terms.ALERT_HINTS,
    "deeds": terms.DEEDS,
    "alert_state": alert_state,
    "states": STATES,
}


class PeriodView:
    """What was chosen, how its period lies to the present, and links to other choices."""

    def __init__(self, choice: Choice, end: datetime) -> None:
        self.choice, self.device, now = choice, choice.device, datetime.now(UTC)
        self.past, self.future = end < now - PRESENT, end > now + PRESENT
        self.now = min(end, now)

    def link(self, **changes: str | None) -> str:
        chosen = self.choice.model_dump() | changes
        return "?" + urlencode({name: text for name, text in chosen.items() if text is not None})

    def last_use_link(self, seen: datetime) -> str:
        return self.link(at=(seen + PRESENT).isoformat(timespec="minutes"), since=None)


class DashboardView(PeriodView):
    def __init__(self, result: Operations, access: Access, choice: Choice) -> None:
        super().__init__(choice, result.end)
        self.result, self.access = result, access
        self.site = access.site_for(choice.site)
        if self.site is not None or self.device is not None:
            self.site = next(iter(result.sites), self.site)  # as the trial spells it
        self.of_sites = len(result.sites) > 1
        # An act applies to what stands now, which another time may not show.
        self.may_act = access.covers("manager") and not (self.past or self.future)

    def device_link(self, device: str) -> str:
        return self.link(device=device, site=self.result.devices[device].site)

    def history_link(self, problem: AlertGroup) -> str:
        """To a period that shows the time before it began."""
        first = problem.alerts[0]
        age = (self.now - min(alert.since for alert in problem.alerts)).days + 1
        days = next((days for days in (7, 28, 90) if days >= 1.5 * age), 2 * age)
        device = None if problem.incident else first.device
        return self.link(period=f"{days}d", since=None, site=first.site, device=device)

    def warnings(self) -> list[str]:
        return [note for note in self.result.notes if note not in FOOTNOTES]

    def footnotes(self) -> list[str]:
        found = [FOOTNOTES[note] for note in self.result.notes if note in FOOTNOTES]
        return [*site_wording.absences(self.result.site, fta=not found), *found]

    def problems(self) -> list[AlertGroup]:
        return standing_groups(self.result, by_device=self.device is None)

    def cleared(self) -> list[Alert | Incident]:
        """The newest first."""
        over = [incident for incident in self.result.incidents if incident.cleared]
        ended: list[Alert | Incident] = [*over, *by_incident(self.result.past_alerts, over)[1]]
        return sorted(ended, key=lambda each: each.cleared or self.now, reverse=True)

    def record(self) -> list[tuple[Act, list[str]]]:
        """The newest first, each with whom it concerns: answering an incident makes many acts."""
        made = groupby(reversed(self.result.acts), lambda act: (act.recorded, act.action, act.who))
        batches = [list(acts) for _, acts in made]
        return [(own[0], [*dict.fromkeys(act.target for act in own)]) for own in batches]

    def absence(self, device: str | None, site: str | None) -> Act | None:
        """Why a device is out of service, or with None a whole site."""
        begun = (act for act in self.result.out_of_service if act.since <= self.now)
        own = [act for act in begun if act.device in (None, device) and act.site in (None, site)]
        return own[-1] if own else None

    def device_rows(self) -> list[ListRow]:
        alerts = defaultdict(list)
        for alert in self.result.alerts:
            alerts[alert.device].append(alert)
        rows = []
        for name in dict.fromkeys([*alerts, *self.result.devices]):
            own = self.result.devices[name]
            state, absence = alert_state(alerts[name]), self.absence(name, own.site)
            waiting = state == "Alert"
            state = STATES[absence.action] if absence and not waiting else state
            site = (own.site or "no site") if self.of_sites else ""
            label = site_wording.device_text(name)
            rows.append(ListRow(label, self.device_link(name), own, state, waiting, site))
        return sorted(rows, key=lambda row: row.state == STATES["retire"])

    def site_rows(self) -> list[ListRow]:
        rows = []
        for name, own in self.result.sites.items():
            alerts = [alert for alert in self.result.alerts if alert.site == name]
            devices = sum(device.site == name for device in self.result.devices.values())
            failing, absence = len({alert.device for alert in alerts}), self.absence(None, name)
            state = alert_state(alerts) or (STATES[absence.action] if absence else "")
            detail = f"{failing} of " * bool(failing) + plural(devices, "device")
            rows.append(ListRow(name, self.link(site=name), own, state, state == "Alert", detail))
        return rows
