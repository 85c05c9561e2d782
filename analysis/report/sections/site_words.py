"""The words and cells that the sections of a site's report share."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from biotrial.analysis.figure import Figure
from biotrial.analysis.monitoring.availability import Availability
from biotrial.analysis.monitoring.results import Operations, Period
from biotrial.analysis.monitoring.service import Service
from biotrial.analysis.monitoring.wording import COLUMNS, device_text
from biotrial.analysis.percentages import percent
from biotrial.analysis.report import cells
from biotrial.analysis.report.document import Cell
from biotrial.analysis.report.study import Study
from biotrial.analysis.wording import rate_text

MOST_DEVICES = 24  # of a report on several sites; with more, only the worst are listed
MOST_LISTED = 20
RATES = {
    key: COLUMNS[key].name
    for key in ("rejection_rate", "first_attempt_success", "fta", "fallback_rate")
}


@dataclass(frozen=True)
class SiteStudy:
    """A study that has a period."""

    study: Study
    done: Operations
    service: Service

    @property
    def several_sites(self) -> bool:
        return len({own.site for own in self.done.devices.values()}) > 1

    @property
    def several_zones(self) -> bool:
        zones = map(self.study.dataset.plan.zone_of, self.done.sites)
        return any(zone not in (None, self.done.timezone) for zone in zones)

    @property
    def abridged(self) -> bool:
        return self.several_sites and len(self.done.devices) > MOST_DEVICES

    def place(self, devices: Sequence[str], *, in_a_sentence: bool = False) -> Cell:
        """Devices of one site."""
        site = self.done.devices[devices[0]].site
        names = cells.joined([*map(device_text, devices)], 3)
        if len(devices) > 1:
            there = sum(own.site == site for own in self.done.devices.values())
            whole = "Both devices" if there == 2 else f"All {there:,} devices"
            whole = whole.lower() if in_a_sentence else whole
            names = whole if len(devices) == there else names
        return Cell(names, (site or "") * self.several_sites)

    def rest(self, number: int, what: str) -> list[str]:
        """A note below a table that was cut short."""
        said = f"Not listed: {number:,} more {what}. Each site's own report lists all of its own."
        return [said] * (number > 0)


def period_text(period: Period) -> str:
    if all(f"{moment:%H%M%S}" == "000000" for moment in (period.start, period.end)):
        return cells.days_text(period.start, period.end - timedelta(seconds=1))
    return span_text(period.start, period.end)


def span_text(start: datetime, end: datetime) -> str:
    until = f"{end:%H:%M}" if end.date() == start.date() else cells.moment_text(end)
    return f"{cells.moment_text(start)} to {until}"


def hours_text(hours: float) -> str:
    if 0 < hours < 1:
        return f"{max(hours * 60, 1):.0f} min"
    return f"{hours:,.1f} h" if 0 < hours < 100 else f"{hours:,.0f} h"


def rate_cell(figure: Figure) -> Cell:
    """With the count on which it rests."""
    if not figure.measurable:
        return cells.UNMEASURED
    return Cell(rate_text(figure), count_text(figure), figure.value)


def count_text(figure: Figure) -> str:
    errors, more = figure.errors or 0, figure.undetermined or 0
    return f"{errors:,}{f' to {errors + more:,}' if more else ''} of {figure.trials or 0:,}"


def available_cell(found: Availability) -> Cell:
    share, lost = found.share, f"{hours_text(found.lost_hours)} of {hours_text(found.due_hours)}"
    if share.value is not None:
        none = f"no outage in {hours_text(found.due_hours)}"
        return Cell(percent(share.value), f"lost {lost}" if found.lost_hours else none, share.value)
    if share.at_most is None:
        return cells.UNMEASURED
    return Cell("at most " * (share.at_most > 0) + percent(share.at_most), f"lost {lost}")
