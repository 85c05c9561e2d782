"""The `analyze` and `profiles` commands."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from biotrial import api
from biotrial.cli.options import (
    AsJson,
    By,
    Estimating,
    Replaying,
    Selecting,
    Sources,
    Spanning,
    option,
    parse_rate,
)
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import console, print_json, say, table

NOT_MET = 3  # exit status

_option, _required = partial(option, panel="Figures"), partial(option, panel="Requirements")
Rank = Annotated[
    int,
    _option(
        "R",
        "Count a search as correct if it lists the right person within this rank. The "
        "default is 1.",
    ),
]


@dataclass(frozen=True)
class Measuring:
    at_fmr: Annotated[
        list[str] | None, _option("RATE", "Give the FNMR at this FMR. You can repeat this.")
    ] = None
    rank: Rank = 1
    gallery_size: Annotated[
        int | None, _option("N", "The size of the gallery that was searched.")
    ] = None
    predict: Annotated[
        list[int] | None,
        _option("N", "Predict FNIR and FPIR for this gallery size. You can repeat this."),
    ] = None
    profile: Annotated[
        str | None,
        _required(
            "NAME",
            "Judge the results by a set of requirements, such as fido-1, fido-2+ or your own "
            ".toml file.",
        ),
    ] = None
    require: Annotated[
        list[str] | None,
        _required(
            "FIGURE=LIMIT",
            "Judge the results by a limit, such as frr=5% or 'cir>=95%'. You can repeat this.",
        ),
    ] = None

    def settings(self) -> dict[str, Any]:
        """As keywords of `api.analyze`."""
        return vars(self) | {
            "at_fmr": [parse_rate(rate) for rate in self.at_fmr or ()],
            "predict": self.predict or (),
            "require": self.require or (),
        }


def analyze(
    sources: Sources,
    by: By = None,
    detail: Annotated[
        bool,
        typer.Option(
            "--detail", "-d", help="Show every figure, and how people improve with practice."
        ),
    ] = False,
    as_json: AsJson = False,
    *,
    replaying: Replaying,
    selecting: Selecting,
    spanning: Spanning,
    measuring: Measuring,
    estimating: Estimating,
    reading: Reading,
) -> None:
    """Work out error rates, times and throughput.

    Give it a database or a log file. To see what other rules would have given, add an option such
    as --max-attempts or --threshold. If you set requirements, the exit status is 3 when one is not
    met or is inconclusive.

    Example: biotrial analyze trial.db --max-attempts 2 --threshold 0.55 --by device
    """
    settings = {"policy": replaying.policy(), "confidence": estimating.settings(), "by": by or ()}
    settings |= measuring.settings() | {"detail": detail, "devices": as_json or detail}
    analysis = selecting.call(api.analyze, sources, reading, **settings, **vars(spanning))
    if as_json:
        print_json(analysis.to_dict())
    else:
        from biotrial.cli.show import show_analysis

        show_analysis(analysis, detail=detail)
    if not analysis.requirements_met:
        raise typer.Exit(NOT_MET)


def profiles(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="Print this profile, for you to copy and edit."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the sets of requirements that come with biotrial.

    Example: biotrial profiles fido-2 > ours.toml
    """
    from biotrial.api.profiles import load_profile, profile_text, shipped_profiles

    found = {each: load_profile(each) for each in ([name] if name else shipped_profiles())}
    if as_json:
        print_json({each: profile.model_dump() for each, profile in found.items()})
    elif name:
        say("\n".join(profile_text(name).splitlines()))
    else:
        rows = table("Name", "Profile", left=2)
        for each, profile in found.items():
            rows.add_row(each, profile.title)
        console().print(rows)
