"""What a trial knows about its records beside the records, which a report must own up to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from biotrial.schema.heartbeats import Heartbeats
from biotrial.schema.plan import Plan
from biotrial.schema.records import Ints, Records
from biotrial.schema.remarks import ReadingNote


class StoredPlan(NamedTuple):
    recorded: int
    who: str | None
    why: str | None
    plan: Plan
    profile: str | None  # as it then read, in JSON; format 1 kept only its name
    late: bool  # the trial held records by then, whatever its clock said


@dataclass(frozen=True)
class Removed:
    transactions: int = 0
    attempts: int = 0
    complete: bool = True  # or else more may have gone, uncounted by an earlier version


@dataclass(frozen=True, kw_only=True)
class Removals:
    erased: Removed = Removed()  # with those that were kept out afterwards
    deleted: Removed = Removed()  # by retention
    deleted_elsewhere: Removed = Removed()  # in trials that were merged into this one
    withdrawn: Removed = Removed()  # with their imports


class CorrectionAct(NamedTuple):
    recorded: int
    who: str
    why: str
    transaction_id: int
    attempt: int | None
    action: str
    field: str | None
    value: str | None
    uid: str


class DiaryLine(NamedTuple):
    happened: int
    who: str
    device: str | None
    transaction: str | None
    text: str
    recorded: int
    uid: str


@dataclass(frozen=True, kw_only=True)
class AuditRecords:
    """The part that only a report needs."""

    corrections: Sequence[CorrectionAct] = ()  # oldest first
    # The corrected transactions with their ids: as logged, as amended, and after exclusions.
    versions: Sequence[tuple[Records, Ints]] = ()
    diary: Sequence[DiaryLine] = ()
    people: Sequence[str] = ()  # every pseudonym, of excluded records and the crew too
    clock_offsets: Mapping[str, Sequence[float]] = field(default_factory=dict)
    refusers: Sequence[str] = ()
    crew: Sequence[str] = ()


class SiteHistory(NamedTuple):
    """What an operational report needs beside the records."""

    acts: Sequence[Mapping[str, Any]]  # see `Act.of`
    heartbeats: Sequence[Heartbeats]
    diary: Sequence[tuple[int, str | None, str]]  # the time, device and text of each entry


@dataclass(frozen=True, kw_only=True)
class Trail:
    plan: Plan | None = None  # in force, without the time zone that the records may have lent it
    stored: bool = False  # the records come from a trial, and not from logs alone
    plans: Sequence[StoredPlan] = ()  # oldest first
    first_import: int | None = None
    began: int | None = None  # collection
    undated: bool = False  # some imported records do not say when they were made
    removals: Removals = Removals()
    notes: Sequence[ReadingNote] = ()
    audit_records: AuditRecords = AuditRecords()
    for_report: bool = True  # or else `audit_records` were not read
    # Of records from a hub, which has no trial to ask.
    history: SiteHistory | None = None
    sites: Sequence[str] = ()  # all the hub's
    site_of: Mapping[str, str] = field(default_factory=dict)  # each device's
    # How it was loaded, so that a report can state the same command.
    paths: Sequence[Path] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_selection: bool = False  # those conditions left some attempts out

    @property
    def is_of_a_period(self) -> bool:
        return any(note.code == "period" for note in self.notes)
