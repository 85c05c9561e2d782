"""The commands that make simulated trials."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import console, print_json, say, table, warn
from biotrial.schema.errors import BiotrialError, UsageError, plural

RATES_IN_A_TABLE = 6
LAB, ATTACKS = "Fingers, modalities and systems", "Attacks and their detection"


def _option(help: str, *flag: str, panel: str | None = None, metavar: str | None = None) -> Any:
    return typer.Option(
        *flag, help=help, show_default=False, rich_help_panel=panel, metavar=metavar
    )


def _list(help: str, metavar: str = "A,B") -> Any:
    return _option(help, panel=LAB, metavar=metavar)


def _attack(help: str, metavar: str | None = None) -> Any:
    return _option(help, panel=ATTACKS, metavar=metavar)


@dataclass(frozen=True)
class Simulating:
    subjects: Annotated[int | None, _option("The number of people.")] = None
    devices: Annotated[int | None, _option("The number of devices. Each has rates of its own.")] = (
        None
    )
    visits: Annotated[int | None, _option("The number of visits that each person makes.")] = None
    mated: Annotated[
        int | None,
        _option("How many genuine transactions each person makes on each device in a visit."),
    ] = None
    non_mated: Annotated[
        int | None,
        _option("How many impostor transactions each person makes on each device in a visit."),
    ] = None
    max_attempts: Annotated[
        int | None, _option("The number of attempts allowed in a transaction.")
    ] = None
    fte: Annotated[float | None, _option("The first device's true FTE.")] = None
    fta: Annotated[float | None, _option("The first device's true FTA on first attempts.")] = None
    fnmr: Annotated[float | None, _option("The first device's true FNMR on first attempts.")] = None
    fmr: Annotated[float | None, _option("The first device's true FMR on first attempts.")] = None
    walk_away: Annotated[
        float | None, _option("The chance that a person leaves after a failed attempt.")
    ] = None
    seed: Annotated[int | None, _option("The same seed gives the same trial.")] = None
    samples: Annotated[bool, _option("Give each sample an id.", "--samples")] = False
    offline: Annotated[
        bool, _option("Compare each sample with every reference, offline.", "--offline")
    ] = False
    ratings: Annotated[bool, _option("Add ratings of satisfaction, from 1 to 5.", "--ratings")] = (
        False
    )
    instances: Annotated[
        str | None, _list("Name the fingers or eyes to enrol. --fte then applies to each.")
    ] = None
    instances_needed: Annotated[
        int | None, _list("How many of those fingers or eyes a person must enrol.", "N")
    ] = None
    modalities: Annotated[
        str | None,
        _list("Name the modalities, such as face,finger. Each has its own scale of scores."),
    ] = None
    must_match: Annotated[
        str | None,
        _list("Choose whether any or all of the modalities or instances must match.", "any|all"),
    ] = None
    matchers: Annotated[
        str | None, _list("Name several matchers, which all judge each sample.")
    ] = None
    device_attempts: Annotated[
        str | None, _list("Give each device its own attempt limit.", "N,N")
    ] = None
    device_thresholds: Annotated[
        str | None, _list("Give each device its own threshold, near 0.5.", "X,X")
    ] = None
    attacks: Annotated[
        int | None, _attack("How many attacks of each species are made in each visit.")
    ] = None
    species: Annotated[
        list[str] | None,
        _attack(
            "Name a kind of attack, and how often an attempt with it matches. You can repeat this.",
            "NAME=RATE",
        ),
    ] = None
    apcer: Annotated[float | None, _attack("Add an attack detector with this APCER.")] = None
    bpcer: Annotated[float | None, _attack("Add an attack detector with this BPCER.")] = None
    non_response: Annotated[
        float | None, _attack("Add an attack detector with this non-response rate.")
    ] = None

    def stated(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if self.must_match:
            given["must_match"] = self.must_match.lower()
        if pairs := [each.rpartition("=") for each in given.pop("species", ())]:
            try:
                given["species"] = {name.strip(): float(rate) for name, _, rate in pairs}
            except ValueError:
                raise UsageError("--species takes NAME=RATE, such as mask=0.2") from None
        return given


def simulate(
    trial: Trial,
    attempts: Annotated[
        int | None,
        typer.Option(min=1, help="Simulate enough people to give about this many attempts."),
    ] = None,
    as_json: AsJson = False,
    *,
    simulating: Simulating,
) -> None:
    """Create a simulated trial, and print its true rates.

    Example: biotrial simulate big.db --attempts 1000000 --fnmr 0.03 --seed 7
    """
    from biotrial import api

    scenario = api.Scenario(**simulating.stated())
    if attempts:
        scenario = scenario.sized(attempts)
    stored = api.simulate(trial, scenario)
    truth = {
        f"{device}, {matcher}" if matcher else device: scenario.true_rates(device, matcher)
        for device in scenario.device_factors
        for matcher in scenario.matchers or [""]
    }
    if as_json:
        print_json({"simulated": True, "attempts": stored.added, "true_rates": truth})
        return
    say(f"Simulated {plural(stored.added, 'attempt')} into {trial}.")
    _show_truth(truth)


def _show_truth(truth: dict[str, dict[str, float]]) -> None:
    """The usual rates, then those that options add, then a table for each measure of attacks."""
    from biotrial.api.simulating import RATING, percent

    names = {"fte_instances": "FTE of instances", RATING: "Mean satisfaction"}
    names |= {"offline_fmr": "Offline FMR", "offline_far": "Offline FAR"}
    tables: dict[tuple[str, bool], dict[str, str]] = defaultdict(dict)
    for place, key in enumerate(next(iter(truth.values()))):
        measure, _, species = key.partition(".")
        title = f"True {measure.upper()}" if species else "True rates"
        tables[title, place < RATES_IN_A_TABLE][key] = species or names.get(key, key.upper())
    for (title, _), columns in tables.items():
        rows = table(title, *columns.values())
        for system, rates in truth.items():
            cells = (f"{rates[k]:.2f}" if k == RATING else percent(rates[k]) for k in columns)
            rows.add_row(system, *cells)
        say("")
        console().print(rows)


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The folder to write to.")] = Path(
        "demo"
    ),
) -> None:
    """Try biotrial on a simulated trial.

    It writes DIR/trial.db and DIR/report.html, and prints the analysis.
    """
    from biotrial import api
    from biotrial.api.simulating import holds_only_simulation
    from biotrial.cli.show import show_analysis

    trial = folder / "trial.db"
    folder.mkdir(parents=True, exist_ok=True)
    if not trial.exists():
        api.simulate(trial, api.Scenario(attacks=1))
    elif not holds_only_simulation(trial):
        raise BiotrialError(f"{trial} is not the demo's, and is left as it is; name another folder")
    # The limits are not in the plan, where they would set the exit status of every later try.
    limits = {"frr": 0.05, "far": 0.02, "fte": 0.1}
    report = api.report(trial, output=folder / "report.html", by="age_band", require=limits)
    show_analysis(api.analyze(trial))
    warn(f"\nThe report is {report.path}. Next, try: biotrial analyze {trial} --by device")
