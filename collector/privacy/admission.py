"""Keeps what erasure and retention took out from coming back by an import, a merge or a station."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from biotrial.collector.privacy.mentions import Redactor, changed, withdrawal_digest
from biotrial.schema.database import Database
from biotrial.schema.errors import Problem
from biotrial.schema.records import Ints, Mask, Records, Transactions, known
from biotrial.schema.upsert import find_ids
from biotrial.schema.vocabulary import UNKNOWN

RETIRED = "retired-"  # starts the key of a transaction whose identifiers retention has removed
_RETIRED_RETRIES = f"""SELECT d.name, a.number, coalesce(a.started, a.ended) FROM attempts a
    JOIN transactions t ON t.id = a.transaction_id JOIN devices d ON d.id = t.device_id
    WHERE a.number > 1 AND t.key LIKE '{RETIRED}%'"""
_RULES_APPLY = "SELECT 1 FROM withdrawals UNION ALL SELECT 1 FROM retentions LIMIT 1"


@dataclass(frozen=True)
class Admitted:
    records: Records
    attempts: Ints  # the rows of those given that are left
    transactions: Ints
    withdrawn: int = 0  # attempts left out, of people who withdrew
    retired: int = 0  # attempts left out, which the trial holds without their identifiers


def admit(database: Database, records: Records) -> Admitted:
    """The records that may be stored. They must have keys."""
    if not database.value(_RULES_APPLY) or not len(records.attempts):
        return Admitted(
            records, np.arange(len(records.attempts)), np.arange(len(records.transactions))
        )
    records, theirs = _without_the_withdrawn(database, records)
    owners = records.attempts.transaction
    withdrawn = theirs[owners]
    retired = _already_retired(database, records)[owners] & ~withdrawn
    rows = np.flatnonzero(~(withdrawn | retired))
    records, kept = records.take_attempts(rows)
    return Admitted(records, rows, kept, int(withdrawn.sum()), int(retired.sum()))


def withdrawn_among(database: Database, subjects: Sequence[str]) -> list[int]:
    """The places of those who withdrew."""
    digests = {digest for (digest,) in database.execute("SELECT digest FROM withdrawals")}
    if not digests:
        return []
    return [code for code, name in enumerate(subjects) if withdrawal_digest(name) in digests]


def admit_bad_rows(database: Database, problems: Sequence[Problem]) -> list[Problem]:
    """Those that may be kept: a bad row that names a person who withdrew is their data."""
    theirs = Redactor.of_withdrawals(database).names([problem.row for problem in problems])
    return [problem for place, problem in enumerate(problems) if place not in theirs]


def transaction_digest(device: str, key: str) -> str:
    return withdrawal_digest(f"{device}\0{key}")


def _without_the_withdrawn(database: Database, records: Records) -> tuple[Records, Mask]:
    """Records that mention no such person, except in the transactions marked as theirs."""
    transactions, names, listed = records.transactions, records.names, records.candidates
    keys = transactions.key
    assert keys is not None
    gone = withdrawn_among(database, names.subjects)
    theirs = np.isin(transactions.subject, gone) | np.isin(transactions.claimed, gone)
    if gone:
        listed = replace(
            listed, subject=np.where(np.isin(listed.subject, gone), UNKNOWN, listed.subject)
        )
    redactor = Redactor.of_withdrawals(database, names.subjects)
    if new := redactor.names(keys):
        keys = pa.array(changed(keys.to_pylist(), new), pa.string())
    names = replace(
        names,
        devices=changed(names.devices, redactor.names(names.devices)),
        labels=changed(names.labels, redactor.names(names.labels)),
        factors=changed(names.factors, redactor.factors(names.factors)),
    )
    if erased := {uid for (uid,) in database.execute("SELECT uid FROM erased_transactions")}:
        pairs = zip(transactions.device.tolist(), keys.to_pylist(), strict=True)
        theirs |= np.array([transaction_digest(names.devices[d], k) in erased for d, k in pairs])
    transactions = replace(transactions, key=keys)
    return replace(records, transactions=transactions, candidates=listed, names=names), theirs


def retired_keys(records: Records) -> list[str]:
    """The key that retention gives each transaction, since its own may tell who it was.

    The first attempt's time and figures tell apart transactions whose numbers restart.
    """
    assert records.transactions.key is not None
    first = records.first_attempts()
    facts = np.column_stack([first.started, first.ended, first.duration, first.score])
    packed = (np.nan_to_num(facts) + 0.0).astype("<f8").view("V32").ravel().tolist()
    return [
        key
        if key.startswith(RETIRED)
        else RETIRED + hashlib.blake2b(fact + key.encode(), digest_size=10).hexdigest()
        for key, fact in zip(records.transactions.key.to_pylist(), packed, strict=True)
    ]


def stored_ids(database: Database, records: Records, keys: pa.Array) -> Ints:
    """The id of the transaction stored under each of these keys on the same device, or UNKNOWN."""
    devices = dict(database.execute("SELECT name, id FROM devices"))
    ids = np.array([devices.get(name, UNKNOWN) for name in records.names.devices], np.int32)
    return find_ids(
        database, Transactions, {"device": ids[records.transactions.device], "key": keys}
    )


def _already_retired(database: Database, records: Records) -> Mask:
    if not database.value("SELECT 1 FROM retentions"):
        return np.zeros(len(records.transactions), bool)
    ids = stored_ids(database, records, pa.array(retired_keys(records), pa.string()))
    found = known(ids)
    # The rest of a transaction that another file began is known by its device and its time.
    first = records.first_attempts()
    moment = np.fmin(first.started, first.ended)
    horizon = database.value("SELECT max(horizon) FROM retentions")
    if len(tails := np.flatnonzero((first.number > 1) & (moment < horizon) & ~found)):
        held = set(database.execute(_RETIRED_RETRIES))
        devices = (records.names.devices[code] for code in records.transactions.device[tails])
        facts = zip(devices, first.number[tails].tolist(), moment[tails].tolist(), strict=True)
        found[tails] = [fact in held for fact in facts]
    return found
