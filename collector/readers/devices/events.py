"""What the vendors' events have in common, and their way into the attempt log."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.readers import cells as raw
from biotrial.collector.readers.candidates import candidate_lists
from biotrial.collector.readers.cells import Cells, mask
from biotrial.collector.readers.devices.clock import clock_resets
from biotrial.collector.readers.numbers import floats
from biotrial.collector.source import Chunk, Source
from biotrial.schema.errors import Problem
from biotrial.schema.policy import MOST_ATTEMPTS
from biotrial.schema.records import Floats, Ints
from biotrial.schema.vocabulary import MICROSECONDS, Caveat, Decision, Kind


class Meaning(NamedTuple):
    """What a vendor's event code says."""

    kind: str
    method: str
    result: str  # match, non-match or fta
    reason: str | None = None


class Event(NamedTuple):
    line: int
    key: str  # unique on its device, and free of anything personal
    time: object
    device: object
    user: object
    meaning: Meaning


def event_cells(events: Sequence[Event], problems: Sequence[Problem]) -> Cells:
    rows = [(e.key, e.time, e.device, e.user, *e.meaning) for e in events]
    headers = ("transaction", "time", "device", "user", *Meaning._fields)
    return log_cells(raw.from_rows(headers, rows, [event.line for event in events], problems))


def log_cells(events: Cells) -> Cells:
    """Events in the log's columns. The user is who the device named, not who really came."""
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


def note_others(codes: Iterable[str], notes: list[str]) -> None:
    if others := Counter(codes):
        commonest = ", ".join(f"{code} ({count:,})" for code, count in others.most_common(8))
        notes.append(f"{others.total():,} events are not attempts, and are left out: {commonest}.")


def as_device_log(
    source: Source, readers: Ints, caveats: Caveat, retry_window: float | None
) -> Source:
    """Add what only the events' order shows. The source is one chunk; `readers` codes its rows."""

    def chunks() -> Iterator[Chunk]:
        for chunk in source.chunks:
            yield replace(chunk, rows=_in_order(chunk.rows)) if len(chunk.rows) else chunk

    def _in_order(rows: pa.Table) -> pa.Table:
        times = floats(rows["started"].combine_chunks().cast(pa.int64()))
        flags = np.full(len(rows), caveats.value, np.int16)
        order = np.argsort(readers, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(readers[order])) + 1):
            flags[own[clock_resets(times[own])]] |= Caveat.CLOCK_RESET.value
        if resets := np.count_nonzero(flags & Caveat.CLOCK_RESET.value):
            source.notes.append(
                f"{resets:,} events follow a clock reset. They are counted, but stay out of "
                "figures by time."
            )
        if retry_window:
            biometric = rows["kind"].to_numpy() != Kind.FALLBACK
            flags[biometric] |= Caveat.JOINED.value
            rows = _joined(rows, order, readers, times, retry_window)
            source.notes.append(
                f"Failures are joined to the next event within {retry_window:g} s on their reader. "
                "That may be another person's, so the transactions are an estimate."
            )
        return rows.append_column("caveats", pa.array(flags))

    return replace(source, chunks=chunks())


def _joined(rows: pa.Table, order: Ints, readers: Ints, times: Floats, window: float) -> pa.Table:
    """Each run of failures, and the event that ends it, as one transaction."""
    keys = rows["transaction"].combine_chunks()
    same = raw.levels(keys)[0].astype(np.int64) << 32 | readers
    _, firsts, repeats = np.unique(same, return_index=True, return_inverse=True)
    order = order[np.isin(order, firsts)]  # pages that overlap repeat events
    kind, decision = (rows[n].fill_null(-1).to_numpy()[order] for n in ("kind", "decision"))
    claimed = raw.levels(rows["claimed"].combine_chunks())[0][order]
    gaps = np.diff(times[order])
    retried = (decision[:-1] != Decision.MATCH) & (kind[:-1] != Kind.FALLBACK)
    retried &= (gaps >= 0) & (gaps <= window * MICROSECONDS)
    for alike in (readers[order], kind, claimed):
        retried &= np.diff(alike) == 0
    places = np.arange(len(order))
    numbers = (places - np.maximum.accumulate(places * np.append(True, ~retried))) % MOST_ATTEMPTS
    opener, number = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int32)
    opener[order], number[order] = order[places - numbers], numbers + 1
    rows = rows.drop_columns(["transaction", "attempt"])
    rows = rows.append_column("transaction", keys.take(opener[firsts][repeats]))
    return rows.append_column("attempt", pa.array(number[firsts][repeats]))
