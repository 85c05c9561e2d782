"""Knows a trial's own export again, which shows records as corrected and with demographics."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.ingest import fingerprints
from biotrial.collector.privacy.stand_ins import retired_stems
from biotrial.schema import keys
from biotrial.schema.records import Ints, Records, known
from biotrial.schema.store import lookup
from biotrial.schema.store.crew import trait_names
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.vocabulary import UNKNOWN

FEW = 100  # combinations of factors, which show all that an export has renamed


def stored_as(database: Database, records: Records, corrected: bool) -> Ints:
    """The id of each transaction that an export of this trial has shown just so, or UNKNOWN."""
    settled = np.full(len(records.transactions), UNKNOWN, np.int32)
    traits = _factors_of_an_export(database, records)
    if not (traits or corrected):
        return settled
    if not (ids := _altered_by_export(database, records.keys, all_of_them=bool(traits))):
        return settled
    original = load_with_ids(database, "original", ids)[0]
    wanted = np.asarray(pc.is_in(records.keys, original.keys))
    rows = np.flatnonzero(wanted)
    coming = records.keep_transactions(wanted)
    starts = fingerprints.first_rows(coming)

    def found_in(version: Records, ignored: set[str]) -> Ints:
        sides = [fingerprints.without_factors(each, ignored) for each in (coming, version)]
        names = fingerprints.of_texts(*(side.keys for side in sides))
        these, those = (
            fingerprints.of_attempts(side) + name[side.attempts.transaction]
            for side, name in zip(sides, names, strict=True)
        )
        owners = np.append(version.attempts.transaction, UNKNOWN)[keys.paired(these, those)]
        return np.minimum.reduceat(owners, starts)

    as_logged = known(found_in(original, set()))
    for count in range(lookup.most_corrections(database, ids) + 1):
        version, version_ids = load_with_ids(database, "corrected", ids, acts=count)
        found = found_in(version, traits)
        new = known(found) & ~as_logged
        settled[rows[new]] = version_ids[found[new]]
    return settled


def retired_as(database: Database, records: Records) -> Ints:
    """The same for transactions that were corrected, exported, and then lost their names here."""
    settled = np.full(len(records.transactions), UNKNOWN, np.int32)
    corrected = lookup.corrected_keys(database).items()
    if not (ids := sorted(id_ for id_, key in corrected if key.startswith(keys.RETIRED))):
        return settled
    original, coming = load_with_ids(database, "original", ids)[0], _without_names(records)
    as_logged = np.isin(coming, _without_names(original))
    timed = known(keys.moments(records.first_attempts(), records.transactions.started))
    for count in range(1, lookup.most_corrections(database, ids) + 1):
        version, version_ids = load_with_ids(database, "corrected", ids, acts=count)
        twins = keys.paired(coming, _without_names(version))
        rows = np.flatnonzero(known(twins) & ~as_logged)
        places = np.searchsorted(ids, version_ids[twins[rows]])
        # With no time, only the old name tells, and it must make the one that is stored.
        tried = np.zeros(len(ids), int)
        tried[places] = rows
        stems = retired_stems(original.with_keys(records.keys.take(tried)))
        sure = timed[rows] | np.asarray(pc.equal(stems, keys.stems(original.keys)))[places]
        settled[rows[sure]] = version_ids[twins[rows[sure]]]
    return settled


def _without_names(records: Records) -> keys.Hashes:
    first = fingerprints.of_columns(records, records.first_attempts(), ["started", "ended"])
    own = fingerprints.of_columns(records, records.transactions, ["device", "kind"])
    return first + own + fingerprints.of_results(records)


def _factors_of_an_export(database: Database, records: Records) -> set[str]:
    """Those that the records have only as an export gives them: demographics, and renamed ones."""
    if not records.names.factors or len(records.attempts) == 1:  # too dear for a live attempt
        return set()
    texts = pa.array(records.names.factors, pa.string())
    traits = {
        trait
        for trait in trait_names(database)
        if pc.any(pc.match_substring(texts, json.dumps(trait, ensure_ascii=False) + ":")).as_py()
    }
    for text in texts.filter(pc.match_substring(texts, ' (factor)":')).to_pylist()[:FEW]:
        renamed = [name for name in json.loads(text) if name.endswith(" (factor)")]
        traits |= {*renamed, *(name.removesuffix(" (factor)") for name in renamed)}
    return traits


def _altered_by_export(database: Database, given: pa.Array, *, all_of_them: bool) -> list[int]:
    """The stored transactions of these keys that an export may show otherwise than as logged."""
    if all_of_them:
        return lookup.on_any_device(database, given.to_pylist())
    return lookup.corrected_among(database, given)
