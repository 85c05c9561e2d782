"""The attempts of one request, and whether they can be read together with those of others.

The readers weigh a whole source: a loose column name, a decimal comma or a local time takes its
meaning from the other rows. Only a posting that holds nothing of the sort is plain, and means the
same in any company.
"""

import hashlib
import json
import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from biotrial.schema.headers import LOOSE, is_personal, key, understand
from biotrial.schema.log import LOG
from biotrial.schema.values import NO_IDENTIFIER

MOST_SHARED = 200  # rows; a longer posting gains little from company
_TIMES = ("time", "started", "ended", "transaction_started")  # those that key a row
_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)", re.ASCII)
_MANGLED = re.compile(NO_IDENTIFIER)  # the readers look for these in the first rows only


class Plain(NamedTuple):
    rows: Sequence[dict[str, Any]]
    family: Hashable  # postings of one family can be one source...
    claims: frozenset[Hashable]  # ...unless they speak of the same transaction


class Posting:
    """`sender` tells apart equal postings whose rows have neither a key nor a time."""

    def __init__(self, rows: Sequence[Any], sender: str = "") -> None:
        self.rows = rows
        self.sender = sender

    def salted(self, content: object) -> str:
        """A digest for this sender alone."""
        text = json.dumps([self.sender, content], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    @cached_property
    def plain(self) -> Plain | None:
        rows = self.rows
        if not 0 < len(rows) <= MOST_SHARED or not all(map(_is_plain, rows)):
            return None
        names = {name for row in rows for name in row}
        keyed = {row.get("transaction") is not None for row in rows}
        if len(keyed) > 1 or {"time", "started"} <= names:
            return None
        if keyed == {False} and not any(row.get(name) for row in rows for name in _TIMES):
            if any(row.get("attempt") not in (None, 1) for row in rows):
                return None
            # Keyed by their place in this posting, and not in the group's source.
            digest = self.salted(rows)
            keys = (f"{digest[:12]}-{place:08}" for place in range(1, len(rows) + 1))
            rows = [row | {"transaction": k} for row, k in zip(rows, keys, strict=True)]
            keyed = {True}
        with suppress(ValueError):  # no such date, or a row that lacks the time that others have
            family = (*keyed, "time" in names, "collection_policy" in names)
            return Plain(rows, family, frozenset(map(_claim, rows)))
        return None

    @property
    def is_vague(self) -> bool:
        """Whether a new attempt that is like an earlier one would be taken for its repeat."""
        return self.plain is not None and any(
            not any(map(row.get, _TIMES)) and None in (row.get("transaction"), row.get("attempt"))
            for row in self.rows
        )


def _claim(row: dict[str, Any]) -> Hashable:
    device = str(row.get("device") if row.get("device") is not None else "")
    if row.get("transaction") is not None:
        return device, str(row["transaction"])
    return device, min(datetime.fromisoformat(row[name]) for name in _TIMES if row.get(name))


def _is_plain(row: object) -> bool:
    return type(row) is dict and all(
        (test := _test_of(name)) and (value is None or test(value)) for name, value in row.items()
    )


@lru_cache(maxsize=4096)
def _test_of(name: str) -> Callable[[Any], object] | None:
    """What a plain value of this field or factor passes; None if the name itself is in doubt."""
    if name in ("transaction", "device"):
        return _is_tidy
    if name in (*_TIMES, "transaction_ended"):
        return lambda value: type(value) is str and _INSTANT.fullmatch(value)
    if name in ("score", "quality", "duration", "matching_time"):
        return _is_number
    if name == "candidates":
        return _is_candidate_list
    if name == "factors":
        return lambda value: type(value) is dict and all(map(_is_factor, value))
    return _is_text if name in LOG.names or _is_factor(name) else None


@lru_cache(maxsize=4096)
def _is_factor(name: str) -> bool:
    tidy = re.fullmatch(r"\w{1,100}( \w{1,100}){0,9}", name) and name != "factors"
    return bool(tidy) and not (understand(name).field or key(name) in LOOSE or is_personal(name))


def _is_tidy(value: object) -> bool:
    """Text that trimming leaves alone, so that two spellings are two names."""
    if type(value) is str:
        return value.isprintable() and value.strip() == value != "" and not _MANGLED.match(value)
    return type(value) is int


def _is_number(value: object) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**53)


def _is_text(value: object) -> bool:
    # Arrow spells a column of floats, and Python a mixed one; they differ in exponents.
    return type(value) in (str, int, bool) or (type(value) is float and 1e-3 < abs(value) < 1e9)


def _is_candidate_list(value: object) -> bool:
    if type(value) is str:
        return "," not in value and "\\" not in value
    return type(value) is list and all(
        type(entry) is dict
        and entry.keys() <= {"id", "score"}
        and (entry.get("score") is None or _is_number(entry["score"]))
        for entry in value
    )
