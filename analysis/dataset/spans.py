"""Sums, extremes and percentiles of rows that stand group by group."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biotrial.schema.records import Floats, Ints, Mask


class Spans:
    """`lengths` holds the number of rows of each group, which may be none."""

    def __init__(self, lengths: Ints) -> None:
        self.lengths = lengths
        self.edges: Ints = np.zeros(len(lengths) + 1, np.int64)
        lengths.cumsum(out=self.edges[1:])
        self._all_filled = bool(lengths.all())

    @classmethod
    def one(cls, length: int | np.integer[Any]) -> "Spans":
        return cls(np.array([length]))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def slices(self) -> list[slice]:
        edges = self.edges.tolist()
        return list(map(slice, edges, edges[1:]))

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return [values[own] for own in self.slices]

    def each_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """From one value for each group. That of a single group is left to broadcast."""
        return values if len(values) == 1 else values.repeat(self.lengths)

    def where(self, rows: Mask) -> "Spans":
        if len(self) == 1:
            return Spans.one(np.count_nonzero(rows))
        return Spans(np.diff(rows.nonzero()[0].searchsorted(self.edges)))

    def reduce(self, operation: np.ufunc, values: NDArray[Any], empty: Any = 0) -> NDArray[Any]:
        if self._all_filled:
            return operation.reduceat(values, self.edges[:-1])
        found, filled = np.full(len(self), empty, values.dtype), self.lengths.nonzero()[0]
        found[filled] = operation.reduceat(values, self.edges[filled])
        return found

    def total(self, values: NDArray[Any]) -> NDArray[Any]:
        return self.reduce(np.add, values)

    def sort(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each group's, in place. Rounding in their sum then does not depend on their order."""
        for group in (self.lengths > 1).nonzero()[0].tolist():
            values[self.slices[group]].sort()
        return values

    def percentile(self, ordered: Floats, share: float) -> Floats:
        """NaN for a group with no rows."""
        found, filled = np.full(len(self), np.nan), self.lengths.nonzero()[0]
        found[filled] = percentiles(ordered, share, self.edges[filled], self.lengths[filled])
        return found


def percentiles(
    ordered: Floats, share: Floats | float, first: Ints | int, count: Ints | int
) -> Floats:
    """Of sorted runs, by linear interpolation. NumPy's own would order the values again."""
    place = np.multiply(share, count - 1)
    row = place.astype(np.int64)
    below, above = ordered[first + row], ordered[first + np.minimum(row + 1, count - 1)]
    return np.asarray(below + (place - row) * (above - below))
