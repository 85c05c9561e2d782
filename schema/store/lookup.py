"""Finds stored transactions by their keys."""

import json
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.schema.keys import RETIRED, is_family
from biotrial.schema.records import Ints, Records, Transactions
from biotrial.schema.store.database import Database
from biotrial.schema.store.names import find_id
from biotrial.schema.store.upsert import find_ids
from biotrial.schema.vocabulary import UNKNOWN

_LAST_SIGN = "\U0010ffff"


def device_ids(database: Database, records: Records) -> Ints:
    """The id of each transaction's device, or UNKNOWN."""
    ids = [find_id(database, "devices", name) or UNKNOWN for name in records.names.devices]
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


def has_tagged_keys(database: Database) -> bool:
    """Whether a merge may have renamed a transaction; see `keys.TAG`."""
    return bool(
        database.value(f"SELECT 1 FROM transactions WHERE key GLOB '*@[a-f]{'[0-9a-f]' * 5}*'")
    )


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


def attempt_times(database: Database, transaction_id: int) -> dict[int, Any]:
    """By number, in order."""
    query = "SELECT number, coalesce(started, ended) FROM attempts WHERE transaction_id = ?"
    return dict(database.execute(f"{query} ORDER BY number", (transaction_id,)))


def alterations(database: Database) -> Any:
    """Whether anything is corrected, and the time before which retention has removed names."""
    return database.execute(
        "SELECT EXISTS (SELECT 1 FROM corrections), "
        "(SELECT max(horizon) FROM retentions WHERE NOT deleted)"
    ).fetchone()


def is_untouched(database: Database, key: str) -> bool:
    """Whether no erasure, retention or correction can bear on a transaction of this key."""
    removed, corrected = database.execute(
        "SELECT EXISTS (SELECT 1 FROM withdrawals) OR EXISTS (SELECT 1 FROM retentions), "
        "EXISTS (SELECT 1 FROM corrections)"
    ).fetchone()
    return not (removed or (corrected and corrected_among(database, [key])))


def corrected_keys(database: Database) -> dict[int, str]:
    """Of the transactions that have corrections, by id."""
    query = "SELECT id, key FROM transactions WHERE id IN (SELECT transaction_id FROM corrections)"
    return dict(database.execute(query))


def corrected_among(database: Database, keys: Sequence[str] | pa.Array) -> list[int]:
    """The transactions of these keys, on any device, that have corrections."""
    corrections, devices = database.execute(
        "SELECT (SELECT max(id) FROM corrections), (SELECT max(id) FROM devices)"
    ).fetchone()
    if (corrections or 0) < len(keys) * (devices or 0):  # whichever takes fewer lookups
        stored = corrected_keys(database)
        held = pa.array(stored.values(), pa.string())
        return sorted(compress(stored, pc.is_in(held, pa.array(keys, pa.string())).to_pylist()))
    found = database.execute(
        "SELECT DISTINCT transaction_id FROM corrections "
        "WHERE transaction_id IN (SELECT value FROM json_each(?)) ORDER BY 1",
        (json.dumps(on_any_device(database, [*map(str, keys)])),),
    )
    return [id_ for (id_,) in found]


def most_corrections(database: Database, transaction_ids: Sequence[int]) -> int:
    """The most times that any one of these was corrected."""
    most = database.value(
        "SELECT max(n) FROM (SELECT count(DISTINCT recorded) AS n FROM corrections "
        "WHERE transaction_id IN (SELECT value FROM json_each(?)) GROUP BY transaction_id)",
        (json.dumps(transaction_ids),),
    )
    return int(most or 0)


def retired_retries(database: Database) -> dict[tuple[Any, ...], str]:
    """The keys of transactions that lost their names, by the device, number and time of a retry."""
    found = database.execute(
        "SELECT t.key, d.name, a.number, coalesce(a.started, a.ended) FROM attempts a "
        "JOIN transactions t ON t.id = a.transaction_id JOIN devices d ON d.id = t.device_id "
        f"WHERE a.number > 1 AND t.key GLOB '{RETIRED}*'"
    )
    return {tuple(facts): key for key, *facts in found}
