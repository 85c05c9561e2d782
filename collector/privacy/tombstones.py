"""Marks that keep out an erased person's transactions where a copy does not bear their name.

One was logged under another name and amended to them; or retention has run on the copy.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from biotrial.collector.privacy.redaction import Redactor, changed, withdrawal_digest
from biotrial.collector.privacy.stand_ins import named_stems, retired_stems
from biotrial.schema import keys
from biotrial.schema.records import Ints, Mask, Records, known
from biotrial.schema.store.database import Database
from biotrial.schema.vocabulary import UNKNOWN, Decision, Mated, Outcome

NAMELESS = -2  # in place of a code: the device named someone who has been erased since
# Marks by a transaction's own key are plain hashes. The others start with a letter past f.
AS_LOGGED = "uid < 'g'"
_AMENDED = "amended"  # in place of a role


def roles(records: Records) -> dict[str, Ints]:
    """Whose each transaction is: its subject's, and that of the person claimed.

    Where the log names neither, it is that of the person whom the device recognised.
    """
    t, attempts, listed = records.transactions, records.attempts, records.candidates
    recognised = np.full(len(t), UNKNOWN, np.int32)
    best = listed.take(np.flatnonzero(listed.rank == 1))
    owner, decision = attempts.transaction[best.attempt], attempts.decision[best.attempt]
    said = (attempts.returned[best.attempt] == 1) | (t.outcome[owner] == Outcome.ACCEPT.value)
    said = np.where(known(decision), decision == Decision.MATCH.value, said)
    recognised[owner[said]] = np.where(known(best.subject), best.subject, NAMELESS)[said]
    other_word = known(t.subject) | known(t.claimed) | known(t.attack) | (t.mated == Mated.NO.value)
    recognised[other_word] = UNKNOWN
    return {"subject": t.subject, "claimed": t.claimed, "recognised": recognised}


def belonging_to(records: Records, people: list[int]) -> Mask:
    theirs: Mask = np.logical_or.reduce([np.isin(role, people) for role in roles(records).values()])
    return theirs


def erect(database: Database, records: Records, people: list[int], theirs: Mask) -> int:
    """For the transactions marked `theirs`, which are as logged. Returns how many marks are new."""
    if not theirs.any():
        return 0
    redactor = Redactor.of_withdrawals(database, records.names.subjects)
    devices = changed(records.names.devices, redactor.names(records.names.devices))
    records = replace(records, names=replace(records.names, devices=devices))
    t, first = records.transactions, records.first_attempts()
    # A mark must not also fit a transaction that stays.
    moment = keys.moments(first, t.started)
    near = records.keep_transactions(~theirs & np.isin(moment, moment[theirs]))
    records = records.keep_transactions(theirs)
    found = {role: np.isin(codes, people) for role, codes in roles(records).items()}
    found[_AMENDED] = ~np.any(list(found.values()), axis=0)
    marks = []
    for stems_of in (retired_stems, named_stems):
        staying, stems = set(_marks(near, stems_of(near), "")), stems_of(records)
        alone = np.array([mark not in staying for mark in _marks(records, stems, "")])
        for role, rows in found.items():
            some = records.keep_transactions(rows & alone)
            marks += _marks(some, stems.filter(rows & alone), role)
    amended = records.keep_transactions(found[_AMENDED])
    marks += _as_logged(amended, redactor.keys(amended.transactions.key))
    return database.connection.executemany(
        "INSERT INTO erased_transactions (uid) VALUES (?) ON CONFLICT (uid) DO NOTHING",
        [(mark,) for mark in sorted(marks)],  # so that their order tells nothing
    ).rowcount


def marked(database: Database, records: Records) -> tuple[Mask, list[int]]:
    """The transactions, as logged, that bear a mark; and the stand-ins of erased people."""
    t = records.transactions
    assert t.key is not None
    theirs, people = np.zeros(len(t), bool), list[int]()
    if database.value(f"SELECT 1 FROM erased_transactions WHERE {AS_LOGGED}"):
        theirs = _stored(database, _as_logged(records, {}))
    if not (retired := keys.are_retired(t.key)).any():
        return theirs, people
    old = records.keep_transactions(retired)
    stems = retired_stems(old)
    hits = _stored(database, _marks(old, stems, _AMENDED))
    # Another person may have passed a terminal of the same name in the same second.
    by_chance = keys.matching(stems, "~")
    votes = np.zeros(len(records.names.subjects) + 2)
    for role, codes in roles(old).items():
        found = _stored(database, _marks(old, stems, role)) & (codes >= 0)
        np.add.at(votes, codes, np.where(found, np.where(by_chance, 1, np.inf), -1))
        hits |= found
    theirs[retired] |= hits
    return theirs, np.flatnonzero(votes[:-2] > 0).tolist()


def _stored(database: Database, marks: list[str]) -> Mask:
    if len(marks) == 1:
        return np.array(
            [bool(database.value("SELECT 1 FROM erased_transactions WHERE uid = ?", marks))]
        )
    held = {uid for (uid,) in database.execute("SELECT uid FROM erased_transactions")}
    return np.array([mark in held for mark in marks], bool)


def _marks(records: Records, texts: pa.Array, role: str) -> list[str]:
    devices = (records.names.devices[code] for code in records.transactions.device.tolist())
    pairs = zip(devices, texts.to_pylist(), strict=True)
    return [
        "r" * bool(role) + withdrawal_digest(f"{device}\0{text}{role}") for device, text in pairs
    ]


def _as_logged(records: Records, redacted_keys: dict[int, str]) -> list[str]:
    """By the key; among namesakes, whose numbers differ between copies, by the subject too."""
    t, names = records.transactions, [*records.names.subjects, ""]
    assert t.key is not None
    texts = changed(t.key.to_pylist(), redacted_keys)
    for row in np.flatnonzero(keys.are_timed(t.key)).tolist():
        texts[row] = f"{texts[row].partition('@')[0]}\0{names[t.subject[row]]}"
    return _marks(records, pa.array(texts, pa.string()), "")
