"""Finds gaps in a device's traffic at times when it is usually busy.

A gap is laid over the same clock times in earlier weeks, or in the first week over earlier days.
It is a silence once most of those would have brought a good many transactions.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biotrial.analysis.monitoring.sitetime import DAY, HOUR, MINUTE, SiteClock, weekday
from biotrial.schema.records import Floats, Ints, Mask

MISSED = 25  # transactions
SHORTEST = 15 * MINUTE
SLACK = 20 * MINUTE  # by which opening, closing and rushes may move
CLOSURE = 2 * HOUR
WEEKS = np.arange(7, 29, 7) * DAY
DAYS = np.arange(1, 7) * DAY
SATURDAY = 5


@dataclass(frozen=True)
class Silence:
    since: float
    raised: float
    cleared: float | None
    usual: int  # transactions in that time


def silences(seen: Floats, site: Floats, end: int, clock: SiteClock) -> Iterator[Silence]:
    """`seen` holds the starts of a device's transactions, and `site` those of all, in order."""
    until = np.append(seen[1:], end)
    gaps = np.flatnonzero(until - seen > SHORTEST)
    if not len(gaps):
        return
    wall = np.maximum.accumulate(clock.wall(np.append(seen, end)))
    history, opened, closed = wall[:-1], wall[gaps], wall[gaps + 1]
    # With no zone, a change of the clocks would look like a change of opening hours.
    slack = SLACK + (0 if clock.known else HOUR)
    weekly = opened[:, None] - WEEKS >= history[0]
    due = _overdue(history, opened, WEEKS, weekly, slack)
    if (early := ~weekly[:, 0]).any():
        days = opened[early, None] - DAYS
        in_use = (days >= history[0]) & np.isin(days // DAY, history // DAY)
        due[early] = _overdue(history, opened[early], DAYS, in_use, slack)
    for place in np.flatnonzero(due < closed).tolist():
        gap = gaps[place]
        raised = max(float(clock.from_wall(due[place])), seen[gap] + SHORTEST)
        if early[place]:
            raised = _past_first_weekend(raised, due[place], opened[place], site, clock)
        if raised < until[gap]:
            shifts = DAYS if early[place] else WEEKS[weekly[place]]
            counts = history.searchsorted(closed[place] - shifts)
            counts -= history.searchsorted(opened[place] - shifts)
            cleared = until[gap] if gap + 1 < len(seen) else None
            yield Silence(seen[gap], raised, cleared, int(np.median(counts[counts >= MISSED])))


def _overdue(history: Floats, opened: Floats, shifts: Ints, usable: Mask, slack: int) -> Floats:
    """When each gap has missed enough by most of the usable comparisons; infinite if never."""
    padded = np.append(history, np.full(MISSED, np.inf))
    latest = np.zeros(usable.shape)
    for moved in (shifts - slack, shifts, shifts + slack):
        enough = padded[history.searchsorted(opened[:, None] - moved, "right") + MISSED - 1]
        # A device that closed early may also open late.
        reopening = enough + moved - opened[:, None] > CLOSURE
        latest = np.maximum(latest, enough + np.where(reopening, shifts + slack, moved))
    ordered = np.sort(np.where(usable, latest, np.inf), axis=1)
    due: Floats = ordered[np.arange(len(opened)), usable.sum(axis=1) // 2]
    return due


def _past_first_weekend(
    raised: float, due: float, opened: float, site: Floats, clock: SiteClock
) -> float:
    """Nothing yet shows whether the device works at weekends, unless the site is seen to."""
    day = int(weekday(np.array(due)))
    if day < SATURDAY or due // DAY == opened // DAY:
        return raised
    others = site[site.searchsorted(raised) + MISSED :]
    return float(others[:1].min(initial=clock.from_wall(due + (7 - day) * DAY)))
