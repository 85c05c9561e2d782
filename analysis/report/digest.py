"""A SHA-256 of the records analysed that does not depend on the order of their rows."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biotrial.schema.records import Columns, Ints, Names, Records, is_blank, known, recode

Words = NDArray[np.uint64]
_OWNERS = ("transaction", "attempt")  # row numbers, which do depend on the order


def digest(records: Records) -> str:
    """Transactions' keys are left out: no figure depends on them, and many are made up."""
    sha = hashlib.sha256()
    parts = {}
    for columns in (records.transactions, records.attempts, records.candidates):
        parts[columns.table], names = _canonical(columns, records.names)
        sha.update(json.dumps(names).encode())
    ordered = _in_order(replace(records, **parts))
    for columns in (ordered.transactions, ordered.attempts, ordered.candidates):
        for name, values in _filled(columns):
            sha.update(json.dumps([columns.table, name, len(values)]).encode())
            sha.update(values.astype(values.dtype.newbyteorder("<"), copy=False).data)
    present = np.flatnonzero(np.bincount(records.transactions.subject + 1)[1:]).tolist()
    people = (records.names.subjects[code] for code in present)
    traits = {who: levels for who in people if (levels := records.demographics.get(who))}
    sha.update(json.dumps(traits, sort_keys=True).encode())
    return sha.hexdigest()


def _in_order(records: Records) -> Records:
    """Transactions sorted by a quick hash of all that they hold."""
    attempts, candidates = records.attempts, records.candidates
    marks = _marks(candidates, np.empty(0, np.int32), np.empty(0, np.uint64))
    marks = _marks(attempts, candidates.attempt, marks)
    marks = _marks(records.transactions, attempts.transaction, marks)
    rank = np.empty(len(marks), np.int32)
    rank[np.argsort(marks)] = np.arange(len(marks))
    return records.take_attempts(np.argsort(rank[attempts.transaction], kind="stable"))[0]


def _marks(columns: Columns, owners: Ints, below: Words) -> Words:
    """A hash of each row, and of the rows below that it owns."""
    marks = np.zeros(len(columns), np.uint64)
    np.add.at(marks, owners, below)
    for name, values in _filled(columns):
        if name not in _OWNERS:
            marks += (
                values.view(np.uint64) if values.dtype.kind == "f" else values.astype(np.uint64)
            )
            _stir(marks)
    return marks


def _stir(words: Words) -> None:
    words += np.uint64(0x9E3779B97F4A7C15)
    words ^= words >> np.uint64(31)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(29)


def _filled(columns: Columns) -> Iterator[tuple[str, NDArray[Any]]]:
    named = ((name, getattr(columns, name)) for name in columns.dtypes())
    return ((name, values) for name, values in named if not is_blank(values))


def _canonical(columns: Columns, names: Names) -> tuple[Any, dict[str, list[str]]]:
    """These columns in the one form that their values have, and the names that they use."""
    kept, used = {}, {}
    for name, values in _filled(columns):
        if not known(values).any():
            continue
        if table := columns.coded().get(name):
            values, used[name] = _by_name(values, getattr(names, table))
        elif values.dtype.kind == "f":
            values = np.where(known(values), values + 0.0, np.nan)  # one zero and one NaN
        kept[name] = values
    return columns.of(len(columns), **kept), used


def _by_name(codes: Ints, names: list[str]) -> tuple[Ints, list[str]]:
    """Codes into the sorted list of the names in use."""
    used = sorted(np.flatnonzero(np.bincount(codes + 1)[1:]).tolist(), key=names.__getitem__)
    places = np.zeros(len(names), np.int32)
    places[used] = np.arange(len(used))
    return recode(codes, places), [names[code] for code in used]
