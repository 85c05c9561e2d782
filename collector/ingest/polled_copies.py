"""Finds events that were both polled and imported, under two devices' names or two sorts of key.

A terminal's export does not say what its poller called it, and BioStar's screen leaves out the
serial numbers. Such events would count twice, so they are known by their times and users.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from biotrial.schema.store.database import Database
from biotrial.schema.store.periods import Periods
from biotrial.schema.store.polling import Sighting, sightings

FEWEST = 3  # instants that two logs share, for that to be more than chance


def copies(
    database: Database, new: Sequence[int], *, polled: bool
) -> list[tuple[Sighting, Sighting]]:
    """The events of these transactions that came the other way before, each with its twin."""
    if not (ours := sightings(database, new, polled=polled)):
        return []
    at_those_times = Periods(database).transactions_at(np.array([each.time for each in ours]))
    earlier: dict[tuple[int, str | None], list[Sighting]] = defaultdict(list)
    for each in sightings(database, at_those_times.tolist(), polled=not polled):
        earlier[each.time, each.user].append(each)
    times: dict[str, set[int]] = defaultdict(set)
    by_devices: dict[tuple[str, str], list[tuple[Sighting, Sighting]]] = defaultdict(list)
    for event in ours:
        times[event.device].add(event.time)
        for twin in earlier.get((event.time, event.user), ()):
            # On one device, two serial numbers are two events.
            if twin.device != event.device or not (event.serial and twin.serial):
                by_devices[event.device, twin.device].append((event, twin))
    return [
        pair
        for (device, _), pairs in by_devices.items()
        for pair in _beyond_chance(pairs, times[device])
    ]


def _beyond_chance(
    pairs: list[tuple[Sighting, Sighting]], times: set[int]
) -> Iterator[tuple[Sighting, Sighting]]:
    """Serial numbers decide. Without them, the two logs must run together."""
    shared = {event.time for event, _ in pairs}
    first, last = min(shared), max(shared)
    together = len(shared) >= max(FEWEST, sum(first <= at <= last for at in times) / 2)
    for event, twin in pairs:
        numbered = event.serial and twin.serial
        if (event.serial == twin.serial) if numbered else together:
            yield event, twin
