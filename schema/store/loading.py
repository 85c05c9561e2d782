"""Loads a trial's records as columns."""

import json
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from biotrial.schema.errors import DatabaseError
from biotrial.schema.records import (
    Attempts,
    Candidates,
    Ints,
    Ledger,
    Names,
    Records,
    Transactions,
    chunks,
    gathered,
    is_blank,
    recode,
    take,
)
from biotrial.schema.store.blocks import Rows, read_matching, read_table
from biotrial.schema.store.corrector import Corrector, place
from biotrial.schema.store.database import Database
from biotrial.schema.store.matchers import may_hold_matchers
from biotrial.schema.vocabulary import UNKNOWN

# How far corrections apply: fully, without the exclusions, or not at all.
Version = Literal["corrected", "amended", "original"]


def load_records(
    database: Database,
    *,
    keys: bool = False,
    transaction_ids: Sequence[int] | None = None,
    version: Version = "corrected",
    attempt_ids: bool = False,
) -> Records:
    """The whole trial, or only the transactions with these database ids, in order of id."""
    with database.reading():
        # Only their keys show which transactions are several matchers' copies of one.
        keys = keys or may_hold_matchers(database)
        rows = _read(database, transaction_ids, keys)
        return records_of(database, *rows, version=version, attempt_ids=attempt_ids)


def load_with_ids(
    database: Database,
    version: Version = "corrected",
    transaction_ids: Sequence[int] | None = None,
    *,
    acts: int | None = None,
) -> tuple[Records, Ints]:
    """The records with their keys, and the database id of each transaction.

    With `acts`, each transaction is as its first so many corrections left it.
    """
    with database.reading():
        rows = _read(database, transaction_ids, True)
        return records_with_ids(database, *rows, version=version, acts=acts)


def records_with_ids(
    database: Database, rows: Rows, attempts: Rows, candidates: Rows, **options: Any
) -> tuple[Records, Ints]:
    """As `records_of`, from transactions that have their keys."""
    # The ids ride with the keys, so that they lose the same rows.
    rows["key"] = pa.StructArray.from_arrays([rows["key"], rows["id"].copy()], ["key", "id"])
    records = records_of(database, rows, attempts, candidates, **options)
    keys, ids = records.keys.flatten()
    return records.with_keys(keys), ids.to_numpy()


def _read(database: Database, ids: Sequence[int] | None, keys: bool) -> tuple[Rows, Rows, Rows]:
    if ids is None:
        transactions = read_table(database, Transactions, keys=keys)
        return transactions, read_table(database, Attempts), read_table(database, Candidates)
    attempts = read_matching(database, Attempts, ids)
    candidates = read_matching(database, Candidates, attempts["id"].tolist())
    return read_matching(database, Transactions, ids), attempts, candidates


def records_of(
    database: Database,
    transactions: Rows,
    attempts: Rows,
    candidates: Rows,
    *,
    version: Version = "corrected",
    acts: int | None = None,
    attempt_ids: bool = False,
    crew: bool = True,
) -> Records:
    """Records from rows of the three tables, which it uses up.

    Without `crew`, they lack the demographics and the counts that take a pass over all subjects.
    """
    corrector = Corrector(database, transactions, attempts, candidates, acts)
    ledger = Ledger() if version == "original" else corrector.apply(exclude=version == "corrected")
    transaction_ids = transactions.pop("id")
    _link(database, attempts, "transaction", "number", transaction_ids)
    _link(database, candidates, "attempt", "rank", attempts["id"])
    attempts["id"] = attempts["id"] if attempt_ids else None
    del candidates["id"]
    parts = ((Transactions, transactions), (Attempts, attempts), (Candidates, candidates))
    names = {}
    for table in (field.name for field in fields(Names)):
        columns = [
            (rows, column)
            for kind, rows in parts
            for column, refers_to in kind.coded().items()
            if refers_to == table
        ]
        names[table] = _name(database, table, columns, corrector.new_names[table])
    records = Records(
        Transactions(**transactions),
        Attempts(**attempts),
        Candidates(**candidates),
        Names(**names),
        _demographics(database) if crew else {},
        _with_set_aside(database, ledger) if crew else ledger,
    )
    owners = records.attempts.transaction
    if np.count_nonzero(owners[1:] != owners[:-1]) + bool(len(owners)) < len(transaction_ids):
        # Another program has deleted all the attempts of some transaction.
        records, _ = records.take_attempts(np.arange(len(owners)))
    return records


def _link(database: Database, rows: Rows, parent: str, within: str, parent_ids: Ints) -> None:
    """Replace the parents' ids by their row numbers, and put the rows in order."""
    if not len(rows[parent]):
        return
    first = min(rows[parent].min(), parent_ids.min(initial=2**31 - 1))
    places = max(rows[parent].max(), parent_ids.max(initial=0)) - first + 1
    owners = rows[parent] - first
    if places > len(parent_ids) or (parent_ids[1:] < parent_ids[:-1]).any():
        row_of = np.full(places, UNKNOWN, np.int32)
        row_of[parent_ids - first] = np.arange(len(parent_ids), dtype=np.int32)
        owners = gathered(row_of, owners)
    rows[parent], numbers = owners, rows[within]
    if owners.min() == UNKNOWN:
        raise DatabaseError(f"{database.path} is damaged: a record has lost its {parent}")
    later = (owners[1:] == owners[:-1]) & (numbers[1:] < numbers[:-1])
    if later.any() or (owners[1:] < owners[:-1]).any():
        order = np.argsort(place(owners, numbers), kind="stable")
        for name, column in rows.items():
            rows[name] = take(column, order)


def _name(
    database: Database, table: str, columns: list[tuple[Rows, str]], new: dict[str, int]
) -> list[str]:
    """The sorted names that these columns use. Their ids become places in that list."""
    stated = [rows[column] for rows, column in columns if not is_blank(rows[column])]
    used = np.zeros(max((own.max(initial=0) for own in stated), default=0) + 2, bool)
    for own in stated:
        for some in chunks(len(own)):
            used[own[some].astype(np.intp)] = True  # UNKNOWN marks the spare last place
    ids = np.flatnonzero(used[:-1])
    # As one list, since a site may see a million strangers and rows cost more than their names.
    found = ids.tolist()
    found = sorted({*found} - {*new.values()}) if new else found
    query = (
        "SELECT json_group_array(name) "
        f"FROM json_each(?) CROSS JOIN {table} named ON named.id = value"
    )
    names: list[str] = json.loads(database.value(query, (json.dumps(found),)))
    for name, id_ in new.items():
        if id_ < len(used) - 1 and used[id_]:
            found.append(id_)
            names.append(name)
    if len(names) < len(ids):
        raise DatabaseError(f"{database.path} is damaged: rows of `{table}` are missing")
    order = sorted(range(len(names)), key=names.__getitem__)
    codes = np.full(len(used), UNKNOWN, np.int32)
    codes[(np.array(found, np.int64) if new else ids)[order]] = np.arange(len(order))
    for rows, column in columns:
        rows[column] = recode(rows[column], codes)
    return [names[place] for place in order]


def _demographics(database: Database) -> dict[str, dict[str, str]]:
    crew = database.execute("SELECT name, demographics FROM subjects WHERE demographics NOT NULL")
    return {name: json.loads(text) for name, text in crew}


def _with_set_aside(database: Database, ledger: Ledger) -> Ledger:
    return replace(
        ledger,
        withdrawals=database.value("SELECT count(*) FROM withdrawals"),
        skipped_rows=database.value("SELECT count(*) FROM skipped_rows"),
        withdrawn_imports=database.value("SELECT count(withdrawn) FROM sources"),
        retentions=database.value(
            "SELECT count(*) FROM retentions WHERE transactions > 0 AND NOT deleted"
        ),
        recruited=database.value("SELECT count(recruited) FROM subjects"),
    )
