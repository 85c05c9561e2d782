"""Error rates of verification, for attempts and for transactions."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import bdtr

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import RateEstimator, tally
from biotrial.analysis.replay.limits import ACCEPTED, REJECTED
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.derived import combined
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.records import Mask, known
from biotrial.schema.vocabulary import Kind, Outcome


@dataclass(frozen=True, kw_only=True)
class AttemptLimit:
    max_attempts: int
    frr: Figure
    far: Figure
    rejection_rate: Figure
    # What first attempts would predict if retries were independent. They are not.
    frr_first_order: float | None
    far_first_order: float | None


@dataclass(frozen=True, kw_only=True)
class Verification:
    fta: Figure
    fta_mated: Figure
    fta_first: Figure
    fnmr: Figure
    fnmr_first: Figure
    fmr: Figure
    frr: Figure
    far: Figure
    far_acquired: Figure  # less the transactions that gave no sample
    gfrr: Figure
    gfar: Figure
    gfar_both_enrolled: Figure
    rejection_rate: Figure
    by_attempts: list[AttemptLimit]
    causes: dict[str, int]  # of the rejections in `frr` or, with no mated ones, `rejection_rate`
    fta_reasons: dict[str, int]
    mismatches: int  # recorded outcomes that the collection policy contradicts


def verification(replay: Replay, fte: Figure, confidence: Confidence) -> Verification:
    counter, dataset = RateEstimator(replay, Kind.VERIFY, confidence), replay.dataset
    acquired = dataset.acquired == 1
    frr = counter.of_transactions(counter.mated, replay.verdict, REJECTED)
    far = counter.of_transactions(counter.non_mated, replay.verdict, ACCEPTED)
    all_known = np.array_equal(counter.mated, counter.genuine_or_unknown)

    compared = counter.comparing

    def matching(among: RateEstimator, transactions: Mask, wanted: Mask, error: int) -> Figure:
        reason = among.unjudged or "some attempts lack the decision or score needed"
        return among.of_attempts(transactions, wanted, replay.match, error, reason)

    first = acquired & (dataset.attempts.number == 1)
    return Verification(
        fta=counter.fta(counter.all),
        fta_mated=counter.fta(counter.mated),
        fta_first=counter.fta(counter.mated, first=True),
        fnmr=matching(compared, compared.mated, acquired, REJECTED),
        fnmr_first=matching(counter, counter.mated, first, REJECTED),
        fmr=matching(compared, compared.non_mated, acquired, ACCEPTED),
        frr=frr,
        far=far,
        far_acquired=_far_acquired(counter, far),
        gfrr=combined(lambda frr, fte: fte + (1 - fte) * frr, frr, fte),
        gfar=combined(lambda far, fte: (1 - fte) * far, far, fte),
        gfar_both_enrolled=combined(lambda far, fte: (1 - fte) ** 2 * far, far, fte),
        rejection_rate=frr if all_known else counter.rejection_rate(),
        by_attempts=_by_attempts(counter, all_known),
        causes=causes(replay, counter.mated if counter.mated.any() else counter.genuine_or_unknown),
        fta_reasons=counter.fta_reasons(),
        mismatches=int(np.count_nonzero(dataset.mismatch & counter.logged)),
    )


def _far_acquired(counter: RateEstimator, far: Figure) -> Figure:
    if not far.measurable:
        return far
    replay = counter.replay
    sampled = (replay.dataset.first_acquired <= replay.ending) | (replay.verdict != REJECTED)
    sampled |= (replay.dataset.presented & ~known(replay.dataset.acquired))[replay.ending]
    if sampled[counter.non_mated].all():
        return far
    return counter.of_transactions(counter.non_mated, replay.verdict, ACCEPTED, among=sampled)


def causes(replay: Replay, wanted: Mask) -> dict[str, int]:
    """Rejections by cause. One is a failed acquisition if no attempt that it used gave a sample."""
    dataset, rows = replay.dataset, np.flatnonzero(wanted & (replay.verdict == REJECTED))
    ending, cause = replay.ending[rows], replay.outcome[rows].astype(np.int32)
    names = [outcome.word for outcome in Outcome] + ["failed acquisition", "not recorded"]
    names[Outcome.REJECT] = "non-match"
    plain = cause == Outcome.REJECT.value
    unsampled = dataset.first_acquired[rows] > ending
    cause[plain & unsampled] = names.index("failed acquisition")
    cause[plain & ~known(dataset.acquired[ending])] = names.index("not recorded")
    return tally(cause, names)


def _by_attempts(counter: RateEstimator, all_known: bool) -> list[AttemptLimit]:
    replay = counter.replay
    if not counter.all.any() or counter.unjudged:
        return []
    needed = counter.highest(replay.rules.matches)
    mated, non_mated = (
        _first_match(counter, counter.mated),
        _first_match(counter, counter.non_mated),
    )

    def under(limit: int) -> AttemptLimit:
        rate = partial(counter.of_transactions, verdict=replay.verdicts_at(limit), limit=limit)
        frr, far = rate(counter.mated, error=REJECTED), rate(counter.non_mated, error=ACCEPTED)
        return AttemptLimit(
            max_attempts=limit,
            frr=frr,
            far=far,
            rejection_rate=frr if all_known else rate(counter.genuine_or_unknown, error=REJECTED),
            frr_first_order=None
            if mated is None or not frr.measurable
            else _too_few(mated, needed, limit),
            far_first_order=None
            if non_mated is None or not far.measurable
            else 1 - _too_few(non_mated, needed, limit),
        )

    return [under(limit) for limit in counter.limits()]


def _first_match(counter: RateEstimator, transactions: Mask) -> float | None:
    """The share of first attempts that match, of those that use up an attempt."""
    replay, first = counter.replay, counter.replay.dataset.runs.first
    free = (replay.dataset.acquired[first] == 0) & replay.rules.free_fta
    match = replay.match[first[transactions & ~free]]
    return np.count_nonzero(match) / len(match) if len(match) and known(match).all() else None


def _too_few(chance: float, needed: int, limit: int) -> float:
    """The chance of fewer than `needed` matches in `limit` independent attempts."""
    return float(bdtr(needed - 1, limit, chance))
