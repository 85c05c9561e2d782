"""Learns what is usual for each device, and keeps faults out of that."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from biotrial.analysis.monitoring import baselines
from biotrial.analysis.monitoring.baselines import (
    CAUTION,
    COUNTS,
    DAYS,
    HITS,
    IN_DOUBT,
    PLAIN_HITS,
    PLAIN_TRIALS,
    TRIALS,
    Baseline,
    Prior,
)
from biotrial.analysis.monitoring.cusum import BUSY, QUIET, UNIT, Segments
from biotrial.analysis.monitoring.detector_state import CROWDED, SUSPECT, DayTrials, Today
from biotrial.analysis.monitoring.episodes import Episode
from biotrial.analysis.monitoring.levels import REACH, Readings
from biotrial.schema.records import Floats, Ints, Mask

WARM_UP = 100  # trials that only teach, where there is nothing to borrow
SETTLED_HITS, SETTLED_DAYS = 400, 28  # after which a baseline no longer rises
ADOPTED = 2000  # trials, that the level quoted by a stored alert is taken to be worth


class Learner:
    """For one signal. It changes `track` in place."""

    def __init__(self, readings: Readings, track: NDArray[Any]) -> None:
        self.readings, self.track = readings, track
        self.signal, self.window = readings.signal, readings.window

    def cuts(self, device: Ints, started: Floats) -> Floats:
        """Returns the time after which each device's values can be judged."""
        track, runs = self.track, Segments(device)
        after = np.where(track["learnt"], -np.inf, np.inf)
        wanting = ~track["learnt"][runs.devices]
        devices, first, last = runs.devices[wanting], runs.first[wanting], runs.last[wanting]
        start = np.maximum(track["epoch"][devices], started[first] - REACH)
        devices, rows = self.readings.first_rows(devices, start, started[last] + 1)
        if len(devices):
            usual = self.readings.values[rows]
            track["learnt"][devices], track["cut"][devices] = True, self.signal.cuts(usual)
            track["quantiles"][devices] = np.quantile(usual, self.readings.shares(), axis=1).T
            after[devices] = self.window.whole.started[rows[:, -1]]
        return after

    def prior(self) -> Prior:
        """Two days old, as the day before may not yet be over in another zone."""
        prior = baselines.lent(self.track["shared"][:, 1], self.window.system, self.window.site)
        alone = self.track["accepted"] | self.signal.is_drift
        return prior._replace(trials=np.where(alone, 0, prior.trials))

    def teach(self, trials: DayTrials, prior: Prior) -> DayTrials:
        """Returns those that are left to judge."""
        usual = self.track["usual"]
        wanting = (WARM_UP - usual[:, PLAIN_TRIALS]) * (
            (prior.trials == 0) & ~self.track["standing"]
        )
        if self.signal.limit or not (wanting[trials.device] > 0).any():
            return trials
        taught = (
            Segments(trials.device).running(np.ones_like(trials.device)) <= wanting[trials.device]
        )
        usual[:, :COUNTS] += trials.where(taught).totals(len(usual))
        return trials.where(~taught)

    def baseline(self, prior: Prior) -> Baseline:
        track, signal = self.track, self.signal
        # Lucky first days make a false alert, which could never clear against so low a baseline.
        doubted = track["standing"] & (track["usual"][:, DAYS] < 7) & (track["per_day"] > CROWDED)
        usual = baselines.baseline(track["usual"], prior, np.where(doubted, IN_DOUBT, CAUTION))
        if signal.allowed:
            level = np.full(len(track), signal.allowed)
            return usual._replace(rate=level, plain_rate=level)
        volume = np.log(np.maximum(track["per_day"], 1))
        floor = np.interp(volume, np.log([QUIET, BUSY]), signal.floors)
        ceiling = np.where(track["accepted"], max(signal.ceiling, 0.9), signal.ceiling)
        return usual._replace(rate=np.clip(usual.rate, floor, ceiling))

    def learn(self, today: Today, used: Mask, improvement: Floats, enough: Floats) -> None:
        """A day enters the baseline once it is clear that no fault had begun."""
        track, day = self.track, baselines.as_a_day(today.counts) * used[:, None]
        usual, held, lower, standing = (track[n] for n in ("usual", "held", "lower", "standing"))
        held[used & standing & (held[:, TRIALS] > 500)] *= 0.7  # what may be accepted is recent
        held += day
        clear = used & ~standing & (track["gradual"] == 0) & (track["sudden"] < SUSPECT * UNIT)
        settled = (usual[:, HITS] >= SETTLED_HITS) & (usual[:, DAYS] >= SETTLED_DAYS)
        usual[clear & ~settled] += held[clear & ~settled]
        held[clear] = 0
        ordinary = used & ~standing & (track["sudden"] < SUSPECT * UNIT)
        track["hours"][ordinary] += today.hours[ordinary]
        track["improved"] = np.maximum(track["improved"] + improvement, 0) * ~standing
        lower[:] = (lower + day) * (track["improved"] > 0)[:, None]
        better = track["improved"] >= enough
        usual[better] = lower[better]
        for name in ("lower", "held", "hours", "improved"):
            track[name][better] = 0

    def renew(self, device: int, at: float, today: Today, *, accepted: bool) -> None:
        """From the level of its standing alert; or else for another unit under its name."""
        track = self.track[device]
        if accepted:
            track["usual"] = track["held"] + baselines.as_a_day(today.counts)[device]
        else:
            # A successor that is broken from the start must not set the baseline.
            track["usual"] *= min(1, WARM_UP * 1.5 / max(track["usual"][PLAIN_TRIALS], 1))
        track["accepted"], track["hours"] = accepted, 0
        if self.signal.is_drift:
            track["learnt"], track["epoch"], track["usual"] = False, at, 0

    def adopt(self, device: int, episode: Episode) -> None:
        """Take as usual what an alert expected."""
        track, rate = self.track[device], episode.expected
        if self.signal.is_drift:
            track["learnt"], track["cut"], track["quantiles"] = True, episode.sign * rate, rate
            rate = 0.5 if episode.share == 0.5 else 0.1
        track["usual"], track["hours"] = 0, 0
        track["usual"][[HITS, PLAIN_HITS]] = rate * ADOPTED
        track["usual"][[TRIALS, PLAIN_TRIALS]] = ADOPTED
        track["usual"][DAYS] = SETTLED_DAYS
