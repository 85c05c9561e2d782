"""Guards against scores that are read the wrong way round."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.records import Floats, Ints, is_blank, known
from biotrial.schema.vocabulary import Kind

if TYPE_CHECKING:
    from biotrial.analysis.dataset.dataset import Dataset

ENOUGH_SCORES = 10  # to overrule a device's decisions, or to judge the spread of its scores
BEYOND_CHANCE = 1.5  # standard errors of a rank sum; two scores against two can just reach it


@dataclass(frozen=True, kw_only=True)
class ScoreScale:
    """One device's scores of one scale, modality and direction, turned so that higher is better."""

    code: int  # see `lane_codes`
    device: str
    score_scale: str  # like the device and the modality, empty where it is not named
    modality: str
    distance: bool
    thresholds: frozenset[float | None]
    count: int
    truths: tuple[bool, bool]  # whether it has mated scores, and non-mated ones
    span: tuple[float, float]
    bracket: tuple[float, float]  # its best non-match and worst match, which hold its threshold
    by_decision: int  # 1 if its matches score better than its non-matches, -1 if worse, else 0
    by_truth: int  # likewise, for mated and non-mated attempts


def lane_codes(dataset: "Dataset") -> Ints:
    """For each attempt, a number that those of one lane share."""
    transactions = dataset.transactions
    codes = transactions.device * 2 + dataset.collection.distance
    if not is_blank(transactions.score_scale):
        codes = (
            codes * np.int64(len(dataset.records.names.labels) + 1) + transactions.score_scale + 1
        )
    each: Ints = codes.take(dataset.runs.owner)
    return (
        each * np.int64(len(dataset.modalities) + 1) + dataset.modality + 1
        if dataset.modalities
        else each
    )


def lanes_of(dataset: "Dataset") -> list[ScoreScale]:
    bona_fide = dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY)
    rows = np.flatnonzero(known(dataset.score) & bona_fide.take(dataset.runs.owner))
    if not len(rows):
        return []
    codes = lane_codes(dataset).take(rows)
    if np.ptp(codes):
        order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
        rows, codes = rows[order], codes[order]
    starts = np.flatnonzero(codes[1:] != codes[:-1]) + 1
    parts = zip(np.split(rows, starts), codes[np.append(0, starts)].tolist(), strict=True)
    return [_lane(dataset, some, code) for some, code in parts]


def _lane(dataset: "Dataset", rows: Ints, code: int) -> ScoreScale:
    first, names = dataset.runs.owner[rows[0]], dataset.records.names
    distance = bool(np.broadcast_to(dataset.collection.distance, len(dataset.transactions))[first])
    owners, decision = dataset.runs.owner.take(rows), dataset.attempts.decision[rows]
    scores, mated = dataset.score.take(rows), dataset.mated.take(owners)
    scores *= -1 if distance else 1
    matches, non_matches = scores[decision == 1], scores[decision == 0]
    genuine, impostor = scores[mated == 1], scores[mated == 0]
    by_decision = _lead(matches, non_matches, least=1)
    policies = [
        dataset.policies[place]
        for place in np.bincount(dataset.collected.take(owners)).nonzero()[0].tolist()
    ]
    # A few scores that run the other way overrule a default, but not what someone has stated.
    stated = by_decision > 0 or all(policy.distance is not None for policy in policies)
    by_truth = _lead(genuine, impostor, ENOUGH_SCORES if stated else 1)
    if by_truth < 0:
        judged = known(decision).any() or known(dataset.transactions.outcome[owners]).any()
        if (judged or min(len(genuine), len(impostor)) == 1) and _by_chance(genuine, impostor):
            by_truth = 0
    return ScoreScale(
        code=code,
        device=names.devices[dataset.transactions.device[first]],
        score_scale=[*names.labels, ""][dataset.transactions.score_scale[first]],
        modality=[*dataset.modalities, ""][dataset.modality[rows[0]]],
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


def check_direction(dataset: "Dataset") -> None:
    """Stop if a device's scores run against their declared direction."""
    for lane in dataset.lanes:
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
        name = lane.device or (lane.modality or lane.score_scale) * (len(dataset.lanes) > 1)
        where = f"On {quote(name)}" if name else "In this log"
        raise BiotrialError(
            f"{where}, {these} score {found} than {those}, yet {declared} scores are taken to "
            f"match. {remedy}"
        )
