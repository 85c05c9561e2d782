"""An analysis as the terminal shows it: one screen by default, and everything with --detail."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import OF_ACQUIRED
from biotrial.analysis.measures.timing import NO_CLOCK, Spread
from biotrial.analysis.requirements import MET, NOT_MET
from biotrial.analysis.results import Analysis
from biotrial.analysis.serialize import figures_in
from biotrial.analysis.wording import (
    KINDS,
    NOT_MEASURABLE,
    basis_text,
    confidence_text,
    name_of,
    people_text,
    per_hour_text,
    percent,
    policy_text,
    search_text,
    seconds_text,
    verdict_cells,
)
from biotrial.cli.show_groups import (
    cells,
    habituation,
    levels,
    listing,
    rate_tables,
    worst_subjects,
)
from biotrial.cli.terminal import console, harmless, table
from biotrial.schema.advice import Message
from biotrial.schema.errors import plural

LIMITS_ON_SCREEN = 5
HEADLINES = (
    "enrolment.fte",
    *(f"verification.{name}" for name in ("fta", "fnmr", "fmr", "frr", "far")),
    "scores.eer",
    "scores.fmr1000",
    *(f"identification.{name}" for name in ("fta", "cir", "fnir", "fpir")),
    "worst_attack.iapar",
)


def show_analysis(analysis: Analysis, *, detail: bool = False) -> None:
    rates = _chosen_rates(analysis, detail)
    sections = [
        _heading(analysis),
        *_rates(analysis, rates),
        *_systems(analysis, detail),
        *_by_attempts(analysis, detail),
        *_predictions(analysis, detail),
        *_times(analysis, detail),
    ]
    if detail:
        sections += [*_distributions(analysis), *_causes(analysis)]
        sections += [*habituation(analysis), *worst_subjects(analysis)]
    by_device = {"device": analysis.devices} if detail and analysis.devices else {}
    for name, groups in (analysis.groups or by_device).items():
        sections += levels(name, groups, analysis.disparities.get(name))
    if notes := list(_notes(analysis, rates, detail)):
        sections.append(Text("\n".join(map(harmless, notes))))
    sections += _requirements(analysis)
    out = console()
    for place, section in enumerate(sections):
        if place:
            out.line()
        out.print(section)


def _has(analysis: Analysis, kind: str) -> bool:
    return analysis.counts.kinds[kind] > 0


def _heading(analysis: Analysis) -> Text:
    counts = analysis.counts
    parts = [people_text(counts, "subject")] if counts.subjects else []
    parts += [plural(counts.transactions, "transaction"), plural(counts.attempts, "attempt")]
    if counts.devices > 1:
        parts.append(f"{plural(counts.devices, 'device')} pooled")
    label = "SIMULATED: " if analysis.simulated else ""
    lines = [policy_text(analysis.policy)]
    if analysis.identification.fnir.measurable or analysis.identification.fpir.measurable:
        lines.append(search_text(analysis.identification))
    return Text.assemble((label + ", ".join(parts), "bold"), "\n", "\n".join(lines))


def _chosen_rates(analysis: Analysis, detail: bool) -> dict[str, Figure]:
    """By path. A section is left out if the log has no transactions of its kind."""
    enrolment, verified, searched = (
        analysis.enrolment,
        analysis.verification,
        analysis.identification,
    )
    present = {
        "enrolment": _has(analysis, "enrol") or detail,
        "verification": _has(analysis, "verify"),
        "scores": any(
            [analysis.scores.eer.measurable, analysis.systems, verified.fmr.measurable, detail]
        ),
        "identification": _has(analysis, "identify"),
        "attacks": detail,
        "worst_attack": bool(analysis.attacks),
    }
    present["scores"] &= present["verification"]
    also = {
        "enrolment.fte_transactions": not enrolment.fte.measurable,
        "verification.rejection_rate": verified.rejection_rate is not verified.frr
        or not verified.frr.measurable,
        "identification.rejection_rate": not searched.fnir.measurable,
    }
    return {
        path: figure
        for path, figure in figures_in(analysis)
        if present.get(path.partition(".")[0]) and not (detail and path.startswith("worst_attack"))
        if detail or path in HEADLINES or also.get(path) or path.startswith("scores.fnmr_at_fmr")
    }


def _rates(analysis: Analysis, rates: dict[str, Figure]) -> Iterator[RenderableType]:
    shown = {path: figure for path, figure in rates.items() if figure.measurable}
    rows = [("", "Rate", "Count", confidence_text(analysis.confidence))]
    for path, figure in shown.items():
        worst = path.startswith("worst_attack")
        name = f"IAPAR, worst: {analysis.worst_attack.species}" if worst else name_of(path)
        rate, count, interval = cells(figure)
        at = "" if figure.threshold is None else f" at {figure.threshold:.8g}"
        rows.append((harmless(name), rate, count, interval + at))
    if shown:
        *columns, last = zip(*rows, strict=True)
        yield listing([*columns, [text.ljust(max(map(len, last))) for text in last]])
    if (cmc := analysis.identification.cmc)[1:]:
        ranks = sorted({rank for rank in (1, 2, 5, 10, 50) if rank < len(cmc)} | {len(cmc)})
        yield "CMC, by rank: " + ", ".join(f"{percent(cmc[rank - 1])} at {rank}" for rank in ranks)


def _systems(analysis: Analysis, detail: bool) -> Iterator[RenderableType]:
    """Scores that are not pooled, unless a table of groups is to show the same."""
    tables = analysis.groups.values() if analysis.groups else [analysis.devices] * detail
    if any(analysis.systems.keys() <= shown.keys() for shown in tables):
        return
    own = [dict(figures_in(scores, "scores")) for scores in analysis.systems.values()]
    columns = {
        name_of(path).partition(",")[0]: [figures[path] for figures in own]
        for path in (own[0] if own else ())
        if path in HEADLINES or path.startswith("scores.fnmr_at_fmr")
    }
    yield from rate_tables("System", [*analysis.systems], columns)


def _by_attempts(analysis: Analysis, detail: bool) -> Iterator[RenderableType]:
    verified, searched = analysis.verification.by_attempts, analysis.identification.by_attempts
    for limits, names in ((verified, ("frr", "far")), (searched, ("fnir", "fpir"))):
        if len(limits) < 2:
            continue
        shown = limits if detail else [*limits[:-1][: LIMITS_ON_SCREEN - 1], limits[-1]]
        columns = {name.upper(): [getattr(limit, name) for limit in shown] for name in names}
        if not getattr(limits[0], names[0]).measurable:
            columns["Rejected"] = [limit.rejection_rate for limit in shown]
        yield from rate_tables("Attempts", [str(limit.max_attempts) for limit in shown], columns)
    if detail and len(verified) > 1 and verified[0].frr.measurable:
        rows = table("Attempts", "FRR if retries were independent", "FAR likewise")
        for limit in verified:
            estimates = (limit.frr_first_order, limit.far_first_order)
            rows.add_row(
                str(limit.max_attempts),
                *(NOT_MEASURABLE if share is None else percent(share) for share in estimates),
            )
        yield rows


def _predictions(analysis: Analysis, detail: bool) -> Iterator[RenderableType]:
    found = analysis.identification.predictions
    if found and not found[0].fpir.measurable:
        yield f"No FPIR can be predicted: {found[0].fpir.reason}."
    columns = {"FNIR": [each.fnir for each in found], "FPIR": [each.fpir for each in found]}
    sizes = [f"{each.gallery_size:,}" for each in found]
    yield from rate_tables("Predicted, for a gallery of", sizes, columns)
    if found and found[0].fpir.measurable and detail:
        yield f"These are {found[0].basis}, for one attempt."


def _spread_cells(spread: Spread) -> list[str]:
    return [f"{spread.count:,}", *map(seconds_text, (spread.mean, spread.median, spread.p95))]


def _times(analysis: Analysis, detail: bool) -> Iterator[RenderableType]:
    rows = table("Time", "Count", "Mean", "Median", "p95")
    for kind, times in analysis.times.items():
        if times.count:
            rows.add_row(KINDS[kind], *_spread_cells(times))
        for outcome, spread in times.by_outcome.items() if detail else ():
            rows.add_row(f"  {outcome}", *_spread_cells(spread))
        for used, spread in times.by_attempts.items() if detail else ():
            rows.add_row(f"  {used} attempt{'s' * (used != '1')}", *_spread_cells(spread))
        if times.matching.count:
            rows.add_row(f"Matching, in {KINDS[kind].lower()}", *_spread_cells(times.matching))
    lines = []
    for name, flow in (
        ("Per hour", analysis.throughput),
        ("Accepted", analysis.throughput.accepted),
    ):
        figures = {
            "capacity of one lane": flow.capacity_per_hour,
            "observed": flow.observed_per_hour,
            "peak": flow.peak_per_hour,
        }
        parts = [f"{what} {per_hour_text(f)}" for what, f in figures.items() if f.measurable]
        if parts and (detail or name == "Per hour"):
            lines.append(f"{name}: {', '.join(parts)}")
    if rows.row_count or lines:
        yield Group(*[rows] * bool(rows.row_count), *lines)


def _distributions(analysis: Analysis) -> Iterator[RenderableType]:
    if found := analysis.scores.distributions:
        names = ("mean", "sd", "min", "median", "max")
        rows = table("Scores", "Count", *map(str.capitalize, names))
        for title, side in (("Mated", found.mated), ("Non-mated", found.non_mated)):
            values = (getattr(side, name) for name in names)
            rows.add_row(
                title, f"{side.count:,}", *("" if v is None else f"{v:.4g}" for v in values)
            )
        yield rows


def _causes(analysis: Analysis) -> Iterator[RenderableType]:
    verified, searched = analysis.verification, analysis.identification
    for title, tally in (
        ("Rejected because of", verified.causes),
        ("Failed to acquire because of", verified.fta_reasons),
        ("Searches failed because of", searched.causes),
        ("Searches failed to acquire because of", searched.fta_reasons),
    ):
        if tally:
            rows = table(title, "Count")
            for cause, count in tally.items():
                rows.add_row(harmless(cause), f"{count:,}")
            yield rows


def _notes(analysis: Analysis, rates: dict[str, Figure], detail: bool) -> Iterator[str]:
    figures = {name_of(path): figure for path, figure in rates.items()}
    if _has(analysis, "verify") or _has(analysis, "identify"):
        figures["Capacity"] = analysis.throughput.capacity_per_hour
        figures["Observed throughput"] = analysis.throughput.observed_per_hour
        if figures["Observed throughput"].reason == NO_CLOCK and not figures["Capacity"].value:
            figures["Times and throughput"] = figures.pop("Capacity")
            del figures["Observed throughput"]
    if analysis.systems:
        figures = {
            f"Pooled {name}" if name.startswith("EER") else name: it for name, it in figures.items()
        }
    remarks: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for name, figure in figures.items():
        if figure.value is None:
            state = "undetermined" if figure.measurable else NOT_MEASURABLE
            remarks[f" {state}", figure.why][name.partition(",")[0]] = None
        if figure.caution:
            remarks["", figure.caution][name.partition(",")[0]] = None
    for (state, remark), names in remarks.items():
        yield Message(f"{', '.join(names)}{state}: ", remark, ".")
    searched = analysis.identification
    if searched.cmc_note and (searched.cmc or (detail and _has(analysis, "identify"))):
        yield f"CMC: {searched.cmc_note}."
    yield from analysis.notes


def _requirements(analysis: Analysis) -> Iterator[RenderableType]:
    verdicts = analysis.requirements
    for source in dict.fromkeys(each.source for each in verdicts):
        own = [each for each in verdicts if each.source == source]
        rows = table(
            "", "Device" * any(v.device for v in own), "Limit", "Found", "Bound", "", left=2
        )
        remarks: dict[str, dict[str, None]] = defaultdict(dict)
        for each in own:
            name = name_of(each.figure)
            colour = {MET: "green", NOT_MET: "red"}.get(each.verdict, "yellow")
            verdict = Text(each.verdict, f"bold {colour}")
            rows.add_row(harmless(name), harmless(each.device or ""), *verdict_cells(each), verdict)
            remarks[f"judged on {basis_text(each)}"][name.partition(",")[0]] = None
        for each in own:
            if OF_ACQUIRED in (each.estimate.caution or ""):
                remarks[OF_ACQUIRED][name_of(each.figure).partition(",")[0]] = None
            if each.reason:
                remarks[f"not shown: {each.reason}"][name_of(each.figure).partition(",")[0]] = None
        lines = [harmless(f"{', '.join(names)} {remark}.") for remark, names in remarks.items()]
        yield Group(Text(harmless(f"Requirements: {source}"), "bold"), rows, *lines)
