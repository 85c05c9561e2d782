"""A site's figures by hour, by day, and by hour of the week."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from biotrial.analysis.measures.timing import spread
from biotrial.analysis.monitoring.results import HeatMap, Series, Trend
from biotrial.analysis.monitoring.sitetime import DAY, HOUR, SiteClock, weekday
from biotrial.analysis.monitoring.traffic import Traffic
from biotrial.schema.records import Floats, Ints, Mask, known


def trend(site: Traffic, devices: Mapping[str, Traffic], edges: Ints, clock: SiteClock) -> Trend:
    return Trend(
        starts=[clock.moment(edge) for edge in edges[:-1].tolist()],
        site=_series(site, edges),
        devices={name: _series(own, edges) for name, own in devices.items()},
    )


def _series(traffic: Traffic, edges: Ints) -> Series:
    cuts = traffic.started.searchsorted(edges)
    medians: list[float | None] = [None] * (len(edges) - 1)
    p95s = medians.copy()
    for place in np.flatnonzero(_totals(known(traffic.seconds), cuts)).tolist():
        times = spread(traffic.seconds[cuts[place] : cuts[place + 1]])
        medians[place], p95s[place] = times.median, times.p95
    # As in `analyze`, a rate with undetermined trials has no value.
    settled = _totals(~known(traffic.failures), cuts) == 0
    return Series(
        transactions=_totals(traffic.biometric, cuts).tolist(),
        fallbacks=_totals(traffic.fallback, cuts).tolist(),
        rejection_rate=_ratios(*_rejections(traffic, cuts)),
        fta=_ratios(
            _totals(traffic.failures, cuts), _totals(traffic.presentations, cuts) * settled
        ),
        median_time=medians,
        p95_time=p95s,
    )


def heat_map(traffic: Traffic, start: int, end: int, clock: SiteClock) -> HeatMap:
    edges = clock.hours(start, end)
    cuts = traffic.started.searchsorted(edges.clip(start, end))
    wall = clock.wall(edges[:-1].astype(np.float64))
    cell = weekday(wall) * 24 + (wall % DAY // HOUR).astype(np.int64)
    # An hour that is only partly covered counts in part, but is not magnified much.
    covered = np.maximum(np.diff(edges.clip(start, end)) / HOUR, 0.25)

    def weeks(above: Any, below: Any) -> list[list[float | None]]:
        ratios = _ratios(np.bincount(cell, above, 7 * 24), np.bincount(cell, below, 7 * 24))
        return [ratios[day * 24 : day * 24 + 24] for day in range(7)]

    return HeatMap(
        start=clock.moment(start),
        per_hour=weeks(_totals(traffic.biometric, cuts), covered),
        rejection_rate=weeks(*_rejections(traffic, cuts)),
    )


def _rejections(traffic: Traffic, cuts: Ints) -> tuple[Ints, Ints]:
    """Rejections and trials, of the stretches in which none is undetermined."""
    settled = _totals(traffic.counted & ~known(traffic.rejected), cuts) == 0
    return _totals(traffic.rejected == 1, cuts) * settled, _totals(traffic.counted, cuts) * settled


def _totals(values: Ints | Mask, cuts: Ints) -> Ints:
    running = np.zeros(len(values) + 1, np.int32)
    np.cumsum(values, out=running[1:])
    return np.diff(running[cuts])


def _ratios(above: Ints | Floats, below: Ints | Floats) -> list[float | None]:
    return [a / b if b else None for a, b in zip(above.tolist(), below.tolist(), strict=True)]
