"""Error rates of verification, for attempts and for transactions."""

from collections.abc import Sequence
from functools import partial
from math import isnan

import numpy as np
from scipy.special import bdtr

from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import (
    GENUINE_OR_UNKNOWN,
    MATED,
    NON_MATED,
    RateEstimator,
    TrialSet,
)
from biotrial.analysis.measures.rows import AttemptLimit
from biotrial.analysis.measures.table import Verification, counted
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.derived import combined
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.records import Floats, Ints, Mask, gathered, known
from biotrial.schema.vocabulary import Kind, Outcome


def verification(
    replay: Replay, ftes: Sequence[Figure], confidence: Confidence
) -> list[Verification]:
    """Of each group, from its FTE."""
    estimator, groups = RateEstimator(replay, Kind.VERIFY, confidence), replay.groups
    rates = counted("verification", estimator)
    unlabelled = groups.any(estimator.genuine_or_unknown & ~estimator.mated)
    rejections = estimator.rejects(GENUINE_OR_UNKNOWN) if unlabelled.any() else None
    columns = zip(
        rates,
        ftes,
        _far_acquired(estimator, [own["far"] for own in rates]),
        _where(unlabelled, rejections, [own["frr"] for own in rates]),
        _by_attempts(estimator, unlabelled),
        zip(causes(replay, estimator.users_of_each), estimator.judged_twice, strict=True),
        estimator.fta_reasons(),
        groups.count(replay.dataset.mismatch & estimator.logged).tolist(),
        strict=True,
    )
    return [
        Verification(
            **own,
            far_acquired=acquired,
            gfrr=combined(lambda frr, fte: fte + (1 - fte) * frr, own["frr"], fte),
            gfar=combined(lambda far, fte: (1 - fte) * far, own["far"], fte),
            gfar_both_enrolled=combined(lambda far, fte: (1 - fte) ** 2 * far, own["far"], fte),
            rejection_rate=rejected,
            by_attempts=limits,
            causes={} if twice else why,
            fta_reasons=reasons,
            mismatches=mismatches,
        )
        for own, fte, acquired, rejected, limits, (why, twice), reasons, mismatches in columns
    ]


def _where(groups: Mask, these: list[Figure] | None, others: list[Figure]) -> list[Figure]:
    """`these` are needed only if there are such groups."""
    each = zip(groups.tolist(), these or others, others, strict=True)
    return [this if chosen else other for chosen, this, other in each]


def _far_acquired(estimator: RateEstimator, fars: list[Figure]) -> list[Figure]:
    if not (measured := np.array([far.measurable for far in fars])).any():
        return fars
    replay, dataset = estimator.replay, estimator.replay.dataset
    sampled = (dataset.first_acquired <= replay.ending) | (replay.verdict != REJECTED)
    if (untold := dataset.presented & ~known(dataset.acquired)).any():
        sampled |= untold[replay.ending]
    if not (differs := measured & replay.groups.any(estimator.non_mated & ~sampled)).any():
        return fars
    acquired = estimator.of_transactions(NON_MATED, replay.verdict, ACCEPTED, among=sampled)
    return _where(differs, acquired, fars)


def causes(replay: Replay, wanted: Mask) -> list[dict[str, int]]:
    """Each group's rejections by cause."""
    rows, cause, names = cause_of_each(replay, wanted)
    return replay.groups.tallies(cause, rows, names)


def cause_of_each(replay: Replay, wanted: Mask) -> tuple[Ints, Ints, list[str]]:
    """The rows of the rejections, their causes' codes, and the names of those.

    One is a failed acquisition if no attempt that it used gave a sample.
    """
    dataset, rows = replay.dataset, np.flatnonzero(wanted & (replay.verdict == REJECTED))
    ending, cause = replay.ending[rows], replay.outcome[rows].astype(np.int32)
    names = [outcome.word for outcome in Outcome] + ["failed acquisition", "not recorded"]
    names[Outcome.REJECT] = "non-match"
    plain = cause == Outcome.REJECT.value
    unsampled = dataset.first_acquired[rows] > ending
    cause[plain & unsampled] = names.index("failed acquisition")
    cause[plain & ~known(dataset.acquired[ending])] = names.index("not recorded")
    return rows, cause, names


def _by_attempts(estimator: RateEstimator, unlabelled: Mask) -> list[list[AttemptLimit]]:
    """`unlabelled` marks the groups with transactions of unknown truth."""
    replay, found = estimator.replay, [list[AttemptLimit]() for _ in unlabelled]
    if not estimator.all.any():
        return found
    listed = zip(estimator.limits(), estimator.unjudged, strict=True)
    limits = [[] if unjudged else own for own, unjudged in listed]
    if not any(limits):
        return found
    needed = np.array(estimator.highest(replay.rules.matches))
    mated, non_mated = (_first_match(estimator, trials) for trials in (MATED, NON_MATED))
    for limit in sorted(set().union(*limits)):
        rate = partial(estimator.of_transactions, verdict=replay.verdicts_at(limit), limit=limit)
        frrs, fars = rate(MATED, error=REJECTED), rate(NON_MATED, error=ACCEPTED)
        rejections = rate(GENUINE_OR_UNKNOWN, error=REJECTED) if unlabelled.any() else None
        guesses = _too_few(mated, needed, limit), 1 - _too_few(non_mated, needed, limit)
        columns = frrs, fars, _where(unlabelled, rejections, frrs), *(g.tolist() for g in guesses)
        for rows, own, frr, far, rejected, missed, passed in zip(
            found, limits, *columns, strict=True
        ):
            if limit in own:
                row = AttemptLimit(
                    max_attempts=limit,
                    frr=frr,
                    far=far,
                    rejection_rate=rejected,
                    frr_first_order=missed if frr.measurable and not isnan(missed) else None,
                    far_first_order=passed if far.measurable and not isnan(passed) else None,
                )
                rows.append(row)
    return found


def _first_match(estimator: RateEstimator, trials: TrialSet) -> Floats:
    """The share of first attempts that match, of those that use up an attempt; NaN if unknown."""
    replay, groups, first = estimator.replay, estimator.groups, estimator.replay.dataset.runs.first
    wanted, match = estimator.mask(trials), gathered(replay.match, first)
    if np.any(replay.rules.free_fta):
        wanted = wanted & ~((replay.dataset.acquired[first] == 0) & replay.rules.free_fta)
    unlike = groups.any(wanted & ~known(match) | (replay.rules.parts > 1))
    count = np.where(unlike, 0, groups.count(wanted))
    return np.asarray(groups.count(wanted & (match == ACCEPTED)) / np.where(count, count, np.nan))


def _too_few(chance: Floats, needed: Ints, limit: int) -> Floats:
    """The chance of fewer than `needed` matches in `limit` independent attempts."""
    return np.asarray(bdtr(needed - 1, limit, chance))
