"""What a correction has left in doubt. It is stored all the same, since a device may do so."""

from collections.abc import Iterator, Sequence

import numpy as np

from biotrial.analysis.dataset.dataset import prepare
from biotrial.analysis.findings import decisions_against_scores
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import plural
from biotrial.schema.matcher_keys import logged_key
from biotrial.schema.records import Mask, Records, known
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.plans import current_plan
from biotrial.schema.vocabulary import Outcome

KEYS_SHOWN = 5


def against_scores(database: Database, ids: Sequence[int]) -> Iterator[Message]:
    """For transactions whose scores or decisions were amended."""
    ours, plan = load_records(database, transaction_ids=ids), current_plan(database)
    if not len(ours.attempts):
        return
    dataset = prepare(ours, plan)
    if np.isnan(dataset.collection.threshold).any():  # only the other decisions show where it is
        dataset = prepare(load_records(database, keys=True), plan)
    amended = {*_names(ours, np.ones(len(ours.transactions), bool))}
    for query in decisions_against_scores(dataset):
        if found := [
            name for name in _names(dataset.records, query.transactions) if name in amended
        ]:
            yield Message(
                f"This leaves {plural(len(found), 'transaction')} {query.message} "
                f"({_listed(found)}). Error rates follow the recorded decision.",
                Advice(" If that is wrong too, amend it, as in "),
                Advice(Option("changes", ("decision", "non-match")), "."),
            )


def abandoned(database: Database, ids: Sequence[int]) -> set[tuple[str, str]]:
    """The device and key of those that count as abandoned only for want of further attempts."""
    records = load_records(database, transaction_ids=ids)
    if not len(records.attempts):
        return set()
    dataset = prepare(records, current_plan(database))
    implied = (dataset.outcome == Outcome.ABANDONED.value) & ~known(dataset.transactions.outcome)
    return {*_names(dataset.records, implied)}


def now_abandoned(names: set[tuple[str, str]]) -> Message:
    return Message(
        f"This leaves {plural(len(names), 'transaction')} with no acceptance and attempts to spare "
        f"({_listed(sorted(names))}), which counts as abandoned, and so as rejected.",
        Advice(" If it should not count at all, exclude it without ", Option("attempt"), "."),
    )


def _names(records: Records, wanted: Mask) -> list[tuple[str, str]]:
    rows, keys = np.flatnonzero(wanted), records.transactions.key
    assert keys is not None
    devices = (records.names.devices[code] for code in records.transactions.device[rows].tolist())
    return [*zip(devices, map(logged_key, keys.take(rows).to_pylist()), strict=True)]


def _listed(names: Sequence[tuple[str, str]]) -> str:
    return ", ".join(key for _, key in names[:KEYS_SHOWN]) + ", …" * (len(names) > KEYS_SHOWN)
