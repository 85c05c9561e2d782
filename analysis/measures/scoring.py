"""The score figures and the DET curve of a data set's verification attempts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.scales import why_each_not_pooled
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.curves import Curve, Ranking
from biotrial.analysis.measures.det_bands import Comparisons
from biotrial.analysis.measures.rates import MATED, NO_ACQUISITIONS, NON_MATED, RateEstimator
from biotrial.analysis.measures.reasons import Reasons, first_of, where
from biotrial.analysis.measures.scores import no_scores, scores_of_groups
from biotrial.analysis.measures.table import Scores
from biotrial.analysis.replay.replay import Replay, replay
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.policy import Policy
from biotrial.schema.records import Mask, gathered, known
from biotrial.schema.vocabulary import Caveat, Kind

AT_ONCE = 3_000_000  # attempts; ranking them takes some 40 bytes each


@dataclass(frozen=True)
class Scored:
    """The attempts of the groups that have score figures."""

    mated: Comparisons
    non_mated: Comparisons
    distances: dict[int, bool]  # of each such group
    cautions: Reasons
    hides_failures: Mask  # some source of a group's could not have shown a failed acquisition

    def curve(self, *, corners: bool = True) -> Curve:
        """Of the only group."""
        sides = self.mated.acquired_scores, self.non_mated.acquired_scores
        return Ranking.of(*sides, distance=self.distances[0]).curve(corners=corners)


def scores_of(
    replayed: Replay,
    confidence: Confidence,
    at_fmr: Sequence[float] = (),
    system: Mask | None = None,
) -> list[Scores]:
    """Of each group. Every recorded attempt counts, whatever the policy."""
    reasons, batches = _scored(replayed, system)
    figures: dict[int, Scores] = {}
    for batch in batches:
        found = batch()
        sides = found.mated, found.non_mated
        figures |= scores_of_groups(*sides, confidence, found.distances, at_fmr, found.cautions)
        untold = Figure.not_measurable(NO_ACQUISITIONS)
        for group in found.hides_failures.nonzero()[0].tolist():
            figures[group] = replace(figures[group], eer_with_failures=untold)
        del found, sides
    none = cache(partial(no_scores, at_fmr=at_fmr))
    return [none(reason) if reason else figures[group] for group, reason in enumerate(reasons)]


def curve_of(dataset: Dataset) -> Curve | None:
    """None where the score figures are not measurable."""
    found = scored(replay(dataset, Policy()))
    return None if isinstance(found, str) else found.curve()


def scored(replayed: Replay) -> Scored | str:
    """The attempts behind the score figures of an undivided replay, or why there can be none."""
    (reason,), batches = _scored(replayed, None)
    return reason or batches[0]()


def _scored(replayed: Replay, system: Mask | None) -> tuple[Reasons, list[Callable[[], Scored]]]:
    """`system` picks the attempts of one scale, where the data set has several.

    The groups with no reason come in batches, each of which is gathered when it is called.
    """
    dataset, estimator = replayed.dataset, RateEstimator(replayed, Kind.VERIFY).comparing
    if all(reasons := first_of(estimator.lacking(MATED), estimator.lacking(NON_MATED))):
        return reasons, []
    has_score, has, owner = known(dataset.score), replayed.any_attempt, dataset.runs.owner
    mated, non_mated = estimator.attempts_of(MATED), estimator.attempts_of(NON_MATED)
    if system is not None:
        mated, non_mated = mated & system, non_mated & system
    reasons = first_of(
        reasons,
        where(~has(has_score), "the log has no scores; log score"),
        where(~has(mated & has_score), "no mated attempt has a score; log score"),
        where(~has(non_mated & has_score), "no non-mated attempt has a score; log score"),
    )
    if system is None and not (replayed.one_scale or all(reasons)):
        reasons = first_of(reasons, why_each_not_pooled(dataset, replayed.groups))
    if all(reasons):
        return reasons, []
    counted, groups = mated | non_mated, replayed.attempt_groups
    unscored = groups.count(counted & (dataset.acquired == 1) & ~has_score)
    for decision, word in enumerate(("non-matches", "matches")) if unscored.any() else ():
        alike = counted & (dataset.attempts.decision == decision)
        reason = f"the log has no scores for {word}; log the score of every comparison"
        none = (unscored > 0) & has(alike) & ~has(alike & has_score)
        reasons = first_of(reasons, where(none, reason))
    if not (measured := np.array([not reason for reason in reasons])).any():
        return reasons, []
    distance = dataset.runs.each_attempt(dataset.collection.distance)
    distances = groups.any(counted & has_score & distance)
    untold, left_out = (
        dataset.has(Caveat.NO_ACQUISITIONS),
        "leaves out acquired attempts with no score ({:,})",
    )
    hides_failures = has(dataset.runs.spread(untold) & counted if untold.any() else untold)
    cautions = [left_out.format(count) if count else None for count in unscored.tolist()]
    ranked = has_score | (dataset.acquired == 0)
    mated, non_mated = mated & ranked, non_mated & ranked

    def comparisons(wanted: Mask, *, paired: bool) -> Comparisons:
        rows, spans = groups.gather(wanted)
        members = replayed.members.take(gathered(owner, rows), paired=paired)
        return Comparisons(gathered(dataset.score, rows), members, dataset.pieces, spans.lengths)

    def batch(chosen: Mask) -> Scored:
        own = groups.each_row(chosen)
        return Scored(
            comparisons(mated & own, paired=False),
            comparisons(non_mated & own, paired=True),
            distances={group: bool(distances[group]) for group in chosen.nonzero()[0].tolist()},
            cautions=cautions,
            hides_failures=hides_failures & chosen,
        )

    turn = np.cumsum(groups.count(counted) * measured) // AT_ONCE
    return reasons, [partial(batch, measured & (turn == n)) for n in np.unique(turn[measured])]
