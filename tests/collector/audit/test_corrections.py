"""The worked example has 8 mated transactions, of which T13, T14 and T15 are rejected."""

import json
import random

import pytest
from keeping import figures, log_of, ok, refused, trial_of, worked
from reports import html_report
from support import WORKED_EXAMPLE, analyze_json, counts, run

from biotrial import api


@pytest.fixture
def trial(tmp_path):
    return worked(tmp_path / "trial.db")


def frr(trial):
    return counts(analyze_json(trial)["verification"]["frr"])


def test_an_exclusion_leaves_the_figures_until_it_is_reinstated(trial):
    ok("exclude", trial, "T13", "T09", "--why", "lights failed")
    assert frr(trial) == (2, 6)
    ledger = api.load(trial).records.ledger
    assert (ledger.excluded_transactions, ledger.excluded_attempts) == (2, 4)
    assert "Nothing changed" in ok("exclude", trial, "T13", "--why", "again")
    ok("reinstate", trial, "T13", "--why", "fair after all")
    assert frr(trial) == (3, 7)


def test_transactions_are_chosen_by_level_and_by_time(trial):
    period = ("--since", "2026-05-04 10:05", "--until", "2026-05-04 10:06:30")
    said = ok("exclude", trial, *period, "--timezone", "Europe/London", "--why", "x")
    assert said == "Excluded T11, T12, T13 on gate-1\n"
    said = ok("reinstate", trial, "--where", "subject=C", "--why", "x")
    assert said == "Reinstated T13 on gate-1\n"
    assert "either name" in refused("exclude", trial, "--device", "gate-1", "--why", "x", status=2)


def test_an_amendment_counts_and_the_original_stays(trial):
    changes = ("--set", "score=0,61", "--set", "decision=Match", "--set", "outcome=accept")
    ok("amend", trial, "T13", "--attempt", 3, *changes, "--why", "misread", "--who", "Kim")
    assert frr(trial) == (2, 8)
    assert api.load(trial).records.ledger.amendments == 1
    assert "0 attempts added" in ok("import", trial, WORKED_EXAMPLE)
    assert frr(trial) == (2, 8)
    (event,) = json.loads(ok("history", trial, "T13", "--json"))
    assert (event["who"], event["why"], event["attempt"]) == ("Kim", "misread", 3)
    assert {c["field"]: (c["before"], c["after"]) for c in event["changes"]} == {
        "score": ("0.2", "0.61"),
        "decision": ("non-match", "match"),
        "outcome": ("reject", "accept"),
    }


def test_a_recorded_outcome_is_not_left_to_outweigh_a_correction(trial):
    assert "--set outcome=" in refused(
        "amend", trial, "T09", "--set", "decision=non-match", "--why", "x"
    )
    assert "--outcome" in refused("exclude", trial, "T12", "--attempt", 3, "--why", "x")
    assert frr(trial) == (3, 8)
    ok("exclude", trial, "T12", "--attempt", 3, "--outcome", "reject", "--why", "x")
    assert frr(trial) == (4, 8)


def test_ground_truth_is_not_left_to_outweigh_a_new_subject(tmp_path):
    row = {"transaction": "t", "subject": "A", "claimed": "A", "mated": "yes", "score": 1}
    trial = trial_of(tmp_path / "trial.db", [row])
    assert "mated" in refused("amend", trial, "t", "--set", "subject=B", "--why", "x")
    ok("amend", trial, "t", "--set", "subject=B", "--set", "mated=no", "--why", "x")


@pytest.mark.parametrize(
    ("arguments", "cause", "status"),
    [
        (["T99", "--set", "score=1"], "no transaction 'T99'", 1),
        (["T09", "--set", "scroe=1"], "Is it score?", 2),
        (["T09", "--set", "score=high"], "not a number", 1),
        (["T09", "--set", "decision=perhaps"], "not one of non-match, match", 1),
        (["T09", "--set", "acquisition=failed"], "cannot be a match", 1),
        (["T09", "--set", "ended=2020-01-01T00:00Z"], "ends before it starts", 1),
        (["T09", "--set", "ended=2026-05-04 10:00"], "no time zone", 1),
        (["T09", "--set", "kind="], "kind cannot be empty", 1),
        (["T09", "--set", "attempt=2"], "cannot be amended", 2),
        (["T09", "--factor", "score=2"], "cannot name a factor", 2),
        (["T09", "--attempt", "2", "--set", "score=1"], "no attempt 2", 1),
        (["T12", "--set", "score=1"], "--attempt", 2),
        (["T09"], "say what to change", 2),
    ],
)
def test_a_bad_amendment_is_refused_whole(trial, arguments, cause, status):
    assert cause in refused("amend", trial, *arguments, "--why", "x", status=status)
    assert [event.what for event in api.history(trial)] == ["import"]


def test_a_key_on_two_devices_needs_its_device(tmp_path):
    rows = [{"transaction": "1", "device": device, "score": 1} for device in "ab"]
    trial = trial_of(tmp_path / "trial.db", rows)
    assert "--device" in refused("exclude", trial, "1", "--why", "x", status=2)
    move = ("amend", trial, "1", "--device", "a", "--why", "x", "--set")
    assert "already has" in refused(*move, "device=b")
    ok(*move, "device=c")
    assert [row["device"] for row in log_of(trial)] == ["b", "c"]


@pytest.mark.parametrize("seed", range(4))
def test_corrections_equal_the_same_edits_made_to_the_file(tmp_path, seed):
    draw = random.Random(seed)
    rows = [
        {"transaction": f"t{t}", "attempt": n, "kind": "identify", "subject": f"S{t % 3}"}
        | {"quality": draw.random(), "visit": "1", "candidates": f"S1:{draw.random()}|S2:0"}
        for t in range(6)
        for n in (1, 2, 3)
    ]
    trial, out = trial_of(tmp_path / "trial.db", rows), set()
    for _ in range(25):
        row = draw.choice(rows)
        key, number = row["transaction"], draw.choice([None, row["attempt"]])
        if draw.random() < 0.4:
            excluding = draw.random() < 0.6
            (api.exclude if excluding else api.reinstate)(trial, key, attempt=number, why="x")
            (out.add if excluding else out.discard)((key, number))
        elif (key, row["attempt"]) not in out:
            field, value = draw.choice(
                [
                    ("subject", draw.choice(["A0", "S1", "Z9"])),
                    ("visit", draw.choice(["2", None])),
                    ("quality", draw.choice([7, None])),
                    ("candidates", draw.choice(["none", "N:0.5|S0:0.25|S1:"])),
                ]
            )
            number = {"subject": None, "visit": number}.get(field, row["attempt"])
            api.amend(trial, key, {field: value}, attempt=number, why="x")
            for other in rows:
                if other["transaction"] == key and number in (None, other["attempt"]):
                    other[field] = value
    left = [
        r for r in rows if out.isdisjoint({(r["transaction"], n) for n in (None, r["attempt"])})
    ]
    edited = trial_of(tmp_path / "edited.db", [row | {"attempt": None} for row in left])
    assert log_of(trial) == log_of(edited)
    assert figures(trial) == figures(edited)


def test_the_history_shows_the_diary_the_plan_and_imports_in_site_time(tmp_path):
    (plan := tmp_path / "plan.toml").write_text('timezone = "Asia/Tokyo"\n')
    ok("init", trial := tmp_path / "trial.db", "--plan", plan)
    worked(trial)
    ok("diary", trial, "[bold]Cleaned\x1b[2J", "--at", "2026-05-04 18:00", "--device", "gate-1")
    events = json.loads(ok("history", trial, "--json"))
    assert [event["what"] for event in events] == ["diary", "plan", "import"]
    assert events[0]["when"] == "2026-05-04T18:00:00+09:00"
    assert r"[bold]Cleaned\x1b[2J" in ok("diary", trial)


RETRIED = """transaction,attempt,subject,claimed,score,result
T1,1,A,A,0.2,reject
T1,2,A,A,0.8,accept
T2,1,B,B,0.9,accept
T3,1,C,C,0.7,accept
T4,1,D,D,0.3,reject
T4,2,D,D,0.4,reject
"""


def retried(folder, policy):
    (folder / "plan.toml").write_text(f"[policy]\nmax_attempts = 2\n{policy}")
    (folder / "log.csv").write_text(RETRIED)
    ok("init", trial := folder / "trial.db", "--plan", folder / "plan.toml")
    ok("import", trial, folder / "log.csv")
    return trial


def warning(*arguments):
    done = run(*arguments, "--why", "x")
    assert done.exit_code == 0, done.stderr
    return " ".join(done.stderr.split())


@pytest.mark.parametrize("policy", ["threshold = 0.5", ""])
def test_a_score_amended_against_its_decision_is_stored_with_a_warning(tmp_path, policy):
    trial = retried(tmp_path, policy)
    assert not warning("amend", trial, "T2", "--set", "score=0.85")
    said = warning("amend", trial, "T2", "--set", "score=0.1")
    assert "(T2)" in said
    assert "--set decision=non-match" in said
    assert not warning("amend", trial, "T3", "--set", "score=0.75")
    assert not warning("amend", trial, "T2", "--set", "decision=non-match")


@pytest.mark.parametrize(("typed", "stored"), [("result", "decision"), ("user", "subject")])
def test_a_logs_own_name_for_a_column_is_answered_with_the_stored_one(trial, typed, stored):
    said = refused("amend", trial, "T09", "--set", f"{typed}=x", "--why", "x", status=2)
    assert f"stored as {stored}" in " ".join(said.split())


def test_an_exclusion_that_leaves_a_transaction_abandoned_says_so(tmp_path):
    trial = retried(tmp_path, "")
    assert "(T1), which counts as abandoned" in warning("exclude", trial, "T1", "--attempt", 2)
    assert not warning("exclude", trial, "T4")
    text = html_report(tmp_path, trial).text
    # T1's first attempt is still there, and T4 was a false reject as T1 now is.
    assert "3 attempts were excluded (among them, 1 whole transaction)." in text
    assert "Excluding a last attempt can have that effect" in text


def test_the_figures_of_a_period_say_that_exclusions_are_counted_over_all(trial, tmp_path):
    ok("exclude", trial, "T09", "--why", "x")
    scope = "are of all the records, not only of those analysed"
    assert scope not in " ".join(analyze_json(trial)["notes"])
    assert scope in " ".join(analyze_json(trial, "--since", "2026-05-04T09:05Z")["notes"])
    site = html_report(tmp_path, trial, "--since", "2026-05-04T09:05Z", "--kind", "operational")
    assert scope in site.text.partition("Read with care")[0]
