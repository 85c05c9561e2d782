"""Progress against the plan, who still owes what, and the crew's make-up."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from biotrial.collector.session import schedule
from biotrial.collector.session.crew import Member, members
from biotrial.collector.session.progress import Progress
from biotrial.collector.session.schedule import ENROL
from biotrial.collector.session.unfinished import count_unfinished
from biotrial.schema.advice import Advice, Command
from biotrial.schema.errors import BiotrialError
from biotrial.schema.plan import Plan
from biotrial.schema.records import Ints
from biotrial.schema.store.database import Database
from biotrial.schema.store.live import erasures

NOT_RECORDED = "not recorded"
MOST_CELLS = 20_000_000  # subjects times devices times tasks


@dataclass(frozen=True)
class Work:
    """One task on one device. Enrolment is counted in people, and the rest in transactions."""

    device: str
    task: str
    done: int
    planned: int  # for the whole planned crew, less what failures to enrol have ruled out


@dataclass(frozen=True)
class Debt:
    subject: str
    visit: int  # the latest that they have begun; 0 if none
    owes: dict[str, dict[str, int]]  # by device and task, to the end of the trial


@dataclass(frozen=True, kw_only=True)
class Status:
    name: str | None
    scheduled: bool  # or else the plan has no [schedule], and the defaults apply
    visits: int
    subjects: int  # without those who refused consent
    planned_subjects: int | None
    complete: int
    not_started: int
    withdrawn: int
    no_consent: list[str]
    refused_consent: list[str]
    failed_to_enrol: dict[str, list[str]]  # by device
    open_transactions: int
    work: list[Work]
    owing: list[Debt]  # those who have begun come first
    make_up: dict[str, dict[str, int]]  # people at each level of each demographic


def status(database: Database) -> Status:
    with database.reading():
        progress, crew = Progress(database), members(database)
        withdrawn, _ = erasures(database)
        still_open = count_unfinished(database)
    plan, taken = progress.plan, progress.completed()
    if len(crew) * len(progress.devices) * len(schedule.each_visit(plan)) > MOST_CELLS:
        advice = Advice("; see ", Command("monitor"))
        raise BiotrialError("too many people and devices for a schedule", advice)
    done, enrolled = progress.tally(taken, taken["subject"], len(crew))
    begun = np.bincount(taken["subject"], minlength=len(crew)) > 0
    # People whom the log only names, as claimed or returned, are not part of the crew.
    active = np.array([m.consent is not False for m in crew], bool)
    active &= begun | np.array([m.recruited is not None for m in crew], bool)
    left = schedule.owed(plan, done, enrolled, plan.schedule.visits) * active[:, None, None]
    failed = schedule.failed_to_enrol(plan, done, enrolled) & plan.schedule.enrol
    latest = np.zeros(len(crew), np.int32)
    np.maximum.at(latest, taken["subject"], np.maximum(taken["visit"], 1))
    owing = np.flatnonzero(left.any(axis=(1, 2)))
    owing = owing[np.argsort(~begun[owing], kind="stable")]
    people = [crew[code] for code in np.flatnonzero(active)]
    return Status(
        name=plan.name,
        scheduled="schedule" in plan.model_fields_set,
        visits=plan.schedule.visits,
        subjects=len(people),
        planned_subjects=plan.schedule.subjects,
        complete=len(people) - len(owing),
        not_started=int((~begun[owing]).sum()),
        withdrawn=withdrawn,
        no_consent=[m.pseudonym for m in people if m.consent is None],
        refused_consent=[m.pseudonym for m in crew if m.consent is False],
        failed_to_enrol={
            name: [crew[code].pseudonym for code in np.flatnonzero(failed[:, device])]
            for device, name in enumerate(progress.devices)
            if failed[:, device].any()
        },
        open_transactions=still_open,
        work=_work(progress, done[active], left[active]),
        owing=[_debt(progress, code, int(latest[code]), left[code]) for code in owing.tolist()],
        make_up=_make_up(plan, people),
    )


def _work(progress: Progress, done: Ints, left: Ints) -> list[Work]:
    plan = progress.plan
    each = schedule.each_visit(plan) * plan.schedule.visits
    each[ENROL] = plan.schedule.enrol
    # Extra transactions by one person do not make up for another's.
    counted = np.minimum(done, each)
    counted[..., ENROL] = each[ENROL] - left[..., ENROL]
    to_recruit = max((plan.schedule.subjects or 0) - len(done), 0)
    planned = (counted + left).sum(axis=0) + to_recruit * each
    made = counted.sum(axis=0)
    return [
        Work(name, task, int(made[device, place]), int(planned[device, place]))
        for device, name in enumerate(progress.devices)
        for place, task in enumerate(schedule.task_names(plan))
        if each[place]
    ]


def _debt(progress: Progress, code: int, visit: int, left: Ints) -> Debt:
    tasks = schedule.task_names(progress.plan)
    owes = {
        device: {task: count for task, count in zip(tasks, counts, strict=True) if count}
        for device, counts in zip(progress.devices, left.tolist(), strict=True)
        if any(counts)
    }
    return Debt(progress.subjects[code], visit, owes)


def _make_up(plan: Plan, crew: list[Member]) -> dict[str, dict[str, int]]:
    """The plan's levels come first, even those that nobody has."""
    make_up = {}
    for trait in dict.fromkeys([*plan.demographics, *(t for m in crew for t in m.demographics)]):
        counts = Counter(member.demographics.get(trait, NOT_RECORDED) for member in crew)
        others = sorted(counts, key=lambda level: (level == NOT_RECORDED, level))
        make_up[trait] = {k: counts[k] for k in (*plan.demographics.get(trait, ()), *others)}
    return make_up
