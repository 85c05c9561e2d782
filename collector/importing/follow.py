"""Keeps importing a growing file, or the files that arrive in a folder.

A file's new lines mean just what a plain import would make of them. They are read with a `Tail` of
the file where that is enough, and otherwise the file is read again from its start.
"""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from biotrial.collector.files.inputs import Input, named_errors
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.site_zone import in_site_zone
from biotrial.collector.importing.formats import format_of
from biotrial.collector.importing.from_path import DeviceFolders, PathPattern
from biotrial.collector.importing.importer import Imported, Resumed, import_source
from biotrial.collector.importing.rotation import Place, Rotations, Seen, header_of
from biotrial.collector.importing.sources import read_input
from biotrial.collector.importing.tail import HEAD, NeedsWhole, Tail, lines_in, whole_lines
from biotrial.collector.ingest.source import Source
from biotrial.collector.ingest.writer import Writer
from biotrial.schema.advice import Advice, Command, Message, Option
from biotrial.schema.errors import BiotrialError, DatabaseError, UsageError
from biotrial.schema.store import imports
from biotrial.schema.store.imports import ImportedFile
from biotrial.schema.store.plans import current_plan
from biotrial.schema.store.trial_file import TrialFile

POLL_SECONDS = 1.0
MOST_TAILS = 500  # those of the files that grew last are kept
# A last line with no line break may be half-written. It is taken once its file has been still for
# this long: briefly if the file arrived whole, or its writer has moved on to a new one.
STILL_SECONDS = {"dropped": 5.0, "left": 8.0, "grown": 600.0}
TABLES = ("csv", "tsv", "spaces", "time-clock", "biostar")
ROW_A_LINE = (*TABLES, "jsonl", "zkteco", "bob", "labelled-scores")
NOT_LOGS = (
    *(".tmp", ".part", ".partial", ".crdownload", ".filepart", ".swp", "~", ".toml"),
    *(".db", ".sqlite", ".sqlite3", "-wal", "-shm", "-journal", ".lock", ".inbox", ".tokens"),
    *(".monitor", ".pem", ".crt"),
)


def check_followable(paths: Sequence[Path], options: ReadOptions) -> None:
    if options.as_new or options.format == "score-lists" or Path("-") in paths:
        raise UsageError(
            Message(Option("follow"), " takes files and folders, and neither ", Option("as_new")),
            " nor score lists.",
            Advice(" For a stream on standard input, use ", Command("log", "", "Recorder"), "."),
        )
    for path in paths:
        if not path.parent.is_dir():
            raise BiotrialError(f"the folder {path.parent} does not exist")


@dataclass
class Follower:
    database: TrialFile
    paths: Sequence[Path]
    options: ReadOptions
    skip_bad: bool = False
    from_path: PathPattern | None = None
    _seen: dict[Path, Seen] = field(default_factory=dict)
    _tails: dict[tuple[Path, int], Tail] = field(default_factory=dict)  # by path and inode

    def __post_init__(self) -> None:
        self._rotations = Rotations(self.database)
        self._folders = DeviceFolders(self.database)

    def run(self, after_each_poll: Callable[[], object]) -> Iterator[Imported | BiotrialError]:
        """Never ends. Large files are polled less often, to leave the trial free for others."""
        while True:
            started = time.monotonic()
            yield from self.poll()
            after_each_poll()
            time.sleep(max(POLL_SECONDS, 2 * min(time.monotonic() - started, 30)))

    def poll(self) -> Iterator[Imported | BiotrialError]:
        """Take what is new. A file that is refused is reported once, and tried when it changes."""
        for path in self.paths:
            if path.is_dir():
                for file in _by_age(list(self._logs_in(path))):
                    yield from self._look(Place(file, path), "dropped")
                continue
            # What a log gained just before it was rotated is now under another name.
            stem = path.name.split(".")[0]
            others = [f for f in path.parent.iterdir() if f.name.startswith(stem) and f != path]
            for file in _by_age(list(filter(self._may_be_log, others))):
                yield from self._look(Place(file, path.parent, beside=path), "grown")
            yield from self._look(Place(path, path.parent), "grown")

    def _logs_in(self, folder: Path) -> Iterator[Path]:
        with suppress(OSError):  # it may be gone again
            for path in filter(self._may_be_log, list(folder.iterdir())):
                if not path.is_dir():
                    yield path
                elif not path.is_symlink():
                    yield from self._logs_in(path)

    def _may_be_log(self, path: Path) -> bool:
        # Opening the trial as a file would drop SQLite's locks on it.
        ours = path.resolve() == self.database.file
        return not (
            ours or path.name.startswith((".", "~")) or path.name.lower().endswith(NOT_LOGS)
        )

    def _look(self, place: Place, kind: str) -> Iterator[Imported | BiotrialError]:
        path = place.path
        try:
            status = path.stat()
        except OSError:
            return
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
        seen = before = self._seen.get(path)
        if seen is None or seen.stamp != stamp:
            same = before is not None and before.stamp[0] == stamp[0]
            seen = self._seen[path] = Seen(stamp, time.monotonic(), "grown" if same else kind)
            seen.complaint = before.complaint if before else ""
            self._rotations.note(path, status.st_ino)
        if seen.is_a_mere_copy():
            return
        if seen.done or (seen.held and not self._is_finished(seen)) or not status.st_size:
            return
        try:
            imported = self._take(place, seen, still=seen is before)
            seen.complaint = ""
        except DatabaseError:
            raise
        except BiotrialError as error:
            # A file that cannot be opened may only be locked by its writer.
            seen.done = not isinstance(error.__context__, OSError)
            if (seen.log or not place.beside) and str(error) != seen.complaint:
                seen.complaint = str(error)
                yield error
        else:
            yield from imported

    def _is_finished(self, seen: Seen) -> bool:
        kind = seen.kind
        if seen.log:
            kind = "left" if seen.log.is_file() and seen.log.stat().st_size else "grown"
        return time.monotonic() - seen.since >= STILL_SECONDS[kind]

    def _take(self, place: Place, seen: Seen, *, still: bool) -> list[Imported]:
        options = in_site_zone(self.options, current_plan(self.database))
        if self.from_path:
            options = self.from_path.reading(options, seen.log or place.path)
        if tail := self._tails.pop((place.path, seen.stamp[0]), None):
            try:
                return self._take_tail(tail, place, seen, options)
            except DatabaseError:
                raise
            except (BiotrialError, OSError):
                pass  # the whole file settles it, or shows what is wrong
        return self._take_whole(place, seen, options, still=still)

    def _take_whole(
        self, place: Place, seen: Seen, options: ReadOptions, *, still: bool
    ) -> list[Imported]:
        with named_errors(str(place.path)):
            whole = Input.at(place.path, options.encoding)
            if whole.is_packed and not (still or place.beside):
                return []
            found = whole.whole()
            seen.length = len(found)
            # A writer that does not append goes on from where it was in the emptied file.
            content = found.lstrip(b"\0") if found.startswith(b"\0" * 4) else found
            opening, earlier = self._rotations.continued(place, seen, content, options)
            if seen.copy_end is not None or not content:
                return []
            if place.beside and not (
                earlier or self._rotations.was_refused(place.beside, found, seen)
            ):
                seen.done = True
                return []
            name, afresh = earlier.name if earlier else place.name, False
            if not earlier:
                name, afresh, opening = self._rotations.begun(
                    place, content, options, len(content) < len(found)
                )
            content = opening + content
            if earlier and seen.log:
                content = self._rotations.without_borrowed_half(earlier, seen.log, content)
            file = Input(str(place.path), content, options.encoding)
            self._rotations.refused[place.path] = (len(found), hashlib.sha256(found).digest())
            format = format_of(file, options)
            if format == "score-lists":
                raise UsageError(f"{place.path} is a list of scores, which cannot be followed")
            by_line = format in ROW_A_LINE or (format == "suprema" and not file.is_json)
            if not (by_line or still):
                return []  # it may be half-copied
            if by_line and not (whole.is_packed or self._is_finished(seen)):
                file = Input(file.name, whole_lines(content, file.encoding), options.encoding)
            seen.held, seen.done = file.size < len(content), file.size == len(content)
            if file.size <= (earlier.size if earlier else len(opening)):
                del self._rotations.refused[place.path]
                return []
            resumed = earlier and Resumed(earlier, _lines(file, earlier.size, format))
            tail = None
            if format in ROW_A_LINE and not (whole.is_packed or seen.log or options.clock_resets):
                offset = len(found) - (len(content) - file.size)
                tail = Tail.of(file, name, format, found[:HEAD], offset)
            header = header_of(file, options) if format in TABLES else ""
        # A log begun afresh is new, however like the last it looks.
        options = replace(options, as_new=afresh, settled=tail.settled if tail else None)
        with self.database.writing():
            imported, writer = [], Writer(self.database)
            for source in read_input(file, format, options, name):
                if source.station_actions:
                    raise BiotrialError(f"{name} holds a station's undos or notes: import it once")
                source = replace(source, label=name, timezone=options.timezone)
                source = self._placed(tail.watching(source) if tail else source, place, seen)
                carried = tail.carried if tail else None
                imported += [
                    import_source(
                        writer, source, skip_bad=self.skip_bad, resumed=resumed, carried=carried
                    )
                ]
            start = opening.decode(file.encoding, "replace") or header
            imports.set_opening(self.database, name, file.digest, start)
        del self._rotations.refused[place.path]
        if tail and tail.can_go_on:
            self._keep(tail, place, seen)
        return imported

    def _take_tail(
        self, tail: Tail, place: Place, seen: Seen, options: ReadOptions
    ) -> list[Imported]:
        unread = tail.unread(place.path)
        new, lines = whole_lines(unread, tail.encoding), tail.lines
        if len(new) < len(unread) and self._is_finished(seen):
            raise NeedsWhole("the last line has no line break")
        imported = []
        if new:
            digest, source = tail.digest, self._placed(tail.advance(new, options), place, seen)
            with self.database.writing():
                resumed = Resumed(self._standing(tail.name, digest), lines, in_part=True)
                one = import_source(
                    Writer(self.database),
                    source,
                    skip_bad=self.skip_bad,
                    resumed=resumed,
                    carried=tail.carried,
                )
                if any((problem.line or 0) <= lines for problem in one.problems):
                    raise NeedsWhole("an earlier row of a transaction is bad")
            imported.append(one)
        seen.held, seen.done = len(new) < len(unread), len(new) == len(unread)
        self._keep(tail, place, seen)
        return imported

    def _standing(self, name: str, digest: str) -> ImportedFile:
        """Another program may have withdrawn the import, or gone on with it."""
        for earlier in imports.with_digest(self.database, digest):
            if earlier.name == name and not self._rotations.has_ended(name):
                return earlier
        raise NeedsWhole("its import has changed")

    def _keep(self, tail: Tail, place: Place, seen: Seen) -> None:
        self._tails[place.path, seen.stamp[0]] = tail
        if len(self._tails) > MOST_TAILS:
            del self._tails[next(iter(self._tails))]

    def _placed(self, source: Source, place: Place, seen: Seen) -> Source:
        """With what its path says, or else checked against the other folders' devices."""
        if self.from_path:
            return self.from_path.applied(source, seen.log or place.path, place.folder)
        if "device" not in self.options.set and "/" in source.file_name:
            return replace(source, chunks=self._folders.checked(source, source.file_name))
        return source


def _by_age(paths: list[Path]) -> list[Path]:
    ages = {}
    for path in paths:
        with suppress(OSError):  # it may be gone again
            if path.is_file():
                ages[path] = path.stat().st_mtime_ns
    return sorted(ages, key=lambda path: (ages[path], path))


def _lines(file: Input, size: int, format: str) -> int:
    """How many whole lines the first bytes hold. Other formats are stored again in full."""
    return lines_in(file.whole()[:size], file.encoding) if format in ROW_A_LINE else 0
