"""The record of a trial's imports, and the withdrawal of one."""

from pathlib import Path

from biotrial.analysis.serialize import to_plain as to_plain
from biotrial.collector.audit.corrections import signature, stated
from biotrial.collector.importing import imports
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.advice import Option
from biotrial.schema.store import import_history
from biotrial.schema.store.import_history import ImportRecord, Withdrawn
from biotrial.schema.store.maintenance import leave_no_trace, rewriting


def list_imports(trial: Path | str) -> list[ImportRecord]:
    with read_trial(trial) as database, database.reading():
        return import_history.list_imports(database)


def skipped_rows(trial: Path | str, number: int) -> list[tuple[str, str | None]]:
    """What was wrong with each row that an import set aside, and the row."""
    with read_trial(trial) as database, database.reading():
        return import_history.skipped_rows(database, number)


def withdraw_import(
    trial: Path | str, number: int, *, why: str, who: str | None = None
) -> Withdrawn:
    """Remove the attempts that only this import brought. Its record stays."""
    who, why = signature(who), stated(why, Option("why"))
    with write_trial(trial) as database:
        if import_history.find_import(database, number).withdrawn:
            leave_no_trace(database)  # the first run may have been cut short
        with rewriting(database):
            withdrawn = imports.withdraw_import(database, number, who=who, why=why)
        leave_no_trace(database)
    return withdrawn
