"""Typists name a transaction on its first row, and leave those cells blank on its retries."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files.cells import filled, mask, trimmed
from biotrial.schema.records import Ints, Mask

SHARED = ("transaction", "device", "subject", "claimed", "kind", "mated", "attack")


def has_gaps(given: dict[str, pa.Array]) -> bool:
    """Whether some retries may lack what ties them to their transaction."""
    if not {"transaction", "attempt"} <= given.keys():
        return False
    ties = (_written(given[name]) for name in ("transaction", "device", "date") if name in given)
    return any(written.any() and not written.all() for written in ties)


def _written(column: pa.Array) -> Mask:
    """Quicker than `filled`, which would trim every key of every file."""
    is_text = column.type == pa.string()
    return mask(pc.greater(pc.binary_length(column), 0)) if is_text else filled(column)


def fill_down(given: dict[str, pa.Array], number: Ints) -> bool:
    """Fill a row that has the next attempt number, no subject, and nothing unlike the row above.

    Returns whether there was any.
    """
    place = np.arange(len(number))
    follows = (np.diff(number, prepend=number[0]) == 1) & (number > 1)
    head = _latest(~follows)
    columns = {name: trimmed(given[name]) for name in (*SHARED, "date") if name in given}
    differs = follows & (filled(columns["subject"]) if "subject" in columns else False)
    for name in columns.keys() & SHARED:
        differs |= mask(pc.not_equal(columns[name], columns[name].take(head)))
    continues = follows & (_latest(differs) <= head) & filled(columns["transaction"])[head]
    changed = False
    for name, column in columns.items():
        written = filled(column)
        above = _latest(written | ~continues)
        if (gaps := continues & ~written & written[above]).any():
            given[name], changed = column.take(np.where(gaps, above, place)), True
    return changed


def _latest(flags: Mask) -> Ints:
    """For each row, the last flagged one up to it, or else the first."""
    return np.maximum.accumulate(np.arange(len(flags)) * flags)
