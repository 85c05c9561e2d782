"""A forecast of arrivals: a table with a row for each hour."""

import re
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.columns import listed, quoted
from biotrial.collector.files.dates import Dates
from biotrial.collector.files.delimited import find_dialect, read_delimited
from biotrial.collector.files.inputs import Input, named_errors
from biotrial.collector.files.numbers import EITHER_MARK, Numbers, Parsed
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import advise
from biotrial.collector.files.tables import SUMMARY
from biotrial.schema.advice import Option
from biotrial.schema.errors import BadInput, Problem, quote
from biotrial.schema.headers import key
from biotrial.schema.limits import MIB, MOST_FORECAST_HOURS
from biotrial.schema.records import Floats
from biotrial.schema.times import EPOCH
from biotrial.schema.values import EITHER_WAY

HOURS = ("hour", "time", "start", "from", "datetime", "timestamp", "slot", "period")
DAYS = ("date", "day", "weekday")
PEOPLE = ("arrivals", "people", "passengers", "pax", "visitors", "forecast", "expected", "count")
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_OF_DAY = r"(\d\d?)(?:[:.h]?(\d\d)(?::00(?:\.0+)?)?|h)? ?(?:([ap])\.?m\.?)?"
_HOUR = re.compile(
    rf"(?i)(?:(.*?[^-–\s])[T\s,_]+)??{_OF_DAY}(?: ?(?:Z|UTC)|\+\d\d:?\d\d|(?<=:\d\d:00)-\d\d:\d\d"
    rf"| ?(?:[-–]|to) ?{_OF_DAY})?"
)
_DAY = 24 * 60  # minutes


def read_forecast(path: Path, column: str | None, options: ReadOptions) -> dict[str, float]:
    """People by hour, in order. Hours that it skips, such as a night's, have nobody."""
    with named_errors(str(path)):
        file = Input.at(path, options.encoding)
        if file.size > 5 * MIB:
            raise Unreadable("it is over 5 MB, which is the limit for a forecast")
        cells = _table(file, column, options)
        hour, day = _column(cells, HOURS), _column(cells, DAYS)
        if not (hour := hour or day):
            raise Unreadable(f"it needs a column `hour` or `time`, and has {listed(cells)}")
        counts = _people_column(cells, column, hour, day)
        people = _people(cells.columns[counts], options)
        dated, minutes = _times(cells, hour, day if day != hour else None)
        unstated = np.isnan(people.values) & ~np.any([*people.faults.values()], axis=0)
        faults = [
            (hour, "is not one hour, such as 08:00 or 08:00-09:00", np.isnan(minutes)),
            *((counts, message, rows) for message, rows in people.faults.items()),
            (counts, "is negative", people.values < 0),
            (counts, "gives no number; write 0 for nobody", unstated),
        ]
        days, names = _days(dated, minutes, options)
        faults.append((day or hour, "has no valid date or weekday", np.isnan(days)))
        problems = [
            Problem(message, int(cells.lines[row]), name, _texts(cells, name)[row] or None)
            for name, message, rows in faults
            for row in np.flatnonzero(rows).tolist()
        ]
        if problems := sorted([*cells.problems, *problems], key=lambda each: each.line or 0):
            raise BadInput(file.name, problems, "No lanes were planned.")
        return _by_hour((days * _DAY + minutes).astype(int), people.values, cells, names)


def _table(file: Input, column: str | None, options: ReadOptions) -> Cells:
    # The header is the row with the most of these names, whatever titles stand above it.
    names = {*HOURS, *DAYS, *PEOPLE, column or ""} - {"", "forecast"}
    options = replace(options, map={f"column {name}": name for name in names})
    if file.is_workbook:
        from biotrial.collector.files.workbooks import log_sheets, read_sheet

        sheets = log_sheets(file, options, every=True)
        tables = {name: [*read_sheet(sheet, options)] for name, sheet in sheets.items()}
        timed = [n for n, own in tables.items() if own and _column(own[0], HOURS + DAYS)]
        if len(timed) > 1:
            raise Unreadable(
                f"any of the sheets {quoted(timed)} could be the forecast",
                advise(". Name one with {}.", Option("forecast_sheet")),
            )
        batches = tables[timed[0]] if timed else next(iter(tables.values()))
    elif file.is_json or file.binary_format:
        raise Unreadable("a forecast must be CSV or a workbook")
    elif any(map(str.strip, file.first_lines)):
        batches = [*read_delimited(file, find_dialect(file.first_lines, options))]
    else:
        batches = []
    if batches:
        cells = raw.joined(batches)
        idle = cells.blank_rows()
        for name, values in cells.columns.items():
            texts = raw.trimmed(values)
            idle |= raw.matching(texts, SUMMARY) | (np.array(texts.to_pylist(), object) == name)
        if len(cells := cells.without(idle)):
            return cells
    raise Unreadable("it has no hours")


def _texts(cells: Cells, name: str) -> list[str]:
    return [text or "" for text in raw.trimmed(cells.columns[name]).to_pylist()]


def _column(cells: Cells, words: tuple[str, ...]) -> str | None:
    """By its whole name, or else by its first word, as in "Hour starting"."""
    for naming in (key, lambda name: key(re.split(r"[\W_]+", name)[0])):
        for word in words:
            if found := [name for name in cells.columns if naming(name) == word]:
                return found[0]
    return None


def _people_column(cells: Cells, wanted: str | None, *taken: str | None) -> str:
    others = [n for n, own in cells.columns.items() if n not in taken and raw.filled(own).any()]
    if wanted:
        found = [name for name in others if key(name) == key(wanted)]
    else:
        found = [name for name in others if any(word in key(name) for word in PEOPLE)] or others
    if len(found) != 1:
        lacks = (
            f"no column {quote(wanted)}"
            if wanted
            else "no column that is clearly the number of people"
        )
        raise Unreadable(
            f"it has {lacks}; its columns are {listed(cells)}",
            advise(". Name one with {}.", Option("forecast_column")),
        )
    return found[0]


def _people(column: pa.Array, options: ReadOptions) -> Parsed:
    decimal = options.decimal
    if not (decimal or pa.types.is_floating(column.type)):
        texts = raw.trimmed(column)
        either, marked = raw.matching(texts, EITHER_WAY), raw.matching(texts, "[.,]")
        if either.any() and (either == marked).all():
            # Among whole numbers of people, 1.200 and 1,200 are both twelve hundred.
            commas = raw.matching(texts, ",")
            if not raw.matching(texts, r"^\d\d+$|00$").any() or 0 < commas.sum() < either.sum():
                return Parsed(np.zeros(len(column)), {EITHER_MARK: either})
            decimal = "point" if commas.any() else "comma"
    return Numbers(decimal).parse(column)


def _times(cells: Cells, hour: str, day: str | None) -> tuple[list[str], Floats]:
    """Each row's date as it is written, and its minute of the day."""
    dates, minutes, latest = [], [], ""
    stated = _texts(cells, day) if day else [""] * len(cells)
    for text, own in zip(_texts(cells, hour), stated, strict=True):
        found = _HOUR.fullmatch(text) if len(text) < 100 else None
        start = _minute(*found.group(2, 3, 4)) if found else np.nan
        if found and found[5]:
            end = _minute(*found.group(5, 6, 7))
            if found[7] and not found[4]:  # as in 1-2pm
                start = end - 60 if (end - start) % 720 == 60 else np.nan
            start = start % _DAY if (end - start) % _DAY in (59, 60) else np.nan
        # A date is often written only beside its first hour.
        latest = (found and found[1]) or re.sub(r"[T ]00:00.*", "", own) or latest
        dates.append(latest)
        minutes.append(start)
    return dates, np.array(minutes)


def _minute(hour: str, minute: str | None, half: str | None) -> float:
    if int(hour) > (12 if half else 24) or int(minute or 0) > 59:
        return np.nan
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    return hours * 60 + int(minute or 0)


def _days(dates: list[str], minutes: Floats, options: ReadOptions) -> tuple[Floats, str]:
    """Each row's day as a number, and whether days have a date, a weekday or no name."""
    if not any(dates):
        # One step back is midnight, as in 22, 23, 0, 1, unless the rows are merely out of order.
        back = np.diff(minutes, prepend=minutes[0]) < 0
        overnight = (
            back.sum() == 1 and minutes[-1] < minutes[0] and np.diff(minutes).min() < -_DAY / 2
        )
        return np.cumsum(back & overnight, dtype=np.float64), ""
    if all(text.isalpha() and text[:3].title() in WEEKDAYS for text in dates):
        weekdays = np.array([WEEKDAYS.index(text[:3].title()) for text in dates], float)
        return (weekdays - weekdays[0]) % 7 + weekdays[0], "weekday"
    return Dates(options.date_order, dots_are_day_first=True).days(pa.array(dates)), "date"


def _by_hour(minutes: np.ndarray, people: Floats, cells: Cells, names: str) -> dict[str, float]:
    rows = sorted(zip(minutes.tolist(), cells.lines.tolist(), strict=True))
    for (earlier, line), (later, other) in pairwise(rows):
        if earlier == later or (later - earlier) % 60:
            fault = "are of the same hour" if earlier == later else "are not whole hours apart"
            raise Unreadable(f"lines {line} and {other} {fault}; give one row for each hour")
    hours = range(rows[0][0], rows[-1][0] + 1, 60)
    if len(hours) > MOST_FORECAST_HOURS:
        raise Unreadable(f"it spans {len(hours):,} hours; the limit is {MOST_FORECAST_HOURS}")

    def label(minute: int) -> str:
        day, time = divmod(minute, _DAY)
        named = {"weekday": WEEKDAYS[day % 7], "date": str(EPOCH + timedelta(days=day))}
        return f"{named.get(names, '')} {time // 60:02}:{time % 60:02}".strip()

    given = dict(zip(minutes.tolist(), people.tolist(), strict=True))
    by_hour = {label(minute): given.get(minute, 0.0) for minute in hours}
    if len(by_hour) < len(hours):
        raise Unreadable("it spans more than a day; add a column `date`")
    return by_hour
