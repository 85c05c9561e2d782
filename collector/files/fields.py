"""The lines of a score file, split in fields. They need not be a table's: one may hold a list."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Unreadable, mask, matching
from biotrial.collector.files.headers import position
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import Question, advise
from biotrial.collector.files.words import COMMENT
from biotrial.schema.errors import Problem, quote
from biotrial.schema.headers import understand
from biotrial.schema.limits import MIB
from biotrial.schema.records import Ints, Mask
from biotrial.schema.text import ODD_SPACE
from biotrial.schema.values import EITHER_WAY

BLOCK = 4 * MIB  # characters: its copies then reuse memory, and stay in the cache
SCORE = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?%?|-?nan|-?inf|none", re.IGNORECASE)
TWO_NUMBERS = re.compile(r"(-?\d+),( *\d+)%?")


@dataclass(frozen=True)
class SplitLines:
    """A block's lines that are neither blank nor a comment."""

    values: pa.Array  # every field, end to end
    starts: Ints  # of each line, in `values`
    counts: Ints
    lines: Ints
    next_line: int

    def __len__(self) -> int:
        return len(self.lines)

    def only(self, rows: Mask | slice) -> "SplitLines":
        if not isinstance(rows, slice) and rows.all():
            return self
        starts, counts, lines = self.starts[rows], self.counts[rows], self.lines[rows]
        return replace(self, starts=starts, counts=counts, lines=lines)

    def column(self, place: int) -> pa.Array:
        """By its place from the start of each line or, if negative, from its end."""
        if len(self.values) == len(self):
            return self.values
        return self.values.take(self.starts + (self.counts if place < 0 else 0) + place)

    def row(self, index: int) -> pa.Array:
        return self.values.slice(self.starts[index], self.counts[index])

    def problems(self, bad: Mask, message: str) -> list[Problem]:
        texts = {n: " ".join(self.row(n)[:20].to_pylist()) for n in np.flatnonzero(bad).tolist()}
        return [Problem(message, int(self.lines[n]), value=t, row=t) for n, t in texts.items()]


def separator(lines: Sequence[str], *, several: bool = False) -> str | None:
    """The mark between fields, or None for white space. `several` says that there must be one.

    A comma is a decimal one where it stands only in numbers such as 0,5.
    """
    lines = [
        line[:2000].strip()
        for line in lines
        if line.strip() and not re.match(COMMENT, line.lstrip())
    ]
    if any(";" in line for line in lines):
        return ";"
    if several and not any(len(line.split()) > 1 for line in lines):
        return ","
    with_commas = (word for line in lines for word in line.split() if "," in word)
    parted = sum(not SCORE.fullmatch(word) for word in with_commas)
    return "," if parted * 2 >= max(len(lines), 1) else None


def has_decimal_commas(lines: Sequence[str], options: ReadOptions) -> bool | None:
    """Whether lines such as `1,69` hold one number, and not two. None if they are otherwise."""
    lines = [line.strip() for line in lines if line.strip()]
    pairs = [found for line in lines if (found := TWO_NUMBERS.fullmatch(line))]
    if len(pairs) * 2 < max(len(lines), 1):
        return None
    if options.decimal == "comma":
        return True
    numbered = any(map(position, options.map.get("score", "").split(",")))
    headed = "," in lines[0] and understand(lines[0].rpartition(",")[2]).field == "score"
    if numbered or headed or ", " in pairs[0][0] or is_counter([pair[1] for pair in pairs]):
        return False
    thousands = all(re.match(EITHER_WAY, pair[0]) for pair in pairs)
    if options.decimal == "point":
        return thousands
    if (
        all(pair[1] == "0" for pair in pairs)
        or any(pair[1] == "-0" or re.match(r"0\d", pair[2]) for pair in pairs)
        or any(map(str.isdecimal, lines[1:]))
    ):
        return True
    example, meanings = pairs[0][0], {"one number": "comma", "an id and a score": "point"}
    raise Unreadable(
        f"a line such as {quote(example)} could be one number or two",
        advise(". For a decimal comma, add {decimal:comma}; if the score is the second number, "),
        advise("{map:score=2}" + "; for a thousands mark, {decimal:point}" * thousands + "."),
        "" if thousands else Question(f"What is {example}?", meanings, "decimal"),
    )


def is_counter(cells: Sequence[str]) -> bool:
    """Whether a column numbers its rows."""
    whole = len(cells) > 4 and all(cell.isdecimal() and len(cell) < 19 for cell in cells)
    return whole and all(int(b) - int(a) == 1 for a, b in pairwise(cells))


def first_rows(lines: Sequence[str], mark: str | None) -> list[list[str]]:
    """Enough of each line to tell what kind of file it is."""
    fields = split("\n".join(line[:2000] for line in lines), mark, 1)
    values = fields.values.to_pylist()
    places = zip(fields.starts.tolist(), fields.counts.tolist(), strict=True)
    return [values[start : start + count] for start, count in places]


def read_fields(file: Input, mark: str | None) -> Iterator[SplitLines]:
    line = 1
    with file.text() as stream:
        for block in file.blocks(stream, BLOCK):
            fields = split(block, mark, line)
            line = fields.next_line
            yield fields


def split(block: str, mark: str | None, first_line: int) -> SplitLines:
    """Between two marks lies an empty field: nothing moves up into its place."""
    if "[" in block:  # as Python prints a list
        block = re.sub(r"(?m)^ *\[+|\]+,? *$", "", block)
    lines = raw.lines_of(block)
    if not block.isascii():
        lines = pc.replace_substring_regex(lines, ODD_SPACE.pattern, " ")
    if '"' in block:
        rows = csv.reader(lines.to_pylist(), delimiter=mark or " ", skipinitialspace=True)
        fields = pa.array([row or [""] for row in rows], pa.list_(pa.string()))
    elif mark:
        fields = pc.split_pattern(lines, mark)
    else:
        fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    bounds, values = fields.offsets.to_numpy(), fields.values
    if mark and (" " in block or "\t" in block):
        values = pc.ascii_trim_whitespace(values)
    starts, counts = bounds[:-1], np.diff(bounds)
    leading = values if len(values) == len(starts) else values.take(starts)
    wanted = ~matching(leading, COMMENT) if "#" in block else np.ones(len(starts), bool)
    if mask(pc.equal(leading, "")).any():
        wanted &= np.add.reduceat(pc.binary_length(values).to_numpy(), starts) > 0
    end = first_line + len(starts)
    return SplitLines(values, starts, counts, np.arange(first_line, end), end).only(wanted)


def without_empty_ends(fields: SplitLines) -> SplitLines:
    """Spreadsheets and loops leave a mark at the end of a line."""
    if not mask(pc.equal(fields.column(-1), "")).any():
        return fields
    filled = mask(pc.not_equal(fields.values, ""))
    last = np.maximum.accumulate(np.arange(len(filled)) * filled)[fields.starts + fields.counts - 1]
    return replace(fields, counts=last - fields.starts + 1)
