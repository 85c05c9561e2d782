"""The `unmatched` and `simulate-gate` commands."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from biotrial import api
from biotrial.cli.options import AsJson, Selecting, Sources, option
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import harmless, print_json, say

_option = partial(option, panel="The trial")


def unmatched(sources: Sources, *, selecting: Selecting, reading: Reading) -> None:
    """List the scans and gate events that could not be paired, and say why.

    The list is printed as CSV.

    Example: biotrial unmatched gate.csv --truth scans.csv > unmatched.csv
    """
    from biotrial.api.truth import unmatched_csv

    lines = unmatched_csv(selecting.load(sources, reading).records).splitlines()
    print("\n".join(map(harmless, lines)))


@dataclass(frozen=True)
class Gating:
    passages: Annotated[
        int | None, _option("N", "The number of passages through each gate. The default is 1000.")
    ] = None
    subjects: Annotated[int | None, _option("N", "The number of people.")] = None
    devices: Annotated[int | None, _option("N", "The number of gates.")] = None
    kind: Annotated[
        str | None,
        _option(
            "verify|identify", "Whether the gate checks a claimed identity or searches for one."
        ),
    ] = None
    headway: Annotated[float | None, _option("SECONDS", "The mean time between arrivals.")] = None
    missed: Annotated[float | None, _option("SHARE", "The share of scans that are missed.")] = None
    offset: Annotated[
        float | None, _option("SECONDS", "How far the gate's clock is ahead of the scanner's.")
    ] = None
    drift: Annotated[
        float | None, _option("SECONDS", "How much the gate's clock gains in a day.")
    ] = None
    non_mated: Annotated[
        float | None, _option("SHARE", "The share of passages that impostors make.")
    ] = None
    fnmr: Annotated[float | None, _option("RATE", "The true rate for one attempt.")] = None
    fmr: Annotated[float | None, _option("RATE", "The true rate for one attempt.")] = None
    exits: Annotated[
        bool | None, _option(None, "Scan people as they leave the gate.", "--exits/--no-exits")
    ] = None
    identities: Annotated[
        bool | None,
        _option(
            None, "Have the gate log who was claimed or found.", "--identities/--no-identities"
        ),
    ] = None
    seed: Annotated[int | None, _option("N", "The same seed gives the same files.")] = None


def simulate_gate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write to.")],
    as_json: AsJson = False,
    *,
    gating: Gating,
) -> None:
    """Write a simulated gate's log and its scans, and print the true rates.

    Example: biotrial simulate-gate gate --kind identify --offset -412 --missed 0.05
    """
    from biotrial.api.simulating import percent

    scenario = api.GateScenario(**{k: v for k, v in vars(gating).items() if v is not None})
    rates = api.simulate_gate(folder, scenario)
    if as_json:
        print_json({"simulated": True, "true_rates": rates, "offset": scenario.offset})
        return
    say(f"Wrote gate.csv, scans.csv, plan.toml and answers.csv to {folder}.")
    said = ", ".join(f"{name.upper()} {percent(rate)}" for name, rate in rates.items())
    say(f"Over every passage: {said}. The clock offset is {scenario.offset:+g} s.")
