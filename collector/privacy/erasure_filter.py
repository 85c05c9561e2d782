"""Keeps what erasure and retention took out from coming back by an import, a merge or a station."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from biotrial.collector.privacy import tombstones
from biotrial.collector.privacy.redaction import Redactor, changed, withdrawn_among
from biotrial.collector.privacy.stand_ins import with_searches_mated
from biotrial.schema import keys
from biotrial.schema.errors import Problem
from biotrial.schema.records import Floats, Ints, Mask, Records, known
from biotrial.schema.store import withdrawals
from biotrial.schema.store.database import Database
from biotrial.schema.store.lookup import stored_ids
from biotrial.schema.vocabulary import UNKNOWN

MAY_BE_THEIRS = "its text was removed, as it may be that of a person who withdrew"
_CELL = re.compile(r"""[^\s,;|:"'{}\[\]]+""")


class Admitted(NamedTuple):
    records: Records
    attempts: Ints  # the rows of those given that are left
    transactions: Ints


def admit(database: Database, records: Records, *, by_marks: bool = True) -> Admitted:
    """The records, which must have keys, without the people who withdrew.

    A merge has gone by the marks of erased transactions already, and knew more.
    """
    if not withdrawals.anyone_withdrew(database) or not len(records.attempts):
        return Admitted(
            records, np.arange(len(records.attempts)), np.arange(len(records.transactions))
        )
    records = redacted_names(database, records)
    if by_marks:
        theirs, gone = withdrawn_in(database, records)
    else:
        theirs = np.zeros(len(records.transactions), bool)
        gone = withdrawn_among(database, records.names.subjects)
    theirs |= tombstones.belonging_to(records, gone)
    if gone:
        listed = records.candidates
        nameless = np.where(np.isin(listed.subject, gone), np.int32(UNKNOWN), listed.subject)
        records = replace(records, candidates=replace(listed, subject=nameless))
    rows = np.flatnonzero(~theirs[records.attempts.transaction])
    records, kept = records.take_attempts(rows)
    return Admitted(records, rows, kept)


def withdrawn_in(
    database: Database, records: Records, origin: Database | None = None
) -> tuple[Mask, list[int]]:
    """The transactions, as logged, that are marked as erased; and the people who withdrew."""
    theirs, stand_ins = tombstones.marked(database, records, origin)
    return theirs, [*withdrawn_among(database, records.names.subjects), *stand_ins]


def redacted_names(database: Database, records: Records) -> Records:
    """With keys, devices, reasons and levels as erasure leaves them."""
    given, names = records.keys, records.names
    redactor = Redactor.of_withdrawals(database, names.subjects)
    if new := redactor.keys(given):
        given = pa.array(changed(given.to_pylist(), new), pa.string())
    names = replace(
        names,
        devices=changed(names.devices, redactor.names(names.devices)),
        labels=changed(names.labels, redactor.labels(names.labels)),
        factors=changed(names.factors, redactor.factors(names.factors)),
    )
    return replace(records.with_keys(given), names=names)


def expired(
    database: Database, records: Records, dates: Callable[[], Floats] | None = None
) -> tuple[Records, Mask]:
    """The records, and which of their transactions retention would have deleted.

    `dates` gives a better time for each transaction than its clock's as logged.
    """
    t = records.transactions
    if (horizon := withdrawals.deletion_horizon(database)) is None:
        return records, np.zeros(len(t), bool)
    old = (dates() if dates else keys.clock_moments(records)) < horizon
    if not old.any():
        return records, old
    old &= ~known(stored_ids(database, records, records.keys))
    return with_searches_mated(records, old), old


def bad_rows_of_the_withdrawn(database: Database, texts: Sequence[str | None]) -> dict[int, bool]:
    """The places of the rows that may name such a person, and whether they surely do."""
    redactor = Redactor.of_withdrawals(database)
    sure = redactor.labels(texts)
    return {
        place: place in sure
        for place in redactor.prose(texts)
        if place in sure or withdrawn_among(database, _CELL.findall(texts[place] or ""))
    }


def admit_bad_rows(database: Database, problems: Sequence[Problem]) -> list[Problem]:
    """Those that may be kept: a bad row that names a person who withdrew is their data."""
    theirs = bad_rows_of_the_withdrawn(
        database, [f"{p.row or ''}\n{p.value or ''}" for p in problems]
    )
    return [
        Problem(MAY_BE_THEIRS, problem.line) if place in theirs else problem
        for place, problem in enumerate(problems)
        if not theirs.get(place)
    ]
