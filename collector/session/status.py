"""Progress against the plan, who still owes what, and the crew's make-up."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from biotrial.collector.session import schedule
from biotrial.collector.session.crew import Member, members
from biotrial.collector.session.progress import Progress
from biotrial.collector.session.unfinished import count_unfinished
from biotrial.collector.session.work_sums import Work, WorkSums, tallies
from biotrial.schema.advice import Advice, Command
from biotrial.schema.errors import BiotrialError
from biotrial.schema.plan import Plan
from biotrial.schema.store.database import Database
from biotrial.schema.store.live import erasures
from biotrial.schema.store.plans import current_plan

NOT_RECORDED = "not recorded"
MOST_CELLS = 20_000_000  # subjects times devices times characteristics times tasks


@dataclass(frozen=True)
class Debt:
    subject: str
    visit: int  # the latest that they have begun; 0 if none
    owes: dict[str, dict[str, int]]  # to the end of the trial, by device and task: "mated (left)"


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
    failed_instances: dict[str, dict[str, list[str]]]  # by device, and instance or modality
    open_transactions: int
    work: list[Work]
    owing: list[Debt]  # those who have begun come first
    make_up: dict[str, dict[str, int]]  # people at each level of each demographic


def status(database: Database) -> Status:
    with database.reading():
        progress, crew = Progress(database), members(database)
        withdrawn, _ = erasures(database)
        still_open = count_unfinished(database)
    plan, taken, workload = progress.plan, progress.completed(), progress.workload
    begun = np.bincount(taken["subject"], minlength=len(crew)) > 0
    # People whom the log only names, as claimed or returned, are not part of the crew.
    enlisted = begun | np.array([m.recruited is not None for m in crew], bool)
    active = enlisted & np.array([m.consent is not False for m in crew], bool)
    if enlisted.sum() * workload.listed.size * len(workload.each_visit) > MOST_CELLS:
        advice = Advice("; see ", Command("monitor"))
        raise BiotrialError("there are too many people and devices to follow a schedule", advice)
    latest = np.zeros(len(crew), np.int32)
    np.maximum.at(latest, taken["subject"], np.maximum(taken["visit"], 1))
    sums = WorkSums(progress)
    for codes, tally in tallies(progress, taken, np.flatnonzero(enlisted)):
        sums.add(codes, tally, active[codes])
    owing = sorted(sums.owes, key=lambda code: not begun[code])
    people = [crew[code] for code in np.flatnonzero(active)]
    return Status(
        name=plan.name,
        scheduled="schedule" in plan.model_fields_set,
        visits=plan.schedule.visits,
        subjects=len(people),
        planned_subjects=plan.schedule.subjects,
        complete=len(people) - len(owing),
        not_started=sum(not begun[code] for code in owing),
        withdrawn=withdrawn,
        no_consent=[m.pseudonym for m in people if m.consent is None],
        refused_consent=[m.pseudonym for m in crew if m.consent is False],
        failed_to_enrol={progress.devices[at]: own for at, own in sorted(sums.failed.items())},
        failed_instances=sums.failed_instances(),
        open_transactions=still_open,
        work=sums.work(max((plan.schedule.subjects or 0) - len(people), 0)),
        owing=[Debt(crew[code].pseudonym, int(latest[code]), sums.owes[code]) for code in owing],
        make_up=_make_up(plan, people),
    )


def enrolments(database: Database) -> dict[str, dict[str, list[str]]] | None:
    """What each person has enrolled, by device. None unless the plan has several to enrol."""
    with database.reading():
        plan = current_plan(database)
        if all(len(plan.characteristics(device)) < 2 for device in plan.devices or [""]):
            return None
        progress = Progress(database)
    found: dict[str, dict[str, list[str]]] = {name: {} for name in progress.subjects}
    for device, listed in zip(progress.devices, progress.workload.characteristics, strict=True):
        names = [schedule.characteristic_name(*each) or "enrolled" for each in listed]
        for code, place in np.argwhere(progress.references(device)).tolist():
            found[progress.subjects[code]].setdefault(device, []).append(names[place])
    return found


def _make_up(plan: Plan, crew: list[Member]) -> dict[str, dict[str, int]]:
    """The plan's levels come first, even those that nobody has."""
    make_up = {}
    for trait in dict.fromkeys([*plan.demographics, *(t for m in crew for t in m.demographics)]):
        counts = Counter(member.demographics.get(trait, NOT_RECORDED) for member in crew)
        others = sorted(counts, key=lambda level: (level == NOT_RECORDED, level))
        make_up[trait] = {k: counts[k] for k in (*plan.demographics.get(trait, ()), *others)}
    return make_up
