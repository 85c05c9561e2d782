"""What no single row of the attempt log may say, however it arrives."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biotrial.schema.errors import Problem
from biotrial.schema.policy import MOST_ATTEMPTS
from biotrial.schema.records import Attempts, Columns, Mask, Records, Transactions, is_blank
from biotrial.schema.spelling import log_column, spell_cell
from biotrial.schema.vocabulary import MICROSECONDS, UNKNOWN, Acquisition, Decision

SLACK = MICROSECONDS  # transaction times are often logged in whole seconds


@dataclass(frozen=True)
class Contradiction:
    rows: Mask
    columns: Columns
    column: str | None
    message: str

    def problem(self, records: Records, row: int, line: int | None = None) -> Problem:
        if self.column is None:
            return Problem(self.message, line)
        value = spell_cell(records.names, self.columns, self.column, row)
        return Problem(self.message, line, log_column(self.columns, self.column), value)


def faults(transactions: Transactions, attempts: Attempts) -> Iterator[Contradiction]:
    """The faults of rows that each have one entry in both `transactions` and `attempts`."""
    for rows, columns, column, message in _rules(transactions, attempts):
        if np.count_nonzero(rows):
            yield Contradiction(rows, columns, column, message)


def _rules(t: Transactions, a: Attempts) -> Iterator[tuple[Mask, Columns, str | None, str]]:
    said = np.maximum(np.maximum(a.acquisition, a.decision), np.maximum(a.returned, t.outcome))
    yield (
        (said == UNKNOWN) & np.isnan(a.score),
        a,
        None,
        "the row does not say how the attempt went: "
        "give an acquisition, score, decision, outcome or candidates",
    )
    yield (
        (a.number == 0) | (a.number < UNKNOWN) | (a.number > MOST_ATTEMPTS),
        a,
        "number",
        f"attempts are numbered from 1 to {MOST_ATTEMPTS:,} within their transaction",
    )
    if not is_blank(a.acquisition):
        failed = a.acquisition == Acquisition.FAILED.value
        matched = a.decision == Decision.MATCH.value
        yield failed & matched, a, "decision", "a failed acquisition cannot be a match"
        yield failed & (a.returned > 0), a, "acquisition", "a failed acquisition returns nobody"
    for name in ("score", "quality", "duration", "matching_time"):
        if not is_blank(column := getattr(a, name)):
            yield np.isinf(column), a, name, "it must be a finite number"
            if name in ("duration", "matching_time"):
                yield column < 0, a, name, "a time cannot be negative"
    yield a.ended < a.started, a, "ended", "the attempt ends before it starts"
    if not is_blank(t.started):
        early = np.fmin(a.started, a.ended) < t.started - SLACK
        yield early, t, "started", "the transaction starts after its attempt"
    if not is_blank(t.ended):
        yield t.ended < t.started, t, "ended", "the transaction ends before it starts"
        late = np.fmax(a.started, a.ended) > t.ended + SLACK
        yield late & ~(t.ended < t.started), t, "ended", "the transaction ends before its attempt"
