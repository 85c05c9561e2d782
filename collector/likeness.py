"""Keeps a file from being counted twice when its rows bring no keys of their own.

A sheet that has grown or been saved again has a new digest, and a mended row has new content.
Such a file takes the keys of its earlier import where that is sure, and is refused where not.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from biotrial.collector.keys import Hashes, Keyless, with_keys
from biotrial.collector.source import Source
from biotrial.schema.database import Database
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.records import Ints, Records

SAMPLE = 100  # rows from the start, and as many spread over the rest
TELLING_ROWS = 5  # equal scores that chance does not explain


class LooksRepeated(BiotrialError):
    def __init__(self, source: Source, likeness: str, earlier: int | None) -> None:
        super().__init__(
            f"{source.name} {likeness}. Nothing was stored. If it replaces that import, first run "
            f"`biotrial withdraw-import DB {earlier or 'NUMBER'}`. If its attempts are new ones, "
            "add --as-new."
        )


@dataclass(frozen=True)
class Series:
    """Rows that are keyed by their place."""

    name: str
    length: int
    sample: bytes


@dataclass
class Keyer:
    """Gives keys to the rows of one import that have none."""

    database: Database
    source: Source
    source_id: int
    sure: bool  # the source is known to be new, or known to continue `series`
    series: Series | None = None

    def __call__(self, records: Records) -> Records:
        keyless = Keyless.of(records)
        if keyless is None:
            return records
        if keyless.placed.any():
            hashes = keyless.content[keyless.placed]
            name = self.series.name if self.series else self._series_for(hashes, keyless)
            self.series = Series(name, len(hashes), hashes[_sampled(len(hashes))].tobytes())
        keyed = with_keys(records, self.series.name if self.series else "", keyless)
        if keyless.timed.any() and not self.sure:
            self._refuse_edits(keyed, keyless)
        return keyed

    def _series_for(self, hashes: Hashes, keyless: Keyless) -> str:
        if self.sure:
            return hashlib.sha256(f"{self.source.digest}{self.source_id}".encode()).hexdigest()
        doubt = None
        for number, name, digest, series in self._earlier():
            if digest == self.source.digest:
                return series.name
            places, sample = _sampled(series.length), np.frombuffer(series.sample, np.uint64)
            shared = places < len(hashes)
            in_place = hashes[places[shared]] == sample[shared]
            telling = keyless.measured and len(set(sample[shared])) >= max(
                TELLING_ROWS, 0.8 * shared.sum()
            )
            namesake = _stem(name) == _stem(self.source.file_name)
            if in_place.all() and (telling or namesake):
                return series.name
            if in_place.all() or (
                (telling or namesake) and np.isin(sample[shared], hashes).mean() >= 0.5
            ):
                likeness = f"has rows like those of import {number}, {quote(name)}"
                doubt = LooksRepeated(
                    self.source, f"{likeness}, and no times or keys to tell them apart", number
                )
        if doubt:
            raise doubt
        return self.source.digest

    def _earlier(self) -> Iterator[tuple[int, str, str, Series]]:
        for number, name, digest, *series in self.database.execute(
            "SELECT id, name, digest, series, series_length, series_sample FROM sources "
            "WHERE series IS NOT NULL AND withdrawn IS NULL ORDER BY digest <> ?, id DESC",
            (self.source.digest,),
        ).fetchall():
            yield number, name, digest, Series(*series)

    def _refuse_edits(self, keyed: Records, keyless: Keyless) -> None:
        """A stored row that the file lacks, with a new one in its place: same moment and person."""
        transactions, names = keyed.transactions, keyed.names
        assert transactions.key is not None
        for device in np.unique(transactions.device[keyless.timed]).tolist():
            rows = np.flatnonzero(keyless.timed & (transactions.device == device))
            keys = transactions.key.take(rows)
            first, last = pc.min_max(keys).as_py().values()
            stored = self.database.execute(
                "SELECT t.key, coalesce(s.name, ''), t.id FROM transactions t "
                "LEFT JOIN subjects s ON s.id = t.subject_id WHERE t.key BETWEEN ? AND ? "
                "AND t.device_id = (SELECT id FROM devices WHERE name = ?)",
                (first.split("-")[0], last.split("-")[0] + ".", names.devices[device]),
            ).fetchall()
            ours = keys.to_pylist() if stored else []
            same = set(ours).intersection(key for key, _, _ in stored)
            lacked = {(key.split("-")[0], who): at for key, who, at in stored if key not in same}
            for key, code in zip(ours if lacked else [], transactions.subject[rows], strict=False):
                who = names.subjects[code] if code >= 0 else ""
                if key not in same and (at := lacked.get((key.split("-")[0], who))):
                    self._refuse_edit(at)

    def _refuse_edit(self, transaction: int) -> None:
        found = self.database.execute(
            "SELECT s.id, s.name FROM attempts a JOIN sources s ON s.id = a.source_id "
            "WHERE a.transaction_id = ?",
            (transaction,),
        ).fetchone()
        if found:
            likeness = (
                f"has rows with the time, device and subject of rows in import {found[0]}, "
                f"{quote(found[1])}, but with other content"
            )
            raise LooksRepeated(self.source, likeness, found[0])


def _sampled(length: int) -> Ints:
    spread = np.linspace(0, length - 1, SAMPLE).astype(np.int64)
    return np.union1d(np.arange(min(length, SAMPLE)), spread)


def _stem(name: str) -> str:
    return name.casefold().removesuffix(".gz").rsplit(".", 1)[0]
