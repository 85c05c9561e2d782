"""Takes a source from validation on to the writer."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from biotrial.collector.source import Source
from biotrial.collector.validation.intake import Intake
from biotrial.collector.validation.keys import Keys, number_after_stored
from biotrial.collector.writer import Stored, Writer
from biotrial.schema.records import Ints, Mask, Records

T = TypeVar("T")


class Ingestion:
    """One source on its way into a trial."""

    def __init__(self, source: Source, *, skip_bad: bool = False) -> None:
        self.source = source
        self.intake = Intake(source, skip_bad=skip_bad)
        self.wanted: Callable[[Ints], Mask] | None = None  # picks the lines that may be new
        self.attempt_ids: list[Ints] = []  # of each write that repeated some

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
        name, stored = self.source.name, Stored()
        keyer = keyer or Keys(self.source.digest)
        batches = self.intake.batches()
        written_ids = []
        for assembled in batches if source_id is None else _read_ahead(batches):
            records = keyer(number_after_stored(writer, assembled, name, live=live))
            lines = assembled.lines
            if self.wanted:
                owner = records.attempts.transaction
                kept = np.flatnonzero(np.isin(owner, owner[self.wanted(lines)]))
                records, lines = records.take_attempts(kept)[0], lines[kept]
            written = writer.write(records, source=name, lines=lines, source_id=source_id)
            written_ids.append(writer.attempt_ids)
            if written.repeated:
                self.attempt_ids.append(writer.attempt_ids)
            stored += written + Stored(repeated=assembled.repeated)
        for ids in written_ids if self.intake.closed_gaps else ():
            writer.close_gaps(ids, self.intake.closed_gaps)
        return stored + Stored(skipped=len(self.intake.skipped))


def _read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Prepare the next item on a second core while SQLite stores this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
