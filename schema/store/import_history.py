"""Lists a trial's imports, and withdraws one. It imports SQLModel, so import it late."""

from dataclasses import dataclass
from datetime import datetime

from sqlmodel import col, delete, func, select, union, update

from biotrial.schema.advice import Advice, Command
from biotrial.schema.clock import now, to_datetime
from biotrial.schema.errors import BiotrialError
from biotrial.schema.store import comparisons
from biotrial.schema.store.database import Database
from biotrial.schema.store.statements import run
from biotrial.schema.tables.audit import DiaryEntryRow
from biotrial.schema.tables.imports import ImportRow, RemarkRow, RepeatRow, SkippedRow
from biotrial.schema.tables.log import TransactionRow
from biotrial.schema.tables.operations import AlertRow
from biotrial.schema.tables.scans import ScanRow
from biotrial.schema.tables.trial import DeviceRow
from biotrial.schema.vocabulary import Caveat

_LISTED = ("id", "name", "format", "digest", "imported", "added")
_WITHDRAWAL = ("withdrawn", "withdrawn_by", "withdrawn_why")


@dataclass(frozen=True)
class ImportRecord:
    number: int
    name: str
    format: str
    sha256: str
    imported: datetime
    added: int  # attempts
    skipped: int  # bad rows
    withdrawn: datetime | None
    withdrawn_by: str | None
    withdrawn_why: str | None
    comparisons: int = 0  # offline scores


@dataclass(frozen=True)
class Withdrawn:
    removed: int  # attempts
    kept: int  # attempts that another import brought too, or that were logged live
    corrections: int  # of the removed attempts, which went with them
    comparisons: int = 0  # offline scores: its own, or those of the removed attempts
    scans: int = 0


def list_imports(database: Database) -> list[ImportRecord]:
    skipped = select(func.count()).where(SkippedRow.source_id == ImportRow.id).scalar_subquery()
    columns = [getattr(ImportRow, name) for name in (*_LISTED, *_WITHDRAWAL)]
    rows = run(database, select(skipped, *columns).order_by(col(ImportRow.id)))
    scores = comparisons.counts(database)
    return [
        ImportRecord(
            *(n, name, form, digest, to_datetime(at), added, bad),
            *(gone and to_datetime(gone), who, why, scores.get(n, 0)),
        )
        for bad, n, name, form, digest, at, added, gone, who, why in rows
    ]


def find_import(database: Database, number: int) -> ImportRecord:
    for record in list_imports(database):
        if record.number == number:
            return record
    listing = Command("imports", function="list_imports")
    raise BiotrialError(f"there is no import {number}", Advice("; ", listing, " lists them"))


def skipped_rows(database: Database, number: int) -> list[tuple[str, str | None]]:
    find_import(database, number)
    rows = select(SkippedRow.problem, SkippedRow.text).where(SkippedRow.source_id == number)
    return run(database, rows.order_by(col(SkippedRow.id))).fetchall()


def withdraw(database: Database, number: int, *, who: str, why: str) -> Withdrawn:
    """Remove the attempts that only this import brought, and the devices that are left idle."""
    if find_import(database, number).withdrawn:
        raise BiotrialError(f"import {number} is already withdrawn")
    for table in (RemarkRow, RepeatRow, SkippedRow):
        run(database, delete(table).filter_by(source_id=number))
    comparisons.withdraw(database, number)
    scans = run(database, delete(ScanRow).filter_by(source_id=number)).rowcount
    kept = _hand_over(database, number)
    emptied, removed, corrections = _remove_attempts(database, number)
    record = update(ImportRow).filter_by(id=number)
    run(database, record.values(withdrawn=now(), withdrawn_by=who, withdrawn_why=why))
    run(database, record.values(opening=None, series=None, series_sample=None))
    run(database, record.values(removed_transactions=emptied, removed_attempts=removed))
    users = (TransactionRow, DiaryEntryRow, AlertRow, ScanRow)
    in_use = union(*(select(func.coalesce(table.device_id, 0)) for table in users))
    run(database, delete(DeviceRow).where(col(DeviceRow.id).not_in(in_use)))
    return Withdrawn(removed, kept, corrections, scans=scans)


def _hand_over(database: Database, number: int) -> int:
    """A live log, or else the earliest other import that holds an attempt, takes it over."""
    runs = database.execute(
        "SELECT source_id, first_attempt, last_attempt FROM repeats ORDER BY source_id"
    ).fetchall()
    kept = 0
    for heir, first, last in runs:
        taken = database.execute(
            "UPDATE attempts SET source_id = ? WHERE id BETWEEN ? AND ? AND source_id = ?",
            (heir, first, last, number),
        ).rowcount
        database.execute("UPDATE sources SET added = added + ? WHERE id = ?", (taken, heir))
        kept += taken
    return kept


def _remove_attempts(database: Database, number: int) -> tuple[int, int, int]:
    """Returns how many transactions, attempts and corrections went."""
    execute = database.execute
    execute("CREATE TEMPORARY TABLE losing (id INTEGER PRIMARY KEY, last INTEGER)")
    execute(
        "INSERT INTO losing SELECT transaction_id, max(number) FROM attempts WHERE source_id = ? "
        "GROUP BY transaction_id",
        (number,),
    )
    execute(
        "DELETE FROM candidates WHERE attempt_id IN (SELECT id FROM attempts WHERE source_id = ?)",
        (number,),
    )
    removed = execute("DELETE FROM attempts WHERE source_id = ?", (number,)).rowcount
    corrections = execute(
        """DELETE FROM corrections WHERE transaction_id IN (SELECT id FROM losing) AND NOT EXISTS (
        SELECT 1 FROM attempts a WHERE a.transaction_id = corrections.transaction_id
        AND a.number = coalesce(corrections.attempt, a.number))"""
    ).rowcount
    emptied = """SELECT id FROM losing
        WHERE NOT EXISTS (SELECT 1 FROM attempts WHERE transaction_id = losing.id)"""
    execute(f"UPDATE diary SET transaction_id = NULL WHERE transaction_id IN ({emptied})")
    transactions = execute(f"DELETE FROM transactions WHERE id IN ({emptied})").rowcount
    # What is left of a transaction split over two files has lost attempts, and maybe its end.
    execute(
        f"UPDATE transactions SET caveats = caveats | {Caveat.UNFINISHED:d} "
        "WHERE id IN (SELECT id FROM losing)"
    )
    execute(
        """UPDATE transactions SET outcome = NULL, ended = NULL WHERE id IN (SELECT id FROM losing
        WHERE last > (SELECT max(number) FROM attempts WHERE transaction_id = losing.id))"""
    )
    execute("DROP TABLE losing")
    return transactions, removed, corrections
