"""The `policies` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from biotrial import api
from biotrial.cli.analyzing import NOT_MET, Rank
from biotrial.cli.options import AsJson, Selecting, Sources, option, parse_rate
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import print_json
from biotrial.schema.errors import UsageError, quote

LONGEST_RANGE = 50_000
_tried, _choice = partial(option, panel="Policies"), partial(option, panel="Choice")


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
        _tried(
            "LIST",
            "The thresholds to try, as a list such as 0.4,0.5 or a range such as 0.3:0.7:0.05.",
            "--thresholds",
            "--threshold",
        ),
    ] = None
    max_attempts: Annotated[
        list[str] | None, _tried("LIST", "The attempt limits to try, such as 1,3 or 1:5.")
    ] = None
    time_limits: Annotated[
        list[str] | None,
        _tried("LIST", "The time limits to try, in seconds.", "--time-limits", "--time-limit"),
    ] = None
    matches: Annotated[
        int | None, _tried("K", "Accept only when this many attempts have matched.")
    ] = None
    free_fta: Annotated[
        bool | None,
        _tried(
            None,
            "Choose whether a failed capture is free, or uses up an attempt.",
            "--free-fta/--count-fta",
        ),
    ] = None

    def settings(self) -> dict[str, Any]:
        limits = parse_list(self.max_attempts)
        if not all(limit.is_integer() for limit in limits):
            raise UsageError("attempt limits must be whole numbers")
        return {
            "thresholds": parse_list(self.thresholds),
            "max_attempts": [int(limit) for limit in limits],
            "time_limits": parse_list(self.time_limits),
            "policy": api.Policy(matches=self.matches, free_fta=self.free_fta),
        }


def policies(
    sources: Sources,
    target_far: Annotated[
        str | None,
        _choice(
            "RATE", "Recommend the policy with the lowest FRR whose FAR is shown to be within this."
        ),
    ] = None,
    holdout: Annotated[
        str | None,
        _choice(
            "SHARE", "Keep this share of the people out of the choice, and measure it on them."
        ),
    ] = None,
    seed: Annotated[int, _choice("N", "The random seed that decides who is held out.")] = 0,
    confidence: Annotated[
        str, _choice("LEVEL", "The confidence level of the one-sided bounds. The default is 0.95.")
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
    from biotrial.api.policy_trials import ROWS_ON_SCREEN, policies_screen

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
        from biotrial.cli.show import show

        show(
            policies_screen(found, every=every or 0 < len(settings["thresholds"]) <= ROWS_ON_SCREEN)
        )
    if found.target_far is not None and not found.recommended:
        raise typer.Exit(NOT_MET)
