"""A site's figures by hour, by day, and by hour of the week."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.figure import Figure
from biotrial.analysis.monitoring.results import HeatMap, Series, Trend
from biotrial.analysis.monitoring.sitetime import DAY, HOUR, SiteClock, weekday
from biotrial.analysis.monitoring.traffic import Traffic
from biotrial.schema.records import Floats, Ints, known

FEW = 0.01  # of the trials, or else one, may be undetermined and still leave a rate


def settled_rate(figure: Figure) -> float | None:
    """Its value; or, if few of its trials are undetermined, the rate among the others."""
    if not figure.undetermined:
        return figure.value
    counts = np.array([[figure.errors], [figure.trials], [figure.undetermined]])
    return settled_rates(*counts)[0]


def trend(traffic: Traffic, devices: Mapping[str, int], edges: Ints, clock: SiteClock) -> Trend:
    """`devices` gives the codes of those that get a series; UNKNOWN for one with no records."""
    traffic, length = traffic.between(edges[0], edges[-1]), len(edges) - 1
    step = edges.searchsorted(traffic.started, "right") - 1
    return Trend(
        starts=[clock.moment(edge) for edge in edges[:-1].tolist()],
        site=_series(traffic, Groups(step, length), length)[0],
        devices=_DeviceSeries(traffic, devices, step, length),
    )


class _DeviceSeries(Mapping[str, Series]):
    """Worked out when one is first read: a month of a fleet has millions, and few views use any."""

    def __init__(self, traffic: Traffic, codes: Mapping[str, int], step: Ints, length: int) -> None:
        self._traffic, self._codes, self._step, self._length = traffic, codes, step, length

    @cached_property
    def _all(self) -> dict[str, Series]:
        traffic, codes, length = self._traffic, self._codes, self._length
        # Each device that is not wanted, or has no records, takes a spare place.
        place = np.full(max(traffic.device.max(initial=0), *codes.values(), 0) + 2, len(codes))
        place[list(codes.values())] = np.arange(len(codes))
        cells = Groups(place[traffic.device] * length + self._step, (len(codes) + 1) * length)
        return dict(zip(codes, _series(traffic, cells, length), strict=False))

    def __getitem__(self, device: str) -> Series:
        return self._all[device]

    def __iter__(self) -> Iterator[str]:
        return iter(self._codes)

    def __len__(self) -> int:
        return len(self._codes)

    def __repr__(self) -> str:
        return repr(self._all)


def _series(traffic: Traffic, cells: Groups, length: int) -> list[Series]:
    """The cells are the hours or days of one series after another."""
    timed = known(traffic.seconds)
    used, cell = np.unique(cells.codes[timed], return_inverse=True)
    times, spans = Groups(cell, len(used)).ordered(traffic.seconds[timed], np.ones(len(cell), bool))
    medians, p95s = (_placed(spans.percentile(times, s), used, cells.size) for s in (0.5, 0.95))
    untold = ~known(traffic.failures)
    acquisitions = traffic.failures * ~untold, traffic.presentations, traffic.presentations * untold
    rejections = _rejections(traffic, cells)
    columns: dict[str, list[Any]] = {
        "transactions": cells.count(traffic.biometric).tolist(),
        "fallbacks": cells.count(traffic.fallback).tolist(),
        "undetermined": rejections[2].tolist(),
        "rejection_rate": settled_rates(*rejections),
        "fta": settled_rates(*map(cells.total, acquisitions)),
        "median_time": medians,
        "p95_time": p95s,
    }
    return [
        Series(**{name: column[at : at + length] for name, column in columns.items()})
        for at in range(0, cells.size, length)
    ]


def heat_map(traffic: Traffic, start: int, end: int, clock: SiteClock) -> HeatMap:
    edges = clock.hours(start, end)
    traffic = traffic.between(start, end)
    wall = clock.wall(edges[:-1].astype(np.float64))
    hours = Groups(weekday(wall) * 24 + (wall % DAY // HOUR).astype(np.int64), 7 * 24)
    cells = Groups(np.repeat(hours.codes, np.diff(traffic.started.searchsorted(edges))), 7 * 24)
    # An hour that is only partly covered counts in part, but is not magnified much.
    covered = np.maximum(np.diff(edges.clip(start, end)) / HOUR, 0.25)

    def weeks(values: list[float | None]) -> list[list[float | None]]:
        return [values[day * 24 : day * 24 + 24] for day in range(7)]

    return HeatMap(
        start=clock.moment(start),
        per_hour=weeks(_ratios(cells.count(traffic.biometric), hours.total(covered))),
        rejection_rate=weeks(settled_rates(*_rejections(traffic, cells))),
    )


def _rejections(traffic: Traffic, cells: Groups) -> tuple[Ints, Ints, Ints]:
    undetermined = cells.count(traffic.counted & ~known(traffic.rejected))
    return cells.count(traffic.rejected == 1), cells.count(traffic.counted), undetermined


def settled_rates(
    errors: Ints | Floats, trials: Ints | Floats, undetermined: Ints | Floats
) -> list[float | None]:
    return _ratios(errors, (trials - undetermined) * (undetermined <= np.maximum(1, FEW * trials)))


def _ratios(above: Ints | Floats, below: Ints | Floats) -> list[float | None]:
    used = np.flatnonzero(below)
    return _placed(above[used] / below[used], used, len(below))


def _placed(values: Floats, places: Ints, size: int) -> list[float | None]:
    found = np.full(size, None)
    found[places] = values
    return list(found.tolist())
