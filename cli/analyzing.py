"""The `analyze` and `profiles` commands."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from biotrial.cli.options import AsJson, By, Estimating, Replaying, Selecting, Sources, parse_rate
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import console, print_json, say, table
from biotrial.schema.errors import UsageError, quote

NOT_MET = 3  # exit status


def _option(name: str, metavar: str, help: str, panel: str = "Figures") -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


Rank = Annotated[
    int, _option("--rank", "R", "A search must return the mate within this rank; by default, 1.")
]


@dataclass(frozen=True)
class Measuring:
    at_fmr: Annotated[
        list[str] | None, _option("--at-fmr", "RATE", "Give FNMR at this FMR. Repeatable.")
    ] = None
    rank: Rank = 1
    gallery_size: Annotated[
        int | None, _option("--gallery-size", "N", "The size of the gallery that was searched.")
    ] = None
    predict: Annotated[
        list[int] | None,
        _option("--predict", "N", "Predict FNIR and FPIR for this gallery size. Repeatable."),
    ] = None
    profile: Annotated[
        str | None,
        _option("--profile", "NAME", "Judge by fido-1, fido-2+ or a .toml file.", "Requirements"),
    ] = None
    require: Annotated[
        list[str] | None,
        _option("--require", "FIGURE=LIMIT", "Such as frr=5%. Repeatable.", "Requirements"),
    ] = None

    def settings(self) -> dict[str, Any]:
        """As keywords of `api.analyze`."""
        limits = {}
        for requirement in self.require or ():
            figure, _, limit = requirement.rpartition("=")
            if not figure:
                raise UsageError(f"--require {quote(requirement)} should be written like frr=5%")
            limits[figure.removesuffix("<")] = parse_rate(limit)
        return vars(self) | {
            "at_fmr": [parse_rate(rate) for rate in self.at_fmr or ()],
            "predict": self.predict or (),
            "require": limits,
        }


def analyze(
    sources: Sources,
    by: By = None,
    detail: Annotated[
        bool, typer.Option("--detail", "-d", help="Show every figure, and add habituation.")
    ] = False,
    as_json: AsJson = False,
    *,
    replaying: Replaying,
    selecting: Selecting,
    measuring: Measuring,
    estimating: Estimating,
    reading: Reading,
) -> None:
    """Error rates, times and throughput, as recorded or under another policy.

    The exit status is 3 if a requirement is not met, or not shown.

    Example: biotrial analyze trial.db --max-attempts 2 --threshold 0.55 --by device
    """
    from biotrial.api import analyzing
    from biotrial.api.bare_scores import BareScores

    policy, confidence, settings = replaying.policy(), estimating.settings(), measuring.settings()
    bare = BareScores(distance=bool(selecting.distance))
    asks_more = (by, detail, policy.stated, selecting.where, selecting.plan)
    thin = None if any((*asks_more, measuring.profile, measuring.require)) else bare.thinned
    dataset = selecting.load(sources, reading, keys="transaction" in (by or ()), thin=thin)
    analysis = analyzing.analyze(
        dataset,
        policy=policy,
        confidence=confidence,
        by=by or (),
        detail=detail,
        devices=as_json or detail,
        **settings,
    )
    analysis = bare.completed(analysis, settings["at_fmr"])
    if as_json:
        print_json(analysis.to_dict())
    else:
        from biotrial.cli.show import show_analysis

        show_analysis(analysis, detail=detail)
    if not analysis.requirements_met:
        raise typer.Exit(NOT_MET)


def profiles(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Print this one, to copy and edit.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The requirement profiles that come with biotrial.

    Example: biotrial profiles fido-2 > ours.toml
    """
    from biotrial.schema.profiles import load_profile, profile_text, shipped_profiles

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
