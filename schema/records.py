"""A trial's records as NumPy columns: what the writer takes and what the analysis reads.

Each column bears the name of its database column, less any `_id`. Integer columns hold UNKNOWN
where the database holds NULL, and floats hold NaN. Instants are UTC microseconds held as floats,
which is exact until the year 2255 and lets a missing one pass through arithmetic.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from biotrial.schema.truth import Truth
from biotrial.schema.vocabulary import UNKNOWN

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
CHUNK = 1 << 16  # rows that stay in the processor's cache while they are worked on


def _column(dtype: type, names: str | None = None) -> Any:
    """A column of `dtype`; with `names`, its values index that list of `Names`."""
    return field(metadata={"dtype": np.dtype(dtype), "names": names})


def missing(dtype: np.dtype[Any]) -> float:
    return np.nan if dtype.kind == "f" else UNKNOWN


@lru_cache(maxsize=256)
def blank(dtype: np.dtype[Any], length: int) -> NDArray[Any]:
    """A read-only column of missing values that takes no memory."""
    return np.broadcast_to(np.array(missing(dtype), dtype), length)


def is_blank(column: NDArray[Any]) -> bool:
    return column.strides == (0,)


def known(column: NDArray[Any]) -> Mask:
    present: Mask = ~np.isnan(column) if column.dtype.kind == "f" else column != UNKNOWN
    return present


def recode(column: Ints, codes: Sequence[int] | Ints) -> Ints:
    """`codes[column]`, with UNKNOWN staying UNKNOWN."""
    if is_blank(column):
        return column
    table: Ints = np.empty(len(codes) + 1, np.int32)
    table[:-1], table[-1] = codes, UNKNOWN
    return gathered(table, column)


def take(column: NDArray[Any], rows: Ints) -> NDArray[Any]:
    return blank(column.dtype, len(rows)) if is_blank(column) else gathered(column, rows)


def gathered(values: NDArray[Any], rows: Ints | Mask) -> NDArray[Any]:
    """`values[rows]`, twice as fast for many rows, since it takes a few of them at a time."""
    if len(rows) <= CHUNK or not values.flags.c_contiguous:
        return values[rows]
    masked = rows.dtype == bool
    found, end = np.empty(np.count_nonzero(rows) if masked else len(rows), values.dtype), 0
    for some in chunks(len(rows)):
        part = values[some].take(rows[some].nonzero()[0]) if masked else values.take(rows[some])
        found[end : (end := end + len(part))] = part
    return found


def chunks(length: int, bins: int = 0) -> Iterator[slice]:
    """Of rows. Each is long enough to repay a pass over so many `bins`."""
    step = max(CHUNK, 8 * bins)
    return (slice(start, start + step) for start in range(0, length, step))


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The indices of several ranges, end to end."""
    before = np.cumsum(lengths) - lengths
    indices: Ints = np.repeat(starts - before, lengths) + np.arange(lengths.sum())
    return indices


@dataclass(frozen=True)
class Columns:
    """Columns of one length, which mirror one table."""

    table: ClassVar[str]

    @classmethod
    @cache
    def dtypes(cls) -> dict[str, np.dtype[Any]]:
        return {f.name: f.metadata["dtype"] for f in fields(cls) if f.metadata}

    @classmethod
    @cache
    def coded(cls) -> dict[str, str]:
        """The columns that index a list of `Names`, and the name of that list."""
        return {f.name: f.metadata["names"] for f in fields(cls) if f.metadata.get("names")}

    @classmethod
    def of(cls, length: int, **given: Any) -> Self:
        """Columns from those given; the others are blank."""
        dtypes, columns = cls.dtypes(), dict(cls._blanks(length))
        for name, column in given.items():
            if column is not None:
                columns[name] = np.asarray(column, dtypes[name]) if name in dtypes else column
        return cls(**columns)

    @classmethod
    @lru_cache(maxsize=16)
    def _blanks(cls, length: int) -> dict[str, Any]:
        return {name: blank(dtype, length) for name, dtype in cls.dtypes().items()}

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, rows: Ints) -> Self:
        return replace(self, **{name: take(getattr(self, name), rows) for name in self.dtypes()})


@dataclass(frozen=True)
class Transactions(Columns):
    table = "transactions"

    device: Ints = _column(np.int32, "devices")
    kind: Ints = _column(np.int8)
    subject: Ints = _column(np.int32, "subjects")
    claimed: Ints = _column(np.int32, "subjects")
    mated: Ints = _column(np.int8)
    attack: Ints = _column(np.int32, "labels")
    started: Floats = _column(np.float64)
    ended: Floats = _column(np.float64)
    outcome: Ints = _column(np.int8)
    policy: Ints = _column(np.int32, "policies")
    caveats: Ints = _column(np.int16)  # never UNKNOWN
    score_scale: Ints = _column(np.int32, "labels")  # scores of two scales are never pooled
    key: pa.Array | None = None  # the log's `transaction`; the analysis does without

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), key=None if self.key is None else self.key.take(rows))


# Of a transaction's columns, those that a log may give on any of its rows.
ON_ANY_ROW = (
    "subject",
    "claimed",
    "mated",
    "attack",
    "started",
    "ended",
    "outcome",
    "policy",
    "score_scale",
)


@dataclass(frozen=True)
class Attempts(Columns):
    table = "attempts"

    transaction: Ints = _column(np.int32)  # row of `Transactions`
    number: Ints = _column(np.int32)
    started: Floats = _column(np.float64)
    ended: Floats = _column(np.float64)
    duration: Floats = _column(np.float64)
    acquisition: Ints = _column(np.int8)
    reason: Ints = _column(np.int32, "labels")
    quality: Floats = _column(np.float64)
    score: Floats = _column(np.float64)
    decision: Ints = _column(np.int8)
    returned: Ints = _column(np.int32)  # length of the candidate list; UNKNOWN if none was logged
    matching_time: Floats = _column(np.float64)
    factors: Ints = _column(np.int32, "factors")
    id: Ints | None = None  # by which offline comparisons know it; all else does without

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), id=None if self.id is None else self.id[rows])


@dataclass(frozen=True)
class Candidates(Columns):
    table = "candidates"

    attempt: Ints = _column(np.int32)  # row of `Attempts`
    rank: Ints = _column(np.int32)
    subject: Ints = _column(np.int32, "subjects")  # UNKNOWN where the person withdrew
    score: Floats = _column(np.float64)


@dataclass(frozen=True)
class Names:
    """The text behind coded columns. Each list mirrors the table of its name."""

    devices: Sequence[str] = ()  # the unnamed device is ""
    subjects: Sequence[str] = ()  # sorted, so that codes do not depend on row order
    labels: Sequence[str] = ()  # failure reasons, attack species and score scales
    policies: Sequence[str] = ()  # `Policy.text`
    factors: Sequence[str] = ()  # `factors_text`: one for each combination of levels


def factors_text(levels: Mapping[str, str]) -> str:
    return json.dumps(levels, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


@dataclass(frozen=True)
class Ledger:
    """What was set aside or changed on the way to these records, for an auditor."""

    excluded_transactions: int = 0
    excluded_attempts: int = 0
    amendments: int = 0
    withdrawals: int = 0
    skipped_rows: int = 0
    withdrawn_imports: int = 0
    recruited: int = 0  # people added to the crew, who may never have come
    retentions: int = field(default=0, repr=False)  # runs that removed identifiers


@dataclass(frozen=True)
class Records:
    """Attempts run in order of transaction and number, candidates in order of attempt and rank.

    Every transaction has at least one attempt.
    """

    transactions: Transactions
    attempts: Attempts
    candidates: Candidates
    names: Names
    demographics: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by pseudonym
    ledger: Ledger = Ledger()
    truth: Truth | None = None  # how scans were joined to them

    def take_attempts(self, rows: Ints, starts: Ints | None = None) -> tuple[Self, Ints]:
        """The records of these attempts, and the rows of the transactions kept.

        The attempts of one transaction must stand together in `rows`. At the places in `starts`,
        a new transaction begins whatever came before.
        """
        attempts = self.attempts.take(rows)
        opens = np.diff(attempts.transaction, prepend=UNKNOWN) != 0
        if starts is not None:
            opens[starts] = True
        kept = attempts.transaction[opens]
        attempts = replace(attempts, transaction=np.cumsum(opens, dtype=np.int32) - 1)
        candidates = self.candidates
        if len(candidates):
            wanted = rows.astype(candidates.attempt.dtype)
            starts = np.searchsorted(candidates.attempt, wanted)
            lengths = np.searchsorted(candidates.attempt, wanted, side="right") - starts
            owner = np.repeat(np.arange(len(rows), dtype=np.int32), lengths)
            candidates = replace(candidates.take(spans(starts, lengths)), attempt=owner)
        transactions = self.transactions.take(kept)
        return replace(
            self, transactions=transactions, attempts=attempts, candidates=candidates
        ), kept

    @property
    def keys(self) -> "pa.Array":
        """Of the transactions, for code that runs only once they all have one."""
        assert self.transactions.key is not None
        return self.transactions.key

    def with_keys(self, keys: "pa.Array") -> "Records":
        return replace(self, transactions=replace(self.transactions, key=keys))

    def first_attempts(self) -> Attempts:
        """One for each transaction."""
        opens = np.diff(self.attempts.transaction, prepend=UNKNOWN)
        return self.attempts.take(np.flatnonzero(opens))

    def keep_transactions(self, wanted: Mask) -> Self:
        return self.take_attempts(np.flatnonzero(wanted[self.attempts.transaction]))[0]
