"""The part of a trial to export: a period, or what is held about one person."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from biotrial.collector.audit.corrections import attempt_numbers, is_excluded
from biotrial.collector.privacy import tombstones
from biotrial.collector.privacy.erasure import other_spellings
from biotrial.collector.privacy.redaction import Redactor, Trace, changed
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.keys import clock_moments
from biotrial.schema.records import Ints, Records, factors_text, known
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.vocabulary import UNKNOWN

OTHER = "another person"


def between(records: Records, since: int | None, until: int | None) -> Records:
    """The transactions that started from one instant and before another."""
    if since is None and until is None:
        return records
    moment = clock_moments(records)
    if len(moment) and not known(moment).any():
        raise BiotrialError("no transaction has a clock time, so no period can be chosen")
    after = moment >= (since or 0)
    return records.keep_transactions(after if until is None else after & (moment < until))


def of_person(database: Database, subject: str) -> Records:
    """What erasing them would delete, excluded records too, with nobody else named."""
    records, ids = load_with_ids(database, "amended")
    if not database.value("SELECT 1 FROM subjects WHERE name = ?", (subject,)) and (
        subject not in records.names.subjects
    ):
        raise BiotrialError(
            f"the trial has no subject {quote(subject)}; `biotrial crew` lists them"
        )
    spellings = {subject, *other_spellings(database, subject)}
    own = [code for code, name in enumerate(records.names.subjects) if name in spellings]
    theirs = tombstones.belonging_to(records, own)
    return _naming_only(_marked(database, records.keep_transactions(theirs), ids[theirs]), own)


def _marked(database: Database, records: Records, ids: Ints) -> Records:
    """With the factor `excluded` on the attempts that enter no figure."""
    out = np.array(
        [
            is_excluded(database, id_) or is_excluded(database, id_, number)
            for id_ in ids.tolist()
            for number in attempt_numbers(database, id_)
        ],
        bool,
    )
    texts, codes = [*records.names.factors, "{}"], records.attempts.factors
    marked = [factors_text(json.loads(text) | {"excluded": "yes"}) for text in texts]
    codes = np.where(out, codes % len(texts) + len(texts), codes)
    return replace(
        records,
        attempts=replace(records.attempts, factors=codes),
        names=replace(records.names, factors=[*texts, *marked] if out.any() else texts),
    )


def _naming_only(records: Records, own: Sequence[int]) -> Records:
    t, attempts, names = records.transactions, records.attempts, records.names
    kept = [names.subjects[code] for code in own]
    others = [name for name in names.subjects if name not in kept]
    redactor = Redactor(map(Trace.of, others), lambda _: OTHER, lambda: kept)
    assert t.key is not None
    keys = t.key.to_pylist()
    renamed = {row: f"{key} ({row + 1})" for row, key in redactor.labels(keys).items()}
    # The conditions of an impostor's attempt are about the impostor.
    by_another = (known(t.subject) & ~np.isin(t.subject, own))[attempts.transaction]
    return replace(
        records,
        transactions=replace(t, key=pa.array(changed(keys, renamed), pa.string())),
        attempts=replace(attempts, factors=np.where(by_another, UNKNOWN, attempts.factors)),
        names=replace(
            names,
            subjects=[name if name in kept else OTHER for name in names.subjects],
            labels=changed(names.labels, redactor.labels(names.labels)),
            factors=changed(names.factors, redactor.factors(names.factors)),
        ),
        demographics={name: records.demographics.get(name, {}) for name in kept},
    )
