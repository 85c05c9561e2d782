"""Keeps a file from being counted twice when its rows bring no keys of their own.

A sheet that has grown or been saved again has a new digest, and a mended row has new content.
Such a file takes the keys of its earlier import where that is sure, and is refused where not.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.importing.remapped import read_otherwise
from biotrial.collector.ingest.keyless import Keyless, KeyMaker
from biotrial.collector.ingest.series_index import Likeness, SeriesIndex
from biotrial.collector.ingest.source import Source
from biotrial.schema import keys
from biotrial.schema.advice import Advice, Command, Option
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.headers import is_export
from biotrial.schema.keys import Hashes
from biotrial.schema.records import Ints, Mask, Records, known
from biotrial.schema.store import lookup, provenance
from biotrial.schema.store.database import Database
from biotrial.schema.store.imports import ImportedFile, first_of_any
from biotrial.schema.store.series import (
    RowSeries,
    deleted_length,
    row_hashes,
    sampled_places,
)

AS_NEW = Option("as_new", True)
TELLING_ROWS = 5  # equal scores that chance does not explain


class LooksRepeated(BiotrialError):
    def __init__(self, source: Source, likeness: str, earlier: int) -> None:
        withdraw = Command("withdraw-import", f"DB {earlier}")
        super().__init__(
            f"{source.name} {likeness}. Nothing was stored.",
            Advice(" If it replaces that import, first run ", withdraw, "."),
            Advice(" If its attempts are new ones, add ", AS_NEW, "."),
        )


@dataclass
class Keyer:
    """Gives keys to the rows of one import that have none. Call `finish` after the last batch."""

    database: Database
    source: Source
    source_id: int
    earlier: SeriesIndex
    sure: bool  # the source is known to be new, or known to continue a series
    placed: bytearray  # the `row_hashes` of the rows that were keyed by place so far
    keys: KeyMaker = field(default_factory=lambda: KeyMaker(""))
    deleted: int = 0  # attempts that were kept out; see `without_deleted`
    _measured: bool = False
    _recognised: int = 0  # the import whose series it continues
    _remapped: int | None = None  # an import that holds its rows, read in another way
    _batch: Records = field(init=False)  # the latest, with its keys

    def __call__(self, records: Records) -> Records:
        keyless = Keyless.of(records)
        if keyless and keyless.placed.any():
            hashes = row_hashes(records, keyless.attempts)[keyless.placed]
            self.placed += hashes.tobytes()
            # Two trials would not share measurements by chance.
            first = keyless.attempts
            self._measured |= bool(known(first.score).any() or known(first.duration).any())
            self.keys.series = self.keys.series or self._series_for(hashes)
        self._batch = self.keys.given_to(keyless) if keyless else records
        if keyless and keyless.timed.any() and not (self.sure or self._remapped):
            self._remapped = read_otherwise(
                self.database, self._batch, keyless.timed, self.source_id
            )
        return self._batch

    def go_on_with(self, series: str) -> None:
        """Its rows follow those in `placed`."""
        self.keys, self.sure = KeyMaker(series, len(self.placed) // 16), True

    def without_deleted(self, horizon: int, twin: ImportedFile | None) -> Callable[[Ints], Mask]:
        """Picks each batch's lines, but for those that retention has deleted by the time of their
        import. `twin` is an import of the same bytes. Rows with a time are left to the writer."""

        def wanted(_: Ints) -> Mask:
            records, series = self._batch, self.keys.series
            given = records.transactions.key
            gone = ~known(keys.clock_moments(records))
            if not (twin and twin.imported < horizon):
                length = self._recognised and deleted_length(self.database, series, horizon)
                first, last = keys.placed(series, pa.array([1, length]))
                gone &= np.asarray(pc.and_(pc.less_equal(first, given), pc.less_equal(given, last)))
            if gone.any():
                gone &= ~known(lookup.stored_ids(self.database, records, given))
            if gone.any() and not (twin or self._measured):  # their names went with them
                likeness = (
                    f"begins with the same rows as import {self._recognised}, which retention has "
                    "since deleted"
                )
                raise LooksRepeated(self.source, likeness, self._recognised)
            attempts: Mask = gone[records.attempts.transaction]
            self.deleted += int(attempts.sum())
            return ~attempts

        return wanted

    def finish(self) -> RowSeries | None:
        """The series of the rows that were keyed by place, if they are like no other's."""
        if not self.placed:
            return None
        hashes = np.frombuffer(self.placed, np.uint64).reshape(-1, 2)
        for like in () if self.sure or self._recognised else self._likenesses(hashes):
            if like.in_place or self._telling(like):
                likeness = f"has rows like those of import {like.number}, {quote(like.file)}"
                raise LooksRepeated(
                    self.source, f"{likeness}, and no times or keys to tell them apart", like.number
                )
        # A sample must not bring back what is known of deleted rows' people.
        own = hashes[sampled_places(len(hashes)), 1 if self.deleted else 0]
        return RowSeries(self.keys.series, len(hashes), own.tobytes())

    def _series_for(self, hashes: Hashes) -> str:
        """That of an earlier import, if its rows surely open this file too."""
        for like in () if self.sure else self._likenesses(hashes):
            if like.same_bytes or (like.in_place and self._telling(like)):
                self._recognised = like.number
                return like.series
        if self.source.as_new:
            return hashlib.sha256(f"{self.source.digest}{self.source_id}".encode()).hexdigest()
        return self.source.digest

    def _telling(self, like: Likeness) -> bool:
        """Whether it would be more than chance for these rows of that file to be here too."""
        if _stem(like.file) == self._stem:
            return True
        enough = max(TELLING_ROWS, 0.8 * len(like.sample))
        return self._measured and len({*like.sample.tolist()}) >= enough

    @cached_property
    def _stem(self) -> str:
        return _stem(self.source.file_name)

    def _likenesses(self, hashes: Hashes) -> Iterator[Likeness]:
        return self.earlier.like(hashes, self.source.digest)

    def refuse_edits(self, lookalikes: Sequence[Ints]) -> None:
        """A stored row that the file lacks, with a new one in its place: same moment and person."""
        for ids in () if self.sure else lookalikes:
            lacked = ids[~provenance.held_by(self.database, self.source_id, ids)]
            if found := first_of_any(self.database, lacked):
                likeness = (
                    f"has rows with the time, device and subject of rows in import {found.number}, "
                    f"{quote(found.name)}, but with other content"
                )
                raise LooksRepeated(self.source, likeness, found.number)

    def refuse_remapped(self) -> None:
        """The same events in another export, now that its devices or its people are read."""
        if number := self._remapped:
            likeness = (
                f"has rows at the same times as those of import {number}, but only one of the "
                "two names their devices or people, so they would count twice"
            )
            raise LooksRepeated(self.source, likeness, number)

    def refuse_presumed(self, presumed: Sequence[Ints]) -> None:
        """Another laptop's file may have the same numbers and results, for other people."""
        if self.keys.series or is_export(self.source.headers):
            return  # its series or its being an export has shown what it is
        for ids in filter(len, presumed):
            found = first_of_any(self.database, ids)
            if found and _stem(found.log) != self._stem:
                raise BiotrialError(
                    f"{self.source.name} has transactions with the names and results of some in "
                    f"import {found.number}, {quote(found.name)}. They have no time or score, and "
                    "retention has removed their people, so they cannot be told apart. Nothing "
                    "was stored. If they are the same, give the file that import's name.",
                    Advice(" If they are new, add ", Option("keys_per_file", True), "."),
                )


def _stem(name: str) -> str:
    return name.casefold().removesuffix(".gz").rsplit(".", 1)[0]
