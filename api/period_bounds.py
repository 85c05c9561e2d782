"""A period's ends as they are typed."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeAlias

from biotrial.analysis.dataset.period import Bounds
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.schema.advice import Option
from biotrial.schema.errors import UsageError

Moment: TypeAlias = datetime | str | None


def bounds_of(since: Moment, until: Moment, zone: Callable[[], str | None]) -> Bounds:
    """`zone` is asked only if a time has no offset of its own."""

    def read(given: Moment) -> datetime | None:
        if given is None:
            return None
        SiteClock.of(None).instant(given)  # it refuses what is no time
        moment = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
        return moment if moment.tzinfo else moment.replace(tzinfo=SiteClock.of(zone()).zone)

    start, end = read(since), read(until)
    if start and end and start >= end:
        raise UsageError(Option("since"), " must be before ", Option("until"))
    return start, end
