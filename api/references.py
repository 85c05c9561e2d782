"""Removes a trial's references, such as fingerprints, from the devices that it drives."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

from biotrial.collector.drivers.driven_device import DrivenDevice
from biotrial.collector.drivers.interface import DeviceFault
from biotrial.collector.drivers.references import receipts
from biotrial.collector.privacy.redaction import withdrawn_among
from biotrial.collector.session.progress import Progress
from biotrial.collector.trials.access import read_trial
from biotrial.schema.advice import Advice, Command, Part
from biotrial.schema.errors import BiotrialError, BiotrialWarning, quote
from biotrial.schema.store.database import Database
from biotrial.schema.store.plans import current_plan
from biotrial.schema.store.removal import everyone

MOST_NAMED = 5


@dataclass
class RemovedReferences:
    references: int = 0  # one for each finger or other instance
    absent: list[str] = field(default_factory=list)  # people who enrolled, with none held here
    problems: list[str] = field(default_factory=list)  # why some may still be on a device


class _Holdings:
    """Whose references the trial's devices may hold."""

    def __init__(self, database: Database) -> None:
        trial, uid = database.path.resolve(), database.trial_uid()
        planned = {
            name: each for name, each in current_plan(database).devices.items() if each.driver
        }
        kept = receipts(uid)
        # The plan may have dropped a device since, or changed its driver.
        options = {(each.device, each.driver): each.options for each in kept}
        options |= {
            (name, each.driver or ""): each.driver_options for name, each in planned.items()
        }
        self.devices = [DrivenDevice(trial, uid, *names, own) for names, own in options.items()]
        self.enrolled_by_this_file = {each.subject for each in kept if each.trial == str(trial)}
        self.named = everyone(database) if self.devices else set()
        self.people = self.named | {each.subject for each in kept}
        self._noted = {(each.device, each.subject) for each in kept}
        self.enrolled: set[tuple[str, str]] = set()  # device and subject
        if planned:
            progress = Progress(database)
            for device in planned:
                held = progress.references(device).sum(axis=1).tolist()
                self.enrolled |= {(device, name) for name in compress(progress.subjects, held)}

    def remove(self, subjects: Collection[str], removed: RemovedReferences) -> None:
        absent = set()
        for device in self.devices:
            left = sorted(subjects, reverse=True)
            try:
                while left:
                    count = device.remove(left[-1])
                    removed.references += count
                    if count or (device.name, left[-1]) not in self.enrolled:
                        device.receipt(left[-1]).drop()
                    else:
                        absent.add(left[-1])
                    left.pop()
            except DeviceFault as fault:  # it is not waited for again with each of the rest
                likely = self._noted | self.enrolled
                names = [name for name in left if (device.name, name) in likely]
                whose = f" of {_some(names)}" if names else ""
                removed.problems.append(
                    f"{quote(device.name)} may still hold references{whose}: {fault.message}"
                )
        removed.absent = sorted(absent)
        if absent:
            _warn(
                f"No device here holds references of {_some(absent)}. Unless they were removed "
                "before, run this on the machine that enrolled them, with its own database and "
                "reader."
            )


def remove_references(trial: Path | str, *subjects: str) -> RemovedReferences:
    """Delete these people's references, or everyone's, from the devices at this machine.

    The trial's records do not change. It warns of people whose references are not here.
    """
    with read_trial(trial) as database, database.reading():
        holdings = _Holdings(database)
        if not holdings.devices:
            raise BiotrialError(f"no device of {trial} has a driver, so none holds its references")
        for name in sorted({*subjects} - holdings.people - _withdrawn(database, subjects)):
            raise BiotrialError(f"{trial} has no subject {quote(name)}, so nothing was removed")
    holdings.remove({*subjects} or holdings.people, removed := RemovedReferences())
    return removed


@contextmanager
def removing_references(
    database: Database, names: Sequence[str] = ()
) -> Iterator[RemovedReferences]:
    """After the block's commit, remove the references of those who left the trial, or warn.

    `names` are those being erased, whom the trial may not know. The result is filled in at the end.
    """
    with database.reading():
        holdings, removed = _Holdings(database), RemovedReferences()
    yield removed
    if not holdings.devices:
        return
    with database.reading():
        withdrawn = _withdrawn(database, [*holdings.people, *names])
        retired = holdings.named - everyone(database) - withdrawn
    # Retention on a copy, as for sharing it, must not end the trial that goes on in the original.
    own = retired & holdings.enrolled_by_this_file
    holdings.remove(withdrawn | own, removed)
    for problem in removed.problems:
        again = Command("remove-references", "TRIAL --subject ID")
        _warn(problem, Advice(". Once that is mended, run ", again), ".")
    if others := {name for _, name in holdings.enrolled} & (retired - own):
        _warn(
            f"Any references of {_some(others)} stay on their devices, as this file did not enrol "
            "them here. Run this on the file and the machine that did."
        )


def _withdrawn(database: Database, names: Sequence[str]) -> set[str]:
    return {names[place] for place in withdrawn_among(database, names)}


def _some(names: Collection[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(map(quote, sorted(names)[:MOST_NAMED])) + f" and {more:,} more" * (more > 0)


def _warn(*parts: Part) -> None:
    warnings.warn(BiotrialWarning(*parts), stacklevel=2)
