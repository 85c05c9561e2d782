"""Simulated trials and sites."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import cast

from biotrial.analysis.monitoring.sitetime import SiteClock, parse_length
from biotrial.analysis.percentages import percent as percent
from biotrial.collector.importing.importer import import_source
from biotrial.collector.ingest.writer import Stored, Writer
from biotrial.collector.simulation.fleet import Breakdown, FleetFault, FleetScenario
from biotrial.collector.simulation.lanes import OPENING
from biotrial.collector.simulation.model import RATING as RATING
from biotrial.collector.simulation.scenario import Scenario
from biotrial.collector.simulation.site import Fault, SiteScenario, Trouble
from biotrial.collector.trials.access import read_trial, storing
from biotrial.schema.advice import Advice, Option
from biotrial.schema.clock import now
from biotrial.schema.errors import UsageError, quote
from biotrial.schema.store import simulations
from biotrial.schema.store.plans import store_plan


def simulate(trial: Path | str, scenario: Scenario | None = None) -> Stored:
    """Create a trial of simulated people. `scenario.true_rates` gives what it should measure."""
    scenario = scenario or Scenario()
    with storing(trial, must_be_new=True) as database:
        store_plan(database, scenario.plan)
        stored = import_source(Writer(database), scenario.source()).stored
        simulations.recruit_everyone(database, OPENING)
        if scenario.offline:
            from biotrial.api.offline_simulation import simulate_comparisons  # with the analysis

            simulate_comparisons(database, scenario)
    return stored


def site_scenario(
    *,
    devices: int,
    terminals: int | None,
    days: int,
    per_day: int,
    faults: Sequence[str] | None,
    timezone: str,
    seed: int,
) -> SiteScenario | FleetScenario:
    """One hall of gates; or, with `terminals`, a fleet. Faults are written DEVICE:KIND:AGE."""
    clock = SiteClock.of(timezone)
    if terminals is None:
        troubles = [
            Fault(device=device, trouble=cast(Trouble, kind), start=start)
            for device, kind, start in _faults(faults or ["gate-1:acquisition:3d"], clock)
        ]
        zone = str(clock.zone)
        return SiteScenario(
            devices=devices, days=days, per_day=per_day, timezone=zone, faults=troubles, seed=seed
        )
    if timezone != "UTC":
        advice = Advice("; leave out ", Option("timezone"))
        raise UsageError("a fleet's branches have time zones of their own", advice)
    breakdowns = [
        FleetFault(
            devices=device,
            trouble=cast(Breakdown, kind),
            start=start,
            rate=0.09 if kind == "wear" else 0.2,
        )
        for device, kind, start in _faults(faults or [], clock)
    ]
    return FleetScenario(
        gates=devices, terminals=terminals, days=days, per_day=per_day, faults=breakdowns, seed=seed
    )


def _faults(texts: Sequence[str], clock: SiteClock) -> Iterator[tuple[str, str, datetime]]:
    """The scenario checks their devices and kinds."""
    for text in texts:
        if text.count(":") == 2:
            device, kind, age = text.split(":")
            yield device, kind, clock.moment(clock.earlier(now(), parse_length(age)))
        elif text != "none":
            raise UsageError(f"the fault {quote(text)} should be written like gate-2:rejections:2d")


def simulate_site(trial: Path | str, scenario: SiteScenario | FleetScenario) -> int:
    """Create a trial of a simulated site, and count its attempts."""
    with storing(trial, must_be_new=True) as database:
        store_plan(database, scenario.plan)
        return import_source(Writer(database), scenario.source()).stored.added


def holds_only_simulation(trial: Path) -> bool:
    with read_trial(trial) as database, database.reading():
        return simulations.is_all_simulated(database)
