"""A site's figures in words, the same in the terminal, the dashboard and webhooks."""

from datetime import datetime

from biotrial.analysis.measures.measure import SCREEN, Measure
from biotrial.analysis.measures.table import SITE
from biotrial.analysis.monitoring.fleet_results import FleetFigures, FleetPeriod
from biotrial.analysis.monitoring.results import Alert, DiaryEvent, Performance, Period, Struggler
from biotrial.analysis.wording import per_hour_text, rate_text, reason_text
from biotrial.schema.advice import Message
from biotrial.schema.clock import now
from biotrial.schema.vocabulary import MICROSECONDS

ABSENT = "–"  # in a table, for a figure that is not measurable
BY_FILES = "Records arrive here in files"  # it opens the notes that bear on silence alerts
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
COLUMNS = {each.key: each for each in SITE if SCREEN in each.shown}  # of the table of devices
_CAUSES = {"non-match": "not recognised", "failed acquisition": "no usable sample"}
_FORMS = {"count": "{:,}", "number": "{:.2f}", "seconds": "{:.1f} s", "share": "{:.0%}"}


def day_text(moment: datetime) -> str:
    return f"{moment:%a} {moment.day} {moment:%b}"


def when(moment: datetime) -> str:
    return f"{day_text(moment)} {moment:%H:%M}"


def device_text(device: str) -> str:
    return device or "(unnamed)"


def period_text(period: Period | FleetPeriod) -> str:
    start, end = period.start, period.end
    year = f" {start.year}" if start.year != end.year else ""
    return f"{day_text(start)}{year} {start:%H:%M} to {day_text(end)} {end:%Y %H:%M %Z}"


def length_text(seconds: float) -> str:
    for unit, size, below in (("s", 1, 100), ("min", 60, 100), ("h", 3600, 48)):
        if seconds / size < below:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds / 86_400:.0f} d"


def alert_text(alert: Alert, *, cleared: bool | None = None) -> str:
    device = f"{alert.device}: " if alert.device else ""
    if alert.cleared and cleared is not False:
        return f"{device}{alert.ending} at {when(alert.cleared)}. {alert.message}"
    return f"{device}{alert.message}"


def no_alerts_text(ended: int) -> str:
    return (
        f"No alert stood at the end of this period; {ended:,} ended in it."
        if ended
        else "No alerts."
    )


def event_text(event: DiaryEvent) -> str:
    return f"{when(event.happened)}{f', {event.device}' if event.device else ''}: {event.text}"


def struggler_text(person: Struggler) -> str:
    where = person.devices[0] if len(person.devices) == 1 else f"{len(person.devices)} devices"
    return (
        f"rejected in {person.rejected} of their last {person.transactions}"
        f"{f' at {where}' if where else ''}, last on {when(person.last_rejected)}"
    )


def plain_causes(performance: Performance) -> dict[str, int]:
    return {_CAUSES.get(cause, cause): count for cause, count in performance.causes.items()}


def tally_text(counts: dict[str, int], most: int = 4) -> str:
    total = sum(counts.values())
    return ", ".join(f"{name} {count / total:.0%}" for name, count in list(counts.items())[:most])


def cell_text(measure: Measure, performance: Performance | FleetFigures) -> str:
    """For the table of devices, whose columns are narrow."""
    figure = measure.of(performance)
    if figure.at_least is not None and figure.at_most is not None:
        least, most = f"{figure.at_least:.1%}", f"{figure.at_most:.1%}"
        return most if least == most else f"{least[:-1]}–{most}"
    if figure.value is None:
        return ABSENT
    if measure.unit == "rate":
        return f"{figure.value:.1%}" if 0.001 <= figure.value <= 0.999 else rate_text(figure)
    return (
        _FORMS[measure.unit].format(figure.value)
        if measure.unit in _FORMS
        else per_hour_text(figure)
    )


def seen_text(performance: Performance | FleetFigures, end: datetime) -> str:
    if performance.last_seen is None:
        return ABSENT
    until = min(end.timestamp(), now() / MICROSECONDS)
    return f"{length_text(max(until - performance.last_seen.timestamp(), 0))} ago"


def absences(site: Performance, fta: bool = True) -> list[str]:
    """Why the table has gaps. `fta` is false where a note has explained that one already."""
    keys = ["rejection_rate", *["fta"] * fta, "fallback_rate"]
    figures = {f"“{COLUMNS[key].name}”": COLUMNS[key].of(site) for key in keys}
    figures["Times"] = site.throughput.capacity_per_hour
    reasons: dict[str, list[str]] = {}
    for name, figure in figures.items():
        if figure.reason and site.transactions:
            reasons.setdefault(figure.reason, []).append(name)
    return [
        Message(f"{' and '.join(names)} cannot be measured, because ", reason_text(reason), ".")
        for reason, names in reasons.items()
    ]
