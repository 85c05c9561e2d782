"""Erases people who withdraw. Only the count of them, and hashes that keep them out, remain."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from biotrial.collector.privacy import sweep
from biotrial.collector.privacy.admission import transaction_digest, withdrawn_among
from biotrial.collector.privacy.mentions import Redactor, Trace, changed
from biotrial.schema.clock import now
from biotrial.schema.database import Database, open_database
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.loading import load_with_ids
from biotrial.schema.records import Ints
from biotrial.schema.upkeep import leave_no_trace, listed, rewriting


@dataclass(frozen=True)
class Erased:
    transactions: int  # that they made, or in which they were claimed
    attempts: int
    candidates: int  # places in other people's candidate lists, which keep their rank and score


def erase(trial: Path | str, *subjects: str, unseen: bool = False, dry_run: bool = False) -> Erased:
    """Remove these people from a trial for good. Repeating it does no harm.

    `unseen` allows a pseudonym that the trial does not hold yet. `dry_run` only counts.
    """
    names = sorted({name.strip().encode(errors="replace").decode() for name in subjects})
    if not names or not all(names):
        raise UsageError("name the person to erase with --subject")
    with open_database(trial, write=not dry_run) as database:
        with database.reading():
            if not unseen:
                _refuse_strangers(database, names)
            if dry_run:
                return _theirs(database, names)[1]
        with rewriting(database):
            database.connection.executemany(
                "INSERT INTO withdrawals (recorded, digest, folded, length, sieve, distinctive) "
                "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (digest) DO NOTHING",
                [(now(), *Trace.of(name)) for name in names],
            )
            erased = purge(database)
        leave_no_trace(database)
    return erased


def _refuse_strangers(database: Database, names: Sequence[str]) -> None:
    """A mistyped pseudonym would leave the person in the trial while seeming to erase them."""
    everyone = sorted(sweep.everyone(database))
    gone = {names[place] for place in withdrawn_among(database, names)}
    for name in sorted({*names} - gone - {*everyone}):
        folded = {other.casefold(): other for other in everyone}
        near = get_close_matches(name.casefold(), list(folded)[:20_000], 1)
        near = [name.casefold()] if name.casefold() in folded else near
        hint = f" Is it {quote(folded[near[0]])}?" if near else ""
        raise BiotrialError(
            f"{database.path} has no subject {quote(name)}, so nothing was erased.{hint} "
            "If their records are still to come, add --unseen to keep those out."
        )


def _theirs(database: Database, names: Sequence[str]) -> tuple[Ints, Erased]:
    """The ids of these people's transactions as amended, excluded ones too."""
    records, ids = load_with_ids(database, "amended")
    wanted, transactions = set(names), records.transactions
    codes = [code for code, name in enumerate(records.names.subjects) if name in wanted]
    theirs = np.isin(transactions.subject, codes) | np.isin(transactions.claimed, codes)
    attempts, candidates = theirs[records.attempts.transaction], records.candidates
    places = np.isin(candidates.subject, codes) & ~attempts[candidates.attempt]
    return ids[theirs], Erased(int(theirs.sum()), int(attempts.sum()), int(places.sum()))


def purge(database: Database) -> Erased:
    """Remove everyone in `withdrawals`. Call within `rewriting`, and then `leave_no_trace`."""
    everyone = sorted(sweep.everyone(database))
    gone = {everyone[place] for place in withdrawn_among(database, everyone)}
    ids, erased = _theirs(database, list(gone))
    people = [id_ for id_, name in sweep.subject_names(database).items() if name in gone]
    redactor = Redactor.of_withdrawals(database, everyone)
    with listed(database, "gone", np.array(people)):
        with listed(database, "doomed", np.union1d(ids, _marked(database, redactor)).astype(int)):
            _delete_transactions(database, redactor)
        # What is left was amended to someone else, or is another person's candidate list.
        for table, column in (
            ("transactions", "subject_id"),
            ("transactions", "claimed_id"),
            ("candidates", "subject_id"),
        ):
            database.execute(f"UPDATE {table} SET {column} = NULL WHERE {column} IN gone")
        database.execute("DELETE FROM subjects WHERE id IN gone")
    sweep.drop_unused(database)
    # A bad row that names them is their data, all of it.
    skipped = database.execute("SELECT id, text FROM skipped_rows").fetchall()
    theirs = [skipped[place][:1] for place in redactor.names([text for _, text in skipped])]
    database.connection.executemany("DELETE FROM skipped_rows WHERE id = ?", theirs)
    sweep.sweep_amendments(database, redactor, lambda name: None if name in gone else name)
    for table, column in sweep.swept_columns(database):
        sweep.sweep(database, redactor, table, column)
    return erased


def _digests(database: Database, redactor: Redactor, where: str) -> dict[str, int]:
    rows = database.execute(
        "SELECT t.id, d.name, t.key FROM transactions t JOIN devices d ON d.id = t.device_id "
        f"WHERE {where}"
    ).fetchall()
    devices, keys = ([row[place] for row in rows] for place in (1, 2))
    pairs = (changed(texts, redactor.names(texts)) for texts in (devices, keys))
    return dict(zip(map(transaction_digest, *pairs), (row[0] for row in rows), strict=True))


def _marked(database: Database, redactor: Redactor) -> list[int]:
    """Transactions that another copy of the trial knew to be a withdrawn person's."""
    marks = [uid for (uid,) in database.execute("SELECT uid FROM erased_transactions")]
    stored = _digests(database, redactor, "1 = 1") if marks else {}
    return [stored[uid] for uid in marks if uid in stored]


def _delete_transactions(database: Database, redactor: Redactor) -> None:
    # These do not name the person as logged, so their pseudonym alone would not keep them out.
    mislabelled = (
        "t.id IN doomed AND coalesce(subject_id, 0) NOT IN gone "
        "AND coalesce(claimed_id, 0) NOT IN gone"
    )
    database.connection.executemany(
        "INSERT INTO erased_transactions (uid) VALUES (?) ON CONFLICT (uid) DO NOTHING",
        [(uid,) for uid in _digests(database, redactor, mislabelled)],
    )
    database.execute(
        "DELETE FROM candidates WHERE attempt_id IN "
        "(SELECT id FROM attempts WHERE transaction_id IN doomed)"
    )
    for table in ("attempts", "corrections", "diary"):
        database.execute(f"DELETE FROM {table} WHERE transaction_id IN doomed")
    database.execute("DELETE FROM transactions WHERE id IN doomed")
    # The ids of deleted last attempts will be given to others.
    last = database.value("SELECT coalesce(max(id), 0) FROM attempts")
    database.execute("DELETE FROM repeats WHERE first_attempt > ?", (last,))
    database.execute("UPDATE repeats SET last_attempt = ? WHERE last_attempt > ?", (last, last))
