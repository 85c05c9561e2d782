"""Which scores lie on one scale. They are pooled only where that is stated, never by their look."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.direction import ENOUGH_SCORES, ScoreScale, lane_codes
from biotrial.analysis.dataset.levels import NOT_RECORDED, natural
from biotrial.schema.errors import BiotrialError
from biotrial.schema.records import Mask, is_blank

UNLIKE_SPREAD = 10  # a ratio of ranges, such as 0 to 1 against 0 to 100
# What may set two lanes apart, the strongest reason first.
COLUMNS = ("modality", "score_scale", "device")
IF_SHARED = "If they do share one, add --set score_scale=NAME when reading them"


def why_not_pooled(dataset: Dataset) -> str | None:
    """Why this sample's scores may not be pooled, with the way forward, or None if they may."""
    if dataset.one_scale or not _several(dataset) or len(lanes := dataset.lanes) < 2:
        return None
    column = dividing_column(lanes)
    reason = _why_apart(lanes)
    return reason and f"{reason[0]}, so their scores are not pooled; use --by {column}{reason[1]}"


def _why_apart(lanes: Sequence[ScoreScale]) -> tuple[str, str] | None:
    """The reason, and any remedy."""
    scales = {lane.score_scale for lane in lanes}
    if len({lane.modality for lane in lanes}) > 1:
        return "each modality has a scale of its own", ""
    if len({lane.distance for lane in lanes}) > 1:
        return "the devices score in opposite directions", ""
    if len(scales) == 1 and "" not in scales:
        return None
    if len(scales - {""}) > 1:
        return "the sources have scales of their own", f". {IF_SHARED}"
    if reason := _other_scales(lanes) or _other_thresholds(lanes):
        return reason, ""
    if any(None in lane.thresholds for lane in lanes):  # one threshold for all implies one scale
        remedy = f". {IF_SHARED}, or give them one threshold in the plan"
        return f"the {_nouns(lanes)} are not known to share a scale", remedy
    return None


def dividing_column(lanes: Sequence[ScoreScale]) -> str:
    return next(iter(_varying(lanes)), "device")


def _varying(lanes: Sequence[ScoreScale]) -> list[str]:
    return [name for name in COLUMNS if len({getattr(lane, name) for lane in lanes}) > 1]


def _nouns(lanes: Sequence[ScoreScale]) -> str:
    nouns = {"modality": "modalities", "score_scale": "sources", "device": "devices"}
    return nouns[dividing_column(lanes)]


def _several(dataset: Dataset) -> bool:
    """Whether there can be more than one lane, which is far quicker to tell than the lanes."""
    transactions = dataset.transactions
    columns = (transactions.device, transactions.score_scale, dataset.modality)
    varies = any(len(column) and not is_blank(column) and np.ptp(column) for column in columns)
    return varies or bool(np.ndim(dataset.collection.distance))


def systems(dataset: Dataset) -> Iterator[tuple[str, Mask]]:
    """Where scores are not pooled, the attempts that lie on each scale."""
    if not why_not_pooled(dataset):
        return
    members: dict[str, list[ScoreScale]] = {}
    varying = _varying(dataset.lanes)
    for lane in dataset.lanes:
        # Devices that state one scale are one system.
        shares = bool(lane.score_scale) and varying != ["device"]
        parts = [getattr(lane, name) for name in varying if not (shares and name == "device")]
        members.setdefault(", ".join(filter(None, parts)) or NOT_RECORDED, []).append(lane)
    codes = lane_codes(dataset)
    for name in sorted(members, key=natural):
        if len(members[name]) == 1 or not _why_apart(members[name]):
            yield name, reduce(or_, (codes == lane.code for lane in members[name]))


def check_one_scale(dataset: Dataset) -> None:
    """To give one threshold is to say that there is one scale. Stop if the scores belie it."""
    if _several(dataset) and (reason := no_common_threshold(dataset.lanes)):
        column = dividing_column(dataset.lanes)
        in_plan = ", or give each its own threshold in the plan" * (column == "device")
        raise BiotrialError(
            f"One threshold cannot judge all {_nouns(dataset.lanes)}, because {reason}. Choose one "
            f"with --where {column}=NAME{in_plan}."
        )


def no_common_threshold(lanes: Sequence[ScoreScale]) -> str | None:
    """Why one threshold cannot judge them all. Like devices may have been set differently."""
    if len({lane.modality for lane in lanes} - {""}) > 1:
        return "each modality has a scale of its own"
    if reason := _other_scales(lanes):
        return reason
    reason = _other_thresholds(lanes)
    return reason if reason and (_apart(lanes) or _sizes_differ(lanes, 2)) else None


def _other_thresholds(lanes: Sequence[ScoreScale]) -> str | None:
    if len({lane.thresholds for lane in lanes}) > 1:
        return f"the {_nouns(lanes)} have different thresholds"
    sound = [lane.bracket for lane in lanes if lane.bracket[0] < lane.bracket[1]]
    if sound and max(low for low, _ in sound) >= min(high for _, high in sound):
        return f"the {_nouns(lanes)}' decisions show different thresholds"
    return None


def _other_scales(lanes: Sequence[ScoreScale]) -> str | None:
    """Like is set against like: mated scores alone cover only a part of a device's scale."""
    if len({lane.distance for lane in lanes}) > 1:
        return "the devices score in opposite directions"
    ample = [lane for lane in lanes if lane.count >= ENOUGH_SCORES]
    alike = ([lane for lane in ample if lane.truths == t] for t in {lane.truths for lane in ample})
    spreads = [lane.span[1] - lane.span[0] for lane in ample if all(lane.truths)]
    telling = [lane for lane in lanes if lane.count >= ENOUGH_SCORES or all(lane.truths)]
    if any(map(_apart, alike)) or _differ(spreads) or _sizes_differ(telling):
        return f"the {_nouns(lanes)}' scores lie on different scales"
    return None


def _apart(lanes: Sequence[ScoreScale]) -> bool:
    return max(lane.span[0] for lane in lanes) > min(lane.span[1] for lane in lanes)


def _sizes_differ(lanes: Sequence[ScoreScale], ratio: float = UNLIKE_SPREAD) -> bool:
    return _differ([max(map(abs, lane.span)) for lane in lanes], ratio)


def _differ(sizes: Sequence[float], ratio: float = UNLIKE_SPREAD) -> bool:
    return max(sizes, default=0) > ratio * min(sizes, default=0) > 0
