"""Where each attempt came from: the imports that hold it, and the trials that logged it live.

An attempt stays in a trial for as long as any of them does. The first import is the attempt's own
`source_id`, and the others are runs of ids in `repeats`. An attempt with no `source_id` was logged
live: in this trial, unless a run says where.
"""

import json
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from biotrial.schema.records import Ints, Mask, spans
from biotrial.schema.store.database import Database

Origin = int | str  # an import's id, or the uid of a trial
HERE = ""  # for the uid of this trial


def origins(database: Database) -> tuple[Ints, dict[Origin, Ints]]:
    """The ids of all attempts in the order of records, and which of those each origin holds."""
    query = "SELECT id, coalesce(source_id, 0) FROM attempts ORDER BY transaction_id, number"
    table = np.fromiter(database.execute(query), "i4, i4")
    ids, first = table["f0"], table["f1"]
    row_of = np.full(ids.max(initial=0) + 1, -1)
    row_of[ids] = np.arange(len(ids))
    parts: dict[Origin, list[Ints]] = defaultdict(list)
    own = first == 0
    for origin, held in _runs(database):
        rows = row_of[held[held < len(row_of)]]
        parts[origin].append(rows := rows[rows >= 0])
        own[rows] &= isinstance(origin, int)
    order = np.argsort(first, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(first[order])) + 1):
        if len(rows) and first[rows[0]]:
            parts[int(first[rows[0]])].append(rows)
    parts[database.trial_uid()].append(np.flatnonzero(own))
    return ids, {origin: np.concatenate(some) for origin, some in parts.items()}


def lineages(database: Database, owners: Ints) -> list[frozenset[str]]:
    """For each transaction, its files' hashes and uids, and the uids of its live logs.

    `owners` has the transaction of each attempt of the whole trial.
    """
    query = "SELECT id, uid, digest FROM sources"
    marks = {id_: frozenset(own) for id_, *own in database.execute(query)}
    found = [frozenset[str]()] * (int(owners.max(initial=-1)) + 1)
    for origin, rows in origins(database)[1].items():
        own = marks.get(origin, frozenset([str(origin)]))
        for row in np.unique(owners[rows]).tolist():
            found[row] = found[row] | own if found[row] else own
    return found


def first_imported(database: Database) -> tuple[Ints, Ints]:
    """The ids of the transactions that were imported, and when each first was."""
    query = (
        "SELECT transaction_id, min(imported) FROM attempts a "
        "JOIN sources s ON s.id = a.source_id GROUP BY transaction_id"
    )
    table = np.fromiter(database.execute(query), "i4, i8")
    return table["f0"], table["f1"]


def held_by(database: Database, source_id: int, attempt_ids: Ints) -> Mask:
    """Whether an import holds each of these attempts."""
    held: Mask = first_imports(database, attempt_ids) == source_id
    return held | _in_runs(database, "source_id = ?", [source_id], attempt_ids)


def first_from(database: Database, source_id: int) -> Ints:
    """The ids of the attempts that an import added."""
    found = database.execute("SELECT id FROM attempts WHERE source_id = ?", (source_id,))
    return np.fromiter(found, [("id", "i4")])["id"]


def record(database: Database, origin: Origin, attempt_ids: Ints, newest: int) -> None:
    """Note that it holds these attempts. Those past `newest` have only just been added."""
    if origin == HERE and not database.value("SELECT 1 FROM sources"):
        return
    ids = np.sort(attempt_ids)
    if isinstance(origin, int):
        _add_runs(database, origin, ids[~held_by(database, origin, ids)])
        return
    uid, live = database.trial_uid(), first_imports(database, ids) == 0
    if origin == HERE:
        origin, ids = uid, ids[~live]
    else:
        # Having no run is what says that these were logged here, and they are about to get one.
        own = ids[live & (ids <= newest) & ~_in_runs(database, "source_id IS NULL", [], ids)]
        _add_runs(database, uid, own)
    _add_runs(database, origin, ids[~_in_runs(database, "logged_in = ?", [origin], ids)])


def forget_deleted(database: Database) -> None:
    """Call after deleting attempts, since the ids of the last will be given to others."""
    last = database.value("SELECT coalesce(max(id), 0) FROM attempts")
    database.execute("DELETE FROM repeats WHERE first_attempt > ?", (last,))
    database.execute("UPDATE repeats SET last_attempt = ? WHERE last_attempt > ?", (last, last))


def _runs(database: Database) -> Iterator[tuple[Origin, Ints]]:
    found: dict[Origin, list[tuple[int, int]]] = defaultdict(list)
    query = "SELECT coalesce(source_id, logged_in), first_attempt, last_attempt FROM repeats"
    for origin, first, last in database.execute(query):
        found[origin].append((first, last - first + 1))
    return ((origin, spans(*np.array(runs).T)) for origin, runs in found.items())


def first_imports(database: Database, attempt_ids: Ints) -> Ints:
    """The `source_id` of each attempt, or 0."""
    query = (
        "SELECT coalesce(source_id, 0) FROM json_each(?) j CROSS JOIN attempts a ON a.id = value"
    )
    found = database.execute(query, (json.dumps(attempt_ids.tolist()),))
    return np.fromiter(found, [("id", "i4")], len(attempt_ids))["id"]


def _in_runs(database: Database, whose: str, values: list[Origin], attempt_ids: Ints) -> Mask:
    if not len(attempt_ids):
        return np.zeros(0, bool)
    runs = database.execute(
        f"SELECT first_attempt, last_attempt FROM repeats WHERE {whose} "
        "AND last_attempt >= ? AND first_attempt <= ? ORDER BY first_attempt",
        [*values, int(attempt_ids.min()), int(attempt_ids.max())],
    )
    first, last = np.array([(0, 0), *runs]).T
    inside: Mask = (
        attempt_ids <= np.maximum.accumulate(last)[first.searchsorted(attempt_ids, "right") - 1]
    )
    return inside


def _add_runs(database: Database, origin: Origin, ids: Ints) -> None:
    """`ids` are in order."""
    if len(ids):
        ends = np.flatnonzero(np.diff(ids) > 1)
        firsts, lasts = ids[np.append(0, ends + 1)].tolist(), ids[np.append(ends, -1)].tolist()
        column = "source_id" if isinstance(origin, int) else "logged_in"
        database.connection.executemany(
            f"INSERT INTO repeats ({column}, first_attempt, last_attempt) VALUES (?, ?, ?)",
            [(origin, first, last) for first, last in zip(firsts, lasts, strict=True)],
        )
