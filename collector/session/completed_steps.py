"""The steps that have been done in a trial, kept up to date cheaply."""

from typing import Any

import numpy as np

from biotrial.collector.session.schedule import ENROL, FIRST_ATTACK, MATED, NON_MATED, Step
from biotrial.collector.session.step_rows import STEP_ROW, StepRows, step_rows, tally_of
from biotrial.collector.session.workload import Tally, Workload
from biotrial.schema.matcher_keys import may_name_matchers
from biotrial.schema.matchers import presentations
from biotrial.schema.plan import Plan
from biotrial.schema.records import Ints, Mask, Records, Transactions, known
from biotrial.schema.store.blocks import last_id
from biotrial.schema.store.crew import subjects_after
from biotrial.schema.store.database import Database
from biotrial.schema.store.live import change_marks, possibly_open
from biotrial.schema.store.loading import load_records, load_with_ids
from biotrial.schema.store.names import names_in
from biotrial.schema.store.plans import current_plan
from biotrial.schema.vocabulary import (
    UNKNOWN,
    Kind,
    Outcome,
)

UNSETTLED = 100  # of the latest transactions, which are likeliest to change and are read afresh
MOST_FOLLOWED = 20_000  # new transactions; past this, the sealed blocks are quicker to read
MOST_WATCHED = 200  # of the latest open transactions


class CompletedSteps:
    """Subjects are coded by their place in the crew, devices as in `devices`."""

    def __init__(self, database: Database, device: str | None = None) -> None:
        """`device` is one to schedule besides those in the log, if the plan names none."""
        self.database = database
        self._own = set() if device is None else {device}
        self._settled: tuple[object, ...] = ()
        self._last = 0
        self._followed: StepRows = np.empty(0, STEP_ROW)
        self._watched: list[int] = []
        self.refresh()

    def refresh(self) -> None:
        """Read what is new. A change to older records, which is rare, reloads them all."""
        database = self.database
        with database.reading():
            last = last_id(database, Transactions)
            if self._state() != self._settled or not 0 <= last - self._last <= MOST_FOLLOWED:
                self._reload(last)
            self.meet_subjects()
            if last - self._last > 2 * UNSETTLED:
                self._settle(last - UNSETTLED)
            self._recent = np.concatenate([self._followed, self._load(last)])
        self._unsaved: dict[str, list[tuple[Any, ...]]] = {}

    def _load(self, last: int) -> StepRows:
        if not (ids := range(self._last + 1, last + 1)):
            return np.empty(0, STEP_ROW)
        records = load_records(self.database, transaction_ids=ids)
        if may_name_matchers(records.names.factors):
            records = self._new_presentations(last)
        return self._rows_of(records)

    def _new_presentations(self, last: int) -> Records:
        """Without further matchers' judgements of the steps that were counted just before."""
        window = range(self._last + 1 - UNSETTLED, last + 1)
        records, ids = load_with_ids(self.database, transaction_ids=window)
        presentation = presentations(records)
        presentation = ids if presentation is None else presentation
        return records.keep_transactions(~np.isin(presentation, presentation[ids <= self._last]))

    def _settle(self, last: int) -> None:
        """Stop reading transactions up to `last` again, and watch for changes to them instead."""
        self._followed = np.concatenate([self._followed, self._load(last)])
        self._watch(last, [id_ for id_ in possibly_open(self.database, self._last) if id_ <= last])

    def _watch(self, last: int, ids: list[int]) -> None:
        self._last, self._watched = last, (ids + self._watched)[:MOST_WATCHED]
        self._settled = self._state()

    def _state(self) -> tuple[object, ...]:
        plan = current_plan(self.database)
        marks = change_marks(self.database, self._last, self._watched)
        return plan, () if plan.devices else self._logged_devices(), marks

    def _logged_devices(self) -> list[str]:
        return sorted(self._own.union(names_in(self.database, "devices").values()))

    def _scheduled_devices(self) -> list[str]:
        return list(self.plan.devices) or self._logged_devices() or [""]

    def _reload(self, last: int) -> None:
        self.plan: Plan = current_plan(self.database)
        self.devices = self._scheduled_devices()
        self.workload = Workload(self.plan, self.devices)
        self.subjects: list[str] = []
        self.codes: dict[str, int] = {}
        self._last_subject = 0
        self.meet_subjects()
        self._base = self._rows_of(load_records(self.database))
        # Sorted, so that one subject's rows are found without a pass over them all.
        self._base = self._base[np.argsort(self._base["subject"], kind="stable")]
        self._owners = np.ascontiguousarray(self._base["subject"])
        self._enrolments = self._base[self._base["enrolled"]]
        self._claims: dict[str, Ints] = {}  # those in `_base`, on the devices that were asked about
        self._followed, self._watched = np.empty(0, STEP_ROW), []
        self._watch(last, possibly_open(self.database))

    def meet_subjects(self) -> None:
        for found, name in subjects_after(self.database, self._last_subject):
            self.code(name)
            self._last_subject = found

    def code(self, subject: str) -> int:
        if subject not in self.codes:
            self.codes[subject] = len(self.subjects)
            self.subjects.append(subject)
        return self.codes[subject]

    def _rows_of(self, records: Records) -> StepRows:
        subjects = [self.code(name) for name in records.names.subjects]
        return step_rows(records, self.workload, subjects)[0]

    def note(self, key: str, step: Step, outcome: Outcome | None, started: int) -> None:
        """Count a transaction that may not be on disk yet, until the next `refresh`."""
        species, task = list(self.plan.schedule.attacks), MATED if step.is_mated else NON_MATED
        if step.kind == Kind.ENROL:
            task = ENROL
        elif step.attack in species:
            task = FIRST_ATTACK + species.index(step.attack)
        elif step.attack or step.kind.word != self.plan.schedule.kind:
            return
        claimed = self.code(step.claimed) if step.claimed else UNKNOWN
        enrolled = task == ENROL and outcome == Outcome.ACCEPT
        if (device := self.workload.device(step.device)) != UNKNOWN:
            what = (self.code(step.subject), claimed, device, task, step.visit)
            places = self.workload.counts_for(device, task, step.modality, step.instance)
            self._unsaved[key] = [(*what, place, enrolled, started) for place in places]

    def forget(self, key: str) -> None:
        self._unsaved.pop(key, None)

    def _new(self) -> StepRows:
        unsaved = np.array([row for rows in self._unsaved.values() for row in rows], STEP_ROW)
        return np.concatenate([self._recent, unsaved])

    def completed(self, subject: str | None = None) -> StepRows:
        """One subject's, or everybody's."""
        new = self._new()
        if subject is None:
            return np.concatenate([self._base, new])
        code = self.code(subject)
        start, end = self._owners.searchsorted(np.array([code, code + 1], np.int32))
        return np.concatenate([self._base[start:end], new[new["subject"] == code]])

    def tally(self, taken: StepRows, rows: Ints, length: int) -> Tally:
        return tally_of(self.workload, taken, rows, length)

    def references(self, device: str) -> Mask:
        """For each subject and characteristic, whether it is enrolled on this device."""
        found = np.zeros((len(self.subjects), self.workload.width), bool)
        for taken in (self._enrolments, self._new()):
            here = taken["enrolled"] & (taken["device"] == self.workload.device(device))
            found[taken["subject"][here], taken["characteristic"][here]] = True
        return found

    def enrolled(self, device: str) -> Mask:
        """For each subject, whether they have all the references that they need on this device."""
        return self.workload.suffices(self.references(device), self.workload.device(device))

    def claims(self, device: str) -> Ints:
        """For each subject, how often someone else has claimed to be them on this device."""
        if device not in self._claims:
            self._claims[device] = self._count_claims(self._base, device)
        claims, earlier = self._count_claims(self._new(), device), self._claims[device]
        claims[: len(earlier)] += earlier
        return claims

    def _count_claims(self, taken: StepRows, device: str) -> Ints:
        here = (taken["task"] == NON_MATED) & (taken["device"] == self.workload.device(device))
        return self.count(taken["claimed"][here & known(taken["claimed"])])

    def count(self, subjects: Ints) -> Ints:
        return np.bincount(subjects, minlength=len(self.subjects))
