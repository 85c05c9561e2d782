"""Score figures and curves of whole logs, through the commands."""

import csv
import io
import json

import numpy as np
import pytest
from support import analyze_json, counts, run, shared

from biotrial import api

HEADER = "device,subject,claimed,acquisition,score,decision\n"


def log(tmp_path, *rows):
    path = tmp_path / "log.csv"
    path.write_text(HEADER + "\n".join(rows) + "\n")
    return path


def scored(mated, non_mated, device="a"):
    return [
        *(f"{device},p{n},p{n},,{score}," for n, score in enumerate(mated)),
        *(f"{device},p{n},q{n},,{score}," for n, score in enumerate(non_mated)),
    ]


@pytest.fixture
def small(tmp_path):
    return log(tmp_path, *scored([3, 6, 7, 9], [1, 2, 4, 5, 8]))


@pytest.fixture
def unlike(tmp_path):
    steps = np.arange(10)
    return log(tmp_path, *scored(5 + steps, steps), *scored(900 + steps, 100 + steps, "=b"))


def test_the_published_mean_eer_of_the_cmu_keystroke_data():
    found = analyze_json(shared("cmu-keystroke/attempts.csv"), "--distance", "--by", "claimed")
    eers = [g["scores"]["eer_interpolated"]["value"] for g in found["groups"]["claimed"].values()]
    assert len(eers) == 51
    assert np.mean(eers) == pytest.approx(0.0962, abs=5e-5)
    assert found["scores"]["eer"]["value"] == pytest.approx(0.113765, abs=5e-7)


def test_pyeer_score_lists():
    files = (shared(f"pyeer/exp1_{kind}.txt") for kind in ("true", "false"))
    found = analyze_json(*files, "--format", "score-lists")["scores"]
    names = "eer", "fmr100", "fmr1000", "zero_fmr", "zero_fnmr"
    assert [found[name]["value"] for name in names] == pytest.approx(
        [0.080862, 0.128894, 0.291443, 0.319012, 0.955758], abs=5e-7
    )


def test_replaying_a_reported_threshold_gives_the_reported_counts():
    sample = api.load(shared("cmu-keystroke/attempts.csv"), distance=True)
    point = api.analyze(sample).scores.fmr100
    replayed = api.analyze(sample, policy=api.Policy(threshold=point.threshold)).verification
    assert (replayed.fnmr.errors, replayed.fnmr.trials) == (point.errors, point.trials)
    assert 0.009 < replayed.fmr.value <= 0.01


def test_a_failed_acquisition_is_a_rejection_but_has_no_score(tmp_path):
    path = log(tmp_path, *scored([1] * 9, [0] * 990), "a,z,z,failed,,")
    found = analyze_json(path, "--threshold", 0.5)
    assert counts(found["verification"]["frr"]) == (1, 10)
    assert [found["scores"][name]["value"] for name in ("eer", "eer_with_failures")] == [0, 0.05]


def test_scores_of_unlike_devices_are_not_pooled(unlike):
    found = analyze_json(unlike, "--by", "device")
    assert "--by device" in found["scores"]["eer"]["reason"]
    assert [g["scores"]["eer"]["value"] for g in found["groups"]["device"].values()] == [0, 0.25]
    assert "--by device" in run("curve", unlike).stderr


def test_scores_logged_for_matches_alone_give_no_figures(tmp_path):
    rows = "a,p,p,,9,match", "a,p,q,,7,match", "a,q,q,,,non-match", "a,q,p,,,non-match"
    assert "non-matches" in analyze_json(log(tmp_path, *rows))["scores"]["eer"]["reason"]
    found = analyze_json(log(tmp_path, *rows, "a,r,p,,1,non-match"))
    assert "no score (2)" in found["scores"]["eer"]["caution"]


def test_curve_as_csv(small):
    rows = list(csv.DictReader(io.StringIO(run("curve", small).stdout)))
    assert [row["threshold"] for row in rows] == [str(n) for n in range(1, 11)]
    assert [int(row["false_matches"]) for row in rows] == [5, 4, 3, 3, 2, 1, 1, 1, 0, 0]
    assert [float(row["tmr"]) for row in rows] == [1, 1, 1, 0.75, 0.75, 0.75, 0.5, 0.25, 0.25, 0]


def test_curve_as_json_and_as_a_frame(small, tmp_path):
    assert run("curve", small, "--corners", "-o", tmp_path / "det.json").exit_code == 0
    found = json.loads((tmp_path / "det.json").read_text())
    assert (found["threshold"], found["mated"]) == ([1, 3, 4, 6, 7, 8, 9, 10], 4)
    assert api.curve(small, corners=True).frame().fmr.tolist() == found["fmr"]
    assert len(json.loads(run("curve", small, "--json", "--points", 4).stdout)["fmr"]) <= 4


def test_curve_of_distances(tmp_path):
    path = log(tmp_path, *scored([1, 3], [2, 4]))
    assert "--distance" in run("curve", path).stderr
    found = json.loads(run("curve", path, "--distance", "--json").stdout)
    assert (found["threshold"], found["fmr"]) == ([4, 3, 2, 1, 0], [1, 0.5, 0.5, 0, 0])


def test_curves_by_group_keep_names_as_text(unlike):
    rows = csv.DictReader(io.StringIO(run("curve", unlike, "--by", "device").stdout))
    assert {row["group"] for row in rows} == {"a", "'=b"}
    found = json.loads(run("curve", unlike, "--by", "device", "--json").stdout)
    assert set(found["groups"]["device"]) == {"a", "=b"}


def test_a_curve_never_overwrites_its_source(small):
    before = small.read_text()
    assert run("curve", small, "-o", small).exit_code != 0
    assert small.read_text() == before
