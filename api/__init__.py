"""The Python interface. Each name loads on first use, so a harness pays for no statistics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Name -> module, under `biotrial`.
_EXPORTS = {
    "Analysis": "analysis.results",
    "BadInput": "schema.errors",
    "BiotrialError": "schema.errors",
    "Capacity": "analysis.monitoring.capacity",
    "Confidence": "analysis.uncertainty.intervals",
    "Demand": "analysis.monitoring.capacity",
    "Erased": "collector.privacy.erasure",
    "Event": "collector.audit.history",
    "Fault": "collector.simulation.site",
    "Figure": "analysis.figure",
    "Operations": "analysis.monitoring.results",
    "Policy": "schema.policy",
    "ReadOptions": "collector.files.options",
    "Recorder": "collector.session.recorder",
    "Report": "api.reporting",
    "ReportOptions": "analysis.report.options",
    "Requirement": "schema.plan",
    "Scenario": "collector.simulation.scenario",
    "Selection": "api.correcting",
    "SiteScenario": "collector.simulation.site",
    "Webhook": "api.webhook",
    "When": "api.monitoring",
    "amend": "api.correcting",
    "amend_plan": "api.trials",
    "analyze": "api.analyzing",
    "apply_retention": "api.records",
    "backup": "api.records",
    "capacity": "api.queueing",
    "check": "api.checking",
    "compare": "api.comparing",
    "create_trial": "api.trials",
    "crew": "api.trials",
    "curve": "api.curves",
    "curve_table": "api.curves",
    "erase": "api.erasing",
    "exclude": "api.correcting",
    "export": "collector.export",
    "history": "api.correcting",
    "import_crew": "api.trials",
    "import_files": "api.importing",
    "list_imports": "api.imports",
    "withdraw_import": "api.imports",
    "load": "api.loading",
    "merge": "api.merging",
    "monitor": "api.monitoring",
    "note": "api.correcting",
    "operations": "api.monitoring",
    "plan_revisions": "api.trials",
    "plot": "api.reporting",
    "policies": "api.analyzing",
    "recruit": "api.trials",
    "reinstate": "api.correcting",
    "report": "api.reporting",
    "restore": "api.records",
    "simulate": "api.simulating",
    "simulate_site": "api.simulating",
    "size": "api.sizing",
    "status": "api.trials",
    "stored_alerts": "api.alerting",
    "transaction_curves": "api.analyzing",
    "watch": "api.alerting",
}

if TYPE_CHECKING:
    from biotrial.analysis.figure import Figure as Figure
    from biotrial.analysis.monitoring.capacity import Capacity as Capacity
    from biotrial.analysis.monitoring.capacity import Demand as Demand
    from biotrial.analysis.monitoring.results import Operations as Operations
    from biotrial.analysis.report.options import ReportOptions as ReportOptions
    from biotrial.analysis.results import Analysis as Analysis
    from biotrial.analysis.uncertainty.intervals import Confidence as Confidence
    from biotrial.api.alerting import stored_alerts as stored_alerts
    from biotrial.api.alerting import watch as watch
    from biotrial.api.analyzing import analyze as analyze
    from biotrial.api.analyzing import policies as policies
    from biotrial.api.analyzing import transaction_curves as transaction_curves
    from biotrial.api.checking import check as check
    from biotrial.api.comparing import compare as compare
    from biotrial.api.correcting import Selection as Selection
    from biotrial.api.correcting import amend as amend
    from biotrial.api.correcting import exclude as exclude
    from biotrial.api.correcting import history as history
    from biotrial.api.correcting import note as note
    from biotrial.api.correcting import reinstate as reinstate
    from biotrial.api.curves import curve as curve
    from biotrial.api.curves import curve_table as curve_table
    from biotrial.api.erasing import erase as erase
    from biotrial.api.importing import import_files as import_files
    from biotrial.api.imports import list_imports as list_imports
    from biotrial.api.imports import withdraw_import as withdraw_import
    from biotrial.api.loading import load as load
    from biotrial.api.merging import merge as merge
    from biotrial.api.monitoring import When as When
    from biotrial.api.monitoring import monitor as monitor
    from biotrial.api.monitoring import operations as operations
    from biotrial.api.queueing import capacity as capacity
    from biotrial.api.records import apply_retention as apply_retention
    from biotrial.api.records import backup as backup
    from biotrial.api.records import restore as restore
    from biotrial.api.reporting import Report as Report
    from biotrial.api.reporting import plot as plot
    from biotrial.api.reporting import report as report
    from biotrial.api.simulating import simulate as simulate
    from biotrial.api.simulating import simulate_site as simulate_site
    from biotrial.api.sizing import size as size
    from biotrial.api.trials import amend_plan as amend_plan
    from biotrial.api.trials import create_trial as create_trial
    from biotrial.api.trials import crew as crew
    from biotrial.api.trials import import_crew as import_crew
    from biotrial.api.trials import plan_revisions as plan_revisions
    from biotrial.api.trials import recruit as recruit
    from biotrial.api.trials import status as status
    from biotrial.api.webhook import Webhook as Webhook
    from biotrial.collector.audit.history import Event as Event
    from biotrial.collector.export import export as export
    from biotrial.collector.files.options import ReadOptions as ReadOptions
    from biotrial.collector.privacy.erasure import Erased as Erased
    from biotrial.collector.session.recorder import Recorder as Recorder
    from biotrial.collector.simulation.scenario import Scenario as Scenario
    from biotrial.collector.simulation.site import Fault as Fault
    from biotrial.collector.simulation.site import SiteScenario as SiteScenario
    from biotrial.schema.errors import BadInput as BadInput
    from biotrial.schema.errors import BiotrialError as BiotrialError
    from biotrial.schema.plan import Requirement as Requirement
    from biotrial.schema.policy import Policy as Policy
else:
    __all__ = sorted(_EXPORTS)

    def __getattr__(name: str) -> Any:
        if name not in _EXPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"biotrial.{_EXPORTS[name]}"), name)
