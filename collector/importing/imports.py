"""The withdrawal of an import that was a mistake."""

from biotrial.collector.privacy import removal
from biotrial.schema.store import import_history
from biotrial.schema.store.database import Database


def withdraw_import(
    database: Database, number: int, *, who: str, why: str
) -> import_history.Withdrawn:
    """Call within `rewriting`."""
    withdrawn = import_history.withdraw(database, number, who=who, why=why)
    # A wrong mapping may have put real names in any of these.
    removal.drop_unnamed(
        database, "coalesce(recruited, consent, consent_date, demographics) IS NULL"
    )
    removal.drop_unused(database)
    return withdrawn
