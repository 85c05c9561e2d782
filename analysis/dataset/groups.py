"""Counts and sorts rows for many groups in one pass. A whole data set is one group."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biotrial.analysis.dataset.spans import Spans
from biotrial.schema.records import CHUNK, Floats, Ints, Mask, chunks, gathered
from biotrial.schema.records import spans as ranges

GLANCE = 4096  # rows
FEW = 8  # codes


def tally(codes: Ints, bins: int, rows: Mask | None = None) -> Ints:
    """How often each code occurs, in these rows or in all."""
    if bins == 1:
        return np.array([len(codes) if rows is None else np.count_nonzero(rows)])
    if bins <= FEW and len(codes) > CHUNK:  # comparing is then quicker than counting one by one
        each = (codes == code if rows is None else (codes == code) & rows for code in range(bins))
        return np.array([np.count_nonzero(own) for own in each])
    found = np.zeros(bins, np.int64)
    for some in chunks(len(codes), bins):
        own = codes[some] if rows is None else codes[some].take(rows[some].nonzero()[0])
        found += np.bincount(own, minlength=bins)
    return found


class Groups:
    """`codes` holds each row's group, from 0 up to `size`."""

    def __init__(self, codes: Ints, size: int) -> None:
        self.codes, self.size = codes, size

    @classmethod
    def one(cls, length: int | np.integer[Any]) -> "Groups":
        return cls(np.ndarray((int(length),), np.int8, bytes(1), strides=(0,)), 1)

    @classmethod
    def of_spans(cls, spans: Spans) -> "Groups":
        if len(spans) == 1:
            return cls.one(spans.lengths[0])
        return cls(spans.each_row(np.arange(len(spans), dtype=narrowest(len(spans)))), len(spans))

    def where(self, rows: Mask | Ints) -> "Groups":
        if self.size == 1:
            return Groups.one(np.count_nonzero(rows) if rows.dtype == bool else len(rows))
        return Groups(gathered(self.codes, rows), self.size)

    def each_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """From one value for each group."""
        if (values == values[0]).all():
            return np.broadcast_to(values[0], len(self.codes))
        return gathered(values, self.codes)

    def count(self, rows: Mask | None = None) -> Ints:
        if rows is not None and not rows.any():
            return np.zeros(self.size, np.int64)
        return tally(self.codes, self.size, rows)

    def any(self, rows: Mask, owners: Ints | None = None) -> Mask:
        """The groups that have some of these rows, or of these parts of rows, which have `owners`.

        A glance at a few often finds them all.
        """
        if self.size == 1 or not rows.any():
            return np.full(self.size, rows.any())
        for step in sorted({len(rows) // (GLANCE + 16 * self.size) | 1, 1}, reverse=True):
            some = rows[::step]
            codes = self.codes[::step][some] if owners is None else self.codes[owners[::step][some]]
            if (seen := tally(codes, self.size) > 0).all():
                break
        return seen

    def total(self, values: Ints | Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, values, self.size), np.float64)

    def highest(self, values: Ints, rows: Mask) -> Ints:
        """Of values that are never negative; 0 for a group with none of these rows."""
        found = np.zeros(self.size, values.dtype)
        np.maximum.at(found, self.where(rows).codes, gathered(values, rows))
        return found

    def distinct(self, codes: Ints, rows: Mask) -> tuple[Ints, Ints]:
        """Each group and code that occur together in these rows, in order of both."""
        width = int(codes.max(initial=0)) + 1
        cells = self.where(rows).codes.astype(narrowest(self.size * width))
        cells *= width
        cells += gathered(codes, rows)
        dense = self.size * width <= 4 * len(cells)
        cells = tally(cells, self.size * width).nonzero()[0] if dense else np.unique(cells)
        return np.divmod(cells, width)

    @cached_property
    def order(self) -> Ints:
        # Narrow codes are sorted by radix.
        return np.argsort(self.codes.astype(narrowest(self.size), copy=False), kind="stable")

    def gather(self, rows: Mask) -> tuple[Ints | Mask, Spans]:
        """An index that puts these rows group by group."""
        if self.size == 1:
            return rows, Spans.one(np.count_nonzero(rows))
        spans = Spans(self.count(rows))
        found, free = np.empty(spans.edges[-1], np.int32), spans.edges[:-1].copy()
        for some in chunks(len(rows), self.size):
            own = rows[some].nonzero()[0]
            part = Groups(self.codes[some].take(own), self.size)
            lengths = part.count()
            found[ranges(free, lengths)] = own.take(part.order) + some.start
            free += lengths
        return found, spans

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Each group's, in the order of their rows."""
        return Spans(self.count()).split(values[self.order])

    def ordered(self, values: NDArray[Any], rows: Mask) -> tuple[NDArray[Any], Spans]:
        """The values in these rows, group by group and then ascending."""
        index, spans = self.gather(rows)
        return spans.sort(gathered(values, index)), spans

    def sorted(self, values: NDArray[Any], rows: Mask) -> list[NDArray[Any]]:
        """Each group's values in these rows, ascending."""
        ordered, spans = self.ordered(values, rows)
        return spans.split(ordered)

    def tallies(self, codes: Ints, rows: Mask | Ints, names: list[str]) -> list[dict[str, int]]:
        """How often each name occurs in each group, commonest first.

        `codes` are those of `rows` alone. The last name stands for UNKNOWN.
        """
        cells = self.codes[rows].astype(np.int64) * len(names) + codes % len(names)
        cells, counts = np.unique(cells, return_counts=True)
        found: list[dict[str, int]] = [{} for _ in range(self.size)]
        entries = zip((-counts).tolist(), cells.tolist(), strict=True)
        for count, name, cell in sorted((n, names[cell % len(names)], cell) for n, cell in entries):
            found[cell // len(names)][name] = -count
        return found


def numbered(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct codes, which are never negative, and each row's place among them."""
    if (bins := int(codes.max(initial=0)) + 1) > 4 * len(codes) + 1024:
        distinct, places = np.unique(codes, return_inverse=True)
        return distinct, places.astype(narrowest(len(distinct)))
    present = tally(codes, bins) > 0
    places = (np.cumsum(present) - 1).astype(narrowest(int(present.sum())))
    return present.nonzero()[0], gathered(places, codes)


def narrowest(most: int) -> np.dtype[Any]:
    """The least type of integer that holds this number."""
    return np.min_scalar_type(-most - 1)
