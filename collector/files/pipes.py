"""A pipe's bytes in a temporary file that has no name, so that no kill leaves a copy behind."""

import io
import shutil
import tempfile
import threading
import weakref
from typing import IO, Any


class SpooledPipe:
    def __init__(self, stream: IO[bytes]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        shutil.copyfileobj(stream, self._file)
        self._size = self._file.tell()

    def __len__(self) -> int:
        return self._size

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self))

    def read_at(self, position: int, buffer: Any) -> int:
        with self._lock:
            self._file.seek(position)
            return self._file.readinto(buffer)


class _Reader(io.RawIOBase):
    """A file with no name cannot be opened twice, so each reader keeps its own place."""

    def __init__(self, spool: SpooledPipe) -> None:
        self._spool, self._position = spool, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._spool))[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._spool.read_at(self._position, buffer)
        self._position += count
        return count
