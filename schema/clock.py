"""Instants as the database holds them: UTC microseconds."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from biotrial.schema.errors import BiotrialError, UsageError, quote

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def time_zone(name: str) -> tzinfo:
    """From a name such as Europe/London, or an offset such as +01:00."""
    try:
        if re.fullmatch(r"[+-]\d\d:?\d\d", name):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo("UTC" if name.lower() == "utc" else name)
    except (KeyError, ValueError, OSError):
        message = f"{quote(name)} is not a time zone such as Europe/London or +01:00"
        raise UsageError(message) from None


def now() -> int:
    return time.time_ns() // 1000


def to_instant(moment: datetime) -> int:
    if moment.tzinfo is None:
        raise BiotrialError(f"{moment} has no time zone")
    return (moment - EPOCH) // MICROSECOND


def to_datetime(instant: float, zone: tzinfo = UTC) -> datetime:
    return (EPOCH + int(instant) * MICROSECOND).astimezone(zone)
