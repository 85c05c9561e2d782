"""Reads the hourly sums and the alerts from which a fleet's overview is made."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np

from biotrial.schema.clock import to_datetime, to_instant
from biotrial.schema.hours import COUNTS, TIME_COUNT, HourRows
from biotrial.schema.store.hub.connection import Link

_YEAR_2000 = 946_684_800_000_000  # from which PostgreSQL counts
_ARRAY_HEADER = 20  # bytes
_COLUMNS = {"start": ">i8", "seconds": ">f8", "length(times)": ">i4"} | dict.fromkeys(COUNTS, ">i4")
# Whole columns as bytes, so that no Python object is made for an hour.
_PACKED = ", ".join(
    ["string_agg(times, '')", *(f"array_send(array_agg({column}))" for column in _COLUMNS)]
)
# The index is on the site's own date, which is within a day of the date in UTC.
_BEFORE = "day <= %(last)s AND start < %(end)s"
_WITHIN = f"day >= %(first)s AND start >= %(start)s AND {_BEFORE}"


def _span(start: int, end: int) -> dict[str, date]:
    since, until, day = to_datetime(start), to_datetime(end), timedelta(days=1)
    return {"start": since, "end": until, "first": since.date() - day, "last": until.date() + day}


def site_hours(
    link: Link, sites: Sequence[str], start: int, end: int
) -> Iterator[tuple[str, HourRows]]:
    """The hours that begin in a period, of one site at a time."""
    query = f"""SELECT name, own.* FROM unnest(%(sites)s::varchar[]) name,
        LATERAL (SELECT {_PACKED} FROM hours WHERE whole AND site = name AND {_WITHIN}) own"""
    return _streamed(link, query, {"sites": [*sites], **_span(start, end)})


def device_hours(
    link: Link, site: str, devices: Sequence[str], start: int, end: int
) -> Iterator[tuple[str, HourRows]]:
    query = f"""SELECT coalesce(device, ''), {_PACKED} FROM hours WHERE NOT whole AND {_WITHIN}
        AND site = %(site)s AND coalesce(device, '') = ANY(%(devices)s) GROUP BY 1"""
    return _streamed(link, query, {"site": site, "devices": [*devices], **_span(start, end)})


def _streamed(link: Link, query: str, values: dict[str, Any]) -> Iterator[tuple[str, HourRows]]:
    for name, times, *packed in link.cursor().stream(query, values, binary=True):
        if times is not None:
            start, seconds, sizes, *counts = map(_unpacked, packed, _COLUMNS.values())
            lengths, runs = sizes // TIME_COUNT.itemsize, np.frombuffer(times, TIME_COUNT)
            yield name, HourRows(start + _YEAR_2000, np.array([*counts, seconds]), lengths, runs)


def _unpacked(array: bytes, kind: str) -> Any:
    return np.frombuffer(array, [("size", ">i4"), ("value", kind)], offset=_ARRAY_HEADER)["value"]


def sites_last_seen(link: Link, sites: Sequence[str], end: int) -> dict[str, int]:
    """The start of each one's last transaction, in the hours that begin before `end`."""
    query = f"""SELECT name, latest FROM unnest(%(sites)s::varchar[]) name,
        LATERAL (SELECT latest FROM hours WHERE whole AND site = name AND {_BEFORE}
            ORDER BY day DESC, latest DESC LIMIT 1) own"""
    found = link.execute(query, {"sites": [*sites], **_span(end, end)})
    return {name: to_instant(latest) for name, latest in found}


def devices_last_seen(link: Link, site: str, start: int | None, end: int) -> dict[str, int]:
    """The same of a site's devices. With no `start`, all its hours are searched."""
    query = f"""SELECT coalesce(device, ''), max(latest) FROM hours WHERE NOT whole
        AND site = %(site)s AND {_BEFORE if start is None else _WITHIN} GROUP BY 1"""
    found = link.execute(query, {"site": site, **_span(start or end, end)})
    return {name: to_instant(latest) for name, latest in found}


def alerts_between(
    link: Link, sites: Sequence[str], start: int, end: int
) -> list[tuple[str, dict[str, Any]]]:
    """Those that stood at any time in a period, each with its site."""
    query = """SELECT site, alert FROM alerts WHERE site = ANY(%(sites)s) AND raised <= %(end)s
        AND (cleared IS NULL OR cleared >= %(start)s) ORDER BY raised, site, id"""
    return link.execute(query, {"sites": [*sites], **_span(start, end)}).fetchall()
