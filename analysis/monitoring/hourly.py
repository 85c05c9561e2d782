"""Sums a site's traffic by clock hour, for each device and for them all."""

import numpy as np
import pyarrow as pa

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.measures.rates import ALL
from biotrial.analysis.monitoring.sitetime import DAY, HOUR, SiteClock
from biotrial.analysis.monitoring.traffic import Recognitions, traffic_of
from biotrial.analysis.replay.replay import replay
from biotrial.schema.hours import TIME_COUNT, HourlySums, steps_of
from biotrial.schema.policy import Policy
from biotrial.schema.records import Floats, Ints, known
from biotrial.schema.vocabulary import Kind


def hourly_sums(dataset: Dataset, part: Ints, clock: SiteClock) -> HourlySums:
    """`part` puts each transaction in a part, which is summed by itself."""
    replayed = replay(dataset, Policy())
    traffic = traffic_of(replayed)
    wall = clock.wall(traffic.started)
    starts, hour = np.unique(traffic.started - wall % HOUR, return_inverse=True)
    places = len(dataset.records.names.devices) + 1  # the first is for all devices
    of_all = (part[traffic.row].astype(np.int64) * len(starts) + hour) * places
    keys, cell = np.unique(np.append(of_all, of_all + traffic.device + 1), return_inverse=True)
    cells, untold = Groups(cell, len(keys)), ~known(traffic.failures)
    runs, timed = dataset.runs, known(traffic.seconds)
    shown = Recognitions(replayed, Kind.VERIFY).attempts_of(ALL)
    told, samples = shown & dataset.tell_acquisition, shown & (dataset.acquired != 0)
    counts = {
        "transactions": traffic.biometric,
        "attempts": (runs.last - runs.first + 1)[traffic.row] * traffic.biometric,
        "fallbacks": traffic.fallback,
        "counted": traffic.counted,
        "rejected": traffic.rejected == 1,
        "undetermined": traffic.counted & ~known(traffic.rejected),
        "presentations": traffic.presentations,
        "failures": traffic.failures * ~untold,
        "untold": traffic.presentations * untold,
        "timed": timed,
        "unacquired": runs.count(told & (dataset.acquired == 0))[traffic.row],
        "unstated": runs.count(told & ~known(dataset.acquired))[traffic.row],
        "samples": runs.count(samples)[traffic.row],
        "judged": runs.count(samples & known(replayed.match))[traffic.row],
    }
    last = np.zeros(len(keys), np.int64)
    np.maximum.at(last, cell, np.tile(np.arange(len(traffic)), 2))
    owner, place = np.divmod(keys, places)
    owner, hour = np.divmod(owner, max(len(starts), 1))
    return HourlySums(
        part=owner,
        device=place - 1,
        start=starts[hour],
        latest=traffic.started[last],
        day=wall[last] // DAY,
        counts={name: cells.total(np.tile(own, 2)).astype(int) for name, own in counts.items()},
        seconds=cells.total(np.tile(np.nan_to_num(traffic.seconds), 2)),
        times=_distributions(cells.where(np.tile(timed, 2)), traffic.seconds[timed]),
    )


def _distributions(cells: Groups, seconds: Floats) -> "pa.Array":
    pairs, counts = np.unique(cells.codes << 16 | np.tile(steps_of(seconds), 2), return_counts=True)
    runs = np.empty(len(pairs), TIME_COUNT)
    runs["step"], runs["count"] = pairs & 0xFFFF, counts
    offsets = (pairs >> 16).searchsorted(np.arange(cells.size + 1)) * TIME_COUNT.itemsize
    buffers = map(pa.py_buffer, (offsets.astype(np.int32), runs.view(np.uint8)))
    return pa.Array.from_buffers(pa.binary(), cells.size, [None, *buffers])
