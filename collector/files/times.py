"""Clock times, as UTC microseconds. A time with no zone is never given the machine's."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files.cells import (
    Unreadable,
    by_level,
    filled,
    mask,
    matching,
    nulled,
    trimmed,
)
from biotrial.collector.files.dates import Dates
from biotrial.collector.files.numbers import Parsed, floats, stated
from biotrial.collector.files.questions import Question, advise
from biotrial.schema.errors import quote
from biotrial.schema.log import INSTANT
from biotrial.schema.records import Floats, Ints, Mask
from biotrial.schema.times import (
    CLOCK,
    COMPACT,
    COUNTED,
    DAY,
    EARLIEST_EPOCH,
    EXCEL_1970,
    LATEST,
    MIDNIGHT,
    NOT_A_TIME,
    OUT_OF_RANGE,
    zone_offset,
)
from biotrial.schema.vocabulary import MICROSECONDS

Zones = Mapping[tzinfo, Mask]
ADD_A_ZONE = advise(
    ". Add {timezone} with the site's zone, such as {timezone:Europe/London} or {timezone:UTC}, "
    "or set `timezone` in the plan."
)
ADD_A_DATE = advise(
    ". Name the column of dates with {map:date=COLUMN}, or give all rows one date with "
    "{set:date=2026-05-04}. If it is a stopwatch time, add {map:duration=COLUMN}."
)


@dataclass
class Clock:
    """Reads the time columns of one file, which share a zone and an order of day and month."""

    zone: tzinfo | None
    dates: Dates

    def parse(
        self,
        column: pa.Array,
        *,
        day: pa.Array | None,
        after: Floats | None,
        utc: bool = False,
        zones: Zones | None = None,
    ) -> Parsed:
        """`day` dates a bare time of day. `after` holds an earlier time of each row.

        `zones` marks the rows whose sites have zones of their own.
        """
        values, local, faults = _standard(column) or self._written(stated(column), day, after)
        wild = (values < 0) | (values >= LATEST)
        parsed = Parsed(np.where(wild, np.nan, values), faults)
        faults[OUT_OF_RANGE] = wild
        local = local & ~np.isnan(parsed.values) & (not utc)
        for zone, rows in (zones or {}).items():
            if (local & rows).any():
                _localise(parsed, local & rows, after, zone)
                local &= ~rows
        if local.any():
            if self.zone is None:
                raise Unreadable(
                    f"the time {quote(column[int(local.argmax())].as_py())} has no time zone",
                    ADD_A_ZONE,
                    Question("In which zone are its times, such as Europe/London?", {}, "timezone"),
                )
            _localise(parsed, local, after, self.zone)
        if after is not None and day is not None:
            # An attempt that runs over midnight still has one date.
            overnight = parsed.values - after < -DAY * 0.75
            parsed.values += DAY * (overnight & ~matching(trimmed(column), r"\d[-/.]\d+[-/.]\d"))
        return parsed

    def _written(
        self, column: pa.Array, day: pa.Array | None, after: Floats | None
    ) -> tuple[Floats, Mask, dict[str, Mask]]:
        given = mask(column.is_valid())
        if matching(column[:1000], COMPACT).any():
            column = pc.replace_substring_regex(column, COMPACT, r"\1 \2:\3:\4\5")
        dated, hour, minute, second, half, zone, year = pc.extract_regex(column, CLOCK).flatten()
        hours = floats(hour)
        if (halved := filled(half)).any():
            twelve = np.where(hours <= 12, hours % 12, np.nan) + 12 * matching(half, "^[pP]")
            hours = np.where(halved, twelve, hours)
        seconds = np.nan_to_num(floats(trimmed(pc.replace_substring(second, ",", "."))))
        seconds += np.where(hours < 24, hours, np.nan) * 3600 + floats(minute) * 60
        seconds -= by_level(zone, zone_offset, float)
        dated = trimmed(pc.binary_join_element_wise(dated, year, ""))
        bare = ~np.isnan(hours) & mask(dated.is_null())
        if day is not None:
            dated = pc.coalesce(dated, _dates_only(day))
        elif bare.any() and after is None:
            raise Unreadable(
                f"the time {quote(column[int(bare.argmax())].as_py())} has no date", ADD_A_DATE
            )
        values = self.dates.days(dated) * DAY + np.round(seconds * MICROSECONDS)
        local = ~filled(zone)
        if (counted := given & np.isnan(hours)).any():
            numbers, serial = _counted(nulled(column, ~counted))
            values, local = np.where(counted, numbers, values), np.where(counted, serial, local)
        wrong = given & np.isnan(values)
        faults = {NOT_A_TIME: wrong & ~bare, "has no valid date to go with it": wrong & bare}
        return values, local, faults


def _localise(parsed: Parsed, local: Mask, after: Floats | None, zone: tzinfo) -> None:
    import pandas as pd  # Arrow's own zones need a database that Windows lacks

    rows = np.flatnonzero(local)
    wall = parsed.values[rows]
    index = pd.DatetimeIndex(wall.astype(np.int64).view("datetime64[us]"))
    one, other = (
        floats(pa.array(times).cast(INSTANT).cast(pa.int64()))
        for summer in (True, False)
        for times in [index.tz_localize(zone, np.full(len(rows), summer), "NaT")]
    )
    first, second = np.minimum(one, other), np.maximum(one, other)
    chosen = first.copy()
    twice = second > first
    if after is not None:
        anchored = twice & ~np.isnan(after[rows])
        chosen = np.where(anchored & (first < after[rows]), second, first)
        twice &= ~anchored
    for run in _runs(twice):
        chosen[run] = _by_row_order(wall, run, first[run], second[run])
    parsed.values[rows] = chosen
    skipped, repeated = np.zeros_like(local), np.zeros_like(local)
    skipped[rows], repeated[rows] = np.isnan(first), twice & np.isnan(chosen)
    parsed.unsettled |= bool(twice[-1])
    parsed.faults[f"never happened in {zone}, as the clocks went forward"] = skipped
    parsed.faults[
        f"happened twice in {zone}, as the clocks went back, and the order of rows does "
        "not say which is meant: write its offset after it, such as +01:00"
    ] = repeated


def _standard(column: pa.Array) -> tuple[Floats, Mask, dict[str, Mask]] | None:
    """The fast path: ISO 8601 throughout, or a format's own times."""
    if pa.types.is_timestamp(column.type):
        local = column.type.tz is None
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
        return floats(column.cast(pa.int64())), np.full(len(column), local), {}
    if column.type != pa.string():
        return None
    for kind in (INSTANT, pa.timestamp("us")):
        try:
            column[:1000].cast(kind)  # Arrow is slow to fail on many rows
            if kind.tz or (pc.min(pc.binary_length(column)).as_py() or 16) >= 16:  # no bare date
                return _standard(column.cast(kind))
        except pa.ArrowInvalid:
            continue
    return None


def _dates_only(day: pa.Array) -> pa.Array:
    rows = trimmed(day).dictionary_encode()
    return pc.replace_substring_regex(rows.dictionary, MIDNIGHT, "").take(rows.indices)


def _counted(column: pa.Array) -> tuple[Floats, Mask]:
    """Unix times in any unit, and Excel's day numbers, which are local."""
    column = pc.replace_substring(column, ",", ".")
    numbers = floats(nulled(column, ~matching(column, COUNTED)))
    values = np.full(len(numbers), np.nan)
    for per_second in (1, 1e3, 1e6, 1e9):
        seconds = numbers / per_second
        fits = (seconds >= EARLIEST_EPOCH) & (seconds < LATEST / MICROSECONDS)
        values[fits] = np.round(numbers[fits] * (MICROSECONDS / per_second))
    serial = (numbers >= EXCEL_1970) & (numbers < EXCEL_1970 + LATEST / DAY)
    serial &= (numbers[serial] % 1 > 0).any()
    values[serial] = np.round((numbers[serial] - EXCEL_1970) * DAY, -3)
    return values, serial


def _runs(flags: Mask) -> list[Ints]:
    rows = np.flatnonzero(flags)
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []


def _by_row_order(wall: Floats, run: Ints, first: Floats, second: Floats) -> Floats:
    """The times of rows in a repeated hour: the clock steps back once, where the hour restarts."""
    steps = np.diff(wall[max(run[0] - 50, 0) : run[-1] + 51])
    forward, backward = (steps > 0).sum(), (steps < 0).sum()
    newest_first = backward > forward
    back = np.diff(wall[run]) * (1 if newest_first else -1)
    turns = np.flatnonzero(back > 0)
    if len(turns) > 1:  # lanes that log a little out of step
        turns = np.flatnonzero(back > (second[0] - first[0]) / 2)
    if len(turns) != 1 or min(forward, backward) > 1 + len(steps) / 4 or forward == backward:
        return np.full(len(run), np.nan)
    return np.where((np.arange(len(run)) > turns[0]) != newest_first, second, first)
