"""The `report` and `plot` commands."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biotrial.cli.analyzing import NOT_MET, Measuring
from biotrial.cli.options import AsJson, By, Estimating, Replaying, Selecting, Sources
from biotrial.cli.outputs import Force
from biotrial.cli.periods import Dating
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import print_json, say, warn

if TYPE_CHECKING:
    from biotrial.analysis.dataset.dataset import Dataset
    from biotrial.api.reporting import ReportSettings


def _option(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(
        name, metavar=metavar, help=help, rich_help_panel="Presentation", show_default=False
    )


def _output(help: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=help, show_default=False)


@dataclass(frozen=True)
class Presenting:
    min_group: Annotated[
        int, _option("--min-group", "N", "Pool groups of fewer people; by default, 5.")
    ] = 5
    identifiers: Annotated[
        bool, _option("--identifiers", None, "Name subjects, and quote the diary.")
    ] = False
    axes: Annotated[
        str, _option("--axes", "deviate|log", "Of DET curves; by default, normal-deviate.")
    ] = "deviate"


def report(
    sources: Sources,
    output: Annotated[Path, _output("An .html, .pdf, .docx or .xlsx file.")],
    by: By = None,
    title: Annotated[str | None, _option("--title", "TEXT", "In place of the plan's name.")] = None,
    kind: Annotated[
        str | None,
        _option("--kind", "KIND", "scenario or operational; by default, as the data suggests."),
    ] = None,
    as_json: AsJson = False,
    force: Force = False,
    *,
    presenting: Presenting,
    dating: Dating,
    replaying: Replaying,
    selecting: Selecting,
    measuring: Measuring,
    estimating: Estimating,
    reading: Reading,
) -> None:
    """Write a report to send: HTML, PDF, Word or Excel.

    A log with no ground truth gets the operational report, for the whole log or for a period. The
    exit status is 3 if a requirement is not met, or not shown; the report is written all the same.

    Example: biotrial report trial.db -o report.pdf --by age_band --profile fido-1
    """
    from biotrial.api import reporting

    reporting.check_output(output, sources, "report", force=force)
    shown = vars(presenting) | {"title": title, "kind": kind}
    settings = _settings(by, shown, dating, replaying, measuring, estimating)
    dataset = _load(sources, selecting, reading, settings)
    made = reporting.report(dataset, output=output, force=force, **settings)
    for name in made.withheld:
        warn(
            f"--by {name} is left out: it would single people out. See --identifiers, --min-group."
        )
    met = made.analysis.requirements_met
    if as_json:
        about = {"path": str(made.path), "kind": made.kind, "digest": made.digest}
        print_json(about | {"withheld": made.withheld, "requirements_met": met})
    else:
        say(f"Wrote the {made.kind} report to {made.path}.")
    if not met:
        warn("A requirement is not met, or not shown: see the first page.")
        raise typer.Exit(NOT_MET)


def plot(
    name: Annotated[str, typer.Argument(metavar="CHART", help="Which of those listed above.")],
    sources: Sources,
    output: Annotated[Path, _output("An .svg, .png or .pdf file.")],
    by: By = None,
    force: Force = False,
    *,
    presenting: Presenting,
    dating: Dating,
    replaying: Replaying,
    selecting: Selecting,
    measuring: Measuring,
    estimating: Estimating,
    reading: Reading,
) -> None:
    """Write one of the report's charts: SVG, PNG or PDF.

    CHART is det, det-transactions, det-searches, roc, cmc, scores, attempts, time-allowed, times,
    throughput, forest, rejections, time-trend or heat-map.

    Example: biotrial plot det trial.db -o det.svg --axes log
    """
    from biotrial.api import reporting

    reporting.check_chart(name)
    reporting.check_output(output, sources, "plot", force=force)
    settings = _settings(by, vars(presenting), dating, replaying, measuring, estimating)
    reporting.plot(
        name, _load(sources, selecting, reading, settings), output=output, force=force, **settings
    )
    say(f"Wrote {output}.")


def _settings(
    by: list[str] | None,
    shown: dict[str, Any],
    dating: Dating,
    replaying: Replaying,
    measuring: Measuring,
    estimating: Estimating,
) -> "ReportSettings":
    from biotrial.analysis.report.options import ReportOptions

    settings: Any = measuring.settings() | {
        "policy": replaying.policy(),
        "confidence": estimating.settings(),
        "by": by or (),
        "options": ReportOptions(**shown),
        "when": dating.when(),
    }
    typed: ReportSettings = settings
    return typed


def _load(
    sources: list[Path], selecting: Selecting, reading: Reading, settings: "ReportSettings"
) -> "Dataset":
    """Everything, so that the report can count what --where leaves out. It fills in `settings`."""
    from biotrial.analysis.report.pooling import is_identifier
    from biotrial.api.reporting import needs_keys, options_of

    def public(pair: str) -> str:
        field = pair.partition("=")[0].partition(":")[0]
        return f"{field}=WITHHELD" if is_identifier(field) else pair

    files = {"plan": selecting.plan, "mapping": reading.mapping}
    used = vars(reading) | {name: path and path.name for name, path in files.items()}
    used |= {"distance": selecting.distance, "similarity": selecting.distance is False}
    used |= {"timezone": None, "set": [*map(public, reading.set or ())]}
    used["map"] = [public(pair) if ":" in pair else pair for pair in reading.map or ()]
    settings["when"] = replace(settings["when"], timezone=reading.timezone)
    settings["where"] = where = selecting.conditions()
    settings["origins"], settings["loaded_with"] = sources, [*options_of(used)]
    keys = needs_keys(settings["by"], where)
    return replace(selecting, where=None).load(sources, reading, keys=keys)
