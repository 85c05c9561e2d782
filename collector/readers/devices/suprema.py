"""Suprema's events, from the G-SDK or from BioStar 2's REST API."""

import csv
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from biotrial.collector.readers.cells import Cells
from biotrial.collector.readers.devices.events import Event, Meaning, event_cells, note_others
from biotrial.collector.readers.inputs import Input
from biotrial.collector.readers.jsonfiles import documents
from biotrial.schema.errors import Problem


def _subcodes(**methods: tuple[int, ...]) -> dict[int, str]:
    return {code: name.replace("_", " ") for name, codes in methods.items() for code in codes}


# A pass names the credentials that were used; a failure, the one that was refused.
VERIFIED = _subcodes(
    password=(0x01,),
    card=(0x06, 0x07, 0x0C, 0x0D, 0x16, 0x17, 0x25, 0x26, 0x31),
    finger=(0x02, 0x03, 0x08, 0x09, 0x0E, 0x0F, 0x18, 0x19, 0x27, 0x28),
    face=(0x04, 0x05, 0x0A, 0x0B, 0x1A, 0x1B, 0x29, 0x2A),
    face_and_finger=(0x10, 0x11, 0x12, 0x13, 0x20, 0x21, 0x2B, 0x2C),
)
IDENTIFIED = _subcodes(finger=(1, 2), face=(3, 4), face_and_finger=(5, 6, 7, 8))
REFUSED = _subcodes(
    password=(0x01, 0x03, 0x06, 0x0D),
    card=(0x02, 0x08, 0x09, 0x0A, 0x0B, 0x0C),
    finger=(0x04, 0x07),
    face=(0x05,),
)
CODES = {
    0x1000: ("verify", VERIFIED, "match"),
    0x1100: ("verify", REFUSED, "non-match"),
    0x1200: ("verify", VERIFIED, "match"),  # under duress
    0x1300: ("identify", IDENTIFIED, "match"),
    0x1400: ("identify", REFUSED, "non-match"),
    0x1500: ("identify", IDENTIFIED, "match"),  # under duress
}
# The device's suspicion is no ground truth, so this is no attack: the sample was not taken.
FAKE_FINGER = Meaning("identify", "finger", "fta", "fake finger")


def meaning_of(code: int) -> Meaning | None:
    event, subcode = code & 0xFF00, code & 0xFF
    if event == 0x1A00 or code == 0x190C:
        return FAKE_FINGER
    if event not in CODES:
        return None
    kind, methods, result = CODES[event]
    method = methods.get(subcode, "unknown")
    if method in ("card", "password"):
        kind = "fallback"
    elif method == "unknown" and kind == "verify":
        return None  # as likely a card as a finger
    return Meaning(kind, method, result)


def read_suprema(file: Input, notes: list[str]) -> Cells:
    """An event's `line` is its place in the file, from 1."""
    events, problems, others = [], [], []
    for line, entry in enumerate(_entries(file), 1):
        try:
            code, serial, time, device, user = _from_api(entry) or _from_sdk(entry)
        except (TypeError, KeyError, ValueError, AttributeError, OverflowError, OSError):
            problems.append(Problem("lacks a sound event code, number, time or device", line))
            continue
        if meaning := meaning_of(code):
            events.append((serial, Event(line, f"#{serial}", time, device, user, meaning)))
        else:
            others.append(f"0x{code:04X}")
    note_others(others, notes)
    events.sort(key=lambda numbered: numbered[0])
    return event_cells([event for _, event in events], problems)


def _entries(file: Input) -> Iterator[Any]:
    if not file.is_json:
        with file.text() as stream:
            yield from csv.DictReader(stream)
        return
    for document in documents(file):
        for page in document if isinstance(document, list) else [document]:
            if isinstance(page, dict):
                page = page.get("EventCollection", page)
            listed = page.get("rows", page.get("events")) if isinstance(page, dict) else None
            yield from listed if isinstance(listed, list) else [page]


def _from_api(entry: dict[str, Any]) -> tuple[int, int, object, str, object] | None:
    if "event_type_id" not in entry:
        return None
    user = (entry.get("user_id") or {}).get("user_id")
    code, serial = int(entry["event_type_id"]["code"]), int(entry["index"])  # `id` may restart
    return code, serial, entry["datetime"], str(entry["device_id"]["id"]), user


def _from_sdk(entry: dict[str, Any]) -> tuple[int, int, object, str, object]:
    code = int(str(entry["eventCode"]), 0) | int(str(entry.get("subCode") or 0), 0)
    time = datetime.fromtimestamp(min(int(entry["timestamp"]), 2**33), UTC)
    return code, int(entry["ID"]), time, str(entry["deviceID"]), entry.get("userID")
