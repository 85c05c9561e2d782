"""Curves at transaction level: FRR against FAR, and success against the time allowed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED, UNDETERMINED
from biotrial.analysis.dataset.scales import why_not_pooled
from biotrial.analysis.measures.identification import NO_IDENTITIES
from biotrial.analysis.measures.rates import MATED, NON_MATED, RateEstimator, TrialSet
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.replay.searches import mated_verdict
from biotrial.analysis.thresholds.sweep import Sweep
from biotrial.schema.policy import Policy
from biotrial.schema.records import Floats, Mask, known
from biotrial.schema.vocabulary import Kind

if TYPE_CHECKING:
    import pandas as pd

POINTS = 400


@dataclass(frozen=True, kw_only=True)
class TransactionCurve:
    """From lenient to strict. The two ends of a rate differ where transactions are undetermined.

    For searches, the rates are FNIR and FPIR, and this is the open-set DET.
    """

    max_attempts: int
    threshold: Floats
    frr_at_least: Floats
    frr_at_most: Floats
    far_at_least: Floats
    far_at_most: Floats

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(vars(self))


@dataclass(frozen=True, kw_only=True)
class SuccessByTime:
    """The share of genuine transactions that had been accepted by each time."""

    seconds: Floats
    share: Floats
    transactions: int
    undetermined: int  # among them, and never counted as accepted


def transaction_curves(
    dataset: Dataset, policy: Policy, kind: Kind = Kind.VERIFY, rank: int = 1, points: int = POINTS
) -> list[TransactionCurve]:
    """One for each attempt limit up to the policy's; none if the log cannot support them.

    Every point is exact. With more distinct scores than `points`, only so many are thresholds.
    """
    estimator = RateEstimator(replay(dataset, policy), kind)
    if why_no_curves(estimator):
        return []
    sides = (MATED, REJECTED), (NON_MATED, ACCEPTED)
    scores = [_scores(estimator, wanted) for wanted, _ in sides]
    thresholds = _thresholds(estimator, scores, points)
    limits = [
        n for n in estimator.limits()[0] if not any(estimator.lacking_at(w, n)[0] for w, _ in sides)
    ]
    sweep = Sweep(policy=policy, limits=limits, thresholds=thresholds, rank=rank)

    def bounds(wanted: Mask, error: int) -> Floats:
        """At least and at most, by limit and threshold."""
        counts = [
            [[np.count_nonzero(row == v) for v in (error, UNDETERMINED)] for row in at.verdict]
            for at in sweep.over(dataset, wanted)
        ]
        shares: Floats = np.cumsum(counts, axis=2).T / np.count_nonzero(wanted)
        return shares

    frr, far = (bounds(estimator.mask(trials), error) for trials, error in sides)
    return [
        TransactionCurve(
            max_attempts=limit,
            threshold=thresholds,
            frr_at_least=frr[0, row],
            frr_at_most=frr[1, row],
            far_at_least=far[0, row],
            far_at_most=far[1, row],
        )
        for row, limit in enumerate(sweep.limits)
    ]


def why_no_curves(estimator: RateEstimator) -> str | None:
    dataset = estimator.replay.dataset
    for wanted in (MATED, NON_MATED):
        if reason := estimator.lacking_at(wanted, estimator.replay.policy.max_attempts)[0]:
            return reason
        if not known(dataset.score[estimator.attempts_of(wanted)]).any():
            return f"no {wanted.value} attempt has a score; log score"
    if reason := why_not_pooled(dataset):
        return reason
    ranks = dataset.mate_rank[estimator.attempts_of(MATED)]
    return NO_IDENTITIES if estimator.kind == Kind.IDENTIFY and not known(ranks).any() else None


def score_sign(estimator: RateEstimator) -> int:
    """-1 for distances. Times this, higher scores are better."""
    return -1 if np.any(estimator.of_its_attempts(estimator.replay.rules.distance)) else 1


def scores_in(estimator: RateEstimator, wanted: TrialSet) -> Floats:
    """Of these transactions' attempts, turned so that higher is better."""
    dataset = estimator.replay.dataset
    return (
        score_sign(estimator) * dataset.score[estimator.attempts_of(wanted) & known(dataset.score)]
    )


def _scores(estimator: RateEstimator, wanted: TrialSet) -> Floats:
    mates = estimator.replay.dataset.mate_score
    mates = score_sign(estimator) * mates[estimator.attempts_of(wanted) & known(mates)]
    return np.sort(np.append(scores_in(estimator, wanted), mates))


def _thresholds(estimator: RateEstimator, scores: list[Floats], points: int) -> Floats:
    """Crowded towards the worst mated and the best non-mated scores, as a DET plot is."""
    mated, non_mated = scores
    chosen = np.unique(np.concatenate(scores))
    if len(chosen) > points:
        sides = mated, non_mated[::-1]
        places = [np.geomspace(1, len(side), points // 2).round().astype(int) - 1 for side in sides]
        chosen = np.concatenate([side[at] for side, at in zip(sides, places, strict=True)])
    beyond = max(np.floor(chosen.max()) + 1, np.nextafter(chosen.max(), np.inf))
    own = score_sign(estimator) * np.unique(estimator.replay.rules.threshold)
    thresholds: Floats = (
        np.unique([*chosen, beyond, *own[known(own)]]) * score_sign(estimator) + 0.0
    )
    return thresholds


def success_by_time(
    dataset: Dataset, policy: Policy, rank: int = 1, points: int = POINTS
) -> SuccessByTime | None:
    """Of verifications and searches that are mated or of unknown truth, and have a time."""
    replayed = replay(dataset, policy)
    kinds = (RateEstimator(replayed, kind) for kind in (Kind.VERIFY, Kind.IDENTIFY))
    wanted = np.logical_or(*(estimator.genuine_or_unknown for estimator in kinds))
    wanted &= known(replayed.seconds) | replayed.open_ended
    verdict, count = mated_verdict(replayed, rank), int(np.count_nonzero(wanted))
    taken = np.sort(replayed.seconds[wanted & (verdict == ACCEPTED) & known(replayed.seconds)])
    if not len(taken):
        return None
    seconds = np.unique(taken[np.linspace(0, len(taken) - 1, points).round().astype(int)])
    return SuccessByTime(
        seconds=seconds,
        share=taken.searchsorted(seconds, "right") / count,
        transactions=count,
        undetermined=int(np.count_nonzero(wanted & ~known(verdict))),
    )
