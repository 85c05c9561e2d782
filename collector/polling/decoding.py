"""From a source's entries to the events that are attempts, each judged by itself."""

import hashlib
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

from biotrial.collector.devices import hikvision, suprema
from biotrial.collector.devices.codes import NO_ATTEMPT
from biotrial.collector.devices.events import MALFORMED, DeviceEvent
from biotrial.collector.polling.sources import PollSource, decoder_of
from biotrial.schema.advice import Advice, Option
from biotrial.schema.clock import now, to_instant
from biotrial.schema.errors import BiotrialError
from biotrial.schema.store.polling import DAMAGED, UNKNOWN_CODE, SetAside
from biotrial.schema.vocabulary import MICROSECONDS

AHEAD = 86_400 * MICROSECONDS  # a later time is wrong, and must not hold back a new name
# By the source's own id: each name that it has had in the trial, with its latest event under that.
Readers = dict[str, list[tuple[str, int]]]


@dataclass
class Decoded:
    attempts: list[DeviceEvent] = field(default_factory=list)  # under the trial's devices
    set_aside: list[SetAside] = field(default_factory=list)
    readers: Readers = field(default_factory=dict)


def decode(
    source: PollSource, entries: list[Any], zone: tzinfo | None, readers: Readers
) -> Decoded:
    found, meaning_of = Decoded(readers=deepcopy(readers)), decoder_of(source)
    is_terminal = source.format == "hikvision"
    for entry in entries:
        try:
            event = hikvision.event_of(entry) if is_terminal else suprema.event_of(entry)
            if (meaning := meaning_of(event.code)) is NO_ATTEMPT:
                continue
            moment = event.time
            if not isinstance(moment, datetime):
                moment = datetime.fromisoformat(str(moment))
            moment = _on_site(moment, source, zone) if is_terminal else moment
            moment = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
        except MALFORMED:
            fields = entry if isinstance(entry, dict) else {}
            place = [fields.get(name) for name in ("serialNo", "time", "index", "server_datetime")]
            found.set_aside.append(SetAside(_uid(source, place), "", None, None, DAMAGED))
            continue
        names = found.readers.setdefault(str(event.device), [])
        device = _name_at(to_instant(moment), names, source.device_of(event.device))
        key = event.transaction if is_terminal else f"{event.transaction} {event.time}"
        user = None if event.user is None else str(event.user)
        event = DeviceEvent(event.serial, key, moment, device, user, event.code)
        if meaning:
            found.attempts.append(event)
        else:
            found.set_aside.append(set_aside(source, event, UNKNOWN_CODE))
    return found


def _name_at(instant: int, names: list[tuple[str, int]], present: str) -> str:
    """An event that is read again keeps its first name, or a renamed reader's would count twice."""
    for name, latest in names:
        if instant <= latest:
            return name
    if instant < now() + AHEAD:
        names[-1:] = [*(each for each in names[-1:] if each[0] != present), (present, instant)]
    return present


def instant_of(event: DeviceEvent) -> int:
    assert isinstance(event.time, datetime)
    return to_instant(event.time)


def set_aside(source: PollSource, event: DeviceEvent, cause: str) -> SetAside:
    uid = _uid(source, [event.device, event.serial, instant_of(event)])
    return SetAside(uid, str(event.device), instant_of(event), event.code, cause)


def _uid(source: PollSource, place: list[object]) -> str:
    return hashlib.sha256(repr((source.name, place)).encode()).hexdigest()[:32]


def _on_site(stamped: datetime, source: PollSource, zone: tzinfo | None) -> datetime:
    """Some terminals stamp their winter offset all year, on a wall clock that is right."""
    if zone is None:
        if not stamped.tzinfo or source.clock == "wall":
            raise BiotrialError(
                "its times do not say which time zone they are in",
                Advice(". Add ", Option("timezone")),
            )
        return stamped
    if not stamped.tzinfo or source.clock == "wall":
        return stamped.replace(tzinfo=zone)
    agrees = stamped.astimezone(zone).utcoffset() == stamped.utcoffset()
    if not (agrees or source.clock or stamped.year <= 2000):
        raise BiotrialError(
            f"it stamped {stamped:%Y-%m-%d %H:%M} with the offset {stamped:%z}, when {zone} had "
            f"{stamped.astimezone(zone):%z}",
            Advice(". If its display was right, add ", Option("clock", "wall")),
            Advice("; if the offset was, add ", Option("clock", "offset")),
        )
    return stamped
