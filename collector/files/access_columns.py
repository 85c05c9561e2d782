"""The columns of an access-control export: its people, its doors and its events.

Their headers mean less surely than the log's own, so they fill only a field that is still free.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from biotrial.collector.files.cells import Unreadable, filled, levels, matching
from biotrial.collector.files.questions import Question, advise, mapped
from biotrial.collector.files.words import RESULT_WORDS
from biotrial.schema.errors import quote
from biotrial.schema.headers import DOORS, EVENTS, is_staff_number, key, may_name_people
from biotrial.schema.words import MISSING, NO, YES, plain

Columns = Mapping[str, pa.Array]

_SHOWN = 2_000  # distinct values that show what a column holds
_FLAGS = {*YES.split(), *NO.split()}
_STATES = _FLAGS - {"0", "1"} | {"open", "closed", "shut"}
# Such a column may name one door, or a building with many.
PLACES = {"location", "locationname", "place", "area", "controller", "panel"}
# The most stable identifier first: a person may be given a new badge.
_LASTING = ("staff", "emp", "personnel", "payroll")


def is_export(fields: Mapping[str, str]) -> bool:
    """A list of timed events. In a trial's log, a gate or a lane may well be a condition."""
    people, results = (fields.get(name, "") for name in ("subject", "result"))
    is_timed = not fields.keys().isdisjoint(("time", "started", "ended"))
    is_familiar = may_name_people(people) or key(results) in EVENTS
    return is_timed and is_familiar and "transaction" not in fields


def holds_people(header: str, column: pa.Array) -> bool:
    """`Badge` may as well say whether one was worn."""
    if is_staff_number(header):
        return True
    return may_name_people(header) and not (_words(column) and _words(column) <= _FLAGS)


def person_column(columns: Columns) -> str | None:
    """One of numbers or codes. Under a bare `Employee`, anything else may be names."""
    found = [
        header
        for header, column in columns.items()
        if holds_people(header, column)
        and (is_staff_number(header) or _are_codes(levels(column)[1].drop_null()))
    ]
    return min(found, key=lambda header: not key(header).startswith(_LASTING), default=None)


def door_columns(columns: Columns) -> list[str]:
    """The likeliest to be the device first."""
    found = [
        header
        for header, column in columns.items()
        if key(header) in DOORS and not (_words(column) and _words(column) <= _STATES)
    ]
    return sorted(found, key=lambda header: DOORS.index(key(header)))


def refuse_merged_doors(device: str, door: str, columns: Columns) -> None:
    """If every door has a reader called `In`, that name would make one device of them all."""
    both = filled(columns[device]) & filled(columns[door])
    devices, doors = (levels(columns[h])[0][both].astype(np.int64) for h in (device, door))
    if len(np.unique(devices << 32 | doors)) > len(np.unique(devices)):
        raise Unreadable(
            f"one {quote(device)} has more than one {quote(door)}, so either column could name "
            "the device that gets figures of its own",
            advise(". Choose with {} or {}.", mapped("device", door), mapped("device", device)),
            Question("Which column names the device?", {h: f"device={h}" for h in (door, device)}),
        )


def event_column(columns: Columns) -> str | None:
    """One with words such as "Access granted". Its other words are asked about later."""
    found = [h for h, c in columns.items() if key(h) in EVENTS and _words(c) & RESULT_WORDS]
    return found[0] if len(found) == 1 else None


def _words(column: pa.Array) -> set[str]:
    values = levels(column)[1][:_SHOWN].drop_null().to_pylist()
    return {plain(value) for value in values if value.casefold() not in MISSING}


def _are_codes(values: pa.Array) -> bool:
    return bool(matching(values, r"\d").sum() * 2 > len(values))
