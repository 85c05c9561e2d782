"""An analysis as the terminal shows it: one screen by default, and everything with --detail."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from rich.console import RenderableType
from rich.text import Text

from biotrial.analysis.figure import Figure
from biotrial.analysis.results import Analysis, Figures
from biotrial.analysis.timing import Spread
from biotrial.analysis.wording import (
    NOT_MEASURABLE,
    confidence_text,
    counts_text,
    interval_text,
    per_hour_text,
    percent,
    policy_text,
    rate_text,
    seconds_text,
)
from biotrial.cli.terminal import console, harmless, plural, table

KINDS = {"enrol": "Enrolment", "verify": "Verification", "identify": "Identification"}
LIMITS_ON_SCREEN = 5


def show_analysis(analysis: Analysis, *, detail: bool = False) -> None:
    sections = [
        _heading(analysis),
        *_rates(analysis, detail),
        *_by_attempts(analysis, detail),
        *_times(analysis, detail),
    ]
    if detail:
        sections += _causes(analysis)
    groups = analysis.groups or (
        {"device": analysis.devices} if detail and analysis.devices else {}
    )
    for name, levels in groups.items():
        sections += _groups(name, levels)
    if notes := list(_notes(analysis, detail)):
        sections.append(Text(harmless("\n".join(notes))))
    out = console()
    for place, section in enumerate(sections):
        if place:
            out.line()
        out.print(section)


def _heading(analysis: Analysis) -> Text:
    counts = analysis.counts
    parts = [plural(counts.subjects, "subject")] if counts.subjects else []
    parts += [plural(counts.transactions, "transaction"), plural(counts.attempts, "attempt")]
    if counts.devices > 1:
        parts.append(f"{plural(counts.devices, 'device')} pooled")
    label = "SIMULATED: " if analysis.simulated else ""
    return Text.assemble((label + ", ".join(parts), "bold"), "\n", policy_text(analysis.policy))


def _named_rates(figures: Figures, detail: bool) -> dict[str, Figure]:
    e, v = figures.enrolment, figures.verification
    rates = {
        "FTE, failure to enrol": (e.fte, True),
        "FTE, by transactions": (e.fte_transactions, not e.fte.measurable and e.fta.measurable),
        "FTA, in enrolment": (e.fta, False),
        "FTA, failure to acquire": (v.fta, True),
        "FTA, mated": (v.fta_mated, False),
        "FTA, mated first attempts": (v.fta_first, False),
        "FNMR, per attempt": (v.fnmr, True),
        "FNMR, first attempts": (v.fnmr_first, False),
        "FMR, per attempt": (v.fmr, True),
        "FRR, false rejects": (v.frr, True),
        "FAR, false accepts": (v.far, True),
        "GFRR, with FTE": (v.gfrr, False),
        "GFAR, with FTE": (v.gfar, False),
        "GFAR, both enrolled": (v.gfar_both_enrolled, False),
        "Rejection rate": (v.rejection_rate, v.rejection_rate != v.frr or not v.frr.measurable),
    }
    return {name: figure for name, (figure, headline) in rates.items() if headline or detail}


def _rates(analysis: Analysis, detail: bool) -> Iterator[RenderableType]:
    rates = table("", "Rate", "Count", confidence_text(analysis.confidence))
    for name, figure in _named_rates(analysis, detail).items():
        if figure.measurable:
            rates.add_row(name, rate_text(figure), counts_text(figure), interval_text(figure))
    if rates.row_count:
        yield rates


def _by_attempts(analysis: Analysis, detail: bool) -> Iterator[RenderableType]:
    limits = analysis.verification.by_attempts
    if not limits or (len(limits) == 1 and not detail):
        return
    if not detail:
        limits = [*limits[:-1][: LIMITS_ON_SCREEN - 1], limits[-1]]
    columns = {
        name: figures
        for name, figures in {
            "FRR": [limit.frr for limit in limits],
            "FAR": [limit.far for limit in limits],
            "Rejected": [limit.rejection_rate for limit in limits if not limit.frr.measurable],
        }.items()
        if figures and figures[0].measurable
    }
    rows = table("Attempts", *(text for name in columns for text in (name, "", "")))
    for place, limit in enumerate(limits):
        rows.add_row(
            str(limit.max_attempts), *(c for f in columns.values() for c in _cells(f[place]))
        )
    yield rows
    if detail and len(limits) > 1:
        rows = table("Attempts", "FRR if retries were independent", "FAR likewise")
        for limit in limits:
            estimates = (limit.frr_first_order, limit.far_first_order)
            rows.add_row(
                str(limit.max_attempts),
                *(NOT_MEASURABLE if share is None else percent(share) for share in estimates),
            )
        yield rows


def _cells(figure: Figure) -> tuple[str, str, str]:
    return rate_text(figure), counts_text(figure), interval_text(figure)


def _spread_cells(spread: Spread) -> list[str]:
    return [f"{spread.count:,}", *map(seconds_text, (spread.mean, spread.median, spread.p95))]


def _times(analysis: Analysis, detail: bool) -> Iterator[RenderableType]:
    rows = table("Time", "Count", "Mean", "Median", "p95")
    for kind, times in analysis.times.items():
        if times.count and kind in KINDS:
            rows.add_row(KINDS[kind], *_spread_cells(times))
            for outcome, spread in times.by_outcome.items() if detail else ():
                rows.add_row(f"  {outcome}", *_spread_cells(spread))
            for used, spread in times.by_attempts.items() if detail else ():
                rows.add_row(f"  {used} attempt{'s' * (used != '1')}", *_spread_cells(spread))
    if rows.row_count:
        yield rows
    flows = {"Per hour": analysis.throughput}
    lines = []
    for name, flow in (
        flows | {"Accepted": analysis.throughput.accepted} if detail else flows
    ).items():
        figures = {
            "capacity of one lane": flow.capacity_per_hour,
            "observed": flow.observed_per_hour,
            "peak": flow.peak_per_hour,
        }
        if parts := [f"{what} {per_hour_text(f)}" for what, f in figures.items() if f.measurable]:
            lines.append(f"{name}: {', '.join(parts)}")
    if lines:
        yield "\n".join(lines)


def _causes(analysis: Analysis) -> Iterator[RenderableType]:
    verification = analysis.verification
    for title, tally in (
        ("Rejected because of", verification.causes),
        ("Failed to acquire because of", verification.fta_reasons),
    ):
        if tally:
            rows = table(title, "Count")
            for cause, count in tally.items():
                rows.add_row(harmless(cause), f"{count:,}")
            yield rows


def _groups(name: str, levels: Mapping[str, Figures]) -> Iterator[RenderableType]:
    pick: dict[str, Callable[[Figures], Figure]] = {
        "FTE": lambda group: group.enrolment.fte,
        "FTA": lambda group: group.verification.fta,
        "FRR": lambda group: group.verification.frr,
        "FAR": lambda group: group.verification.far,
    }
    if not any(group.verification.frr.measurable for group in levels.values()):
        pick["Rejected"] = lambda group: group.verification.rejection_rate
    shown = [what for what in pick if any(pick[what](g).measurable for g in levels.values())]
    for start in range(0, len(shown), 2):
        pair = shown[start : start + 2]
        rows = table(name, *(text for what in pair for text in (what, "", "")))
        for level, group in levels.items():
            rows.add_row(harmless(level), *(c for what in pair for c in _cells(pick[what](group))))
        yield rows
    if any(group.throughput.capacity_per_hour.measurable for group in levels.values()):
        rows = table(name, "Median time", "p95", "Capacity/h", "Observed/h")
        for level, group in levels.items():
            times = max(group.times["verify"], group.times["identify"], key=lambda t: t.count)
            flow = group.throughput
            rows.add_row(
                harmless(level),
                *map(seconds_text, (times.median, times.p95)),
                *map(per_hour_text, (flow.capacity_per_hour, flow.observed_per_hour)),
            )
        yield rows


def _notes(analysis: Analysis, detail: bool) -> Iterator[str]:
    throughput = analysis.throughput
    figures = _named_rates(analysis, detail) | {
        "Capacity": throughput.capacity_per_hour,
        "Observed throughput": throughput.observed_per_hour,
    }
    remarks: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for name, figure in figures.items():
        if figure.value is None:
            state = "undetermined" if figure.measurable else NOT_MEASURABLE
            remarks[f" {state}", str(figure.reason)][name.partition(",")[0]] = None
        elif figure.caution:
            remarks["", figure.caution][name.partition(",")[0]] = None
    for (state, remark), names in remarks.items():
        yield f"{', '.join(names)}{state}: {remark}."
    yield from analysis.notes
