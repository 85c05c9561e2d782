"""Keeps a sync from overwriting what only the hub still has."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from biotrial.collector.ingest.fingerprints import of_places
from biotrial.collector.truth.trials import joined
from biotrial.schema.advice import Advice, Command, Option
from biotrial.schema.errors import BiotrialError, DatabaseError, plural, quote
from biotrial.schema.store import syncs
from biotrial.schema.store.database import Database
from biotrial.schema.store.hub.documents import Account, Annex, documents_of, from_document
from biotrial.schema.store.hub.reading import SiteReader
from biotrial.schema.store.hub.sending import SiteWriter
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.scans import has_scans

LISTED = 10  # corrections


def refuse_a_stranger(database: Database, writer: SiteWriter, *, replace: bool) -> None:
    """Even to `replace` the hub's copy, another file must have all that the copy has."""
    same = writer.trial in (None, database.trial_uid())
    if same and (not writer.token or syncs.has_token(database, writer.token)):
        return
    site, anyway = quote(writer.name), Option("replace")
    if not (same or replace):
        raise BiotrialError(
            f"the hub's site {site} was synced from a different database, so nothing was changed",
            Advice(". Choose another name, or add ", anyway, " if this one is to take its place"),
        )
    lacking = "; ".join(_only_on_the_hub(database, SiteReader(writer.link, writer.name)))
    if replace and not lacking:
        return
    cause = (
        f"the hub's site {site} was last synced from a newer or different copy of this database"
        if same
        else f"the hub's site {site} was synced from a different database"
    )
    if not lacking:
        raise BiotrialError(
            f"{cause}, so nothing was changed",
            Advice(". This file has all of the hub's records. To use it from now on, add ", anyway),
        )
    raise BiotrialError(
        f"{cause}, so nothing was changed. The hub has what this file lacks: {lacking}",
        Advice(
            ". If you still have the other file, sync that, or bring it into this one with ",
            *(Command("merge"), ". If not, first repeat any such correction, erasure or "),
            *("retention, and then ", Command("export"), " the site from the hub and import it. "),
            *("Then add ", anyway, ". To give up what only the hub has, add ", Option("force")),
            " too",
        ),
    )


def _only_on_the_hub(database: Database, hub: SiteReader) -> Iterator[str]:
    try:
        theirs, account, annex = hub.records(keys=True), hub.document(Account), hub.document(Annex)
    except DatabaseError:
        yield "records that cannot be read"
        return
    # This file has its excluded records too, though it does not send them.
    ours = [load_records(database, keys=True, version="amended")]
    if has_scans(database):
        ours.append(joined(database, load_records(database, keys=True)))
    held, *places = of_places(*((records, records.keys) for records in (theirs, *ours)))
    if count := int(np.count_nonzero(~np.isin(held, np.concatenate(places)))):
        yield plural(count, "transaction")
    documents = documents_of(database, None)
    own = from_document(Account, documents[Account.__name__])
    missed = _corrections(annex) - _corrections(from_document(Annex, documents[Annex.__name__]))
    if missed:
        named = ", ".join([*missed][:LISTED]) + ", …" * (len(missed) > LISTED)
        yield f"{plural(missed.total(), 'correction')} ({named})"
    if (count := account.ledger.withdrawals - own.ledger.withdrawals) > 0:
        yield plural(count, "erasure")
    deleted = account.removals.deleted.transactions > own.removals.deleted.transactions
    if deleted or account.ledger.retentions > own.ledger.retentions:
        yield "a retention run"
    if (count := account.ledger.withdrawn_imports - own.ledger.withdrawn_imports) > 0:
        yield plural(count, "withdrawn import")


def _corrections(annex: Annex) -> Counter[str]:
    """In words that are the same for a correction and for its repetition."""
    if not (audit := annex.audit_records()).corrections:
        return Counter()
    logged, ids = audit.versions[0]
    keys = dict(zip(ids.tolist(), logged.keys.to_pylist(), strict=True))
    return Counter(
        f"{act.action} {f'{act.field} of ' * bool(act.field)}"
        f"{f'attempt {act.attempt} of ' * bool(act.attempt)}{keys[act.transaction_id]}"
        for act in audit.corrections
    )
