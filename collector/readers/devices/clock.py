"""Finds the events that a terminal logged while its clock was wrong."""

import numpy as np

from biotrial.collector.readers.times import DAY
from biotrial.schema.records import Floats, Mask

JUMP = 90 * DAY  # a shorter step back is a correction, or exports joined out of order
FACTORY_YEARS = 11_323 * DAY  # before 2001: where clocks start when their battery fails


def clock_resets(times: Floats) -> Mask:
    """Of one device's events in the order logged, those between a jump and its repair."""
    wrong = times < FACTORY_YEARS
    # An export that repeats earlier lines has not reset its clock.
    _, firsts, repeats = np.unique(times, return_index=True, return_inverse=True)
    rows = np.sort(firsts[times[firsts] >= FACTORY_YEARS])
    stretches = np.split(rows, np.flatnonzero(np.abs(np.diff(times[rows])) > JUMP) + 1)
    sound = [stretches[0]]
    for stretch in stretches[1:]:
        start = times[stretch[0]]
        if start >= times[sound[-1][-1]] - JUMP:
            sound.append(stretch)
        elif len(sound) > 1 and 0 <= start - times[sound[-2][-1]] <= JUMP:
            wrong[sound.pop()] = True  # the clock had jumped ahead, and is now put right
            sound.append(stretch)
        else:
            wrong[stretch] = True
    return wrong[firsts][repeats]
