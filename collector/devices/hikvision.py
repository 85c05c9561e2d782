"""Hikvision's ISAPI `AcsEvent` search results: one page, a list of pages, or pages end to end."""

from collections.abc import Iterator
from typing import Any

from biotrial.collector.devices.codes import NO_ATTEMPT, Meaning
from biotrial.collector.devices.events import NO_EVENTS, DeviceEvent, event_cells
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.jsonfiles import documents
from biotrial.collector.files.options import ReadOptions
from biotrial.schema.errors import Problem

ACCESS_EVENTS = 5  # under any other major code, the same minor codes mean other things
MINORS = {
    1: Meaning("fallback", "card", "match"),
    2: Meaning("fallback", "card", "match"),  # with a PIN, as are the next two
    3: Meaning("fallback", "card", "non-match"),
    4: Meaning("fallback", "card", "non-match", "timed out"),
    9: Meaning("fallback", "card", "non-match", "invalid card"),
    38: Meaning("identify", "finger", "match"),
    39: Meaning("identify", "finger", "non-match"),
    49: Meaning("identify", "finger", "non-match", "not on file"),
    75: Meaning("identify", "face", "match"),
    76: Meaning("identify", "face", "non-match"),
    80: Meaning("identify", "face", "non-match", "not on file"),
    101: Meaning("fallback", "password", "match"),
    102: Meaning("fallback", "password", "non-match"),
    103: Meaning("fallback", "password", "non-match", "timed out"),
    104: Meaning("identify", "face", "fta", "liveness failed"),
    105: Meaning("verify", "face", "match"),  # against an identity card, as is the next
    112: Meaning("verify", "face", "non-match"),
    151: Meaning("fallback", "password", "non-match"),
    153: Meaning("identify", "combined", "match"),
    154: Meaning("identify", "combined", "fta", "timed out"),
    181: Meaning("fallback", "password", "match"),
    190: Meaning("identify", "iris", "match"),
}
# Rules of access, locks, doors, buttons, alarm inputs and the barriers of turnstiles.
NO_ATTEMPTS = (*range(5, 9), *range(10, 38), *range(81, 101), *range(130, 142), 152, 155)
# Modes with a second credential: the code for a pass, then for a failure, then for a time-out.
COMBINED = {
    **dict.fromkeys((40, 43, 69, 72), ("verify", "finger")),
    **dict.fromkeys((60, 77), ("verify", "face")),
    **dict.fromkeys((54, 63), ("identify", "face and finger")),
    46: ("identify", "finger"),
    57: ("identify", "face"),
    66: ("verify", "face and finger"),
}
ENDINGS = (("match", None), ("non-match", None), ("fta", "timed out"))
MINORS |= {
    passed + step: Meaning(*mode, *ending)
    for passed, mode in COMBINED.items()
    for step, ending in enumerate(ENDINGS)
}
MINORS |= dict.fromkeys(NO_ATTEMPTS, NO_ATTEMPT)


def meaning_of(code: str) -> Meaning | None:
    major, minor = map(int, code.split("/"))
    return MINORS.get(minor) if major == ACCESS_EVENTS else NO_ATTEMPT


def read_hikvision(file: Input, options: ReadOptions, notes: list[str]) -> Cells:
    """An event's `line` is its place in the file, from 1."""
    found = [page for d in documents(file) for page in (d if isinstance(d, list) else [d])]
    try:
        pages = [page["AcsEvent"] for page in found]
        entries = [entry for page in pages for entry in page.get("InfoList") or ()]
        notes += _missing_pages(pages)
    except (TypeError, KeyError, AttributeError, ValueError, OverflowError):
        raise Unreadable("it is not Hikvision's AcsEvent JSON, with an InfoList") from None
    if not entries:
        if not any(page.get("responseStatusStrg") == "NO MATCH" for page in pages):
            raise Unreadable("it holds no events")
        notes.append(NO_EVENTS)
    events, problems = [], []
    for line, entry in enumerate(entries, 1):
        try:
            events.append(_event(line, entry))
        except (TypeError, KeyError, ValueError, OverflowError):
            problems.append(Problem("lacks a sound major, minor, time or serialNo", line))
    return event_cells(events, problems)


def _event(line: int, entry: dict[str, Any]) -> DeviceEvent:
    code = f"{int(entry['major'])}/{int(entry['minor'])}"
    if meaning_of(code) is NO_ATTEMPT:  # not all of these have a number
        entry = {"time": None, "serialNo": 0} | entry
    reader = entry.get("cardReaderNo")
    return DeviceEvent(
        line=line,
        serial=int(entry["serialNo"]),
        transaction=f"{entry['time']} #{entry['serialNo']}",  # serial numbers restart
        time=entry["time"],
        device=f"reader-{reader}" if reader else reader,
        user=entry.get("employeeNoString") or entry.get("employeeNo") or None,
        code=code,
    )


def _missing_pages(pages: list[dict[str, Any]]) -> Iterator[str]:
    """Each page of a search gives its total, which may grow while the search goes on."""
    searches: list[list[dict[str, Any]]] = []
    for page in pages:
        last = searches[-1][-1] if searches else {}
        same_total = "totalMatches" in last and last["totalMatches"] == page.get("totalMatches")
        if not (same_total or last.get("responseStatusStrg") == "MORE"):
            searches.append([])
        searches[-1].append(page)
    total = missing = 0
    for search in searches:
        entries = [entry for page in search for entry in page.get("InfoList") or ()]
        matches = max(int(page.get("totalMatches") or 0) for page in search)
        held = len({*map(repr, entries)})  # pages may overlap
        total, missing = total + max(matches, held), missing + max(matches - held, 0)
    if missing:
        yield (
            f"Pages are missing: {missing:,} of {total:,} events that the device reported are not "
            "in this file."
        )
    elif (
        pages
        and pages[-1].get("responseStatusStrg") == "MORE"
        and not pages[-1].get("totalMatches")
    ):
        yield "Pages are missing: the device has more events than these."
