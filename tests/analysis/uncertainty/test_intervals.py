from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import crews
from biotrial.analysis.uncertainty.bootstrap import resampled_rates
from biotrial.analysis.uncertainty.intervals import Confidence, rate
from biotrial.schema.errors import UsageError
from biotrial.schema.records import blank

DEFAULT, BOOTSTRAP = Confidence(), Confidence(method="bootstrap")
some_trials = st.lists(
    st.tuples(st.booleans(), st.integers(-1, 5), st.integers(-1, 5)), min_size=1, max_size=40
)


def ends(figure):
    return figure.low, figure.high


def anonymous(errors, trials, confidence=DEFAULT):
    return rate(np.arange(trials) < errors, blank(np.dtype(np.int32), trials), None, confidence)


def by_person(errors, each=10, confidence=DEFAULT):
    wrong = (np.arange(each) < np.array(errors)[:, None]).ravel()
    return rate(wrong, np.repeat(np.arange(len(errors)), each), None, confidence)


def crossed(people, each):
    return np.tile(np.nonzero(~np.eye(people, dtype=bool)), each)


def by_the_book(share, trials, residuals, variance, best=0, worst=0):
    squares = residuals**2
    satterthwaite = 2 * squares.sum() ** 2 / ((squares - squares.mean()) ** 2).sum()
    t = stats.t.ppf(0.975, min(len(squares) - 1, satterthwaite))
    size = min(trials, share * (1 - share) / variance) * (stats.norm.ppf(0.975) / t) ** 2
    errors = share * size
    fewer, more = max(1, best * size / trials), max(1, worst * size / trials)
    return stats.beta.ppf(
        [0.025, 0.975], [errors, errors + more], [size - errors + fewer, size - errors]
    )


def test_independent_trials_get_the_plain_interval():
    assert ends(anonymous(0, 10)) == pytest.approx((0, 0.3085), abs=5e-5)
    assert ends(anonymous(0, 1000)) == pytest.approx((0, 0.00368), abs=5e-6)
    assert ends(anonymous(10, 10)) == pytest.approx((0.6915, 1), abs=5e-5)
    assert ends(anonymous(7, 50)) == pytest.approx(tuple(stats.binomtest(7, 50).proportion_ci()))
    assert "independent" in anonymous(0, 10).method


def test_one_sided_at_80_percent_with_no_errors_is_1_61_over_n():
    found = anonymous(0, 10_000, Confidence(level=0.8, sides=1))
    assert found.high == pytest.approx(1.61e-4, rel=1e-3)


def test_mated_rate_follows_the_formula():
    errors = np.array([0, 0, 1, 5, 0, 2, 0, 0, 3, 1] * 4)
    residuals = errors - errors.mean()
    variance = 40 / 39 * (residuals**2).sum() / 400**2
    expected = by_the_book(0.12, 400, residuals, variance, best=1.2, worst=3.8)
    assert ends(by_person(errors)) == pytest.approx(expected)


def test_non_mated_rate_counts_each_person_in_both_roles():
    first, second = crossed(20, 3)
    wrong = np.random.default_rng(1).random(len(first)) < np.where(second < 3, 0.3, 0.02)
    residuals = np.array(
        [(wrong - wrong.mean())[(first == n) | (second == n)].sum() for n in range(20)]
    )
    expected = by_the_book(wrong.mean(), 1140, residuals, (residuals**2).sum() / 1140**2)
    assert ends(rate(wrong, first, second, DEFAULT)) == pytest.approx(expected)


def test_with_no_errors_repeats_add_little():
    assert by_person([0] * 10, each=1).high == pytest.approx(0.3085, abs=5e-5)
    assert by_person([0] * 25).high == pytest.approx(1 - 0.025 ** (6.4 / 250))
    first, second = crossed(25, 5)  # 300 unordered pairs, with ten trials each
    found = rate(np.zeros(3000, bool), first, second, DEFAULT)
    assert found.high == pytest.approx(1 - 0.025 ** (6.4 / 3000))


@pytest.mark.parametrize("each", [1, 3, 10, 200])
def test_an_error_never_earns_a_better_bound_than_none(each):
    none, every = by_person([0] * 25, each), by_person([each] * 25, each)
    for people in range(1, 25):
        assert by_person([1] * people + [0] * (25 - people), each).high >= none.high
        assert (
            by_person([each - 1] * people + [each] * (25 - people), each).low <= every.low + 1e-12
        )
    first, second = crossed(12, each)
    highs = [rate(np.arange(len(first)) < n, first, second, DEFAULT).high for n in range(30)]
    assert min(highs) == highs[0]


def test_one_busy_person_does_not_pass_for_many():
    people = np.concatenate([np.zeros(1000, int), np.arange(1, 25)])
    found = rate(np.arange(1024) < 300, people, None, DEFAULT)
    assert found.low < 0.01 < 0.9 < found.high


def test_one_subject_is_a_sample_of_one():
    found = by_person([20], each=200)
    assert found.high > 0.9
    assert "one subject" in found.caution


def test_missing_identities_neither_narrow_nor_ruin_the_interval():
    random = np.random.default_rng(3)
    people = np.repeat(np.arange(200), 30)
    wrong = random.random(6000) < random.beta(0.5, 4.5, 200)[people]

    def found(missing):
        return rate(wrong, np.where(random.random(6000) < missing, -1, people), None, DEFAULT)

    for missing in (0.01, 0.3, 0.6):
        assert np.ptp(ends(found(missing))) == pytest.approx(np.ptp(ends(found(0))), rel=0.2)
    assert "identities are missing" in found(0.3).caution
    assert found(0.99) == anonymous(wrong.sum(), 6000)


def test_impostors_who_are_not_named_leave_the_people_claimed():
    claimed, wrong = np.repeat(np.arange(30), 10), np.arange(300) < 25
    found = rate(wrong, np.full(300, -1), claimed, DEFAULT)
    assert ends(found) == ends(rate(wrong, claimed, None, DEFAULT))
    assert "one side" in found.method


@given(
    some_trials,
    st.booleans(),
    st.sampled_from([DEFAULT, BOOTSTRAP, Confidence(level=0.5, sides=1)]),
)
def test_order_and_codes_change_nothing(rows, paired, confidence):
    def found(rows, codes):
        wrong, people, others = map(np.array, zip(*rows, strict=True))
        return rate(wrong, codes[people], codes[others] if paired else None, confidence)

    figure = found(rows, np.array([0, 1, 2, 3, 4, 5, -1]))
    assert figure == found(rows[::-1], np.array([99_999, 7, 50_000, 3, 1234, 0, -1], np.int32))
    assert 0 <= figure.low <= figure.value <= figure.high <= 1


@pytest.mark.parametrize("paired", [False, True])
def test_the_bootstrap_has_the_distribution_of_drawing_every_trial(paired):
    random = np.random.default_rng(4)
    people, others = random.integers(0, 6, 70), random.integers(0, 4, 70) * paired
    wrong = random.random(70) < 0.05 + people * others / 25 + people / 20
    nested = [
        [wrong[(people == n) & (others == m)] for m in np.unique(others[people == n])]
        for n in range(6)
    ]

    def draw(items):
        return [items[n] for n in random.integers(len(items), size=len(items))]

    slow = [
        np.mean([trial for person in draw(nested) for cell in draw(person) for trial in draw(cell)])
        for _ in range(2000)
    ]
    quick = resampled_rates(wrong, [people, others] if paired else [people], 20_000, seed=1)
    assert stats.ks_2samp(slow, quick).pvalue > 0.01


def test_the_bootstrap_records_and_obeys_its_seed():
    errors = list(range(11)) * 3
    found = by_person(errors, 97, replace(BOOTSTRAP, seed=7))
    assert "1,000 replicates, seed 7" in found.method
    assert found == by_person(errors, 97, replace(BOOTSTRAP, seed=7))
    assert ends(found) != ends(by_person(errors, 97, BOOTSTRAP))


def test_the_bootstrap_gives_way_where_it_would_claim_certainty():
    found = by_person([0] * 25, confidence=BOOTSTRAP)
    assert ends(found) == ends(by_person([0] * 25))
    assert "no bootstrap" in found.method
    assert "too narrow" in by_person([1] + [0] * 24, confidence=BOOTSTRAP).caution


@pytest.mark.parametrize(
    "setting",
    [
        {"level": 95},
        {"level": float("nan")},
        {"sides": 3},
        {"method": "wald"},
        {"replicates": 10},
        {"seed": -1},
    ],
)
def test_senseless_settings_are_refused(setting):
    with pytest.raises(UsageError):
        Confidence(**setting)


@pytest.mark.parametrize(
    ("simulate", "truth", "people", "effect", "each"),
    [
        (crews.mated, 0.03, 25, 0.2, 10),
        (crews.mated, 0.03, 245, 0.2, "unequal"),
        (crews.non_mated, 0.005, 40, 0.3, 10),
    ],
)
def test_coverage(simulate, truth, people, effect, each):
    random = np.random.default_rng(5)
    tests = (simulate(random, truth, people, effect, each) for _ in range(1000))
    low, high = np.transpose([ends(rate(*test.trials(), DEFAULT)) for test in tests])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.94
