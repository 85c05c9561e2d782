"""Deletes old records, or takes the identifiers out of them and leaves their figures.

Each person then gets a stand-in that cannot be traced back, so that old attempts still cluster by
person and a claim still equals its subject.
"""

import uuid
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.ingest.writer import Writer
from biotrial.collector.privacy import removal
from biotrial.collector.privacy.redaction import Redactor
from biotrial.collector.privacy.stand_ins import StandIns, named_stems, retired_stems
from biotrial.schema import keys
from biotrial.schema.clock import now
from biotrial.schema.records import Floats, Ints, Mask, Records, known
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.maintenance import listed
from biotrial.schema.store.series import forget_people
from biotrial.schema.vocabulary import STAND_IN, Kind

_OF_OLD = "transaction_id IN old"
_OLD_CANDIDATES = f"attempt_id IN (SELECT id FROM attempts WHERE {_OF_OLD})"
_BAD_ROWS = (("skipped_rows", "text"), ("skipped_rows", "problem"))
_SHARED_TEXT = (
    ("attempts", "factors_id", "factors", _OF_OLD),
    ("attempts", "reason_id", "labels", _OF_OLD),
    ("transactions", "attack_id", "labels", "id IN old"),
    ("transactions", "score_scale_id", "labels", "id IN old"),
)


@dataclass(frozen=True)
class Retired:
    transactions: int = 0
    people: int = 0  # named in them
    still_named: int = 0  # of those, in newer records too
    undated: int = 0  # transactions left alone, with no time of their own or of an import


def due(database: Database, horizon: int, *, delete: bool = False) -> tuple[Ints, Retired]:
    """The ids of the transactions from before `horizon` that there is something to do to."""
    records, ids = load_with_ids(database, "amended")
    moment = _moments(database, records, ids)
    named = ~keys.are_retired(records.transactions.key)
    old = (named | delete) & (moment < horizon)
    old &= ~_needed_enrolments(records, named & ~old)
    before, after = _people(records, old), _people(records, named & ~old)
    counts = (old, before, before & after, named & ~known(moment))
    return ids[old], Retired(*(int(flags.sum()) for flags in counts))


def may_lose_names(database: Database, wanted: Ints) -> tuple[Ints, Ints]:
    """Those of these transactions that `retire` may take, and all that it has taken already."""
    records, ids = load_with_ids(database, "amended")
    named = ~keys.are_retired(records.transactions.key)
    old = named & np.isin(ids, wanted)
    return ids[old & ~_needed_enrolments(records, named & ~old)], ids[~named]


def _moments(database: Database, records: Records, ids: Ints) -> Floats:
    """When each transaction took place; with no clock to trust, when it was imported."""
    moment = keys.clock_moments(records)
    if not known(moment).all():
        imported = np.fromiter(
            database.execute(
                "SELECT transaction_id, min(imported) FROM attempts a "
                "JOIN sources s ON s.id = a.source_id GROUP BY transaction_id"
            ),
            "i4, f8",
        )
        rows = ids.searchsorted(imported["f0"])
        moment[rows] = np.where(known(moment[rows]), moment[rows], imported["f1"])
    return moment


def _needed_enrolments(records: Records, recent: Mask) -> Mask:
    """Without these, the searches of people who still come would pass for non-mated."""
    transactions = records.transactions
    searches = recent & (transactions.kind == Kind.IDENTIFY.value) & known(transactions.subject)
    searchers = np.isin(transactions.subject, transactions.subject[searches])
    needed: Mask = searchers & (transactions.kind == Kind.ENROL.value)
    return needed


def _people(records: Records, transactions: Mask) -> Mask:
    named = np.zeros(len(records.names.subjects) + 1, bool)  # UNKNOWN marks the spare last place
    named[records.transactions.subject[transactions]] = True
    named[records.transactions.claimed[transactions]] = True
    candidates = records.candidates
    named[candidates.subject[transactions[records.attempts.transaction][candidates.attempt]]] = True
    return named[:-1]


def record(database: Database, horizon: int, count: int, *, deleted: bool) -> None:
    database.execute(
        "INSERT INTO retentions (uid, recorded, horizon, transactions, deleted, merged) "
        "VALUES (?, ?, ?, ?, ?, 0)",
        (uuid.uuid4().hex, now(), horizon, count, deleted),
    )


def delete(database: Database, ids: Ints, horizon: int) -> None:
    """Call within `rewriting`. The old diary, alerts and bad rows go too."""
    names = removal.everyone(database)
    removal.delete_transactions(database, load_with_ids(database, "original", ids.tolist())[0], ids)
    for statement in (
        "DELETE FROM diary WHERE happened < ? AND transaction_id IS NULL",
        "DELETE FROM alerts WHERE cleared < ?",
        "DELETE FROM clock_offsets WHERE measured < ?",
        "DELETE FROM skipped_rows WHERE source_id IN (SELECT id FROM sources WHERE imported < ?)",
    ):
        database.execute(statement, (horizon,))
    _forget_the_absent(database, names, horizon, StandIns())


def retire(
    database: Database,
    ids: Ints,
    horizon: int,
    stand_ins: StandIns,
    named_elsewhere: Collection[str] | None = None,
) -> bool:
    """Call within `rewriting`. Returns whether anyone is no longer named at all.

    A merge gives the pseudonyms of the other trial, and then only those of `ids` leave the crew.
    """
    originals, every_id = load_with_ids(database, "original")
    old = np.isin(every_id, ids)
    new_keys = _retired_keys(originals, old)
    forget_people(database, originals.keep_transactions(old))
    del originals
    names = removal.everyone(database) | set(named_elsewhere or ())
    with listed(database, "old", ids):
        renamed = _rename(
            database, dict(zip(every_id[old].tolist(), new_keys, strict=True)), stand_ins
        )
        _sweep_old(database, stand_ins.redactor(database, names), stand_ins, horizon)
    among = None if named_elsewhere is None else renamed
    return _forget_the_absent(database, names, horizon, stand_ins, among)


def _retired_keys(records: Records, old: Mask) -> list[str]:
    """Those that are retired already keep their keys, and the rest are numbered after them."""
    given, devices = records.transactions.key, records.transactions.device
    assert given is not None
    held = keys.are_retired(given)
    new = old & ~held
    some = records.keep_transactions(new)
    earlier, stems = keys.stems(given.filter(held)), retired_stems(some)
    places = np.concatenate([devices[held], devices[new]])
    _, codes, counts = np.unique(
        keys.key_codes(pa.concat_arrays([earlier, stems]), places),
        return_inverse=True,
        return_counts=True,
    )
    if (shared := counts[codes[len(earlier) :]] > 1).any():
        stems = pc.replace_with_mask(stems, shared, named_stems(some.keep_transactions(shared)))
    stems = pa.concat_arrays([earlier, stems])
    families = keys.key_codes(stems, places)
    codes, count = np.unique(families, return_inverse=True)[1], int(held.sum())
    highest = np.zeros(len(codes), np.int64)
    np.maximum.at(highest, codes[:count], keys.numbers(given.filter(held)))
    numbers = highest[codes[count:]] + keys.occurrences(codes[count:]) + 1
    given = pc.replace_with_mask(given, new, keys.numbered(stems[count:], numbers))
    return list(given.filter(old).to_pylist())


def _forget_the_absent(
    database: Database,
    names: set[str],
    horizon: int,
    stand_ins: StandIns,
    among: list[int] | None = None,
) -> bool:
    """Take out of the crew and of all text those whom no record names any more."""
    some = "" if among is None else f" AND id IN ({', '.join(map(str, among))})"
    removal.drop_unnamed(database, f"coalesce(recruited, 0) < {horizon:d}{some}")
    left = removal.everyone(database)
    if gone := names - left:
        redactor = stand_ins.redactor(database, gone, left)
        for table, column in [*removal.swept_columns(database), *_BAD_ROWS]:
            # Rewriting a newer record would make its file conflict when imported again.
            if table not in ("transactions", "factors", "labels", "devices", "plans"):
                removal.sweep(database, redactor, table, column)
    removal.drop_unused(database)
    return bool(gone)


def _rename(database: Database, new_keys: dict[int, str], stand_ins: StandIns) -> list[int]:
    """Returns the ids of the people whom these transactions named."""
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
        zip(new_keys.values(), new_keys, strict=True),
    )
    execute(f"UPDATE candidates SET {subject} WHERE {_OLD_CANDIDATES}")
    execute("DROP TABLE renamed")
    return [id_ for *_, id_ in people]


def _sweep_old(database: Database, redactor: Redactor, stand_ins: StandIns, horizon: int) -> None:
    """Text on old records must not say whose they were, even if that person still comes."""
    for table, column, of_names, old in _SHARED_TEXT:
        rows = database.execute(f"SELECT id, name FROM {of_names}").fetchall()
        change = redactor.factors if of_names == "factors" else redactor.labels
        _repoint(
            database,
            table,
            column,
            old,
            {
                rows[place][0]: Writer(database).id_of(of_names, text)
                for place, text in change([name for _, name in rows]).items()
            },
        )
    removal.sweep_amendments(database, redactor, stand_ins.__getitem__, _OF_OLD)
    removal.sweep(database, redactor, "corrections", "why", _OF_OLD)
    removal.sweep(database, redactor, "diary", "text", f"{_OF_OLD} OR happened < {horizon:d}")
    removal.sweep(database, redactor, "subjects", "demographics", f"name LIKE '{STAND_IN}%'")
    early = f"imported < {horizon:d} OR id IN (SELECT source_id FROM attempts WHERE {_OF_OLD})"
    removal.sweep(database, redactor, "sources", "name", early)
    skipped = f"source_id IN (SELECT id FROM sources WHERE {early})"
    removal.sweep(database, redactor, "skipped_rows", "problem", skipped)
    # A bad row may name someone whom no good row does.
    database.execute(f"UPDATE skipped_rows SET text = NULL WHERE {skipped}")


def _repoint(database: Database, table: str, column: str, old: str, new: dict[int, int]) -> None:
    if new:
        rows = database.execute(f"SELECT id, {column} FROM {table} WHERE {old}").fetchall()
        database.connection.executemany(
            f"UPDATE {table} SET {column} = ? WHERE id = ?",
            [(new[was], id_) for id_, was in rows if was in new],
        )
