"""The policy that a replay came to, as a reader is told it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import narrowest, numbered, tally
from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.replay.replay import Replay, replay_of
from biotrial.schema.policy import Modality
from biotrial.schema.records import Ints, Mask, chunks
from biotrial.schema.vocabulary import UNKNOWN


@dataclass(frozen=True, kw_only=True)
class PolicyInForce:
    """A setting is None where there is none, or where it is one of those that vary."""

    replayed: bool  # False: the recorded outcomes stand
    max_attempts: int | None
    threshold: float | None
    distance: bool | None
    matches: int | None
    free_fta: bool | None
    time_limit: float | None
    pad_blocks: bool | None
    must_match: str | None  # "all" or "any", where there are several modalities or instances
    modalities: dict[str, Modality]  # where each has a threshold of its own
    varies: list[str]  # settings that differ between devices or over the trial


def policies_in_force(whole: Replay) -> list[PolicyInForce]:
    """That of each group. It is read off one transaction of each sort that the group has."""
    if (groups := whole.groups).size == 1:
        return [policy_in_force(whole)]
    dataset = whole.dataset.without_candidates
    sorts = _sorts(whole.dataset)
    example = np.zeros(int(sorts.max()) + 1, np.int64)
    for some in chunks(len(sorts)):
        example[sorts[some].astype(np.intp)] = np.arange(len(sorts[some])) + some.start

    @cache
    def of(*own: int) -> PolicyInForce:
        return policy_in_force(replay_of(dataset, np.sort(example[[*own]]), whole.policy))

    group, held = groups.distinct(sorts, np.ones(len(sorts), bool))
    return [of(*own.tolist()) for own in Spans(tally(group, groups.size)).split(held)]


def _sorts(dataset: Dataset) -> Ints:
    """A number for each transaction, shared by those with the same bearing on the policy."""
    sorts: Ints = dataset.collected.astype(narrowest(2 * len(dataset.policies))) * 2
    sorts += dataset.recognition

    def refined(codes: Ints | Mask) -> Ints:
        return numbered(sorts * np.int64(int(codes.max()) + 1) + codes)[1]

    for part in (dataset.parts.modality, dataset.parts.instance):
        if part.names:
            sorts = refined(dataset.transactions.device)
            for code in range(UNKNOWN, len(part.names)):
                sorts = refined(dataset.runs.count(part.codes == code) > 0)
    return sorts


def policy_in_force(replayed: Replay) -> PolicyInForce:
    names = ("max_attempts", "threshold", "distance", "matches", "free_fta", "time_limit")
    rules = {name: getattr(replayed.rules, name) for name in (*names, "pad_blocks")}
    settings: dict[str, Any] = {
        name: value.item() if not np.ndim(value) and np.isfinite(value) else None
        for name, value in rules.items()
    }
    varies = [name for name, value in rules.items() if np.ndim(value)]
    modalities = _modalities(replayed) if "threshold" in varies else {}
    if modalities:
        varies = [name for name in varies if name not in ("threshold", "distance")]
    must_match = None
    if replayed.rules.part is not None:
        every = (replayed.rules.parts > 1)[replayed.dataset.recognition]
        must_match = "all" if every.all() else None
        varies += ["must_match"] * bool(every.any() and not every.all())
    elif replayed.dataset.parts.several(replayed.dataset.recognition[replayed.dataset.runs.owner]):
        must_match = "any"
    return PolicyInForce(
        replayed=replayed.policy.replays,
        varies=varies,
        must_match=must_match,
        modalities=modalities,
        **settings,
    )


def _modalities(replayed: Replay) -> dict[str, Modality]:
    """Empty unless each modality has one threshold and one direction."""
    dataset, found = replayed.dataset, {}
    modality, rules, runs = dataset.parts.modality, replayed.rules, dataset.runs
    for code, name in enumerate(modality.names):
        own = (modality.codes == code) & dataset.recognition[runs.owner]
        threshold, distance = (
            np.unique(np.broadcast_to(runs.each_attempt(setting), len(own))[own]).tolist()
            for setting in (rules.threshold, rules.distance)
        )
        if len(threshold) > 1 or len(distance) > 1:
            return {}
        if threshold and np.isfinite(threshold[0]):
            found[name] = Modality(threshold=threshold[0], distance=distance[0])
    return found
