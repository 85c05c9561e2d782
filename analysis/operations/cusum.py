"""Page's cumulative sum test on a run of observations, with recovery, in array operations.

Each observation is a hit or not: a rejection, say, or a time in the device's slowest third. The
evidence for a change is the log likelihood ratio of "the odds of a hit have been multiplied"
against "they are as usual", summed and never allowed below zero.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from biotrial.schema.records import Floats, Mask

WARM_UP = 100  # observations that only teach
STRETCH = 400  # observations, of which an unusually bad run is left out of the baseline

# From ordinary observations to the test of whether one is a hit.
Learner = Callable[[Floats], Callable[[Floats], Mask]]


@dataclass(frozen=True, kw_only=True)
class Design:
    odds: float  # the rise that it is quickest to see
    limit: float  # evidence that raises an alert
    # Recovery is judged against a smaller rise, so that a level in between does not flap.
    recovery_odds: float
    recovery_limit: float


@dataclass(frozen=True)
class Episode:
    """Places in the run of observations."""

    onset: int
    alarm: int
    relief: int  # the first after the fault; the run's length while the episode stands
    recovery: int | None  # at which the relief was shown


def against_history(
    values: Floats, learn: Learner, design: Design
) -> Iterator[tuple[Episode, Floats]]:
    """Each episode, with the ordinary observations before it.

    The baseline is learnt afresh whenever they have grown by half. Those of an episode never
    enter it, nor those that may be the start of one.
    """
    ordinary = np.ones(len(values), bool)
    at = onset = WARM_UP
    carried = 0.0
    while at < len(values):
        usual = values[:onset][ordinary[:onset]]
        is_hit = learn(usual)
        rate = _usual_rate(is_hit(usual))
        end = min(len(values), at + max(WARM_UP, len(usual) // 2))
        sums = _sums(_evidence(is_hit(values[at:end]), rate, design.odds), carried)
        alarm = _first(sums >= design.limit)
        if len(zeros := np.flatnonzero(sums[:alarm] == 0)):
            onset = at + int(zeros[-1]) + 1
        if alarm is None:
            at, carried = end, float(sums[-1])
            continue
        fading = -_evidence(is_hit(values[at + alarm + 1 :]), rate, design.recovery_odds)
        episode = _episode(onset, at + alarm, fading, design.recovery_limit)
        onset = _likeliest_onset(is_hit(values[onset : episode.relief]), rate, episode)
        yield (
            Episode(onset, episode.alarm, episode.relief, episode.recovery),
            values[:onset][ordinary[:onset]],
        )
        if episode.recovery is None:
            return
        ordinary[onset : episode.relief] = False
        at = onset = episode.recovery + 1
        carried = 0.0


def over_limit(excess: Floats, limit: float, recovery_limit: float) -> Iterator[Episode]:
    """`excess` is each observation's hits, less those that a fixed limit allows it."""
    at = 0
    while (alarm := _first((sums := _sums(excess[at:])) >= limit)) is not None:
        onset = at + _after_last_zero(sums[:alarm])
        yield (episode := _episode(onset, at + alarm, -excess[at + alarm + 1 :], recovery_limit))
        if episode.recovery is None:
            return
        at = episode.recovery + 1


def _usual_rate(hits: Mask) -> float:
    """Somewhat above the rate seen, the more so the fewer observations it rests on."""
    count, total = int(np.count_nonzero(hits)), len(hits)
    if total >= 3 * STRETCH:
        # The history may open in the middle of a fault.
        counts = hits[: total // STRETCH * STRETCH].reshape(-1, STRETCH).sum(axis=1)
        middle = int(np.sort(counts)[len(counts) // 2])
        bad = counts[counts > middle + 4 * sqrt(middle + 1)]
        count, total = count - int(bad.sum()), total - len(bad) * STRETCH
    return (count + 2 + sqrt((count + 1) * (1 - count / total))) / (total + 4)


def _evidence(hits: Mask, rate: float, odds: float) -> Floats:
    return hits * log(odds) - log(1 + rate * (odds - 1))


def _sums(steps: Floats, start: float = 0.0) -> Floats:
    totals = np.cumsum(steps) + start
    sums: Floats = totals - np.minimum(np.minimum.accumulate(totals), 0)
    return sums


def _first(flags: Mask) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def _after_last_zero(sums: Floats) -> int:
    return int(np.flatnonzero(sums == 0).max(initial=-1)) + 1


def _episode(onset: int, alarm: int, fading: Floats, limit: float) -> Episode:
    sums = _sums(fading)
    shown = _first(sums >= limit)
    if shown is None:
        return Episode(onset, alarm, alarm + 1 + len(fading), None)
    return Episode(onset, alarm, alarm + 1 + _after_last_zero(sums[:shown]), alarm + 1 + shown)


def _likeliest_onset(hits: Mask, rate: float, episode: Episode) -> int:
    """A severe fault began later than the sum's last zero suggests."""
    hits = hits[: episode.alarm - episode.onset + 1]
    lengths = np.arange(len(hits), 0, -1)
    counts = np.cumsum(hits[::-1])[::-1]
    level = np.clip(counts / lengths, 1e-9, 1 - 1e-9)
    gain = counts * np.log(level / rate) + (lengths - counts) * np.log((1 - level) / (1 - rate))
    return episode.onset + int(np.where(level > rate, gain, 0).argmax())
