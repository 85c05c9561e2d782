import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from biotrial.analysis.uncertainty.differences import mean_difference, rate_difference
from biotrial.analysis.uncertainty.intervals import Confidence, Trials

CONFIDENCE = Confidence()


def ends(figure):
    return figure.low, figure.high


def test_times_of_the_same_people_give_the_paired_t_interval():
    random, people = np.random.default_rng(1), np.repeat(np.arange(12), 4)
    first, second = random.normal(8, 3, 12)[people] + random.normal([[0], [1]], 1, (2, 48))
    expected = stats.ttest_rel(first.reshape(12, 4).mean(1), second.reshape(12, 4).mean(1))
    found = mean_difference(Trials(first, people), Trials(second, people), CONFIDENCE)
    assert ends(found) == pytest.approx(tuple(expected.confidence_interval()))
    assert "12 of 12" in found.method
    backwards = Trials(first[::-1], people[::-1])
    assert found == mean_difference(backwards, Trials(second, people), CONFIDENCE)


@pytest.mark.parametrize("people", [np.arange(400), np.full(400, -1)])
def test_times_of_different_people_give_welchs_interval(people):
    times = np.random.default_rng(2).lognormal(2, 0.5, 400)
    sides = Trials(times[:150], people[:150]), Trials(times[150:], people[150:])
    expected = stats.ttest_ind(times[:150], times[150:], equal_var=False).confidence_interval()
    assert ends(mean_difference(*sides, CONFIDENCE)) == pytest.approx(tuple(expected), abs=0.01)


def test_one_subject_gives_a_difference_without_an_interval():
    one = Trials(np.array([1.0, 2, 3]), np.zeros(3, int))
    found = mean_difference(one, Trials(np.array([4.0, 6]), np.arange(2)), CONFIDENCE)
    assert (found.value, found.low) == (-3, None)


def test_independent_rates_combine_their_exact_intervals():
    sides = (Trials(np.arange(n) < e, np.full(n, -1)) for e, n in ((56, 70), (48, 80)))
    a, b = stats.binomtest(56, 70).proportion_ci(), stats.binomtest(48, 80).proportion_ci()
    assert ends(rate_difference(*sides, CONFIDENCE)) == pytest.approx(
        (0.2 - np.hypot(0.8 - a.low, b.high - 0.6), 0.2 + np.hypot(a.high - 0.8, 0.6 - b.low))
    )


def test_pairing_shows_a_difference_that_two_crews_could_not():
    random, people = np.random.default_rng(3), np.repeat(np.arange(80), 30)
    own = random.normal(-0.8, 1.2, 80)[people]
    first, second = (random.random(2400) < ndtr(own + shift) for shift in (0.35, 0))
    paired = rate_difference(Trials(first, people), Trials(second, people), CONFIDENCE)
    apart = rate_difference(Trials(first, people), Trials(second, people + 80), CONFIDENCE)
    assert apart.low < 0 < paired.low


@pytest.mark.parametrize("errors", [0, 100, 200])
def test_identical_results_do_not_prove_that_there_is_no_difference(errors):
    same = Trials(np.arange(200) < errors, np.repeat(np.arange(20), 10))
    found = rate_difference(same, same, CONFIDENCE)
    assert found.low < -0.1 < 0.1 < found.high


@pytest.mark.parametrize("shared", [0, 15, 30])
@pytest.mark.parametrize("non_mated", [False, True])
def test_rate_differences_cover_however_the_crews_overlap(shared, non_mated):
    random, covered = np.random.default_rng(4), 0
    roles = np.nonzero(~np.eye(30, dtype=bool)) if non_mated else [np.repeat(np.arange(30), 10)]
    spread = np.sqrt(1 + len(roles) * 0.7**2)
    for _ in range(200):
        own, sides = random.normal(0, 0.7, 60), []
        for level, offset in ((-1.2, 0), (-1.6, 30 - shared)):
            codes = [role + offset for role in roles]
            chance = ndtr(level + sum(own[role] for role in codes))
            sides.append(Trials(random.random(len(chance)) < chance, *codes))
        found = rate_difference(*sides, CONFIDENCE)
        covered += found.low <= ndtr(-1.2 / spread) - ndtr(-1.6 / spread) <= found.high
    assert covered >= 186
