"""Natural keys for rows that bring none, so that they too are stored only once."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from biotrial.collector.privacy.admission import stored_ids
from biotrial.collector.validation.assembly import LONGEST_PAUSE, RESTART_ADVICE, Assembled
from biotrial.collector.writer import Writer
from biotrial.schema.errors import BadInput, Problem, quote
from biotrial.schema.records import Attempts, Floats, Mask, Records, is_blank, known
from biotrial.schema.vocabulary import UNKNOWN

Hashes = NDArray[np.uint64]

# Stored keys depend on these lists and on the mixing below: changing them would double re-imports.
_KEYED_ON_TRANSACTION = ("device", "kind", "subject", "claimed", "mated", "attack", "outcome")
_KEYED_ON_ATTEMPT = ("ended", "duration", "acquisition", "quality", "score", "decision", "factors")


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
        transactions = records.transactions
        if transactions.key is not None and not transactions.key.null_count:
            return None
        attempts = records.first_attempts()
        moment = np.fmin(np.fmin(attempts.started, attempts.ended), transactions.started)
        moment[moment == 0] = np.nan  # a stopwatch's zero is no time of day
        keyless = True if transactions.key is None else np.asarray(transactions.key.is_null())
        return cls(records, attempts, moment, keyless & known(moment), keyless & ~known(moment))

    @cached_property
    def content(self) -> Hashes:
        return _content(self.records, self.attempts, self.moment)

    @property
    def measured(self) -> bool:
        """Whether rows hold measurements, which two trials would not share by chance."""
        return bool(known(self.attempts.score).any() or known(self.attempts.duration).any())


@dataclass
class Keys:
    """Gives a key to each transaction of one source that has none, a batch at a time.

    A row with a time is keyed by time and content, so overlapping exports agree on it; equal rows
    of one source stay separate trials. A row with no time is keyed by its place in a series.
    """

    series: str
    _placed: int = 0
    _timed: list[tuple[float, float, Hashes]] = field(default_factory=list)  # span, sorted content

    def __call__(self, records: Records) -> Records:
        keyless = Keyless.of(records)
        return records if keyless is None else self.given_to(keyless)

    def given_to(self, keyless: Keyless) -> Records:
        transactions = keyless.records.transactions
        keys = [] if transactions.key is None else [transactions.key]
        if keyless.timed.any():
            instant = pa.array(keyless.moment, from_pandas=True).cast(pa.int64())
            keys.append(_joined(instant, pa.array(self._set_apart(keyless) >> 20)))
        if keyless.placed.any():
            places = self._placed + np.cumsum(keyless.placed)
            self._placed = int(places[-1])
            place = pc.utf8_lpad(pa.array(places).cast(pa.string()), 8, "0")
            keys.append(_joined(pa.scalar(self.series[:12]), place))
        return replace(keyless.records, transactions=replace(transactions, key=pc.coalesce(*keys)))

    def _set_apart(self, keyless: Keyless) -> Hashes:
        """Equal rows differ by how many came before."""
        order = np.argsort(keyless.content, kind="stable")
        ordered = keyless.content[order]
        place = np.arange(len(order))
        before = place - np.maximum.accumulate(place * np.append(True, np.diff(ordered) != 0))
        first, last = np.nanmin(keyless.moment), np.nanmax(keyless.moment)
        for start, end, earlier in self._timed:
            if start <= last and first <= end:
                before += earlier.searchsorted(ordered, "right") - earlier.searchsorted(ordered)
        self._timed.append((first, last, ordered))
        hashes = np.empty_like(ordered)
        hashes[order] = ordered + before.astype(np.uint64)
        return _mix(hashes)


def _joined(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), "-")


def _content(records: Records, attempts: Attempts, moment: Floats) -> Hashes:
    hashes = _mix(np.nan_to_num(moment).view(np.uint64))
    for columns, wanted in (
        (records.transactions, _KEYED_ON_TRANSACTION),
        (attempts, _KEYED_ON_ATTEMPT),
    ):
        for name in wanted:
            if is_blank(column := getattr(columns, name)):
                continue
            if table := columns.coded().get(name):
                value = _text_hashes([*getattr(records.names, table), ""])[column]
            else:
                value = column.astype(np.float64).view(np.uint64)
            # A sum, so that a column of blanks and an absent column hash alike.
            hashes += _mix(value ^ _text_hashes([name])) * known(column)
    return hashes


def _text_hashes(texts: Sequence[str]) -> Hashes:
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")


def _mix(bits: Hashes) -> Hashes:
    """The SplitMix64 finaliser."""
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return (bits ^ bits >> 31).view(np.uint64)


def number_after_stored(
    writer: Writer, assembled: Assembled, source: str, *, live: bool
) -> Records:
    """Fit attempts that brought no number among those that their transaction has stored.

    One with a time is the stored attempt of that time, or else the next. One without is the next
    if it is being logged live; from a file, it keeps its place in the file.
    """
    records = assembled.records
    transactions, attempts = records.transactions, records.attempts
    if transactions.key is None or not assembled.unnumbered.any():
        return records
    ids = stored_ids(writer.database, records, transactions.key)[attempts.transaction]
    rows_of: dict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(assembled.unnumbered & (ids != UNKNOWN)).tolist():
        rows_of[int(ids[row])].append(row)
    number, problems = attempts.number.copy(), []
    moment = np.fmin(attempts.started, attempts.ended)
    for stored_id, rows in rows_of.items():
        stored: dict[int, Any] = dict(
            writer.database.execute(
                "SELECT number, coalesce(started, ended) FROM attempts WHERE transaction_id = ? "
                "ORDER BY number",
                (stored_id,),
            )
        )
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
        remedy = f"Add an attempt column, or import the files in order of time; {RESTART_ADVICE}."
        raise BadInput(source, problems, remedy)
    return replace(records, attempts=replace(attempts, number=number))
