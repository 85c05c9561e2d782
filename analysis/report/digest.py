"""A SHA-256 of the records analysed that does not depend on the order of their rows."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biotrial.schema.records import Columns, Ints, Names, Records, is_blank, known, recode

Words = NDArray[np.uint64]
_OWNERS = ("transaction", "attempt")  # row numbers, which do depend on the order


def digest(records: Records) -> str:
    """Transactions' keys are left out: no figure depends on them, and many are made up."""
    ordered = _in_order(records)
    sha = hashlib.sha256()
    for columns in (ordered.transactions, ordered.attempts, ordered.candidates):
        for name, values, names in _contents(columns, ordered.names, owners=True):
            sha.update(json.dumps([columns.table, name, len(values), names]).encode())
            sha.update(values.astype(values.dtype.newbyteorder("<"), copy=False).data)
    subjects = ordered.transactions.subject
    present = (ordered.names.subjects[code] for code in np.unique(subjects[known(subjects)]))
    crew = {who: levels for who in present if (levels := records.demographics.get(who))}
    sha.update(json.dumps(crew, sort_keys=True).encode())
    return sha.hexdigest()


def _in_order(records: Records) -> Records:
    """Transactions sorted by a quick hash of all that they hold."""
    marks, below = None, None
    for columns, owner in (
        (records.candidates, records.candidates.attempt),
        (records.attempts, records.attempts.transaction),
        (records.transactions, None),
    ):
        own = np.zeros(len(columns), np.uint64)
        if marks is not None and below is not None:
            np.add.at(own, below, marks)
        for _, values, _ in _contents(columns, records.names, owners=False):
            own += values.view(np.uint64) if values.dtype.kind == "f" else values.astype(np.uint64)
            _stir(own)
        marks, below = own, owner
    rank = np.empty(len(own), np.int32)
    rank[np.argsort(own)] = np.arange(len(own))
    return records.take_attempts(np.argsort(rank[records.attempts.transaction], kind="stable"))[0]


def _stir(words: Words) -> None:
    words += np.uint64(0x9E3779B97F4A7C15)
    words ^= words >> np.uint64(31)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(29)


def _contents(
    columns: Columns, names: Names, *, owners: bool
) -> Iterator[tuple[str, NDArray[Any], list[str]]]:
    """Each column that holds anything, in the one form that its values have."""
    for name in columns.dtypes():
        values = getattr(columns, name)
        if (name in _OWNERS and not owners) or is_blank(values) or not known(values).any():
            continue
        if table := columns.coded().get(name):
            yield name, *_by_name(values, getattr(names, table))
        elif values.dtype.kind == "f":
            yield name, np.where(known(values), values + 0.0, np.nan), []  # one zero and one NaN
        else:
            yield name, values, []


def _by_name(codes: Ints, names: list[str]) -> tuple[Ints, list[str]]:
    """Codes into the sorted list of the names in use."""
    used = sorted(np.flatnonzero(np.bincount(codes + 1)[1:]).tolist(), key=names.__getitem__)
    places = np.zeros(len(names), np.int32)
    places[used] = np.arange(len(used))
    return recode(codes, places), [names[code] for code in used]
