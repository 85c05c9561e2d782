"""What only simulated trials need."""

from biotrial.schema.store.database import Database
from biotrial.schema.vocabulary import Caveat


def recruit_everyone(database: Database, instant: int) -> None:
    database.execute("UPDATE subjects SET recruited = ?, consent = 1", (instant,))


def is_all_simulated(database: Database) -> bool:
    """False for an empty trial."""
    return bool(database.value(f"SELECT min(caveats & {Caveat.SIMULATED:d}) FROM transactions"))
