"""Finds stored transactions by their keys."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.schema.keys import is_family
from biotrial.schema.records import Ints, Records, Transactions
from biotrial.schema.store.database import Database
from biotrial.schema.store.upsert import find_ids
from biotrial.schema.vocabulary import UNKNOWN

_LAST_SIGN = "\U0010ffff"


def device_ids(database: Database, records: Records) -> Ints:
    """The id of each transaction's device, or UNKNOWN."""
    query = "SELECT id FROM devices WHERE name = ?"
    ids = [database.value(query, (name,)) or UNKNOWN for name in records.names.devices]
    return np.array(ids, np.int32)[records.transactions.device]


def stored_ids(database: Database, records: Records, keys: pa.Array) -> Ints:
    """The id of the transaction stored under each of these keys on the same device, or UNKNOWN."""
    if database.is_partial:
        database.fetch(keys.drop_null().to_pylist())
    return find_ids(database, Transactions, {"device": device_ids(database, records), "key": keys})


def on_any_device(database: Database, keys: Sequence[str]) -> list[int]:
    found = database.execute(
        "SELECT t.id FROM json_each(?) j CROSS JOIN devices d CROSS JOIN transactions t "
        "WHERE t.device_id = d.id AND t.key = j.value",
        (json.dumps(keys),),
    )
    return sorted({id_ for (id_,) in found})


def in_families(database: Database, starts: Sequence[str]) -> list[int]:
    """On any device. `starts` come from `keys.family`."""
    ranges = [(start, start + _LAST_SIGN * is_family(start)) for start in starts]
    found = database.execute(
        "SELECT t.id FROM json_each(?) j CROSS JOIN devices d CROSS JOIN transactions t "
        "WHERE t.device_id = d.id "
        "AND t.key BETWEEN json_extract(j.value, '$[0]') AND json_extract(j.value, '$[1]')",
        (json.dumps(ranges),),
    )
    return sorted({id_ for (id_,) in found})


def starting_with(database: Database, devices: Ints, starts: pa.Array) -> list[int]:
    """The ids of the transactions whose keys start so, each on the device of that id."""
    found: list[int] = []
    for device in np.flatnonzero(np.bincount(devices[devices != UNKNOWN])).tolist():
        own = starts.filter(devices == device)
        least, most = pc.min_max(own).as_py().values()
        any_near = "SELECT 1 FROM transactions WHERE device_id = ? AND key BETWEEN ? AND ?"
        if database.value(any_near, (device, least, most + _LAST_SIGN)):
            rows = database.execute(
                "SELECT t.id FROM json_each(?) j CROSS JOIN transactions t "
                "WHERE t.device_id = ? AND t.key BETWEEN j.value AND j.value || ?",
                (json.dumps(own.unique().to_pylist()), device, _LAST_SIGN),
            )
            found += (id_ for (id_,) in rows)
    return sorted(found)


def attempt_ids_of(database: Database, transaction_ids: Ints) -> tuple[Ints, Ints]:
    """Their attempts in order: the place of each one's transaction among these, and its id."""
    found = database.execute(
        "SELECT j.key, a.id FROM json_each(?) j CROSS JOIN attempts a "
        "WHERE a.transaction_id = j.value",
        (json.dumps(transaction_ids.tolist()),),
    )
    table = np.fromiter(found, "i4, i4")
    return table["f0"], table["f1"]


def first_attempt_ids(database: Database, transaction_ids: Ints) -> Ints:
    places, ids = attempt_ids_of(database, transaction_ids)
    return ids[np.flatnonzero(np.diff(places, prepend=UNKNOWN))]
