"""Deletes records, and rewrites the text in a trial that names people."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from biotrial.collector.privacy.redaction import Redactor
from biotrial.schema.errors import BiotrialError
from biotrial.schema.plan import parse_plan
from biotrial.schema.records import Ints, Records
from biotrial.schema.store import provenance
from biotrial.schema.store.corrector import FIELDS, TEXT_FIELDS
from biotrial.schema.store.database import Database
from biotrial.schema.store.maintenance import listed, text_columns
from biotrial.schema.store.series import forget_people

Change = Callable[[Sequence[str | None]], dict[int, str]]

BATCH = 200_000
# Every other column of text is swept, so that one added later is not forgotten.
_NAME_NOBODY = {"uid", "digest", "folded", "action", "of_table", "format", "series", "consent_date"}
_NAME_NOBODY |= {"file_uid", "logged_in", "timezone", "measure", "against", "ending"}
_LEFT_TO_CALLERS = {("subjects", "name"), ("corrections", "value"), ("policies", "name")}
_LEFT_TO_CALLERS |= {("skipped_rows", "text"), ("skipped_rows", "problem")}
_PROSE = {"text", "why", "problem", "withdrawn_why"}
_LABELS = {("labels", "name"), ("sources", "name"), ("sources", "withdrawn_by")}
_LEVELS = {("factors", "name"), ("subjects", "demographics")}
_NAMING = "field IN ('subject', 'claimed', 'candidates')"
_IN_USE = {
    "factors": "SELECT factors_id FROM attempts WHERE factors_id IS NOT NULL",
    "labels": "SELECT reason_id FROM attempts WHERE reason_id IS NOT NULL "
    "UNION SELECT attack_id FROM transactions WHERE attack_id IS NOT NULL "
    "UNION SELECT score_scale_id FROM transactions WHERE score_scale_id IS NOT NULL",
}


def swept_columns(database: Database) -> list[tuple[str, str]]:
    return [
        (table, column)
        for table, column in text_columns(database)
        if column not in _NAME_NOBODY and (table, column) not in _LEFT_TO_CALLERS
    ]


def sweep(
    database: Database, redactor: Redactor, table: str, column: str, where: str = "1 = 1"
) -> None:
    change: Change = redactor.names
    if (table, column) in _LEVELS:
        change = redactor.factors
    elif (table, column) == ("plans", "text"):
        change = partial(_in_plans, redactor)
    elif column == "key":
        change = redactor.keys
    elif column in _PROSE:
        change = redactor.prose
    elif (table, column) in _LABELS or column == "who":
        change = redactor.labels
    rewrite(database, table, column, where, change)


def _in_plans(redactor: Redactor, plans: Sequence[str | None]) -> dict[int, str]:
    """A plan's comments and narrative are free text. Its settings stay as they are."""
    changes = {}
    for place in redactor.names(plans):
        lines = (plans[place] or "").splitlines(keepends=True)
        for number, line in redactor.names(lines).items():
            new = [*lines[:number], line, *lines[number + 1 :]]
            with suppress(BiotrialError):
                lines = new if _settings(new) == _settings(lines) else lines
        changes[place] = "".join(lines)
    return changes


def _settings(lines: list[str]) -> dict[str, object]:
    free = {"name": True, "narrative": True, "devices": {"__all__": {"description"}}}
    return parse_plan("".join(lines)).model_dump(exclude=free)  # type: ignore[arg-type]


def delete_transactions(database: Database, records: Records, ids: Ints) -> None:
    """With their corrections and notes. `records` are these same ones, as logged."""
    forget_people(database, records)
    with listed(database, "doomed", ids):
        database.execute(
            "DELETE FROM candidates WHERE attempt_id IN "
            "(SELECT id FROM attempts WHERE transaction_id IN doomed)"
        )
        for table in ("attempts", "corrections", "diary"):
            database.execute(f"DELETE FROM {table} WHERE transaction_id IN doomed")
        database.execute("DELETE FROM transactions WHERE id IN doomed")
    provenance.forget_deleted(database)


def rewrite(database: Database, table: str, column: str, where: str, change: Change) -> None:
    where = f"{column} IS NOT NULL AND ({where})"
    query = f"SELECT id, {column} FROM {table} WHERE id > ? AND {where} ORDER BY id LIMIT {BATCH}"
    last = 0
    while rows := database.execute(query, (last,)).fetchall():
        changes = change([text for _, text in rows])
        database.connection.executemany(
            f"UPDATE {table} SET {column} = ? WHERE id = ?",
            [(text, rows[place][0]) for place, text in changes.items()],
        )
        last = rows[-1][0]


def sweep_amendments(
    database: Database,
    redactor: Redactor,
    rename: Callable[[str], str | None],
    where: str = "1 = 1",
) -> None:
    """`rename` gives what stands for a pseudonym as a subject, a claim or a candidate."""
    query = f"SELECT id, field, value FROM corrections WHERE {_NAMING} AND ({where})"
    for id_, field, old in database.execute(f"{query} AND value IS NOT NULL").fetchall():
        if field == "candidates":
            listed = [(who and rename(who), score) for who, score in json.loads(old)]
            new: str | None = json.dumps(listed, ensure_ascii=False)
        else:
            new = rename(old)
        if new != old:
            database.execute("UPDATE corrections SET value = ? WHERE id = ?", (new, id_))
    typed = ", ".join(f"'{field}'" for field in FIELDS if field not in TEXT_FIELDS)
    texts = f"field NOT IN ({typed}) AND ({where})"
    rewrite(database, "corrections", "value", texts, redactor.names)
    rewrite(database, "corrections", "value", f"field = 'reason' AND ({where})", redactor.labels)


def drop_unused(database: Database) -> None:
    """Levels and reasons that no record has any more may be all that is left of someone."""
    for table, in_use in _IN_USE.items():
        database.execute(f"DELETE FROM {table} WHERE id NOT IN ({in_use})")


def drop_unnamed(database: Database, where: str) -> None:
    """Delete the subjects that meet `where`, if no record or amendment names them."""
    amended = _amended_names(database)
    unnamed = database.execute(
        f"""SELECT id, name FROM subjects WHERE ({where})
        AND id NOT IN (SELECT coalesce(subject_id, 0) FROM transactions)
        AND id NOT IN (SELECT coalesce(claimed_id, 0) FROM transactions)
        AND id NOT IN (SELECT coalesce(subject_id, 0) FROM candidates)"""
    ).fetchall()
    database.connection.executemany(
        "DELETE FROM subjects WHERE id = ?",
        [(id_,) for id_, name in unnamed if name not in amended],
    )


def subject_names(database: Database) -> dict[int, str]:
    """Everyone whom the log or the crew names, by id."""
    return dict(database.execute("SELECT id, name FROM subjects"))


def everyone(database: Database) -> set[str]:
    """Everyone whom the log, the crew or an amendment names."""
    return {*subject_names(database).values(), *_amended_names(database)}


def _amended_names(database: Database) -> set[str]:
    query = f"SELECT field, value FROM corrections WHERE {_NAMING} AND value <> ''"
    return {
        name
        for field, value in database.execute(query)
        for name in ([who for who, _ in json.loads(value)] if field == "candidates" else [value])
        if name
    }
