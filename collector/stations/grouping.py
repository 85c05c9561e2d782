"""Stores many postings at the cost of few, each with the result that it would have alone."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from biotrial.collector.files.objects import read_objects
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.site_zone import in_site_zone
from biotrial.collector.ingest.ingestion import Ingestion
from biotrial.collector.ingest.writer import Stored, Writer
from biotrial.collector.stations.postings import Posting
from biotrial.schema.errors import BadInput, DatabaseError
from biotrial.schema.store.database import Database
from biotrial.schema.store.plans import current_plan

NAME = "the request"
VAGUE = (
    "Rows with no time were taken for repeats of earlier ones. If they are new attempts, send "
    "them with a time, or with a transaction and an attempt number."
)


@dataclass(frozen=True)
class Receipt:
    stored: Stored
    notes: Sequence[str] = ()


Results = dict[Posting, Receipt | Exception]


def store_postings(
    database: Database, postings: Sequence[Posting], timezone: str | None = None
) -> Results:
    """Nothing is stored of a posting whose result is an error. Only the database's are raised."""
    results: Results = {}
    with database.writing():
        options = in_site_zone(ReadOptions(timezone=timezone), current_plan(database))
        for group in _groups(postings):
            results |= _store(database, group, options)
    return results


@dataclass
class _Group:
    postings: list[Posting] = field(default_factory=list)
    claims: set[Hashable] = field(default_factory=set)


def _groups(postings: Sequence[Posting]) -> Iterator[list[Posting]]:
    """None of them has been answered, so any order is one in which they might have come."""
    families: dict[Hashable, list[_Group]] = {}
    for posting in postings:
        if (plain := posting.plain) is None:
            yield [posting]
            continue
        groups = families.setdefault(plain.family, [])
        group = next((group for group in groups if group.claims.isdisjoint(plain.claims)), None)
        if group is None:
            groups.append(group := _Group())
        group.postings.append(posting)
        group.claims |= plain.claims
    yield from (group.postings for groups in families.values() for group in groups)


def _store(database: Database, group: list[Posting], options: ReadOptions) -> Results:
    try:
        with database.writing():
            return _write(database, group, options)
    except DatabaseError:
        raise
    except Exception as error:  # even a bug that one request meets must not fail the others
        if len(group) == 1:
            return {group[0]: error}
        parts = _split(group, error)
    return {p: result for part in parts for p, result in _store(database, part, options).items()}


def _split(group: list[Posting], error: Exception) -> list[list[Posting]]:
    """Those that the error names, one by one, and the rest together; failing that, halves."""
    lines = [p.line for p in error.problems if p.line] if isinstance(error, BadInput) else []
    named = set(_owners(group)[np.array(lines, int)].tolist())
    if not named:
        return [group[: len(group) // 2], group[len(group) // 2 :]]
    rest = [posting for place, posting in enumerate(group) if place not in named]
    return [part for part in (rest, *([group[place]] for place in sorted(named))) if part]


def _owners(group: list[Posting]) -> Any:
    """The place in the group of the posting that each line, from 1, belongs to."""
    return np.repeat(np.arange(-1, len(group)), [1, *(len(posting.rows) for posting in group)])


def _write(database: Database, group: list[Posting], options: ReadOptions) -> Results:
    first = group[0]
    if first.plain is None:
        source = read_objects(first.rows, options, name=NAME)
        if first.sender:
            source = replace(source, digest=first.salted(source.digest))
        return {first: Receipt(Ingestion(source).store(Writer(database)), source.notes)}
    rows = [row for posting in group if posting.plain for row in posting.plain.rows]
    ingestion = Ingestion(read_objects(rows, options, name=NAME))
    stored = ingestion.store(Writer(database))
    if len(group) == 1:
        return {first: _receipt(first, stored)}
    if stored.withdrawn or stored.expired:
        raise LookupError("the writer does not say whose they were")
    added = np.bincount(
        _owners(group)[np.concatenate(ingestion.new_lines)], minlength=len(group)
    ).tolist()
    return {
        posting: _receipt(posting, Stored(added=new, repeated=len(posting.rows) - new))
        for posting, new in zip(group, added, strict=True)
    }


def _receipt(posting: Posting, stored: Stored) -> Receipt:
    return Receipt(stored, [VAGUE] if stored.repeated and posting.is_vague else ())
