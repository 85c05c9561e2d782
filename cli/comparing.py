"""The `compare` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from biotrial.cli.options import AsJson, Estimating, Replaying, Selecting, Sources
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import console, harmless, print_json, say, table
from biotrial.schema.errors import plural

if TYPE_CHECKING:
    from biotrial.analysis.comparison import Comparison, Contrast

HEADLINES = {
    "enrolment.fte": "FTE",
    "verification.fta": "FTA",
    "verification.fnmr": "FNMR",
    "verification.fmr": "FMR",
    "verification.frr": "FRR",
    "verification.far": "FAR",
    "verification.rejection_rate": "Rejection rate",
    "scores.eer": "EER",
    "identification.fta": "FTA, searches",
    "identification.fnir": "FNIR",
    "identification.fpir": "FPIR",
    "identification.rejection_rate": "Searches rejected",
    "times.enrol.mean": "Time to enrol",
    "times.verify.mean": "Time to verify",
    "times.identify.mean": "Time to identify",
}
# A rejection rate is shown only where the truth is not known well enough for these.
SUPERSEDED_BY = {
    "verification.rejection_rate": "verification.frr",
    "identification.rejection_rate": "identification.fnir",
}


def compare(
    sources: Sources,
    by: Annotated[
        str | None,
        typer.Option("--by", metavar="NAME", help="The column or factor; by default, device."),
    ] = None,
    between: Annotated[
        tuple[str, str] | None,
        typer.Option("--between", metavar="A B", help="The two levels, if there are more."),
    ] = None,
    detail: Annotated[bool, typer.Option("--detail", "-d", help="Show every figure.")] = False,
    as_json: AsJson = False,
    *,
    replaying: Replaying,
    selecting: Selecting,
    estimating: Estimating,
    reading: Reading,
) -> None:
    """Two devices, visits or groups, with an interval on each difference.

    Differences are paired by subject as far as the same people are in both. Given two sources and
    neither --by nor --between, it compares the sources.

    Example: biotrial compare trial.db --by visit --between 1 3
    """
    from biotrial.api import comparing

    policy, confidence = replaying.policy(), estimating.settings()
    if comparing.compares_sources(sources, by, between):
        loaded = [selecting.load([source], reading) for source in sources]
        found = comparing.compare_sources(sources, loaded, policy, confidence)
    else:
        dataset = selecting.load(sources, reading, keys=by == "transaction")
        found = comparing.compare(
            dataset, by=by, between=between, policy=policy, confidence=confidence
        )
    if as_json:
        print_json(found.to_dict())
    else:
        _show(found, detail)


def _show(found: "Comparison", detail: bool) -> None:
    from biotrial.analysis.wording import confidence_text, people_text, policy_text

    sides = found.first, found.second
    names = [f"{found.by} {side.name}" if found.by else side.name for side in sides]
    say(f"{'SIMULATED: ' if found.simulated else ''}{names[0]} less {names[1]}")
    for name, side in zip(names, sides, strict=True):
        counts = side.counts
        people = f"{people_text(counts, 'subject')}, " if counts.subjects else ""
        transactions = plural(counts.transactions, "transaction")
        say(f"{name}: {people}{transactions}. {policy_text(side.policy)}")
    rows = table("", *names, "Difference", confidence_text(found.confidence), "")
    remarks: dict[str, list[str]] = {}
    section = ""
    for name, path, contrast in _shown(found, detail):
        heading, _, shown = name.partition(".") if detail else ("", "", name)
        if heading != section:
            rows.add_row(section := heading, style="bold")
        rows.add_row(harmless(shown), *_cells(contrast, seconds=path.startswith("times.")))
        if remark := contrast.difference.reason or contrast.difference.caution:
            remarks.setdefault(remark, []).append(name)
    say("")
    if not rows.row_count:
        say("Neither has a figure that can be measured; `biotrial analyze` says why.")
        return
    console().print(rows)
    say("\nRates differ by percentage points; times are means. * Interval excludes 0.")
    if found.subjects_in_both:
        say(f"{plural(found.subjects_in_both, 'subject')} in both, paired.")
    for remark, figures in remarks.items():
        say(f"{', '.join(figures)}: {remark}.")


def _shown(found: "Comparison", detail: bool) -> "Iterator[tuple[str, str, Contrast]]":
    attacks = {
        path: f"IAPAR, {path.removeprefix('attacks.')}"
        for path in found.figures
        if path.startswith("attacks.")
    }
    for path, name in (
        {path: path for path in found.figures} if detail else HEADLINES | attacks
    ).items():
        contrast = found.figures.get(path)
        if not contrast or not (contrast.first.measurable or contrast.second.measurable):
            continue
        if detail or contrast != found.figures.get(SUPERSEDED_BY.get(path, "")):
            yield name, path, contrast


def _cells(contrast: "Contrast", *, seconds: bool) -> list[str]:
    from biotrial.analysis.wording import counts_text, percent, rate_text, seconds_text

    def signed(value: float) -> str:
        size = f"{abs(value):,.2f}" if seconds else percent(abs(value)).removesuffix("%")
        return f"{'+' if value > 0 else '-' if value < 0 else ''}{size}"

    def span(low: float | None, high: float | None) -> str:
        return "" if low is None or high is None else f"{signed(low)} to {signed(high)}"

    sides = [
        seconds_text(side.value) if seconds else f"{rate_text(side)}\n{counts_text(side)}".strip()
        for side in (contrast.first, contrast.second)
    ]
    found = contrast.difference
    if found.value is None:
        return [*sides, span(found.at_least, found.at_most), "", ""]
    value = signed(found.value) + " s" * seconds
    return [*sides, value, span(found.low, found.high), "*" if contrast.differs else ""]
