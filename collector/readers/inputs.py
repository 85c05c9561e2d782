"""A file or standard input, unpacked and decoded."""

import gzip
import hashlib
import io
import math
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TextIO, cast

import numpy as np

from biotrial.collector.readers import limits
from biotrial.collector.readers.cells import Unreadable
from biotrial.schema.errors import BiotrialError

HEAD = limits.MIB
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # likeliest first; 16 and 32 need their BOM


class Input:
    """Bytes that can be read from the start more than once. No file stays open in between."""

    def __init__(self, name: str, content: Path | bytes, encoding: str | None = None) -> None:
        self.name = name
        self.content = content
        self.stated_encoding = encoding
        self.size = content.stat().st_size if isinstance(content, Path) else len(content)
        self.is_stream = False  # a pipe, whose name says nothing of it
        self.on_progress: Callable[[int], None] = lambda position: None
        self._position: Callable[[], int] = int

    @classmethod
    def at(cls, path: Path, encoding: str | None) -> "Input":
        if str(path) == "-":
            return cls._spooled("standard input", sys.stdin.buffer, encoding)
        if path.is_dir():
            raise Unreadable("it is a folder. Name its files, or watch it with import --follow.")
        if path.is_file():
            return cls(str(path), path, encoding)
        with path.open("rb") as pipe:
            return cls._spooled(str(path), pipe, encoding)

    @classmethod
    def _spooled(cls, name: str, stream: IO[bytes], encoding: str | None) -> "Input":
        with tempfile.NamedTemporaryFile(delete=False) as copy:
            spooled = cls(name, Path(copy.name), encoding)
            weakref.finalize(spooled, Path(copy.name).unlink)
            shutil.copyfileobj(stream, copy)
            spooled.size, spooled.is_stream = copy.tell(), True
        return spooled

    def open(self) -> io.BufferedReader | io.BytesIO:
        content = self.content
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

    @cached_property
    def digest(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def is_packed(self) -> bool:
        with self.open() as file:
            return file.read(2) == b"\x1f\x8b"

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        with self.open() as file:
            self._position = file.tell
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if self.is_packed else file

    @cached_property
    def head(self) -> bytes:
        with self.unpacked() as file:
            return file.read(HEAD)

    @cached_property
    def encoding(self) -> str:
        if self.stated_encoding:
            return self.stated_encoding
        from charset_normalizer import from_bytes

        whole_lines = self.head if len(self.head) < HEAD else _whole_lines(self.head)
        possible = from_bytes(whole_lines, cp_isolation=ENCODINGS, threshold=math.inf)
        if not possible:
            raise Unreadable("it is not text in a usual encoding. If it is text, add --encoding.")
        return min((match.encoding for match in possible), key=ENCODINGS.index)

    @cached_property
    def head_lines(self) -> list[str]:
        text = self.head.decode(self.encoding, "replace").lstrip("\ufeff")
        return io.StringIO(text, None).read().split("\n")

    @property
    def first_lines(self) -> list[str]:
        return self.head_lines[: limits.HEADER_WITHIN]

    @property
    def is_json(self) -> bool:
        lines = list(filter(None, map(str.strip, self.first_lines)))
        opens = [bool(re.match(r'\{\s*("|\}|$)|\[\s*([\[{\]]|$)', line)) for line in lines]
        return any(opens[:1]) or sum(opens) * 2 > len(opens)

    @contextmanager
    def text(self, errors: str = "strict") -> Iterator[TextIO]:
        encoding = self.encoding
        with self.unpacked() as file, io.TextIOWrapper(file, encoding, errors) as stream:
            yield stream

    def blocks(self, stream: TextIO) -> Iterator[str]:
        """The rest of the text, in blocks of whole lines."""
        unpacked = 0
        while block := stream.read(limits.CHUNK_CHARACTERS):
            block += "" if block.endswith("\n") else next_line(stream)
            _check_lines(block)
            check_unpacked(unpacked := unpacked + len(block), self.size)
            yield block.removeprefix("\ufeff").removesuffix("\x1a")
            self.on_progress(self._position())

    def whole(self) -> bytes:
        check_document(self.size)
        with self.unpacked() as file:
            content = file.read(limits.LARGEST_DOCUMENT + 1 if self.is_packed else -1)
        check_document(len(content))
        return content


def _whole_lines(head: bytes) -> bytes:
    """Cut where no character of any encoding is split."""
    end = max(head.rfind(b"\n"), head.rfind(b"\r"))
    return head[: end - end % 4] if b"\x00" in head[:4] else head[:end]


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > max(limits.LARGEST_DOCUMENT, limits.MOST_PACKING * packed):
        raise Unreadable(
            f"it unpacks to over {limits.LARGEST_DOCUMENT // 2**30} GiB and over "
            f"{limits.MOST_PACKING} times its size, which is the limit"
        )


def check_document(size: int) -> None:
    if size > limits.LARGEST_DOCUMENT:
        raise Unreadable(
            f"it unpacks to over {limits.LARGEST_DOCUMENT // 2**30} GiB, the limit for a file that "
            "is read whole. Save it as CSV, JSON Lines or Parquet."
        )


def count_lines(content: bytes) -> int:
    breaks = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    return int(breaks) + (not content.endswith(b"\n"))


def next_line(stream: TextIO) -> str:
    line = stream.readline(limits.LONGEST_LINE + 1)
    _check_lines(line)
    return line


def _check_lines(block: str) -> None:
    start = 0
    while len(block) - start > limits.LONGEST_LINE:
        start = block.rfind("\n", start, start + limits.LONGEST_LINE + 1) + 1
        if not start:
            raise Unreadable(f"a line is longer than {limits.LONGEST_LINE:,} characters")


@contextmanager
def named_errors(name: str) -> Iterator[None]:
    """Put the file's name before whatever stops it from being read."""
    try:
        yield
    except Unreadable as error:
        raise BiotrialError(f"{name}: {error}") from None
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "that encoding")
        raise BiotrialError(
            f"{name}: it is not all {encoding}. Name its encoding, such as --encoding cp1252."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise BiotrialError(f"{name}: the gzip file is damaged or cut short") from None
    except OSError as error:
        raise BiotrialError(f"{name}: {error.strerror or error}") from None
