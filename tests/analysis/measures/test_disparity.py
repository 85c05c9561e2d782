import pytest

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.disparity import disparity, fairness


def groups(*rates):
    return {name: Figure(value=rate) for name, rate in zip("abcd", rates, strict=False)}


def test_worked_answers():
    found = fairness(groups(1e-4, 2e-4, 4e-4), groups(0.01, 0.02, 0.03))
    assert (found.fdr.value, found.ir.value, found.garbe.value) == pytest.approx(
        (0.98985, 3.464102, 0.380952), abs=5e-7
    )
    spread = disparity(groups(0.02, 0.04, 0.01))
    assert (spread.worst, spread.best) == ("b", "c")
    assert spread.worst_over_best.value == pytest.approx(4)
    assert spread.worst_over_geometric_mean.value == pytest.approx(2)


def test_a_zero_leaves_ratios_not_measurable():
    assert "b has no errors" in disparity(groups(0.1, 0)).worst_over_geometric_mean.reason
    found = fairness(groups(0, 0.1), groups(0.1, 0.1))
    assert (found.fdr.value, found.ir.value, found.garbe.value) == (0.95, None, 0.5)
    assert fairness(groups(0, 0), groups(0.1, 0.2)).garbe.value is None


def test_groups_without_the_rate_are_left_out_and_counted():
    assert disparity(groups(0.1, None)).worst_over_best.value is None
    assert fairness(groups(0.1, None), groups(0.1, 0.2)).fdr.value is None
    found = disparity(groups(0.1, None, 0.2)).worst_over_best
    assert found.value == 2
    assert "left out" in found.caution


def test_a_ratio_that_may_be_chance_says_so():
    wide = {"a": Figure(value=0.1, low=0, high=0.3), "b": Figure(value=0.2, low=0.1, high=0.4)}
    assert "overlap" in disparity(wide).worst_over_best.caution
