"""The tokens that `sync` leaves in a trial. A copy that lacks the hub's last one is older."""

import uuid

from biotrial.schema.clock import now
from biotrial.schema.store.changes import fingerprint
from biotrial.schema.store.database import Database
from biotrial.schema.vocabulary import MICROSECONDS

KEPT_FOR = 90 * 86_400 * MICROSECONDS  # so that a hub restored from its own backup can go on


def has_token(database: Database, token: str) -> bool:
    return bool(database.value("SELECT 1 FROM syncs WHERE token = ?", (token,)))


def lineage(database: Database, hub: str) -> str:
    """What a trial shares with its copies, unless they were made while it was empty."""
    kept = database.value("SELECT token FROM syncs WHERE hub = ? ORDER BY id", (hub,))
    opening = database.execute(
        "SELECT (SELECT uid FROM sources WHERE id = source_id), started, ended FROM attempts "
        "ORDER BY id LIMIT 1"
    ).fetchone()
    if kept or not any(opening or ()):
        return str(kept or uuid.uuid4().hex)
    return fingerprint(hub, database.trial_uid(), *opening)


def add_token(database: Database, hub: str, last: str | None) -> tuple[str, str]:
    """The trial's lineage, and a new token. `last` is the hub's."""
    token = uuid.uuid4().hex
    with database.writing():
        # The lineage is kept in the first row, as the first record may be removed one day.
        first = lineage(database, hub)
        for each in (token,) if has_token(database, first) else (first, token):
            database.execute(
                "INSERT INTO syncs (hub, token, recorded) VALUES (?, ?, ?)", (hub, each, now())
            )
        database.execute(
            "DELETE FROM syncs WHERE hub = ? AND token <> ? "
            "AND recorded < (SELECT min(recorded, ?) FROM syncs WHERE token = ?) - ?",
            (hub, first, now(), last, KEPT_FOR),
        )
    return first, token
