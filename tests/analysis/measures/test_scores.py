from dataclasses import asdict
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri
from support import shared

from biotrial.analysis.measures.curves import Ranking
from biotrial.analysis.measures.det_bands import Comparisons
from biotrial.analysis.measures.scores import score_figures
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.errors import UsageError

FAILED = float("nan")
few_scores = st.lists(st.integers(-4, 8), min_size=1, max_size=14)


def anonymous(scores):
    return Comparisons.of(np.array(scores, float), np.full(len(scores), -1))


def figures(mated, non_mated, **options):
    return score_figures(anonymous(mated), anonymous(non_mated), Confidence(), **options)


def by_definition(mated, non_mated):
    """(threshold, FNMR, FMR) at every distinct score and one beyond the best."""
    scores = sorted({*mated, *non_mated})
    return [
        (
            threshold,
            Fraction(sum(score < threshold for score in mated), len(mated)),
            Fraction(sum(score >= threshold for score in non_mated), len(non_mated)),
        )
        for threshold in [*scores, max(scores[-1], -100) + 1]
    ]


def eers_by_definition(mated, non_mated):
    points = [point[1:] for point in by_definition(mated, non_mated)]
    a, b = [point for point in points if point[0] <= point[1]][-1]
    c, d = next(point for point in points if point[0] >= point[1])
    return min(a + b, c + d) / 2, a if a == b else (b * c - a * d) / (b - a + c - d)


@pytest.mark.parametrize(
    ("mated", "non_mated", "name", "expected"),
    [
        ([5, 5, 5, 5], [5, 5, 5, 5], "eer", 0.5),
        ([5, 5, 8, 9], [1, 2, 5, 5], "eer", 0.25),
        ([3, 6, 7, 9], [1, 2, 4, 5, 8], "eer", 0.225),
        ([3, 6, 7, 9], [1, 2, 4, 5, 8], "eer_interpolated", 0.25),
        ([5, 5, 9, 9], [0] * 9985 + [5] * 15, "fmr1000", 0.5),
        ([5, 6, 9, 10], [0] * 999 + [8], "fmr1000", 0),
        ([1] * 9 + [0], [0] * 98 + [1, 1], "zero_fmr", 1),
        ([1] * 9 + [FAILED], [0] * 990, "eer", 0),
        ([1] * 9 + [FAILED], [0] * 990, "eer_with_failures", 0.05),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_edge_cases(mated, non_mated, name, expected, sign):
    found = figures(np.multiply(mated, sign), np.multiply(non_mated, sign), distance=sign < 0)
    assert getattr(found, name).value == pytest.approx(expected)


@given(few_scores, few_scores, st.sampled_from([0, 0.1, 0.25, 0.5, 1]))
def test_figures_follow_their_definitions(mated, non_mated, target):
    found, points = figures(mated, non_mated, at_fmr=[target]), by_definition(mated, non_mated)
    eer, interpolated = eers_by_definition(mated, non_mated)
    assert found.eer.value == pytest.approx(eer)
    assert found.eer_interpolated.value == pytest.approx(interpolated)
    assert found.zero_fnmr.value == float(min(fmr for _, fnmr, fmr in points if fnmr == 0))
    (point,) = found.fnmr_at_fmr.values()
    best = min((fnmr, fmr, at) for at, fnmr, fmr in points if fmr <= Fraction(str(target)))
    assert (point.value, point.threshold) == (float(best[0]), best[2])
    for figure in (found.eer, found.eer_interpolated, point, found.zero_fmr, found.zero_fnmr):
        assert 0 <= figure.low <= figure.value <= figure.high <= 1


@given(few_scores, few_scores, st.integers(0, 20), st.integers(0, 20))
def test_failed_acquisitions_take_the_worst_score(mated, non_mated, some, others):
    found = figures(mated + [FAILED] * some, non_mated + [FAILED] * others)
    expected, _ = eers_by_definition(mated + [-99] * some, non_mated + [-99] * others)
    assert found.eer_with_failures.value == pytest.approx(expected)
    assert found.eer == figures(mated, non_mated).eer


@given(few_scores, few_scores)
def test_distances_give_the_same_rates_at_thresholds_in_their_own_units(mated, non_mated):
    scores = asdict(figures(mated, non_mated))
    distances = asdict(figures(np.negative(mated), np.negative(non_mated), distance=True))
    for name in ("eer", "fmr100", "zero_fmr", "zero_fnmr"):
        assert distances[name]["threshold"] == -scores[name]["threshold"]
        for part in ("value", "low", "high"):
            assert distances[name][part] == scores[name][part]


@given(few_scores, few_scores)
def test_the_curve_is_exact_and_its_corners_lose_nothing(mated, non_mated):
    ranking, points = Ranking.of(mated, non_mated), by_definition(mated, non_mated)
    every, corners = (
        list(zip(curve.threshold, curve.fnmr, curve.fmr, strict=True))
        for curve in (ranking.curve(corners=False), ranking.curve())
    )
    assert every == [tuple(map(float, point)) for point in points]
    assert {every[0], every[-1]} <= set(corners) <= set(every)
    for before, point, after in zip(every, every[1:], every[2:], strict=False):
        assert point in corners or before[1] == point[1] == after[1]


def test_thinning_keeps_the_shape_out_to_the_tails():
    random = np.random.default_rng(1)
    curve = Ranking.of(random.normal(4, 1, 20_000), random.normal(0, 1, 50_000)).curve()
    thin = curve.thinned(300)
    assert len(thin.threshold) <= 300 < len(curve.threshold)
    assert (thin.fmr[0], thin.fnmr[-1]) == (1, 1)
    before = thin.threshold.searchsorted(curve.threshold, "right") - 1
    for whole, kept in ((curve.fmr, thin.fmr), (curve.fnmr, thin.fnmr)):
        gap = ndtri(whole.clip(1e-4, 0.9999)) - ndtri(kept[before].clip(1e-4, 0.9999))
        assert np.abs(gap).max() < 0.15


def test_an_fmr_target_is_compared_exactly():
    found = figures([71], range(100), at_fmr=[0.29])  # 29 of 100 are at 71 or above
    assert found.fnmr_at_fmr["0.29"].value == 0


def test_an_fmr_outside_0_to_1_is_refused():
    with pytest.raises(UsageError, match="fraction"):
        figures([1], [0], at_fmr=[5])


@pytest.mark.parametrize(
    ("mated", "non_mated", "word"), [([], [1], "no mated"), ([1], [FAILED], "no non-mated")]
)
def test_one_side_alone_is_not_measurable(mated, non_mated, word):
    found = figures(mated, non_mated)
    assert found.fmr100.value is None
    assert word in found.eer.reason


def test_an_operating_point_beyond_the_data_keeps_its_value_and_says_so():
    found = figures([5, 6, 9, 10], [0] * 999 + [8])
    assert (found.fmr1000.value, found.fmr1000.high) == (0, 1)
    assert "0.37%" in found.fmr1000.caution  # 0 in 1,000 gives 0.00368
    assert found.fmr100.caution is None


@given(few_scores, few_scores, st.booleans(), st.sampled_from([1, 0.1, 1e-7, 12345.6]))
def test_distributions_agree_with_numpy(mated, non_mated, distance, scale):
    mated, non_mated = np.multiply(mated, scale), np.multiply(non_mated, scale)
    found = figures(mated, non_mated, distance=distance).distributions
    for side, scores in ((found.mated, mated), (found.non_mated, non_mated)):
        assert side.histogram == np.histogram(scores, found.edges)[0].tolist()
        assert sum(side.histogram) == side.count == len(scores)
        assert [side.min, side.p5, side.median, side.p95, side.max] == pytest.approx(
            np.percentile(scores, [0, 5, 50, 95, 100]), abs=1e-9
        )
        assert side.mean == pytest.approx(scores.mean(), abs=1e-9)
        if len(scores) > 1:
            assert side.sd == pytest.approx(scores.std(ddof=1), abs=1e-9)


def test_d_prime():
    assert figures([4, 6, 8], [-1, 1, 3]).distributions.d_prime == pytest.approx(2.5)


def test_pyeer_example():
    found = figures(*(np.loadtxt(shared(f"pyeer/exp1_{s}.txt")) for s in ("true", "false")))
    names = "eer", "fmr100", "fmr1000", "zero_fmr", "zero_fnmr"
    assert [getattr(found, name).value for name in names] == pytest.approx(
        [0.080862, 0.128894, 0.291443, 0.319012, 0.955758], abs=5e-7
    )


def test_intervals_cover_when_people_differ():
    random, people = np.random.default_rng(2), 30
    own = np.repeat(np.arange(people), 20)
    first, second = np.tile(np.nonzero(~np.eye(people, dtype=bool)), 3)
    true_eer, true_fnmr = ndtr(-1.25), ndtr(ndtri(0.95) - 2.5)
    covered = np.zeros(3)
    for _ in range(200):
        goat, lamb = random.normal(0, 0.6, people), random.normal(0, 0.4, people)
        mated = 2.5 + goat[own] + random.normal(0, 0.8, len(own))
        non_mated = lamb[first] + lamb[second] + random.normal(0, 0.68**0.5, len(first))
        found = score_figures(
            Comparisons.of(mated, own),
            Comparisons.of(non_mated, first, second),
            Confidence(),
            at_fmr=[0.05],
        )
        point, plain = found.fnmr_at_fmr["0.05"], figures(mated, non_mated).eer
        covered += [
            found.eer.low <= true_eer <= found.eer.high,
            point.low <= true_fnmr <= point.high,
            plain.low <= true_eer <= plain.high,
        ]
    assert covered[2] < 170 < 190 <= covered[:2].min()


@pytest.mark.filterwarnings("error")
def test_the_largest_float_may_stand_for_no_match():
    found = figures([1, 2], [3, np.finfo(float).max, np.finfo(float).max], distance=True)
    assert (found.eer.value, sum(found.distributions.non_mated.histogram)) == (0, 3)
