"""Instants as the database holds them: UTC microseconds."""

import time
from datetime import UTC, datetime, timedelta, tzinfo

from biotrial.schema.errors import BiotrialError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def to_instant(moment: datetime) -> int:
    if moment.tzinfo is None:
        raise BiotrialError(f"{moment} has no time zone")
    return (moment - EPOCH) // MICROSECOND


def to_datetime(instant: float, zone: tzinfo = UTC) -> datetime:
    return (EPOCH + int(instant) * MICROSECOND).astimezone(zone)
