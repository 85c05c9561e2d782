"""Compares a file's rows with the samples of all earlier series at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.schema.keys import Hashes
from biotrial.schema.records import Ints
from biotrial.schema.store.database import Database
from biotrial.schema.store.series import ImportedSeries, imported_series, sampled_places


class Likeness(NamedTuple):
    """An earlier import whose rows a file may hold."""

    number: int
    file: str
    series: str
    sample: Hashes  # as far as the file reaches
    in_place: bool  # the file holds all of that sample in the same places
    same_bytes: bool


class SeriesIndex:
    """Serves one write, within which series are only added."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._imports: list[ImportedSeries] = []
        self._by_digest: dict[str, list[int]] = {}
        # All the samples end to end: each hash, its place in its series, and where each starts.
        self._hashes: Hashes = np.empty(0, np.uint64)
        self._places: Ints = np.empty(0, np.int64)
        self._starts: Ints = np.zeros(1, np.int64)

    def like(self, hashes: Hashes, digest: str) -> Iterator[Likeness]:
        """The imports of the same bytes, then those of whose sample the rows hold half or more.

        The latest of each come first. `hashes` are from `row_hashes`.
        """
        self._catch_up()
        if not self._imports:
            return
        own = hashes.ravel()
        if len(own) > len(self._hashes):  # Arrow is quick only if the smaller side is the set
            own = own[np.asarray(pc.is_in(pa.array(own), pa.array(self._hashes)))]
        reached = self._places < len(hashes)
        held = np.flatnonzero(np.asarray(pc.is_in(pa.array(self._hashes), pa.array(own))) & reached)
        placed = (hashes[self._places[held]] == self._hashes[held, None]).any(axis=1)
        sizes = np.add.reduceat(reached, self._starts[:-1], dtype=np.int32)
        anywhere, in_place = (np.diff(at.searchsorted(self._starts)) for at in (held, held[placed]))
        same = self._by_digest.get(digest, [])
        alike = np.flatnonzero(2 * anywhere >= sizes).tolist()
        for row in dict.fromkeys([*reversed(same), *reversed(alike)]):
            number, file, its_digest, series = self._imports[row]
            sample = np.frombuffer(series.sample, np.uint64, sizes[row])
            whole = bool(in_place[row] == sizes[row])
            yield Likeness(number, file, series.name, sample, whole, its_digest == digest)

    def _catch_up(self) -> None:
        last = self._imports[-1].number if self._imports else 0
        if not (new := imported_series(self._database, after=last)):
            return
        for row, each in enumerate(new, len(self._imports)):
            self._by_digest.setdefault(each.digest, []).append(row)
        self._imports += new
        samples = [np.frombuffer(each.series.sample, np.uint64) for each in new]
        places = {length: sampled_places(length) for length in {e.series.length for e in new}}
        self._hashes = np.concatenate([self._hashes, *samples])
        self._places = np.concatenate([self._places, *(places[e.series.length] for e in new)])
        self._starts = np.append(self._starts, self._starts[-1] + np.cumsum([*map(len, samples)]))
