"""Hikvision's ISAPI `AcsEvent` search results: whole pages, or their bare events."""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from biotrial.collector.devices.codes import NO_ATTEMPT, Meaning
from biotrial.collector.devices.events import NO_EVENTS, DeviceEvent, event_cells
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.inputs import Input, named_errors
from biotrial.collector.files.jsonfiles import json_items
from biotrial.collector.files.options import ReadOptions
from biotrial.schema.advice import Advice, Message
from biotrial.schema.errors import BiotrialError
from biotrial.schema.remarks import SEARCH, Noted, Remark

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


@dataclass
class PageCount:
    """Counts the events that each search lacks, over all the files of one command."""

    unread: Sequence[tuple[Path, Input]] = ()  # the files still to come; their reader shortens it
    files: int = 0
    totals: dict[object, int] = field(default_factory=dict)  # of each search
    events: dict[object, set[int]] = field(default_factory=dict)  # a set, as pages may overlap
    last: dict[str, Any] = field(default_factory=dict)  # page
    search: object = None  # of the last page
    latest: list[Remark] = field(default_factory=list)  # what the last file holds of each search

    def add(self, pages: list[dict[str, Any]]) -> None:
        """A total may grow while its search goes on. Only their `searchID` ties files together."""
        self.files += 1
        marks: dict[object, list[bytes]] = {}
        for place, page in enumerate(pages):
            total, name = int(page.get("totalMatches") or 0), str(page.get("searchID"))
            goes_on = self.last.get("responseStatusStrg") == "MORE"
            goes_on |= total > 0 and self.last.get("totalMatches") == page.get("totalMatches")
            if not (goes_on and (place or name == str(self.last.get("searchID")))):
                self.search = name, total
            self.totals[self.search] = max(self.totals.get(self.search, 0), total)
            held = self.events.setdefault(self.search, set())
            held.update(hash(repr(entry)) for entry in page.get("InfoList") or ())
            marks.setdefault(self.search, []).extend(map(_mark, page.get("InfoList") or ()))
            self.last = page
        self.latest = [
            Remark(SEARCH, self.totals[search], _hashed(search), b"".join(own))
            for search, own in marks.items()
        ]

    def notes(self) -> list[str]:
        """Nothing is said until the last file of pages."""
        if any(_has_pages(file) for _, file in self.unread):
            return []
        held = sum(map(len, self.events.values()))
        total = sum(max(self.totals[search], len(own)) for search, own in self.events.items())
        if total > held:
            lack = f"{total - held:,} of {total:,} events that the device reported are not in "
            lack += "this file" if self.files == 1 else f"these {self.files} files"
        elif self.last.get("responseStatusStrg") == "MORE" and not self.last.get("totalMatches"):
            lack = "the device has more events than these"
        else:
            return []
        advice = Advice(": name them all together to have them counted")
        note = Message(f"Pages are missing: {lack}. They may be in other files", advice, ".")
        return [note if total > held else Noted("more-pages", 1, note)]


def _hashed(search: object) -> str:
    return hashlib.sha256(repr(search).encode()).hexdigest()[:32]


def _mark(entry: object) -> bytes:
    """It tells one event from another, and nothing of whose it was or how it went."""
    fields = entry if isinstance(entry, dict) else {}
    parts = ((fields.get("serialNo"), fields.get("cardReaderNo")), fields.get("time"))
    return b"".join(zlib.crc32(repr(part).encode()).to_bytes(4) for part in parts)


def _has_pages(file: Input) -> bool:
    with suppress(BiotrialError), named_errors(file.name):
        return '"AcsEvent"' in "".join(file.first_lines)[:1000]
    return False


def read_hikvision(
    file: Input, options: ReadOptions, notes: list[str], count: PageCount | None = None
) -> Cells:
    found = json_items(file)
    if any(isinstance(item, dict) and "minor" in item for item in found):
        return decode(found)
    count = count or PageCount()
    try:
        pages = [page if "InfoList" in page else page["AcsEvent"] for page in found]
        entries = [entry for page in pages for entry in page.get("InfoList") or ()]
        count.add(pages)
    except (TypeError, KeyError, AttributeError, ValueError, OverflowError):
        raise Unreadable("it is not Hikvision's AcsEvent JSON, or a list of its events") from None
    notes += count.notes()
    if not entries:
        if not any(page.get("responseStatusStrg") == "NO MATCH" for page in pages):
            raise Unreadable("it holds no events")
        notes.append(NO_EVENTS)
    return decode(entries)


def decode(entries: Iterable[Any]) -> Cells:
    """The entries of an `InfoList`. An event's `line` is its place among them, from 1."""
    complaint = "lacks a valid major, minor, time or serialNo"
    return event_cells(enumerate(entries, 1), event_of, complaint)


def event_of(entry: dict[str, Any]) -> DeviceEvent:
    code = f"{int(entry['major'])}/{int(entry['minor'])}"
    if meaning_of(code) is NO_ATTEMPT:  # not all of these have a number
        entry = {"time": None, "serialNo": 0} | entry
    reader = entry.get("cardReaderNo")
    return DeviceEvent(
        serial=int(entry["serialNo"]),
        transaction=f"{entry['time']} #{entry['serialNo']}",  # serial numbers restart
        time=entry["time"],
        device=f"reader-{reader}" if reader else reader,
        user=entry.get("employeeNoString") or entry.get("employeeNo") or None,
        code=code,
    )
