"""How and when a trial's latest records reached it."""

from collections.abc import Sequence

from biotrial.schema.store.database import Database

LOOKED_AT = 20_000  # of the attempts that were stored last


def last_import(database: Database) -> int:
    return int(database.value("SELECT coalesce(max(imported), 0) FROM sources"))


def only_imported(database: Database, since: int) -> bool:
    """Whether nothing was polled or followed since then, and the latest attempts are from files."""
    return not database.value(
        f"SELECT EXISTS (SELECT 1 FROM heartbeats WHERE until >= {since:d}) "
        f"OR EXISTS (SELECT 1 FROM sources WHERE opening NOT NULL AND imported >= {since:d}) "
        "OR EXISTS (SELECT 1 FROM sources WHERE format = 'simulated' AND withdrawn IS NULL) "
        "OR EXISTS (SELECT 1 FROM attempts WHERE source_id IS NULL "
        f"AND id > (SELECT max(id) FROM attempts) - {LOOKED_AT})"
    )


def imported_at(database: Database, transaction_ids: Sequence[int]) -> int | None:
    """When the last of these transactions' attempts was imported."""
    ids = ", ".join(f"{id_:d}" for id_ in transaction_ids)
    imported: int | None = database.value(
        "SELECT max(imported) FROM attempts JOIN sources ON sources.id = source_id "
        f"WHERE transaction_id IN ({ids})"
    )
    return imported
