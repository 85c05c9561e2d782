"""The punch lists of time clocks and their programs: who was recognised when, and no failures."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.devices import zkteco
from biotrial.collector.devices.codes import Meaning, method_named
from biotrial.collector.devices.sheets import (
    MOMENT,
    DeviceTable,
    Sheet,
    find_table,
    sole_table,
    with_times,
)
from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.dates import Dates
from biotrial.collector.files.headers import TELLING, numbered, position
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import advise, mapped
from biotrial.collector.files.successes import (
    RESULT_HEADERS,
    is_pass,
    is_plain_list,
    successes_doubted,
)
from biotrial.collector.files.times import Clock
from biotrial.collector.files.words import LABELS
from biotrial.schema.advice import Message
from biotrial.schema.errors import quote
from biotrial.schema.headers import field_named, is_personal, understand
from biotrial.schema.times import DAY
from biotrial.schema.words import WORDS, plain

# The headers of each column, the likeliest first.
HEADERS = {
    "user": "enno acno personid employeeid employeeno empid empno employeecode empcode userid "
    "userno enrollnumber enrollno enrollid personnelid staffid staffno badgenumber pin",
    "time": "datetime dateandtime punchtime checktime attendancetime timestamp time date",
    "date": "date punchdate attendancedate",
    "device": "mchn tmno machineno machineid attendancecheckpoint devicename device deviceid "
    "terminalname terminal terminalid sensorid locationid",
    "code": "verifycode verifytype verifymode verificationmode verificationtype vm mode",
    "punch": "attendancestatus punchstate checktype inout iomd inoutmode status state",
}
ROLES = {"subject": "user", "claimed": "user", "started": "time", "method": "code"}
# No other log has one of these headers, or a column of these words.
SIGNS = "enno acno attendancestatus attendancecheckpoint verifycode punchstate punchtime checktype "
SIGNS += "checktime iomd punch"
PUNCH = re.compile(r"(?i)(c|check|clock|punch|break|overtime)[-/ ]?(in|out)|duty ?(on|off)")
PUNCH_HEADER = re.compile(r"(clock|check|punch|break|time)?(in|out)(time)?\d?|(first|last)punch")
FAILURE = r"(?i)\b(fail(ed|ure)?|denied|rejected|unsuccessful)\b"
STATES = ("status", "state")
LOOK_AHEAD = 10_000  # rows in which a failure is looked for


def meaning_of(code: str) -> Meaning | None:
    """Numbers are not known: each maker has its own."""
    if code.startswith(zkteco.MARK):
        return zkteco.METHODS.get(code.removeprefix(zkteco.MARK))
    if not (named := method_named(code)):
        return None if code else Meaning("identify", None, "match")
    return Meaning("identify" if named[1] else "fallback", named[0], "match")


def is_time_clock(sheets: list[Sheet], options: ReadOptions) -> bool:
    """Asks where nothing but a column of successes suggests it."""
    table = find_table(sheets, partial(_fitting, options))
    if table is None:
        # Without a clock's header for the person, it can only be read as an ordinary log.
        if table := find_table(sheets, _timed_results):
            _doubt_successes(table, options, "set", "decision=match")
        return False
    if _result_column(table, options):
        return False
    punch = table.place(HEADERS["punch"])
    words = table.sample(punch)
    if table.place(SIGNS) is not None or any(map(PUNCH.fullmatch, words)):
        return True
    in_and_out = {*map(plain, words)} == {"in", "out"} and table.place("status") in (None, punch)
    if in_and_out or len(_time_columns(table, options)) > 1:
        return True
    _doubt_successes(table, options, "format", "time-clock")
    return False


def _timed_results(table: DeviceTable) -> DeviceTable | None:
    """A table of times and results. A trial's sheet has attempts side by side, or the truth."""
    if RESULT_HEADERS.isdisjoint(table.keys) or any(map(numbered, table.headers)):
        return None
    has_truth = any(plain(cell) in LABELS for row in table.body for cell in row)
    return None if has_truth or not any(map(table.count_times, range(len(table.keys)))) else table


def _doubt_successes(table: DeviceTable, options: ReadOptions, option: str, value: str) -> None:
    """Ask about a list in which all passed. `option` and `value` say that it omits failures."""
    if not is_plain_list(table.headers, options):
        return
    passing = (h for at, h in enumerate(table.headers) if _only_passes(table, at))
    if (header := next(passing, None)) and not _result_column(table, options):
        raise successes_doubted(header, option, value)


def read_time_clock(file: Input, options: ReadOptions, notes: list[str]) -> Cells:
    table = sole_table(file, options, partial(_fitting, options))
    is_bare = (table is None or table.header_row < 0) and not file.is_workbook
    if is_bare and zkteco.is_pushed(file):
        return zkteco.read_pushed(file)
    if table is None:
        raise Unreadable(_no_columns(options))
    places, times = _places(table, options), _time_columns(table, options)
    punches = {f"\0{place}": place for place in times}
    last = max(*places.values(), *times)
    others = {
        f"\0{place}": place
        for place, header in enumerate(table.headers)
        if header and not is_personal(header) and (place <= last or _only_passes(table, place))
    }
    cells = table.cells(places | others | punches, or_empty=("device", "code"))
    columns = {name: column for name, column in cells.columns.items() if name[0] != "\0"}
    failing = (p for n, p in others.items() if p not in times and _fails(cells.columns[n]))
    if header := _result_column(table, options) or next((table.headers[p] for p in failing), None):
        cause = f"the column {quote(header)} may tell of failures."
        advice = advise(" Read it with {format:csv} or excel, and {}.", mapped("result", header))
        raise Unreadable("a time clock logs successes only, but ", cause, advice)
    notes += _column_notes(table, places, times)
    columns["user"] = pc.utf8_ltrim(columns["user"], "'")  # which keeps a spreadsheet off its zeros
    if "code" in places and places["code"] == _pyzk_method(table):
        columns["code"] = zkteco.marked(pc.replace_substring_regex(columns["code"], r"\.0+$", ""))
    events = replace(cells, columns=columns)
    if len(times) == 1:
        return with_times(events)
    return _unfolded(
        events, {table.headers[at]: cells.columns[n] for n, at in punches.items()}, options
    )


def _fails(column: pa.Array) -> bool:
    return bool(raw.matching(column.unique(), FAILURE).any())


def _no_columns(options: ReadOptions) -> Message:
    cause = "it is not a time clock's list of punches: "
    if {"user", "time"} <= _mapped(options).keys():
        names = ", ".join(map(quote, options.map.values()))
        return Message(cause, f"no table in it has the columns {names}, with times under them.")
    advice = advise(" If it is one, add {map:subject=COLUMN} {map:time=COLUMN}.")
    return Message(cause, "no header names both a person's number and a time.", advice)


def _column_notes(table: DeviceTable, places: dict[str, int], times: list[int]) -> Iterator[str]:
    person, *read = (quote(table.headers[place]) for place in (places["user"], *times))
    yield f"People are taken from the column {person}, and punches from {', '.join(read)}."
    if len(times) > 1:
        yield "A report with a row for each day may leave out the day's other punches."
    for place, header in enumerate(table.headers):
        if place not in (*places.values(), *times) and table.count_times(place):
            columns = ",".join(table.headers[at].lstrip("#") for at in (*times, place))
            advice = advise(" If they are punches, add {}.", mapped("time", columns))
            yield Message(f"The times under {quote(header)} are not read.", advice)


def _unfolded(days: Cells, punches: dict[str, pa.Array], options: ReadOptions) -> Cells:
    """An event for each time in a day's row. One before the row's first is of the next day."""
    rows, which = np.divmod(np.arange(len(days) * len(punches)), len(punches))
    written = pa.concat_arrays(list(punches.values())).take(which * len(days) + rows)
    cells = days.take(rows)
    columns = {**cells.columns, "time": written, "punch": pa.array(list(punches)).take(which)}
    cells = with_times(replace(cells, columns=columns))
    dates = Dates(options.date_order, usual=options.usual_date_order)
    time, clock = cells.columns["time"], Clock(None, dates)
    # Reports write "-", "Absent" or 00:00 for no punch, and a lone punch as both first and last.
    absent = ~raw.matching(written, r"[1-9]")
    wall = clock.parse(raw.nulled(time, absent), day=None, after=None, utc=True).values
    since_first = np.where(which > 0, wall - wall[rows * len(punches)], np.nan)
    overnight = (since_first < 0) & raw.mask(pc.not_equal(time, written))
    next_day = pa.array(np.nan_to_num(wall + DAY).astype("datetime64[us]")).cast(pa.string())
    columns = {**cells.columns, "time": pc.if_else(overnight, next_day, time)}
    return replace(cells, columns=columns).without(absent | (since_first == 0))


def _fitting(options: ReadOptions, table: DeviceTable) -> DeviceTable | None:
    table = table.unpadded(HEADERS["time"])
    by_number = any(map(position, _mapped(options).get("time", "").split(",")))
    if by_number and any(cell.isdecimal() or MOMENT.search(cell) for cell in table.headers):
        # The row is data, so there is no header.
        width = mode(len(row) for row in table.sheet.top if len(row) > 1)
        table = DeviceTable(table.sheet, -1, [f"#{place + 1}" for place in range(width)])
    places = _places(table, options)
    if not {"user", "time"} <= places.keys():
        return None
    # Numbers fit any row, so a title is told from the header by what stands under it.
    below = table.sample(places["time"])[: 1 if table.header_row >= 0 else None]
    return table if not by_number or re.search(r"\d\d", " ".join(below)) else None


def _mapped(options: ReadOptions) -> dict[str, str]:
    return {ROLES.get(name := field_named(n), name): column for n, column in options.map.items()}


def _places(table: DeviceTable, options: ReadOptions) -> dict[str, int]:
    """By the reader's name for each column, or the user's for a factor."""
    places: dict[str, int | None] = {**table.places(HEADERS)}
    if "user" not in places and table.place("verifycode locationid") is not None:
        places["user"] = _zktime_person(table)
    if "code" not in places and (method := _pyzk_method(table)) is not None:
        places |= {"code": method, "punch": table.place("punch")}
    places["time"] = next(iter(_time_columns(table, options)), None)
    for name, column in _mapped(options).items():
        if name != "time" and (place := table.named(column)) is None:
            return {}
        places[name] = places["time"] if name == "time" else place
    if places.get("date") == places["time"]:
        places["date"] = None
    ignored = {None, *map(table.named, options.ignore)}
    return {name: at for name, at in places.items() if at is not None and at not in ignored}


def _time_columns(table: DeviceTable, options: ReadOptions) -> list[int]:
    """One, or in a daily report several, such as `Clock In` and `Clock Out`."""
    given, ignored = _mapped(options), [*map(table.named, options.ignore)]
    daily = [at for at, name in enumerate(table.keys) if PUNCH_HEADER.fullmatch(name)]
    daily = [at for at in daily if at not in ignored and "ended" not in given]
    daily.sort(key=lambda at: bool(re.search("out|last|break", table.keys[at])))  # arrival first
    if told := given.get("time"):
        found = [*map(table.named, [told] if told in table.headers else told.split(","))]
        is_daily = len(found) == 1 and found[0] in daily
    else:
        found = [table.place(HEADERS["time"])]
        is_daily = found[0] in (None, table.place("date"))
    if is_daily and any(map(table.count_times, daily)):
        return daily
    return [] if None in found else [place for place in found if place is not None]


def _zktime_person(table: DeviceTable) -> int | None:
    """ZKTeco's programs call the person `No.`; others number rows so, and it never repeats."""
    for place in map(table.place, ("no", "idnumber")):
        if len(numbers := table.sample(place)) > len({*numbers}):
            return place
    numbers = table.sample(place := table.place("no"))
    steps = {*np.diff([int(number) for number in numbers if re.fullmatch(r"\d{1,15}", number)])}
    return None if steps in ({1}, {-1}) else place


def _pyzk_method(table: DeviceTable) -> int | None:
    """Beside `punch`, the pyzk library's `status` is the method's number, and no result."""
    is_number = any(plain(word).isdecimal() for word in table.sample(table.place("status")))
    return table.place("status") if is_number and "punch" in table.keys else None


def _only_passes(table: DeviceTable, place: int) -> bool:
    """Whether a column such as `Status` has one word throughout, such as "Success"."""
    word = next(iter(table.sample(place)), "")
    if not is_pass(table.headers[place], word):
        return False
    rows = table.sheet.rows(LOOK_AHEAD)[table.header_row + 1 :]
    said = {cell.strip() for row in rows for cell in row[place : place + 1]}
    return all(map(word.startswith, said - {table.headers[place]}))  # the last may be cut short


def _result_column(table: DeviceTable, options: ReadOptions) -> str | None:
    """The header of a column that tells how attempts went, which a clock's list never does."""
    for name, header in options.map.items():
        if field_named(name) in TELLING:
            return header
    ignored = [*map(table.named, options.ignore)]
    for place, (header, name) in enumerate(zip(table.headers, table.keys, strict=True)):
        if is_personal(header) or place in ignored or _only_passes(table, place):
            continue
        # Under `Status`, a clock writes 0 and 1 for in and out.
        words = [w for w in table.sample(place) if len(plain(w)) > 1 or name not in STATES]
        if understand(header).field in TELLING or any(re.search(FAILURE, w) for w in words):
            return header
        if name in RESULT_HEADERS and {*map(plain, words)} & {*WORDS["decision"]}:
            return header
    return None
