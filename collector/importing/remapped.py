"""Finds rows that are stored already, from a file whose devices or people were read otherwise.

Such rows have other keys, so only their times show that they are the same.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from biotrial.schema import keys
from biotrial.schema.records import Ints, Mask, Records, known
from biotrial.schema.store import lookup, provenance
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.names import find_id, names_in

SAMPLED = 1_000  # rows of a batch
TELLING_TIMES = 5  # equal times that chance does not explain
TELLING_SHARE = 0.8  # of the times in the span that two files share


def read_otherwise(database: Database, records: Records, timed: Mask, source_id: int) -> int | None:
    """An import with the times of these rows, where only one side names devices or people.

    `timed` marks the transactions that are keyed by their time.
    """
    rows = np.flatnonzero(timed)
    rows = rows[:: len(rows) // SAMPLED + 1]
    instants = keys.instants(records.keys.take(rows))
    devices = np.array(records.names.devices)[records.transactions.device[rows]]
    if len(found := _at_those_times(database, devices, instants)) < TELLING_TIMES:
        return None
    stored, ids = load_with_ids(database, "original", found)
    origins = provenance.first_imports(database, lookup.first_attempt_ids(database, ids))
    ours, theirs = _times(instants), _times(keys.instants(stored.keys))
    for origin in sorted({*origins.tolist()} - {0, source_id}):
        own = np.flatnonzero(origins == origin)
        shared = np.unique(theirs[own])
        spanned = np.unique(ours[(ours >= shared[0]) & (ours <= shared[-1])])
        is_same = len(shared) >= max(TELLING_TIMES, TELLING_SHARE * len(spanned))
        if is_same and _named(stored, own) != _named(records, rows[np.isin(ours, shared)]):
            return int(origin)
    return None


def _at_those_times(database: Database, devices: NDArray[np.str_], instants: pa.Array) -> list[int]:
    """On a row's own device, where the unnamed device may stand for any."""
    names = {"", *devices.tolist()}
    if (unnamed := devices == "").any():
        names = {*names_in(database, "devices").values()}
    found: list[int] = []
    for name in names:
        if device := find_id(database, "devices", name):
            starts = instants.filter((devices == name) | unnamed) if name else instants
            found += lookup.starting_with(database, np.full(len(starts), device), starts)
    return sorted(found)


def _times(instants: pa.Array) -> Ints:
    return np.array([int(instant[:-1]) for instant in instants.to_pylist()])


def _named(records: Records, rows: Ints) -> tuple[bool, bool]:
    """Whether any of these rows names its device, and whether any names a person."""
    t = records.transactions.take(rows)
    devices = any(records.names.devices[code] for code in np.unique(t.device))
    return devices, bool((known(t.subject) | known(t.claimed)).any())
