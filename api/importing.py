"""Getting files and simulated trials into a database."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from biotrial.collector.audit.corrections import signature, stated
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.site_zone import in_site_zone
from biotrial.collector.importing import imports
from biotrial.collector.importing.from_path import PathPattern
from biotrial.collector.importing.importer import Imported, import_source
from biotrial.collector.importing.imports import ImportRecord, Withdrawn
from biotrial.collector.importing.sources import read_files
from biotrial.collector.ingest.writer import Stored, Writer
from biotrial.collector.trials.access import read_trial, storing, write_trial
from biotrial.schema.plan import Plan
from biotrial.schema.store.database import is_database
from biotrial.schema.store.maintenance import leave_no_trace, rewriting
from biotrial.schema.store.plans import current_plan, store_plan

if TYPE_CHECKING:
    from biotrial.collector.simulation.scenario import Scenario


def import_files(
    trial: Path | str,
    *files: Path | str,
    read: ReadOptions | None = None,
    skip_bad: bool = False,
    from_path: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> list[Imported]:
    """Store all the files or none. The trial is created if need be; repeats add nothing.

    `from_path` is a pattern such as "{site}/{device}.csv". `progress` is told how many bytes have
    been read.
    """
    plan = Plan()
    if is_database(Path(trial)):
        with write_trial(trial) as database:
            plan = current_plan(database)
    options, paths = in_site_zone(read, plan), [Path(file) for file in files]
    # Before the trial is held, since a pipe may be idle for hours.
    sources = read_files(paths, options, progress)
    if from_path:
        sources = PathPattern(from_path).applied_to_each(sources, paths)
    with storing(trial) as database:
        writer = Writer(database)
        return [
            import_source(writer, replace(source, timezone=options.timezone), skip_bad=skip_bad)
            for source in sources
        ]


def list_imports(trial: Path | str) -> list[ImportRecord]:
    with read_trial(trial) as database, database.reading():
        return imports.list_imports(database)


def skipped_rows(trial: Path | str, number: int) -> list[tuple[str, str | None]]:
    """What was wrong with each row that an import set aside, and the row."""
    with read_trial(trial) as database, database.reading():
        return imports.skipped_rows(database, number)


def withdraw_import(
    trial: Path | str, number: int, *, why: str, who: str | None = None
) -> Withdrawn:
    """Remove the attempts that only this import brought. Its record stays."""
    who, why = signature(who), stated(why, "--why")
    with write_trial(trial) as database:
        if imports.find_import(database, number).withdrawn:
            leave_no_trace(database)  # the first run may have been cut short
        with rewriting(database):
            withdrawn = imports.withdraw_import(database, number, who=who, why=why)
        leave_no_trace(database)
    return withdrawn


def simulate(trial: Path | str, scenario: "Scenario | None" = None) -> Stored:
    """Create a trial of simulated people. `scenario.true_rates` gives what it should measure."""
    from biotrial.collector.simulation.scenario import OPENING, Scenario, simulate

    scenario = scenario or Scenario()
    with storing(trial, must_be_new=True) as database:
        store_plan(database, scenario.plan)
        stored = import_source(Writer(database), simulate(scenario)).stored
        database.execute("UPDATE subjects SET recruited = ?, consent = 1", (OPENING,))
    return stored
