"""What a file can tell, as far as its columns and rows show. Readers mark what only they know."""

from dataclasses import dataclass, replace

import numpy as np

from biotrial.collector.ingest.source import Source
from biotrial.schema.headers import is_export
from biotrial.schema.records import Mask, Records
from biotrial.schema.vocabulary import Acquisition, Caveat, Kind

LIVE = ("objects", "simulated")  # whoever logs as it happens can say all there is to say


@dataclass
class SourceFacts:
    """Marks one source's transactions with what it cannot tell, a batch at a time."""

    source: Source
    gaps: Caveat = Caveat.NO_ACQUISITIONS | Caveat.UNGROUPED  # that no row has ruled out so far
    _marked: Caveat = Caveat(0)

    @property
    def closed(self) -> Caveat:
        """The gaps that earlier batches were marked with, and that a later one ruled out."""
        return self._marked & ~self.gaps

    def mark(self, records: Records) -> Records:
        if self.source.format in LIVE or not self.gaps or not len(records.attempts):
            return records
        transactions, headers = records.transactions, self.source.headers
        # In a `result` column, an enrolment passes or fails by its acquisition, which says
        # nothing of whether the log could show one that failed in a verification.
        own_word = (transactions.kind == Kind.ENROL.value) & ("result" in headers)
        if self._shows_acquisition(records, own_word):
            self.gaps &= ~Caveat.NO_ACQUISITIONS
        keys = transactions.key
        if "attempt" in headers or (keys is not None and keys.null_count < len(keys)):
            self.gaps &= ~Caveat.UNGROUPED
        self._marked |= self.gaps
        gaps = np.where(own_word, *map(np.int16, (self.gaps & Caveat.UNGROUPED, self.gaps)))
        marked = replace(transactions, caveats=transactions.caveats | gaps)
        return replace(records, transactions=marked)

    def _shows_acquisition(self, records: Records, own_word: Mask) -> bool:
        attempts, headers = records.attempts, self.source.headers
        failed = attempts.acquisition == Acquisition.FAILED.value
        if not own_word[attempts.transaction[failed]].all():
            return True
        if is_export(headers):  # which has the column if it can tell
            return "acquisition" in headers
        # A score file has no such column: its reader makes one from the scores.
        bare = (records.transactions.caveats & Caveat.COMPARISONS.value).all()
        return not bare and ("acquisition" in headers or "fta" in headers)
