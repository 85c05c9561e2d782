"""The record of imports, and the withdrawal of one that was a mistake."""

from dataclasses import dataclass
from datetime import datetime

from biotrial.collector.privacy import removal
from biotrial.schema.clock import now, to_datetime
from biotrial.schema.errors import BiotrialError
from biotrial.schema.store import provenance
from biotrial.schema.store.database import Database
from biotrial.schema.vocabulary import Caveat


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


@dataclass(frozen=True)
class Withdrawn:
    removed: int  # attempts
    kept: int  # attempts that another import brought too, or that were logged live
    corrections: int  # of the removed attempts, which went with them


def list_imports(database: Database) -> list[ImportRecord]:
    rows = database.execute(
        "SELECT id, name, format, digest, imported, added, "
        "(SELECT count(*) FROM skipped_rows WHERE source_id = sources.id), "
        "withdrawn, withdrawn_by, withdrawn_why FROM sources ORDER BY id"
    )
    return [
        ImportRecord(
            n, name, form, digest, to_datetime(at), added, bad, gone and to_datetime(gone), *by
        )
        for n, name, form, digest, at, added, bad, gone, *by in rows
    ]


def find_import(database: Database, number: int) -> ImportRecord:
    for record in list_imports(database):
        if record.number == number:
            return record
    raise BiotrialError(f"there is no import {number}; `biotrial imports` lists them")


def skipped_rows(database: Database, number: int) -> list[tuple[str, str | None]]:
    """What was wrong with each row that an import set aside, and the row."""
    find_import(database, number)
    query = "SELECT problem, text FROM skipped_rows WHERE source_id = ? ORDER BY id"
    return database.execute(query, (number,)).fetchall()


def withdraw_import(database: Database, number: int, *, who: str, why: str) -> Withdrawn:
    """Remove the attempts that only this import brought. Call within `rewriting`."""
    if find_import(database, number).withdrawn:
        raise BiotrialError(f"import {number} is withdrawn already")
    for table in ("repeats", "skipped_rows"):
        database.execute(f"DELETE FROM {table} WHERE source_id = ?", (number,))
    # A live log, or else the earliest other import that holds an attempt, takes it over.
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
    removed, corrections = _remove_attempts(database, number)
    database.execute(
        "UPDATE sources SET withdrawn = ?, withdrawn_by = ?, withdrawn_why = ?, "
        "opening = NULL, series = NULL, series_sample = NULL WHERE id = ?",
        (now(), who, why, number),
    )
    # A wrong mapping may have put real names in any of these.
    database.execute(
        "DELETE FROM devices WHERE id NOT IN (SELECT device_id FROM transactions "
        "UNION SELECT coalesce(device_id, 0) FROM diary UNION SELECT device_id FROM alerts)"
    )
    removal.drop_unnamed(
        database, "coalesce(recruited, consent, consent_date, demographics) IS NULL"
    )
    removal.drop_unused(database)
    return Withdrawn(removed, kept, corrections)


def _remove_attempts(database: Database, number: int) -> tuple[int, int]:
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
    execute(f"DELETE FROM transactions WHERE id IN ({emptied})")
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
    provenance.forget_deleted(database)
    return removed, corrections
