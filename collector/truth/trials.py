"""Joins a trial's scans to its records each time that they are loaded.

The join is imported late, since most trials have no scans.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from biotrial.schema.errors import BiotrialError
from biotrial.schema.keys import clock_moments
from biotrial.schema.records import Records, known
from biotrial.schema.store import provenance
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.plans import current_plan
from biotrial.schema.store.scans import has_scans, load_scans
from biotrial.schema.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from biotrial.collector.truth.pairing import Pairing


def stored_pairing(database: Database, records: Records) -> "Pairing | None":
    """Of the whole trial's `records` and its scans, if it has any."""
    if not has_scans(database):
        return None
    from biotrial.collector.truth.pairing import pair

    return pair(records, load_scans(database), current_plan(database))


def joined(database: Database, records: Records) -> Records:
    """The whole trial's corrected `records`, with the truth of its scans if it has any."""
    if not has_scans(database):
        return records
    from biotrial.collector.truth.exclusions import pair_corrected
    from biotrial.collector.truth.join import join

    return join(pair_corrected(database, records, load_scans(database), current_plan(database)))


def with_scanned_subjects(database: Database, records: Records) -> Records:
    """The whole trial's transactions row for row, each with the person scanned as its subject."""
    if not (pairing := stored_pairing(database, records)):
        return records
    t = pairing.records.transactions
    scanned = np.append(pairing.passages.entries.subject, np.int32(UNKNOWN))[pairing.passage]
    subject = np.where(known(t.subject) | ~pairing.joined, t.subject, scanned)
    return replace(pairing.records, transactions=replace(t, subject=subject))


def refuse_joined_copies(database: Database, source_id: int, name: str) -> None:
    """An export names the people whom the stored events do not, and so passes for new attempts."""
    if not has_scans(database):
        return
    records = load_records(database, version="amended", attempt_ids=True)
    t, ids = records.transactions, records.first_attempts().id
    assert ids is not None
    new, nameless = np.isin(ids, provenance.first_from(database, source_id)), ~known(t.subject)
    moments = t.device + 1j * clock_moments(records)  # pairs that `isin` can compare
    if np.isin(moments[new & ~nameless], moments[~new & nameless]).any():
        raise BiotrialError(
            f"{name} is an export of events that the database already holds, joined to their "
            "scans. It would count them twice, so nothing was stored."
        )
