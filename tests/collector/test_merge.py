import json
import sqlite3
from contextlib import closing
from itertools import permutations

import pytest
from keeping import bytes_of, figures, log_of, ok, refused, trial_of, worked
from support import WORKED_EXAMPLE

from biotrial import api
from biotrial.collector.running.crew import Member, member, store_member
from biotrial.schema.database import open_database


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
        with open_database(trial, write=True) as database:
            store_member(database, person)
    api.merge(a, b)
    with open_database(a) as database:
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
    assert "another trial" in refused("merge", trial, trial, status=2)


def test_a_backup_holds_what_is_still_in_the_wal_and_nothing_uncommitted(tmp_path):
    with api.Recorder(trial := tmp_path / "trial.db") as recorder:
        with recorder.transaction(key="t") as transaction, transaction.attempt() as made:
            made.decision = "match"
        with open_database(trial, write=True) as database, database.writing():
            database.execute("UPDATE transactions SET key = 'uncommitted'")
            (folder := tmp_path / "stick").mkdir()
            copy = api.backup(trial, folder)
    assert list(folder.iterdir()) == [copy]
    assert [row["transaction"] for row in log_of(copy)] == ["t"]
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    with pytest.raises(api.BiotrialError, match="already exists"):
        api.backup(trial, copy)
