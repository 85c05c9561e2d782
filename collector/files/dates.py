"""Calendar dates. The order of day and month comes from the file or the user, never a guess."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from biotrial.collector.files.cells import Unsettled, levels
from biotrial.collector.files.questions import Question, advise
from biotrial.schema.errors import quote
from biotrial.schema.records import Floats
from biotrial.schema.times import EPOCH, date_readings

DOTTED = re.compile(r"\d\d\.\d\d\.\d{4}")


@dataclass
class Dates:
    order: str | None = None
    dots_are_day_first: bool = False  # unless a date shows otherwise
    usual: Callable[[], str | None] | None = None  # the order that the files beside it show
    is_shown: bool = False  # by one of its own dates
    is_borrowed: bool = False  # from `usual`

    def days(self, column: pa.Array) -> Floats:
        """Days since 1970; NaN for what is no date."""
        rows, values = levels(column)
        written = values.to_pylist()
        readings = [date_readings(value or "") for value in written]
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
            (self.order,), self.is_shown = shown, True
            return
        if shown:
            raise Unsettled(
                f"{quote(shown['dmy'])} has the day first and {quote(shown['mdy'])} the month. "
                "Mend one of them",
                advise(", or add {date_order:dmy} or {date_order:mdy}."),
            )
        for text, order in zip(written, orders, strict=True):
            if len(set(order.values())) > 1:
                if self.usual and (usual := self.usual()):
                    self.order, self.is_borrowed = usual, True
                    return
                if self.dots_are_day_first and DOTTED.fullmatch(text):
                    self.order = "dmy"
                    return
                raise Unsettled(
                    f"the date {quote(text)} could be {order['dmy']:%d %B} or {order['mdy']:%d %B}"
                    ", and no other date settles it",
                    advise(
                        ". Add {date_order:dmy} if the day comes first, or {date_order:mdy} if "
                        "the month does."
                    ),
                    Question(
                        f"Which day is {quote(text)}?",
                        {f"{order[name]:%d %B}": name for name in ("dmy", "mdy")},
                        "date_order",
                    ),
                )
