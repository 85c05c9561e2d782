"""Page's cumulative sum test on a run of observations, with recovery, in array operations.

Each observation is a hit or not: a rejection, say, or a time in the device's slowest third. The
evidence for a change is the log likelihood ratio of "the odds of a hit have been multiplied"
against "they are as usual", summed and never allowed below zero.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from biotrial.schema.records import Floats, Ints, Mask

WARM_UP = 100  # observations that only teach
RELAPSE = 3000  # observations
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
    values: Floats, hours: Ints, learn: Learner, design: Design
) -> Iterator[tuple[Episode, Floats]]:
    """Each episode, with the ordinary observations before it. `hours` are those of the day.

    The baseline is learnt afresh whenever they have grown by half. Those of an episode never
    enter it, nor those that may be the start of one.
    """
    ordinary = np.ones(len(values), bool)
    at = onset = WARM_UP
    carried, relief = 0.0, None
    while at < len(values):
        taught = slice(onset) if relief is None else np.flatnonzero(ordinary[:onset])
        usual = values[taught]
        is_hit = learn(usual)
        rates = _usual_rates(is_hit(usual), hours[taught])
        end = min(len(values), at + max(WARM_UP, len(usual) // 2))
        sums = _sums(_evidence(is_hit(values[at:end]), hours[at:end], rates, design.odds), carried)
        alarm = _first(sums >= design.limit)
        if zero := _after_last_zero(sums[:alarm]):
            onset = at + zero
        if alarm is None:
            at, carried = end, float(sums[-1])
            continue
        alarm += at
        run = slice(onset, alarm + 1)
        onset += _likeliest_onset(is_hit(values[run]), float(rates[hours[run]].mean()))
        # A fault that comes straight back had not gone, and must now fade further to be cleared.
        relapse = relief is not None and onset - relief < RELAPSE
        odds = design.recovery_odds ** (0.5 if relapse else 1)
        fading = -_evidence(is_hit(values[alarm + 1 :]), hours[alarm + 1 :], rates, odds)
        episode = _episode(onset, alarm, fading, design.recovery_limit)
        ordinary[relief if relapse else onset : episode.relief] = False
        yield episode, values[:onset][ordinary[:onset]]
        if episode.recovery is None:
            return
        at = onset = episode.recovery + 1
        carried, relief = 0.0, episode.relief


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


def _usual_rates(hits: Mask, hours: Ints) -> Floats:
    """For each hour of the day. Hours differ only as far as chance does not explain."""
    rate = _usual_rate(hits)
    missed, seen = np.bincount(hours + hits * np.int8(24), minlength=48).reshape(2, 24)
    expected = (missed + seen) * (seen.sum() / len(hits))
    used = expected > 0
    freedom = max(int(used.sum()) - 1, 1)
    scatter = np.sum((seen - expected)[used] ** 2 / expected[used])
    spread = max(scatter - freedom - sqrt(2 * freedom), 0) / max(seen.sum(), 1)
    rates: Floats = np.minimum(rate * (1 + spread * seen) / (1 + spread * expected), 0.999)
    return rates


def _evidence(hits: Mask, hours: Ints, rates: Floats, odds: float) -> Floats:
    evidence: Floats = hits * log(odds) - np.log1p(rates * (odds - 1)).take(hours)
    return evidence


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


def _likeliest_onset(hits: Mask, rate: float) -> int:
    """A severe fault began later than the sum's last zero suggests."""
    lengths = np.arange(len(hits), 0, -1)
    counts = np.cumsum(hits[::-1])[::-1]
    level = np.clip(counts / lengths, 1e-9, 1 - 1e-9)
    gain = counts * np.log(level / rate) + (lengths - counts) * np.log((1 - level) / (1 - rate))
    return int(np.where(level > rate, gain, 0).argmax())
