"""Numbers as people write them: decimal commas, grouped thousands, units and stopwatch times."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files.cells import mask, matching, nulled, trimmed
from biotrial.collector.files.questions import advise
from biotrial.schema.advice import Message
from biotrial.schema.headers import SECONDS_IN
from biotrial.schema.records import Floats, Mask
from biotrial.schema.values import (
    EITHER_WAY,
    GROUPED,
    NO_NUMBER,
    PLAIN,
    STOPWATCH,
    WITH_UNIT,
)
from biotrial.schema.words import MISSING

EITHER_MARK = Message(
    "could have a decimal mark or a thousands mark", advise(": add {decimal:comma} or point")
)


@dataclass
class Parsed:
    """Values, NaN where there is none, and the rows at fault under each message."""

    values: Floats
    faults: dict[str, Mask] = field(default_factory=dict)
    unsettled: bool = False  # later rows might clear a fault


def floats(column: pa.Array) -> Floats:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def stated(column: pa.Array) -> pa.Array:
    """Trimmed text, null where it only stands in for an empty cell."""
    column = trimmed(column)
    return nulled(column, mask(pc.is_in(pc.utf8_lower(column), pa.array(MISSING))))


def plain_numbers(column: pa.Array) -> Floats | None:
    """The fast path: a column that is all plain numbers. Arrow is slow to fail, so try a few."""
    if pa.types.is_temporal(column.type) or pa.types.is_boolean(column.type):
        return None
    try:
        floats(column[:1000])
        return floats(column)
    except pa.ArrowException:
        return None


def _may_be_thousands(column: pa.Array) -> bool:
    """Whether 3.200 stands among numbers such as 800, with no point that must be a decimal one."""
    if column.type != pa.string():
        return False
    sample = column[:1000]
    if not matching(sample, r"^\d{3}$").any():
        return False
    either = matching(sample, EITHER_WAY)
    return bool(either.any() and (either == matching(sample, "[.,]")).all())


@dataclass
class Numbers:
    """Reads one column, remembering which decimal mark it has shown."""

    decimal: str | None = None  # as the user stated it
    usual: str | None = None  # as the file's delimiter suggests
    shown: set[str] = field(default_factory=set)
    has_plain: bool = False
    has_percentages: bool = False

    def parse(self, column: pa.Array) -> Parsed:
        grouping = not (self.decimal or self.shown) and _may_be_thousands(column)
        slowly = grouping or "comma" in {self.decimal, *self.shown}
        values = None if slowly else plain_numbers(column)
        if values is None and pa.types.is_floating(column.type):
            values = floats(column)
        parsed = self._written(stated(column), grouping) if values is None else Parsed(values)
        if (infinite := np.isinf(parsed.values)).any():
            parsed.faults["is not a finite number"] = infinite
            parsed.values = np.where(infinite, np.nan, parsed.values)
        return parsed

    def shares(self, column: pa.Array) -> Parsed:
        """Numbers, or percentages: 91% is 0.91, as it is in a spreadsheet."""
        parsed = self.parse(column)
        if not parsed.faults.get(NO_NUMBER, np.False_).any():
            self.has_plain |= not np.isnan(parsed.values).all()
            return parsed
        column = stated(column)
        percent = matching(column, r"\d ?%$")
        self.has_plain |= bool((~np.isnan(parsed.values)).any())
        if not percent.any():
            return parsed
        if self.has_plain:
            parsed.faults[NO_NUMBER] &= ~percent
            parsed.faults["is a percentage among plain numbers: write them all one way"] = percent
            return parsed
        self.has_percentages = True
        parsed = self.parse(pc.utf8_rtrim(column, " %"))
        # Rounded, so that 57.3% meets a threshold of 0.573.
        parsed.values = np.round(parsed.values / 100, 12)
        return parsed

    def _written(self, column: pa.Array, grouping: bool) -> Parsed:
        column = pc.replace_substring(column, "−", "-")
        either = matching(column, EITHER_WAY)
        commas, points = (mask(pc.match_substring(column, mark)) for mark in ",.")
        plain = matching(column, PLAIN)
        comma = commas & ~points & matching(pc.replace_substring(column, ",", "."), PLAIN)
        grouped = {"point": np.zeros_like(plain), "comma": np.zeros_like(plain)}
        if (mask(column.is_valid()) & ~plain & ~comma).any():
            grouped["point"] = matching(column, GROUPED.format(marks=", '", decimal=r"\."))
            grouped["comma"] = matching(column, GROUPED.format(marks=". '", decimal=","))
        if (~either & (plain & points | grouped["point"] & ~grouped["comma"])).any():
            self.shown.add("point")
        if (~either & (comma | grouped["comma"] & ~grouped["point"])).any():
            self.shown.add("comma")
        mark = self.decimal or (next(iter(self.shown)) if len(self.shown) == 1 else None)
        mark = mark or (None if self.shown else self.usual)
        # 1.234 among decimal commas may be a thousand, or typed by someone else.
        sure = commas if mark == "comma" else points & (bool(self.shown) or not grouping)
        doubtful = either & ~sure if not self.decimal else np.zeros_like(either)
        if mark and grouped[mark][~either].any():
            doubtful[:] = False
        as_comma = np.where(either, mark == "comma", comma | grouped["comma"] & ~grouped["point"])
        known = (plain | comma | grouped["point"] | grouped["comma"]) & ~doubtful
        digits = column
        if (either | grouped["point"] | grouped["comma"]).any():
            digits = pc.replace_substring_regex(column, "[ ']", "")
            without = [pc.replace_substring(digits, mark, "") for mark in ".,"]
            digits = pc.if_else(as_comma, *without)
        values = floats(nulled(pc.replace_substring(digits, ",", "."), ~known))
        faults = {
            NO_NUMBER: mask(column.is_valid()) & ~known & ~doubtful,
            EITHER_MARK: doubtful,
        }
        return Parsed(values, faults, unsettled=bool(doubtful.any()) and not self.shown)

    def seconds(self, column: pa.Array, unit: str | None) -> Parsed:
        """Lengths of time: 3.5, "3.5 s", "350 ms", "0:03.5" or "00:00:03.5"."""
        scale = SECONDS_IN.get(unit or "s", 1.0)
        if plain_numbers(column) is not None:
            parsed = self.parse(column)
            parsed.values = parsed.values / (1 / scale)
            return parsed
        column = pc.utf8_lower(stated(column))
        watch = pc.extract_regex(column, STOPWATCH)
        timed = mask(watch.is_valid())
        amount, units = pc.extract_regex(nulled(column, timed), WITH_UNIT).flatten()
        parsed = self.parse(amount)
        scales = np.array([*SECONDS_IN.values(), scale, np.nan])
        which = pc.index_in(units, pa.array([*SECONDS_IN, ""])).fill_null(-1).to_numpy()
        hours, minutes, seconds = (
            np.nan_to_num(floats(trimmed(pc.replace_substring(part, ",", "."))))
            for part in watch.flatten()
        )
        on_watch = hours * 3600 + minutes * 60 + seconds
        parsed.values = np.where(timed, on_watch, parsed.values / (1 / scales[which]))
        wrong = mask(column.is_valid()) & np.isnan(parsed.values)
        parsed.faults.pop(NO_NUMBER, None)
        for rows in parsed.faults.values():
            wrong &= ~rows
        parsed.faults["is not a number of seconds"] = wrong
        return parsed
