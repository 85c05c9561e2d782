"""Tells people who keep failing from devices that do."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc

from biotrial.analysis.monitoring.results import Struggler
from biotrial.analysis.monitoring.sitetime import HOUR, MINUTE, SiteClock
from biotrial.analysis.monitoring.traffic import Traffic
from biotrial.schema.records import Floats, Ints, Mask, Names, known

# In transactions of the device: for how long after a person's failure, and after any transaction
# of theirs, they say nothing new about the device.
AFTER_FAILURE, AFTER_ANY = 100, 20
QUICK_RETRY, SLOW_RETRY, RETRY_SLOT = MINUTE // 4, MINUTE, 2 * MINUTE
LATEST, FEWEST_REJECTIONS, LEAST_SHARE, BY_CHANCE = 20, 4, 1 / 3, 0.001


class Repeats:
    """Marks the transactions of one device that repeat what their person has already shown."""

    def __init__(self, traffic: Traffic) -> None:
        self.started, self.named = traffic.started, known(traffic.person)
        # Sorts by person, and then by place. Two people's lie far apart.
        self.keys = np.sort(
            (traffic.person.astype(np.int64) << 32 | np.arange(len(traffic)))[self.named]
        )
        self.places = self.keys & 0xFFFFFFFF

    def of_failures(self, failed: Mask) -> Mask:
        latest = np.maximum.accumulate(np.where(failed[self.places], self.keys, -(2**32)))
        return self._within(latest, AFTER_FAILURE) | self._nameless(failed)

    def of_any(self, failed: Mask) -> Mask:
        return self._within(self.keys, AFTER_ANY) | self._nameless(failed)

    def _within(self, latest: Ints, reach: int) -> Mask:
        repeats = np.zeros(len(self.named), bool)
        repeats[self.places[1:]] = self.keys[1:] - latest[:-1] <= reach
        return repeats

    def _nameless(self, failed: Mask) -> Mask:
        """An unbroken run of failures may be one person's, so it counts once every few minutes."""
        rows = np.flatnonzero(failed & ~self.named)
        times = self.started[rows]
        gaps = np.where(np.diff(rows, prepend=-2) == 1, np.diff(times, prepend=0), np.inf)
        # Two in a row may well be two people; three seldom are.
        follows = (gaps < QUICK_RETRY) | (np.maximum(gaps, np.roll(gaps, 1)) < SLOW_RETRY)
        slot = (times - np.maximum.accumulate(np.where(follows, -np.inf, times))) // RETRY_SLOT
        repeats = np.zeros(len(failed), bool)
        repeats[rows] = follows & (np.diff(slot, prepend=-1) == 0)
        return repeats


def strugglers(traffic: Traffic, names: Names, clock: SiteClock) -> list[Struggler]:
    """People rejected far more often than others were at the same devices and hours."""
    found = _strugglers(traffic, names, clock) if (traffic.rejected == 1).any() else ()
    return sorted(found, key=lambda each: (-each.rejected, each.subject))


def _strugglers(traffic: Traffic, names: Names, clock: SiteClock) -> Iterator[Struggler]:
    rows = _latest_of_each(traffic)
    person, rejected = traffic.person[rows], traffic.rejected[rows] == 1
    counts = np.bincount(person)
    rejections = np.bincount(person[rejected], minlength=len(counts))
    suspect = (rejections >= FEWEST_REJECTIONS) & (rejections >= LEAST_SHARE * counts)
    if not suspect.any():
        return
    rows = rows[suspect[person]]
    chances, ends = _others_rates(traffic, rows), np.cumsum(counts * suspect)
    for code in np.flatnonzero(suspect).tolist():
        own = slice(ends[code] - counts[code], ends[code])
        if bdtrc(rejections[code] - 1, counts[code], chances[own].mean()) < BY_CHANCE:
            failed = rows[own][traffic.rejected[rows[own]] == 1]
            yield Struggler(
                subject=names.subjects[code],
                rejected=len(failed),
                transactions=int(counts[code]),
                devices=[names.devices[device] for device in np.unique(traffic.device[failed])],
                last_rejected=clock.moment(traffic.started[failed[-1]]),
            )


def _latest_of_each(traffic: Traffic) -> Ints:
    """The rows of each person's latest transactions since they last enrolled, person by person."""
    named = known(traffic.person)
    enrolment = np.full(traffic.person.max() + 2, -1)
    enrolments = np.flatnonzero(traffic.enrolled & named)
    np.maximum.at(enrolment, traffic.person[enrolments], enrolments)
    rows = np.flatnonzero(named & known(traffic.rejected))
    rows = rows[rows > enrolment[traffic.person[rows]]]
    keys = np.sort(traffic.person[rows].astype(np.int64) << 32 | rows)
    recent = np.ones(len(keys), bool)
    recent[:-LATEST] = keys[LATEST:] >> 32 != keys[:-LATEST] >> 32
    latest: Ints = keys[recent] & 0xFFFFFFFF
    return latest


def _others_rates(traffic: Traffic, rows: Ints) -> Floats:
    """For each of these rows, the rejection rate of other people at that device in that hour."""
    hour = ((traffic.started - traffic.started[0]) // HOUR).astype(np.int64)
    cell = hour * (traffic.device.max() + 1) + traffic.device
    near = np.flatnonzero(np.isin(cell, cell[rows]) & known(traffic.rejected))
    cells = np.unique(cell[near], return_inverse=True)[1]
    owns = np.unique(cells << 32 | (traffic.person[near] + 1), return_inverse=True)[1]
    rejected, places = traffic.rejected[near], near.searchsorted(rows)

    def of_others(weights: Ints) -> Floats:
        total, own = np.bincount(cells, weights), np.bincount(owns, weights)
        return np.asarray(total[cells[places]] - own[owns[places]], np.float64)

    # Drawn towards the site's rate, for hours with few others.
    overall = np.count_nonzero(traffic.rejected == 1) / np.count_nonzero(known(traffic.rejected))
    return (of_others(rejected) + 5 * overall) / (of_others(np.ones_like(rejected)) + 5)
