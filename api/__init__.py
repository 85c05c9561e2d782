"""The Python interface. Each name loads on first use, so a harness pays for no statistics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Name -> module, under `biotrial`.
_EXPORTS = {
    "Analysis": "analysis.results",
    "BadInput": "schema.errors",
    "BiotrialError": "schema.errors",
    "Confidence": "analysis.intervals",
    "Fault": "collector.site_simulation",
    "Figure": "analysis.figure",
    "Operations": "analysis.operations.results",
    "Policy": "schema.policy",
    "ReadOptions": "collector.readers",
    "Recorder": "collector.recorder",
    "Scenario": "collector.simulation",
    "SiteScenario": "collector.site_simulation",
    "When": "api.monitoring",
    "amend_plan": "api.running",
    "analyze": "api.analyzing",
    "policies": "api.analyzing",
    "transaction_curves": "api.analyzing",
    "Requirement": "schema.plan",
    "compare": "api.comparing",
    "create_trial": "api.running",
    "crew": "api.running",
    "curve": "api.curves",
    "export": "collector.export",
    "import_crew": "api.running",
    "import_files": "api.importing",
    "load": "api.loading",
    "monitor": "api.monitoring",
    "operations": "api.monitoring",
    "plan_revisions": "api.running",
    "recruit": "api.running",
    "simulate": "api.importing",
    "simulate_site": "api.monitoring",
    "size": "api.sizing",
    "status": "api.running",
}

if TYPE_CHECKING:
    from biotrial.analysis.figure import Figure as Figure
    from biotrial.analysis.intervals import Confidence as Confidence
    from biotrial.analysis.operations.results import Operations as Operations
    from biotrial.analysis.results import Analysis as Analysis
    from biotrial.api.analyzing import analyze as analyze
    from biotrial.api.analyzing import policies as policies
    from biotrial.api.analyzing import transaction_curves as transaction_curves
    from biotrial.api.comparing import compare as compare
    from biotrial.api.curves import curve as curve
    from biotrial.api.importing import import_files as import_files
    from biotrial.api.importing import simulate as simulate
    from biotrial.api.loading import load as load
    from biotrial.api.monitoring import When as When
    from biotrial.api.monitoring import monitor as monitor
    from biotrial.api.monitoring import operations as operations
    from biotrial.api.monitoring import simulate_site as simulate_site
    from biotrial.api.running import amend_plan as amend_plan
    from biotrial.api.running import create_trial as create_trial
    from biotrial.api.running import crew as crew
    from biotrial.api.running import import_crew as import_crew
    from biotrial.api.running import plan_revisions as plan_revisions
    from biotrial.api.running import recruit as recruit
    from biotrial.api.running import status as status
    from biotrial.api.sizing import size as size
    from biotrial.collector.export import export as export
    from biotrial.collector.readers import ReadOptions as ReadOptions
    from biotrial.collector.recorder import Recorder as Recorder
    from biotrial.collector.simulation import Scenario as Scenario
    from biotrial.collector.site_simulation import Fault as Fault
    from biotrial.collector.site_simulation import SiteScenario as SiteScenario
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
