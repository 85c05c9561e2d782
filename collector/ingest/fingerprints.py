"""Hashes of what records say, which are equal in any trial and under any coding of their names.

They compare records within one process, and are never stored.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from biotrial.schema.keys import Hashes, column_hashes, mix
from biotrial.schema.records import Columns, Ints, Records, factors_text, recode
from biotrial.schema.vocabulary import UNKNOWN

_OF_TRANSACTION = ("device", "kind", "subject", "claimed", "mated", "attack")
_ENDING = ("started", "ended", "outcome")


def of_columns(records: Records, columns: Columns, wanted: Iterable[str]) -> Hashes:
    hashes = np.zeros(len(columns), np.uint64)
    for name in wanted:
        names = getattr(records.names, columns.coded().get(name, ""), ())
        hashes += column_hashes(f"{columns.table}.{name}", getattr(columns, name), names)
    return hashes


def of_candidates(records: Records, wanted: Iterable[str] = ("subject", "score")) -> Hashes:
    """One for each attempt."""
    listed, hashes = records.candidates, np.zeros(len(records.attempts), np.uint64)
    np.add.at(hashes, listed.attempt, mix(of_columns(records, listed, ["rank", *wanted])))
    return hashes


def of_attempts(records: Records, *, ending: bool = True) -> Hashes:
    """One for each attempt, with its transaction's details but not its key."""
    transactions, attempts = records.transactions, records.attempts
    shared = of_columns(records, transactions, [*_OF_TRANSACTION, *_ENDING * ending])
    own = [name for name in attempts.dtypes() if name != "transaction"]
    return (
        shared[attempts.transaction] + of_columns(records, attempts, own) + of_candidates(records)
    )


def of_results(records: Records) -> Hashes:
    """How each transaction went, without anything that may name a person."""
    told = ("number", "duration", "quality", "score", "decision", "matching_time")
    attempts = of_columns(records, records.attempts, told)
    attempts += of_candidates(records, ["score"])
    hashes = of_columns(records, records.transactions, ["outcome"])
    np.add.at(hashes, records.attempts.transaction, mix(attempts))
    return hashes


def of_texts(*columns: pa.Array) -> list[Hashes]:
    """Equal for equal texts, among these columns only."""
    codes = pa.concat_arrays(columns).dictionary_encode().indices.to_numpy().astype(np.uint64)
    return np.split(mix(codes + np.uint64(1)), np.cumsum([len(c) for c in columns])[:-1])


def of_places(*sides: tuple[Records, pa.Array]) -> list[Hashes]:
    """For each side's transactions, a hash of their device and of the text given."""
    texts = of_texts(*(text for _, text in sides))
    return [
        own + of_columns(records, records.transactions, ["device"])
        for (records, _), own in zip(sides, texts, strict=True)
    ]


def first_rows(records: Records) -> Ints:
    """The row of each transaction's first attempt."""
    return np.flatnonzero(np.diff(records.attempts.transaction, prepend=UNKNOWN))


def without_factors(records: Records, unwanted: Collection[str]) -> Records:
    if not unwanted:
        return records
    kept = [
        {name: level for name, level in json.loads(text).items() if name not in unwanted}
        for text in records.names.factors
    ]
    codes = [code if levels else UNKNOWN for code, levels in enumerate(kept)]
    return replace(
        records,
        attempts=replace(records.attempts, factors=recode(records.attempts.factors, codes)),
        names=replace(records.names, factors=list(map(factors_text, kept))),
    )
