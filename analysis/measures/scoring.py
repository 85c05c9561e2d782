"""The score figures and the DET curve of a data set's verification attempts."""

from collections.abc import Sequence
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
    (reasons, found), figures = _scored(replayed, system), {}
    if found:
        sides = found.mated, found.non_mated
        figures = scores_of_groups(*sides, confidence, found.distances, at_fmr, found.cautions)
        untold = Figure.not_measurable(NO_ACQUISITIONS)
        for group in figures.keys() & {*found.hides_failures.nonzero()[0].tolist()}:
            figures[group] = replace(figures[group], eer_with_failures=untold)
    none = cache(partial(no_scores, at_fmr=at_fmr))
    return [none(reason) if reason else figures[group] for group, reason in enumerate(reasons)]


def curve_of(dataset: Dataset) -> Curve | None:
    """None where the score figures are not measurable."""
    found = scored(replay(dataset, Policy()))
    return None if isinstance(found, str) else found.curve()


def scored(replayed: Replay) -> Scored | str:
    """The attempts behind the score figures of an undivided replay, or why there can be none."""
    (reason,), found = _scored(replayed, None)
    return found or reason or ""


def _scored(replayed: Replay, system: Mask | None) -> tuple[Reasons, Scored | None]:
    """`system` picks the attempts of one scale, where the data set has several."""
    dataset, estimator = replayed.dataset, RateEstimator(replayed, Kind.VERIFY).comparing
    if all(reasons := first_of(estimator.lacking(MATED), estimator.lacking(NON_MATED))):
        return reasons, None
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
        return reasons, None
    counted, groups = mated | non_mated, replayed.attempt_groups
    unscored = groups.count(counted & (dataset.acquired == 1) & ~has_score)
    for decision, word in enumerate(("non-matches", "matches")) if unscored.any() else ():
        alike = counted & (dataset.attempts.decision == decision)
        reason = f"the log has no scores for {word}; log the score of every comparison"
        none = (unscored > 0) & has(alike) & ~has(alike & has_score)
        reasons = first_of(reasons, where(none, reason))
    if not (measured := np.array([not reason for reason in reasons])).any():
        return reasons, None
    ranked = (has_score | (dataset.acquired == 0)) & groups.each_row(measured)

    def comparisons(wanted: Mask, *, paired: bool) -> Comparisons:
        rows, spans = groups.gather(wanted & ranked)
        members = estimator.members.take(gathered(owner, rows), paired=paired)
        return Comparisons(gathered(dataset.score, rows), members, dataset.pieces, spans.lengths)

    distance = groups.any(
        counted & has_score & dataset.runs.each_attempt(dataset.collection.distance)
    )
    untold = dataset.has(Caveat.NO_ACQUISITIONS)
    left_out = "leaves out acquired attempts with no score ({:,})"
    return reasons, Scored(
        comparisons(mated, paired=False),
        comparisons(non_mated, paired=True),
        distances={group: bool(distance[group]) for group in measured.nonzero()[0].tolist()},
        cautions=[left_out.format(count) if count else None for count in unscored.tolist()],
        hides_failures=has(dataset.runs.spread(untold) & counted if untold.any() else untold),
    )
