"""A site's traffic summed by clock hour, which is what a fleet's overview is made from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from biotrial.schema.records import Floats, Ints

# A distribution of times is a run of these, and two are added by joining their bytes.
TIME_COUNT = np.dtype([("step", "<u2"), ("count", "<u4")])
SHORTEST, RATIO = 0.001, 1.01  # each step is 1% longer than the one before
# Of verifications and searches, but for the fallbacks; as in `analysis.monitoring.traffic`.
COUNTS = (
    "transactions",
    "attempts",
    "fallbacks",
    "counted",  # transactions that enter the rejection rate
    "rejected",
    "undetermined",
    "presentations",  # attempts that enter FTA
    "failures",
    "untold",  # presentations of transactions whose log does not tell every acquisition
    "timed",
    # With these, a period's rates are bounded or not measurable exactly where `monitor`'s are.
    "unacquired",  # all presentations that gave no sample, those of untold transactions too
    "unstated",  # presentations whose own acquisition is not known
    "samples",  # attempts that may have given a sample
    "judged",  # those of them that have a verdict
)


def steps_of(seconds: Floats) -> Ints:
    """Step 0 is no time at all."""
    steps = np.rint(np.log(np.maximum(seconds, SHORTEST) / SHORTEST) / np.log(RATIO)) + 1
    return np.asarray(steps * (seconds > 0), np.int64)


def seconds_of(steps: Ints) -> Floats:
    return np.asarray(SHORTEST * RATIO ** (steps - 1.0) * (steps > 0))


@dataclass(frozen=True)
class HourlySums:
    """In order of part."""

    part: Ints
    device: Ints  # UNKNOWN in the rows that sum all devices
    start: Floats
    latest: Floats  # the start of its last transaction
    day: Floats  # since 1970, by the site's clock
    counts: dict[str, Ints]  # for each of COUNTS
    seconds: Floats  # the total of those that are timed
    times: "pa.Array"  # of bytes; see TIME_COUNT


@dataclass(frozen=True)
class HourRows:
    """One site's or device's, as a hub holds them: in no order, and an hour may have several."""

    start: Ints
    sums: Floats  # a row for each of COUNTS, and then one of the seconds
    lengths: Ints  # of each hour's run in `times`
    times: NDArray[np.void]  # of TIME_COUNT
