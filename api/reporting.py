"""Reports and charts of a trial or a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import crossed_names, select
from biotrial.analysis.monitoring.service import Service
from biotrial.analysis.plots.chart import IMAGE_FORMATS
from biotrial.analysis.report.charts import CHARTS
from biotrial.analysis.report.compose import compose
from biotrial.analysis.report.digest import digest
from biotrial.analysis.report.formats import FORMATS, render
from biotrial.analysis.report.options import ReportOptions
from biotrial.analysis.report.own_parts import Home, read_own_parts
from biotrial.analysis.report.study import Study, has_truth
from biotrial.analysis.requirement_terms import Required
from biotrial.analysis.results import Analysis
from biotrial.analysis.sections import AnalysisOptions
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.api.analyzing import analyze, as_confidence, as_dataset
from biotrial.api.annex import deviations, without_names
from biotrial.api.loading import Loadable, LoadOptions, Where, hub_among
from biotrial.api.site_reporting import site_period
from biotrial.api.stated_command import arguments
from biotrial.api.when import When
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.ingest.writer import under_plan
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.hub import is_hub
from biotrial.schema.output import check_output_path, private_output
from biotrial.schema.policy import Policy
from biotrial.schema.records import known
from biotrial.schema.store.database import is_database
from biotrial.schema.text import folded
from biotrial.schema.vocabulary import Kind

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


class ReportSettings(LoadOptions, total=False):
    """The first ten are as for `analyze`, and so are the options of `load`."""

    policy: Policy
    confidence: Confidence | float
    by: str | Sequence[str]
    where: Where
    at_fmr: Sequence[float]
    rank: int
    gallery_size: int | None
    predict: Sequence[int]
    profile: str | Path | None
    require: Required
    options: ReportOptions
    when: When  # the period of an operational report
    site: str | None  # the only one that it covers
    origins: Sequence[Path]  # other files that must not be overwritten


@dataclass(frozen=True, kw_only=True)
class Report:
    path: Path
    kind: str  # scenario or operational
    digest: str  # of the records
    plan_digest: str  # of the plan in force and the requirements judged
    analysis: Analysis
    withheld: list[str]  # breakdowns that were asked for, but would single people out
    service: Service | None = None  # availability and the service limits, in an operational one


def report(
    *sources: "Loadable | Dataset",
    output: Path | str,
    force: bool = False,
    **settings: Unpack[ReportSettings],
) -> Report:
    """Write the report as HTML, PDF, Word or Excel, by the extension of `output`.

    `force` replaces a file that is not an earlier report.
    """
    origins = _origins(sources, settings)
    extension = _check_output(output, origins, "report", force=force)
    source = _load(sources, settings, for_report=True)
    # Before the analysis, which may take long, so that a missing file is refused at once.
    home = Home.of_plan(source.trail.options.get("plan"), [*filter(is_database, origins)])
    given = (settings.get("options") or ReportOptions()).publication()
    own = read_own_parts(source.plan.report, home, given, Path(output))
    study = _with_annex(_study(source, settings, origins, detail=True))
    content = render(compose(study, own), extension)
    with private_output(output, "report", force=force) as draft:
        draft.write_bytes(content)
    return Report(
        path=Path(output),
        kind="operational" if study.operational else "scenario",
        digest=study.digest,
        plan_digest=study.analysis.audit.plan_digest,
        analysis=study.analysis,
        withheld=[name for name, found in study.breakdowns.items() if not all(found.values())],
        service=study.service,
    )


def plot(
    name: str,
    *sources: "Loadable | Dataset",
    output: Path | str | None = None,
    force: bool = False,
    **settings: Unpack[ReportSettings],
) -> "Canvas":
    """One of the report's charts, as a Matplotlib figure. `output` is an SVG, PNG or PDF file."""
    if name not in CHARTS:
        raise UsageError(f"no chart is named {quote(name)}; choose from {', '.join(CHARTS)}")
    origins = _origins(sources, settings)
    extension = _check_output(output, origins, "plot", force=force) if output else ""
    study = _study(_load(sources, settings, for_report=False), settings, origins, detail=False)
    chart = CHARTS[name](study)
    if isinstance(chart, str):
        raise BiotrialError(f"there is no {name} chart to draw: ", chart)
    if study.analysis.simulated:
        chart = replace(chart, stamp="Simulated data")
    if output:
        with private_output(output, "plot", force=force) as draft:
            draft.write_bytes(chart.image(extension))
    return chart.figure()


def _check_output(output: Path | str, origins: Sequence[Path], command: str, *, force: bool) -> str:
    """Its extension, if `report` or `plot` can write it and the file is not one of the sources."""
    path, formats = Path(output), FORMATS if command == "report" else IMAGE_FORMATS
    if (extension := path.suffix.lower().removeprefix(".")) not in formats:
        choices = ", ".join(f".{each}" for each in formats)
        raise UsageError(f"the name of {quote(path.name)} must end in one of {choices}")
    if path.exists() and any(origin.exists() and path.samefile(origin) for origin in origins):
        raise UsageError(f"{path} is a source, and will not be overwritten; name another file")
    check_output_path(path, command, force=force)
    return extension


def _origins(sources: Sequence[object], settings: ReportSettings) -> list[Path]:
    named = (
        Path(source) for source in sources if isinstance(source, Path | str) and not is_hub(source)
    )
    loaded = (path for each in sources if isinstance(each, Dataset) for path in each.trail.paths)
    return [*dict.fromkeys([*named, *loaded, *settings.get("origins", ())])]


def records_digest(dataset: Dataset) -> str:
    """Transactions with no policy of their own have the plan's, as they do in an export."""
    return digest(under_plan(dataset.records, dataset.plan))


def _with_annex(study: Study) -> Study:
    if not study.source.trail.for_report:
        raise UsageError("the data set was loaded without what a report must list; load it again")
    checked = study.dataset if study.operational else study.source
    return replace(
        study,
        digest=records_digest(study.selected),
        deviations=deviations(checked, operational=study.operational),
        public_text=str if study.options.identifiers else without_names(study.source),
    )


def _load(
    sources: "Sequence[Loadable | Dataset]", settings: ReportSettings, *, for_report: bool
) -> Dataset:
    """Everything, so that the report can count what the conditions leave out."""
    if unknown := settings.keys() - ReportSettings.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given: dict[str, Any] = dict(settings)
    loading = {name: given[name] for name in LoadOptions.__annotations__ if name in given}
    factors = [*_listed(settings.get("by", ())), *(settings.get("where") or {})]
    keys = any("transaction" in crossed_names(name.removesuffix("!")) for name in factors)
    policy = settings.get("policy") or Policy()
    if hub := hub_among(sources):
        from biotrial.api.hub_reporting import reported

        when = settings.get("when") or When()
        sources = [reported(hub, settings.get("where"), settings.get("site"), when)]
    return as_dataset(sources, policy, None, keys=keys, for_report=for_report, **loading)


def _study(
    source: Dataset, settings: ReportSettings, origins: list[Path], *, detail: bool
) -> Study:
    policy, options = settings.get("policy") or Policy(), settings.get("options") or ReportOptions()
    confidence, when = (
        as_confidence(settings.get("confidence", 0.95)),
        settings.get("when") or When(),
    )
    by = _listed(settings.get("by", ()))
    where = {name: _listed(values) for name, values in (settings.get("where") or {}).items()}
    given: dict[str, Any] = dict(settings)
    dataset = selected = select(source, where)
    if source.whole:
        source, where = source.whole, _together(source.trail.where, where)
    loaded = dict(source.trail.options)
    when = replace(when, timezone=when.timezone or (loaded.get("read") or ReadOptions()).timezone)
    if not len(dataset.transactions):
        raise BiotrialError("there are no attempts to report")
    dated = any((when.at, when.period, when.since, site := settings.get("site")))
    operational, done, service = _is_operational(dataset, options, dated), None, None
    if dated and (policy.replays or not operational):
        raise UsageError(
            "a period or a site is for the operational report, which shows outcomes as recorded"
        )
    if dated or (operational and not policy.replays and known(dataset.started).any()):
        trials = [path for path in origins if is_database(path)]
        period = site_period(dataset, when, site, trials, confidence)
        selected, dataset, done, when = period.selected, period.within, period.done, period.when
        service = period.service(where) if detail else None
    asked = {
        field.name: given[field.name] for field in fields(AnalysisOptions) if field.name in given
    }
    judged = {name: given[name] for name in ("profile", "require") if name in given}
    analysis = analyze(
        dataset, policy=policy, confidence=confidence, detail=detail and not done, **asked, **judged
    )
    return Study(
        source=source,
        selected=selected,
        dataset=dataset,
        analysis=analysis,
        policy=policy,
        asked=AnalysisOptions(**asked),
        options=options,
        operational=operational,
        operations=done,
        service=service,
        by=by,
        where=where,
        arguments=[*arguments(settings, loaded, policy, confidence, options, when)],
    )


def _listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _together(
    first: Mapping[str, Sequence[str]], second: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """The conditions that keep what both keep. Values under one name are alternatives."""
    both = {name: [*values] for name, values in first.items()}
    for name, values in second.items():
        if name.endswith("!") or name not in both:
            both[name] = [*both.get(name, ()), *values]
        else:
            both[name] = [each for each in values if folded(each) in map(folded, both[name])]
    return both


def _is_operational(dataset: Dataset, options: ReportOptions, dated: bool) -> bool:
    if kind := options.kind or ("operational" if dated else dataset.plan.evaluation):
        return kind == "operational"
    used = dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY, Kind.FALLBACK)
    staged = known(dataset.transactions.attack).any()  # only a test knows its attacks
    return bool(used.any()) and not (staged or has_truth(dataset))
