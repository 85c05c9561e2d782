import json

import numpy as np
import pytest
from support import run

from benchmarks import crews
from biotrial import api
from biotrial.analysis.uncertainty.intervals import Confidence, rate
from biotrial.analysis.uncertainty.sizing import Claim, size_for, subjects_for
from biotrial.schema.errors import UsageError


def simulate(random, claim, subjects):
    if not claim.non_mated:
        return crews.mated(random, claim.expected, subjects, claim.correlation, claim.transactions)
    first, second = crews.ordered_pairs(subjects)
    near = (second - first) % subjects <= (claim.references or subjects)
    first, second = first[near], second[near]
    own = random.gamma(claim.spread**-2, claim.spread**2, subjects)
    means = (claim.expected * np.outer(own, own)).clip(1e-12, 0.99)
    chances = crews.own_rates(random, means, claim.correlation, means.shape)
    chances = chances[np.minimum(first, second), np.maximum(first, second)]
    tried = np.full(len(first), claim.transactions)
    return crews.Cells(tried, random.binomial(tried, chances), first, second)


def power(claim, subjects, tests):
    random = np.random.default_rng(1)
    found = (
        rate(*simulate(random, claim, subjects).trials(), claim.confidence) for _ in range(tests)
    )
    return np.mean([figure.high <= claim.limit for figure in found])


def test_the_rule_of_three():
    assert subjects_for(30_000, ordered=True) == 174
    assert subjects_for(30_000, ordered=False) == 246
    found = size_for(Claim(limit=1e-4, non_mated=True))
    assert (found.independent_trials, found.subjects_in_ordered_pairs) == (29_956, 174)
    assert size_for(Claim(limit=0.05)).subjects == 59
    assert size_for(Claim(limit=0.00368, confidence=Confidence())).subjects == 1001
    assert size_for(Claim(limit=0.01, confidence=Confidence(level=0.8, sides=1))).subjects == 161


@pytest.mark.parametrize(
    "claim",
    [
        Claim(limit=0.05, transactions=10),
        Claim(limit=1e-4, non_mated=True),
        Claim(limit=1e-3, non_mated=True, transactions=3, references=10),
    ],
)
def test_with_no_errors_the_crew_is_the_smallest_that_shows_the_claim(claim):
    found = size_for(claim)
    assert (power(claim, found.subjects - 1, 1), power(claim, found.subjects, 1)) == (0, 1)
    assert simulate(np.random.default_rng(), claim, found.subjects).tried.sum() == found.trials


@pytest.mark.parametrize(
    "claim",
    [
        Claim(limit=0.05, expected=0.03),
        Claim(limit=0.05, expected=0.02, transactions=5, power=0.9),
        Claim(limit=0.05, expected=0.03, transactions=10, correlation=0.5),
        Claim(limit=0.01, expected=0.005, non_mated=True, transactions=2),
    ],
)
def test_simulated_tests_of_that_size_have_the_power_asked_for(claim):
    subjects = size_for(claim).subjects
    assert power(claim, subjects, 400) > claim.power - 0.04
    assert power(claim, int(0.7 * subjects), 400) < claim.power


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"limit": 5}, "fraction"),
        ({"limit": 0.05, "expected": 0.05}, "under the limit"),
        ({"limit": 0.05, "references": 3}, "non-mated"),
        ({"limit": 0.05, "power": 80}, "power"),
        ({"limit": 0.05, "expected": 0.0499999}, "subjects would be needed"),
        ({"limit": 0.5, "expected": 0.4999999, "non_mated": True, "transactions": 10_000}, "near"),
    ],
)
def test_claims_that_make_no_sense_or_cannot_be_shown(settings, words):
    with pytest.raises(UsageError, match=words):
        size_for(Claim(**settings))


def test_the_command_takes_fractions_or_percentages():
    found = json.loads(run("size", "--far", "0.01%", "--confidence", "80%", "--json").stdout)
    assert found == api.size(1e-4, non_mated=True, confidence=0.8).to_dict()
    assert found["independent_trials"] == 16_094  # 1.61/N
    assert "59 subjects" in run("size", "--frr", 0.05).stdout
    assert run("size").exit_code == run("size", "--frr", 5).exit_code == 2
