"""Joins a failure to the next event on its reader, as an estimate of the transactions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.schema.policy import MOST_ATTEMPTS
from biotrial.schema.records import Floats, Ints, Mask
from biotrial.schema.vocabulary import MICROSECONDS, Decision, Kind


def join_retries(rows: pa.Table, readers: Ints, times: Floats, window: float) -> pa.Table:
    """Each run of failures, and the event that ends it, as one transaction.

    Events of one instant keep their order.
    """
    order = np.lexsort((times, readers))
    if "transaction" not in rows.column_names:
        rows = rows.append_column("transaction", _keys(order, readers, times))
    keys = rows["transaction"].combine_chunks()
    same = raw.levels(keys)[0].astype(np.int64) << 32 | readers
    _, firsts, repeats = np.unique(same, return_index=True, return_inverse=True)
    order = order[np.isin(order, firsts)]  # pages that overlap repeat events
    kind, decision = (rows[n].fill_null(-1).to_numpy()[order] for n in ("kind", "decision"))
    claimed = raw.levels(rows["claimed"].combine_chunks())[0][order]
    retried = (decision[:-1] != Decision.MATCH) & (kind[:-1] != Kind.FALLBACK)
    retried &= np.diff(times[order]) <= window * MICROSECONDS
    for alike in (readers[order], kind, claimed):
        retried &= np.diff(alike) == 0
    numbers = _places_in_runs(retried) % MOST_ATTEMPTS
    opener, number = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int32)
    opener[order], number[order] = order[np.arange(len(order)) - numbers], numbers + 1
    rows = rows.drop_columns(["transaction", "attempt"])
    rows = rows.append_column("transaction", keys.take(opener[firsts][repeats]))
    return rows.append_column("attempt", pa.array(number[firsts][repeats]))


def _keys(order: Ints, readers: Ints, times: Floats) -> pa.Array:
    """For events with no number: the instant, and the place among the reader's events at it."""
    moments, place = np.nan_to_num(times).astype(np.int64), np.empty(len(order), np.int64)
    place[order] = _places_in_runs((np.diff(moments[order]) == 0) & (np.diff(readers[order]) == 0))
    parts = (pa.array(part).cast(pa.string()) for part in (moments, place + 1))
    return pc.binary_join_element_wise(*parts, " #")


def _places_in_runs(continues: Mask) -> Ints:
    """From 0. `continues` says of each row but the first whether it is in the run before it."""
    places = np.arange(len(continues) + 1)
    within: Ints = places - np.maximum.accumulate(places * np.append(True, ~continues))
    return within
