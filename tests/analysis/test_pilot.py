import json

import numpy as np
import pandas as pd
import pytest
from logs import sample_of
from scipy import stats
from support import run

from benchmarks import crews
from biotrial import api
from biotrial.analysis.uncertainty.correlation import Tallies, correlation, relative_variance
from biotrial.analysis.uncertainty.intervals import Confidence, Trials, rate


def rows_of(errors, people, **more):
    return [
        {"subject": f"S{who}", "claimed": f"S{who}", "outcome": "reject" if error else "accept"}
        | more
        for error, who in zip(errors, people, strict=False)
    ]


def pilot(seed, frr, people, rho, each=5, **more):
    return rows_of(
        *crews.mated(np.random.default_rng(seed), frr, people, rho, each).trials()[:2], **more
    )


def test_the_correlation_is_that_of_a_one_way_analysis_of_variance():
    errors, people, _ = crews.mated(np.random.default_rng(0), 0.2, 40, 0.3, 6).trials()
    f = stats.f_oneway(*(errors[people == who].astype(float) for who in range(40))).statistic
    assert correlation(Tallies.of(Trials(errors, people))) == pytest.approx((f - 1) / (f + 5))


def test_the_spread_of_non_mated_rates_is_recovered():
    random, (first, second), found = np.random.default_rng(0), crews.ordered_pairs(80), []
    for _ in range(100):
        own = random.gamma(4, 1 / 4, 80)  # with an sd of a half
        errors = random.random(len(first)) < 0.05 * own[first] * own[second]
        found.append(relative_variance(Tallies.of(Trials(errors, first, second))))
    assert np.mean(found) == pytest.approx(0.25, abs=0.02)


def test_a_large_pilot_gives_about_the_size_for_its_true_figures():
    found = api.size(0.1, pilot=sample_of(pilot(0, 0.05, 3000, 0.3)))
    known = api.size(0.1, expected=0.05, transactions=5, correlation=0.3)
    assert (found.claim.transactions, found.pilot.subjects) == (5, 3000)
    assert found.pilot.correlation.low < 0.3 < found.pilot.correlation.high
    assert found.subjects == pytest.approx(known.subjects, rel=0.25)
    assert found.cautious.subjects > found.subjects


def test_tests_sized_from_pilots_have_the_power_asked_for():
    random, shown = np.random.default_rng(0), []
    for seed in range(60):
        found = api.size(0.12, pilot=sample_of(pilot(seed, 0.04, 80, 0.2)))
        for _ in range(10):
            trials = crews.mated(random, 0.04, found.subjects, 0.2, 5).trials()
            shown.append(rate(*trials, Confidence(sides=1)).high <= 0.12)
    assert 0.78 <= np.mean(shown) <= 0.95


def test_a_pilot_with_no_errors_is_not_taken_for_a_perfect_system():
    found = api.size(0.05, pilot=sample_of(rows_of([False] * 100, range(100))))
    assert found.claim.expected == pytest.approx(1 - 0.5 ** (1 / 100))
    assert found.subjects > api.size(0.05).subjects
    with pytest.raises(api.BiotrialError, match="too uncertain"):
        api.size(0.05, pilot=sample_of(rows_of([False] * 10, range(10))))


def test_with_no_identities_a_high_correlation_is_taken():
    rows = [{"mated": "yes", "outcome": "reject" if n < 20 else "accept"} for n in range(1000)]
    found = api.size(0.05, pilot=sample_of(rows), transactions=10)
    assert (found.claim.correlation, found.pilot.correlation.value) == (0.6, None)
    assert "does not say who" in " ".join(found.pilot.notes)


def test_a_few_scattered_errors_do_not_show_independence():
    rows = rows_of([True] * 3 + [False] * 297, [*range(60)] * 5)
    assert api.size(0.05, pilot=sample_of(rows)).claim.correlation == 0.2


@pytest.mark.parametrize(("references", "taken"), [(4, 4), (29, None)])
def test_a_non_mated_pilot_gives_its_design(references, taken):
    random = np.random.default_rng(0)
    rows = [
        {"subject": f"S{who}", "claimed": f"S{(who + step) % 30}"}
        | {"outcome": "accept" if random.random() < 0.05 else "reject"}
        for who in range(30)
        for step in range(1, references + 1)
        for _ in range(3)
    ]
    found = api.size(0.2, non_mated=True, pilot=sample_of(rows))
    assert (found.claim.transactions, found.claim.references) == (3, taken)
    assert found.pilot.rate.errors == sum(row["outcome"] == "accept" for row in rows)


def test_the_command_sizes_for_the_neediest_device(tmp_path):
    rows = pilot(1, 0.01, 200, 0.2, device="good") + pilot(2, 0.05, 200, 0.2, device="poor")
    pd.DataFrame(rows).to_csv(log := tmp_path / "log.csv", index=False)

    def sized(*options):
        return json.loads(run("size", "--frr", "10%", "--pilot", log, *options, "--json").stdout)

    found = sized()
    assert (found["pilot"]["device"], found["claim"]["transactions"]) == ("poor", 5)
    assert sized("--where", "device=good")["subjects"] < found["subjects"]
    assert sized("--correlation", 0.5)["claim"]["correlation"] == 0.5
    assert "That is poor" in run("size", "--frr", "10%", "--pilot", log).stdout
    assert "is not under the limit" in run("size", "--frr", "2%", "--pilot", log).stderr
    assert "no non-mated" in run("size", "--far", "1%", "--pilot", log).stderr
    assert run("size", "--frr", "5%", "--where", "device=good").exit_code == 2
