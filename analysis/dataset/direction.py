"""Guards against scores that are read the wrong way round."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.score_scales import (
    ScoreScale,
    bona_fide_scores,
    scale_codes,
    score_scales,
)
from biotrial.schema.advice import Advice, Option, Part
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.records import Floats, Ints, known

ENOUGH_SCORES = 10  # to overrule a device's decisions, or to judge the spread of its scores
BEYOND_CHANCE = 1.5  # standard errors of a rank sum; two scores against two can just reach it
CLEARLY = 0.75  # the share of pairs in the wrong order that shows a reversed scale, and not noise


class Direction(NamedTuple):
    by_decision: (
        int  # 1 if a scale's matches score better than its non-matches, -1 if worse, else 0
    )
    by_truth: int  # likewise, for mated and non-mated attempts
    clearly_reversed: bool  # of the scores that trail, if any do


def _direction(dataset: Dataset, scale: ScoreScale, rows: Ints) -> Direction:
    owners, decision = dataset.runs.owner.take(rows), dataset.attempts.decision[rows]
    scores, mated = dataset.score.take(rows), dataset.mated.take(owners)
    scores *= -1 if scale.distance else 1
    matches, non_matches = scores[decision == 1], scores[decision == 0]
    genuine, impostor = scores[mated == 1], scores[mated == 0]
    by_decision = _lead(matches, non_matches, least=1)
    # A few scores that run the other way overrule a default, but not what someone has stated.
    stated = by_decision > 0 or scale.direction_stated
    by_truth = _lead(genuine, impostor, ENOUGH_SCORES if stated else 1)
    if by_truth < 0:
        judged = known(decision).any() or known(dataset.transactions.outcome[owners]).any()
        if (judged or min(len(genuine), len(impostor)) == 1) and _by_chance(genuine, impostor):
            by_truth = 0
    these, those = (matches, non_matches) if by_decision < 0 else (genuine, impostor)
    clearly = min(by_decision, by_truth) < 0 and share_lost(these, those) >= CLEARLY
    return Direction(by_decision, by_truth, clearly)


def _lead(these: Floats, those: Floats, least: int) -> int:
    """1 if these scores beat those, -1 if they trail in both mean and median, else 0."""
    if min(len(these), len(those)) < least:
        return 0
    if these.mean() > those.mean():
        return 1
    return -1 if these.mean() < those.mean() and np.median(these) <= np.median(those) else 0


def share_lost(these: Floats, those: Floats) -> float:
    """Of all pairs, those in which one of these scores worse. A tie counts as half."""
    ordered = np.sort(those)
    won = (ordered.searchsorted(these).sum() + ordered.searchsorted(these, "right").sum()) / 2
    return float(1 - won / (len(these) * len(those)))


def _by_chance(these: Floats, those: Floats) -> bool:
    """Whether these could trail those by luck, as when a small log holds one false accept."""
    error = ((len(these) + len(those) + 1) / (12 * len(these) * len(those))) ** 0.5
    return bool(share_lost(these, those) - 0.5 < BEYOND_CHANCE * error)


def check_direction(dataset: Dataset) -> None:
    """Stop if a device's scores run against their declared direction."""
    scales = score_scales(dataset)
    if not (doubtful := [scale for scale in scales if not scale.in_order]):
        return
    codes, doubts = scale_codes(dataset), [scale.code for scale in doubtful]
    places = Groups(np.searchsorted(doubts, codes), len(doubts) + 1)
    rows, spans = places.gather(bona_fide_scores(dataset) & np.isin(codes, doubts))
    for scale, own in zip(doubtful, spans.split(rows), strict=False):
        found = _direction(dataset, scale, own)
        if min(found.by_decision, found.by_truth) < 0:
            name = (
                scale.matcher
                or scale.device
                or (scale.modality or scale.score_scale) * (len(scales) > 1)
            )
            place = f"On {quote(name)}, " if name else "In this log, "
            raise BiotrialError(place, *_fault(scale, found))


def _fault(scale: ScoreScale, seen: Direction) -> Iterator[Part]:
    these, those = ("mated attempts", "non-mated ones")
    if seen.by_decision < 0:
        these, those = ("matches", "non-matches")
    found, declared = ("higher", "lower") if scale.distance else ("lower", "higher")
    stated, other = Option("distance", scale.distance), Option("distance", not scale.distance)
    if not seen.clearly_reversed:
        yield f"the scores hardly tell {these} from {those}: the columns or labels may be wrong."
    else:
        yield f"{these} score {found} than {those}, yet {declared} scores are taken to match. "
        if seen.by_decision > 0:
            yield "Its decisions agree with that, so check the ground truth."
        else:
            yield f"If they are {'similarities' if scale.distance else 'distances'}, "
            yield Advice("use " if scale.distance else "add ", other, " or ")
            yield f"set distance = {'false' if scale.distance else 'true'} in the plan."
    if seen.by_decision == 0 and scale.count < 2 * ENOUGH_SCORES:
        doubt = "not" if seen.clearly_reversed else "they are right"
        yield Advice(f" If {doubt}, confirm it with ", stated, ".")
