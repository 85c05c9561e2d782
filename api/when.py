"""The period that is monitored, as it is typed."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from biotrial.analysis.monitoring.sitetime import SiteClock, parse_length
from biotrial.schema.advice import Option
from biotrial.schema.errors import UsageError

LAST = "last"


@dataclass(frozen=True, kw_only=True)
class When:
    """A period. Times are ISO 8601 text or datetimes; with no offset, they are the site's."""

    at: datetime | str | None = None  # its end; "last" is just after the last record
    period: timedelta | str | None = None  # its length, such as "8h", or "last-month" or "2026-11"
    since: datetime | str | None = None  # its start, in place of a length
    timezone: str | None = None  # in place of the plan's

    def is_open_ended(self, clock: SiteClock) -> bool:
        """Whether it ends with the present or the last record, and so not at any fixed time."""
        return self.at in (None, LAST) and not clock.month(self.period, None)

    def bounds(self, clock: SiteClock, end: int, start: int | None = None) -> tuple[int, int]:
        """`end` and `start` are the defaults; with no start, it is a day long."""
        if self.since is not None and self.period is not None:
            raise UsageError("give ", Option("since"), " or ", Option("period"), ", but not both")
        if self.at not in (None, LAST):
            end = clock.instant(self.at or "")
        if month := clock.month(self.period, None if self.at is None else end):
            return month
        if self.since is not None:
            start = clock.instant(self.since)
        elif self.period is not None or start is None:
            length = timedelta(days=1) if self.period is None else self.period
            start = clock.earlier(end, parse_length(length) if isinstance(length, str) else length)
        if start >= end:
            raise UsageError(
                f"the period starts at {clock.moment(start):%Y-%m-%d %H:%M}, which is not before "
                f"its end at {clock.moment(end):%Y-%m-%d %H:%M}"
            )
        return start, end
