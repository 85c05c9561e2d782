"""The part of a trial to export: a period, or what is held about one person."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from biotrial.collector.export.offline_scores import with_scores_of
from biotrial.collector.export.scans import with_scans_of
from biotrial.collector.privacy import tombstones
from biotrial.collector.privacy.erasure import other_spellings
from biotrial.collector.privacy.redaction import Redactor, Trace, changed
from biotrial.collector.truth.trials import with_scanned_subjects
from biotrial.schema.advice import Advice, Command
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.keys import clock_moments
from biotrial.schema.matcher_keys import logged_keys
from biotrial.schema.matchers import first_of_key
from biotrial.schema.records import Mask, Records, known
from biotrial.schema.store.corrections import attempt_numbers, is_excluded
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.names import find_id
from biotrial.schema.vocabulary import UNKNOWN

OTHER = "another person"


def between(records: Records, since: int | None, until: int | None) -> Records:
    if since is None and until is None:
        return records
    return records.keep_transactions(_started_between(records, since, until))


def _started_between(records: Records, since: int | None, until: int | None) -> Mask:
    """From one instant and before another."""
    moment = clock_moments(records)
    if len(moment) and not known(moment).any():
        raise BiotrialError("no transaction has a clock time, so no period can be chosen")
    within: Mask = (moment >= (since or 0)) & (moment < (until or np.inf))
    return within


def of_person(
    database: Database, subject: str, since: int | None, until: int | None
) -> tuple[Records, Mask]:
    """What erasing them would delete, with nobody else named; and which attempts are excluded."""
    records, ids = load_with_ids(database, "amended")
    records = with_scanned_subjects(database, records)
    if not find_id(database, "subjects", subject) and subject not in records.names.subjects:
        advice = Advice("; ", Command("crew"), " lists them")
        raise BiotrialError(f"the database has no subject {quote(subject)}", advice)
    spellings = {subject, *other_spellings(database, subject)}
    own = [code for code, name in enumerate(records.names.subjects) if name in spellings]
    theirs = tombstones.belonging_to(records, own)
    if since or until:
        theirs[theirs] = _started_between(records.keep_transactions(theirs), since, until)
    excluded = [
        is_excluded(database, id_) or is_excluded(database, id_, number)
        for id_ in ids[theirs].tolist()
        for number in attempt_numbers(database, id_)
    ]
    records = with_scans_of(database, records.keep_transactions(theirs), own, since, until)
    undated = [] if since or until else [records.names.subjects[code] for code in own]
    records = with_scores_of(database, records, ids[theirs], undated)
    excluded += [True] * (len(records.attempts) - len(excluded))  # a scan or a score is no attempt
    return _naming_only(records, own), np.array(excluded, bool)


def _naming_only(records: Records, own: Sequence[int]) -> Records:
    t, attempts, names = records.transactions, records.attempts, records.names
    kept = [names.subjects[code] for code in own]
    others = [name for name in names.subjects if name not in kept]
    redactor = Redactor(map(Trace.of, others), lambda _: OTHER, lambda: kept)
    keys, first = logged_keys(records.keys).to_pylist(), first_of_key(records)
    renamed = {row: f"{key} ({first[row] + 1})" for row, key in redactor.labels(keys).items()}
    # The conditions of an impostor's attempt are about the impostor.
    by_another = (known(t.subject) & ~np.isin(t.subject, own))[attempts.transaction]
    return replace(
        records.with_keys(pa.array(changed(keys, renamed), pa.string())),
        attempts=replace(attempts, factors=np.where(by_another, UNKNOWN, attempts.factors)),
        names=replace(
            names,
            subjects=[name if name in kept else OTHER for name in names.subjects],
            labels=changed(names.labels, redactor.labels(names.labels)),
            factors=changed(names.factors, redactor.factors(names.factors)),
        ),
        demographics={name: records.demographics.get(name, {}) for name in kept},
    )
