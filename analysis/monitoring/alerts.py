"""Judges each device against its own history and the plan's limits.

The alerts at a time depend only on the records of the four weeks before it, so they are the same
whether the records came in live or were imported afterwards.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from biotrial.analysis.monitoring.cusum import Design, Episode, against_history, over_limit
from biotrial.analysis.monitoring.people import Repeats
from biotrial.analysis.monitoring.results import Against, Alert, Watched
from biotrial.analysis.monitoring.silence import silences
from biotrial.analysis.monitoring.sitetime import HOUR, SiteClock
from biotrial.analysis.monitoring.traffic import Traffic
from biotrial.analysis.monitoring.wording import when
from biotrial.analysis.wording import percent, seconds_text
from biotrial.schema.plan import ServiceLimits
from biotrial.schema.records import Floats, Ints, Mask, Names, known

HISTORY_DAYS = 28
# Odds of 3.3 take 4% to 12%. Rejections have most of the allowance for false alerts.
REJECTIONS = Design(odds=3.3, limit=8.8, recovery_odds=2.5, recovery_limit=6)
ACQUISITIONS = replace(REJECTIONS, limit=11)
# Times and scores move with the hour and the crowd, so it takes a larger and longer change.
DRIFT = Design(odds=4.5, limit=20, recovery_odds=2.2, recovery_limit=14)
TAIL = 1 / 3  # the share of usual times or scores that are hits
SLOWER = 1.15  # than the median, at the least, is a time that is a hit
# In failures: more than a limit allows, and then fewer.
EXCESS, SHORTFALL = 12, 8


def history_start(end: int, clock: SiteClock) -> int:
    """It moves once a day, so that judgements minutes apart rest on the same baselines."""
    return clock.midnight(end - 1, -HISTORY_DAYS)


def find_alerts(
    traffic: Traffic, names: Names, limits: ServiceLimits, end: int, clock: SiteClock
) -> list[Alert]:
    """Those that stand at `end`, and those cleared in the history before it, oldest first."""
    traffic = traffic.between(history_start(end, clock), end)
    found: list[Alert] = []
    for code, own in traffic.by_device():
        watch = _Watch(names.devices[code], own, names, clock)
        found += [*watch.failures(), *watch.times(), *watch.scores(), *watch.limits(limits)]
        found += watch.silences(traffic.started, end)
    return sorted(found, key=lambda alert: (alert.raised.timestamp(), alert.device))


@dataclass(frozen=True)
class _Watch:
    device: str
    traffic: Traffic
    names: Names
    clock: SiteClock

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats(self.traffic)

    @cached_property
    def hours(self) -> Ints:
        hours = self.clock.wall(self.traffic.started).astype(np.int64) // HOUR
        return (hours % 24).astype(np.int8)

    @cached_property
    def fresh(self) -> Mask:
        return ~self.repeats.of_any(self.traffic.rejected == 1)

    def telling(self, flags: Ints) -> Ints:
        """The rows whose flags say something about the device."""
        return np.flatnonzero(known(flags) & ~self.repeats.of_failures(flags > 0))

    def failures(self) -> Iterator[Alert]:
        tests: list[tuple[Watched, str, Ints, Design]] = [
            ("rejection_rate", "Rejections", self.traffic.rejected, REJECTIONS),
            ("fta", "Failed first acquisitions", self.traffic.first_failed, ACQUISITIONS),
        ]
        for measure, what, flags, design in tests:
            rows = self.telling(flags)
            values = flags[rows].astype(np.float64)
            for episode, usual in against_history(
                values, self.hours[rows], lambda _: _is_set, design
            ):
                during = rows[episode.onset : episode.relief]
                before, after = float(usual.mean()), float(flags[during].mean())
                change = f"{what} rose from {percent(before)} to {percent(after)}"
                why = self._commonest_reason(during[flags[during] == 1])
                yield self._alert(measure, "history", rows, episode, before, after, change, why)

    def times(self) -> Iterator[Alert]:
        return self._drifts("time", self.traffic.seconds, 1, seconds_text)

    def scores(self) -> Iterator[Alert]:
        """Either way: scores that rise after an update may let impostors in."""
        drifts = [
            alert
            for sign in (1, -1)
            for alert in self._drifts("score", self.traffic.score, sign, "{:.4g}".format)
        ]
        free = -np.inf
        for alert in sorted(drifts, key=lambda alert: alert.raised.timestamp()):
            # One that swings the other way while the first still stands takes its place later.
            if (ends := alert.cleared.timestamp() if alert.cleared else np.inf) > free:
                free = ends
                yield alert

    def _drifts(
        self, measure: Watched, column: Floats, sign: int, show: Callable[[float], str]
    ) -> Iterator[Alert]:
        def learn(usual: Floats) -> Callable[[Floats], Mask]:
            ordered = np.sort(usual[:: len(usual) // 2000 + 1])
            cut = ordered[int(len(ordered) * (1 - TAIL))]
            if measure == "time":
                cut = max(cut, ordered[len(ordered) // 2] * SLOWER)
            return lambda values: values > cut

        rows = np.flatnonzero(known(column) & self.fresh)
        for episode, usual in against_history(sign * column[rows], self.hours[rows], learn, DRIFT):
            during = column[rows[episode.onset : episode.relief]]
            # The median says nothing of a change that only some people meet.
            shares = (0.5, 0.9) if sign > 0 else (0.5, 0.1)
            before, after = np.quantile(sign * usual, shares), np.quantile(during, shares)
            moved = sign * (after - before)
            at = int(moved[0] < moved[1] / 4)
            which = f"{shares[at] * 100:.0f}th percentile" if at else "median"
            change = (
                f"The {which} {measure} {'rose' if sign > 0 else 'fell'} "
                f"from {show(before[at])} to {show(after[at])}"
            )
            yield self._alert(measure, "history", rows, episode, before[at], after[at], change)

    def limits(self, limits: ServiceLimits) -> Iterator[Alert]:
        traffic, ones = self.traffic, np.ones(len(self.traffic), np.int8)
        tests: list[tuple[Watched, str, float | None, Ints, Ints]] = [
            ("rejection_rate", "Rejections are", limits.rejection_rate, traffic.rejected, ones),
            ("fta", "Failed acquisitions are", limits.fta, traffic.failures, traffic.presentations),
        ]
        for measure, what, limit, hits, trials in tests:
            if limit is None:
                continue
            rows = self.telling(hits)
            rows = rows[trials[rows] > 0]
            for episode in over_limit(hits[rows] - limit * trials[rows], EXCESS, SHORTFALL):
                during = rows[episode.onset : episode.relief]
                level = float(hits[during].sum() / trials[during].sum())
                change = f"{what} at {percent(level)}, over the limit of {percent(limit)},"
                yield self._alert(measure, "limit", rows, episode, limit, level, change)
        if limit := limits.p95_time:
            slow = traffic.seconds > limit
            rows = np.flatnonzero(known(traffic.seconds) & ~self.repeats.of_failures(slow))
            for episode in over_limit(np.where(slow[rows], 0.95, -0.05), EXCESS, SHORTFALL):
                during = rows[episode.onset : episode.relief]
                level = float(np.quantile(traffic.seconds[during], 0.95))
                change = f"The p95 time is {seconds_text(level)}, over the limit of {limit:g} s,"
                yield self._alert("time", "limit", rows, episode, limit, level, change)

    def silences(self, site: Floats, end: int) -> Iterator[Alert]:
        for silence in silences(self.traffic.started, site, end, self.clock):
            since = self.clock.moment(silence.since)
            yield Alert(
                device=self.device,
                measure="silence",
                against="history",
                message=f"No transactions since {when(since)}, where about {silence.usual:,} "
                "are usual.",
                expected=silence.usual,
                observed=0,
                since=since,
                raised=self.clock.moment(silence.raised),
                cleared=None if silence.cleared is None else self.clock.moment(silence.cleared),
                ending=None if silence.cleared is None else "recovered",
            )

    def _commonest_reason(self, rows: Ints) -> str:
        reasons = self.traffic.reason[rows]
        counts = np.bincount(reasons[known(reasons)], minlength=1)
        if counts.max() * 2 <= len(rows):
            return ""
        return f", mostly “{self.names.labels[int(counts.argmax())]}”"

    def _alert(
        self,
        measure: Watched,
        against: Against,
        rows: Ints,
        episode: Episode,
        expected: float,
        observed: float,
        change: str,
        why: str = "",
    ) -> Alert:
        def at(place: int) -> datetime:
            return self.clock.moment(self.traffic.started[rows[place]])

        return Alert(
            device=self.device,
            measure=measure,
            against=against,
            message=f"{change} since {when(at(episode.onset))}{why}.",
            expected=float(expected),
            observed=float(observed),
            since=at(episode.onset),
            raised=at(episode.alarm),
            cleared=None if episode.recovery is None else at(episode.recovery),
            ending=None if episode.recovery is None else "recovered",
        )


def _is_set(values: Floats) -> Mask:
    return values > 0
