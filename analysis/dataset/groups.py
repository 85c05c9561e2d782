"""Counts and sorts rows for many groups in one pass: devices, sites, or their hours."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biotrial.schema.records import Floats, Ints, Mask


class Groups:
    """`codes` holds each row's group, from 0 up to `size`."""

    def __init__(self, codes: Ints, size: int) -> None:
        self.codes, self.size = codes, size

    def where(self, rows: Mask | Ints) -> "Groups":
        return Groups(self.codes[rows], self.size)

    def count(self, rows: Mask | None = None) -> Ints:
        return np.bincount(self.codes if rows is None else self.codes[rows], minlength=self.size)

    def total(self, values: Ints | Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, values, self.size), np.float64)

    @cached_property
    def order(self) -> Ints:
        # Narrow codes are sorted by radix.
        return np.argsort(self.codes.astype(np.min_scalar_type(self.size)), kind="stable")

    @cached_property
    def bounds(self) -> list[int]:
        return [0, *np.cumsum(self.count()).tolist()]

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Each group's, in the order of their rows."""
        ordered, bounds = values[self.order], self.bounds
        return [ordered[bounds[group] : bounds[group + 1]] for group in range(self.size)]

    def sorted(self, values: NDArray[Any], rows: Mask) -> list[NDArray[Any]]:
        """Each group's values in these rows, ascending."""
        parts = self.where(rows).split(values[rows])
        for part in parts:
            part.sort()
        return parts

    def tallies(self, codes: Ints, rows: Mask | Ints, names: list[str]) -> list[dict[str, int]]:
        """`rates.tally` for each group. `codes` are those of `rows` alone."""
        cells = self.codes[rows].astype(np.int64) * len(names) + codes % len(names)
        cells, counts = np.unique(cells, return_counts=True)
        found: list[dict[str, int]] = [{} for _ in range(self.size)]
        entries = zip((-counts).tolist(), cells.tolist(), strict=True)
        for count, name, cell in sorted((n, names[cell % len(names)], cell) for n, cell in entries):
            found[cell // len(names)][name] = -count
        return found
