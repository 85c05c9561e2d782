"""Dates and times as people write them."""

import re
from datetime import date, datetime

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
