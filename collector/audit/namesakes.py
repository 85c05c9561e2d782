"""Keeps apart the transactions of two trials that each gave out the same names.

One that comes second is stored as `NAME@` and the start of its trial's uid. That two rows agree
does not make them one transaction, since most attempts simply match. A shared clock time does, and
so does coming from the same file or from the live log of the same trial.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.ingest import fingerprints
from biotrial.schema import keys
from biotrial.schema.records import Ints, Mask, Records, known
from biotrial.schema.store import lookup, provenance
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.vocabulary import UNKNOWN

_SUFFIX = r"@[0-9a-f]{6}(-\d+)?$"
_RENAMED = f"SELECT 1 FROM transactions WHERE key GLOB '*@{'[0-9a-f]' * 6}*'"


def under_stored_names(target: Database, source: Database, records: Records) -> Records:
    """Transactions take the name that an earlier merge gave them, or that they had before one."""
    given = records.transactions.key
    assert given is not None
    if not (keys.matching(given, _SUFFIX).any() or target.value(_RENAMED)):
        return records
    stored = load_with_ids(target, "original")[0]
    held = stored.transactions.key
    assert held is not None
    stems = [pc.replace_substring_regex(side, _SUFFIX, "") for side in (given, held)]
    these, those = (
        name + fingerprints.of_attempts(side, ending=False)[fingerprints.first_rows(side)]
        for side, name in zip((records, stored), fingerprints.of_texts(*stems), strict=True)
    )
    alike: dict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(np.isin(those, these)).tolist():
        alike[int(those[row])].append(row)
    ours, theirs = _origins(target, stored), _origins(source, records)
    timed, names, new = known(keys.clock_moments(records)), held.to_pylist(), given.to_pylist()
    used, suffix, found = set[int](), _suffix(source), np.zeros(len(new), bool)
    for row in np.flatnonzero(np.isin(these, those)).tolist():
        twins = [
            twin
            for twin in alike[int(these[row])]
            if twin not in used and (timed[row] or ours[twin] & theirs[row])
        ]
        if twins:
            twin = max(twins, key=lambda at: (suffix in names[at], names[at] == new[row]))
            used.add(twin)
            new[row], found[row] = names[twin], True
    records = _with_keys(records, pa.array(new, pa.string()))
    places = keys.key_codes(pa.array(new, pa.string()), records.transactions.device)
    return renamed(target, source, records, ~found & np.isin(places, places[found]))


def numbered_apart(
    target: Database, source: Database, records: Records, met: Ints, clashing: Mask
) -> Mask:
    """Those that clash, and those on the same devices that only happen to agree with a namesake.

    `met` holds the id that each transaction was given in a write that has been undone.
    """
    stored, ids = load_with_ids(target, "original")
    twins = np.where(np.isin(met, ids), ids.searchsorted(met), UNKNOWN)
    ours, theirs = _origins(target, stored), _origins(source, records)

    def shared(row: int) -> frozenset[str]:
        return ours[int(twins[row])] & theirs[row]

    # Laptops that began as copies of one trial have one uid, which then shows nothing.
    void = frozenset[str]().union(*map(shared, np.flatnonzero(clashing & known(twins)).tolist()))
    devices = records.transactions.device
    doubtful = (
        known(twins) & np.isin(devices, devices[clashing]) & ~known(keys.clock_moments(records))
    )
    apart = clashing.copy()
    apart[[row for row in np.flatnonzero(doubtful).tolist() if shared(row) <= void]] = True
    return apart


def renamed(target: Database, source: Database, records: Records, which: Mask) -> Records:
    given = records.transactions.key
    assert given is not None
    stems, due = pc.replace_substring_regex(given, _SUFFIX, ""), which.copy()
    for number in count(1):
        suffix = _suffix(source) + (f"-{number}" if number > 1 else "")
        new = pc.binary_join_element_wise(stems, suffix, "")
        free = (
            due
            & ~known(lookup.stored_ids(target, records, new))
            & ~np.asarray(pc.is_in(new, given))
        )
        free[free] = keys.occurrences(keys.key_codes(new, records.transactions.device)[free]) == 0
        given = pc.if_else(pa.array(free), new, given)
        if not (due := due & ~free).any():
            break
    return _with_keys(records, given)


def _suffix(source: Database) -> str:
    return f"@{source.value('SELECT uid FROM trial')[:6]}"


def _with_keys(records: Records, new: pa.Array) -> Records:
    return replace(records, transactions=replace(records.transactions, key=new))


def _origins(database: Database, records: Records) -> list[frozenset[str]]:
    """For each transaction of the whole trial, its files' hashes and uids, and its live logs."""
    query = "SELECT id, uid, digest FROM sources"
    marks = {id_: frozenset(own) for id_, *own in database.execute(query)}
    found = [frozenset[str]()] * len(records.transactions)
    for origin, rows in provenance.origins(database)[1].items():
        own = marks.get(origin, frozenset([str(origin)]))
        for row in np.unique(records.attempts.transaction[rows]).tolist():
            found[row] = found[row] | own if found[row] else own
    return found
