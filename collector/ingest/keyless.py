"""Natural keys for rows that bring none, so that they too are stored only once."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.ingest.assembly import LONGEST_PAUSE, RESTART_ADVICE, Assembled
from biotrial.schema import keys
from biotrial.schema.errors import BadInput, Problem, quote
from biotrial.schema.records import Attempts, Floats, Mask, Records, known
from biotrial.schema.store.database import Database
from biotrial.schema.store.lookup import attempt_times, stored_ids
from biotrial.schema.vocabulary import UNKNOWN

_MAY_BE_MADE = re.compile(rf"\d+(~|-\d)|{keys.RETIRED}")


def is_own_key(key: str) -> bool:
    """Surely not one that biotrial made: from a time, in format 1 or by retention."""
    return bool(key) and not _MAY_BE_MADE.match(key)


@dataclass(frozen=True)
class Keyless:
    """The transactions that name none, and what their keys are made from."""

    records: Records
    attempts: Attempts  # the first of each transaction
    moment: Floats
    timed: Mask
    placed: Mask

    @classmethod
    def of(cls, records: Records) -> Self | None:
        transactions, given = records.transactions, records.transactions.key
        # Arrow's patterns would cost a live attempt more than its storing.
        if given is not None and len(given) == 1 and is_own_key(given[0].as_py() or ""):
            return None
        attempts, keyless = records.first_attempts(), np.ones(len(transactions), bool)
        if given is not None:
            keyless = keys.are_from_format_1(given, attempts, transactions.started)
            keyless |= np.asarray(given.is_null())
        if not keyless.any():
            return None
        moment = keys.moments(attempts, transactions.started)
        return cls(records, attempts, moment, keyless & known(moment), keyless & ~known(moment))


@dataclass
class KeyMaker:
    """Gives a key to each transaction of one source that has none, a batch at a time.

    A row with a time is keyed by it, so overlapping exports agree. A row with no time is keyed by
    its place in a series.
    """

    series: str
    _placed: int = 0

    def __call__(self, records: Records) -> Records:
        keyless = Keyless.of(records)
        return records if keyless is None else self.given_to(keyless)

    def given_to(self, keyless: Keyless) -> Records:
        transactions = keyless.records.transactions
        given = transactions.key or pa.nulls(len(transactions), pa.string())
        if len(rows := np.flatnonzero(keyless.timed)):
            stems = keys.timed_keys(transactions.kind, keyless.attempts, keyless.moment).take(rows)
            before = keys.occurrences(keys.key_codes(stems, transactions.device[rows]))
            given = pc.replace_with_mask(given, keyless.timed, keys.numbered(stems, before + 1))
        if count := int(keyless.placed.sum()):
            places = pa.array(self._placed + 1 + np.arange(count))
            self._placed += count
            given = pc.replace_with_mask(given, keyless.placed, keys.placed(self.series, places))
        return keyless.records.with_keys(given)


def number_after_stored(
    database: Database, assembled: Assembled, source: str, *, live: bool
) -> Records:
    """Fit attempts that brought no number among those that their transaction has stored.

    One with a time is the stored attempt of that time, or else the next. One without is the next
    if it is being logged live; from a file, it keeps its place in the file.
    """
    records = assembled.records
    transactions, attempts = records.transactions, records.attempts
    if transactions.key is None or not assembled.unnumbered.any():
        return records
    ids = stored_ids(database, records, transactions.key)[attempts.transaction]
    rows_of: dict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(assembled.unnumbered & (ids != UNKNOWN)).tolist():
        rows_of[int(ids[row])].append(row)
    number, problems = attempts.number.copy(), []
    moment = np.fmin(attempts.started, attempts.ended)
    for stored_id, rows in rows_of.items():
        stored = attempt_times(database, stored_id)
        last, latest = max(stored, default=0), max(filter(None, stored.values()), default=None)
        for row in rows:
            if same := next((n for n, at in stored.items() if at == moment[row]), None):
                number[row] = same
                del stored[same]
            elif np.isnan(moment[row]) and not live:
                continue
            elif latest is None or not (
                moment[row] < latest or moment[row] > latest + LONGEST_PAUSE
            ):
                number[row] = last = last + 1
                latest = max(latest or 0, moment[row]) if moment[row] > 0 else latest
            else:
                key = quote(transactions.key[attempts.transaction[row]])
                message = f"this attempt does not follow those stored for transaction {key}"
                problems.append(Problem(message, int(assembled.lines[row])))
    if problems:
        remedy = "Add an attempt column, or import the files in order of time"
        raise BadInput(source, problems, remedy, RESTART_ADVICE, ".")
    return replace(records, attempts=replace(attempts, number=number))
