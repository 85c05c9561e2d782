"""Rewrites the text in a trial that names people, column by column."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from biotrial.schema.records import Ints
from biotrial.schema.spelling import FIELDS
from biotrial.schema.store import comparisons, rows
from biotrial.schema.store.corrector import TEXT_FIELDS
from biotrial.schema.store.database import Database
from biotrial.schema.store.maintenance import listed, text_columns
from biotrial.schema.store.names import id_of, names_in
from biotrial.schema.store.removal import NAMING
from biotrial.schema.vocabulary import STAND_IN

Change = Callable[[Sequence[str | None]], dict[int, str]]  # gives the new texts, by their place


class Rewriter(Protocol):
    """A change for each kind of text."""

    def names(self, texts: Sequence[str | None]) -> dict[int, str]: ...
    def keys(self, texts: Sequence[str | None]) -> dict[int, str]: ...
    def labels(self, texts: Sequence[str | None]) -> dict[int, str]: ...
    def prose(self, texts: Sequence[str | None]) -> dict[int, str]: ...
    def factors(self, texts: Sequence[str | None]) -> dict[int, str]: ...
    def plans(self, texts: Sequence[str | None]) -> dict[int, str]: ...


BATCH = 200_000
BAD_ROWS = (("skipped_rows", "text"), ("skipped_rows", "problem"))
# Every other column of text is swept, so that one added later is not forgotten.
_NAME_NOBODY = {"uid", "digest", "folded", "action", "of_table", "format", "series", "consent_date"}
_NAME_NOBODY |= {"file_uid", "logged_in", "timezone", "measure", "against", "ending", "hub"}
_NAME_NOBODY |= {"code", "search", "covered_by", "profile", "reopens", "reach", "cause", "token"}
_SWEPT_APART = {("subjects", "name"), ("corrections", "value"), ("policies", "name"), *BAD_ROWS}
_DERIVED = ("planned_devices",)  # from the plan's settings, which stay as they are
_PROSE = {"text", "why", "problem", "withdrawn_why"}
_LABELS = {("labels", "name"), ("sources", "name"), ("sources", "withdrawn_by")}
_LEVELS = {("factors", "name"), ("subjects", "demographics")}
_OF_OLD = "transaction_id IN old"
_OLD_CANDIDATES = f"attempt_id IN (SELECT id FROM attempts WHERE {_OF_OLD})"
_SHARED_TEXT = (
    ("attempts", "factors_id", "factors", _OF_OLD),
    ("attempts", "reason_id", "labels", _OF_OLD),
    ("transactions", "attack_id", "labels", "id IN old"),
    ("transactions", "score_scale_id", "labels", "id IN old"),
)


def swept_columns(database: Database) -> list[tuple[str, str]]:
    return [
        (table, column)
        for table, column in text_columns(database)
        if column not in _NAME_NOBODY
        and (table, column) not in _SWEPT_APART
        and table not in _DERIVED
    ]


def sweep(
    database: Database, rewriter: Rewriter, table: str, column: str, where: str = "1 = 1"
) -> None:
    change: Change = rewriter.names
    if (table, column) in _LEVELS:
        change = rewriter.factors
    elif (table, column) == ("plans", "text"):
        change = rewriter.plans
    elif column == "key":
        change = rewriter.keys
    elif column in _PROSE:
        change = rewriter.prose
    elif (table, column) in _LABELS or column == "who":
        change = rewriter.labels
    _rewrite(database, table, column, where, change)


def _rewrite(database: Database, table: str, column: str, where: str, change: Change) -> None:
    where = f"{column} IS NOT NULL AND ({where})"
    query = f"SELECT id, {column} FROM {table} WHERE id > ? AND {where} ORDER BY id LIMIT {BATCH}"
    last = 0
    while found := database.execute(query, (last,)).fetchall():
        changes = change([text for _, text in found]).items()
        rows.update_column(database, table, column, {found[at][0]: text for at, text in changes})
        last = found[-1][0]


def sweep_amendments(
    database: Database,
    rewriter: Rewriter,
    rename: Callable[[str], str | None],
    where: str = "1 = 1",
) -> None:
    """`rename` gives what stands for a pseudonym as a subject, a claim or a candidate."""
    query = f"SELECT id, field, value FROM corrections WHERE {NAMING} AND ({where})"
    for id_, field, old in database.execute(f"{query} AND value IS NOT NULL").fetchall():
        if field == "candidates":
            entries = [(who and rename(who), score) for who, score in json.loads(old)]
            new: str | None = json.dumps(entries, ensure_ascii=False)
        else:
            new = rename(old)
        if new != old:
            rows.update(database, "corrections", id_, {"value": new})
    typed = ", ".join(f"'{field}'" for field in FIELDS if field not in TEXT_FIELDS)
    texts = f"field NOT IN ({typed}) AND ({where})"
    _rewrite(database, "corrections", "value", texts, rewriter.names)
    _rewrite(database, "corrections", "value", f"field = 'reason' AND ({where})", rewriter.labels)


def retire(
    database: Database,
    ids: Ints,
    new_keys: Sequence[str],
    stand_ins: Mapping[str, str],
    rewriter: Rewriter,
    horizon: int,
) -> Collection[int]:
    """Give transactions new keys, and their people stand-ins. Returns the ids of those people."""
    with listed(database, "old", ids):
        people = _rename(database, ids, new_keys, stand_ins)
        _sweep_old(database, rewriter, stand_ins, horizon)
    return people


def _rename(
    database: Database, ids: Ints, new_keys: Sequence[str], stand_ins: Mapping[str, str]
) -> set[int]:
    execute, many = database.execute, database.connection.executemany
    people = execute(
        f"""SELECT id, name, demographics FROM subjects WHERE id IN (
        SELECT subject_id FROM transactions WHERE id IN old
        UNION SELECT claimed_id FROM transactions WHERE id IN old
        UNION SELECT subject_id FROM candidates WHERE {_OLD_CANDIDATES}
        UNION SELECT s.id FROM corrections JOIN subjects s ON s.name = value
        WHERE field IN ('subject', 'claimed') AND {_OF_OLD})"""
    ).fetchall()
    # In the stand-ins' order, since the order of the rows would tell who came first.
    people = [(stand_ins[name], traits, id_) for id_, name, traits in people]
    people.sort(key=lambda person: person[0])
    many(
        "INSERT INTO subjects (name, demographics) VALUES (?, ?) ON CONFLICT (name) DO NOTHING",
        [person[:2] for person in people],
    )
    execute("CREATE TEMPORARY TABLE renamed (id INTEGER PRIMARY KEY, new INTEGER)")
    many(
        "INSERT INTO renamed SELECT ?, id FROM subjects WHERE name = ?",
        [(id_, name) for name, _, id_ in people],
    )
    subject, claimed = (
        f"{role} = (SELECT new FROM renamed WHERE id = {role})"
        for role in ("subject_id", "claimed_id")
    )
    many(
        f"UPDATE transactions SET key = ?, {subject}, {claimed} WHERE id = ?",
        zip(new_keys, ids.tolist(), strict=True),
    )
    execute(f"UPDATE candidates SET {subject} WHERE {_OLD_CANDIDATES}")
    comparisons.follow_stand_ins(database, ids, dict(execute("SELECT id, new FROM renamed")))
    execute("DROP TABLE renamed")
    return {id_ for *_, id_ in people}


def _sweep_old(
    database: Database, rewriter: Rewriter, stand_ins: Mapping[str, str], horizon: int
) -> None:
    """Text on old records must not say whose they were, even if that person still comes."""
    for table, column, of_names, old in _SHARED_TEXT:
        names = names_in(database, of_names)
        change = rewriter.factors if of_names == "factors" else rewriter.labels
        ids, texts = [*names], change([*names.values()])
        if new := {ids[at]: id_of(database, of_names, text) for at, text in texts.items()}:
            found = database.execute(f"SELECT id, {column} FROM {table} WHERE {old}")
            rows.update_column(database, table, column, {i: new[x] for i, x in found if x in new})
    sweep_amendments(database, rewriter, stand_ins.__getitem__, _OF_OLD)
    sweep(database, rewriter, "corrections", "why", _OF_OLD)
    sweep(database, rewriter, "diary", "text", f"{_OF_OLD} OR happened < {horizon:d}")
    sweep(database, rewriter, "acts", "why", f"recorded < {horizon:d}")
    sweep(database, rewriter, "subjects", "demographics", f"name LIKE '{STAND_IN}%'")
    early = f"imported < {horizon:d} OR id IN (SELECT source_id FROM attempts WHERE {_OF_OLD})"
    sweep(database, rewriter, "sources", "name", early)
    skipped = f"source_id IN (SELECT id FROM sources WHERE {early})"
    sweep(database, rewriter, "skipped_rows", "problem", skipped)
    # A bad row may name someone whom no good row does.
    database.execute(f"UPDATE skipped_rows SET text = NULL WHERE {skipped}")
