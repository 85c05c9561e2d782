"""Takes the identifiers out of old records, and leaves their figures.

Each person gets a stand-in that cannot be traced back, so that old attempts still cluster by person
and a claim still equals its subject.
"""

import hmac
import re
import secrets
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow.compute as pc

from biotrial.collector.privacy import sweep
from biotrial.collector.privacy.admission import RETIRED, retired_keys
from biotrial.collector.privacy.mentions import Redactor, Trace
from biotrial.collector.writer import Writer
from biotrial.schema.clock import now
from biotrial.schema.database import Database
from biotrial.schema.loading import load_with_ids
from biotrial.schema.records import Floats, Ints, Mask, Records, known
from biotrial.schema.upkeep import listed
from biotrial.schema.vocabulary import STAND_IN, Caveat, Kind

_STAND_INS = re.compile(STAND_IN + "[0-9a-f]{20}")
_OF_OLD = "transaction_id IN old"
_OLD_CANDIDATES = f"attempt_id IN (SELECT id FROM attempts WHERE {_OF_OLD})"
_SHARED_TEXT = (
    ("attempts", "factors_id", "factors", _OF_OLD),
    ("attempts", "reason_id", "labels", _OF_OLD),
    ("transactions", "attack_id", "labels", "id IN old"),
)


@dataclass(frozen=True)
class Retired:
    transactions: int = 0
    people: int = 0  # named in them
    still_named: int = 0  # of those, in newer records too: each now counts as two people
    undated: int = 0  # transactions left alone, with no time of their own or of an import


def due(database: Database, horizon: int) -> tuple[Ints, Retired]:
    """The ids of the transactions from before `horizon` that still have their identifiers."""
    records, ids = load_with_ids(database, "amended")
    transactions = records.transactions
    moment = _moments(database, records, ids)
    named = ~pc.starts_with(transactions.key, RETIRED).to_numpy(zero_copy_only=False)
    old = named & (moment < horizon)
    old &= ~_needed_enrolments(records, named & ~old)
    before, after = _people(records, old), _people(records, named & ~old)
    counts = (old, before, before & after, named & ~known(moment))
    return ids[old], Retired(*(int(flags.sum()) for flags in counts))


def _moments(database: Database, records: Records, ids: Ints) -> Floats:
    """When each transaction took place; with no clock to trust, when it was imported."""
    transactions, first = records.transactions, records.first_attempts()
    moment: Floats = np.fmin(np.fmin(first.started, first.ended), transactions.started)
    moment[transactions.caveats & (Caveat.CLOCK_RESET | Caveat.STOPWATCH).value != 0] = np.nan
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


def retire(database: Database, ids: Ints, horizon: int, secret: bytes | None = None) -> None:
    """Call within `rewriting`. With one `secret`, a person has the same stand-in at every run."""
    key = secret or secrets.token_bytes(32)

    @cache
    def stand_in(name: str) -> str:
        return STAND_IN + hmac.digest(key, name.encode(), "sha256")[:10].hex()

    originals, every_id = load_with_ids(database, "original")
    keys = retired_keys(originals.keep_transactions(np.isin(every_id, ids)))
    del originals
    with listed(database, "old", ids):
        names = sweep.everyone(database)
        traces = {name: Trace.of(name) for name in names if not _STAND_INS.fullmatch(name)}
        redactor = Redactor(traces.values(), stand_in, tuple)
        _rename(database, dict(zip(ids.tolist(), keys, strict=True)), stand_in)
        _sweep_old(database, redactor, stand_in, horizon)
    sweep.drop_unnamed(database, f"coalesce(recruited, 0) < {horizon:d}")
    left = sweep.everyone(database)
    if gone := traces.keys() - left:
        redactor = Redactor((traces[name] for name in gone), stand_in, lambda: left)
        for table, column in sweep.swept_columns(database):
            # Rewriting a newer record would make its file conflict when imported again.
            if table not in ("transactions", "factors", "labels", "devices", "plans"):
                sweep.sweep(database, redactor, table, column)
    sweep.drop_unused(database)
    if len(ids) or gone:
        database.execute(
            "INSERT INTO retentions (uid, recorded, horizon, transactions) VALUES (?, ?, ?, ?)",
            (uuid.uuid4().hex, now(), horizon, len(ids)),
        )


def _rename(database: Database, keys: dict[int, str], stand_in: Callable[[str], str]) -> None:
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
    people = sorted((stand_in(name), traits, id_) for id_, name, traits in people)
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
        zip(keys.values(), keys, strict=True),
    )
    execute(f"UPDATE candidates SET {subject} WHERE {_OLD_CANDIDATES}")
    execute("DROP TABLE renamed")


def _sweep_old(
    database: Database, redactor: Redactor, stand_in: Callable[[str], str], horizon: int
) -> None:
    """Text on old records must not say whose they were, even if that person still comes."""
    for table, column, of_names, old in _SHARED_TEXT:
        rows = database.execute(f"SELECT id, name FROM {of_names}").fetchall()
        change = redactor.factors if of_names == "factors" else redactor.names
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
    sweep.sweep_amendments(database, redactor, stand_in, _OF_OLD)
    sweep.sweep(database, redactor, "corrections", "why", _OF_OLD)
    sweep.sweep(database, redactor, "diary", "text", f"{_OF_OLD} OR happened < {horizon:d}")
    sweep.sweep(database, redactor, "subjects", "demographics", f"name LIKE '{STAND_IN}%'")
    early = f"imported < {horizon:d} OR id IN (SELECT source_id FROM attempts WHERE {_OF_OLD})"
    sweep.sweep(database, redactor, "sources", "name", early)
    skipped = f"source_id IN (SELECT id FROM sources WHERE {early})"
    sweep.sweep(database, redactor, "skipped_rows", "problem", skipped)
    # A bad row may name someone whom no good row does.
    database.execute(f"UPDATE skipped_rows SET text = NULL WHERE {skipped}")


def _repoint(database: Database, table: str, column: str, old: str, new: dict[int, int]) -> None:
    if new:
        rows = database.execute(f"SELECT id, {column} FROM {table} WHERE {old}").fetchall()
        database.connection.executemany(
            f"UPDATE {table} SET {column} = ? WHERE id = ?",
            [(new[was], id_) for id_, was in rows if was in new],
        )
