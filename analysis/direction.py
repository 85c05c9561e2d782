"""Guards against scores that are read the wrong way round, or on the wrong scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.records import Floats, Ints, known
from biotrial.schema.vocabulary import Kind

if TYPE_CHECKING:
    from biotrial.analysis.sample import Sample

ENOUGH_SCORES = 10  # to overrule a device's decisions, or to judge the spread of its scores
UNLIKE_SPREAD = 10  # a ratio of ranges, such as 0 to 1 against 0 to 100
BEYOND_CHANCE = 1.5  # standard errors of a rank sum; two scores against two can just reach it


@dataclass(frozen=True, kw_only=True)
class Lane:
    """One device's scores in one direction, turned so that higher is better."""

    name: str
    distance: bool
    thresholds: frozenset[float | None]
    count: int
    truths: tuple[bool, bool]  # whether it has mated scores, and non-mated ones
    span: tuple[float, float]
    bracket: tuple[float, float]  # its best non-match and worst match, which hold its threshold
    by_decision: int  # 1 if its matches score better than its non-matches, -1 if worse, else 0
    by_truth: int  # likewise, for mated and non-mated attempts


def lanes_of(sample: "Sample") -> list[Lane]:
    owner = sample.runs.owner
    bona_fide = sample.of_kind(Kind.VERIFY, Kind.IDENTIFY)
    rows = np.flatnonzero(known(sample.score) & bona_fide.take(owner))
    lane = (sample.transactions.device * 2 + sample.collection.distance).take(owner.take(rows))
    counts = np.bincount(lane)
    if np.count_nonzero(counts) > 1:
        rows = rows[np.argsort(lane.astype(np.min_scalar_type(len(counts))), kind="stable")]
    parts = enumerate(np.split(rows, np.cumsum(counts)[:-1]))
    return [_lane(sample, some, code // 2, bool(code % 2)) for code, some in parts if len(some)]


def _lane(sample: "Sample", rows: Ints, device: int, distance: bool) -> Lane:
    owners, decision = sample.runs.owner.take(rows), sample.attempts.decision[rows]
    scores, mated = sample.score.take(rows), sample.mated.take(owners)
    scores *= -1 if distance else 1
    matches, non_matches = scores[decision == 1], scores[decision == 0]
    genuine, impostor = scores[mated == 1], scores[mated == 0]
    by_decision = _lead(matches, non_matches, least=1)
    policies = [
        sample.policies[place]
        for place in np.bincount(sample.collected.take(owners)).nonzero()[0].tolist()
    ]
    # A few scores that run the other way overrule a default, but not what someone has stated.
    stated = by_decision > 0 or all(policy.distance is not None for policy in policies)
    by_truth = _lead(genuine, impostor, ENOUGH_SCORES if stated else 1)
    if by_truth < 0:
        judged = known(decision).any() or known(sample.transactions.outcome[owners]).any()
        if (judged or min(len(genuine), len(impostor)) == 1) and _by_chance(genuine, impostor):
            by_truth = 0
    return Lane(
        name=sample.records.names.devices[device],
        distance=distance,
        thresholds=frozenset(policy.threshold for policy in policies),
        count=len(rows),
        truths=(len(genuine) > 0, len(impostor) > 0),
        span=(scores.min(), scores.max()),
        bracket=(non_matches.max(initial=-np.inf), matches.min(initial=np.inf)),
        by_decision=by_decision,
        by_truth=by_truth,
    )


def _lead(these: Floats, those: Floats, least: int) -> int:
    """1 if these scores beat those, -1 if they trail in both mean and median, else 0."""
    if min(len(these), len(those)) < least:
        return 0
    if these.mean() > those.mean():
        return 1
    return -1 if these.mean() < those.mean() and np.median(these) <= np.median(those) else 0


def _by_chance(these: Floats, those: Floats) -> bool:
    """Whether these could trail those by luck, as when a small log holds one false accept."""
    ordered, pairs = np.sort(those), len(these) * len(those)
    won = (ordered.searchsorted(these).sum() + ordered.searchsorted(these, "right").sum()) / 2
    error = (pairs * (len(these) + len(those) + 1) / 12) ** 0.5
    return bool(pairs / 2 - won < BEYOND_CHANCE * error)


def check_direction(sample: "Sample") -> None:
    """Stop if a device's scores run against their declared direction."""
    for lane in sample.lanes:
        if min(lane.by_decision, lane.by_truth) >= 0:
            continue
        these, those = ("mated attempts", "non-mated ones")
        if lane.by_decision < 0:
            these, those = ("matches", "non-matches")
        found, declared = ("higher", "lower") if lane.distance else ("lower", "higher")
        if lane.by_decision > 0:
            remedy = "Its decisions agree with that, so check the ground truth."
        elif lane.distance:
            remedy = (
                "If they are similarities, use --similarity or set distance = false in the plan."
            )
        else:
            remedy = "If they are distances, add --distance or set distance = true in the plan."
        if lane.by_decision == 0 and lane.count < 2 * ENOUGH_SCORES:
            remedy += f" If not, confirm it with --{'distance' if lane.distance else 'similarity'}."
        where = f"On {quote(lane.name)}" if lane.name else "In this log"
        raise BiotrialError(
            f"{where}, {these} score {found} than {those}, yet {declared} scores are taken to "
            f"match. {remedy}"
        )


def check_one_scale(sample: "Sample") -> None:
    if _several(sample) and (reason := no_common_threshold(sample.lanes)):
        raise BiotrialError(
            f"One threshold cannot judge all devices, because {reason}. Choose a device with "
            "--where device=NAME, or give each its own threshold in the plan."
        )


def no_common_threshold(lanes: Sequence[Lane]) -> str | None:
    """Why one threshold cannot judge them all. Like devices may have been set differently."""
    if reason := _other_scales(lanes):
        return reason
    reason = _other_thresholds(lanes)
    return reason if reason and (_apart(lanes) or _sizes_differ(lanes, 2)) else None


def unlike_devices(sample: "Sample") -> str | None:
    """Why this sample's scores do not lie on one scale, or None if they may be pooled."""
    if sample.one_scale or not _several(sample):
        return None
    return _other_scales(sample.lanes) or _other_thresholds(sample.lanes)


def _several(sample: "Sample") -> bool:
    devices = sample.transactions.device
    return bool(len(devices) and (np.ptp(devices) or np.ndim(sample.collection.distance)))


def _other_thresholds(lanes: Sequence[Lane]) -> str | None:
    if len({lane.thresholds for lane in lanes}) > 1:
        return "the devices have different thresholds"
    sound = [lane.bracket for lane in lanes if lane.bracket[0] < lane.bracket[1]]
    if sound and max(low for low, _ in sound) >= min(high for _, high in sound):
        return "the devices' decisions show different thresholds"
    return None


def _other_scales(lanes: Sequence[Lane]) -> str | None:
    """Like is set against like: mated scores alone cover only a part of a device's scale."""
    if len({lane.distance for lane in lanes}) > 1:
        return "the devices score in opposite directions"
    ample = [lane for lane in lanes if lane.count >= ENOUGH_SCORES]
    alike = ([lane for lane in ample if lane.truths == t] for t in {lane.truths for lane in ample})
    spreads = [lane.span[1] - lane.span[0] for lane in ample if all(lane.truths)]
    telling = [lane for lane in lanes if lane.count >= ENOUGH_SCORES or all(lane.truths)]
    if any(map(_apart, alike)) or _differ(spreads) or _sizes_differ(telling):
        return "the devices' scores lie on different scales"
    return None


def _apart(lanes: Sequence[Lane]) -> bool:
    return max(lane.span[0] for lane in lanes) > min(lane.span[1] for lane in lanes)


def _sizes_differ(lanes: Sequence[Lane], ratio: float = UNLIKE_SPREAD) -> bool:
    return _differ([max(map(abs, lane.span)) for lane in lanes], ratio)


def _differ(sizes: Sequence[float], ratio: float = UNLIKE_SPREAD) -> bool:
    return max(sizes, default=0) > ratio * min(sizes, default=0) > 0
