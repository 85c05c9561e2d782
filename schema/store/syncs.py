"""The tokens that `sync` leaves in a trial. A copy that lacks the hub's last one is older."""

import uuid

from biotrial.schema.clock import now
from biotrial.schema.store.database import Database
from biotrial.schema.vocabulary import MICROSECONDS

KEPT_FOR = 90 * 86_400 * MICROSECONDS  # so that a hub restored from its own backup can go on


def has_token(database: Database, token: str) -> bool:
    return bool(database.value("SELECT 1 FROM syncs WHERE token = ?", (token,)))


def add_token(database: Database, hub: str, last: str | None) -> tuple[str, str]:
    """The first token that the trial has for this hub, and a new one. `last` is the hub's."""
    token = uuid.uuid4().hex
    with database.writing():
        database.execute(
            "INSERT INTO syncs (hub, token, recorded) VALUES (?, ?, ?)", (hub, token, now())
        )
        first = database.value("SELECT token FROM syncs WHERE hub = ? ORDER BY id", (hub,))
        database.execute(
            "DELETE FROM syncs WHERE hub = ? AND token <> ? "
            "AND recorded < (SELECT min(recorded, ?) FROM syncs WHERE token = ?) - ?",
            (hub, first, now(), last, KEPT_FOR),
        )
    return first, token
