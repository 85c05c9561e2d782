"""Bad rows are named, and nothing of their file is stored."""

import pytest
from support import analyze_json, counts, run

HEADER = (
    "transaction,attempt,subject,claimed,device,started,ended,acquisition,score,decision,outcome\n"
)
NINE, LATER = "2026-05-04T09:00:00Z", "2026-05-04T09:00:03Z"
GOOD = f"T1,1,A,A,g,{NINE},{LATER},acquired,0.3,non-match,\n"


@pytest.fixture
def trial(tmp_path):
    return tmp_path / "trial.db"


def store(trial, text, *options, name="log.csv"):
    (trial.parent / name).write_text(text)
    return run("import", trial, trial.parent / name, *options)


@pytest.mark.parametrize(
    ("row", "column", "value"),
    [
        ("T2,1,A,A,g,,,failed,,match,", "decision", "match"),
        (f"T2,1,A,A,g,{LATER},{NINE},acquired,,match,", "ended", "09:00:00"),
        ("T1,2,B,A,g,,,acquired,,match,", "subject", "B"),
        (f"T1,1,A,A,g,{NINE},{LATER},acquired,0.4,non-match,", "score", "0.4"),
        ("T2,1,A,A,g,,,acquired,,perhaps,", "decision", "perhaps"),
        ("T2,0,A,A,g,,,acquired,,match,", "attempt", "0"),
        (",2,A,A,g,,,acquired,,match,", "attempt", "2"),
        ("T1,2,A,A,,,,acquired,,match,", "device", ""),
        ("T1,,A,A,g,,,acquired,,match,", "attempt", ""),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(trial, row, column, value):
    result = store(trial, f"{HEADER}{GOOD}{row}\n")
    assert result.exit_code == 1
    assert f"log.csv, line 3, column '{column}', value '" in result.stderr
    assert value in result.stderr.partition("value '")[2]
    assert not trial.exists()


def test_a_row_must_say_how_the_attempt_went(trial):
    assert (
        "line 3: the row does not say" in store(trial, f"{HEADER}{GOOD}T2,1,A,A,g,,,,,,\n").stderr
    )


def test_a_conflict_with_the_trial_stores_nothing(trial):
    store(trial, HEADER + GOOD)
    result = store(trial, HEADER + GOOD.replace("T1", "T2") + GOOD.replace("0.3", "0.2"))
    assert result.exit_code == 1
    assert "line 3, column 'score', value '0.2'" in result.stderr
    assert "already stored with '0.3'" in result.stderr
    assert analyze_json(trial)["counts"]["attempts"] == 1


def test_one_bad_file_stops_them_all(trial):
    run("init", trial)
    good, bad = trial.parent / "good.csv", trial.parent / "bad.csv"
    good.write_text(HEADER + GOOD)
    bad.write_text(HEADER + "T2,1,A,A,g,,,failed,,match,\n")
    assert run("import", trial, good, bad).exit_code == 1
    assert analyze_json(trial)["counts"]["attempts"] == 0


@pytest.mark.parametrize(
    "text",
    [
        HEADER + GOOD + GOOD.replace("T1", "T2"),
        "mated,decision\nyes,match\nyes,match\n",
        f"time,decision\n{NINE},match\n{NINE},match\n",
        "transaction,decision\nT,non-match\nT,non-match\n",
        f"transaction,time,decision\nT,{NINE},non-match\nT,{NINE},non-match\n",
    ],
)
def test_importing_twice_adds_nothing_and_equal_trials_all_count(trial, text):
    for _ in range(2):
        assert store(trial, text).exit_code == 0
        assert analyze_json(trial)["counts"]["attempts"] == 2


def test_a_transaction_continues_in_a_later_file(trial):
    store(trial, f"transaction,mated,time,decision\nT,yes,{NINE},non-match\n")
    store(trial, f"transaction,time,decision,outcome\nT,{LATER},match,accept\n", name="more.csv")
    limits = analyze_json(trial)["verification"]["by_attempts"]
    assert [counts(limit["frr"]) for limit in limits] == [(1, 1), (0, 1)]


def test_the_next_days_numbers_are_not_taken_for_retries(trial):
    store(trial, f"transaction,time,decision\n1,{NINE},non-match\n")
    result = store(trial, "transaction,time,decision\n1,2026-05-05T09:00:00Z,match\n", name="b.csv")
    assert result.exit_code == 1
    assert "--keys-per-file" in result.stderr


def test_a_skipped_row_never_turns_into_a_rejection(trial):
    assert (
        store(
            trial,
            f"{HEADER}{GOOD}T1,2,A,A,g,,,failed,,match,accept\nT2,1,A,A,g,,,,,non-match,\nT2,2,A,A,g,,,,,match,\n",
            "--skip-bad",
        ).exit_code
        == 0
    )
    frr = analyze_json(trial)["verification"]["frr"]
    assert (frr["value"], frr["errors"], frr["undetermined"]) == (None, 0, 1)


def test_the_unnamed_device_may_share_a_key_with_a_named_one(trial):
    store(trial, "transaction,attempt,device,decision\nT,1,,match\nT,1,g,match\n")
    assert analyze_json(trial)["counts"]["transactions"] == 2


def test_identifiers_are_text(trial):
    store(trial, "subject,claimed,decision\n007,7,non-match\nNA,NA,match\n")
    found = analyze_json(trial)
    assert (counts(found["verification"]["far"]), counts(found["verification"]["frr"])) == (
        (0, 1),
        (0, 1),
    )
