"""A trial on disk that is open for writing: its lock, its write-ahead log, and whether it is
still the file that was opened."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from biotrial.schema.errors import DatabaseError, Displaced
from biotrial.schema.store.database import BUSY_SECONDS, Database, connect, explained
from biotrial.schema.store.lock import WriteLock

READER_SECONDS = 1.0  # for which a command's checkpoint waits for readers


def holds_anything(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except FileNotFoundError:
        return False


class TrialFile(Database):
    """Commits go to the write-ahead log, which is tied to the trial by its name alone. A checkpoint
    puts them in the file itself, where they survive a move or a plain copy."""

    def __init__(self, path: Path) -> None:
        self.file = path.resolve()
        status = self.file.stat()
        super().__init__(path, connect(self.file))
        self.patience = math.inf  # seconds for which a write waits for its turn
        self.checkpoints = True  # whether each commit is followed by one
        self.inode = (status.st_dev, status.st_ino)
        self._stamp: tuple[int, int] | None = None  # size and time, when last vouched for
        self._seen: tuple[str, int] | None = None  # its `file_uid` and `revision` then
        self._lock: WriteLock | None = None
        self.mode = status.st_mode  # whoever may write to the trial must be able to take its lock

    def prepare_for_writing(self) -> None:
        super().prepare_for_writing()
        self.execute("PRAGMA wal_autocheckpoint = 0")
        self.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")

    @property
    def lock(self) -> WriteLock:
        """Hold it for anything that commits or checkpoints."""
        if self._lock is None:
            self._lock = self.after_closing.enter_context(closing(WriteLock(self.file, self.mode)))
        return self._lock

    def wait_at_most(self, seconds: float) -> None:
        """From now on, a write that cannot have its turn so soon raises `Busy`."""
        self.patience = seconds
        self.execute(f"PRAGMA busy_timeout = {round(1000 * min(seconds, BUSY_SECONDS))}")

    def note_identity(self) -> None:
        self._seen = self.execute("SELECT file_uid, revision FROM trial").fetchone()

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.connection.in_transaction:
            with super().writing():
                yield
            return
        with explained(self.path), self.lock.held(self.patience):
            stamp = self.check_in_place()
            if self.checkpoints and holds_anything(Path(f"{self.file}-wal")):
                self.checkpoint()  # this write may be long, and the file be moved meanwhile
                stamp = self.check_in_place()
            # After a checkpoint, or a copy over the file, which SQLite would not notice.
            changed = self._seen is not None and stamp != self._stamp
            if changed:
                self.execute("PRAGMA shrink_memory")
            with self._transaction("BEGIN IMMEDIATE"):
                seen = self._next_revision() if changed else self._seen
                yield
                self.check_in_place()
            self._stamp, self._seen = stamp, seen
            if self.checkpoints:
                self.checkpoint(READER_SECONDS)

    def check_in_place(self) -> tuple[int, int]:
        """Its size and time of change, if its name still leads to it."""
        try:
            status = self.file.stat()
        except OSError:
            raise self._displaced("moved or deleted") from None
        if (status.st_dev, status.st_ino) != self.inode:
            raise self._displaced("replaced by another file")
        return status.st_size, status.st_mtime_ns

    def new_name(self) -> Path | None:
        """Where it is now, if it was renamed within its folder."""
        with suppress(OSError):
            for other in () if self.file.exists() else self.file.parent.iterdir():
                if other.lstat().st_ino == self.inode[1]:
                    return other
        return None

    def _next_revision(self) -> tuple[str, int]:
        assert self._seen
        try:
            uid, revision = self.execute("SELECT file_uid, revision FROM trial").fetchone()
        except (sqlite3.DatabaseError, TypeError):
            uid, revision = "", 0
        if uid != self._seen[0] or revision < self._seen[1]:
            raise self._displaced("overwritten")
        self.execute("UPDATE trial SET revision = revision + 1")
        return uid, revision + 1

    def _displaced(self, how: str) -> Displaced:
        return Displaced(
            f"{self.path} was {how} while it was open, so nothing more is stored. Start again, "
            "and name the database that is now in use"
        )

    def checkpoint(self, reader_seconds: float = 0, *, empty: bool = True) -> bool:
        """Whether all commits are now in the file and, if asked, the log is empty.

        It is no failure if they are not, since they are safe in the log.
        """
        with suppress(DatabaseError), explained(self.path), self.lock.held(self.patience):
            self.execute(f"PRAGMA busy_timeout = {round(1000 * reader_seconds)}")
            try:
                mode = "TRUNCATE" if empty else "PASSIVE"
                return not self.value(f"PRAGMA wal_checkpoint({mode})")
            finally:
                self.wait_at_most(self.patience)
        return False
