"""When transactions began and ended. Few analyses need all of it, so each part waits its turn."""

from functools import cached_property

import numpy as np

from biotrial.analysis.dataset.limits import AttemptIndex
from biotrial.schema.records import Floats, Ints, Records, chunks, gathered, is_blank, known
from biotrial.schema.vocabulary import MICROSECONDS, Caveat


class TransactionTimes:
    """By the clock where there is one, else by adding up the attempts' durations."""

    def __init__(self, records: Records, runs: AttemptIndex) -> None:
        self._transactions, self._attempts, self._runs = (
            records.transactions,
            records.attempts,
            runs,
        )
        self._ended: Floats | None = None

    def copy_from(self, whole: "TransactionTimes", attempts: Ints, transactions: Ints) -> None:
        """For records that lack some attempts of their transactions: these rows of the `whole`."""
        self.elapsed, self.seconds = whole.elapsed[attempts], whole.seconds[transactions]
        self.started, self._ended = whole.started[transactions], whole.ended[transactions]

    @cached_property
    def started(self) -> Floats:
        """NaN where the clock was missing or wrong."""
        # With no duration, a transaction still happened at some moment.
        started = self._start()
        return self._if_trusted(started if known(started).all() else _filled(started, self._end()))

    @property
    def ended(self) -> Floats:
        """Not kept, since it is seldom asked for."""
        if self._ended is not None:
            return self._ended
        ended = self._end()
        for some in chunks(len(ended)):
            np.fmax(ended[some], self._starts(self._runs.last[some]), out=ended[some])
        return self._if_trusted(np.fmax(ended, self.started, out=ended))

    @cached_property
    def seconds(self) -> Floats:
        """As recorded."""
        span = self._span()
        span /= MICROSECONDS
        return span

    @cached_property
    def elapsed(self) -> Floats:
        """Microseconds from the start of each attempt's transaction to its own end."""
        runs = self._runs
        elapsed = self._ends(np.arange(len(runs.owner), dtype=np.int32))
        elapsed = _since(elapsed, runs.spread(self._start()))
        if not is_blank(self._attempts.duration):
            elapsed = _filled(elapsed, self._added())
        # Where only the whole was timed, the last attempt ends with it.
        if len(untimed := np.flatnonzero(np.isnan(elapsed)[runs.last])):
            elapsed[runs.last[untimed]] = self._span()[untimed]
        return elapsed

    def _span(self) -> Floats:
        span = _since(self._end(), self._start())
        if is_blank(self._attempts.duration) or known(span).all():
            return span
        return _filled(span, self._added()[self._runs.last])

    def _start(self) -> Floats:
        return _stated(self._transactions.started, self._starts(self._runs.first))

    def _end(self) -> Floats:
        return _stated(self._transactions.ended, self._ends(self._runs.last))

    def _starts(self, rows: Ints) -> Floats:
        return self._moments(self._attempts.started, self._attempts.ended, -1, rows)

    def _ends(self, rows: Ints) -> Floats:
        return self._moments(self._attempts.ended, self._attempts.started, 1, rows)

    def _moments(self, own: Floats, opposite: Floats, sign: int, rows: Ints) -> Floats:
        """One end of these attempts, as logged or from their other end."""
        found, duration = gathered(own, rows), self._attempts.duration
        if is_blank(duration):
            return found
        return _filled(found, opposite[rows] + sign * np.round(duration[rows] * MICROSECONDS))

    def _added(self) -> Floats:
        duration, runs = np.round(self._attempts.duration * MICROSECONDS), self._runs
        total = runs.running(np.nan_to_num(duration).astype(np.int64))
        return np.where(runs.running(np.isnan(duration)) > 0, np.nan, total)

    def _if_trusted(self, moments: Floats) -> Floats:
        wrong = np.int16(Caveat.CLOCK_RESET | Caveat.STOPWATCH)
        moments[self._transactions.caveats & wrong != 0] = np.nan
        return moments


def _filled(values: Floats, spare: Floats) -> Floats:
    np.copyto(values, spare, where=np.isnan(values))
    return values


def _stated(own: Floats, of_attempts: Floats) -> Floats:
    return of_attempts if is_blank(own) else np.where(known(own), own, of_attempts)


def _since(ends: Floats, starts: Floats) -> Floats:
    """In place of `ends`. A clock that stepped back in mid-transaction measures nothing."""
    ends -= starts
    ends[ends < 0] = np.nan
    return ends
