"""Keeps apart the transactions of two trials that each gave out the same names.

One that comes second is stored as `NAME@` and six characters of its trial's uid. That two rows
agree does not make them one transaction, since most attempts simply match. A shared clock time
does, and so does coming from the same file or from the live log of the same trial.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from string import digits

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.ingest import fingerprints
from biotrial.collector.privacy import stand_ins
from biotrial.schema import keys
from biotrial.schema.errors import Problem, quote
from biotrial.schema.records import Ints, Mask, Records, known
from biotrial.schema.store import lookup, provenance, withdrawals
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.vocabulary import UNKNOWN


def under_stored_names(
    target: Database, source: Database, records: Records
) -> tuple[Records, Mask]:
    """Transactions take the name that an earlier merge gave them, or that they had before one.

    Also says which of them may or may not be the stored one of their name: retention has taken
    the people out of either, and nothing else shows.
    """
    given, bare = records.keys, stand_ins.are_bare(records)
    doubtful = np.zeros(len(given), bool)
    tagged = keys.matching(given, keys.TAG).any() or lookup.has_tagged_keys(target)
    if not (tagged or (bare.any() and withdrawals.names_horizon(target))):
        return records, doubtful
    stored = load_with_ids(target, "original")[0]
    sides, held = (records, stored), stored.keys
    named = [~keys.are_retired(side.keys) for side in sides]
    stems = [side.keys for side in sides]
    if not all(each.all() for each in named):
        stems = [stand_ins.retired_stems(side) for side in sides]
    these, those = fingerprints.of_places(*zip(sides, map(keys.without_tags, stems), strict=True))
    contents = [
        fingerprints.of_attempts(side, ending=False)[fingerprints.first_rows(side)]
        for side in sides
    ]
    # Only these can change, and the thousands of keyless rows of one day need not be compared.
    at_stake = [these[bare | keys.matching(given, keys.TAG)], those[keys.matching(held, keys.TAG)]]
    wanted = np.intersect1d(np.concatenate(at_stake), np.intersect1d(these, those))
    alike: dict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(np.isin(those, wanted)).tolist():
        alike[int(those[row])].append(row)
    ours, theirs = _lineages(target, stored), _lineages(source, records)
    timed, found = known(keys.clock_moments(records)), np.zeros(len(given), bool)
    their_tags, tags = keys.tags(held).to_pylist(), keys.tags(given).to_pylist()
    own_tag = _tag(source)
    for row in np.flatnonzero(np.isin(these, wanted)).tolist():
        ranks = {}
        for twin in alike[int(these[row])]:
            kin, unlinked = bool(ours[twin] & theirs[row]), not (named[0][row] and named[1][twin])
            same = unlinked or contents[0][row] == contents[1][twin]
            if same and (kin or timed[row] or (unlinked and not bare[row])):
                ranks[twin] = (kin, own_tag in their_tags[twin], their_tags[twin] == tags[row])
            doubtful[row] |= unlinked and bare[row] and their_tags[twin] == tags[row]
        if ranks:
            alike[int(these[row])].remove(twin := max(ranks, key=ranks.__getitem__))
            tags[row], found[row] = their_tags[twin], True
    new = pc.binary_join_element_wise(keys.without_tags(given), pa.array(tags, pa.string()), "")
    records, places = records.with_keys(new), keys.key_codes(new, records.transactions.device)
    displaced = ~found & np.isin(places, places[found])
    return renamed(target, source, records, displaced), doubtful & ~found & ~displaced


def problems(records: Records, doubtful: Mask) -> Iterator[Problem]:
    for key in records.keys.filter(doubtful).to_pylist():
        yield Problem(
            f"transaction {quote(key)} has no time or score, and retention has removed its people "
            "in one of the databases, so nothing shows whether it is the same as the transaction "
            "of that name here"
        )


def numbered_apart(
    target: Database, source: Database, records: Records, met: Ints, clashing: Mask
) -> Mask:
    """Those that clash, and those on the same devices that only happen to agree with a namesake.

    `met` holds the id that each transaction was given in a write that has been undone.
    """
    stored, ids = load_with_ids(target, "original")
    twins = np.where(np.isin(met, ids), ids.searchsorted(met), UNKNOWN)
    ours, theirs = _lineages(target, stored), _lineages(source, records)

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
    given = records.keys
    stems, due = keys.without_tags(given), which.copy()
    for number in count(1):
        suffix = _tag(source) + (f"-{number}" if number > 1 else "")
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
    return records.with_keys(given)


def _tag(source: Database) -> str:
    return "@" + source.trial_uid().lstrip(digits).ljust(6, "a")[:6]


def _lineages(database: Database, records: Records) -> list[frozenset[str]]:
    return provenance.lineages(database, records.attempts.transaction)
