"""Small facts about a trial as a whole."""

from collections import defaultdict

from biotrial.schema.store.database import Database


def has_attempts(database: Database) -> bool:
    return bool(database.value("SELECT 1 FROM attempts LIMIT 1"))


def has_had_retention(database: Database) -> bool:
    return bool(database.value("SELECT 1 FROM retentions"))


def clock_offsets(database: Database) -> dict[str, list[float]]:
    """Each station's, in seconds, in the order in which they were measured."""
    offsets = defaultdict(list)
    query = "SELECT station, seconds FROM clock_offsets ORDER BY station, measured"
    for station, seconds in database.execute(query):
        offsets[station].append(seconds)
    return offsets
