"""Keeps importing a growing file, or the files that arrive in a folder.

A changed file is read again from its start, so that it means just what a plain import would make
of it, and only its new lines are stored. How far it was read is part of its import's record, as a
size and a hash. So a restart, a rename and a rotation all come to finding the import that a
file's bytes continue.
"""

import hashlib
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from biotrial.collector.importing.importer import Imported, Resumed, import_source
from biotrial.collector.readers import ReadOptions
from biotrial.collector.readers.files import read_input
from biotrial.collector.readers.formats import format_of
from biotrial.collector.readers.inputs import Input, named_errors
from biotrial.collector.site import in_site_zone
from biotrial.collector.writer import Writer
from biotrial.schema.database import Database
from biotrial.schema.errors import BiotrialError, DatabaseError, UsageError
from biotrial.schema.revisions import current_plan

POLL_SECONDS = 1.0
# A last line with no line break may be half-written. It is taken once its file has been still for
# this long: briefly if the file arrived whole, and far longer if it was seen to grow.
STILL_SECONDS = {"dropped": 5.0, "grown": 600.0}
ROW_A_LINE = ("csv", "tsv", "jsonl", "zkteco", "bob", "labelled-scores")
NOT_LOGS = (
    *(".tmp", ".part", ".partial", ".crdownload", ".filepart", ".swp", "~", ".toml"),
    *(".db", ".sqlite", ".sqlite3", "-wal", "-shm", ".lock", ".new"),
)


class Earlier(NamedTuple):
    number: int
    name: str
    size: int


@dataclass
class Seen:
    """A file as last polled."""

    stamp: tuple[int, int, int]  # inode, size and time of change
    since: float
    grown: bool = False
    done: bool = False  # nothing more can be taken until it changes
    held: bool = False  # all is taken but a last line with no line break
    complaint: str = ""


def check_followable(paths: Sequence[Path], options: ReadOptions) -> None:
    if options.as_new or options.format == "score-lists" or Path("-") in paths:
        raise UsageError(
            "--follow takes files and folders, and neither --as-new nor score lists. "
            "For a stream on standard input, use `biotrial log`."
        )
    for path in paths:
        if not path.parent.is_dir():
            raise BiotrialError(f"the folder {path.parent} does not exist")


@dataclass
class Follower:
    database: Database
    paths: Sequence[Path]
    options: ReadOptions
    skip_bad: bool = False
    _seen: dict[Path, Seen] = field(default_factory=dict)
    _rotated: set[str] = field(default_factory=set)  # imports whose file was found renamed

    def run(self) -> Iterator[Imported | BiotrialError]:
        """Never ends. Large files are polled less often, to leave the trial free for others."""
        while True:
            started = time.monotonic()
            yield from self.poll()
            time.sleep(max(POLL_SECONDS, 2 * min(time.monotonic() - started, 30)))

    def poll(self) -> Iterator[Imported | BiotrialError]:
        """Take what is new. A file that is refused is reported once, and tried when it changes."""
        for path in self.paths:
            if path.is_dir():
                for file in _by_age([f for f in path.iterdir() if self._may_be_log(f)]):
                    yield from self._look(file, in_folder=True)
                continue
            # What a log gained just before it was rotated is now under another name.
            stem = path.name.split(".")[0]
            others = [f for f in path.parent.iterdir() if f.name.startswith(stem) and f != path]
            for file in _by_age(list(filter(self._may_be_log, others))):
                yield from self._look(file, rotated_from=path)
            yield from self._look(path)

    def _may_be_log(self, path: Path) -> bool:
        # Opening the trial as a file would drop SQLite's locks on it.
        ours = path.resolve() == self.database.path.resolve()
        return not (
            ours or path.name.startswith((".", "~")) or path.name.lower().endswith(NOT_LOGS)
        )

    def _look(
        self, path: Path, *, in_folder: bool = False, rotated_from: Path | None = None
    ) -> Iterator[Imported | BiotrialError]:
        try:
            status = path.stat()
        except OSError:
            return
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
        seen = before = self._seen.get(path)
        if seen is None or seen.stamp != stamp:
            grown = before is not None and before.stamp[0] == stamp[0]
            seen = self._seen[path] = Seen(stamp, time.monotonic(), grown)
            seen.complaint = before.complaint if before else ""
        patience = STILL_SECONDS["dropped" if in_folder and not seen.grown else "grown"]
        finished = rotated_from is not None or time.monotonic() - seen.since >= patience
        if seen.done or (seen.held and not finished) or not status.st_size:
            return
        try:
            imported = self._take(path, seen, finished, seen is before, rotated_from)
            seen.complaint = ""
        except DatabaseError:
            raise
        except BiotrialError as error:
            # A file that cannot be opened may only be locked by its writer.
            seen.done = not isinstance(error.__context__, OSError)
            if rotated_from is None and str(error) != seen.complaint:
                seen.complaint = str(error)
                yield error
        else:
            yield from imported

    def _take(
        self, path: Path, seen: Seen, finished: bool, still: bool, rotated_from: Path | None
    ) -> list[Imported]:
        options = in_site_zone(self.options, current_plan(self.database))
        with named_errors(str(path)):
            whole = Input.at(path, options.encoding)
            if whole.is_packed and not (still or rotated_from):
                return []
            content = whole.whole()
            earlier = self._continued(path, content, rotated=rotated_from is not None)
            if earlier and _base(earlier.name) != path.name:
                self._rotated.add(earlier.name)
            if (earlier and earlier.size == len(content)) or (rotated_from and not earlier):
                seen.done = True
                return []
            file = Input(str(path), content, options.encoding)
            format = format_of(file, options)
            if format == "score-lists":
                raise UsageError(f"{path} is a list of scores, which cannot be followed")
            by_line = format in ROW_A_LINE or (format == "suprema" and not file.is_json)
            if not (by_line or still):
                return []  # it may be half-copied
            if by_line and not finished:
                file = Input(str(path), _whole_lines(content, file.encoding), options.encoding)
            seen.held, seen.done = file.size < len(content), file.size == len(content)
            if file.size <= (earlier.size if earlier else 0):
                return []
            resumed = earlier and Resumed(earlier.number, _lines(file, earlier.size, format))
        name = earlier.name if earlier else self._name_for(path, file.size)
        if not earlier and name != path.name:  # a log begun afresh, however like the last it looks
            options = replace(options, as_new=True)
        with self.database.writing():
            writer = Writer(self.database)
            return [
                import_source(
                    writer, replace(source, label=name), skip_bad=self.skip_bad, resumed=resumed
                )
                for source in read_input(file, format, options, name)
            ]

    def _continued(self, path: Path, content: bytes, *, rotated: bool) -> Earlier | None:
        """The import that read the longest start of these bytes, when they were this file's."""
        found, digest, hashed = None, hashlib.sha256(), 0
        for number, name, size, expected, added in self.database.execute(
            "SELECT id, name, size, digest, added FROM sources "
            "WHERE size BETWEEN 1 AND ? AND withdrawn IS NULL ORDER BY size, id",
            (len(content),),
        ).fetchall():
            digest.update(memoryview(content)[hashed:size])
            hashed = size
            if digest.hexdigest() != expected:
                continue
            # Two files may open alike: with a header, or with the same few passes.
            if _base(name) == path.name:
                same = name not in self._rotated
            else:
                elsewhere = not rotated and _opens_with(path.parent / _base(name), content[:size])
                same = added > 0 and not elsewhere
            found = Earlier(number, name, size) if same else found
        return found

    def _name_for(self, path: Path, size: int) -> str:
        """A log that starts afresh under its old name is "log.csv (2)", and so are its keys."""
        name, previous, was = path.name, path.name, 0
        query = "SELECT max(size) FROM sources WHERE name = ? AND withdrawn IS NULL"
        for generation in count(2):
            if not (length := self.database.value(query, (name,))):
                break
            previous, was, name = name, length, f"{path.name} ({generation})"
        # With no sign of a rotation, it may be the old file with an edit.
        rotated = name == previous or previous in self._rotated or size < was / 2
        return name if rotated else previous


def _base(name: str) -> str:
    return re.sub(r" \(\d+\)$", "", name)


def _opens_with(path: Path, start: bytes) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(start)) == start
    return False


def _by_age(paths: list[Path]) -> list[Path]:
    ages = {}
    for path in paths:
        with suppress(OSError):  # it may be gone again
            if path.is_file():
                ages[path] = path.stat().st_mtime_ns
    return sorted(ages, key=lambda path: (ages[path], path))


def _whole_lines(content: bytes, encoding: str) -> bytes:
    end = content.rfind(b"\n") + 1
    width = len("\n\n".encode(encoding)) - len("\n".encode(encoding))
    return content[: end + -end % width]


def _lines(file: Input, size: int, format: str) -> int:
    """How many whole lines the first bytes hold. Other formats are stored again in full."""
    with Input(file.name, file.whole()[:size], file.encoding).text("replace") as stream:
        return stream.read().count("\n") if format in ROW_A_LINE else 0
