"""Equal error rates and operating points, with intervals that allow for subjects."""

from collections.abc import Mapping, Sequence

import numpy as np

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.curves import Ranking
from biotrial.analysis.measures.det_bands import Comparisons, DetBands
from biotrial.analysis.measures.distributions import distributions
from biotrial.analysis.measures.reasons import Reasons
from biotrial.analysis.measures.table import Scores, absent
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.errors import UsageError
from biotrial.schema.records import Floats


def no_scores(reason: str, at_fmr: Sequence[float] = ()) -> Scores:
    targets = dict.fromkeys(_targets(at_fmr), Figure.not_measurable(reason))
    return Scores(**absent("scores", reason), fnmr_at_fmr=targets)


def score_figures(
    mated: Comparisons,
    non_mated: Comparisons,
    confidence: Confidence,
    *,
    distance: bool = False,
    at_fmr: Sequence[float] = (),
) -> Scores:
    """Of one group."""
    for name, side in (("mated", mated), ("non-mated", non_mated)):
        if np.isnan(side.scores).all():
            return no_scores(f"no {name} attempt has a score", at_fmr)
    return scores_of_groups(mated, non_mated, confidence, {0: distance}, at_fmr, [None])[0]


def scores_of_groups(
    mated: Comparisons,
    non_mated: Comparisons,
    confidence: Confidence,
    distances: Mapping[int, bool],
    at_fmr: Sequence[float],
    cautions: Reasons,
) -> dict[int, Scores]:
    """Of the groups in `distances`, which must have scores on both sides."""
    sides = [side.spans.split(side.scores) for side in (mated, non_mated)]
    rankings, padded = {}, {}
    for group, distance in distances.items():
        (genuine, failed), (impostor, others) = (_ranked(s[group], distance) for s in sides)
        rankings[group] = Ranking(genuine[failed:], impostor[others:], distance)
        if failed or others:
            padded[group] = Ranking(genuine, impostor, distance)
    with_failures = {}
    if padded:
        with_failures = DetBands(mated, non_mated, padded, confidence, cautions).equal_error_rates()
    bands = DetBands(mated, non_mated, rankings, confidence, cautions, with_failures=False)
    equal, zero_fnmr = bands.equal_error_rates(), bands.zero_fnmr()
    asked = _targets(at_fmr)
    at = {target: bands.fnmr_at(target) for target in {0.01, 0.001, 0, *asked.values()}}
    return {
        group: Scores(
            eer=equal[group][0],
            eer_interpolated=equal[group][1],
            eer_with_failures=with_failures.get(group, equal[group])[0],
            fmr100=at[0.01][group],
            fmr1000=at[0.001][group],
            zero_fmr=at[0][group],
            zero_fnmr=zero_fnmr[group],
            fnmr_at_fmr={name: at[target][group] for name, target in asked.items()},
            distributions=distributions(ranking),
        )
        for group, ranking in rankings.items()
    }


def _targets(at_fmr: Sequence[float]) -> dict[str, float]:
    if not all(0 <= target <= 1 for target in at_fmr):
        raise UsageError("an FMR must be a fraction from 0 to 1, such as 0.0001")
    return {np.format_float_positional(float(target), trim="-"): target for target in at_fmr}


def _ranked(scores: Floats, distance: bool) -> tuple[Floats, int]:
    """As for a `Ranking`, after so many failed acquisitions with the worst score there can be."""
    turned, failed = np.multiply(scores, -1.0 if distance else 1.0), np.isnan(scores)
    turned[failed] = -np.inf
    turned.sort()
    return turned, int(np.count_nonzero(failed))
