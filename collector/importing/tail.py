"""Takes a followed log's new lines at a cost that does not grow with the log.

They are read in an excerpt: the log's first lines, its last ones, and the new. The lines that were
read before must mean in the excerpt what they meant in the whole. Where they do not, or where a
new row bears on one that the excerpt lacks, the caller must read the whole log.
"""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from biotrial.collector.devices.clock import GAP
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.numbers import floats
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.importing.importer import Carried
from biotrial.collector.importing.sources import read_input
from biotrial.collector.ingest.source import Chunk, Source
from biotrial.schema import keys
from biotrial.schema.errors import BiotrialError, Problem
from biotrial.schema.keys import Hashes
from biotrial.schema.records import Floats, Ints, known
from biotrial.schema.remarks import ROUTINE, Noted, Remark

HEAD = 16 * 2**10  # bytes of an excerpt from the log's start
END = 64 * 2**10  # and from its end. Half of them only lead in, since a row may lean on those above
MOST_NEW = 8 * 2**20  # bytes; an excerpt is held in memory as rows
TALLIED = (*ROUTINE, "unknown-methods")  # remarks whose numbers add up line by line


class NeedsWhole(BiotrialError):
    """An excerpt cannot show what the new lines mean."""


def whole_lines(content: bytes, encoding: str) -> bytes:
    return content[: _line_start(content, len(content), encoding)]


def _line_start(content: bytes, place: int, encoding: str) -> int:
    """Of the line that holds this byte."""
    start = content.rfind(b"\n", 0, max(place, 0)) + 1
    width = len("\n\n".encode(encoding)) - len("\n".encode(encoding))
    return start + -start % width


def lines_in(content: bytes, encoding: str) -> int:
    """How many whole lines the start of a file holds."""
    return io.TextIOWrapper(io.BytesIO(content), encoding, "replace").read().count("\n")


@dataclass
class Tail:
    """What is kept of a log that has been read to a line's end. Drop it after any error."""

    name: str  # of its import
    format: str
    encoding: str
    offset: int  # in the file, of the first byte that has not been read
    size: int  # of what has been read, with any header that was lent to it
    lines: int
    start: bytes  # of the file
    head: bytes
    end: bytes
    hasher: Any  # of all that has been read
    settled: dict[str, Any] = field(default_factory=dict)  # see `ReadOptions`
    carried: Carried = field(default_factory=Carried)
    source: Source = field(init=False)  # as the whole log was read, with today's remarks
    _recent: list[pa.Table] = field(default_factory=list)  # the rows on the checked lines
    _older: list[Hashes] = field(default_factory=list)  # the marks of the rest, each sorted

    @classmethod
    def of(cls, file: Input, name: str, format: str, start: bytes, offset: int) -> "Tail | None":
        """None for a log that is as quick to read whole, or that ends in mid-line."""
        content, encoding = file.whole(), file.encoding
        head = whole_lines(content[:HEAD], encoding)
        if len(content) < HEAD + 2 * END or not head:
            return None
        end = _last_lines(content, END, encoding)
        if whole_lines(end, encoding) != end or len(head) + len(end) > len(content):
            return None
        lines, hasher = lines_in(content, encoding), hashlib.sha256(content)
        return cls(name, format, encoding, offset, len(content), lines, start, head, end, hasher)

    @property
    def digest(self) -> str:
        return str(self.hasher.hexdigest())

    @property
    def can_go_on(self) -> bool:
        """With unknown codes, whether a reader's rates are measurable depends on all its events."""
        unknown = any(remark.code == "unknown-codes" for remark in self.source.remarks)
        return bool(self._recent) and not unknown

    def watching(self, source: Source) -> Source:
        """The whole log, whose rows are noted as they pass."""
        self.source, first = replace(source, chunks=()), self._first_checked()

        def chunks() -> Iterator[Chunk]:
            for chunk in source.chunks:
                self._keep(chunk.rows, first)
                yield chunk

        return replace(source, chunks=chunks())

    def unread(self, path: Path) -> bytes:
        with path.open("rb") as file:
            if file.read(len(self.start)) != self.start:
                raise NeedsWhole("the log begins otherwise")
            file.seek(max(self.offset - len(self.end), 0))
            found = file.read(len(self.end) + MOST_NEW)
        new = found[len(self.end) :]
        if not (found.startswith(self.end) and 0 < len(new) < MOST_NEW):
            raise NeedsWhole("the log has changed, and not by a few more lines")
        return new

    def advance(self, new: bytes, options: ReadOptions) -> Source:
        """The rows of these whole lines, with the earlier ones of their transactions."""
        options = replace(options, settled=self.settled)
        source, rows, problems = self._read(self.end + new, options)
        read, lines = self.lines, _lines(rows)
        rows, lines = rows.filter(checked := lines >= self._first_checked()), lines[checked]
        marks, fresh = _marks(rows), lines > read
        if (
            not source.headers.items() <= self.source.headers.items()
            or _content(rows.filter(~fresh)) != _content(_joined(self._recent))
            or self._were_met(marks[fresh])
            or (source.damage_is_routine and _leaps(_moments(rows)))
        ):
            raise NeedsWhole("the new lines bear on earlier ones")
        keyed = np.asarray(_column(rows, "transaction").is_valid())
        wanted = fresh | (keyed & np.isin(marks, marks[fresh]))
        earlier = {*lines[wanted & ~fresh].tolist()}
        problems = [p for p in problems if p.line is None or p.line > read or p.line in earlier]
        if any(p.line is None or "from line" in p.message for p in problems):
            raise NeedsWhole("a problem runs over several lines")
        remarks = self._remarks(source, options)

        self.hasher.update(new)
        self.offset, self.size = self.offset + len(new), self.size + len(new)
        self.lines += self._lines_in(new)
        self.end, self._recent = _last_lines(self.end + new, END, self.encoding), []
        self._keep(rows, self._first_checked())
        self.source = replace(
            self.source, digest=self.digest, size=self.size, notes=[], searches=remarks
        )
        return replace(self.source, chunks=[Chunk(rows.filter(wanted), problems)])

    def _read(self, end: bytes, options: ReadOptions) -> tuple[Source, pa.Table, list[Problem]]:
        """The head and then `end`, whose rows and problems have their lines in the whole log."""
        file = Input(self.source.name, self.head + end, self.encoding)
        (source,) = read_input(file, self.format, options, self.name)
        chunks, above = list(source.chunks), lines_in(self.head, self.encoding)
        shift = self.lines - above - self._lines_in(self.end)
        rows = _joined(chunk.rows for chunk in chunks)
        lines = _lines(rows)
        rows = rows.drop_columns("line").append_column("line", pa.array(lines + shift))
        problems = [
            replace(problem, line=problem.line and problem.line + shift)
            for chunk in chunks
            for problem in chunk.problems
            if problem.line is None or problem.line > above
        ]
        return source, rows.filter(lines > above), problems

    def _remarks(self, source: Source, options: ReadOptions) -> list[Remark]:
        """Those of the whole log, with what the new lines add to them."""
        numbers = {remark.code: remark.number for remark in self.source.remarks}
        if source.notes:
            before = self._read(self.end, options)[0]
            if _untallied(source) != _untallied(before):
                raise NeedsWhole("the new lines call for a note")
            for sign, each in ((1, source), (-1, before)):
                for code, number, *_ in each.remarks:
                    numbers[code] = numbers.get(code, 0) + sign * number
        return [Remark(*pair) for pair in numbers.items()]

    def _lines_in(self, part: bytes) -> int:
        """The head comes first, since it may hold the byte order."""
        return lines_in(self.head + part, self.encoding) - lines_in(self.head, self.encoding)

    def _first_checked(self) -> int:
        return self.lines + 1 - self._lines_in(_last_lines(self.end, END // 2, self.encoding))

    def _keep(self, rows: pa.Table, first_checked: int) -> None:
        if not len(rows):
            return
        if (recent := _lines(rows) >= first_checked).any():
            self._recent.append(rows.filter(recent))
        marks = _marks(rows)[~recent]
        marks = marks[marks != 0]
        # Runs of like length are joined, so that there are few and none is sorted often.
        while self._older and len(self._older[-1]) <= 2 * len(marks):
            marks = np.append(self._older.pop(), marks)
        if len(marks):
            self._older.append(np.sort(marks))

    def _were_met(self, marks: Hashes) -> bool:
        nearest = (run.take(run.searchsorted(marks), mode="clip") for run in self._older)
        return any((found == marks).any() for found in nearest)


def _last_lines(content: bytes, about: int, encoding: str) -> bytes:
    return content[_line_start(content, len(content) - about, encoding) :]


def _joined(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")


def _lines(rows: pa.Table) -> Ints:
    lines: Ints = rows["line"].to_numpy()
    return lines


def _column(rows: pa.Table, name: str) -> pa.Array:
    return rows[name].combine_chunks() if name in rows.column_names else pa.nulls(len(rows))


def _moments(rows: pa.Table) -> Floats:
    times = (_column(rows, name) for name in ("started", "ended"))
    moments: Floats = np.fmin(*(floats(time.cast(pa.int64())) for time in times))
    return moments


def _marks(rows: pa.Table) -> Hashes:
    """What rows that belong together share: a device, and a key or else a time. 0 for neither."""
    moments, key = _moments(rows), _column(rows, "transaction")
    marks = np.where(moments > 0, moments, 0).view(np.uint64)
    if key.null_count < len(key):
        marks = np.where(key.is_valid(), _text_marks(key), marks)
    devices = keys.mix(_text_marks(_column(rows, "device")))
    return np.where(marks != 0, marks + devices, 0)


def _text_marks(column: pa.Array) -> Hashes:
    """Python's own hashes are quick, and these never leave the process."""
    coded = column.cast(pa.string()).fill_null("").dictionary_encode()
    hashes = np.fromiter(map(hash, coded.dictionary.to_numpy(zero_copy_only=False)), np.int64)
    return hashes.view(np.uint64).take(np.asarray(coded.indices))


def _leaps(moments: Floats) -> bool:
    """Only a device's whole log shows which side of a leap in its times is wrong."""
    return bool(known(moments).any() and np.nanmax(moments) - np.nanmin(moments) > GAP)


def _content(rows: pa.Table) -> dict[str, Any]:
    """In a form to compare. A column that is left out is a column of nulls."""
    found = {}
    for name, column in zip((rows := rows.flatten()).column_names, rows.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.string())
        if column.null_count < len(column):
            # Arrow takes two NaN scores for unequal, and their texts are equal.
            found[name] = repr(column.to_pylist()) if pa.types.is_list(column.type) else column
    return found


def _untallied(source: Source) -> list[str]:
    return [n for n in source.notes if not (isinstance(n, Noted) and n.remark.code in TALLIED)]
