"""Some days of a fleet's traffic, laid out for the detectors by each device's own clock."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biotrial.analysis.monitoring.people import REMEMBERED, PersonWeights
from biotrial.analysis.monitoring.schedules import FOR_EVER, DeviceSchedule, Schedules, Span
from biotrial.analysis.monitoring.sitetime import DAY, HOUR, SiteClock
from biotrial.analysis.monitoring.traffic import Traffic
from biotrial.schema.plan import Plan
from biotrial.schema.records import Floats, Ints, Names

LOOKBACK = 30  # days before the first that is judged


def opening(day: int) -> int:
    """The earliest instant of this date anywhere. Days are counted from 1 January 1970."""
    return day * DAY - 14 * HOUR


def closing(day: int) -> int:
    """When this date has ended everywhere."""
    return (day + 1) * DAY + 12 * HOUR


def out_of_service(device: DeviceSchedule) -> list[Span]:
    def back(retired: int) -> int:
        return min((at for at in device.replaced if at > retired), default=FOR_EVER)

    return [*device.maintenance, *((at, back(at)) for at in device.retired)]


class Window:
    """The days from `first` until `end`. Rows are in order of device, and then of time."""

    def __init__(
        self,
        traffic: Traffic,
        names: Names,
        known_devices: Sequence[str],
        plan: Plan,
        schedules: Schedules,
        first: int,
        end: int,
    ) -> None:
        self.first, self.end, self.labels = first, end, names.labels
        self.devices = sorted({*known_devices, *names.devices})
        given = schedules(self.devices, opening(first - LOOKBACK), end)
        self.schedules = [given[name] for name in self.devices]
        self.clocks = [*dict.fromkeys(each.clock for each in self.schedules)]
        self.zone = _codes([each.clock for each in self.schedules])
        self.site = _codes([each.site for each in self.schedules])
        stated = [plan.devices.get(name) for name in self.devices]
        self.system = _codes([each.system if each else None for each in stated])

        traffic = traffic.between(opening(first - LOOKBACK), end)
        code = np.searchsorted(np.array(self.devices, object), np.array(names.devices, object))
        self.whole = replace(traffic, device=code.astype(np.int32)[traffic.device]).grouped()
        self.wall = self.shown(self.whole.started, self.whole.device)
        self.day = (self.wall // DAY).astype(np.int64)
        self.bounds = self.whole.device.searchsorted(np.arange(len(self.devices) + 1))
        self.in_service = np.ones(len(self.whole), bool)
        for device, each in enumerate(self.schedules):
            for start, stop in out_of_service(each):
                self.in_service[self.rows(device, start, stop)] = False
        self.judged = np.flatnonzero(self.in_service & (self.day >= first))

    def rows(self, device: int, start: float, end: float) -> slice:
        first, last = self.bounds[device : device + 2]
        return slice(*first + self.whole.started[first:last].searchsorted([start, end]))

    def first_at(self, devices: Ints, instants: Floats) -> Ints:
        """The row at which each of these devices reaches its instant."""
        return self._places.searchsorted(devices + 1j * instants)

    @cached_property
    def _places(self) -> NDArray[np.complex128]:
        """Complex numbers sort by their real part first."""
        return np.asarray(self.whole.device + 1j * self.whole.started)

    def shown(self, instants: Floats, devices: Ints) -> Floats:
        """What each device's clock showed."""
        wall, zones = np.empty(len(instants)), self.zone[devices]
        for zone, clock in enumerate(self.clocks):
            wall[zones == zone] = clock.wall(instants[zones == zone])
        return wall

    def clock(self, device: int) -> SiteClock:
        return self.schedules[device].clock

    def midnights(self, day: int) -> Floats:
        """At which this date began, for each device."""
        return np.array([clock.from_wall(day * DAY) for clock in self.clocks], float)[self.zone]

    @cached_property
    def recent(self) -> Ints:
        """The rows on which the weights of the judged ones rest."""
        return np.flatnonzero(self.in_service & (self.day >= self.first - REMEMBERED))

    @cached_property
    def person_weights(self) -> PersonWeights:
        recent = self.recent
        return PersonWeights(self.whole[recent], self.day[recent], recent.searchsorted(self.judged))

    def by_day(self, rows: Ints) -> Iterator[tuple[int, Ints]]:
        """Each day that has any of these rows, with their places among them."""
        order = np.argsort(self.day[rows], kind="stable")
        days, starts = np.unique(self.day[rows][order], return_index=True)
        return zip(days.tolist(), np.split(order, starts[1:]), strict=False)


def _codes(values: Sequence[Any]) -> Ints:
    codes: dict[Any, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)
