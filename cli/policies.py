"""The `policies` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biotrial.cli.analyzing import NOT_MET, Rank
from biotrial.cli.options import AsJson, Selecting, Sources, parse_rate
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import console, harmless, print_json, table
from biotrial.schema.errors import UsageError, plural, quote
from biotrial.schema.policy import Policy

if TYPE_CHECKING:
    from rich.table import Table

    from biotrial.analysis.thresholds.policies import Policies, Tried

LONGEST_RANGE = 50_000
ROWS_ON_SCREEN = 15


def _option(help: str, metavar: str | None, *names: str, panel: str = "Policies") -> Any:
    return typer.Option(
        *names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False
    )


def parse_list(texts: Sequence[str] | None) -> list[float]:
    """Numbers and ranges, such as 0.4,0.5 or 0.3:0.7:0.05. A range includes both its ends."""
    from decimal import Decimal  # so that 0.1 + 0.2 is the threshold 0.3

    numbers = []
    for item in (item for text in texts or () for item in text.split(",")):
        try:
            parts = [Decimal(part) for part in item.split(":")]
            first, last, step = (*parts, *(parts[0], Decimal(1))[len(parts) - 1 :])
            count = int((last - first) // step) + 1 if (last - first) * step >= 0 else 0
        except (ArithmeticError, ValueError):
            count = 0
        if not 1 <= count <= LONGEST_RANGE:
            raise UsageError(
                f"{quote(item)} is not a number, or a range FIRST:LAST:STEP of up to "
                f"{LONGEST_RANGE:,} numbers such as 0.3:0.7:0.05"
            )
        numbers += [float(first + place * step) for place in range(count)]
    return numbers


@dataclass(frozen=True)
class Trying:
    thresholds: Annotated[
        list[str] | None,
        _option("Such as 0.4,0.5 or 0.3:0.7:0.05.", "LIST", "--thresholds", "--threshold"),
    ] = None
    max_attempts: Annotated[
        list[str] | None, _option("Such as 1,3 or 1:5.", "LIST", "--max-attempts")
    ] = None
    time_limits: Annotated[
        list[str] | None, _option("In seconds.", "LIST", "--time-limits", "--time-limit")
    ] = None
    matches: Annotated[
        int | None, _option("Require K of the N attempts to match.", "K", "--matches")
    ] = None
    free_fta: Annotated[
        bool | None,
        _option("A failed acquisition uses no attempt.", None, "--free-fta/--count-fta"),
    ] = None

    def settings(self) -> dict[str, Any]:
        limits = parse_list(self.max_attempts)
        if not all(limit.is_integer() for limit in limits):
            raise UsageError("attempt limits must be whole numbers")
        return {
            "thresholds": parse_list(self.thresholds),
            "max_attempts": [int(limit) for limit in limits],
            "time_limits": parse_list(self.time_limits),
            "policy": Policy(matches=self.matches, free_fta=self.free_fta),
        }


def policies(
    sources: Sources,
    target_far: Annotated[
        str | None,
        _option("Recommend the lowest FRR whose FAR bound meets this.", "RATE", panel="Choice"),
    ] = None,
    holdout: Annotated[
        str | None,
        _option("Measure the choice on this share of the crew.", "SHARE", panel="Choice"),
    ] = None,
    seed: Annotated[int, _option("Draws who is held out.", "N", panel="Choice")] = 0,
    confidence: Annotated[
        str, _option("Of the one-sided bounds; by default, 0.95.", "LEVEL", panel="Choice")
    ] = "0.95",
    rank: Rank = 1,
    every: Annotated[bool, typer.Option("--all", help="Show every policy tried.")] = False,
    as_json: AsJson = False,
    *,
    trying: Trying,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """Try thresholds, attempt limits and time limits, and recommend a policy.

    The exit status is 3 if there is a target and no policy is shown to meet it.

    Example: biotrial policies trial.db --thresholds 0.4:0.6:0.01 --target-far 0.1%
    """
    from biotrial import api

    settings = trying.settings()
    found = api.policies(
        selecting.load(sources, reading),
        target_far=None if target_far is None else parse_rate(target_far),
        holdout=None if holdout is None else parse_rate(holdout),
        rank=rank,
        confidence=api.Confidence(level=parse_rate(confidence), seed=seed),
        **settings,
    )
    if as_json:
        print_json(found.to_dict())
    else:
        _show(found, every or 0 < len(settings["thresholds"]) <= ROWS_ON_SCREEN)
    if found.target_far is not None and not found.recommended:
        raise typer.Exit(NOT_MET)


def _show(found: "Policies", every: bool) -> None:
    from biotrial.analysis.wording import percent

    out, best = console(), found.recommended
    shown = found.policies if every else _on_screen(found)
    label = "SIMULATED: " if found.simulated else ""
    count = f"{len(found.policies):,} {'policy' if len(found.policies) == 1 else 'policies'}"
    some = f"; --all shows the other {len(found.policies) - len(shown):,}"
    out.print(f"{label}{count} replayed{some * (len(shown) < len(found.policies))}", style="bold")
    out.print(_table(found, [("*" if each is best else "", each) for each in shown]))
    level = f"{found.confidence.level * 100:g}%"
    out.line()
    if shown[0].far.measurable:
        out.print(f"The bound on {found.rates[1].upper()} is one-sided, at {level}.")
    if any(each.frr.undetermined or each.far.undetermined for each in shown):
        out.print("A range means undetermined transactions, which the times leave out.")
    if best and found.target_far:
        rules = [plural(best.max_attempts, "attempt")]
        rules += [] if best.threshold is None else [f"threshold {best.threshold:.10g}"]
        rules += [] if best.time_limit is None else [f"{best.time_limit:g} s allowed"]
        target = f"{found.rates[1].upper()} {percent(found.target_far)}"
        out.print(f"* Recommended for {target}: {', '.join(rules)}.", style="bold")
    out.print(harmless(found.note))
    if found.held_out:
        out.print(_table(found, [("", found.held_out)]))


def _on_screen(found: "Policies") -> list["Tried"]:
    """Evenly spaced thresholds, one of them the recommended."""
    thresholds = list(dict.fromkeys(each.threshold for each in found.policies))
    room = max(3, ROWS_ON_SCREEN * len(thresholds) // len(found.policies))
    step = -(-len(thresholds) // room)
    anchor = thresholds.index(found.recommended.threshold) if found.recommended else step // 2
    kept = set(thresholds[anchor % step :: step])
    return [each for each in found.policies if each.threshold in kept]


def _table(found: "Policies", marked: Sequence[tuple[str, "Tried"]]) -> "Table":
    from biotrial.analysis.wording import per_hour_text, percent, range_text, seconds_text

    first = marked[0][1]
    misses, passes = (name.upper().replace("REJECTION_RATE", "Rejected") for name in found.rates)
    columns: list[tuple[str, Any, Any]] = [
        ("Threshold", first.threshold is not None, lambda t: f"{t.threshold:.10g}"),
        ("Tries", True, lambda t: str(t.max_attempts)),
        ("Limit", first.time_limit, lambda t: f"{t.time_limit:g} s"),
        (misses, first.frr.measurable, lambda t: range_text(t.frr)),
        (passes, first.far.measurable, lambda t: range_text(t.far)),
        ("Bound", first.far.measurable, lambda t: percent(t.far.high)),
    ]
    if any(tried.mean_time.measurable for _, tried in marked):
        columns += [
            ("Time", True, lambda t: t.mean_time.value and seconds_text(t.mean_time.value)),
            ("Per hour", True, lambda t: t.mean_time.value and per_hour_text(t.capacity_per_hour)),
        ]
    cells = {heading: cell for heading, present, cell in columns if present}
    rows = table(*cells, "", left=0)
    for mark, tried in marked:
        rows.add_row(*(cell(tried) for cell in cells.values()), mark, style="bold" if mark else "")
    return rows
