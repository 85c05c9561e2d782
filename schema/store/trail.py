"""Reads a trial's audit trail, and keeps the readers' remarks with their imports."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from biotrial.schema.records import Ints, Records, known
from biotrial.schema.remarks import SEARCH, Remark, reading_notes
from biotrial.schema.store import acts, crew, facts, heartbeats, removal
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.periods import diary_between
from biotrial.schema.store.plans import parsed
from biotrial.schema.trail import (
    AuditRecords,
    CorrectionAct,
    DiaryLine,
    Removals,
    Removed,
    SiteHistory,
    StoredPlan,
    Trail,
)
from biotrial.schema.vocabulary import Kind

_STANDING = "withdrawn IS NULL"
PLAN_COLUMNS = ("recorded", "who", "why", "text", "profile", "late")
PlanRow = tuple[int, str | None, str | None, str, str | None, bool]  # a `StoredPlan`, as text


def read_trail(database: Database) -> Trail:
    return Trail(
        plans=stored_plans(plan_rows(database)),
        first_import=database.value("SELECT min(imported) FROM sources WHERE added > 0"),
        removals=removals(database),
        notes=reading_notes(_remarks(database)),
    )


def plan_rows(database: Database) -> list[PlanRow]:
    query = f"SELECT {', '.join(PLAN_COLUMNS)} FROM plans ORDER BY recorded, uid DESC"
    rows: list[PlanRow] = database.execute(query).fetchall()
    return [(*row[:5], bool(row[5])) for row in rows]


def stored_plans(rows: Sequence[PlanRow]) -> list[StoredPlan]:
    return [StoredPlan(*row[:3], parsed(row[3]), *row[4:]) for row in rows]


def removals(database: Database) -> Removals:
    def tally(transactions: str, attempts: str, rows: str) -> Removed:
        sums = f"total({transactions}), total({attempts}), count(*) = count({attempts})"
        some, each, complete = database.execute(f"SELECT {sums} FROM {rows}").fetchone()
        return Removed(int(some), int(each), bool(complete))

    erased = tally("opens", "1", "erased_attempts")
    uncounted = database.value("SELECT 1 FROM withdrawals WHERE NOT counted")
    deleted = partial(tally, "transactions", "attempts")
    return Removals(
        erased=Removed(erased.transactions, erased.attempts, not uncounted),
        deleted=deleted("retentions WHERE deleted AND NOT merged"),
        deleted_elsewhere=deleted("retentions WHERE deleted AND merged"),
        withdrawn=tally(
            "removed_transactions", "removed_attempts", f"sources WHERE NOT {_STANDING}"
        ),
    )


def _remarks(database: Database) -> Iterator[Remark]:
    """A file that two laptops imported counts once."""
    rows = database.execute(
        f"""SELECT code, number, search, events FROM (
        SELECT DISTINCT digest, name, code, number, search, events
        FROM remarks JOIN sources s ON s.id = source_id WHERE {_STANDING}
        AND (covered_by = '' OR NOT EXISTS (SELECT 1 FROM sources
            WHERE {_STANDING} AND instr(covered_by, uid))))"""
    )
    return map(Remark._make, rows)


def add_remarks(database: Database, source_id: int, remarks: Iterable[Remark]) -> None:
    database.connection.executemany(
        "INSERT INTO remarks (source_id, code, number, search, events, covered_by) "
        "SELECT ?1, ?2, ?3, ?4, ?5, '' "
        "WHERE NOT EXISTS (SELECT 1 FROM remarks WHERE source_id = ?1 AND code = ?2 "
        "AND number = ?3 AND search IS ?4)",
        [(source_id, *remark) for remark in remarks],
    )


def copy_remarks(target: Database, source: Database, theirs: int, ours: int) -> None:
    query = "SELECT covered_by, code, number, search, events FROM remarks WHERE source_id = ?"
    for covered_by, *remark in source.execute(query, (theirs,)).fetchall():
        add_remarks(target, ours, [Remark(*remark)])
        target.connection.executemany(
            "UPDATE remarks SET covered_by = covered_by || ?1 || ' ' "
            "WHERE source_id = ?2 AND code = ?3 AND NOT instr(covered_by, ?1)",
            [(uid, ours, remark[0]) for uid in covered_by.split()],
        )


def drop_remarks(database: Database, source_id: int) -> None:
    database.execute("DELETE FROM remarks WHERE source_id = ?", (source_id,))


def cover_remarks(database: Database, source_id: int) -> None:
    """This import speaks for the earlier ones whose every attempt it holds too."""
    others = f"code <> '{SEARCH}' AND source_id <> ?1"
    if database.value(f"SELECT 1 FROM remarks WHERE {others}", (source_id,)):
        database.execute(
            f"""UPDATE remarks
            SET covered_by = covered_by || (SELECT uid || ' ' FROM sources WHERE id = ?1)
            WHERE {others} AND source_id < ?1 AND source_id IN (
            SELECT a.source_id FROM repeats r
            JOIN attempts a ON a.id BETWEEN first_attempt AND last_attempt
            WHERE r.source_id = ?1 GROUP BY a.source_id
            HAVING count(*) >= (SELECT added FROM sources WHERE id = a.source_id))""",
            (source_id,),
        )


def site_history(database: Database) -> SiteHistory:
    return SiteHistory(
        acts.recorded_by(database),
        heartbeats.begun_before(database),
        diary_between(database, 0, 2**62),
    )


def read_audit_records(database: Database) -> AuditRecords:
    corrections = _corrections(database)
    return AuditRecords(
        corrections=corrections,
        versions=_versions(database, corrections),
        diary=_diary(database),
        people=sorted(removal.everyone(database)),
        clock_offsets=facts.clock_offsets(database),
        refusers=crew.refusers(database),
        crew=crew.recruits(database) if crew.has_crew(database) else (),
    )


def _corrections(database: Database) -> list[CorrectionAct]:
    query = f"SELECT {', '.join(CorrectionAct._fields)} FROM corrections ORDER BY recorded, uid"
    return [*map(CorrectionAct._make, database.execute(query))]


def _versions(database: Database, done: Sequence[CorrectionAct]) -> list[tuple[Records, Ints]]:
    """See `AuditRecords`. The enrolments come too where the truth of a search rests on them."""
    if not (ids := sorted({act.transaction_id for act in done})):
        return []
    some = load_with_ids(database, "amended", ids)[0].transactions
    if np.any((some.kind == Kind.IDENTIFY.value) & known(some.subject)):
        found = database.execute("SELECT id FROM transactions WHERE kind = ?", (Kind.ENROL.value,))
        ids = sorted({*ids, *(id_ for (id_,) in found)})
    return [
        load_with_ids(database, "original", ids),
        load_with_ids(database, "amended", ids),
        load_with_ids(database, "corrected", ids),
    ]


def _diary(database: Database) -> list[DiaryLine]:
    rows = database.execute(
        """SELECT happened, who, nullif(d.name, ''), t.key, text, recorded, uid FROM diary
        LEFT JOIN transactions t ON t.id = transaction_id
        LEFT JOIN devices d ON d.id = coalesce(diary.device_id, t.device_id)
        ORDER BY happened, uid"""
    )
    return [*map(DiaryLine._make, rows)]
