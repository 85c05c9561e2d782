"""From a file, through a trial, to the published and hand-worked answers."""

import csv
import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import WORKED_EXAMPLE, analyze_json, counts, run, shared

from biotrial.api import Policy, Scenario, analyze, import_files, simulate


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    trial = tmp_path_factory.mktemp("worked") / "trial.db"
    assert run("import", trial, WORKED_EXAMPLE).exit_code == 0
    return trial


def write(path, text):
    path.write_text(text)
    return path


def test_worked_example(worked):
    found = analyze_json(worked)
    assert found == analyze_json(WORKED_EXAMPLE)
    assert [found["counts"][name] for name in ("subjects", "transactions", "attempts")] == [
        5,
        20,
        34,
    ]
    assert counts(found["enrolment"]["fte"]) == (1, 5)
    assert counts(found["enrolment"]["fte_transactions"]) == (4, 8)
    verification = found["verification"]
    expected = {
        "fta": (8, 26),
        "fta_mated": (4, 15),
        "fta_first": (2, 8),
        "fnmr": (6, 11),
        "fnmr_first": (3, 6),
        "fmr": (1, 7),
        "frr": (3, 8),
        "far": (1, 4),
        "rejection_rate": (3, 8),
    }
    assert {name: counts(verification[name]) for name in expected} == expected
    generalised = [verification[name] for name in ("gfrr", "gfar", "gfar_both_enrolled")]
    assert [figure["value"] for figure in generalised] == pytest.approx([0.5, 0.2, 0.16])
    for figure in (*generalised, *(verification[name] for name in expected)):
        assert figure["low"] <= figure["value"] <= figure["high"]
    assert verification["causes"] == {"abandoned": 1, "failed acquisition": 1, "non-match": 1}
    times = found["times"]["verify"]
    assert [times[name] for name in ("count", "mean", "median", "p95")] == [8, 6.5, 5, 11]
    throughput = found["throughput"]
    assert throughput["capacity_per_hour"]["value"] == pytest.approx(3600 / 6.5)
    # Twelve verifications, from 09:04:00 to 09:09:41.
    assert throughput["observed_per_hour"]["value"] == pytest.approx(12 * 3600 / 341)
    assert throughput["peak_per_hour"]["value"] == 12


@pytest.mark.parametrize(
    ("options", "frr", "far"),
    [
        ("--max-attempts 1", (5, 0), (0, 0)),
        ("--max-attempts 2", (4, 0), (1, 0)),
        ("--max-attempts 3 --threshold 0.40", (1, 0), (1, 0)),
        ("--max-attempts 3 --threshold 0.60", (4, 1), (0, 1)),
        ("--max-attempts 5", (1, 2), (1, 3)),
        ("--max-attempts 3 --matches 2 --threshold 0.40", (3, 4), (0, 1)),
        ("--max-attempts 3 --free-fta", (2, 1), (1, 2)),
        ("--time-limit 7", (4, 0), (1, 0)),
    ],
)
def test_worked_policies(worked, options, frr, far):
    verification = analyze_json(worked, *options.split())["verification"]
    for name, (errors, undetermined), trials in (("frr", frr, 8), ("far", far, 4)):
        figure = verification[name]
        assert (*counts(figure), figure.get("undetermined", 0)) == (errors, trials, undetermined)
        if undetermined:
            bounds = (errors / trials, (errors + undetermined) / trials)
            assert (figure["value"], figure["at_least"], figure["at_most"]) == (None, *bounds)


def test_cmu_keystroke_log(tmp_path):
    trial = tmp_path / "cmu.db"
    assert run("import", trial, shared("cmu-keystroke/attempts.csv")).exit_code == 0
    found = analyze_json(trial, "--distance", "--threshold", 45)["verification"]
    assert (counts(found["fnmr"]), counts(found["fmr"])) == ((1250, 10200), (1369, 12750))
    limits = {row["max_attempts"]: row for row in found["by_attempts"]}
    published = {1: (242, 196), 2: (74, 309), 3: (46, 426), 5: (24, 600)}
    for limit, (rejected, accepted) in published.items():
        assert counts(limits[limit]["frr"]) == (rejected, 2040)
        assert counts(limits[limit]["far"]) == (accepted, 2550)
    assert round(limits[3]["frr_first_order"], 4) == 0.0017
    two_of_three = ["--distance", "--threshold", "45", "--max-attempts", "3", "--matches", "2"]
    found = analyze_json(trial, *two_of_three)["verification"]
    assert (found["frr"]["errors"], found["far"]["errors"]) == (149, 186)

    unstated = run("analyze", trial, "--threshold", 45)
    assert (unstated.exit_code, unstated.stdout) == (1, "")
    assert "--distance" in unstated.stderr


def test_ukps_enrolment_trial():
    groups = analyze_json(shared("ukps-iris/enrolments.csv"), "--by", "impairment")["groups"]
    found = {
        name: group["enrolment"]["fte"]["value"] for name, group in groups["impairment"].items()
    }
    published = {"visual": 0.4646, "physical": 0.3459, "learning": 0.4242, "hearing": 0.3068}
    assert found == pytest.approx(published, abs=5e-5)


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """The header and rows of a simulated log."""
    folder = tmp_path_factory.mktemp("simulated")
    simulate(folder / "trial.db", Scenario(subjects=6, devices=2, mated=2, non_mated=2, fnmr=0.3))
    assert run("export", folder / "trial.db", "-o", folder / "log.csv").exit_code == 0
    return list(csv.reader(io.StringIO((folder / "log.csv").read_text("utf-8-sig"))))


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32), pieces=st.integers(1, 4), overlap=st.integers(0, 9))
def test_row_order_and_pieces_change_nothing(tmp_path_factory, logged, seed, pieces, overlap):
    folder, (header, *rows) = tmp_path_factory.mktemp("pieces"), logged

    def saved(name, some):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *some])
        return folder / name

    whole = saved("whole.csv", rows)
    random.Random(seed).shuffle(rows)
    size = -(-len(rows) // pieces)
    files = [saved(f"{i}.csv", rows[i * size : (i + 1) * size + overlap]) for i in range(pieces)]
    for file in files:
        import_files(folder / "trial.db", file)
    for policy in (Policy(), Policy(max_attempts=2, threshold=0.55, time_limit=6)):
        expected = analyze(whole, policy=policy, by="age_band").to_dict()
        assert analyze(folder / "trial.db", policy=policy, by="age_band").to_dict() == expected
    assert analyze(*files).to_dict() == analyze(whole).to_dict()


def test_no_ground_truth_is_not_measurable(tmp_path):
    log = write(tmp_path / "gate.csv", "claimed,decision\nA,match\nB,non-match\nA,match\n")
    found = analyze_json(log)
    for figure in (
        found["verification"]["frr"],
        found["verification"]["far"],
        found["enrolment"]["fte"],
    ):
        assert figure.keys() == {"value", "reason"}
        assert figure["value"] is None
    assert counts(found["verification"]["rejection_rate"]) == (1, 3)
    assert found["throughput"]["capacity_per_hour"]["value"] is None
    assert "not measurable" in run("analyze", log).stdout


def test_each_device_is_judged_by_its_own_threshold(tmp_path):
    plan = "[devices.a]\nthreshold = 0.5\n[devices.b]\nthreshold = 30\ndistance = true\n"
    rows = "a,yes,0.9\na,yes,0.4\na,no,0.1\nb,yes,30\nb,yes,10\nb,no,70\nb,no,29\n"
    trial = tmp_path / "trial.db"
    run("init", trial, "--plan", write(tmp_path / "plan.toml", plan))
    run("import", trial, write(tmp_path / "log.csv", "device,mated,score\n" + rows))
    found = analyze_json(trial)
    assert (counts(found["verification"]["frr"]), counts(found["verification"]["far"])) == (
        (1, 4),
        (1, 3),
    )
    assert found["scores"]["eer"]["value"] is None
    pooled = run("analyze", trial, "--threshold", 0.3)
    assert pooled.exit_code == 1
    assert "--where device" in pooled.stderr
    alone = analyze_json(trial, "--threshold", 0.3, "--where", "device=a")
    assert counts(alone["verification"]["frr"]) == (0, 2)


def test_a_direction_that_contradicts_the_decisions_stops(worked):
    result = run("analyze", worked, "--distance")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "matches score higher than non-matches" in result.stderr


def test_where_keeps_the_limit_of_the_whole_source(worked):
    # D's one rejected transaction has a single attempt, but three were allowed.
    found = analyze_json(worked, "--where", "subject=D", "--where", "claimed=D")
    assert found["policy"]["max_attempts"] == 3
    assert counts(found["verification"]["frr"]) == (1, 2)
    unknown = run("analyze", worked, "--where", "subject=Z")
    assert (unknown.exit_code, "'Z'" in unknown.stderr) == (1, True)


@pytest.mark.parametrize(
    "options",
    ["--max-attempts 0", "--matches 4", "--confidence 95", "--where visit", "--time-limit -1"],
)
def test_wrong_usage(worked, options):
    assert run("analyze", worked, *options.split()).exit_code == 2


def test_text_stays_text_in_the_terminal(tmp_path):
    log = write(
        tmp_path / "log.csv", "mated,decision,site\nyes,match,[red]x[/]\nyes,match,a\x1b[2Jb\n"
    )
    shown = run("analyze", log, "--by", "site").stdout
    assert "[red]x[/]" in shown
    assert "\x1b" not in shown


def test_frames_hold_the_same_figures(worked):
    analysis = analyze(worked, by="subject")
    assert analysis.figures_frame().loc["verification.frr", "value"] == 3 / 8
    assert analysis.attempts_frame()["frr_errors"].to_dict() == {1: 5, 2: 4, 3: 3}
    assert analysis.times_frame().loc["verify", "mean"] == 6.5
    assert analysis.groups_frame().loc[("subject", "C", "verification.frr"), "errors"] == 2
