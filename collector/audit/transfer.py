"""Moves one trial's attempts into another, with where they came from and what was said of them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from biotrial.collector.audit import merge_metadata, namesakes
from biotrial.collector.ingest.writer import Stored, Writer, Written
from biotrial.collector.privacy import erasure_filter, retention, tombstones
from biotrial.collector.privacy.redaction import withdrawn_among
from biotrial.collector.privacy.tally import count_erased
from biotrial.schema.errors import Problem
from biotrial.schema.records import Ints, Mask, Records, known
from biotrial.schema.store import corrections, lookup, provenance, withdrawals
from biotrial.schema.store.database import Database, Undone
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.provenance import HERE, Origin
from biotrial.schema.vocabulary import UNKNOWN

# What to do with a transaction whose name the target holds with other content. "both" takes the
# two trials to have numbered their transactions apart, and "rename" only that one to be another.
Settling = Literal["refuse", "keep", "both", "rename"]


class Transfer:
    """`imports` gives the target's id for each of the source's imports, or None if withdrawn."""

    def __init__(
        self, target: Database, source: Database, imports: Mapping[int, int | None]
    ) -> None:
        self.target, self.source = target, source
        self.records, self.ids = load_with_ids(source, "original")
        self.places = np.full(len(self.ids), UNKNOWN, np.int32)  # their ids in the target
        self.stored = Stored()
        self.stand_ins: dict[str, str] = {}
        self.erases = False  # whether it showed that records in the target are an erased person's
        own = target.trial_uid()
        self._held: dict[Origin, Ints] = {}  # rows of attempts, by origin as the target knows it
        self._first = np.zeros(len(self.records.attempts), np.int32)  # 0 for one that nothing holds
        for origin, rows in sorted(provenance.origins(source)[1].items(), key=_by_precedence):
            here = imports[origin] if isinstance(origin, int) else HERE if origin == own else origin
            if here is not None:
                self._held[here] = rows
                self._first[rows] = here if isinstance(here, int) else UNKNOWN
        self._wanted = self._first != 0
        self._withdrawn = ~self._wanted

    def credit_what_is_stored(self) -> None:
        """Note only that its imports hold the attempts which the target has already."""
        rows, written = self._find(self._wanted)
        self._credit(rows, written)

    def store_attempts(self, settling: Settling) -> list[Problem]:
        """Returns the conflicts. If it was to refuse them, nothing is stored."""
        self._leave_out_the_erased()
        self._leave_out_the_expired()
        self.records, doubtful = namesakes.under_stored_names(
            self.target, self.source, self.records
        )
        doubtful[self._transactions(np.flatnonzero(~self._wanted))] = False
        doubtful &= settling != "rename"  # an inbox has compared them already
        rows, written = self._write(self._wanted, keep=not doubtful.any())
        doubtful[self._rows(rows, written)] = False
        problems = [*written.conflicts.values(), *namesakes.problems(self.records, doubtful)]
        if problems:
            if settling == "refuse":
                return problems
            clashing = doubtful
            clashing[self._rows(rows, written)] = True
            if settling == "keep":
                self._wanted &= ~clashing[self.records.attempts.transaction]
            else:
                self.records = self._renamed(clashing, rows, written, settling)
            rows, written = self._write(self._wanted)
            written.refuse_conflicts(str(self.source.path))
        self._credit(rows, written)
        self.places[self._transactions(rows)] = written.transaction_ids
        self.stored += written.stored
        self.stand_ins = written.stand_ins
        return problems

    def find_what_came_again(self) -> None:
        """Corrected transactions of a withdrawn import, which the target has from another."""
        annotated = np.isin(self.ids, corrections.annotated(self.source)) & ~known(self.places)
        if (lost := self._withdrawn & annotated[self.records.attempts.transaction]).any():
            rows, written = self._find(lost)
            ids = np.full(len(self.ids), UNKNOWN, np.int32)
            ids[self._transactions(rows)] = written.transaction_ids
            found = self._transactions(rows[known(written.attempt_ids)])
            self.places[found] = ids[found]

    def find_the_rest(self) -> None:
        """Take the transactions that were not written for those of the same keys."""
        found = lookup.stored_ids(self.target, self.records, self.records.keys)
        self.places = np.where(known(self.places), self.places, found)

    @property
    def annotated(self) -> dict[int, int]:
        """The target's id for each of the source's transactions that has corrections or notes."""
        rows = np.isin(self.ids, corrections.annotated(self.source)) & known(self.places)
        return dict(zip(self.ids[rows].tolist(), self.places[rows].tolist(), strict=True))

    def carry_annotations(self) -> tuple[int, int]:
        """Returns how many corrections and how many diary entries were new."""
        places = self.annotated
        changes, entries = (
            merge_metadata.copy(self.target, self.source, table, "uid", transactions=places)
            for table in ("corrections", "diary")
        )
        return changes, entries

    def _transactions(self, attempt_rows: Ints) -> Ints:
        owners = self.records.attempts.transaction[attempt_rows]
        return owners[np.flatnonzero(np.diff(owners, prepend=UNKNOWN))]

    def _rows(self, attempt_rows: Ints, written: Written) -> Ints:
        """Of the transactions that clashed."""
        return self._transactions(attempt_rows)[list(written.conflicts)]

    def _find(self, wanted: Mask) -> tuple[Ints, Written]:
        """As `_write`, but nothing is stored, and only attempts that the target has get an id."""
        rows, written = self._write(wanted, keep=False)
        clashing = np.isin(self.records.attempts.transaction[rows], self._rows(rows, written))
        written.attempt_ids[clashing | (written.attempt_ids > written.newest)] = UNKNOWN
        return rows, written

    def _write(self, wanted: Mask, *, keep: bool = True) -> tuple[Ints, Written]:
        """The rows of the attempts given, and the result. With conflicts, nothing is kept."""
        rows = np.flatnonzero(wanted)
        records = self.records if wanted.all() else self.records.take_attempts(rows)[0]
        with suppress(Undone), self.target.writing():
            writer = Writer(self.target, as_logged=True)
            written = writer.write(records, source_id=self._first[rows] if keep else None)
            if written.conflicts or not keep:
                raise Undone
        return rows, written

    def _credit(self, rows: Ints, written: Written) -> None:
        ids = np.full(len(self._wanted), UNKNOWN, np.int32)
        ids[rows] = written.attempt_ids
        owners, other_ids = self._transactions(rows)[written.other_forms[0]], written.other_forms[1]
        for origin, held in self._held.items():
            own = ids[held]
            if isinstance(origin, int):  # the first import of a new attempt is on its row
                own = own[(own <= written.newest) | (self._first[held] != origin)]
            others = other_ids[np.isin(owners, self.records.attempts.transaction[held])]
            if len(own := np.concatenate([own[known(own)], others])):
                provenance.record(self.target, origin, own, written.newest)

    def _renamed(self, clashing: Mask, rows: Ints, written: Written, settling: Settling) -> Records:
        if settling == "both":
            met = np.full(len(self.ids), UNKNOWN, np.int32)
            met[self._transactions(rows)] = written.transaction_ids
            clashing = namesakes.numbered_apart(
                self.target, self.source, self.records, met, clashing
            )
        return namesakes.renamed(self.target, self.source, self.records, clashing)

    def _leave_out_the_erased(self) -> None:
        """Amendments decide whose a transaction is, and the writer sees it only as logged."""
        target, logged = self.target, self.records
        if not withdrawals.anyone_withdrew(target):
            return
        marked, gone = erasure_filter.withdrawn_in(
            target, erasure_filter.redacted_names(target, logged), origin=self.source
        )
        amended = load_with_ids(self.source, "amended")[0]
        people = {logged.names.subjects[code] for code in gone}
        still = [code for code, name in enumerate(amended.names.subjects) if name in people]
        still += withdrawn_among(target, amended.names.subjects)
        theirs = tombstones.belonging_to(amended, still) | marked
        self.erases = tombstones.erect(target, logged, gone, theirs, self.source) > 0
        held = np.bincount(logged.attempts.transaction, self._wanted) > 0
        count_erased(target, logged, theirs & held)
        self.stored += Stored(withdrawn=self._leave_out(theirs))
        t, listed = logged.transactions, logged.candidates
        subject, claimed, candidate = (
            np.where(np.isin(role, gone), np.int32(UNKNOWN), role)
            for role in (t.subject, t.claimed, listed.subject)
        )
        self.records = replace(
            logged,
            transactions=replace(t, subject=subject, claimed=claimed),
            candidates=replace(listed, subject=candidate),
        )

    def _leave_out_the_expired(self) -> None:
        """They are dated as retention dates them: as amended, or else by their import."""
        self.records, old = erasure_filter.expired(
            self.target,
            self.records,
            lambda: retention.dates(self.source, *load_with_ids(self.source, "amended")),
        )
        self.stored += Stored(expired=self._leave_out(old))

    def _leave_out(self, transactions: Mask) -> int:
        going = self._wanted & transactions[self.records.attempts.transaction]
        self._wanted &= ~going
        return int(going.sum())


def _by_precedence(held: tuple[Origin, Ints]) -> tuple[bool, int]:
    """Last comes what an attempt's own row will name: a live log, or else the first import."""
    origin = held[0]
    return isinstance(origin, str), -origin if isinstance(origin, int) else 0
