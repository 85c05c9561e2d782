"""Which scores lie on one scale. They are pooled only where that is stated, never by their look."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from operator import or_

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.direction import ENOUGH_SCORES
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.levels import NOT_RECORDED, natural
from biotrial.analysis.dataset.score_scales import (
    ScoreScale,
    scale_codes,
    scales_of_each,
    score_scales,
)
from biotrial.schema.advice import Advice, Message, Option, Part
from biotrial.schema.errors import BiotrialError
from biotrial.schema.records import Mask, is_blank

UNLIKE_SPREAD = 10  # a ratio of ranges, such as 0 to 1 against 0 to 100
# What may set two scales apart, the strongest reason first.
COLUMNS = ("modality", "matcher", "score_scale", "device")
IF_SHARED = Advice(
    ". If they do share one, add ", Option("set", ("score_scale", "NAME")), " when reading them"
)
OR_IN_THE_PLAN = Advice(IF_SHARED, ", or give them one threshold in the plan")


def why_not_pooled(dataset: Dataset) -> str | None:
    """Why this data set's scores may not be pooled, with the way forward, or None if they may."""
    return why_each_not_pooled(dataset, Groups.one(len(dataset.transactions)))[0]


def why_each_not_pooled(dataset: Dataset, groups: Groups) -> list[str | None]:
    """The same of each group of its transactions."""
    if not _several(dataset):
        return [None] * groups.size
    return [_why_not_pooled(scales) for scales in scales_of_each(dataset, groups)]


def _why_not_pooled(scales: Sequence[ScoreScale]) -> str | None:
    if len(scales) < 2 or not (apart := _why_apart(scales)):
        return None
    return _not_pooled(*apart, dividing_column(scales))


@cache  # thousands of groups may have one reason
def _not_pooled(reason: str, remedy: Part, column: str) -> str:
    by = Advice("; use ", Option("by", column))
    return Message(f"{reason}, so their scores are not pooled", by, remedy)


def _why_apart(scales: Sequence[ScoreScale]) -> tuple[str, Part] | None:
    """The reason, and any remedy."""
    named = {scale.score_scale for scale in scales}
    if len({scale.modality for scale in scales}) > 1:
        return "each modality has a scale of its own", ""
    if len({scale.matcher for scale in scales}) > 1:
        return "each matcher has a scale of its own", ""
    if len({scale.distance for scale in scales}) > 1:
        return "the devices score in opposite directions", ""
    if len(named) == 1 and "" not in named:
        return None
    if len(named - {""}) > 1:
        return "the sources have scales of their own", IF_SHARED
    if reason := _other_scales(scales) or _other_thresholds(scales):
        return reason, ""
    if any(None in scale.thresholds for scale in scales):  # one threshold for all implies one scale
        return f"the {_nouns(scales)} are not known to share a scale", OR_IN_THE_PLAN
    return None


def dividing_column(scales: Sequence[ScoreScale]) -> str:
    return next(iter(_varying(scales)), "device")


def _varying(scales: Sequence[ScoreScale]) -> list[str]:
    return [name for name in COLUMNS if len({getattr(scale, name) for scale in scales}) > 1]


def _nouns(scales: Sequence[ScoreScale]) -> str:
    nouns = {"modality": "modalities", "score_scale": "sources"}
    return nouns.get(column := dividing_column(scales), f"{column}s")


def _several(dataset: Dataset) -> bool:
    """Whether there can be more than one scale, which is far quicker to tell than the scales."""
    transactions = dataset.transactions
    columns = (
        transactions.device,
        transactions.score_scale,
        dataset.parts.modality.codes,
        dataset.matcher,
    )
    varies = any(len(column) and not is_blank(column) and np.ptp(column) for column in columns)
    return varies or bool(np.ndim(dataset.collection.distance))


def scales_are_devices(dataset: Dataset) -> bool:
    return _varying(score_scales(dataset)) == ["device"]


def systems(dataset: Dataset) -> Iterator[tuple[str, Mask]]:
    """Where scores are not pooled, the attempts that lie on each scale."""
    if not why_not_pooled(dataset):
        return
    members: dict[str, list[ScoreScale]] = {}
    varying = _varying(score_scales(dataset))
    for scale in score_scales(dataset):
        # Devices that state one scale are one system.
        shares = bool(scale.score_scale) and varying != ["device"]
        parts = [getattr(scale, name) for name in varying if not (shares and name == "device")]
        parts = parts[::-1] if scale.matcher else parts  # as in `device, matcher`
        members.setdefault(", ".join(filter(None, parts)) or NOT_RECORDED, []).append(scale)
    codes = scale_codes(dataset)
    for name in sorted(members, key=natural):
        if len(members[name]) == 1 or not _why_apart(members[name]):
            yield name, reduce(or_, (codes == scale.code for scale in members[name]))


def check_one_scale(dataset: Dataset) -> None:
    """To give one threshold is to say that there is one scale. Stop if the scores belie it."""
    if _several(dataset) and (reason := no_common_threshold(scales := score_scales(dataset))):
        column = dividing_column(scales)
        in_plan = ", or give each its own threshold in the plan" * (column != "score_scale")
        raise BiotrialError(
            f"One threshold cannot judge all {_nouns(scales)}, because {reason}.",
            Advice(" Choose one with ", Option("where", (column, "NAME")), f"{in_plan}."),
        )


def no_common_threshold(scales: Sequence[ScoreScale]) -> str | None:
    """Why one threshold cannot judge them all. Like devices may have been set differently."""
    if len({scale.modality for scale in scales} - {""}) > 1:
        return "each modality has a scale of its own"
    if reason := _other_scales(scales):
        return reason
    reason = _other_thresholds(scales)
    return reason if reason and (_apart(scales) or _sizes_differ(scales, 2)) else None


def shown_unlike(scales: Sequence[ScoreScale]) -> bool:
    """Whether the scores themselves show that they come from different systems."""
    return len(scales) > 1 and bool(_other_scales(scales) or _other_thresholds(scales))


def _other_thresholds(scales: Sequence[ScoreScale]) -> str | None:
    if len({scale.thresholds for scale in scales}) > 1:
        return f"the {_nouns(scales)} have different thresholds"
    sound = [scale.bracket for scale in scales if scale.bracket[0] < scale.bracket[1]]
    if sound and max(low for low, _ in sound) >= min(high for _, high in sound):
        return f"the {_nouns(scales)}' decisions show different thresholds"
    return None


def _other_scales(scales: Sequence[ScoreScale]) -> str | None:
    """Like is set against like: mated scores alone cover only a part of a device's scale."""
    if len({scale.distance for scale in scales}) > 1:
        return f"the {_nouns(scales)} score in opposite directions"
    ample = [scale for scale in scales if scale.count >= ENOUGH_SCORES]
    alike = (
        [scale for scale in ample if scale.truths == t] for t in {scale.truths for scale in ample}
    )
    spreads = [scale.span[1] - scale.span[0] for scale in ample if all(scale.truths)]
    telling = [scale for scale in scales if scale.count >= ENOUGH_SCORES or all(scale.truths)]
    if any(map(_apart, alike)) or _differ(spreads) or _sizes_differ(telling):
        return f"the {_nouns(scales)}' scores lie on different scales"
    return None


def _apart(scales: Sequence[ScoreScale]) -> bool:
    return max(scale.span[0] for scale in scales) > min(scale.span[1] for scale in scales)


def _sizes_differ(scales: Sequence[ScoreScale], ratio: float = UNLIKE_SPREAD) -> bool:
    return _differ([max(map(abs, scale.span)) for scale in scales], ratio)


def _differ(sizes: Sequence[float], ratio: float = UNLIKE_SPREAD) -> bool:
    return max(sizes, default=0) > ratio * min(sizes, default=0) > 0
