"""A time zone's offsets as rows, since SQLite knows no zones."""

from bisect import bisect
from datetime import datetime, timedelta
from functools import cache

from biotrial.schema.clock import time_zone
from biotrial.schema.store.database import Database
from biotrial.schema.times import LATEST
from biotrial.schema.vocabulary import MICROSECONDS

STEP = 6 * 86_400  # seconds; no zone has changed its clocks twice within so few


def add_offsets(database: Database, zone: str) -> None:
    """Unless the trial has them."""
    if not database.value("SELECT 1 FROM zone_offsets WHERE timezone = ?", (zone,)):
        database.connection.executemany(
            "INSERT INTO zone_offsets (timezone, since, seconds) VALUES (?, ?, ?)",
            [(zone, since * MICROSECONDS, offset) for since, offset in _changes(zone)],
        )


@cache
def _changes(name: str) -> list[tuple[int, int]]:
    """Each new offset and when it begins, in seconds. `zoneinfo` lists none, so they are sought."""
    zone = time_zone(name)

    def offset(moment: int) -> timedelta:
        return datetime.fromtimestamp(moment, zone).utcoffset() or timedelta()

    def change_before(end: int, old: timedelta) -> int:
        moments = range(end - STEP, end)
        return moments.start + bisect(moments, False, key=lambda moment: offset(moment) != old)

    changes = [(0, offset(0))]
    for end in range(STEP, LATEST // MICROSECONDS + STEP, STEP):
        if (new := offset(end)) != changes[-1][1]:
            changes.append((change_before(end, changes[-1][1]), new))
    return [(since, int(ahead.total_seconds())) for since, ahead in changes]
