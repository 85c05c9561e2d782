"""How far each station's clock is from the collector's."""

from collections import deque
from dataclasses import dataclass, field

from biotrial.schema.store.database import Database
from biotrial.schema.store.live import add_clock_offset
from biotrial.schema.vocabulary import MICROSECONDS

LEAST_READINGS, LATEST_READINGS = 3, 5
LEAST_MOVE = 1.0  # seconds
LONGEST_GAP = 900 * MICROSECONDS
MOST_STATIONS = 10_000


@dataclass(frozen=True)
class Offset:
    station: str
    measured: int
    seconds: float

    def store(self, database: Database) -> None:
        add_clock_offset(database, self.station, self.measured, self.seconds)


@dataclass
class _Clock:
    readings: deque[float] = field(default_factory=lambda: deque(maxlen=LATEST_READINGS))
    kept: Offset | None = None


class Clocks:
    def __init__(self) -> None:
        self._clocks: dict[str, _Clock] = {}

    def read(self, station: str, sent: float, arrived: int) -> Offset | None:
        """Take a request's two instants. Returns an offset when there is a new one to keep."""
        clock = self._clocks.pop(station) if station in self._clocks else _Clock()
        self._clocks[station] = clock
        if len(self._clocks) > MOST_STATIONS:
            del self._clocks[next(iter(self._clocks))]  # the longest silent
        clock.readings.append((sent - arrived) / MICROSECONDS)
        if len(clock.readings) < LEAST_READINGS:
            return None
        # Delay can only make a station seem behind, so the highest reading is the truest.
        seconds, kept = round(max(clock.readings), 3), clock.kept
        steady = kept is not None and abs(seconds - kept.seconds) < LEAST_MOVE
        if kept and steady and abs(arrived - kept.measured) < LONGEST_GAP:
            return None
        clock.kept = Offset(station, arrived, seconds)
        return clock.kept
