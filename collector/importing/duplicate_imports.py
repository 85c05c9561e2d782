"""Keeps a file from being counted twice when its rows bring no keys of their own.

A sheet that has grown or been saved again has a new digest, and a mended row has new content.
Such a file takes the keys of its earlier import where that is sure, and is refused where not.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.ingest.keyless import Keyless, KeyMaker
from biotrial.collector.ingest.source import Source
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.keys import Hashes
from biotrial.schema.records import Ints, Records, known
from biotrial.schema.store import provenance
from biotrial.schema.store.database import Database
from biotrial.schema.store.series import RowSeries, imported_series, row_hashes, sampled_places

TELLING_ROWS = 5  # equal scores that chance does not explain


class LooksRepeated(BiotrialError):
    def __init__(self, source: Source, likeness: str, earlier: int) -> None:
        super().__init__(
            f"{source.name} {likeness}. Nothing was stored. If it replaces that import, first run "
            f"`biotrial withdraw-import DB {earlier}`. If its attempts are new ones, "
            "add --as-new."
        )


@dataclass
class Keyer:
    """Gives keys to the rows of one import that have none. Call `finish` after the last batch."""

    database: Database
    source: Source
    source_id: int
    sure: bool  # the source is known to be new, or known to continue a series
    keys: KeyMaker = field(default_factory=lambda: KeyMaker(""))
    _placed: list[Hashes] = field(default_factory=list)
    _measured: bool = False
    _recognised: bool = False

    def __call__(self, records: Records) -> Records:
        keyless = Keyless.of(records)
        if keyless is None:
            return records
        if keyless.placed.any():
            self._placed.append(row_hashes(records, keyless.attempts)[keyless.placed])
            # Two trials would not share measurements by chance.
            first = keyless.attempts
            self._measured |= bool(known(first.score).any() or known(first.duration).any())
            self.keys.series = self.keys.series or self._series_for(self._placed[0])
        return self.keys.given_to(keyless)

    def finish(self) -> RowSeries | None:
        """The series of the rows that were keyed by place, if they are like no other's."""
        if not self._placed:
            return None
        hashes = np.concatenate(self._placed)
        for number, name, _, series in () if self.sure or self._recognised else self._earlier():
            sample, in_place = _compared(series, hashes)
            if in_place or (self._telling(name, sample) and _share(sample, hashes.ravel()) >= 0.5):
                likeness = f"has rows like those of import {number}, {quote(name)}"
                raise LooksRepeated(
                    self.source, f"{likeness}, and no times or keys to tell them apart", number
                )
        return RowSeries(
            self.keys.series, len(hashes), hashes[sampled_places(len(hashes)), 0].tobytes()
        )

    def _series_for(self, hashes: Hashes) -> str:
        """That of an earlier import, if its rows surely open this file too."""
        for _, name, digest, series in () if self.sure else self._earlier():
            sample, in_place = _compared(series, hashes)
            if digest == self.source.digest or (in_place and self._telling(name, sample)):
                self._recognised = True
                return series.name
        if self.source.as_new:
            return hashlib.sha256(f"{self.source.digest}{self.source_id}".encode()).hexdigest()
        return self.source.digest

    def _telling(self, name: str, sample: Hashes) -> bool:
        """Whether it would be more than chance for these rows of that file to be here too."""
        varied = len(np.unique(sample)) >= max(TELLING_ROWS, 0.8 * len(sample))
        return (self._measured and varied) or _stem(name) == _stem(self.source.file_name)

    def _earlier(self) -> list[tuple[int, str, str, RowSeries]]:
        """Any of the same bytes come first."""
        return sorted(imported_series(self.database), key=lambda one: one[2] != self.source.digest)

    def refuse_edits(self, lookalikes: Sequence[Ints]) -> None:
        """A stored row that the file lacks, with a new one in its place: same moment and person."""
        for ids in () if self.sure else lookalikes:
            lacked = ids[~provenance.held_by(self.database, self.source_id, ids)]
            found = self.database.execute(
                "SELECT s.id, s.name FROM attempts a JOIN sources s ON s.id = a.source_id "
                "WHERE a.id IN (SELECT value FROM json_each(?))",
                (str(lacked.tolist()),),
            ).fetchone()
            if found:
                likeness = (
                    f"has rows with the time, device and subject of rows in import {found[0]}, "
                    f"{quote(found[1])}, but with other content"
                )
                raise LooksRepeated(self.source, likeness, found[0])


def _compared(series: RowSeries, hashes: Hashes) -> tuple[Hashes, bool]:
    """The series' sample as far as `hashes` reach, and whether they hold it in the same places."""
    places = sampled_places(series.length)
    shared = places < len(hashes)
    sample = np.frombuffer(series.sample, np.uint64)[shared]
    return sample, bool((hashes[places[shared]] == sample[:, None]).any(axis=1).all())


def _share(sample: Hashes, hashes: Hashes) -> float:
    found = pc.is_in(pa.array(hashes), pa.array(sample))  # far quicker than the other way round
    return float(np.isin(sample, hashes[np.asarray(found)]).mean())


def _stem(name: str) -> str:
    return name.casefold().removesuffix(".gz").rsplit(".", 1)[0]
