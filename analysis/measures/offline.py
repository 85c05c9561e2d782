"""FMR and FAR from offline comparisons. They are never pooled with live impostors' trials."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from biotrial.analysis.dataset.limits import Setting
from biotrial.analysis.dataset.offline_scales import misfit
from biotrial.analysis.dataset.offline_scores import (
    matcher_policy,
    offline_scores_of,
)
from biotrial.analysis.dataset.references import attempt_ids, probing
from biotrial.analysis.dataset.scales import why_not_pooled
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.curves import Curve, Ranking
from biotrial.analysis.measures.rates import POOLS_UNLIKE, UNGROUPED, RateEstimator
from biotrial.analysis.measures.rows import OfflineLimit
from biotrial.analysis.measures.table import Offline, absent
from biotrial.analysis.replay.offline import OfflineReplay
from biotrial.analysis.replay.replay import Replay, replay_of
from biotrial.analysis.uncertainty.crossed import CrossedClusters, Crossing, crossed_rate
from biotrial.analysis.uncertainty.derived import cautioned
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.advice import Advice, Command, Message, Option
from biotrial.schema.errors import plural, quote
from biotrial.schema.records import Floats, Mask, known
from biotrial.schema.vocabulary import Caveat, Kind

NONE_GIVEN = Message(
    "there are no offline scores", Advice("; give them with ", Option("comparisons", "FILE"))
)
NO_PROBES = (
    "no offline score compares a sample from these mated verifications with another enrolled person"
)
NO_THRESHOLD = Message(
    "offline scores need a threshold; ",
    Advice("give ", Option("threshold"), ", or "),
    "state one in the plan",
)
SEVERAL = "several matchers gave offline scores, and each has figures of its own"
UNMEASURED = Offline(**absent("offline", NONE_GIVEN))


def offline_of_each(whole: Replay, confidence: Confidence) -> list[Offline]:
    """Each group's probes are crossed with the references by themselves."""
    dataset, groups = whole.dataset, whole.groups
    if groups.size == 1 or not dataset.offline:
        return [offline(whole, confidence)] * groups.size
    each = groups.split(np.arange(len(dataset.transactions)))
    return [
        offline(replay_of(dataset.without_candidates, rows, whole.policy), confidence)
        for rows in each
    ]


def offline(replayed: Replay, confidence: Confidence) -> Offline:
    if not ((scores := offline_scores_of(replayed.dataset)) and scores.by_matcher):
        return UNMEASURED
    found = {
        name: _figures(offline_estimator(replayed, confidence, name)) for name in scores.by_matcher
    }
    if scores.main is None:
        return Offline(**absent("offline", SEVERAL), matchers=found)
    return replace(found.pop(scores.main), matchers=found)


def offline_curve(replayed: Replay) -> Curve | None:
    """Of the live mated scores against the offline ones, if those overlap on one scale."""
    found = offline_estimator(replayed, Confidence())
    if isinstance(found, str) or why_not_pooled(found.dataset):
        return None
    dataset, scores = found.dataset, offline_scores_of(found.dataset)
    mated, impostor = dataset.score[known(dataset.score)], found.impostor_scores()
    if not (len(mated) and len(impostor) and scores and scores.is_live(scores.main or "")):
        return None
    curve = Ranking.of(mated, impostor, distance=dataset.is_distance(0)).curve().thinned()
    return curve if ((curve.false_matches > 0) & (curve.false_non_matches > 0)).any() else None


def offline_estimator(
    replayed: Replay, confidence: Confidence, matcher: str | None = None, among: Mask | None = None
) -> "OfflineEstimator | str":
    """Of this matcher's scores, or of the main one's; or why there is none."""
    dataset, policy = replayed.dataset, replayed.policy
    if not ((scores := offline_scores_of(dataset)) and scores.by_matcher):
        return NONE_GIVEN
    if judged_twice := RateEstimator(replayed, Kind.VERIFY).judged_twice[0]:
        return judged_twice
    if (matcher := scores.main if matcher is None else matcher) is None:
        return SEVERAL
    own = scores.by_matcher[matcher]
    pools = scores.references.pool[scores.references.rows(attempt_ids(dataset))]
    wanted = probing(dataset) & own.in_use[pools[dataset.runs.first]]
    if not wanted.any():
        return NO_PROBES
    if fault := misfit(scores, matcher, policy.threshold if matcher == scores.main else None):
        return fault
    stated = matcher_policy(dataset.plan, matcher)
    if matcher != scores.main:  # a threshold that was asked for is on the main one's scale
        if stated.threshold is None:
            return f"the plan gives matcher {quote(matcher)} no threshold; state one"
        policy = replace(policy, threshold=None, distance=None, modalities=None)
    offered = dataset.without_candidates.subset(np.flatnonzero(wanted[dataset.runs.owner]))
    crossed = OfflineReplay(own, offered, policy.over(stated), among)
    unjudged = np.isnan(offered.runs.each_attempt(crossed.rules.threshold))
    if (unjudged & crossed.probes).any():
        return NO_THRESHOLD
    return OfflineEstimator(crossed, replayed, confidence)


class OfflineEstimator:
    def __init__(self, crossed: OfflineReplay, live: Replay, confidence: Confidence) -> None:
        self.crossed, self.live, self.confidence = crossed, live, confidence
        self.dataset = crossed.dataset
        self.every = np.ones(len(self.dataset.transactions), bool)

    def _clusters(self, trials: Crossing) -> CrossedClusters:
        return CrossedClusters(trials, self.dataset.pieces.among(self.dataset.people))

    @cached_property
    def clusters(self) -> CrossedClusters:
        """The people behind all the offline transactions."""
        return self._clusters(self.crossed.transactions(self.every))

    @cached_property
    def missing_pairs(self) -> int:
        return self.crossed.missing_pairs

    def fmr(self) -> Figure:
        if not self.crossed.comparisons.total:
            return Figure.not_measurable(NO_PROBES)
        clusters = self._clusters(self.crossed.comparisons)
        figure = crossed_rate(clusters, self.crossed.matches, self.confidence)
        caution = f"leaves out {plural(self.missing_pairs, 'pair')} with no score"
        return cautioned(figure, caution) if self.missing_pairs else figure

    def far(self, limit: Setting | None = None, wanted: Mask | None = None) -> Figure:
        """Under the policy's attempt limit, or another."""
        asked = self.live.policy.max_attempts if limit is None else limit
        if (asked or 1) > 1 and self.dataset.has(Caveat.UNGROUPED).all():
            return Figure.not_measurable(UNGROUPED)
        crossed = self.crossed
        clusters = self.clusters if wanted is None else self._clusters(crossed.transactions(wanted))
        if not (clusters.crossing.total and crossed.comparisons.total):
            return Figure.not_measurable(NO_PROBES)
        limit = crossed.rules.max_attempts if limit is None else limit
        surely, possibly = crossed.accepted(self.every if wanted is None else wanted, limit)
        figure = crossed_rate(clusters, surely, self.confidence)
        if not (undetermined := possibly.total - surely.total):
            return figure
        at_worst = crossed_rate(clusters, possibly, self.confidence)
        return replace(
            figure,
            value=None,
            undetermined=undetermined,
            at_least=figure.value,
            at_most=at_worst.value,
            high=at_worst.high,
            method=at_worst.method,
            reason=self._why_open(),
        )

    def _why_open(self) -> str:
        if self.dataset.partial.any():
            return "some transactions lie only partly in this group"
        if missing := self.missing_pairs:
            listing = Advice(
                "; ", Command("pairs"), " with ", Option("missing", True), " lists them"
            )
            return Message(f"there is no score for {plural(missing, 'pair')}", listing)
        return "some attempts are missing, or lack the time or the instance needed"

    def far_acquired(self, far: Figure) -> Figure:
        sampled = self.dataset.first_acquired <= self.crossed.usual_walk.deciding
        sampled |= self.dataset.runs.count(self.crossed.probes & ~known(self.dataset.acquired)) > 0
        return far if sampled.all() or not far.measurable else self.far(wanted=sampled)

    def impostor_scores(self) -> Floats:
        return self.crossed.scores.impostor_scores(self.crossed.rows[self.crossed.probes])

    def limits(self) -> list[int]:
        return RateEstimator(self.live, Kind.VERIFY).limits()[0]

    def attempts(self) -> tuple[float, float]:
        """The mean numbers that a live transaction offered, and that it was allowed."""
        dataset, allowed = self.dataset, self.crossed.rules.max_attempts
        offered = self.crossed.usual_walk.used - dataset.runs.count(~dataset.presented)
        return float(np.minimum(offered, allowed).mean()), float(np.mean(allowed))


def fewer_attempts(offered: float, allowed: float) -> str:
    return (
        f"the stored transactions hold {offered:.2f} attempts on average, of {allowed:.3g} "
        "allowed, so an impostor who used them all would be accepted more often"
    )


def _figures(estimator: OfflineEstimator | str) -> Offline:
    if isinstance(estimator, str):
        return Offline(**absent("offline", estimator))
    far, (offered, allowed) = estimator.far(), estimator.attempts()
    rates = {"far": far, "far_acquired": estimator.far_acquired(far)}
    if offered < allowed:
        fewer = fewer_attempts(offered, allowed)
        rates = {name: cautioned(f, fewer) if f.measurable else f for name, f in rates.items()}
    rates["fmr"] = estimator.fmr()
    if estimator.live.pools_unlike:
        rates = {n: cautioned(f, POOLS_UNLIKE) if f.measurable else f for n, f in rates.items()}
    return Offline(
        fmr=rates["fmr"],
        far=rates["far"],
        far_acquired=rates["far_acquired"],
        missing_pairs=estimator.missing_pairs,
        subjects=estimator.dataset.pieces.fewest_people(estimator.clusters.present).item(),
        attempts_offered=offered,
        attempts_allowed=allowed,
        by_attempts=[
            OfflineLimit(max_attempts=n, far=estimator.far(n)) for n in estimator.limits()
        ],
    )
