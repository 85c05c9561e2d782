"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import date, datetime, tzinfo

from biotrial.schema import clock
from biotrial.schema.advice import Advice, Option
from biotrial.schema.clock import to_datetime, to_instant
from biotrial.schema.errors import BiotrialError
from biotrial.schema.vocabulary import MICROSECONDS

DAY = 86_400 * MICROSECONDS
LATEST = 84_371 * DAY  # the end of 2200
EARLIEST_EPOCH = 9e8  # in 1998; a smaller number is more likely something else
CLOCK = (
    r"(?i)^(?P<day>.*?)(?:^|[T\s,_]+)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?\s*(?P<half>[ap]\.?m\.?)?"
    r"\s*(?P<zone>Z|(?:UTC|GMT)?(?:[+-]\d\d?(?::?[0-5]\d)?)?)(?P<year> \d{4})?$"
)
COMPACT = r"^(\d{8})[T_ -]?(\d\d)(\d\d)(\d\d(?:\.\d+)?)(Z|[+-][\d:]+)?$"
NOT_A_TIME = "is not a date and time such as 2026-05-04 09:30:00"
MIDNIGHT = r"[T ]0?0:00(:00(\.0+)?)?$"  # as spreadsheets and DataFrames hold dates
COUNTED = r"^\d+(\.\d*)?$|^\d\.\d{8,}[eE]\+?\d+$"  # a rounded 1.77788E+12 has lost its minutes
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d(?::\d\d(?::\d\d(?:\.\d{1,6})?)?)?(?:Z|[+-]\d\d(?::?[0-5]\d)?)",
    re.ASCII,
)
OUT_OF_RANGE = "is outside the years 1970 to 2200"
EPOCH = date(1970, 1, 1)
NUMERIC = re.compile(r"(\d{1,4})[-/. ]+(\d{1,2})[-/. ]+(\d{1,4})\.?")
EXCEL_1970 = 25_569  # Excel counts days from the end of 1899


def zone_offset(zone: str) -> float:
    digits = zone.upper().lstrip("UTCGMZ").replace(":", "")
    if not digits:
        return 0
    hours, minutes = (digits[1:-2], digits[-2:]) if len(digits) > 3 else (digits[1:], "0")
    seconds = int(hours) * 3600 + int(minutes) * 60
    return float("nan") if int(hours) > 14 else -seconds if digits[0] == "-" else seconds


def date_readings(text: str) -> dict[str, date]:
    """What a date means in each order in which it is valid; under "any" if order is no matter."""
    if re.fullmatch(r"\d{5}(\.0*)?", text):
        return {"any": date.fromordinal(EPOCH.toordinal() + int(text[:5]) - EXCEL_1970)}
    found = NUMERIC.fullmatch(text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text)
    if not found:
        return _in_words(text)
    a, b, c = found.groups()
    orders = {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
    readings = {}
    for order, (year, month, day) in ({"any": (a, b, c)} if len(a) == 4 else orders).items():
        century = {2: 2000 if int(year) < 70 else 1900, 4: 0}.get(len(year))
        try:
            if century is not None:
                readings[order] = date(century + int(year), int(month), int(day))
        except ValueError:
            continue
    return readings


def _in_words(text: str) -> dict[str, date]:
    """Dates such as "4 May 2026" and "Mon, 04-May-26"."""
    if len(text) > 40 or not re.search(r"[A-Za-z]{3}", text) or not re.search(r"\d", text):
        return {}
    from dateutil.parser import parse

    try:
        # Whatever the text leaves out comes from the default, and so differs between the two.
        first, second = (
            parse(text, default=datetime(2000 + n, n, n), dayfirst=True, ignoretz=True).date()  # noqa: DTZ001
            for n in (1, 3)
        )
    except (ValueError, OverflowError):
        return {}
    return {"any": first} if first == second else {}


def read_iso(text: object) -> int:
    """ISO 8601 with an offset, or a `ValueError`."""
    if type(text) is not str or not _ISO.fullmatch(text):
        raise ValueError(NOT_A_TIME)
    instant = (datetime.fromisoformat(text) - clock.EPOCH) // clock.MICROSECOND
    if not 0 <= instant < LATEST:
        raise ValueError(OUT_OF_RANGE)
    return instant


def read_time(text: str, zone: tzinfo | None, day: str = "", after: int | None = None) -> int:
    """One time, by itself. `day` dates a time of day, and `after` is an earlier one of its row."""
    with suppress(ValueError):
        return read_iso(text)
    written = re.sub(COMPACT, r"\1 \2:\3:\4\5", text)
    parts = re.match(CLOCK, written, re.ASCII) if len(text) < 100 else None
    instant, local = _on_the_clock(parts, day) if parts else _counted(text.replace(",", "."))
    if not 0 <= instant < LATEST:
        raise BiotrialError(OUT_OF_RANGE)
    if local:
        instant = _localised(instant, zone, after)
    overnight = parts and not parts["day"] and after is not None and instant - after < -DAY * 0.75
    return instant + DAY if overnight else instant


def _on_the_clock(parts: re.Match[str], day: str) -> tuple[int, bool]:
    """The instant, and whether it is in local time."""
    hour, offset = int(parts["hour"]), zone_offset(parts["zone"])
    if hour > (12 if parts["half"] else 23) or offset != offset:
        raise BiotrialError(NOT_A_TIME)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"][0] in "pP")
    if not (dated := (parts["day"] + (parts["year"] or "")).strip() or re.sub(MIDNIGHT, "", day)):
        raise BiotrialError("has no date; write it like 2026-05-04T09:30:00+01:00")
    days = {found for order, found in date_readings(dated).items() if order != "ymd"}
    if len(days) > 1:
        raise BiotrialError("could have its day or its month first; write dates like 2026-05-04")
    if not days:
        raise BiotrialError(NOT_A_TIME if parts["day"] else "has no valid date to go with it")
    seconds = float((parts["second"] or "0").replace(",", "."))
    seconds += hour * 3600 + int(parts["minute"]) * 60
    midnight = (days.pop() - EPOCH).days * DAY
    return midnight + round((seconds - offset) * MICROSECONDS), not parts["zone"]


def _counted(text: str) -> tuple[int, bool]:
    """A Unix time in any unit, or Excel's day number, which is local."""
    number = float(text) if re.match(COUNTED, text) else 0
    for per_second in (1, 1e3, 1e6, 1e9):
        if EARLIEST_EPOCH <= number / per_second < LATEST / MICROSECONDS:
            return round(number * (MICROSECONDS / per_second)), False
    if EXCEL_1970 <= number < EXCEL_1970 + LATEST / DAY and number % 1:
        return round((number - EXCEL_1970) * DAY / 1000) * 1000, True
    raise BiotrialError(NOT_A_TIME)


def _localised(wall: int, zone: tzinfo | None, after: int | None) -> int:
    if zone is None:
        advice = Advice(
            *(". Add ", Option("timezone"), " with the site's zone, such as "),
            *(Option("timezone", "Europe/London"), " or ", Option("timezone", "UTC")),
            ", or set `timezone` in the plan.",
        )
        raise BiotrialError("has no time zone", advice)
    first, second = (to_instant(to_datetime(wall).replace(tzinfo=zone, fold=n)) for n in (0, 1))
    if second < first:
        raise BiotrialError(f"never happened in {zone}, as the clocks went forward")
    if second > first and after is None:
        raise BiotrialError(
            f"happened twice in {zone}, as the clocks went back: write its offset after it, "
            "such as +01:00"
        )
    return second if after is not None and first < after else first
