"""Hikvision's ISAPI `AcsEvent` search results: one page, a list of pages, or pages end to end."""

from typing import Any

from biotrial.collector.readers.cells import Cells, Unreadable
from biotrial.collector.readers.devices.events import Event, Meaning, event_cells, note_others
from biotrial.collector.readers.inputs import Input
from biotrial.collector.readers.jsonfiles import documents
from biotrial.schema.errors import Problem

ACCESS_EVENTS = 5  # under any other major code, the same minor codes mean other things
MINORS = {
    1: Meaning("fallback", "card", "match"),
    9: Meaning("fallback", "card", "non-match", "invalid card"),
    38: Meaning("identify", "finger", "match"),
    39: Meaning("identify", "finger", "non-match"),
    49: Meaning("identify", "finger", "non-match", "not on file"),
    75: Meaning("identify", "face", "match"),
    76: Meaning("identify", "face", "non-match"),
    80: Meaning("identify", "face", "non-match", "not on file"),
    101: Meaning("fallback", "password", "match"),
    102: Meaning("fallback", "password", "non-match"),
}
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


def read_hikvision(file: Input, notes: list[str]) -> Cells:
    """An event's `line` is its place in the file, from 1."""
    found = [page for d in documents(file) for page in (d if isinstance(d, list) else [d])]
    try:
        pages = [page["AcsEvent"] for page in found]
        entries = [entry for page in pages for entry in page.get("InfoList") or ()]
        if pages and pages[-1].get("responseStatusStrg") == "MORE":
            total = f" of {int(pages[-1]['totalMatches']):,}" if "totalMatches" in pages[-1] else ""
            notes.append(
                f"Pages are missing: the device has more events than these {len(entries):,}{total}."
            )
    except (TypeError, KeyError, AttributeError, ValueError):
        raise Unreadable("it is not Hikvision's AcsEvent JSON, with an InfoList") from None
    events, problems, others = [], [], []
    for line, entry in enumerate(entries, 1):
        try:
            major, minor = int(entry["major"]), int(entry["minor"])
            if major == ACCESS_EVENTS and minor in MINORS:
                events.append((int(entry["serialNo"]), _event(line, entry, MINORS[minor])))
            else:
                others.append(f"{major}/{minor}")
        except (TypeError, KeyError, ValueError, OverflowError):
            problems.append(Problem("lacks a sound major, minor, time or serialNo", line))
    note_others(others, notes)
    events.sort(key=lambda numbered: numbered[0])  # the clock can go back
    return event_cells([event for _, event in events], problems)


def _event(line: int, entry: dict[str, Any], meaning: Meaning) -> Event:
    reader = entry.get("cardReaderNo")
    return Event(
        line=line,
        key=f"{entry['time']} #{entry['serialNo']}",  # serial numbers restart after a reset
        time=entry["time"],
        device=reader and f"reader-{reader}",
        user=entry.get("employeeNoString") or entry.get("employeeNo") or None,
        meaning=meaning,
    )
