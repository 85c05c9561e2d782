"""ZKTeco's USB export, `*_attlog.dat`, and the lines of its push protocol."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.devices.codes import Meaning
from biotrial.collector.devices.events import REPEAT, repeats
from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import advise

USB = ("user", "time", "device", "punch", "code", "work code")
PUSH = ("user", "time", "punch", "code", "work code")  # and two to seven more
_START = r"[\0 ]*\w+ *\t *\d{4}-\d\d-\d\d \d\d:\d\d:\d\d *"
USB_LINE = re.compile(_START + r"(\t *\d+ *){4}\s*")
PUSH_LINE = re.compile(_START + r"(\t\d+){2}(\t[^\t]*){2,7}\t[^\t]+\s*")
MARK = "zkteco "

_BIOMETRIC = {
    "finger": (1, 8, 9, 10, 12, 13, 14),
    "face": range(15, 21),
    "vein": range(21, 25),
    "palm": range(25, 30),
}
_FALLBACK = {"password": (0, 3, 11), "card": (2, 4)}
METHODS = {
    str(code): Meaning(kind, method, "match")
    for kind, methods in (("identify", _BIOMETRIC), ("fallback", _FALLBACK))
    for method, codes in methods.items()
    for code in codes
}


def is_zkteco(file: Input) -> bool:
    return _mostly(file, USB_LINE) or is_pushed(file)


def is_pushed(file: Input) -> bool:
    return _mostly(file, PUSH_LINE)


def _mostly(file: Input, layout: re.Pattern[str]) -> bool:
    lines = [line for line in file.first_lines if line.strip("\0 \t")]
    return sum(bool(layout.fullmatch(line)) for line in lines) * 2 > len(lines)


def read_zkteco(file: Input, options: ReadOptions, notes: list[str]) -> Cells:
    if is_pushed(file):
        push = "the push protocol (user, time, punch state, method, work code…)"
        advice = advise(" If they are those of {}, add {format:time-clock}.", push)
        raise Unreadable("it has more fields than ZKTeco's USB export.", advice)
    return _read(file, USB, r"(\t *\d+ *){3}\t[^\t]*")


def read_pushed(file: Input) -> Cells:
    cells = _read(file, PUSH, r"(\t *\d+ *){2}(\t[^\t]*){3,8}")
    columns = {**cells.columns, "device": pa.nulls(len(cells), pa.string())}
    return Cells(columns | {"code": marked(columns["code"])}, cells.lines, cells.problems)


def marked(methods: pa.Array) -> pa.Array:
    """Methods' numbers marked as ZKTeco's, in a format where other makers' may be met too."""
    return pc.binary_join_element_wise(MARK, methods, "")


def _read(file: Input, names: tuple[str, ...], after_time: str) -> Cells:
    """`after_time` is a pattern for the fields that follow the time in a whole line."""
    with file.text(errors="replace") as stream:
        # An interrupted write leaves NUL bytes before the next line.
        lines = raw.lines_of("".join(block.replace("\0", "") for block in file.blocks(stream)))
    whole = raw.matching(lines, rf"^[^\t]*\t[^\t]*{after_time}\s*$")
    message = f"does not have these fields, with tabs between: {', '.join(names)}"
    problems = raw.bad_lines(lines, ~whole & raw.filled(lines), 1, message)
    rows = np.flatnonzero(whole)
    if not len(rows) and not problems:
        raise Unreadable("it is empty")
    fields = pc.split_pattern(lines, "\t")
    starts = fields.offsets.to_numpy()[rows]
    columns = {
        name: raw.trimmed(fields.values.take(starts + place)).fill_null("")
        for place, name in enumerate(names)
    }
    # Two rows at one instant are the same event only if all else is equal too.
    columns[REPEAT] = repeats(pc.binary_join_element_wise(*columns.values(), "\t"))
    del columns["work code"]
    return Cells(columns, rows + 1, problems)
