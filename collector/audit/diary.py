"""The diary of site events and operators' notes."""

import uuid

from biotrial.collector.audit.corrections import signature, stated
from biotrial.collector.privacy.redaction import redacted
from biotrial.schema.clock import now
from biotrial.schema.store.corrections import add_diary_entry
from biotrial.schema.store.database import Database
from biotrial.schema.store.names import id_of


def note(
    database: Database,
    text: str,
    *,
    who: str | None = None,
    happened: int | None = None,
    device: str | None = None,
    transaction_id: int | None = None,
    uid: str | None = None,
) -> None:
    """Add an entry, about the site, a device or a transaction. By default it happened now.

    A request that may be sent twice gives a `uid`, so that its repeat adds nothing.
    """
    text, who, recorded = stated(text, "a diary entry"), signature(who), now()
    uid = uid or uuid.uuid4().hex
    with database.writing():
        text, who = redacted(database, [text, who])
        device_id = id_of(database, "devices", device) if device else None
        happened = happened or recorded
        add_diary_entry(database, uid, recorded, happened, who, device_id, transaction_id, text)
