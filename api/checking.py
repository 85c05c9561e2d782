"""The check of a trial: its file, then its records."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from biotrial.analysis.dataset.dataset import Dataset, prepare
from biotrial.analysis.findings import Example, Query, clock_findings, findings, found, strangers
from biotrial.analysis.findings import Finding as Finding
from biotrial.collector.ingest.contradictions import faults
from biotrial.collector.session.crew import is_crew_only
from biotrial.collector.session.departures import departures
from biotrial.collector.trials.access import read_trial
from biotrial.schema.advice import Advice, Command, Message
from biotrial.schema.clock import now
from biotrial.schema.errors import DatabaseError, plural
from biotrial.schema.store import facts
from biotrial.schema.store.blocks import stale_blocks
from biotrial.schema.store.crew import recruits, refusers
from biotrial.schema.store.database import DAMAGED, Database, is_database
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.maintenance import damage, unreadable_blocks
from biotrial.schema.store.plans import current_plan


@dataclass(frozen=True)
class Checked:
    passed: bool  # no damage and no contradiction
    findings: list[Finding]  # those that fail come first
    transactions: int = 0
    attempts: int = 0


def check(trial: Path | str) -> Checked:
    """Look for damage, contradictions and whatever else an assessor would query."""
    try:
        with read_trial(trial) as database, database.reading():
            if faults_found := damage(database):
                return _damaged(Message(f"{trial} ", DAMAGED), faults_found)
            dataset = prepare(load_records(database, keys=True), current_plan(database))
            queried = [
                *impossible(dataset),
                *findings(dataset, now(), refusers(database)),
                *_strangers(database, dataset),
                *against_the_plan(dataset),
                *_of_the_file(database, dataset),
            ]
            if facts.has_had_retention(database):  # enrolments may have lost their names
                queried = [finding for finding in queried if "enrolment" not in finding.code]
    except DatabaseError as error:
        if " is damaged" not in str(error) or not is_database(Path(trial)):
            raise
        return _damaged(error.message, [])
    queried.sort(key=lambda finding: not finding.fails)
    passed = not any(finding.fails for finding in queried)
    return Checked(passed, queried, len(dataset.transactions), len(dataset.attempts))


def _damaged(message: str, details: list[str]) -> Checked:
    return Checked(False, [Finding("damage", True, 1, message, [*map(Example, details)])])


def impossible(dataset: Dataset) -> Iterator[Finding]:
    """Rows that were each sound can still clash once joined, or amended on two laptops."""
    rows = dataset.transactions.take(dataset.attempts.transaction)
    for fault in faults(rows, dataset.attempts):
        if fault.column:
            message = f"breaking a rule of the log: {fault.message}"
            query = Query("impossible", dataset.runs.count(fault.rows) > 0, message, fails=True)
            yield from found(dataset, [query])


def _strangers(database: Database, dataset: Dataset) -> Iterator[Finding]:
    if is_crew_only(database, dataset.plan):
        yield from strangers(dataset, set(recruits(database)))


def against_the_plan(dataset: Dataset) -> Iterator[Finding]:
    departed, days = (
        departures(dataset.records, dataset.plan),
        dataset.plan.schedule.days_between_visits,
    )
    again = "enrolling someone who had already enrolled, or had no tries left"
    soon = f"beginning a visit too soon: the plan asks for {days:g} days between"
    queries = [
        Query("beyond-plan", departed.surplus, "repeating a step, or beyond what the plan asks"),
        Query("repeated-enrolment", departed.enrolled_again, again),
        Query("visit-too-soon", departed.too_soon, soon),
    ]
    yield from found(dataset, queries)


def _of_the_file(database: Database, dataset: Dataset) -> Iterator[Finding]:
    if skipped := dataset.records.ledger.skipped_rows:
        advice = Advice("; see ", Command("imports", function="list_imports"))
        message: str = Message(f"Imports set aside {plural(skipped, 'bad row')}", advice)
        yield Finding("skipped-rows", False, skipped, message)
    if blocks := unreadable_blocks(database):
        message = (
            "Part of the copy that speeds up analysis is damaged. No record is lost, but the "
            "disk may be failing"
        )
        yield Finding("bad-block", False, blocks, message)
    if blocks := stale_blocks(database):
        message = (
            "The derived copy differs from the rows, so figures may be wrong. To have it made "
            "again, run `DELETE FROM blocks` in any SQLite tool"
        )
        yield Finding("stale-block", True, blocks, message)
    yield from clock_findings(facts.clock_offsets(database))
