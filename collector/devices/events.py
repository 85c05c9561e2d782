"""What the vendors' events have in common, and their way into the columns of the attempt log.

A reader gives cells named `time`, `device`, `user` and `code`. It may add a `transaction`, which
must not contain the user's id, and factors.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.devices.codes import (
    HOW_TO_MAP,
    NO_ATTEMPT,
    PASSED,
    Decoder,
    Meaning,
    listing,
)
from biotrial.collector.files import cells as raw
from biotrial.collector.files.candidates import candidate_lists
from biotrial.collector.files.cells import Cells, Unreadable, mask
from biotrial.collector.files.questions import advise
from biotrial.schema.errors import Problem, plural
from biotrial.schema.records import Ints, Mask
from biotrial.schema.remarks import Noted

REAL_SHARE = 0.05  # of a reader's events; fewer unknown ones move its rates by less than that
MALFORMED = (TypeError, KeyError, ValueError, AttributeError, OverflowError, OSError)
NO_EVENTS = "The device answered that it has no events."
REPEAT = "(repeat)"  # the column in which a reader with no keys marks lines that it has seen


class DeviceEvent(NamedTuple):
    serial: int
    transaction: str  # unique on its device
    time: object
    device: object
    user: object
    code: str


def event_cells(
    entries: Iterable[tuple[int, Any]], decode: Callable[[Any], DeviceEvent], complaint: str
) -> Cells:
    """Numbered entries, sorted by serial number: the order logged, even if the clock goes back."""
    events, problems = [], []
    for line, entry in entries:
        try:
            events.append((line, decode(entry)))
        except MALFORMED:
            problems.append(Problem(complaint, line))
    events.sort(key=lambda pair: pair[1].serial)
    rows, lines = [event[1:] for _, event in events], [line for line, _ in events]
    return raw.from_rows(DeviceEvent._fields[1:], rows, lines, problems)


def repeats(lines: pa.Array) -> pa.Array:
    """Whether each of these texts came before."""
    codes = lines.dictionary_encode().indices.to_numpy()  # numbered as they first come
    return pa.array(np.diff(np.maximum.accumulate(codes), prepend=-1) == 0)


@dataclass(frozen=True)
class AttemptEvents:
    """The events that are attempts."""

    cells: Cells  # in the log's columns
    readers: Ints
    repeated: Mask
    doubtful: Mask  # its reader has too many events of unknown meaning to give a rate
    unknown: Sequence[Problem]  # those events


def attempts_in(
    events: Cells, decode: Decoder, notes: list[str], all_passed: bool
) -> AttemptEvents:
    """With `all_passed`, a code tells only the method, so an unknown one loses no attempt."""
    columns = dict(events.columns)
    repeated = mask(columns.pop(REPEAT)) if REPEAT in columns else np.zeros(len(events), bool)
    which, distinct = raw.levels(columns.pop("code"))
    names = [name or "" for name in distinct.to_pylist()]
    found = list(map(decode, names))
    counts = np.bincount(which[~repeated], minlength=len(names)).tolist()

    def having(wanted: Meaning | None) -> tuple[Mask, dict[str, int]]:
        flags = [meaning == wanted for meaning in found]
        tally = {name: n for name, n, flag in zip(names, counts, flags, strict=True) if flag and n}
        return np.array(flags, bool)[which], tally

    (other, others), (unknown, unknowns) = having(NO_ATTEMPT), having(None)
    if all_passed and unknowns:
        doubt = "These methods may or may not be biometric, and are counted as if they were: "
        advice = advise(" For a card or PIN, add {map:code:CODE=fallback}.")
        number = sum(unknowns.values())
        notes.append(Noted("unknown-methods", number, doubt, f"{listing(unknowns)}.", advice))
        unknown[:], unknowns = False, {}
    if len(events) and (other | unknown).all():
        cause = f"none of its events is known to be an attempt: {listing(others | unknowns)}."
        raise Unreadable(cause, HOW_TO_MAP)
    if others:
        left_out = f"({sum(others.values()):,}): {listing(others)}"
        note = f"Events other than biometric attempts are left out {left_out}."
        notes.append(Noted("no-attempts", sum(others.values()), note))
    parts = zip(*(meaning or PASSED for meaning in found), strict=True)
    for name, words in zip(Meaning._fields, parts, strict=False):
        columns[name] = raw.from_values(words).take(which)
    kept = np.flatnonzero(~other & ~unknown)
    readers, devices = raw.levels(columns["device"])
    doubtful, problems = np.zeros(len(events), bool), []
    if unknowns:
        biometric = ~other & ~unknown & mask(pc.not_equal(columns["kind"], "fallback"))
        passed = biometric & mask(pc.equal(columns["result"], "match"))
        nameless = mask(devices.is_null())[readers]
        doubtful = _doubtful(readers, nameless, unknown & ~repeated, biometric, passed)
        note = f"{plural(sum(unknowns.values()), 'event')} with unknown codes set aside: "
        note += f"{listing(unknowns)}."
        if doubtful[kept].any():
            note += " Their readers' rates are not measurable without them."
        notes.append(Noted("unknown-codes", sum(unknowns.values()), note, HOW_TO_MAP))
        rows = np.flatnonzero(unknown & ~repeated)
        places = zip(events.lines[rows].tolist(), which[rows].tolist(), strict=True)
        problems = [Problem("is not known", line, "code", names[code]) for line, code in places]
    cells = replace(events, columns=columns).take(kept)
    cells = _in_log_columns(cells) if len(cells) else cells
    return AttemptEvents(cells, readers[kept], repeated[kept], doubtful[kept], problems)


def _doubtful(readers: Ints, nameless: Mask, unknown: Mask, biometric: Mask, passed: Mask) -> Mask:
    """Events of readers with too many unknown ones. One with no reader counts against all."""
    unknowns = np.bincount(readers, unknown & ~nameless) + np.count_nonzero(unknown & nameless)
    counts = np.bincount(readers, biometric), np.bincount(readers, passed)
    doubtful: Mask = too_many_unknown(unknowns, *counts)[readers]
    return doubtful


def too_many_unknown(unknown: Any, biometric: Any, passed: Any) -> Any:
    """From one reader's counts of events, or arrays of them."""
    return (unknown > 0) & ((unknown >= REAL_SHARE * (unknown + biometric)) | (passed == 0))


def _in_log_columns(events: Cells) -> Cells:
    """The user is a claim or a candidate, never the subject: a device has no ground truth."""
    columns = dict(events.columns)
    user, result = raw.trimmed(columns.pop("user")), raw.text(columns.pop("result"))
    search, fallback = (mask(pc.equal(columns["kind"], k)) for k in ("identify", "fallback"))
    found = search & mask(user.is_valid()) & mask(pc.equal(result, "match"))
    scores = np.full(found.sum(), np.nan)
    columns |= {
        "time": raw.trimmed(columns["time"]).fill_null("(none)"),
        "attempt": raw.constant("1", len(events)),  # so that a repeated line is no retry
        "claimed": raw.nulled(user, search),
        "candidates": candidate_lists(user.filter(found), scores, found.astype(int), ~found),
        "decision": raw.nulled(result, fallback),
        "outcome": raw.nulled(result, ~fallback),
    }
    return replace(events, columns=columns)
