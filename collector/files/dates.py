"""Calendar dates. The order of day and month comes from the file or the user, never a guess."""

import re
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pyarrow as pa

from biotrial.collector.files.cells import Unsettled, levels
from biotrial.collector.files.questions import Question
from biotrial.schema.errors import quote
from biotrial.schema.records import Floats

EPOCH = date(1970, 1, 1)
NUMERIC = re.compile(r"(\d{1,4})[-/. ]+(\d{1,2})[-/. ]+(\d{1,4})\.?")
DOTTED = re.compile(r"\d\d\.\d\d\.\d{4}")
EXCEL_1970 = 25_569  # Excel counts days from the end of 1899


@dataclass
class Dates:
    order: str | None = None
    dots_are_day_first: bool = False  # unless a date shows otherwise

    def days(self, column: pa.Array) -> Floats:
        """Days since 1970; NaN for what is no date."""
        rows, values = levels(column)
        written = values.to_pylist()
        readings = [_readings(value or "") for value in written]
        if not self.order:
            self._settle(written, readings)
        days = [self._chosen(reading) for reading in readings]
        return np.array([(day - EPOCH).days if day else np.nan for day in days], float)[rows]

    def _chosen(self, reading: dict[str, date]) -> date | None:
        return reading.get("any") or reading.get(self.order or "dmy")

    def _settle(self, written: list[str], readings: list[dict[str, date]]) -> None:
        # Two-digit years come last unless the user says otherwise.
        orders = [{o: r[o] for o in ("dmy", "mdy") if o in r} for r in readings]
        shown = {
            next(iter(o)): text for text, o in zip(written, orders, strict=True) if len(o) == 1
        }
        if len(shown) == 1:
            (self.order,) = shown
            return
        if shown:
            raise Unsettled(
                f"{quote(shown['dmy'])} has the day first and {quote(shown['mdy'])} the month. "
                "Mend one of them, or add --date-order dmy or --date-order mdy."
            )
        for text, order in zip(written, orders, strict=True):
            if len(set(order.values())) > 1:
                if self.dots_are_day_first and DOTTED.fullmatch(text):
                    self.order = "dmy"
                    return
                raise Unsettled(
                    f"the date {quote(text)} could be {order['dmy']:%d %B} or {order['mdy']:%d %B}"
                    ", and no other date settles it. Add --date-order dmy or --date-order mdy.",
                    Question(
                        f"Which day is {quote(text)}?",
                        {f"{order[name]:%d %B}": name for name in ("dmy", "mdy")},
                        "date_order",
                    ),
                )


def _readings(text: str) -> dict[str, date]:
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
