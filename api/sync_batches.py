"""Works out what a hub lacks of a trial, a batch at a time, with the code that `analyze` uses."""

from collections.abc import Iterator, Sequence

import numpy as np

from biotrial.analysis.dataset.dataset import prepare
from biotrial.analysis.dataset.witnesses import degrees, is_entangled, together, witnesses
from biotrial.analysis.monitoring.hourly import hourly_sums
from biotrial.analysis.monitoring.sitetime import DAY, SiteClock
from biotrial.collector.truth.trials import joined
from biotrial.schema.records import Ints, Records, known
from biotrial.schema.store.changes import Changes, fingerprint, name_marks, scans_mark, setting_mark
from biotrial.schema.store.database import Database
from biotrial.schema.store.hub.parts import PART_ROWS, PARTS_IN_BLOCK, Batch, Judged, batch_of
from biotrial.schema.store.hub.sending import SyncProgress
from biotrial.schema.store.layout import BLOCK_ROWS
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.plans import current_plan, site_timezone
from biotrial.schema.store.scans import has_scans
from biotrial.schema.version import version
from biotrial.schema.vocabulary import Kind

BLOCKS_IN_BATCH = 6  # about 100,000 transactions: what a broken line can cost


class Backlog:
    """It brings `progress` up to date, but for the marks of the blocks that are still to go."""

    def __init__(self, database: Database, progress: SyncProgress, last_part: int) -> None:
        self.database, self.progress, self.changes = database, progress, Changes(database)
        self.plan, self.clock = current_plan(database), SiteClock.of(site_timezone(database))
        last = max([last_part // PARTS_IN_BLOCK, *self.changes.marks])
        self.marks = {str(n): self.changes.marks.get(n, "") for n in range(last + 1)}
        progress.names, same_names = name_marks(database, progress.names)
        setting = fingerprint(version(), setting_mark(database), scans_mark(database))
        if not same_names or setting != progress.setting:
            self._start_again()
        progress.setting = setting
        self._find_witnesses()
        entangled = is_entangled(progress.witnesses) or has_scans(database)
        if entangled != progress.entangled:
            self._start_again()
        progress.entangled = entangled
        self.whole: Records | None = None
        if entangled and (self._due() or has_scans(database)):
            self.whole = joined(database, load_records(database, keys=True))
        self.truth = self.whole.truth if self.whole else None

    def _start_again(self) -> None:
        """Every part is worked out anew. Those that come out the same are not sent."""
        self.progress.marks, self.progress.alerts_due = {}, 0

    def _due(self) -> list[tuple[int, ...]]:
        due = [int(n) for n, mark in self.marks.items() if self.progress.marks.get(n) != mark]
        return [tuple(due[at : at + BLOCKS_IN_BATCH]) for at in range(0, len(due), BLOCKS_IN_BATCH)]

    def _find_witnesses(self) -> None:
        earlier = self.progress.witnesses

        def search() -> None:
            due = self._due()
            changed = {block for blocks in due for block in blocks}
            kept = {
                fact: (degree, id_)
                for fact, (degree, id_) in earlier.items()
                if id_ // BLOCK_ROWS not in changed and str(id_ // BLOCK_ROWS) in self.marks
            }
            found = (witnesses(*self.changes.load(blocks), self.plan) for blocks in due)
            self.progress.witnesses = together([kept, *found])

        had_marks = bool(self.progress.marks)
        search()
        if had_marks and degrees(self.progress.witnesses) != degrees(earlier):
            self._start_again()
            search()

    def batches(self, site: str) -> Iterator[tuple[Batch, dict[str, str]]]:
        """Each with the marks that stand once it is sent."""
        due = self._due()
        if self.whole and due:
            # A join or a regrouping leaves no ids, so rows are taken by their places.
            count = max(len(self.marks) * BLOCK_ROWS, 2 * len(self.whole.transactions))
            yield self._batch(site, [*range(count // PART_ROWS + 1)], self.whole, None), self.marks
            return
        beside = [id_ for _, id_ in self.progress.witnesses.values()]
        for blocks in due:
            records, ids = self.changes.load(blocks, beside)
            numbers = [b * PARTS_IN_BLOCK + n for b in blocks for n in range(PARTS_IN_BLOCK)]
            part = np.where(np.isin(ids // BLOCK_ROWS, blocks), ids // PART_ROWS, numbers[-1] + 1)
            marks = {str(block): self.marks[str(block)] for block in blocks}
            yield self._batch(site, numbers, records, part), marks

    def _batch(
        self, site: str, numbers: Sequence[int], records: Records, part: Ints | None
    ) -> Batch:
        dataset = prepare(records, self.plan)
        stored, own = (
            np.arange(len(each.transactions)) // PART_ROWS if part is None else part
            for each in (records, dataset)
        )
        counted = dataset.presentations(*Kind) & dataset.shows_errors
        day, clocked = dataset.started.copy(), known(dataset.started)
        day[clocked] = self.clock.wall(day[clocked]) // DAY
        judged = Judged(
            records=dataset.records,
            part=own,
            mated=dataset.mated,
            outcome=dataset.outcome,
            started=dataset.started,
            day=day,
            seconds=dataset.seconds,
            counted=counted,
            acquired=dataset.acquired,
            counted_attempts=counted[dataset.runs.owner] & dataset.tell_acquisition,
            hours=hourly_sums(dataset, own, self.clock),
        )
        return batch_of(site, [*numbers], records, stored, judged)
