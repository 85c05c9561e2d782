"""Tells what has become of a followed log: grown, renamed, moved, emptied or begun afresh.

How far a file was read is part of its import's record, as a size and a hash. So a restart, a
rename and a rotation all come to finding the import that read the start of these bytes. A log that
starts afresh under its old name is a new generation: `log.csv (2)`.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from biotrial.collector.files.cells import Unreadable
from biotrial.collector.files.delimited import find_dialect
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.options import ReadOptions
from biotrial.schema.store import imports
from biotrial.schema.store.database import Database
from biotrial.schema.store.imports import ImportedFile

_COMPARED = 4096  # bytes


@dataclass
class Seen:
    """A file as last polled."""

    stamp: tuple[int, int, int]  # inode, size and time of change
    since: float
    kind: str  # a key of STILL_SECONDS
    done: bool = False  # nothing more can be taken until it changes
    held: bool = False  # all is taken but a last line with no line break
    complaint: str = ""
    log: Path | None = None  # the followed file that it was rotated or copied from
    length: int = 0  # of its content, unpacked
    copy_end: bytes | None = None  # its last bytes, while that file still holds the same

    def is_a_mere_copy(self) -> bool:
        return bool(self.copy_end and self.log and _has_at(self.log, self.length, self.copy_end))


@dataclass(frozen=True)
class Place:
    """Where a file is, and what is followed there."""

    path: Path
    folder: Path
    beside: Path | None = None  # the followed file, if this is only a neighbour of it

    @property
    def name(self) -> str:
        return self.path.relative_to(self.folder).as_posix()


@dataclass
class Rotations:
    database: Database
    _ended: set[str] = field(default_factory=set)  # imports whose log has begun afresh
    _inodes: dict[Path, set[int]] = field(default_factory=dict)  # that each name has had
    refused: dict[Path, tuple[int, bytes]] = field(default_factory=dict)  # a log's size and hash
    _halves: dict[Path, bytes] = field(default_factory=dict)  # of a line, left in a log's copy

    def note(self, path: Path, inode: int) -> None:
        self._inodes.setdefault(path, set()).add(inode)

    def has_ended(self, name: str) -> bool:
        return name in self._ended

    def continued(
        self, place: Place, seen: Seen, content: bytes, options: ReadOptions
    ) -> tuple[bytes, ImportedFile | None]:
        """The import that read the longest start of this file, and what it put before that."""
        file, seen.copy_end = Input("", content, options.encoding), None
        lent = imports.openings(self.database) if _lacks_a_header(file, options) else []
        elsewhere = []
        for opening in (b"", *(text.encode(file.encoding, "replace") for text in lent)):
            # Two files may open alike: with a header, or with the same few passes.
            for earlier in reversed([*self._continued_by(opening + content)]):
                log = place.folder / earlier.log
                if log == place.path:
                    if earlier.name not in self._ended:
                        return opening, earlier
                elif not earlier.added or place.beside not in (None, log):
                    continue
                elif log.parent != place.path.parent:
                    elsewhere.append((opening, earlier, log))
                elif self._was_rotated(place, seen, earlier, log, content):
                    return opening, earlier
                elif seen.copy_end is not None:
                    return b"", None
        for opening, earlier, log in elsewhere:
            if self._may_have_moved(place, seen, earlier, log) and self._was_rotated(
                place, seen, earlier, log, content
            ):
                return opening, earlier
        return b"", None

    def _continued_by(self, content: bytes) -> Iterator[ImportedFile]:
        """The imports that read a start of these bytes, the longest last."""
        digest, hashed = hashlib.sha256(), 0
        for earlier in imports.no_larger_than(self.database, len(content)):
            digest.update(memoryview(content)[hashed : earlier.size])
            hashed = earlier.size
            if digest.hexdigest() == earlier.digest:
                yield earlier

    def _may_have_moved(self, place: Place, seen: Seen, earlier: ImportedFile, log: Path) -> bool:
        """Equal bytes in another folder are not enough, since two sites' files may have them."""
        inode, size, changed = seen.stamp
        known_inode = inode in self._inodes.get(log, ())
        if earlier.opening is None and "/" not in earlier.name and not known_inode:
            return False  # a plain import, whose name does not say where it was
        if log.parent in place.path.parents:
            return True
        unchanged = changed <= earlier.imported * 1000
        return unchanged or (known_inode and size > earlier.size)

    def _was_rotated(
        self, place: Place, seen: Seen, earlier: ImportedFile, log: Path, content: bytes
    ) -> bool:
        """Whether this file, under another name, is the one that `earlier` read at `log`."""
        renamed = seen.stamp[0] in self._inodes.get(log, ()) and not _has_inode(log, seen.stamp[0])
        if not renamed and earlier.name not in self._ended:
            end = content[-_COMPARED:]
            named_for_it = place.path.name.startswith(log.name.split(".")[0])
            if named_for_it and log.parent in place.path.parents and _has_at(log, seen.length, end):
                # A mere copy, until the log is emptied.
                seen.log, seen.copy_end = log, end
                return False
            start = content[: earlier.size]
            if not place.beside and _has_at(log, len(start), start[-_COMPARED:]):
                return False
        seen.log = log
        self._ended.add(earlier.name)
        return True

    def _generations(self, log: str) -> list[ImportedFile]:
        """Oldest first."""
        found: list[ImportedFile] = []
        while named := imports.with_name(self.database, _name_of(log, len(found) + 1)):
            found.append(max(named))
        return found

    def was_refused(self, log: Path, content: bytes, seen: Seen) -> bool:
        """Whether a neighbour is the followed file as it was when none of it could be taken."""
        size, digest = self.refused.get(log, (0, b""))
        if hashlib.sha256(content[:size]).digest() == digest and not _has_at(
            log, size, content[:size]
        ):
            seen.log = log
        return seen.log is not None

    def begun(
        self, place: Place, content: bytes, options: ReadOptions, padded: bool
    ) -> tuple[str, bool, bytes]:
        """For a file that continues no import: its name, whether it starts its log afresh, and
        what to put before it."""
        if not (before := self._generations(place.name)):
            return place.name, False, b""
        last, file, opening = before[-1], Input("", content, options.encoding), b""
        if last.opening and _lacks_a_header(file, options):
            header = last.opening.splitlines(keepends=True)[0].encode(file.encoding, "replace")
            opening = header + self._halves.get(place.path, b"")
        # With no sign of a rotation, it may be the old file with an edit.
        if not (opening or padded or last.name in self._ended or len(content) < last.size / 2):
            return last.name, len(before) > 1, b""
        return _name_of(place.name, len(before) + 1), True, opening

    def without_borrowed_half(self, earlier: ImportedFile, log: Path, content: bytes) -> bytes:
        """A copy that ends in mid-line lends that half to the emptied log, which has the rest."""
        half = content[content.rfind(b"\n") + 1 :]
        *_, last = self._generations(earlier.log)
        if last.number == earlier.number:
            self._halves[log] = half
        elif half and (last.opening or "").endswith("\n" + half.decode(errors="replace")):
            return content[: -len(half)]
        return content


def _name_of(log: str, generation: int) -> str:
    return log if generation == 1 else f"{log} ({generation})"


def header_of(file: Input, options: ReadOptions) -> str:
    """The line that names a table's columns, if it has one."""
    dialect = find_dialect(file.first_lines, options)
    return file.first_lines[dialect.header_line - 1] + "\n" if dialect.strength else ""


def _lacks_a_header(file: Input, options: ReadOptions) -> bool:
    with suppress(Unreadable):
        return not file.is_json and not header_of(file, options)
    return False


def _has_inode(path: Path, inode: int) -> bool:
    with suppress(OSError):
        return path.stat().st_ino == inode
    return False


def _has_at(path: Path, end: int, expected: bytes) -> bool:
    """Whether the file has these bytes just before `end`."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(end - len(expected))
        return file.read(len(expected)) == expected
    return False
