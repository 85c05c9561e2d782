"""The `report` and `plot` commands."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from biotrial import api
from biotrial.cli.analyzing import NOT_MET, Measuring
from biotrial.cli.monitoring import SiteName
from biotrial.cli.options import AsJson, By, Estimating, Replaying, Selecting, Sources, option
from biotrial.cli.outputs import Force
from biotrial.cli.periods import Dating
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import print_json, say, warn

_option = partial(option, panel="Presentation")


def _output(help: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=help, show_default=False)


@dataclass(frozen=True)
class Presenting:
    min_group: Annotated[
        int, _option("N", "Pool the groups that have fewer people than this. The default is 5.")
    ] = 5
    identifiers: Annotated[
        bool, _option(None, "Show people's identifiers, and quote the diary.", "--identifiers")
    ] = False
    axes: Annotated[
        str,
        _option(
            "deviate|log", "The scale of the axes of DET curves. The default is normal-deviate."
        ),
    ] = "deviate"


_own = partial(option, panel="Cover and sections (these override the plan)")


@dataclass(frozen=True)
class Publishing:
    client: Annotated[str | None, _own("TEXT", "The client's name, for the cover.")] = None
    number: Annotated[str | None, _own("TEXT", "The report's number.")] = None
    issue: Annotated[str | None, _own("TEXT", "The report's issue, such as 2.")] = None
    issue_date: Annotated[str | None, _own("DATE", "The date of issue, such as 2026-05-12.")] = None
    approvals: Annotated[
        list[str] | None,
        _own("ROLE=NAME", "Add a line for this person to sign. You can repeat this.", "--approval"),
    ] = None
    logo: Annotated[str | None, _own("FILE", "A picture for the cover.")] = None
    template: Annotated[str | None, _own("FILE", "Take the styles from this Word file.")] = None
    sections: Annotated[
        list[str] | None,
        _own(
            "FILE",
            "Add a section from this Markdown file. To place it, write after:NAME=FILE, "
            "before:NAME=FILE or annex=FILE. You can repeat this.",
            "--section",
        ),
    ] = None


def report(
    sources: Sources,
    output: Annotated[Path, _output("The file to write: .html, .pdf, .docx or .xlsx.")],
    by: By = None,
    title: Annotated[
        str | None, _option("TEXT", "The report's title. The default is the plan's name.")
    ] = None,
    kind: Annotated[
        str | None,
        _option(
            "KIND",
            "Write scenario for a test with volunteers, or operational for a working site. By "
            "default the data decides.",
        ),
    ] = None,
    fairness: Annotated[
        bool, _option(None, "Add ratios and indices of fairness to each --by.", "--fairness")
    ] = False,
    site: SiteName = None,
    as_json: AsJson = False,
    force: Force = False,
    *,
    presenting: Presenting,
    publishing: Publishing,
    dating: Dating,
    replaying: Replaying,
    selecting: Selecting,
    measuring: Measuring,
    estimating: Estimating,
    reading: Reading,
) -> None:
    """Write a report as HTML, PDF, Word or Excel.

    Name the file with -o. Its ending chooses the format. For a working site, add a period such as
    --period last-month. A log that does not say who really presented gets the report for a site.

    If a requirement is not met or is inconclusive, the report is still written, and the exit status
    is 3.

    Example: biotrial report trial.db -o report.pdf --by age_band --profile fido-1
    """
    shown = vars(presenting) | vars(publishing)
    options = api.ReportOptions(**shown, title=title, kind=kind, fairness=fairness)  # type: ignore[arg-type]
    settings = _settings(by, dating, replaying, measuring, estimating, reading)
    write = partial(api.report, output=output, force=force, options=options, site=site)
    made = selecting.call(write, sources, reading, **settings)
    for name in made.withheld:
        warn(
            f"--by {name} is left out: it would single people out. See --identifiers, --min-group."
        )
    met = made.analysis.requirements_met
    if as_json:
        about: dict[str, Any] = {"path": str(made.path), "kind": made.kind, "digest": made.digest}
        about["plan_digest"] = made.plan_digest
        about["service"] = made.service and made.service.to_dict()
        changed = any(not each.first for each in made.analysis.audit.revisions)
        print_json(
            about | {"plan_changed": changed, "withheld": made.withheld, "requirements_met": met}
        )
    else:
        say(f"Wrote the {made.kind} report to {made.path}.")
    if not met:
        warn("A requirement is not met, or is inconclusive: see the first page.")
        raise typer.Exit(NOT_MET)


def plot(
    name: Annotated[
        str, typer.Argument(metavar="CHART", help="The chart to draw, from the list above.")
    ],
    sources: Sources,
    output: Annotated[Path, _output("The file to write: .svg, .png or .pdf.")],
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

    CHART is det, det-transactions, det-searches, det-offline, det-pad, roc, cmc, scores, attempts,
    time-allowed, times, throughput, forest, rejections, time-trend or heat-map.

    Example: biotrial plot det trial.db -o det.svg --axes log
    """
    options = api.ReportOptions(**vars(presenting))
    settings = _settings(by, dating, replaying, measuring, estimating, reading)
    draw = partial(api.plot, name, output=output, force=force, options=options)
    selecting.call(draw, sources, reading, **settings)
    say(f"Wrote {output}.")


def _settings(
    by: list[str] | None,
    dating: Dating,
    replaying: Replaying,
    measuring: Measuring,
    estimating: Estimating,
    reading: Reading,
) -> dict[str, Any]:
    return measuring.settings() | {
        "policy": replaying.policy(),
        "confidence": estimating.settings(),
        "by": by or (),
        "when": dating.when(reading.timezone),
    }
