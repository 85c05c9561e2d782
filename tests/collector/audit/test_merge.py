import json
import shutil
import sqlite3
from contextlib import closing
from itertools import permutations

import pytest
from keeping import bytes_of, figures, log_of, ok, refused, trial_of, worked
from support import WORKED_EXAMPLE, analyze_json, counts

from biotrial import api
from biotrial.collector.session.crew import Member, member, store_member
from biotrial.collector.trials.access import read_trial, write_trial


def attempt(key, who="S1", **more):
    return {"transaction": key, "subject": who, "claimed": who, "decision": "match"} | more


def state(trial):
    history = [e for e in json.loads(ok("history", trial, "--json")) if e["what"] != "erase"]
    return log_of(trial), history, api.load(trial).records.ledger


def test_any_order_and_any_repeat_give_one_result(tmp_path):
    a = trial_of(tmp_path / "a.db", [attempt("1"), attempt("2"), attempt("3", "GONE-7")])
    ok("backup", a, "-o", b := tmp_path / "b.db")
    trial_of(b, [attempt("4", device="two"), attempt("5", "GONE-7"), attempt("6", "GONE-7")])
    (plan := tmp_path / "plan.toml").write_text("[policy]\nmax_attempts = 2\n")
    ok("init", c := tmp_path / "c.db", "--plan", plan)
    trial_of(c, [attempt("7", "S2"), attempt("8", "GONE-7")])
    api.exclude(a, "1", why="slip")
    api.reinstate(b, "1", why="no effect there")
    api.amend(b, "2", {"quality": 5}, why="GONE-7 saw it")
    api.amend(b, "6", {"subject": "S3", "claimed": "S3"}, why="wrong badge")
    api.note(b, "cleaned", device="two", transaction="4")
    api.erase(c, "GONE-7")
    results = []
    for number, order in enumerate(permutations([a, b, c])):
        api.merge(whole := tmp_path / f"all{number}.db", *order)
        results.append(state(whole))
        assert b"GONE-7" not in bytes_of(whole)
    for one in (b, c, a, b):
        api.merge(stepwise := tmp_path / "steps.db", one)
    assert all(result == state(stepwise) for result in results)
    assert b"GONE-7" not in bytes_of(stepwise)
    log, _, ledger = results[0]
    assert [(row["transaction"], row["subject"]) for row in log] == [
        ("2", "S1"),
        ("4", "S1"),
        ("6", "S3"),
        ("7", "S2"),
    ]
    assert (ledger.excluded_transactions, ledger.amendments, ledger.withdrawals) == (1, 2, 1)


def test_halves_merge_to_the_figures_of_the_whole(tmp_path):
    header, *lines = WORKED_EXAMPLE.read_text().splitlines()
    for name, some in (("a", lines[:14]), ("b", lines[13:])):  # T12 is split, and overlaps
        (tmp_path / "part.csv").write_text("\n".join([header, *some]))
        ok("import", tmp_path / f"{name}.db", tmp_path / "part.csv")
    said = ok("merge", tmp_path / "a.db", tmp_path / "a.db", tmp_path / "b.db")
    assert "20 attempts added, 1 already stored" in said
    assert figures(tmp_path / "a.db") == figures(WORKED_EXAMPLE)


def test_a_conflict_is_reported_and_settled_only_as_asked(tmp_path):
    a = trial_of(tmp_path / "a.db", [attempt("1")])
    b = trial_of(tmp_path / "b.db", [attempt("1", "S2"), attempt("2")])
    api.amend(b, "1", {"quality": 9}, why="x")
    assert "transaction '1' is already stored with 'S1'" in refused("merge", a, b)
    assert len(log_of(a)) == 1
    refused("merge", tmp_path / "new.db", a, b)
    assert not (tmp_path / "new.db").exists()
    (merged,) = api.merge(a, b, on_conflict="keep")
    assert (merged.attempts.added, merged.corrections, len(merged.conflicts)) == (1, 0, 1)
    for _ in range(2):
        api.merge(a, b, on_conflict="both")
    kept = [(row["transaction"][:2], row["subject"], row.get("quality")) for row in log_of(a)]
    assert kept == [("1", "S1", None), ("1@", "S2", "9"), ("2", "S1", None)]


def test_rival_amendments_are_reported_and_the_later_stands(tmp_path):
    a, b = (trial_of(tmp_path / name, [attempt("1")]) for name in ("a.db", "b.db"))
    api.amend(b, "1", {"quality": 1}, why="x")
    api.amend(a, "1", {"quality": 2}, why="x")
    (merged,) = api.merge(a, b)
    assert "the later '2.0' stands, not '1.0'" in merged.notes[0]
    assert log_of(a)[0]["quality"] == "2"
    assert not api.merge(a, b)[0].notes


def test_the_crew_is_pooled_and_a_refusal_outweighs_consent(tmp_path):
    a, b, c = (trial_of(tmp_path / f"{name}.db", [attempt("1")]) for name in "abc")
    for trial, person in (
        (a, Member("S1", True, demographics={"age": "old"})),
        (b, Member("S1", False, demographics={"hand": "left"})),
        (b, Member("S9", True)),
        (c, Member("S1", demographics={"age": "young"})),
    ):
        with write_trial(trial) as database:
            store_member(database, person)
    api.merge(a, b)
    with read_trial(a) as database:
        pooled = member(database, "S1")
        assert (pooled.consent, pooled.demographics) == (False, {"age": "old", "hand": "left"})
        assert member(database, "S9").consent
    assert "age 'young' there, and 'old' here" in refused("merge", a, c)


def test_imports_come_with_their_bad_rows_and_their_withdrawal(tmp_path):
    (file := tmp_path / "log.csv").write_text("transaction,score\n1,0.5\n2,oops\n")
    a, b, whole = (tmp_path / name for name in ("a.db", "b.db", "all.db"))
    for trial in (a, b):
        ok("import", trial, file, "--skip-bad")
    worked(a)
    ok("backup", a, "-o", before := tmp_path / "before.db")
    api.merge(whole, a, b, a)
    assert (len(log_of(whole)), api.load(whole).records.ledger.skipped_rows) == (35, 1)
    ok("withdraw-import", a, 2, "--yes")
    for other in (a, before):
        api.merge(whole, other)
        assert len(log_of(whole)) == 1


def test_what_is_no_trial_is_refused(tmp_path):
    trial = worked(tmp_path / "trial.db")
    assert "biotrial import" in refused("merge", trial, WORKED_EXAMPLE)
    assert "does not exist" in refused("merge", trial, tmp_path / "absent.db")
    assert "another database" in refused("merge", trial, trial, status=2)


def test_a_backup_holds_what_is_still_in_the_wal_and_nothing_uncommitted(tmp_path):
    with api.Recorder(trial := tmp_path / "trial.db") as recorder:
        with recorder.transaction(key="t") as transaction, transaction.attempt() as made:
            made.decision = "match"
        with write_trial(trial) as database, database.writing():
            database.execute("UPDATE transactions SET key = 'uncommitted'")
            (folder := tmp_path / "stick").mkdir()
            copy = api.backup(trial, folder)
    assert list(folder.iterdir()) == [copy]
    assert [row["transaction"] for row in log_of(copy)] == ["t"]
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    with pytest.raises(api.BiotrialError, match="already exists"):
        api.backup(trial, copy)


def numbered(count, rejected=()):
    """Untimed transactions, numbered from 1."""
    return [
        {
            "transaction": str(n),
            "mated": True,
            "decision": "non-match" if n in rejected else "match",
        }
        for n in range(1, count + 1)
    ]


def frr(trial):
    return counts(analyze_json(trial)["verification"]["frr"])


def test_a_cumulative_file_still_holds_its_attempts_after_a_merge(tmp_path):
    laptop = trial_of(trial_of(tmp_path / "laptop.db", numbered(100)), numbered(150))
    api.merge(whole := tmp_path / "all.db", laptop)
    assert api.withdraw_import(whole, 1, why="a slip").kept == 100
    assert len(log_of(whole)) == 150


@pytest.mark.parametrize("merged", [False, True])
def test_a_live_attempt_that_was_stored_already_outlives_the_import(tmp_path, merged):
    trial = trial_of(tmp_path / "trial.db", numbered(3))
    assert "already stored" in ok("log", trial, stdin=json.dumps(numbered(2)[1] | {"attempt": 1}))
    if merged:
        api.merge(trial := tmp_path / "all.db", tmp_path / "trial.db")
    api.withdraw_import(trial, 1, why="a slip")
    assert [row["transaction"] for row in log_of(trial)] == ["2"]


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("copies", [False, True], ids=["made apart", "copies of one empty trial"])
def test_laptops_that_each_numbered_from_one_keep_rows_that_agree_by_chance(tmp_path, live, copies):
    api.create_trial(tmp_path / "empty.db")
    laptops = [tmp_path / f"{name}.db" for name in "abc"]
    for place, laptop in enumerate(laptops):
        if copies:
            shutil.copy(tmp_path / "empty.db", laptop)
        rows = numbered(40, rejected=(1 + place, 11 + place))
        if live:
            ok("log", laptop, stdin="\n".join(json.dumps(row | {"attempt": 1}) for row in rows))
        else:
            trial_of(laptop, rows)
    whole = tmp_path / "all.db"
    for again in (laptops, laptops[::-1]):
        api.merge(whole, *again, on_conflict="both")
        assert frr(whole) == (6, 120)
    api.merge(laptops[1], whole, on_conflict="both")
    assert frr(laptops[1]) == (6, 120)


def test_a_file_that_both_laptops_imported_counts_once_beside_a_clash(tmp_path):
    a, b = (trial_of(tmp_path / name, numbered(10)) for name in ("a.db", "b.db"))
    trial_of(a, [attempt("11")])
    trial_of(b, [attempt("11", "S2")])
    api.merge(a, b, on_conflict="both")
    assert len(log_of(a)) == 12


@pytest.mark.parametrize("keyless", [False, True])
@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "xlsx"])
def test_importing_a_trials_own_export_adds_nothing(tmp_path, keyless, extension):
    rows = [
        attempt(f"T{n}", started=f"2026-05-04T09:00:0{n}Z", device="one", date="x")
        for n in range(4)
    ]
    trial = trial_of(tmp_path / "t.db", [r | {"transaction": None} if keyless else r for r in rows])
    trial_of(trial, [attempt("long", attempt=n, quality=n) for n in (1, 2, 3)])
    api.recruit(trial, "S1", demographics={"age": "old"})
    keys = [row["transaction"] for row in log_of(trial)]
    api.amend(trial, keys[0], {"device": "two"}, why="x")
    api.amend(trial, keys[1], {"subject": "S2", "score": 0.5}, why="x")
    api.exclude(trial, "long", attempt=1, why="x")
    api.export(trial, early := tmp_path / f"early.{extension}")
    api.amend(trial, keys[0], {"device": "three"}, why="x")
    api.export(trial, late := tmp_path / f"late.{extension}")
    before = log_of(trial)
    assert [each.stored.added for each in api.import_files(trial, early, late)] == [0, 0]
    assert log_of(trial) == before
    assert analyze_json(trial, late)["counts"]["attempts"] == 6


def test_a_trial_made_from_an_export_does_not_double_an_amended_device(tmp_path):
    trial = trial_of(tmp_path / "trial.db", [attempt("1", device="one")])
    api.amend(trial, "1", {"device": "two"}, why="x")
    api.export(trial, tmp_path / "log.csv")
    ok("import", other := tmp_path / "other.db", tmp_path / "log.csv")
    assert "would be stored twice" in refused("merge", other, trial)
    assert api.merge(trial, other)[0].attempts.added == 0


@pytest.mark.parametrize("column", ["score", "quality", "duration", "decision", "light"])
@pytest.mark.parametrize("blank_first", [False, True])
def test_a_value_against_a_blank_is_a_conflict(tmp_path, column, blank_first):
    blank = {"transaction": "1", "acquisition": "acquired"}
    first, second = [blank | {column: "match" if column == "decision" else 1}, blank][
        :: -1 if blank_first else 1
    ]
    a, b = trial_of(tmp_path / "a.db", [first]), trial_of(tmp_path / "b.db", [second])
    assert "already stored with" in refused("merge", a, b)
