"""The site's clock: its hours and days, which are not all of one length, and periods as typed."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache

import numpy as np

from biotrial.schema.advice import Advice, Option
from biotrial.schema.clock import MICROSECOND, now, time_zone, to_datetime, to_instant
from biotrial.schema.errors import UsageError, quote
from biotrial.schema.records import Floats, Ints
from biotrial.schema.vocabulary import MICROSECONDS

MINUTE = 60 * MICROSECONDS
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST_PERIOD = timedelta(days=100 * 366)
LAST_MONTH = "last-month"
_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


def parse_length(text: str) -> timedelta:
    if re.fullmatch(r"[\d.]+ ?(M|(?i:mo|months?))", text.strip()):
        raise UsageError(
            f"{quote(text)} is ambiguous: write minutes as 1m and days as 30d",
            Advice("; a calendar month is ", Option("period", LAST_MONTH), " or 2026-11"),
        )
    found = re.fullmatch(rf"(\d{{1,6}}(?:\.\d+)?) ?({'|'.join(_UNITS)})", text.strip().lower())
    if not found:
        raise UsageError(f"{quote(text)} is not a length of time such as 90s, 30m, 8h, 7d or 4w")
    return timedelta(seconds=float(found[1]) * _UNITS[found[2]])


def last_of(times: Floats) -> float:
    """The latest that is not in the future, unless all are: a wrong clock makes such times."""
    past = times[times <= now()]
    return float((past if len(past) else times).max())


def weekday(wall: Floats) -> Ints:
    """From Monday, 0."""
    return ((wall // DAY).astype(np.int64) + 3) % 7


@dataclass(frozen=True)
class SiteClock:
    zone: tzinfo
    known: bool  # False: nobody has named the zone, and UTC stands in

    @classmethod
    def of(cls, name: str | None) -> "SiteClock":
        return cls(time_zone(name) if name else UTC, bool(name))

    def moment(self, instant: float) -> datetime:
        return to_datetime(instant, self.zone)

    def instant(self, given: datetime | str) -> int:
        """A time with no offset is the site's."""
        try:
            moment = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
        except ValueError:
            raise UsageError(
                f"{quote(given)} is not a time such as 2026-03-09, 2026-03-09T14:30 or "
                "2026-03-09T14:30:00Z"
            ) from None
        if not 1900 < moment.year < 2255:
            raise UsageError(f"{quote(given)} is not between the years 1901 and 2254")
        return to_instant(moment if moment.tzinfo else moment.replace(tzinfo=self.zone))

    def earlier(self, instant: int, length: timedelta) -> int:
        """Whole days go back to the same time of day, whatever the clocks did between."""
        if length > LONGEST_PERIOD:
            raise UsageError("a period cannot be longer than 100 years")
        if length % timedelta(days=1):
            return instant - length // MICROSECOND
        return to_instant(self.moment(instant) - length)

    def month(self, period: object, at: int | None = None) -> tuple[int, int] | None:
        """The calendar month that `period` names, if it names one, as far as `at` or now."""
        text, at = str(period).strip().lower(), now() if at is None else at
        if re.fullmatch(r"last[-_ ]month", text):
            return self._month(self.moment(at).date().replace(day=1) - timedelta(days=1))
        if not (found := re.fullmatch(r"(\d{4})-(\d\d?)", text)):
            return None
        year, month = map(int, found.groups())
        if not (1900 < year < 2255 and 1 <= month <= 12):
            raise UsageError(f"{quote(text)} is not a month such as 2026-11")
        start, end = self._month(date(year, month, 1))
        if start >= at:
            raise UsageError(f"the month {text} had not begun by {self.moment(at):%Y-%m-%d %H:%M}")
        return start, min(end, at)

    def _month(self, day: date) -> tuple[int, int]:
        first = day.replace(day=1)
        return self.opening(first), self.opening((first + timedelta(days=31)).replace(day=1))

    def period_before(self, start: int, end: int) -> int:
        """The start of the period of this length, or the calendar month, that ends at `start`."""
        if (start, end) == self._month(first := self.moment(start).date()):
            return self._month(first - timedelta(days=1))[0]
        by_the_clock = self.moment(end) - self.moment(start)
        whole_days = by_the_clock and not by_the_clock % timedelta(days=1)
        return self.earlier(start, by_the_clock if whole_days else (end - start) * MICROSECOND)

    def midnight(self, instant: float, days_later: int = 0) -> int:
        return self.opening(self.moment(instant).date() + timedelta(days=days_later))

    def opening(self, day: date) -> int:
        return to_instant(datetime.combine(day, time(), self.zone))

    def days(self, start: float, end: float) -> Ints:
        """The edges of the days that overlap the period."""
        return _openings(self, self.moment(start).date(), self.moment(end - 1).date()).copy()

    def hours(self, start: float, end: float) -> Ints:
        """The edges of the clock hours that overlap the period."""
        days = self.days(start, end)
        edges = days[:-1, None] + np.arange(25) * HOUR
        edges = np.append(edges[edges < days[1:, None]], days[-1])
        return edges[edges.searchsorted(start, "right") - 1 : edges.searchsorted(end) + 1]

    def wall(self, instants: Floats) -> Floats:
        """What the site's clock showed, counted as if it were UTC."""
        if not len(instants):
            return instants
        first, last = int(instants.min()), int(instants.max())
        shown = instants + self._offset(first)
        for at, change in _changes(self, first // DAY, last // DAY):
            if at > first:
                shown[instants >= at] += change
        return shown

    def from_wall(self, shown: float) -> int:
        return to_instant(to_datetime(shown).replace(tzinfo=self.zone))

    def _offset(self, instant: int) -> int:
        return (self.moment(instant).utcoffset() or timedelta()) // MICROSECOND

    def _change_within(self, before: int, after: int) -> int:
        while after - before > 1:
            middle = (before + after) // 2
            same = self._offset(middle) == self._offset(before)
            before, after = (middle, after) if same else (before, middle)
        return after


# A site's devices all ask about the same few spans of days.
@lru_cache(maxsize=512)
def _openings(clock: SiteClock, first: date, last: date) -> Ints:
    count = (last - first).days + 2
    return np.array([clock.opening(first + timedelta(days=day)) for day in range(count)])


@lru_cache(maxsize=512)
def _changes(clock: SiteClock, first: int, last: int) -> list[tuple[int, int]]:
    """When the clocks were changed on these days of UTC, and by how much."""
    return [
        (clock._change_within(day, day + DAY), change)
        for day in range(first * DAY, (last + 1) * DAY, DAY)
        if (change := clock._offset(day + DAY) - clock._offset(day))
    ]
