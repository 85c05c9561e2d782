"""The levels that an alert quotes, from the transactions of its last weeks."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from biotrial.analysis.monitoring.cusum import likeliest_onset
from biotrial.analysis.monitoring.episodes import Episode
from biotrial.analysis.monitoring.signals import Signal
from biotrial.analysis.monitoring.sitetime import DAY
from biotrial.analysis.monitoring.window import LOOKBACK, Window
from biotrial.schema.records import Floats, Ints, known

REACH = (LOOKBACK - 2) * DAY  # how far back every window goes
QUOTED = 14 * DAY  # of a fault that has lasted longer, the level is that of its latest part
FEWEST = 100  # times or scores, from which a usual level is taken


class Readings:
    """One signal's, of a window."""

    def __init__(self, signal: Signal, window: Window) -> None:
        self.signal, self.window = signal, window
        self.values, self.trials = signal.read(window.whole)

    def rows(self, device: int, start: float, end: float, at: float) -> Ints:
        """Its trials between two times, as far back as can be seen from `at`."""
        part = self.window.rows(device, max(start, at - REACH), end)
        return np.asarray(
            part.start + np.flatnonzero(self.window.in_service[part] & (self.trials[part] > 0))
        )

    def first_rows(self, devices: Ints, start: Floats, end: Floats) -> tuple[Ints, Ints]:
        """Those with FEWEST trials between their two times, and the first so many of each."""
        if not len(devices):
            return devices, np.empty((0, FEWEST), np.int64)
        first, last = (
            self._tried.searchsorted(self.window.first_at(devices, at)) for at in (start, end)
        )
        enough = last - first >= FEWEST
        return devices[enough], self._tried[first[enough, None] + np.arange(FEWEST)]

    @cached_property
    def _tried(self) -> Ints:
        return np.flatnonzero(self.window.in_service & (self.trials > 0))

    def hits(self, rows: Ints, cut: Floats | float) -> Floats:
        values = self.values[rows]
        return np.asarray(
            values * self.signal.sign > cut if self.signal.is_drift else values, float
        )

    def onset(self, device: int, since: float, raised: float, rate: float, cut: float) -> float:
        rows = self.rows(device, since, raised + 1, raised)
        if since < raised - REACH or not len(rows):
            return since
        rate = min(max(rate, 1e-3), 0.999)
        place = likeliest_onset(self.hits(rows, cut), self.trials[rows].astype(float), rate)
        return float(self.window.whole.started[rows[place]])

    def shares(self) -> tuple[float, float]:
        return 0.5, 0.9 if self.signal.sign > 0 else 0.1

    def with_quantile(self, episode: Episode, device: int, learnt: Floats) -> Episode:
        """The median says nothing of a change that only some people meet."""
        since, raised, shares = episode.since, episode.raised, self.shares()
        usual = self.values[self.rows(device, -np.inf, since, raised)]
        before = np.quantile(usual, shares) if len(usual) >= FEWEST else learnt
        during = self.values[self.rows(device, since, raised + 1, raised)]
        moved = episode.sign * (np.quantile(during, shares) - before)
        which = int(moved[0] < moved[1] / 4)
        return replace(episode, share=shares[which], expected=float(before[which]))

    def observed(self, episode: Episode, device: int, until: float, at: float) -> Episode:
        """With the level up to `until`, and its span.

        It keeps the level and span that it had if there has been nothing to measure, or nothing
        that shows the fault.
        """
        start = max(episode.since, until - QUOTED, at - REACH)
        if not len(rows := self.rows(device, start, until, at)):
            return episode
        level, traffic, reason = self._level(episode, rows), self.window.whole, ""
        if episode.observed_from is not None and episode.sign * (level - episode.expected) <= 0:
            return episode
        if not self.signal.is_drift and episode.measure != "time":
            reasons = traffic.reason[rows[self.values[rows] > 0]]
            counts = np.bincount(reasons[known(reasons)], minlength=1)
            if counts.max() * 2 > len(reasons):
                reason = self.window.labels[int(counts.argmax())]
        return replace(
            episode,
            observed=level,
            observed_from=float(traffic.started[rows[0]] if start > episode.since else start),
            observed_until=float(until),
            reason=reason,
        )

    def standing(self, episode: Episode, device: int, better: float | None) -> Episode:
        """With its level at the window's end, or on each side of when it began to look better."""
        end = self.window.end
        if better and better >= end - REACH and len(rows := self.rows(device, better, end, end)):
            before, level = self.observed(episode, device, better, end), self._level(episode, rows)
            if episode.sign * (level - before.observed) < 0:
                return replace(before, better=better, observed_better=level)
        episode = self.observed(episode, device, end, end)
        return replace(episode, observed_until=None) if episode.observed_until == end else episode

    def _level(self, episode: Episode, rows: Ints) -> float:
        if self.signal.is_drift:
            return float(np.quantile(self.values[rows], episode.share))
        if episode.measure == "time":
            return float(np.quantile(self.window.whole.seconds[rows], 0.95))
        return float(self.values[rows].sum() / self.trials[rows].sum())
