"""Summaries of the factors that are numbers, such as a rating of satisfaction."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.figure import Figure
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.records import Floats, Ints, known

METHOD = "Student's t, by subject"
NO_INTERVAL = "an interval needs at least two people whose answers differ"


@dataclass(frozen=True, kw_only=True)
class FactorSummary:
    """Each person counts once, with the mean of their transactions."""

    mean: Figure
    median: float
    sd: float | None
    people: int  # a transaction that names nobody counts as a person
    transactions: int


def numeric_factors(replay: Replay, confidence: Confidence) -> list[dict[str, FactorSummary]]:
    """Of each group."""
    dataset = replay.dataset
    found: list[dict[str, FactorSummary]] = [{} for _ in range(replay.groups.size)]
    for name, numbers in dataset.numeric.values.items():
        for group, summary in _summaries(replay, numbers[dataset.attempts.factors], confidence):
            found[group][name] = summary
    return found


def _summaries(
    replay: Replay, values: Floats, confidence: Confidence
) -> Iterator[tuple[int, FactorSummary]]:
    dataset, members = replay.dataset, replay.members
    if not len(rows := np.flatnonzero(known(values) & ~dataset.repeated[dataset.runs.owner])):
        return
    owners, each = _means(dataset.runs.owner[rows], values[rows])
    member = members.roles[0][owners].astype(np.int64)
    keys, means = _means(np.where(members.named[member], member << 32, member << 32 | owners), each)
    spans = Spans(np.diff(keys.searchsorted(members.spans.edges << 32)))
    # After retention, each person may stand in every piece.
    people = members.person[keys >> 32]
    independent = spans.lengths / dataset.pieces.in_groups(people, spans, known(people))
    mean = spans.total(spans.sort(means)) / np.maximum(spans.lengths, 1)
    squares = spans.total(np.square(means - spans.each_row(mean)))
    sd = np.sqrt(squares / np.maximum(spans.lengths - 1, 1))
    least, most = (spans.reduce(end, means) for end in (np.minimum, np.maximum))
    varied = (sd > 0) & ~np.isclose(least, most, rtol=1e-12, atol=0) & (independent > 1)
    independent[~varied] = np.nan
    margin = stdtrit(independent - 1, 1 - confidence.tail) * sd / independent**0.5
    median, transactions = spans.percentile(means, 0.5), replay.groups.where(owners).count()
    for group in spans.lengths.nonzero()[0].tolist():
        value, arm, count = mean.item(group), margin.item(group), spans.lengths.item(group)
        figure = Figure(value=value, caution=NO_INTERVAL)
        if varied[group]:
            figure = Figure(value=value, low=value - arm, high=value + arm, method=METHOD)
        summary = FactorSummary(
            mean=figure,
            median=median.item(group),
            sd=sd.item(group) if count > 1 else None,
            people=count,
            transactions=transactions.item(group),
        )
        yield group, summary


def _means(keys: Ints, values: Floats) -> tuple[Ints, Floats]:
    """Each key, and the mean of its values. They are added in order, whatever that of the rows."""
    order = np.lexsort((values, keys))
    keys, values = keys[order], values[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return keys[starts], np.add.reduceat(values, starts) / np.diff(starts, append=len(keys))
