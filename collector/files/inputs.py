"""A file or standard input, unpacked and decoded."""

import codecs
import gzip
import hashlib
import io
import math
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TextIO, cast

import numpy as np

from biotrial.collector.files.cells import Unreadable
from biotrial.collector.files.pipes import SpooledPipe
from biotrial.collector.files.questions import Refused, advise
from biotrial.schema import limits
from biotrial.schema.advice import Message
from biotrial.schema.errors import BiotrialError

HEAD = limits.MIB
SAMPLED = 251  # one character in so many is enough to estimate the lines of a block
ARRAYS = {
    "npy": re.compile(rb"\x93NUMPY"),
    "npz": re.compile(rb"PK\x03\x04.{26}[^\0]{1,255}?\.npy", re.DOTALL),  # its first member
    "mat": re.compile(rb"MATLAB \d\.\d MAT-file"),
}
SIGNATURES = {b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel", b"PAR1": "parquet"}
CONTROLS = re.compile("[\x01-\x08\x0e-\x19\x1c-\x1f]")
KINDS_READ = "Export it as CSV, Excel, JSON or Parquet, or save its scores as .npy, .npz or .mat."
NO_ENCODING = Message("it is not text in a usual encoding", advise(". If it is, add {encoding}."))
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # likeliest first; 16 and 32 need their BOM


class Input:
    """Bytes that can be read from the start more than once. No file stays open in between."""

    def __init__(
        self, name: str, content: Path | bytes | SpooledPipe, encoding: str | None = None
    ) -> None:
        self.name = name
        self.content = content
        self.stated_encoding = encoding
        self.size = content.stat().st_size if isinstance(content, Path) else len(content)
        self.is_stream = isinstance(content, SpooledPipe)  # a pipe, whose name says nothing of it
        self.on_progress: Callable[[int], None] = lambda position: None
        self._position: Callable[[], int] = int

    @classmethod
    def at(cls, path: Path, encoding: str | None) -> "Input":
        if str(path) == "-":
            return cls("standard input", SpooledPipe(sys.stdin.buffer), encoding)
        if path.is_dir():
            raise Unreadable(
                "it is a folder. Name its files", advise(", or watch it with import {follow}"), "."
            )
        if path.is_file():
            return cls(str(path), path, encoding)
        with path.open("rb") as pipe:
            return cls(str(path), SpooledPipe(pipe), encoding)

    def open(self) -> io.BufferedReader | io.BytesIO:
        content = self.content
        if isinstance(content, bytes):
            return io.BytesIO(content)
        return content.open("rb") if isinstance(content, Path) else content.open()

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
            head = file.read(HEAD)
            if self.is_packed and self.size < HEAD:  # quick to unpack, so refuse it before parsing
                check_unpacked(file.seek(most_unpacked(self.size) + 1), self.size)
            return head

    @property
    def array_kind(self) -> str | None:
        """npy, npz or mat, if it is a file of arrays."""
        return next((kind for kind, start in ARRAYS.items() if start.match(self.head)), None)

    @property
    def binary_format(self) -> str | None:
        return self.array_kind or SIGNATURES.get(self.head[:4])

    @property
    def is_workbook(self) -> bool:
        return self.binary_format == "excel"

    @cached_property
    def encoding(self) -> str:
        if self._is_binary:
            raise Unreadable(f"it is a binary file of no known kind. {KINDS_READ}")
        if self.stated_encoding:
            return self.stated_encoding
        from charset_normalizer import from_bytes

        whole_lines = self.head if len(self.head) < HEAD else _whole_lines(self.head)
        possible = from_bytes(whole_lines, cp_isolation=ENCODINGS, threshold=math.inf)
        if not possible:
            raise Unreadable(NO_ENCODING)
        return min((match.encoding for match in possible), key=ENCODINGS.index)

    @property
    def _is_binary(self) -> bool:
        """Text has few control characters, but for UTF-16 and the NULs that pad devices' logs."""
        if self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return False
        start = self.head[:4096].decode(self.stated_encoding or "latin-1", "replace")
        return len(CONTROLS.findall(start)) > max(len(start.replace("\0", "")) / 50, 2)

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

    def blocks(self, stream: TextIO, most: int = limits.LARGEST_DOCUMENT) -> Iterator[str]:
        """The rest of the text, in blocks of whole lines."""
        unpacked = 0
        while block := stream.read(min(most, limits.CHUNK_CHARACTERS)):
            block += "" if block.endswith("\n") else next_line(stream)
            _check_lines(block)
            check_unpacked(unpacked := unpacked + len(block), self.size)
            yield from _of_few_lines(block.removeprefix("\ufeff").removesuffix("\x1a"))
            self.on_progress(self._position())

    def whole(self) -> bytes:
        check_document(self.size)
        with self.unpacked() as file:
            most = min(limits.LARGEST_DOCUMENT, most_unpacked(self.size))
            content = file.read(most + 1 if self.is_packed else -1)
        check_unpacked(len(content), self.size)
        check_document(len(content))
        return content


def _whole_lines(head: bytes) -> bytes:
    """Cut where no character of any encoding is split."""
    end = max(head.rfind(b"\n"), head.rfind(b"\r"))
    return head[: end - end % 4] if b"\x00" in head[:4] else head[:end]


def _of_few_lines(block: str) -> Iterator[str]:
    """A line costs far more memory than a character does."""
    cut = block.find("\n", len(block) // 2) + 1
    if 0 < cut < len(block) and block[::SAMPLED].count("\n") * SAMPLED > limits.CHUNK_LINES:
        yield from _of_few_lines(block[:cut])
        yield from _of_few_lines(block[cut:])
    else:
        yield block


def most_unpacked(packed: int) -> int:
    return max(min(limits.FREELY_UNPACKED, limits.LARGEST_DOCUMENT), limits.MOST_PACKING * packed)


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > most_unpacked(packed):
        raise Unreadable(
            f"it unpacks to over {limits.MOST_PACKING} times its size, which is the limit. "
            "If it is a real log, unpack it or save it as CSV."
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
        lines = [Message(f"{name}, ", problem.located, "\n") for problem in error.problems]
        raise Refused(
            *lines, "" if lines else f"{name}: ", error.message, *error.questions
        ) from None
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "that encoding")
        advice = advise(". Name its encoding, such as {encoding:cp1252}.")
        raise BiotrialError(f"{name}: it is not all {encoding}", advice) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise BiotrialError(f"{name}: the gzip file is damaged or cut short") from None
    except OSError as error:
        raise BiotrialError(f"{name}: {error.strerror or error}") from None


def joint_digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()
