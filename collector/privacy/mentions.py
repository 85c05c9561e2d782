"""Finds pseudonyms inside other text, knowing only their hashes, and replaces them.

A mention is the whole pseudonym, in either case, and not part of a longer word, a decimal number
or someone else's pseudonym.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from operator import mul
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from biotrial.schema.database import Database
from biotrial.schema.records import Ints, Mask, factors_text

Text = TypeVar("Text", str, str | None)

# A pseudonym this long is found even where letters run on into digits, as in "visit2S0417".
UNMISTAKABLE = 5
_KINDS = np.array([bytes([b]).isalpha() + 2 * bytes([b]).isdigit() for b in range(256)], np.int8)


def withdrawal_digest(subject: str) -> str:
    return _digest(subject.encode())


def _digest(text: bytes) -> str:
    return hashlib.sha256(b"biotrial withdrawal\0" + text).hexdigest()


def _weights(length: int) -> range:
    return range(1, 22 * length, 22)


class Trace(NamedTuple):
    """Enough to recognise a pseudonym, without holding it."""

    digest: str
    folded: str  # the digest in lower case
    length: int  # in bytes
    sieve: int  # a one-byte sum, which spares hashing nearly every other word
    # A short number or word such as 2 or NA is also a visit, a lane or a key, which name nobody.
    distinctive: bool

    @classmethod
    def of(cls, pseudonym: str) -> Self:
        text = pseudonym.encode()
        common = re.fullmatch(r"[\d.\-]{1,5}|[A-Za-z]{1,3}", pseudonym)
        return cls(
            _digest(text),
            _digest(text.lower()),
            len(text),
            sum(map(mul, text.lower(), _weights(len(text)))) % 256,
            not common,
        )


class Redactor:
    """`others` gives the pseudonyms that must stay, and `stand_in` what replaces a mention."""

    def __init__(
        self,
        traces: Iterable[Trace],
        stand_in: Callable[[str], str],
        others: Callable[[], Iterable[str]],
    ) -> None:
        self.traces = list(traces)
        self._stand_in, self._find_others = stand_in, others

    @classmethod
    def of_withdrawals(cls, database: Database, also_known: Collection[str] = ()) -> Self:
        def others() -> Iterator[str]:
            gone = {digest for (digest,) in database.execute("SELECT digest FROM withdrawals")}
            stored = (name for (name,) in database.execute("SELECT name FROM subjects"))
            return (name for name in (*stored, *also_known) if withdrawal_digest(name) not in gone)

        traces = database.execute(
            "SELECT digest, folded, length, sieve, distinctive FROM withdrawals"
        )
        # The same in every copy of a trial, and different for each person, so keys stay unique.
        return cls(
            map(Trace._make, traces), lambda x: f"withdrawn-{_digest(x.encode())[:8]}", others
        )

    def prose(self, texts: Sequence[str | None]) -> dict[int, str]:
        """The free texts that change, by their place."""
        return self._changes(texts, self.traces)

    def names(self, texts: Sequence[str | None] | pa.Array) -> dict[int, str]:
        """The same for keys, labels and levels, in which only a distinctive pseudonym counts."""
        return self._changes(texts, [trace for trace in self.traces if trace.distinctive])

    def factors(self, texts: Sequence[str | None]) -> dict[int, str]:
        """The same for JSON objects of levels."""
        if not self.traces:
            return {}
        objects = json.loads(f"[{','.join(text or '{}' for text in texts)}]")
        words = list({word for levels in objects for pair in levels.items() for word in pair})
        new = {words[place]: word for place, word in self.names(words).items()}
        return {
            place: factors_text({new.get(k, k): new.get(v, v) for k, v in levels.items()})
            for place, levels in enumerate(objects)
            if new and not new.keys().isdisjoint([*levels, *levels.values()])
        }

    def _changes(
        self, texts: Sequence[str | None] | pa.Array, traces: list[Trace]
    ) -> dict[int, str]:
        if not traces or not len(texts):
            return {}
        column = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.large_string())
        spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for place, start, end in _mentions(column, traces):
            spans[place].append((start, end))
        old = {place: column[place].as_py() for place in spans}
        new = {place: self._replaced(old[place].encode(), spans[place]) for place in spans}
        return {place: text for place, text in new.items() if text != old[place]}

    def _replaced(self, text: bytes, spans: list[tuple[int, int]]) -> str:
        parts, done = [], 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start < done or self._is_ordinary(text, start, end):
                continue
            if not self._is_another(text, start, end):
                parts += [text[done:start].decode(), self._stand_in(text[start:end].decode())]
                done = end
        return "".join([*parts, text[done:].decode()])

    def _is_ordinary(self, text: bytes, start: int, end: int) -> bool:
        """The word "a" is not subject A, and 0.7 is not subject 7."""
        word = Trace.of(text[start:end].decode())
        if not word.distinctive and word.digest not in self._digests:
            return True
        around = text[max(start - 2, 0) : start] + b"#" + text[end : end + 2]
        return text[start:end].isdigit() and bool(re.search(rb"\d\.#|#\.\d", around))

    @cached_property
    def _digests(self) -> set[str]:
        return {trace.digest for trace in self.traces}

    @cached_property
    def _others(self) -> dict[int, set[bytes]]:
        by_length: dict[int, set[bytes]] = defaultdict(set)
        for name in map(str.encode, self._find_others()):
            by_length[len(name)].add(name)
        return by_length

    def _is_another(self, text: bytes, start: int, end: int) -> bool:
        return any(
            text[at : at + length] in names
            for length, names in self._others.items()
            for at in range(max(end - length, 0), start + 1)
        )


def changed(texts: Sequence[Text], changes: dict[int, str]) -> list[Text | str]:
    return [changes.get(place, text) for place, text in enumerate(texts)]


def redacted(database: Database, texts: Sequence[Text]) -> list[Text | str]:
    """Free texts on their way into a trial, without the people who withdrew from it."""
    return changed(texts, Redactor.of_withdrawals(database).prose(texts))


def _mentions(column: pa.Array, traces: list[Trace]) -> Iterator[tuple[int, int, int]]:
    """The place of the text, and the bytes within it. Each distinct word is hashed once."""
    column = column.cast(pa.large_string())
    offsets = np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, column.offset * 8)
    data = bytes((column.buffers()[2] or b"")[offsets[0] : offsets[-1]]).lower()
    letters, offsets = np.frombuffer(data, np.uint8), offsets - offsets[0]
    wanted = {trace.folded for trace in traces}
    sieves = np.zeros(256, bool)
    sieves[[trace.sieve for trace in traces]] = True
    edges: dict[bool, Mask] = {}
    for length in {trace.length for trace in traces if trace.length <= len(data)}:
        if (loose := length >= UNMISTAKABLE) not in edges:
            edges[loose] = _edges(letters, offsets, loose)
        starts = np.flatnonzero(edges[loose][:-length] & edges[loose][length:])
        places = offsets.searchsorted(starts, "right") - 1
        within = starts + length <= offsets[places + 1]
        starts, places = starts[within], places[within]
        windows = np.lib.stride_tricks.sliding_window_view(letters, length)[starts]
        sums = windows @ np.array(_weights(length)).astype(np.uint8)  # which wraps at 256
        if not (likely := sieves[sums]).any():
            continue
        starts, places, windows = starts[likely], places[likely], windows[likely]
        words = pa.FixedSizeBinaryArray.from_buffers(
            pa.binary(length), len(starts), [None, pa.py_buffer(windows.ravel())]
        ).dictionary_encode()
        known = np.array([_digest(word) in wanted for word in words.dictionary.to_pylist()], bool)
        hits = known[words.indices.to_numpy()]
        for place, start in zip(
            places[hits].tolist(), (starts - offsets[places])[hits].tolist(), strict=True
        ):
            yield place, start, start + length


def _edges(letters: NDArray[np.uint8], offsets: Ints, loose: bool) -> Mask:
    """For each gap between bytes, and both ends: whether a word may start or end there."""
    kinds = _KINDS[letters]
    edges = np.ones(len(letters) + 1, bool)
    edges[1:-1] = (kinds[:-1] == 0) | (kinds[1:] == 0)
    if loose:
        edges[1:-1] |= kinds[:-1] != kinds[1:]
    edges[2:] |= letters[:-1] == ord("\\")  # after an escape such as \t
    edges[offsets] = True
    return edges
