"""The commands that make simulated trials."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import console, print_json, say, table, warn
from biotrial.schema.errors import BiotrialError, plural


def _option(help: str) -> Any:
    return typer.Option(help=help, show_default=False)


@dataclass(frozen=True)
class Simulating:
    subjects: Annotated[int | None, _option("People in the crew.")] = None
    devices: Annotated[int | None, _option("Devices, whose rates differ.")] = None
    visits: Annotated[int | None, _option("Visits by each person.")] = None
    mated: Annotated[int | None, _option("Mated transactions a person, device and visit.")] = None
    non_mated: Annotated[int | None, _option("Non-mated ones, likewise.")] = None
    attacks: Annotated[int | None, _option("Attacks of each species, likewise.")] = None
    max_attempts: Annotated[int | None, _option("The attempt limit.")] = None
    fte: Annotated[float | None, _option("The first device's true FTE.")] = None
    fta: Annotated[float | None, _option("Its true FTA on first attempts.")] = None
    fnmr: Annotated[float | None, _option("Its true FNMR on first attempts.")] = None
    fmr: Annotated[float | None, _option("Its true FMR on first attempts.")] = None
    walk_away: Annotated[float | None, _option("The chance of leaving after a failure.")] = None
    seed: Annotated[int | None, _option("The same seed gives the same trial.")] = None


def simulate(
    trial: Trial,
    attempts: Annotated[
        int | None, typer.Option(min=1, help="Choose the crew's size to give about this many.")
    ] = None,
    as_json: AsJson = False,
    *,
    simulating: Simulating,
) -> None:
    """Create a simulated trial, and print its true rates.

    Example: biotrial simulate big.db --attempts 1000000 --fnmr 0.03 --seed 7
    """
    from biotrial import api
    from biotrial.api.simulating import percent

    scenario = api.Scenario(**{k: v for k, v in vars(simulating).items() if v is not None})
    if attempts:
        scenario = scenario.sized(attempts)
    stored = api.simulate(trial, scenario)
    truth = {device: scenario.true_rates(device) for device in scenario.device_factors}
    if as_json:
        print_json({"simulated": True, "attempts": stored.added, "true_rates": truth})
        return
    say(f"Simulated {plural(stored.added, 'attempt')} into {trial}.\n")
    rows = table("True rates", *map(str.upper, next(iter(truth.values()))))
    for device, rates in truth.items():
        rows.add_row(device, *map(percent, rates.values()))
    console().print(rows)


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(
        "demo"
    ),
) -> None:
    """Simulate a trial into DIR/trial.db, print its analysis and write DIR/report.html."""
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
