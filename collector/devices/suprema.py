"""Suprema's events, from the G-SDK or from BioStar 2's REST API."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from biotrial.collector.devices.codes import NO_ATTEMPT, Meaning
from biotrial.collector.devices.events import NO_EVENTS, DeviceEvent, event_cells
from biotrial.collector.devices.sheets import headed, sole_table
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.jsonfiles import json_items
from biotrial.collector.files.options import ReadOptions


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
# A device's suspicion is not ground truth, so this is a failed acquisition and not an attack.
FAKE_FINGER = Meaning("identify", "finger", "fta", "fake finger")
NO_FACE = Meaning("identify", "face", "fta", "no face found")
FAILED_ACQUISITIONS = {0x190A: NO_FACE, 0x190C: FAKE_FINGER}
NO_ATTEMPTS = (
    range(0x1600, 0x1800),  # two people together, each of whom has an event already
    range(0x1801, 0x1804),  # a wrong mode, an invalid credential or a time-out, of no stated method
    range(0x1900, 0x1908),  # rules of access
    range(0x2000, 0xB000),  # users, devices, doors, lifts and zones
)
COLUMNS = ("ID", "timestamp", "deviceID", "userID", "eventCode", "subCode")
EVENT_TABLE = headed("id", "timestamp", "deviceid", "eventcode")


def meaning_of(code: str) -> Meaning | None:
    number = int(code, 16)
    event, subcode = number & ~0xFF, number & 0xFF
    if event == 0x1A00:
        return FAKE_FINGER
    if event not in CODES:
        is_other = any(number in codes for codes in NO_ATTEMPTS)
        return NO_ATTEMPT if is_other else FAILED_ACQUISITIONS.get(number)
    kind, methods, result = CODES[event]
    method = methods.get(subcode, "unknown")
    if method in ("card", "password"):
        kind = "fallback"
    elif method == "unknown" and kind == "verify":
        return None  # as likely a card as a finger
    return Meaning(kind, method, result)


def read_suprema(file: Input, options: ReadOptions, notes: list[str]) -> Cells:
    """In JSON, an event's `line` is its place in the file, from 1."""
    if not file.is_workbook and file.is_json:
        return decode(enumerate(_json_entries(file, notes), 1))
    if not (table := sole_table(file, options, EVENT_TABLE)):
        raise Unreadable(f"it is not Suprema's events, which have {', '.join(COLUMNS)}")
    cells = table.cells(table.places({name: name.casefold() for name in COLUMNS}))
    events = decode(zip(cells.lines.tolist(), pa.table(cells.columns).to_pylist(), strict=True))
    return replace(events, problems=[*cells.problems, *events.problems])


def decode(entries: Iterable[tuple[int, Any]]) -> Cells:
    """Events as the G-SDK or the REST API gives them, each after its line number."""
    first_at = dict[tuple[object, int], object]()

    def event(entry: dict[str, Any]) -> DeviceEvent:
        serial, key, time, device, *_ = found = event_of(entry)
        # Once the counter has started again, a number alone is no longer one event.
        key += f" {time}" * (first_at.setdefault((device, serial), time) != time)
        return found._replace(transaction=key)

    return event_cells(entries, event, "lacks a valid event code, number, time or device")


def event_of(entry: dict[str, Any]) -> DeviceEvent:
    code, serial, time, device, user = _from_api(entry) or _from_sdk(entry)
    return DeviceEvent(serial, f"#{serial}", time, device, user, f"0x{abs(code):04X}")


def _json_entries(file: Input, notes: list[str]) -> list[Any]:
    if not (pages := json_items(file)):
        raise Unreadable("it holds no events")
    entries = []
    for page in pages:
        listed = None
        if isinstance(page, dict) and isinstance(reply := page.get("EventCollection"), dict):
            listed = reply.get("rows") or []
        elif isinstance(page, dict):
            listed = page.get("rows", page.get("events"))
        entries += listed if isinstance(listed, list) else [page]
    notes += [NO_EVENTS] * (not entries)
    return entries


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
