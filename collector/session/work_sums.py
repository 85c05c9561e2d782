"""What a crew has done and still owes, by device and by person."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from biotrial.collector.session import schedule
from biotrial.collector.session.progress import Progress
from biotrial.collector.session.schedule import ENROL
from biotrial.collector.session.step_rows import StepRows
from biotrial.collector.session.workload import Tally
from biotrial.schema.records import Ints, Mask

CELLS_AT_ONCE = 100_000

Cell = tuple[int, int]  # a characteristic and a task


@dataclass(frozen=True)
class Work:
    """One task on one device. Enrolment is counted in people, and the rest in transactions."""

    device: str
    task: str
    done: int
    planned: int  # for the whole planned crew, less what failures to enrol have ruled out
    modality: str | None = None  # where the task is owed for each by itself
    instance: str | None = None

    @property
    def title(self) -> str:
        presented = schedule.characteristic_name(self.modality, self.instance)
        return f"{self.task} ({presented})" if presented else self.task


def tallies(progress: Progress, taken: StepRows, people: Ints) -> Iterator[tuple[Ints, Tally]]:
    """Of some people at a time, whose cells fit the processor's cache. They have all of `taken`."""
    workload = progress.workload
    step = max(CELLS_AT_ONCE // (workload.listed.size * len(workload.each_visit)), 1)
    taken = taken[np.argsort(taken["subject"], kind="stable")]
    rows = people.searchsorted(taken["subject"])
    for start in range(0, len(people), step):
        codes, own = people[start : start + step], slice(*rows.searchsorted([start, start + step]))
        yield codes, progress.tally(taken[own], rows[own] - start, len(codes))


class WorkSums:
    """What people have done and still owe, gathered some people at a time."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.workload = progress, progress.workload
        self.visits, self.tasks = progress.plan.schedule.visits, schedule.task_names(progress.plan)
        self.each = self.workload.in_full(self.workload.listed, self.visits)
        self.made, self.left = np.zeros((2, *self.each.shape), np.int64)
        self.owes: dict[int, dict[str, dict[str, int]]] = {}  # by person
        self.failed: dict[int, list[str]] = defaultdict(list)  # to enrol, by device
        self._lost: dict[tuple[int, int], list[str]] = defaultdict(list)  # and by characteristic
        # Devices whose tasks have the same titles are of one sort, known by its first device.
        firsts: dict[tuple[object, ...], int] = {}
        listed = zip(self.workload.characteristics, self.workload.by_instance.tolist(), strict=True)
        self._sorts = np.array(
            [firsts.setdefault((*own, apart), at) for at, (own, apart) in enumerate(listed)]
        )
        self._tasks = {device: self._tasks_of(device) for device in firsts.values()}
        self._names = np.array(progress.devices, object)

    def _tasks_of(self, device: int) -> dict[Cell, Work]:
        """In the order of the schedule, with nothing counted yet."""
        return {
            (place, task): Work("", words, 0, 0, modality or None, instance or None)
            for task, words in enumerate(self.tasks)
            for place, (modality, instance) in enumerate(self.workload.presented(device, task))
        }

    def add(self, codes: Ints, tally: Tally, active: Mask) -> None:
        workload, names = self.workload, self.progress.subjects
        usable, failed = workload.usable(tally), workload.failed(tally)
        for row, device in np.argwhere(failed).tolist():
            self.failed[device].append(names[codes[row]])
        for row, device, place in np.argwhere(workload.listed & ~usable).tolist():
            self._lost[device, place].append(names[codes[row]])
        left = workload.owed(tally, self.visits)
        still_asked = workload.in_full(usable, self.visits) * ~failed[..., None, None]
        # Extra transactions by one person do not make up for another's.
        counted = np.maximum(np.minimum(tally.done, self.each), still_asked - left)
        counted[..., ENROL] = self.each[..., ENROL] * (tally.enrolled | ~usable)
        self.made += counted[active].sum(axis=0)
        self.left += left[active].sum(axis=0)
        self._note_debts(codes[active], left[active])

    def _note_debts(self, codes: Ints, left: Ints) -> None:
        """A debt is worded once, however many people owe it on however many devices."""
        cells = left.reshape(-1, self.each[0].size)
        sorts = np.tile(self._sorts, len(codes))
        alike = sorts
        for column in cells.T:
            found = pa.array(alike * (column.max(initial=0) + 1) + column).dictionary_encode()
            alike = np.asarray(found.indices, np.int64)
        examples = np.zeros(alike.max(initial=-1) + 1, np.int64)
        examples[alike] = np.arange(len(alike))
        worded = np.array([self._worded(sorts[at], cells[at]) for at in examples], object)
        debts = worded[alike].reshape(left.shape[:2])
        owed = worded.astype(bool)[alike].reshape(debts.shape)
        for row in np.flatnonzero(owed.any(axis=1)).tolist():
            own = self._names[owed[row]].tolist(), debts[row, owed[row]].tolist()
            self.owes[int(codes[row])] = dict(zip(*own, strict=True))

    def _worded(self, sort: int, cells: Ints) -> dict[str, int]:
        left = cells.reshape(self.each.shape[1:])
        return {work.title: n for cell, work in self._tasks[sort].items() if (n := left.item(cell))}

    def work(self, to_recruit: int) -> list[Work]:
        made, each = self.made, self.each
        in_all = made + self.left + to_recruit * each
        return [
            Work(name, w.task, made.item(at, *cell), in_all.item(at, *cell), w.modality, w.instance)
            for at, name in enumerate(self.progress.devices)
            for cell, w in self._tasks[self._sorts[at]].items()
            if each.item(at, *cell)
        ]

    def failed_instances(self) -> dict[str, dict[str, list[str]]]:
        """Where a device enrols one thing only, its failure is the person's, and is told once."""
        found: dict[str, dict[str, list[str]]] = {}
        for (device, place), people in sorted(self._lost.items()):
            if len(listed := self.workload.characteristics[device]) > 1:
                name = schedule.characteristic_name(*listed[place])
                found.setdefault(self.progress.devices[device], {})[name] = people
        return found
