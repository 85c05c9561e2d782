"""Records as the attempt log, with the plan's policy and the crew's demographics filled in."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.ingest.writer import under_plan
from biotrial.schema.factors import with_demographics
from biotrial.schema.headers import FIELDS as READ_AS_FIELDS
from biotrial.schema.headers import standard_factor
from biotrial.schema.log import INSTANT, LOG
from biotrial.schema.matcher_keys import logged_keys
from biotrial.schema.plan import Plan
from biotrial.schema.records import (
    Floats,
    Ints,
    Mask,
    Records,
    Transactions,
    known,
)
from biotrial.schema.spelling import FIELDS
from biotrial.schema.vocabulary import MICROSECONDS, STANDARD_FACTORS, TERMS, Caveat

BATCH = 250_000  # attempts and candidates
# `collection_policy`, even empty, tells the readers to guess nothing about the other columns.
ALWAYS = ("transaction", "attempt", "kind", "collection_policy")
EXCLUDED = "excluded"  # marks, in a person's export, the attempts that enter no figure
CAVEATS = [Caveat(bits).words for bits in range(sum(Caveat) + 1)]


class Log:
    """Columns with no value in any row are left out. Text is dictionary-encoded."""

    def __init__(self, records: Records, plan: Plan, excluded: Mask | None = None) -> None:
        # Transactions with no policy of their own are analysed under the plan's, so they take it.
        records, self.totals = _without_stopwatches(under_plan(records, plan))
        self.records, self.excluded = records, excluded
        self.keys = logged_keys(records.transactions.key or pa.array([], pa.string()))
        self.words = {
            **{name: _texts([term.word for term in terms]) for name, terms in TERMS.items()},
            **{table: _texts(names) for table, names in vars(records.names).items()},
            "caveats": _texts(CAVEATS),
        }
        self.fields = [name for name in LOG.names if name in ALWAYS or self._is_used(name)]
        self.fields += ["transaction_duration"] if known(self.totals).any() else []
        self.factors = dict(_factors(records))

    def __len__(self) -> int:
        return len(self.records.attempts)

    def __iter__(self) -> Iterator[pa.Table]:
        """At least one table, though it be empty."""
        weight = np.cumsum(np.maximum(self.records.attempts.returned, 0) + 1) // BATCH
        bounds = [0, *(np.flatnonzero(np.diff(weight)) + 1).tolist(), len(self)]
        for start, end in pairwise(bounds):
            rows = slice(start, end)
            columns = {name: self._column(name, rows) for name in self.fields}
            for name, (codes, levels) in self.factors.items():
                header = name
                while header in READ_AS_FIELDS or header in (*columns, EXCLUDED):
                    header += " (factor)"
                columns[header] = _coded(codes[rows], levels)
            if self.excluded is not None and self.excluded.any():
                columns[EXCLUDED] = _coded(self.excluded[rows].astype(int), _texts(["", "yes"]))
            yield pa.table(columns)

    def _is_used(self, name: str) -> bool:
        kind, column = FIELDS[name]
        values = getattr(getattr(self.records, kind.table), column)
        if name == "acquisition":  # even empty, it says that a failure could have been logged
            untold = self.records.transactions.caveats & Caveat.NO_ACQUISITIONS.value
            return bool(known(values).any() or not untold.all())
        if name == "device":
            return any(self.records.names.devices)
        return bool(values.any() if name == "caveats" else known(values).any())

    def _column(self, name: str, rows: slice) -> pa.Array:
        attempts = self.records.attempts
        owners = attempts.transaction[rows]
        if name == "transaction":
            return self.keys.take(owners)
        if name == "attempt":
            return pa.array(np.ascontiguousarray(attempts.number[rows]))
        if name == "transaction_duration":
            return pa.array(self.totals[owners], from_pandas=True)
        if name == "candidates":
            return self._candidates(rows)
        kind, column = FIELDS[name]
        values = getattr(getattr(self.records, kind.table), column)
        values = values[owners] if kind is Transactions else np.ascontiguousarray(values[rows])
        if (words := self.words.get(kind.coded().get(column, column))) is not None:
            return _coded(values, words)
        numbers = pa.array(values, from_pandas=True)
        return (
            numbers.cast(pa.int64()).cast(INSTANT) if LOG.field(name).type == INSTANT else numbers
        )

    def _candidates(self, rows: slice) -> pa.Array:
        listed = self.records.candidates
        offsets = listed.attempt.searchsorted(np.arange(rows.start, rows.stop + 1, dtype=np.int32))
        own = listed.take(np.arange(offsets[0], offsets[-1]))
        ids = _coded(own.subject, self.words["subjects"]).dictionary_decode()
        scores = pa.array(np.ascontiguousarray(own.score), from_pandas=True)
        return pa.ListArray.from_arrays(
            (offsets - offsets[0]).astype(np.int32),
            pa.StructArray.from_arrays([ids, scores], ["id", "score"]),
            mask=pa.array(~known(self.records.attempts.returned[rows])),
        )


def _without_stopwatches(records: Records) -> tuple[Records, Floats]:
    """Times that count from zero are no dates, so they are given as each transaction's seconds."""
    t = records.transactions
    timed = (t.caveats & Caveat.STOPWATCH.value != 0) & (t.started == 0)
    started, ended = (np.where(timed, np.nan, times) for times in (t.started, t.ended))
    totals = np.where(timed, t.ended / MICROSECONDS, np.nan)
    return replace(records, transactions=replace(t, started=started, ended=ended)), totals


def _texts(names: Sequence[str]) -> pa.Array:
    return pa.array(names, pa.string())


def _coded(codes: Ints, words: pa.Array) -> pa.Array:
    """Empty text is no value."""
    absent = np.append(pc.binary_length(words).to_numpy() == 0, True)[codes]
    return pa.DictionaryArray.from_arrays(pa.array(codes.astype(np.int32), mask=absent), words)


def _standard_first(name: str) -> tuple[int, str]:
    return [*STANDARD_FACTORS, None].index(standard_factor(name)), name


def _factors(records: Records) -> Iterator[tuple[str, tuple[Ints, pa.Array]]]:
    found = dict(with_demographics(records))
    for name in sorted(found, key=_standard_first):
        yield name, (found[name].codes, _texts(found[name].names))
