"""Sweeps and curves against one analysis for each policy."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import sample_of, tally
from support import WORKED_EXAMPLE, counts, run, shared

from biotrial import api
from biotrial.analysis.thresholds.tradeoff import success_by_time
from biotrial.api import Policy
from biotrial.cli.policies import parse_list

COLLECTED_AT = 5
score = st.integers(0, 9)
attempt = st.tuples(st.sampled_from(["failed", "unscored", *["scored"] * 4]), score, score)
transaction = st.tuples(
    st.lists(attempt, min_size=1, max_size=4),
    st.booleans(),
    st.sampled_from([None, None, "abandoned"]),
)


def rows_of(log, kind, sign):
    """The first two transactions make sure of scores, and of both kinds of truth."""
    sure = [([("scored", 9, 0)], True, None), ([("scored", 0, 0)], False, None)]
    for key, (attempts, mated, outcome) in enumerate(sure + log):
        for number, (how, own, other) in enumerate(attempts, 1):
            row = {"transaction": key, "kind": kind, "subject": "A" if mated else "X"}
            row |= {"mated": mated, "duration": number + own / 10, "outcome": outcome}
            listed = sorted([(own, "A"), (other, "B")], reverse=True)
            if how == "failed":
                yield row | {"acquisition": "failed"}
            elif kind == "identify":
                text = "|".join(f"{who}:{sign * value}" for value, who in listed)
                yield row | {"candidates": "none" if how == "unscored" else text}
            else:
                decision = "match" if own >= COLLECTED_AT else "non-match"
                yield row | {"decision": decision, "score": sign * own if how == "scored" else None}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(transaction, max_size=6),
    st.sampled_from(["verify", "identify"]),
    st.sampled_from([1, -1]),
    st.builds(
        Policy,
        matches=st.integers(1, 2),
        free_fta=st.booleans(),
        time_limit=st.none() | st.just(4),
    ),
    st.integers(1, 3),
)
def test_a_sweep_equals_one_analysis_for_each_policy(log, kind, sign, policy, rank):
    plan = f"[policy]\nmax_attempts = 4\nthreshold = {sign * COLLECTED_AT}"
    sample = sample_of(list(rows_of(log, kind, sign)), plan, distance=sign < 0)
    thresholds = [sign * t for t in (0, 3, 5, 6, 10)]
    swept = api.policies(
        sample, thresholds=thresholds, max_attempts=[2, 5], policy=policy, rank=rank
    )
    for tried in swept.policies:
        own = Policy(threshold=tried.threshold, max_attempts=tried.max_attempts).over(policy)
        whole = api.analyze(sample, policy=own, rank=rank, confidence=swept.confidence)
        section = whole.verification if kind == "verify" else whole.identification
        for found, name in zip((tried.frr, tried.far), swept.rates, strict=True):
            expected = getattr(section, name)
            assert (tally(found), found.high) == (tally(expected), expected.high)
        assert tried.mean_time.value == pytest.approx(whole.times[kind].mean)


def policies_json(*arguments, status=0):
    result = run("policies", *arguments, "--json")
    assert result.exit_code == status, result.stderr
    return json.loads(result.stdout)


def test_the_cmu_table():
    file = shared("cmu-keystroke/attempts.csv")
    found = policies_json(file, "--distance", "--thresholds", "40:50:5", "--max-attempts", "1:3,5")
    rows = [
        (*counts(p["frr"]), *counts(p["far"])) for p in found["policies"] if p["threshold"] == 45
    ]
    expected = [(242, 196), (74, 309), (46, 426), (24, 600)]
    assert rows == [(frr, 2040, far, 2550) for frr, far in expected]


def test_curves_hold_the_worked_examples_bounds():
    one, _, three = api.transaction_curves(WORKED_EXAMPLE)
    at = three.frame().set_index("threshold")
    assert at.loc[0.4].tolist() == [3, 1 / 8, 1 / 8, 1 / 4, 1 / 4]
    assert at.loc[0.7].tolist() == [3, 4 / 8, 5 / 8, 0, 1 / 4]  # as at 0.60
    assert one.frr_at_least.tolist() == one.frr_at_most.tolist()
    assert api.transaction_curves(WORKED_EXAMPLE, kind="identify") == []


def test_the_open_set_det():
    rows = [
        {"kind": "identify", "subject": who, "mated": who != "X", "candidates": listed}
        for who, listed in (("A", "A:8|B:1"), ("B", "A:6|B:5"), ("X", "A:7|B:1"))
    ]
    (curve,) = api.transaction_curves(sample_of(rows), kind="identify", rank=2)
    assert curve.threshold.tolist() == [5, 6, 7, 8, 9]
    assert curve.frr_at_most.tolist() == [0, 0.5, 0.5, 0.5, 1]
    assert curve.far_at_most.tolist() == [1, 1, 1, 0, 0]


def test_success_against_the_time_allowed():
    found = success_by_time(api.load(WORKED_EXAMPLE), Policy())
    assert (found.seconds.tolist(), found.share.tolist()) == ([3, 7, 11], [3 / 8, 4 / 8, 5 / 8])


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    path = tmp_path_factory.mktemp("policies") / "trial.db"
    api.simulate(path, api.Scenario(devices=1, subjects=200))
    return path


def test_the_recommendation_is_the_lowest_frr_whose_bound_meets_the_target(trial):
    found = policies_json(trial, "--target-far", "1%")
    safe = [p for p in found["policies"] if p["far"]["high"] <= 0.01]
    assert 0 < len(safe) < len(found["policies"])
    assert found["recommended"] in safe
    at_worst = [p["frr"].get("at_most", p["frr"]["value"]) for p in safe]
    assert found["recommended"]["frr"]["value"] == min(at_worst)
    assert found["optimistic"]
    shown = run("policies", trial, "--target-far", "1%").stdout
    assert "optimistic" in shown
    assert len(shown.splitlines()) <= 24


def test_a_holdout_shares_no_one_with_the_choice(trial):
    whole = policies_json(trial)["policies"][0]
    found = policies_json(trial, "--target-far", "2%", "--holdout", "0.3")
    chosen, held = found["recommended"], found["held_out"]
    assert chosen["frr"]["trials"] + held["frr"]["trials"] == whole["frr"]["trials"]
    assert held["far"]["trials"] / whole["far"]["trials"] == pytest.approx(0.3**2, abs=0.02)
    assert (held["threshold"], found["optimistic"]) == (chosen["threshold"], False)
    assert ("does not meet the target" in found["note"]) == (held["far"]["high"] > 0.02)


def test_a_target_that_the_crew_cannot_show(trial):
    assert policies_json(trial, "--target-far", "1e-7", status=3)["recommended"] is None


def test_a_log_of_decisions_sweeps_attempt_limits():
    rows = [{"transaction": "1", "decision": word} for word in ("non-match", "match")]
    found = api.policies(sample_of(rows))
    assert (found.rates[0], [p.frr.value for p in found.policies]) == ("rejection_rate", [1, 0])
    with pytest.raises(api.BiotrialError, match="no scores"):
        api.policies(sample_of(rows), thresholds=[0.5])


def test_ranges_are_exact():
    assert parse_list(["0.1:0.3:0.1,5", "2:3", "9:8:-1"]) == [0.1, 0.2, 0.3, 5, 2, 3, 9, 8]


@pytest.mark.parametrize("text", ["", "a", "1:2:0", "2:1", "0:1:1e-9", "nan", "inf", "1:2:3:4"])
def test_a_bad_range_is_wrong_usage(text):
    assert run("policies", WORKED_EXAMPLE, "--thresholds", text).exit_code == 2


def test_a_time_limit_where_only_whole_transactions_were_timed():
    rows = [
        {"transaction": key, "mated": "yes", "score": score}
        | {"transaction_started": "2026-01-01T09:00:00Z", "transaction_ended": f"2026-01-01T{end}Z"}
        for key, end in enumerate(("09:00:05", "09:00:20"))
        for score in (0.45, 0.9)
    ]
    found = api.policies(sample_of(rows), thresholds=[0.4, 0.5], max_attempts=[2], time_limits=[10])
    assert [tally(tried.frr) for tried in found.policies] == [(0, 1, 2), (1, 0, 2)]


def test_the_options_of_analyze_serve_too():
    shown = run("policies", WORKED_EXAMPLE, "--threshold", 0.4, "--time-limit", 60, "--json")
    assert counts(json.loads(shown.stdout)["policies"][-1]["frr"]) == (1, 8)
