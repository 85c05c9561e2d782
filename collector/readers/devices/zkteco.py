"""ZKTeco's USB export, `*_attlog.dat`: user, time, terminal, punch state, method, work code."""

import re
import zlib

import numpy as np
import pyarrow.compute as pc

from biotrial.collector.readers import cells as raw
from biotrial.collector.readers.cells import Cells, mask
from biotrial.collector.readers.devices.events import log_cells
from biotrial.collector.readers.inputs import Input

LINE = re.compile(r"[\0 ]*\w+\t\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\t\d+){4}\t?\s*")
METHODS = {
    "0": ("fallback", "password"),
    "1": ("identify", "finger"),
    "2": ("fallback", "card"),
    "3": ("fallback", "password"),
    "4": ("fallback", "card"),
    "15": ("identify", "face"),
    "25": ("identify", "palm"),
}


def is_zkteco(file: Input) -> bool:
    lines = [line for line in file.first_lines if line.strip("\0 ")]
    return sum(bool(LINE.fullmatch(line)) for line in lines) * 2 > len(lines)


def read_zkteco(file: Input, notes: list[str]) -> Cells:
    notes.append("This log holds successes only, so no rejection or failure rate is measurable.")
    with file.text(errors="replace") as stream:
        # An interrupted write leaves NUL bytes before the next line.
        lines = raw.lines_of("".join(block.replace("\0", "") for block in file.blocks(stream)))
    fields = pc.split_pattern(lines, "\t")
    bounds = fields.offsets.to_numpy()
    whole = (np.diff(bounds) >= 6) & (np.diff(bounds) <= 7)
    damaged = ~whole & raw.filled(lines)
    problems = raw.bad_lines(lines, damaged, 1, "does not have six fields with tabs between")
    rows = np.flatnonzero(whole)
    user, time, device, punch, method, work = (
        raw.trimmed(fields.values.take(bounds[rows] + place)).fill_null("") for place in range(6)
    )
    which = pc.index_in(method, raw.from_values(list(METHODS)))
    known = mask(which.is_valid()) & raw.matching(device, r"^\d+$")
    unknown = np.zeros(len(lines), bool)
    unknown[rows[~known]] = True
    problems += raw.bad_lines(
        lines, unknown, 1, "needs a terminal number, and one of the methods " + ", ".join(METHODS)
    )
    # Two rows at one instant are the same event only if all else is equal too.
    rest = pc.binary_join_element_wise(user, punch, method, work, "\t")
    codes, distinct = raw.levels(rest)
    marks = [f"{zlib.crc32((text or '').encode()):08x}" for text in distinct.to_pylist()]
    kinds, methods = zip(*METHODS.values(), strict=True)
    columns = {
        "transaction": pc.binary_join_element_wise(time, raw.text(raw.coded(codes, marks)), " "),
        "time": time,
        "device": device,
        "user": user,
        "kind": raw.from_values(kinds).take(which),
        "method": raw.from_values(methods).take(which),
        "result": raw.constant("match", len(rows)),
        "punch": punch,
    }
    return log_cells(Cells(columns, rows + 1, problems).without(~known))
