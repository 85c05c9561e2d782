"""Guards against scores that are read the wrong way round, or on the wrong scale."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biotrial.analysis.sample import Sample
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.records import Floats, Ints, known
from biotrial.schema.vocabulary import Kind

ENOUGH_SCORES = 10  # to overrule a device's decisions, or to judge the spread of its scores
UNLIKE_SPREAD = 10  # a ratio of ranges, such as 0 to 1 against 0 to 100


@dataclass(frozen=True)
class _DeviceScores:
    name: str
    distance: bool
    thresholds: frozenset[float | None]
    scores: Floats  # turned so that higher is better
    decision: Ints
    mated: Ints


def _by_device(sample: Sample) -> Iterator[_DeviceScores]:
    owner = sample.runs.owner
    rows = np.flatnonzero(known(sample.score) & sample.of_kind(Kind.VERIFY, Kind.IDENTIFY)[owner])
    distance = sample.collection.distance
    lane = (sample.transactions.device * 2 + distance)[owner[rows]]
    counts = np.bincount(lane)
    if np.count_nonzero(counts) > 1:
        rows = rows[np.argsort(lane.astype(np.min_scalar_type(len(counts))), kind="stable")]
    for code, some in enumerate(np.split(rows, np.cumsum(counts)[:-1])):
        if len(some):
            policies = np.flatnonzero(np.bincount(sample.collected[owner[some]])).tolist()
            yield _DeviceScores(
                name=sample.records.names.devices[code // 2],
                distance=bool(code % 2),
                thresholds=frozenset(sample.policies[place].threshold for place in policies),
                scores=-sample.score[some] if code % 2 else sample.score[some],
                decision=sample.attempts.decision[some],
                mated=sample.mated[owner[some]],
            )


def check_direction(sample: Sample) -> None:
    """Stop if a device's scores run against their declared direction."""
    for device in _by_device(sample):
        by_decision = _lead(device.scores, device.decision, least=1)
        by_truth = _lead(device.scores, device.mated, ENOUGH_SCORES if by_decision > 0 else 1)
        if min(by_decision, by_truth) >= 0:
            continue
        these, those = (
            ("matches", "non-matches") if by_decision < 0 else ("mated attempts", "non-mated ones")
        )
        found, declared = ("higher", "lower") if device.distance else ("lower", "higher")
        if by_decision > 0:
            remedy = "Its decisions agree with that, so check the ground truth."
        elif device.distance:
            remedy = (
                "If they are similarities, use --similarity or set distance = false in the plan."
            )
        else:
            remedy = "If they are distances, add --distance or set distance = true in the plan."
        where = f"On {quote(device.name)}" if device.name else "In this log"
        raise BiotrialError(
            f"{where}, {these} score {found} than {those}, yet {declared} scores are taken to "
            f"match. {remedy}"
        )


def _lead(scores: Floats, better: Ints, least: int) -> int:
    """1 if the scores marked 1 beat those marked 0, -1 if they trail in mean and median, else 0."""
    these, those = scores[better == 1], scores[better == 0]
    if min(len(these), len(those)) < least:
        return 0
    if these.mean() > those.mean():
        return 1
    return -1 if these.mean() < those.mean() and np.median(these) <= np.median(those) else 0


def check_one_scale(sample: Sample) -> None:
    if reason := unlike_devices(sample):
        raise BiotrialError(
            f"One threshold cannot judge all devices, because {reason}. Choose a device with "
            "--where device=NAME, or give each its own threshold in the plan."
        )


def unlike_devices(sample: Sample) -> str | None:
    """Why this sample's scores do not lie on one scale, or None if they may be pooled."""
    if sample.transactions.device.min(initial=0) == sample.transactions.device.max(initial=0) and (
        not np.ndim(sample.collection.distance)
    ):
        return None
    devices = list(_by_device(sample))
    if len({device.distance for device in devices}) > 1:
        return "the devices score in opposite directions"
    if len({device.thresholds for device in devices}) > 1:
        return "the devices have different thresholds"
    # Each device's own decisions bracket its threshold.
    brackets = [
        (
            d.scores[d.decision == 0].max(initial=-np.inf),
            d.scores[d.decision == 1].min(initial=np.inf),
        )
        for d in devices
    ]
    sound = [(low, high) for low, high in brackets if low < high]
    if sound and max(low for low, _ in sound) >= min(high for _, high in sound):
        return "the devices' decisions show different thresholds"
    ranges = [(d.scores.min(), d.scores.max()) for d in devices if len(d.scores) >= ENOUGH_SCORES]
    if len(ranges) > 1:
        lows, highs = np.array(ranges).T
        spreads = highs - lows
        if lows.max() > highs.min() or spreads.max() > UNLIKE_SPREAD * spreads.min() > 0:
            return "the devices' scores lie on different scales"
    return None
