"""The transactions of a data set that started in a period."""

from dataclasses import replace
from datetime import datetime
from typing import TypeAlias

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.schema.clock import to_instant
from biotrial.schema.errors import NothingSelected
from biotrial.schema.records import known
from biotrial.schema.remarks import ReadingNote

Bounds: TypeAlias = tuple[datetime | None, datetime | None]  # from one, and before the other


def window_of(bounds: Bounds) -> tuple[int, int]:
    since, until = bounds
    return to_instant(since) if since else -(2**52), to_instant(until) if until else 2**53


def within(dataset: Dataset, bounds: Bounds) -> Dataset:
    if not any(bounds):
        return dataset
    (start, end), words = window_of(bounds), zip(("from", "before"), bounds, strict=True)
    said = " and ".join(f"{word} {at:%Y-%m-%d %H:%M %Z}" for word, at in words if at)
    if not (inside := (dataset.started >= start) & (dataset.started < end)).any():
        clocked = known(dataset.started).any()
        raise NothingSelected(
            f"no transaction {f'started {said}' if clocked else 'has a clock time'}"
        )
    note = ReadingNote("period", 0, f"Only the transactions that started {said} are counted.")
    trail = replace(dataset.trail, notes=[note, *dataset.trail.notes])
    return replace(dataset.subset(np.flatnonzero(inside[dataset.runs.owner])), trail=trail)
