"""The event log as BioStar 2 exports it from the screen, with each event in words."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from biotrial.collector.devices.codes import NO_ATTEMPT, Meaning, method_named
from biotrial.collector.devices.sheets import Sheet, find_table, headed, sole_table, with_times
from biotrial.collector.devices.suprema import FAKE_FINGER, NO_FACE
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.options import ReadOptions

HEADERS = {"time": "date datetime", "device": "deviceid device", "user": "user", "code": "event"}
EVENT_TABLE = headed(HEADERS["time"], "event")
EVENT = re.compile(r"(1:[1n]) (?:duress )?authentication (succeeded|failed)(?: ?\((.*)\))?")
OF_RECOGNITION = re.compile(r"1:[1n]|authenticat|identif|verif|granted|recogni")
OF_THE_SYSTEM = re.compile(
    r"door|lock|relay|button|input|alarm|zone|fire|elevator|floor|passback|apb|tamper|device|user|"
    r"enrol|admin|menu|time|link|tcp|dhcp|rs-?485|connect|firmware|config|database|log|power|camera"
)
OF_NO_METHOD = re.compile(r"(dual|access denied)\b|authentication failed ?\((invalid|time)")


def meaning_of(code: str) -> Meaning | None:
    words = " ".join(code.casefold().split())
    if "fake finger" in words:
        return FAKE_FINGER
    if re.search(r"face detection fail|no face", words):
        return NO_FACE
    if not (event := EVENT.fullmatch(words)):
        of_system = OF_THE_SYSTEM.search(words) and not OF_RECOGNITION.search(words)
        return NO_ATTEMPT if of_system or OF_NO_METHOD.match(words) else None
    kind = "identify" if event[1] == "1:n" else "verify"
    credential = "password" if event[3] == "id" else event[3] or ""
    if not (named := method_named(credential)) and kind == "verify":
        return None  # as likely a card as a finger
    method, biometric = named or ("unknown", True)
    result = "match" if event[2] == "succeeded" else "non-match"
    return Meaning(kind if biometric else "fallback", method, result)


def is_biostar(sheets: list[Sheet]) -> bool:
    table = find_table(sheets, EVENT_TABLE)
    if table is None:
        return False
    its_words = any(EVENT.fullmatch(w.casefold()) for w in table.sample(table.place("event")))
    return its_words or None not in map(table.place, ("door", "deviceid", "usergroup"))


def read_biostar(file: Input, options: ReadOptions, notes: list[str]) -> Cells:
    if not (table := sole_table(file, options, EVENT_TABLE)):
        raise Unreadable("it is not BioStar's event log, which has the columns Date and Event")
    places = table.places(HEADERS)
    if (time := table.place("time")) is not None:
        places |= {"date": places["time"], "time": time}
    cells = with_times(table.cells(places, or_empty=("device", "user")))
    columns = dict(cells.columns)
    # "5(Ada Byron)" is user 5. What has neither that form nor a digit may be a name.
    user = pc.extract_regex(columns["user"], r"^(?P<id>[\w.-]+ ?\(|[\w.-]*\d[\w.-]*$)")
    columns["user"] = pc.utf8_rtrim(pc.struct_field(user, "id"), " (")
    cells = replace(cells, columns=columns)
    # The screen shows the newest first, and that holds within one second too.
    newest_first = len(cells) and columns["time"][0].as_py() > columns["time"][-1].as_py()
    return cells.take(np.arange(len(cells))[::-1]) if newest_first else cells
