"""The results and the wording from which a site's screen, dashboard and metrics are made."""

from biotrial.analysis import wording
from biotrial.analysis.measures.measure import Measure
from biotrial.analysis.measures.rates import NONE_STATED
from biotrial.analysis.measures.table import SITE
from biotrial.analysis.monitoring import fleet_wording
from biotrial.analysis.monitoring import wording as site_wording
from biotrial.analysis.monitoring.alert_groups import AlertGroup, by_incident, standing_groups
from biotrial.analysis.monitoring.fleet_results import FleetFigures, FleetOverview, FleetTrend
from biotrial.analysis.monitoring.incidents import answer_text
from biotrial.analysis.monitoring.overview import SOME_WITHOUT_FTA
from biotrial.analysis.monitoring.results import Operations, Performance, Series, Trend, Watched
from biotrial.analysis.monitoring.trends import settled_rate
from biotrial.analysis.percentages import percent
from biotrial.analysis.report.document import Document
from biotrial.analysis.report.fleet_screen import fleet_screen
from biotrial.analysis.report.site_screen import site_screen
from biotrial.analysis.serialize import to_plain

__all__ = [
    "NONE_STATED",
    "SITE",
    "SOME_WITHOUT_FTA",
    "AlertGroup",
    "FleetFigures",
    "FleetOverview",
    "FleetTrend",
    "Measure",
    "Operations",
    "Performance",
    "Series",
    "Trend",
    "Watched",
    "answer_text",
    "by_incident",
    "fleet_wording",
    "monitor_screen",
    "percent",
    "settled_rate",
    "site_screen",
    "site_wording",
    "standing_groups",
    "to_plain",
    "wording",
]


def monitor_screen(result: Operations | FleetOverview, width: int) -> Document:
    if isinstance(result, FleetOverview):
        return fleet_screen(result, width)
    return site_screen(result, width)
