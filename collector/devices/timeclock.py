"""The punch lists of time clocks and their programs: who was recognised when, and no failures."""

import re
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.devices import zkteco
from biotrial.collector.devices.codes import Meaning, method_named
from biotrial.collector.devices.sheets import (
    DeviceTable,
    Sheet,
    find_table,
    sheets_of,
    with_times,
)
from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.headers import TELLING
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.options import ReadOptions
from biotrial.schema.errors import quote
from biotrial.schema.headers import field_named, is_personal, key, understand
from biotrial.schema.words import WORDS, plain

# The headers of each column, the likeliest first.
HEADERS = {
    "user": "enno acno personid employeeid employeeno empid empno employeecode empcode userid "
    "userno enrollnumber enrollno enrollid personnelid staffid staffno badgenumber pin",
    "time": "datetime dateandtime punchtime checktime attendancetime timestamp time date",
    "date": "date punchdate",
    "device": "mchn tmno machineno machineid attendancecheckpoint devicename device deviceid "
    "terminalname terminal terminalid sensorid locationid",
    "code": "verifycode verifytype verifymode verificationmode verificationtype vm mode",
    "punch": "attendancestatus punchstate checktype inout iomd inoutmode status state",
}
ROLES = {"subject": "user", "claimed": "user", "started": "time", "method": "code"}
# No other log has one of these headers, or a column of these words.
SIGNS = "enno acno attendancestatus attendancecheckpoint verifycode punchstate punchtime checktype "
SIGNS += "checktime iomd"
PUNCH = re.compile(r"(?i)(c|check|clock|punch|break|overtime)[-/ ]?(in|out)|duty ?(on|off)")
FAILURE = r"(?i)\b(fail(ed|ure)?|denied|rejected|unsuccessful)\b"


def meaning_of(code: str) -> Meaning | None:
    """Numbers are not known: each maker has its own."""
    if code.startswith(zkteco.PUSHED):
        return zkteco.meaning_of(code.removeprefix(zkteco.PUSHED))
    if not (named := method_named(code)):
        return None if code else Meaning("identify", None, "match")
    return Meaning("identify" if named[1] else "fallback", named[0], "match")


def is_time_clock(sheets: list[Sheet], options: ReadOptions) -> bool:
    table = find_table(sheets, partial(_fitting, options))
    if table is None or _result_column(table, options):
        return False
    punch = table.place(HEADERS["punch"])
    punches = [] if punch is None else table.sample(punch)
    return table.place(SIGNS) is not None or any(map(PUNCH.fullmatch, punches))


def read_time_clock(file: Input, options: ReadOptions, notes: list[str]) -> Cells:
    sheets = list(sheets_of(file, options))
    table = find_table(sheets, partial(_fitting, options), only=True)
    if table is None and sheets and sheets[0].is_text and zkteco.is_pushed(file):
        return zkteco.read_pushed(file)
    if table is None:
        raise Unreadable(
            "it is not a time clock's list of punches: no header names both a person's number and "
            "a time. If it is one, add --map subject=COLUMN --map time=COLUMN."
        )
    places = _places(table, options)
    others = {
        f"\0{place}": place
        for place, header in enumerate(table.headers)
        if header and place < max(places.values()) and not is_personal(header)
    }
    cells = with_times(table.cells(places | others))
    columns = {name: column for name, column in cells.columns.items() if name not in others}
    failing = (p for n, p in others.items() if raw.matching(cells.columns[n], FAILURE).any())
    if header := _result_column(table, options) or next((table.headers[p] for p in failing), None):
        raise Unreadable(
            f"a time clock logs successes only, but the column {quote(header)} may tell of "
            f"failures. Read it with --format csv or excel, and --map {quote(f'result={header}')}."
        )
    columns["user"] = pc.utf8_ltrim(columns["user"], "'")  # which keeps a spreadsheet off its zeros
    absent = dict.fromkeys(("device", "code"), pa.nulls(len(cells), pa.string()))
    return replace(cells, columns=absent | columns)


def _fitting(options: ReadOptions, table: DeviceTable) -> DeviceTable | None:
    table = table.unpadded(HEADERS["time"])
    return table if {"user", "time"} <= _places(table, options).keys() else None


def _places(table: DeviceTable, options: ReadOptions) -> dict[str, int]:
    """By the reader's name for each column, or the user's for a factor."""
    places = {name: table.place(headers) for name, headers in HEADERS.items()}
    if places["user"] is None and table.place("verifycode") is not None:
        places["user"] = table.place("no")  # elsewhere, that numbers the rows
    for name, header in options.map.items():
        if (place := table.place(key(header))) is None:
            return {}
        places[ROLES.get(field_named(name), field_named(name))] = place
    if places["date"] == places["time"]:
        del places["date"]
    ignored = {table.place(key(header)) for header in options.ignore}
    return {name: at for name, at in places.items() if at is not None and at not in ignored}


def _result_column(table: DeviceTable, options: ReadOptions) -> str | None:
    """The header of a column that tells how attempts went, which a clock's list never does."""
    for name, header in options.map.items():
        if field_named(name) in TELLING:
            return header
    for place, header in enumerate(table.headers):
        if is_personal(header) or key(header) in map(key, options.ignore):
            continue
        words = [word for word in table.sample(place) if len(word) > 1]
        if understand(header).field in TELLING or any(re.search(FAILURE, w) for w in words):
            return header
        if key(header) in ("status", "state") and {*map(plain, words)} & {*WORDS["decision"]}:
            return header
    return None
