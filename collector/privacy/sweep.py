"""Rewrites the text in a trial that names people."""

import json
from collections.abc import Callable, Sequence

from biotrial.collector.privacy.mentions import Redactor
from biotrial.schema.corrections import FIELDS, TEXT_FIELDS
from biotrial.schema.database import Database
from biotrial.schema.upkeep import text_columns

Change = Callable[[Sequence[str | None]], dict[int, str]]

BATCH = 200_000
# Every other column of text is swept, so that one added later is not forgotten.
_NAME_NOBODY = {"uid", "digest", "folded", "action", "of_table", "format", "series", "consent_date"}
_LEFT_TO_CALLERS = {("subjects", "name"), ("corrections", "value"), ("policies", "name")}
_PROSE = {"text", "why", "problem", "withdrawn_why"}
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
    if (table, column) in _LEVELS:
        change: Change = redactor.factors
    else:
        change = redactor.prose if column in _PROSE and table != "plans" else redactor.names
    rewrite(database, table, column, where, change)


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
