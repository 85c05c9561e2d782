"""Takes a source from validation on to the writer."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from biotrial.collector.ingest.keyless import KeyMaker, number_after_stored
from biotrial.collector.ingest.source import Source
from biotrial.collector.ingest.validation import Validation
from biotrial.collector.ingest.writer import Stored, Writer, Written
from biotrial.schema.records import Ints, Mask, Records, known
from biotrial.schema.store import provenance

T = TypeVar("T")


class Ingestion:
    """One source on its way into a trial."""

    def __init__(self, source: Source, *, skip_bad: bool = False) -> None:
        self.source = source
        self.intake = Validation(source, skip_bad=skip_bad)
        self.wanted: Callable[[Ints], Mask] | None = (
            None  # picks the lines that were not read before
        )
        self.new_lines: list[Ints] = []  # of the attempts added, if it is no import
        self.lookalikes: list[Ints] = []  # see `Recognised`

    def store(
        self,
        writer: Writer,
        *,
        source_id: int | None = None,
        live: bool = False,
        keyer: Callable[[Records], Records] | None = None,
    ) -> Stored:
        """Write the source. If this raises, the caller's transaction must roll back.

        `live` says that no row can be a repeat unless its number or time shows it.
        """
        name, stored, database = self.source.name, Stored(), writer.database
        keyer = keyer or KeyMaker(self.source.digest)
        batches = self.intake.batches()
        own: list[Ints] = []  # the ids of its attempts so far

        def is_own(attempt_ids: Ints) -> Mask:
            found = np.isin(attempt_ids, np.concatenate([attempt_ids[:0], *own]))
            if self.wanted and source_id:
                found |= provenance.held_by(database, source_id, attempt_ids)
            return found

        for assembled in batches if source_id is None else _read_ahead(batches):
            records = keyer(number_after_stored(database, assembled, name, live=live))
            lines = assembled.lines
            if self.wanted:
                owner = records.attempts.transaction
                kept = np.flatnonzero(np.isin(owner, owner[self.wanted(lines)]))
                records, lines = records.take_attempts(kept)[0], lines[kept]
            written = writer.write(records, lines=lines, source_id=source_id, is_own=is_own)
            written.refuse_conflicts(name)
            writer.credit(written, source_id or provenance.HERE)
            self._note(written, lines, source_id)
            own.append(written.attempt_ids[known(written.attempt_ids)])
            stored += written.stored + Stored(repeated=assembled.repeated)
        for ids in own if self.intake.closed_gaps else ():
            writer.close_gaps(ids, self.intake.closed_gaps)
        return stored + Stored(skipped=len(self.intake.skipped))

    def _note(self, written: Written, lines: Ints, source_id: int | None) -> None:
        if source_id is None:
            self.new_lines.append(lines[written.attempt_ids > written.newest])
        elif len(written.lookalikes):
            self.lookalikes.append(written.lookalikes)


def _read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Prepare the next item on a second core while SQLite stores this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
