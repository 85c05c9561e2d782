"""Arranges a fleet's results for the dashboard: the sites, one site's devices, or one device."""

from collections import defaultdict

from biotrial.api import FleetAlert, SyncAlert
from biotrial.api.views import FleetOverview, fleet_wording, site_wording
from biotrial.schema.errors import plural
from biotrial.web.dashboard_view import ListRow, PeriodView, alert_state, template_helpers
from biotrial.web.monitoring import Choice

fleet_helpers = template_helpers | {"columns": fleet_wording.FLEET, "fleet_words": fleet_wording}


class FleetView(PeriodView):
    def __init__(self, result: FleetOverview, choice: Choice) -> None:
        super().__init__(choice, result.end)
        self.result, self.site = result, result.name
        # With no end chosen, the period ends with this hour, or with that of the last record.
        self.future = self.future and choice.at not in (None, "last")
        self._alerts: dict[str, list[FleetAlert | SyncAlert]] = defaultdict(list)
        for alert in result.alerts:
            self._alerts[alert.site].append(alert)

    def problems(self) -> list[list[FleetAlert | SyncAlert]]:
        """Each site's alerts; or, within a site, each device's."""
        if self.site is None:
            return [self._alerts[name] for name in self.result.sites if self._alerts[name]]
        devices = dict.fromkeys(alert.device for alert in self.result.alerts)
        return [[a for a in self.result.alerts if a.device == name] for name in devices]

    def warnings(self) -> list[str]:
        return [note for note in self.result.notes if note != fleet_wording.FROM_SUMS]

    def site_rows(self) -> list[ListRow]:
        rows = []
        for name, own in self.result.sites.items():
            alerts = self._alerts[name]
            state = fleet_wording.SYNC_STATES.get(own.sync) or alert_state(alerts)
            details = [plural(len(alerts), "alert")] * bool(alerts)
            details += [f"synced {fleet_wording.sync_text(own)}"] * bool(own.last_sync)
            waiting = any(alert.unanswered for alert in alerts)
            rows.append(
                ListRow(name, self.link(site=name), own, state, waiting, ", ".join(details))
            )
        return rows

    def device_rows(self) -> list[ListRow]:
        rows = []
        for name, own in self.result.devices.items():
            state = alert_state([alert for alert in self.result.alerts if alert.device == name])
            label, link = site_wording.device_text(name), self.link(device=name)
            rows.append(ListRow(label, link, own, state, state == "Alert", ""))
        return rows
