"""Adds up the hourly sums that sites send, and turns the totals into figures and trends."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import NO_VERDICTS, bounded
from biotrial.analysis.measures.timing import Spread
from biotrial.analysis.monitoring.performance import NO_TRAFFIC
from biotrial.analysis.monitoring.results import Series
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.monitoring.trends import settled_rates
from biotrial.schema.hours import COUNTS, HourRows, seconds_of
from biotrial.schema.records import Floats, Ints

SUMS = (*COUNTS, "seconds")
STEPS = 3000  # of time; the last is some centuries
NOT_SYNCED = Figure.not_measurable("no sync has brought the records of this period")
NO_FAILURES = "the log cannot show a rejection of a genuine user, as when it records successes only"
NO_FTA = "the log cannot show a failed acquisition, or does not say whether samples were acquired"
UNSETTLED = "the log does not say how some of them ended"


class Totals:
    """Sums in the cells that lie between `edges`. An hour belongs to that in which it begins."""

    def __init__(self, edges: Ints) -> None:
        self.edges, self.size = edges, len(edges) - 1
        self.sums = np.zeros((len(SUMS), self.size))
        # Memory is taken only for the steps that occur, which lie together.
        self.times = np.zeros((STEPS, self.size), np.int64)
        self.lowest, self.highest = STEPS, 0

    def add(self, rows: HourRows) -> None:
        """Every row must lie within the edges."""
        cell = self.edges.searchsorted(rows.start, "right") - 1
        np.add.at(self.sums.T, cell, rows.sums.T)
        if len(rows.times):
            places = rows.times["step"].astype(np.int64)
            if places.max() >= STEPS:
                places = np.minimum(places, STEPS - 1)
            self._widen(int(places.min()), int(places.max()))
            places *= self.size
            places += cell.repeat(rows.lengths)
            np.add.at(self.times.ravel(), places, rows.times["count"].astype(np.int64))

    def _widen(self, lowest: int, highest: int) -> None:
        self.lowest, self.highest = min(self.lowest, lowest), max(self.highest, highest)

    @property
    def _steps(self) -> slice:
        return slice(self.lowest, self.highest + 1)

    def absorb(self, other: "Totals") -> None:
        """Its edges are the same, or are finer and have the same ends."""
        firsts = other.edges.searchsorted(self.edges[:-1])
        self.sums += np.add.reduceat(other.sums, firsts, axis=1)
        self.times[other._steps] += np.add.reduceat(other.times[other._steps], firsts, axis=1)
        self._widen(other.lowest, other.highest)

    def column(self, name: str) -> Floats:
        return np.asarray(self.sums[SUMS.index(name)])

    def percentiles(self, *shares: float) -> list[list[float | None]]:
        """Of each cell, by linear interpolation, as for times that are all at hand."""
        used = np.flatnonzero(self.column("timed"))
        counts = self.times[self._steps, used].T
        running, count = counts.cumsum(), counts.sum(axis=1)
        before, found = count.cumsum() - count, []
        for share in shares:
            rank, part = np.divmod(share * (count - 1), 1)
            ranks = before + np.array([rank, np.minimum(rank + 1, count - 1)], np.int64)
            steps = running.searchsorted(ranks, "right") - np.arange(len(used)) * counts.shape[1]
            below, above = seconds_of(steps + self.lowest)
            values = np.full(self.size, None)
            values[used] = (below + part * (above - below)).tolist()
            found.append(values.tolist())
        return found

    def series(self, cells: slice) -> Series:
        own = dict(zip(SUMS, self.sums[:, cells].astype(np.int64), strict=True))
        medians, p95s = self.percentiles(0.5, 0.95)
        return Series(
            transactions=own["transactions"].tolist(),
            fallbacks=own["fallbacks"].tolist(),
            undetermined=own["undetermined"].tolist(),
            rejection_rate=settled_rates(own["rejected"], own["counted"], own["undetermined"]),
            fta=settled_rates(own["failures"], own["presentations"], own["untold"]),
            median_time=medians[cells],
            p95_time=p95s[cells],
        )


@dataclass(frozen=True)
class Volumes:
    """The transactions of each clock hour."""

    starts: Ints
    counts: Floats

    @classmethod
    def of(cls, rows: HourRows) -> "Volumes":
        starts, hour = np.unique(rows.start, return_inverse=True)
        return cls(starts, np.bincount(hour, rows.sums[SUMS.index("transactions")]).astype(float))

    def busiest(self, start: int, end: int) -> tuple[int, int]:
        """Its start and its count. Of several, the first."""
        counts = self.counts * ((self.starts >= start) & (self.starts < end))
        return (int(self.starts[counts.argmax()]), int(counts.max())) if len(counts) else (start, 0)


NO_VOLUMES = Volumes(np.zeros(0, np.int64), np.zeros(0))


def figures_of(
    totals: Totals, volumes: Volumes, cell: int, clock: SiteClock, *, partial: bool
) -> dict[str, Any]:
    """The fields of `FleetFigures` that come from sums."""
    sums = dict(zip(SUMS, totals.sums[:, cell].tolist(), strict=True))
    own = {name: int(sums[name]) for name in COUNTS}
    (medians, p95s), timed = totals.percentiles(0.5, 0.95), own["timed"]
    mean = sums["seconds"] / timed if timed else None
    peak_start, peak = volumes.busiest(*totals.edges[cell : cell + 2])
    counts = {name: own[name] for name in ("transactions", "attempts", "fallbacks")}
    counts["busiest_hour"] = peak
    untold = partial and not any(counts.values())
    absent = NOT_SYNCED if untold else None if own["transactions"] else NO_TRAFFIC
    return {
        **(dict.fromkeys(counts) if untold else counts),
        "rejection_rate": absent or _rejection_rate(own),
        "fta": absent or _fta(own),
        "time": Spread(count=timed, mean=mean, median=medians[cell], p95=p95s[cell]),
        "busiest_hour_start": clock.moment(peak_start) if peak else None,
        "partial": partial,
    }


def _rejection_rate(own: Mapping[str, int]) -> Figure:
    if not own["counted"]:
        return Figure.not_measurable(NO_FAILURES)
    if own["undetermined"] and own["samples"] and not own["judged"]:
        return Figure.not_measurable(f"{NO_VERDICTS}")
    return _rate(own["rejected"], own["counted"], own["undetermined"])


def _fta(own: Mapping[str, int]) -> Figure:
    if own["unstated"] == own["presentations"]:
        return Figure.not_measurable(NO_FTA)
    return _rate(own["unacquired"], own["presentations"], own["unstated"])


def _rate(errors: int, trials: int, undetermined: int) -> Figure:
    at_best = Figure(value=errors / trials, errors=errors, trials=trials)
    at_worst = replace(at_best, value=(errors + undetermined) / trials)
    return bounded(at_best, at_worst, undetermined, UNSETTLED)
