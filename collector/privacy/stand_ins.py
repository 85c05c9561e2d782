"""What retention puts in the place of pseudonyms and keys."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.privacy.redaction import Redactor, Trace, changed
from biotrial.schema import keys
from biotrial.schema.records import Ints, Mask, Records, known
from biotrial.schema.store import lookup
from biotrial.schema.store.corrector import place
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.vocabulary import STAND_IN, UNKNOWN, Acquisition, Kind, Mated, Outcome

_STAND_INS = re.compile(STAND_IN + "([0-9a-f]{6}-)?[0-9a-f]{20}")


def is_stand_in(name: str) -> bool:
    return _STAND_INS.fullmatch(name) is not None


def run_of(stand_in: str) -> str:
    """What the stand-ins of one secret share."""
    return stand_in.rpartition("-")[0]


class StandIns(dict[str, str]):
    """A stand-in for any pseudonym. Those of one secret start alike, and are different people."""

    def __init__(self, secret: bytes | None = None, given: Mapping[str, str] | None = None) -> None:
        super().__init__(given or {})
        self._secret = secret or secrets.token_bytes(32)
        self._start = f"{STAND_IN}{self._hash(b'')[:6]}-"

    def __missing__(self, name: str) -> str:
        return self.setdefault(
            name, name if is_stand_in(name) else self._start + self._hash(name.encode())
        )

    def _hash(self, text: bytes) -> str:
        return hmac.digest(self._secret, text, "sha256")[:10].hex()

    def redactor(
        self, database: Database, names: Iterable[str], others: Iterable[str] = ()
    ) -> Redactor:
        # A record's own levels may name its person, so a word counts even where erasure spares it.
        traces = (Trace.of(name) for name in names if not is_stand_in(name))
        wider = (trace._replace(unmistakable=trace.distinctive) for trace in traces)
        return Redactor(wider, self.__getitem__, lambda: others).sparing(database)


def timed_stems(records: Records) -> pa.Array:
    """For a transaction with no key of its own, and for any with a time that format 1 retired."""
    t, first = records.transactions, records.first_attempts()
    timed = keys.timed_keys(t.kind, first, keys.moments(first, t.started))
    return pc.binary_join_element_wise(keys.RETIRED, timed, "")


def named_stems(records: Records) -> pa.Array:
    """For transactions that nothing but the pseudonyms in their keys tells apart."""
    return retired_stems(records, nameless=False)


def retired_stems(records: Records, *, nameless: bool = True) -> pa.Array:
    """The key that retention gives each transaction as logged, but for its number as a namesake.

    It is a hash of the first attempt's time and figures, and of the old key without the
    pseudonyms in it. With no time to tell it from others, the whole old key counts. The tag that
    a merge gave it stays.
    """
    if keys.matching(given := records.keys, keys.TAG).any():
        stems = retired_stems(records.with_keys(keys.without_tags(given)), nameless=nameless)
        return pc.binary_join_element_wise(stems, keys.tags(given), "")
    t, first = records.transactions, records.first_attempts()
    moment = keys.moments(first, t.started)
    retired = keys.are_retired(given)
    hashed = ~retired & ~keys.are_timed(given)
    rows = np.flatnonzero(hashed)
    facts = np.column_stack([first.started, first.ended, first.duration, first.score])[rows]
    packed = (np.nan_to_num(facts) + 0.0).astype("<f8").view("V32").ravel().tolist()
    names = [*records.names.subjects, ""]
    people = (
        np.where(known(moment) & nameless, role, UNKNOWN)[rows].tolist()
        for role in (t.subject, t.claimed)
    )
    hashes = [
        keys.RETIRED
        + hashlib.blake2b(fact + _without(key, names[a], names[b]), digest_size=10).hexdigest()
        for key, fact, a, b in zip(given.take(rows).to_pylist(), packed, *people, strict=True)
    ]
    stems = pc.replace_with_mask(timed_stems(records), hashed, pa.array(hashes, pa.string()))
    return pc.if_else(retired, keys.stems(given), stems)


def are_bare(records: Records) -> Mask:
    """Which transactions have no time and no score, so that only their people tell them apart."""
    first = records.first_attempts()
    return ~known(keys.moments(first, records.transactions.started)) & ~known(first.score)


def _without(key: str, *names: str) -> bytes:
    for name in names:
        if name and name.lower() in key.lower():
            key = re.sub(rf"(?i)(?<!\d){re.escape(name)}(?!\d)", "", key)
    return key.encode()


def unlink(database: Database, records: Records, unlinked: Mask) -> tuple[Records, dict[str, str]]:
    """Take the people out of these transactions, which are stored under the keys that they bear.

    Also returns the stand-in of each pseudonym that stands in the same place on the other side.
    """
    some = records.keep_transactions(unlinked)
    ids = lookup.stored_ids(database, some, some.keys)
    stored, stored_ids = load_with_ids(database, "original", ids.tolist())
    twins = stored_ids.searchsorted(ids)
    pairs = same_people(some, stored, twins)
    found = {
        a: b for pair in pairs for a, b in (pair, pair[::-1]) if is_stand_in(b) > is_stand_in(a)
    }

    t, attempts, listed, names = (
        records.transactions,
        records.attempts,
        records.candidates,
        records.names,
    )
    held = np.zeros(len(attempts), bool)
    held[unlinked[attempts.transaction]] = np.isin(
        place(twins[some.attempts.transaction], some.attempts.number),
        place(stored.attempts.transaction, stored.attempts.number),
    )
    late = unlinked[attempts.transaction] & ~held  # these take the names of the stored side
    if late.any():
        renamed = StandIns(given=dict(pairs))
        redactor = renamed.redactor(database, names.subjects)
        attempts = replace(
            attempts,
            factors=_shifted(attempts.factors, late, len(names.factors)),
            reason=_shifted(attempts.reason, late, len(names.labels)),
        )
        listed = replace(
            listed, subject=_shifted(listed.subject, late[listed.attempt], len(names.subjects))
        )
        names = replace(
            names,
            subjects=[*names.subjects, *(renamed[name] for name in names.subjects)],
            labels=[*names.labels, *changed(names.labels, redactor.labels(names.labels))],
            factors=[*names.factors, *changed(names.factors, redactor.factors(names.factors))],
        )
    t = with_searches_mated(records, unlinked).transactions
    return replace(
        records,
        transactions=replace(t, **_blanked(t, unlinked, "subject", "claimed", "attack")),
        attempts=replace(attempts, **_blanked(attempts, held, "factors", "reason")),
        candidates=replace(listed, **_blanked(listed, held[listed.attempt], "subject")),
        names=names,
    ), found


def with_searches_mated(records: Records, going: Mask) -> Records:
    """Mark the searches of people whose enrolments, being old, will no longer show it."""
    t = records.transactions
    acquired = np.zeros(len(t), bool)
    acquired[records.attempts.transaction[records.attempts.acquisition != Acquisition.FAILED]] = (
        True
    )
    succeeded = np.where(known(t.outcome), t.outcome == Outcome.ACCEPT.value, acquired)
    enrolled = t.subject[going & succeeded & (t.kind == Kind.ENROL.value) & known(t.subject)]
    searches = ~going & (t.kind == Kind.IDENTIFY.value) & ~known(t.mated)
    mated = np.where(searches & np.isin(t.subject, enrolled), np.int8(Mated.YES), t.mated)
    return replace(records, transactions=replace(t, mated=mated))


def same_people(coming: Records, stored: Records, twins: Ints) -> list[tuple[str, str]]:
    """The names that stand in the same place on both sides."""
    codes = [
        (getattr(coming.transactions, role), getattr(stored.transactions, role)[twins])
        for role in ("subject", "claimed")
    ]
    if len(coming.candidates) and len(stored.candidates):
        sides = ((coming, twins), (stored, np.arange(len(stored.transactions))))
        these, those = (
            keys.mix(place(rows[r.attempts.transaction], r.attempts.number).astype(np.uint64))[
                r.candidates.attempt
            ]
            + r.candidates.rank.astype(np.uint64)
            for r, rows in sides
        )
        found = keys.paired(these, those)
        theirs = np.append(stored.candidates.subject, UNKNOWN)[found]
        codes.append((coming.candidates.subject, theirs))
    ours, theirs = map(np.concatenate, zip(*codes, strict=True))
    both = known(ours) & known(theirs)
    pairs, counts = np.unique(place(ours[both], theirs[both]), return_counts=True)
    return [  # the commonest last, so that it stands
        (coming.names.subjects[pair >> 32], stored.names.subjects[pair & 0xFFFFFFFF])
        for pair in pairs[np.argsort(counts, kind="stable")].tolist()
    ]


def _shifted(codes: Ints, rows: Mask, by: int) -> Ints:
    return np.where(rows & known(codes), codes + by, codes)


def _blanked(columns: object, rows: Mask, *names: str) -> dict[str, Any]:
    return {name: np.where(rows, np.int32(UNKNOWN), getattr(columns, name)) for name in names}
