"""Keeps a file from being counted twice when its rows bring no keys of their own.

A sheet that has grown or been saved again has a new digest, and a mended row has new content.
Such a file takes the keys of its earlier import where that is sure, and is refused where not.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.ingest.keyless import Keyless, KeyMaker, placed_keys
from biotrial.collector.ingest.source import Source
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.keys import Hashes, column_hashes, mix
from biotrial.schema.records import Attempts, Ints, Records, known
from biotrial.schema.store import provenance
from biotrial.schema.store.database import Database

SAMPLE = 100  # rows from the start, and as many spread over the rest
TELLING_ROWS = 5  # equal scores that chance does not explain
# Stored samples depend on these.
_OF_TRANSACTION = ("device", "kind", "subject", "claimed", "mated", "attack", "outcome")
_OF_ATTEMPT = ("ended", "duration", "acquisition", "quality", "score", "decision", "factors")
_OF_PEOPLE = ("subject", "claimed", "factors")


class LooksRepeated(BiotrialError):
    def __init__(self, source: Source, likeness: str, earlier: int) -> None:
        super().__init__(
            f"{source.name} {likeness}. Nothing was stored. If it replaces that import, first run "
            f"`biotrial withdraw-import DB {earlier}`. If its attempts are new ones, "
            "add --as-new."
        )


@dataclass(frozen=True)
class RowSeries:
    """Rows that are keyed by their place."""

    name: str
    length: int
    sample: bytes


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
            self._placed.append(_row_hashes(records, keyless.attempts)[keyless.placed])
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
        return RowSeries(self.keys.series, len(hashes), hashes[_sampled(len(hashes)), 0].tobytes())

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

    def _earlier(self) -> Iterator[tuple[int, str, str, RowSeries]]:
        for number, name, digest, *series in self.database.execute(
            "SELECT id, name, digest, series, series_length, series_sample FROM sources "
            "WHERE series IS NOT NULL AND withdrawn IS NULL ORDER BY digest <> ?, id DESC",
            (self.source.digest,),
        ).fetchall():
            yield number, name, digest, RowSeries(*series)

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


def forget_people(database: Database, records: Records) -> None:
    """Take the people of these transactions, as logged, out of the samples of their series."""
    query = "SELECT id, series, series_length, series_sample FROM sources WHERE series NOT NULL"
    if not len(records.transactions) or not (imports := database.execute(query).fetchall()):
        return
    sampled = [placed_keys(name, pa.array(_sampled(length) + 1)) for _, name, length, _ in imports]
    rows = pc.index_in(pa.concat_arrays(sampled), records.transactions.key).fill_null(-1).to_numpy()
    nameless = _row_hashes(records, records.first_attempts())[:, 1]
    each = np.split(rows, np.cumsum([len(keys) for keys in sampled])[:-1])
    for (id_, *_, sample), own in zip(imports, each, strict=True):
        new = np.where(own < 0, np.frombuffer(sample, np.uint64), nameless[own])
        database.execute("UPDATE sources SET series_sample = ? WHERE id = ?", (new.tobytes(), id_))


def _row_hashes(records: Records, first: Attempts) -> Hashes:
    """Two for each transaction: of its content, and of that without its people."""
    hashes = mix(np.zeros((len(first), 2), np.uint64))
    for columns, wanted in ((records.transactions, _OF_TRANSACTION), (first, _OF_ATTEMPT)):
        for name in wanted:
            names = getattr(records.names, columns.coded().get(name, ""), ())
            own = column_hashes(name, getattr(columns, name), names)
            hashes[:, : 1 if name in _OF_PEOPLE else 2] += own[:, None]
    return hashes


def _compared(series: RowSeries, hashes: Hashes) -> tuple[Hashes, bool]:
    """The series' sample as far as `hashes` reach, and whether they hold it in the same places."""
    places = _sampled(series.length)
    shared = places < len(hashes)
    sample = np.frombuffer(series.sample, np.uint64)[shared]
    return sample, bool((hashes[places[shared]] == sample[:, None]).any(axis=1).all())


def _share(sample: Hashes, hashes: Hashes) -> float:
    found = pc.is_in(pa.array(hashes), pa.array(sample))  # far quicker than the other way round
    return float(np.isin(sample, hashes[np.asarray(found)]).mean())


def _sampled(length: int) -> Ints:
    spread = np.linspace(0, length - 1, SAMPLE).astype(np.int64)
    return np.union1d(np.arange(min(length, SAMPLE)), spread)


def _stem(name: str) -> str:
    return name.casefold().removesuffix(".gz").rsplit(".", 1)[0]
