"""A figure rests only on sources that could have shown its errors."""

import json
import random
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from logs import sample_of, tally
from support import ROOT, analyze_json, counts, run

from biotrial import api
from biotrial.schema import limits
from biotrial.schema.policy import Policy
from biotrial.schema.store.migrations.source_facts import state_facts

CASES = ROOT / "tests/data/cases"
LAB = (CASES / "lab/live.csv", CASES / "lab/unlinked-scores.txt", "--plan", CASES / "lab/plan.toml")
ONE_RETRY = "transaction,attempt,decision\n" + "".join(f"T{n},1,non-match\n" for n in range(10))
ONE_RETRY += "X,1,non-match\nX,2,match\n"
SINGLE_ROWS = "mated,decision\nyes,match\nyes,non-match\nyes,match\nno,non-match\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="log.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def matchers(saved):
    """Two that make no error, one scoring up to 100 and the other up to 1."""
    return [
        saved("".join(f"{n / divisor}\n" for n in range(low, low + 12)), f"{name}_{side}.txt")
        for name, divisor in (("alpha", 1), ("beta", 100))
        for side, low in (("genuine", 70), ("impostor", 5))
    ]


@pytest.mark.parametrize(
    ("log", "fta"),
    [
        ("mated,decision\nyes,match\nyes,non-match\n", None),
        ("mated,decision\nyes,match\nyes,FTA\n", (1, 2)),
        ("mated,score\nyes,0.5\nyes,FTA\n", (1, 2)),
        ("mated,decision,acquisition\nyes,match,acquired\nyes,non-match,acquired\n", (0, 2)),
        ("mated,decision,fta\nyes,match,\nyes,non-match,\n", (0, 2)),
        ("kind,mated,result\nenrol,,fail\nverify,yes,pass\n", None),
        ("1 0.9\n-1 0.1\n", None),
        ("1 0.9\n1 nan\n-1 0.1\n", (1, 3)),
    ],
)
def test_fta_needs_a_source_that_can_show_a_failed_acquisition(saved, log, fta):
    found = analyze_json(saved(log), "--threshold", 0.5)["verification"]["fta"]
    assert (counts(found) if found["value"] is not None else None) == fta


def test_score_lists_give_no_fta_and_rates_of_acquired_samples(saved):
    mated = saved("0.91\n0.85\n0.77\n0.45\n0.1\n", "genuine.txt")
    found = analyze_json(
        mated, saved("0.12\n0.2\n0.31\n0.25\n0.6\n", "impostor.txt"), "--threshold", 0.5
    )
    rates = found["verification"]
    assert rates["fta"]["value"] is found["scores"]["eer_with_failures"]["value"] is None
    assert (counts(rates["frr"]), counts(rates["far"])) == ((2, 5), (1, 5))
    assert all("only acquired samples" in rates[name]["caution"] for name in ("frr", "far"))


def test_a_live_log_can_show_a_failed_acquisition_and_a_frame_need_not():
    rows = [{"mated": True, "decision": "match"}]
    assert api.analyze(sample_of(rows)).verification.fta.value == 0
    assert api.analyze(pd.DataFrame(rows)).verification.fta.value is None


def test_fta_leaves_out_the_sources_that_cannot_show_it(saved):
    telling = saved("transaction,decision\n1,match\n2,FTA\n", "telling.csv")
    fta = analyze_json(saved(SINGLE_ROWS), telling)["verification"]["fta"]
    assert (counts(fta), "leaves out" in fta["caution"]) == ((1, 2), True)


def test_a_result_given_to_every_row_makes_no_rate(saved):
    found = analyze_json(saved("subject,claimed\nA,A\nB,B\n"), "--set", "decision=match")
    for name in ("rejection_rate", "frr", "fnmr", "fta"):
        assert "successes only" in found["verification"][name]["reason"]


def test_rows_that_stand_alone_tell_nothing_of_more_attempts(saved):
    log = saved(SINGLE_ROWS)
    planned = analyze_json(log, "--plan", saved("[policy]\nmax_attempts = 3", "plan.toml"))
    assert planned["policy"]["max_attempts"] == 1
    assert planned["verification"]["causes"] == {"non-match": 1}
    found = analyze_json(log, "--max-attempts", 3)["verification"]
    assert [at["frr"].get("errors") for at in found["by_attempts"]] == [1, None, None]
    assert "one attempt" in found["frr"]["reason"]
    tried = api.policies(log, max_attempts=[1, 2], target_far=0.99)
    assert [each.frr.measurable for each in tried.policies] == [True, False]
    assert tried.recommended.max_attempts == 1
    refused = run("capacity", log, "--max-attempts", 2, "--arrivals", 9, "--service-time", 5)
    assert "one attempt" in refused.stderr


def test_with_no_stated_limit_nobody_has_abandoned(saved):
    log = saved(ONE_RETRY)
    for options in ((), ("--max-attempts", 2)):
        found = analyze_json(log, *options)["verification"]
        assert (counts(found["rejection_rate"]), found["causes"]) == ((10, 11), {"non-match": 10})
    at_five = api.analyze(log, policy=Policy(max_attempts=5)).verification.rejection_rate
    assert tally(at_five) == (0, 10, 11)
    planned = analyze_json(log, "--plan", saved("[policy]\nmax_attempts = 2", "plan.toml"))
    assert planned["verification"]["causes"] == {"abandoned": 10}


def test_comparisons_beside_presentations_enter_only_the_matching_rates():
    found = analyze_json(*LAB)["verification"]
    assert [counts(found[name]) for name in ("fmr", "fta", "frr")] == [(1, 3), (1, 4), (0, 2)]
    for far in (found["far"], *(at["far"] for at in found["by_attempts"])):
        assert "belong to no transaction" in far["reason"]
    assert run("analyze", *LAB, "--require", "far=0.9").exit_code == 3
    assert "belong to no transaction" in run("curve", *LAB, "--transactions").stderr


def test_each_pair_of_score_lists_is_a_system_of_its_own(matchers, tmp_path):
    found = analyze_json(*matchers)
    assert "not pooled" in found["scores"]["eer"]["reason"]
    assert [scores["eer"]["value"] for scores in found["systems"].values()] == [0, 0]
    lines = run("analyze", *matchers).stdout.splitlines()
    assert {line.split()[1] for line in lines if "/alpha " in line or "/beta " in line} == {"0%"}
    assert "--where score_scale=" in run("analyze", *matchers, "--threshold", 0.5).stderr
    assert "--by score_scale" in run("curve", *matchers).stderr
    assert json.loads(run("compare", *matchers, "--json").stdout)["by"] == "score_scale"
    assert run("report", *matchers, "-o", tmp_path / "report.html").exit_code == 0
    assert "Error rates of each system at other thresholds" in (tmp_path / "report.html").read_text(
        "utf-8"
    )
    assert analyze_json(*matchers, "--set", "score_scale=one")["scores"]["eer"]["value"] == 0.5


def test_devices_are_pooled_only_on_a_scale_that_they_are_known_to_share(saved):
    log = saved("device,mated,score\na,yes,0.9\na,no,0.5\nb,yes,0.4\nb,no,0.1\n")
    found = analyze_json(log)
    assert (found["scores"]["eer"]["value"], list(found["systems"])) == (None, ["a", "b"])
    plan = saved("[policy]\nthreshold = 0.3", "plan.toml")
    for stated in (("--plan", plan), ("--set", "score_scale=one")):
        assert analyze_json(log, *stated)["scores"]["eer"]["value"] == 0.5


def test_modalities_are_never_pooled():
    found = analyze_json(CASES / "lab/two-modalities.csv")
    assert found["scores"]["eer"]["value"] is None
    assert {n: own["eer"]["value"] for n, own in found["systems"].items()} == {
        "face": 0,
        "finger": 0,
    }


def test_the_monitor_follows_the_same_facts(tmp_path):
    run("import", tmp_path / "site.db", CASES / "devices/hikvision-missing-page.json")
    found = json.loads(run("monitor", tmp_path / "site.db", "--at", "last", "--json").stdout)
    assert (
        found["site"]["fta"]["value"] is found["site"]["attempts_per_transaction"]["value"] is None
    )
    assert set(found["hourly"]["site"]["fta"]) == {None}


@pytest.mark.parametrize("seed", range(6))
def test_facts_do_not_depend_on_order_or_batches(saved, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(limits, "CHUNK_CHARACTERS", 40)
    rows = ["yes,match"] * 30 + ["yes,FTA"]
    random.Random(seed).shuffle(rows)
    log = saved("\n".join(["mated,decision", *rows]))
    assert run("import", tmp_path / "trial.db", log).exit_code == 0
    for source in (log, tmp_path / "trial.db"):
        assert counts(analyze_json(source)["verification"]["fta"]) == (1, 31)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_an_export_carries_the_facts(saved, matchers, tmp_path, suffix):
    trial, live, export = tmp_path / "trial.db", tmp_path / "live.db", tmp_path / f"out.{suffix}"
    run("import", trial, saved(SINGLE_ROWS), saved(ONE_RETRY, "retry.csv"), *matchers)
    run("log", live, stdin='{"mated": true, "decision": "match"}\n')
    for source in (trial, live):
        export.unlink(missing_ok=True)
        assert run("export", source, "-o", export).exit_code == 0
        assert analyze_json(export) == analyze_json(source)


def test_stored_rows_show_the_facts_that_an_import_states(saved, matchers, tmp_path):
    trial = tmp_path / "trial.db"
    logs = {
        "single.csv": SINGLE_ROWS,
        "retry.csv": ONE_RETRY,
        "told.csv": "transaction,decision\n1,match\n2,FTA\n",
        "wide.csv": "device,attempt 1,attempt 2\nw,fail,pass\nw,pass,\n",
        "enrol.csv": "transaction,kind,result\ne1,enrol,fail\ne2,verify,pass\n",
        "nan.txt": "1 0.9\n1 nan\n-1 0.1\n",
    }
    files = [saved(text, name) for name, text in logs.items()]
    files += [CASES / "devices/hikvision-codes.json", CASES / "devices/suprema-codes.json"]
    assert run("import", trial, *files, *matchers).exit_code == 0
    run("log", trial, stdin='{"mated": true, "decision": "match"}\n')
    query = "SELECT caveats, score_scale_id IS NULL FROM transactions ORDER BY id"
    with closing(sqlite3.connect(trial)) as connection:
        stated = connection.execute(query).fetchall()
        connection.execute("UPDATE transactions SET caveats = 0, score_scale_id = NULL")
        state_facts(connection)
        assert connection.execute(query).fetchall() == stated


def test_a_live_log_that_never_states_an_acquisition_is_cautioned(tmp_path):
    run("log", trial := tmp_path / "trial.db", "--subject", "A", "--decision", "match")
    assert any("states its acquisition" in note for note in analyze_json(trial)["notes"])
