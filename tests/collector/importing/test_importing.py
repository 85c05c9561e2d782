"""Imports as users make them: again, overlapping, mended, and withdrawn."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest
from support import ROOT, WORKED_EXAMPLE, analyze_json, counts, run

HEADER, *ROWS = WORKED_EXAMPLE.read_text().splitlines(keepends=True)
SCORES = [f"P{n},P{n},0.{n + 10}\n" for n in range(20)]


@pytest.fixture
def trial(tmp_path):
    return tmp_path / "trial.db"


@pytest.fixture
def bring(tmp_path, trial):
    def bring(name, header, rows, *options, status=0):
        path = tmp_path / name
        path.write_text(header + "".join(rows))
        result = run("import", trial, path, *options)
        assert result.exit_code == status, result.stderr
        return result.stdout + result.stderr

    return bring


def stored(trial, query="SELECT count(*) FROM attempts"):
    with closing(sqlite3.connect(trial)) as connection:
        return connection.execute(query).fetchone()[0]


def withdraw(trial, number):
    result = run("withdraw-import", trial, number, "--why", "a slip", "--who", "QA", "--yes")
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_overlapping_and_split_files_give_the_worked_example(bring, trial):
    bring("a.csv", HEADER, ROWS[:13])  # ends inside T12
    assert "21 attempts added, 5 already stored" in bring("b.csv", HEADER, ROWS[8:])
    assert "0 attempts added" in bring("b.csv", HEADER, ROWS[8:])
    assert counts(analyze_json(trial)["verification"]["frr"]) == (3, 8)
    records = json.loads(run("imports", trial, "--json").stdout)
    assert [(record["name"], record["added"]) for record in records] == [
        ("a.csv", 13),
        ("b.csv", 21),
    ]
    assert records[0]["sha256"] == hashlib.sha256((trial.parent / "a.csv").read_bytes()).hexdigest()


def test_standard_input(trial):
    assert "34 attempts added" in run("import", trial, "-", stdin=HEADER + "".join(ROWS)).stdout


def test_bad_rows_refuse_the_file_or_are_kept_aside(bring, trial):
    rows = ["A,A,1\n", "B,B,high\n", "C,C\n", "D,D,2\n"]
    said = bring("a.csv", "subject,claimed,score\n", rows, status=1)
    assert all(part in said for part in ("line 3, column 'score'", "2 problems", "--skip-bad"))
    assert not trial.exists()
    assert "2 bad rows set aside" in bring("a.csv", "subject,claimed,score\n", rows, "--skip-bad")
    bring("a.csv", "subject,claimed,score\n", [*rows, "E,E,3\n"], "--skip-bad")
    assert (stored(trial), stored(trial, "SELECT count(*) FROM skipped_rows")) == (3, 2)
    assert "B,B,high" in run("imports", trial, "--skipped", 2).stdout


def test_daily_files_that_restart_their_numbers(bring, trial):
    header = "transaction,subject,score\n"
    bring("mon.csv", header, ["1,A,0.5\n"])
    assert "--keys-per-file" in bring("tue.csv", header, ["1,B,0.7\n"], status=1)
    bring("tue.csv", header, ["1,B,0.7\n"], "--keys-per-file")
    bring("tue.csv", header, ["1,B,0.7\n", "2,B,0.7\n"], "--keys-per-file")
    assert stored(trial) == 3


def test_a_keyless_file_that_grew_or_was_saved_again_is_not_doubled(bring, trial):
    bring("a.csv", "subject,claimed,score\n", SCORES[:10])
    bring("copy.csv", "Subject;Claimed;Score\n", [row.replace(",", ";") for row in SCORES])
    bring("older.csv", "subject,claimed,score\n", SCORES[:7])
    assert stored(trial) == 20
    bring("other.csv", "subject,claimed,score\n", [row.replace("0.", "1.") for row in SCORES])
    assert stored(trial) == 40


@pytest.mark.parametrize("changed", [SCORES[::-1], ["P0,P0,0.9\n", *SCORES[1:]], SCORES[1:]])
def test_a_keyless_file_that_was_edited_is_refused_with_the_remedy(bring, trial, changed):
    bring("a.csv", "subject,claimed,score\n", SCORES)
    assert "withdraw-import DB 1" in bring("b.csv", "subject,claimed,score\n", changed, status=1)
    withdraw(trial, 1)
    bring("b.csv", "subject,claimed,score\n", changed)
    assert stored(trial) == len(changed)


def test_two_days_of_the_same_passes_are_neither_lost_nor_doubled(bring, trial):
    bring("mon.csv", "subject,result\n", ["A,pass\n", "B,pass\n"])
    bring("tue.csv", "subject,result\n", ["A,pass\n", "B,fail\n"])
    rows = ["A,pass\n", "B,pass\n", "C,pass\n"]
    assert "--as-new" in bring("wed.csv", "subject,result\n", rows, status=1)
    bring("wed.csv", "subject,result\n", rows, "--as-new")
    bring("wed.csv", "subject,result\n", rows)
    assert stored(trial) == 7


def test_timed_rows_overlap_but_do_not_change(bring, trial):
    rows = [f"2026-05-04 09:00:0{n},A,0.{n}\n" for n in (1, 2, 2, 3)]
    header, zone = "time,subject,score\n", ("--timezone", "UTC")
    bring("a.csv", header, rows[:3], *zone)
    bring("b.csv", header, rows[1:], *zone)
    assert "other content" in bring(
        "c.csv", header, [rows[0].replace("0.1", "0.9")], *zone, status=1
    )
    assert "import 2 again" in bring("b.csv", header, rows[1:], "--timezone", "CET", status=1)
    assert stored(trial) == 4


@pytest.mark.parametrize("header", ["time,score\n", "note,score\n"])
def test_keys_do_not_depend_on_how_a_file_is_cut_in_batches(bring, trial, monkeypatch, header):
    rows = [f"2026-05-04T09:00:0{n // 4}Z,{n // 3}\n" for n in range(12)]
    bring("a.csv", header, rows[:8])
    monkeypatch.setattr("biotrial.collector.ingest.validation.CHUNK_ROWS", 2)
    assert "4 attempts added, 8 already" in bring("a.csv", header, rows)


def test_a_wide_sheet_gives_transactions(bring, trial):
    header = "Participant,Claimed,Attempt 1,Attempt 2,Attempt 3,Time (s)\n"
    rows = ["A,A,pass,,,2\n", "B,B,fail,FTA,pass,9\n", "C,C,fail,fail,fail,10\n"]
    bring("sheet.csv", header, rows[:2])
    bring("sheet.csv", header, rows)
    figures = analyze_json(trial)
    assert counts(figures["verification"]["frr"]) == (1, 3)
    assert counts(figures["verification"]["fta"]) == (1, 7)
    assert figures["times"]["verify"]["mean"] == 7


def test_a_device_log_sets_damage_aside_unasked_and_overlaps_add_nothing(bring, trial):
    lines = (ROOT / "tests/data/1_attlog.dat").read_text().splitlines(keepends=True)
    bring("early.dat", "", lines[:140], "--timezone", "UTC")
    bring("late.dat", "", lines[20:], "--timezone", "UTC")
    assert (stored(trial), stored(trial, "SELECT count(*) FROM skipped_rows")) == (203, 2)
    assert analyze_json(trial)["identification"]["rejection_rate"]["value"] is None


def test_withdrawing_keeps_what_another_import_brought(bring, trial):
    bring("a.csv", HEADER, ROWS[:20])
    bring("b.csv", HEADER, ROWS[8:])
    assert "8 attempts removed" in withdraw(trial, 1)
    assert stored(trial) == 26
    assert "QA withdrew 1" in run("imports", trial).stdout
    bring("a.csv", HEADER, ROWS[:20])
    assert analyze_json(trial)["verification"] == analyze_json(WORKED_EXAMPLE)["verification"]
    withdraw(trial, 2)
    assert stored(trial) == 20
    withdraw(trial, 3)
    assert stored(trial, "SELECT count(*) FROM transactions") == 0


def test_withdrawing_the_end_of_a_transaction_takes_its_outcome(bring, trial):
    header = "transaction,attempt,decision,outcome\n"
    bring("a.csv", header, ["T,1,non-match,\n"])
    bring("b.csv", header, ["T,2,match,accept\n"])
    withdraw(trial, 2)
    assert stored(trial, "SELECT outcome FROM transactions") is None
    bring("b.csv", header, ["T,2,non-match,reject\n"])
    assert counts(analyze_json(trial)["verification"]["rejection_rate"]) == (1, 1)


def test_withdrawing_asks_first_and_needs_a_real_import(bring, trial):
    bring("a.csv", HEADER, ROWS)
    assert run("withdraw-import", trial, 1).exit_code == 2
    assert "no import 9" in run("withdraw-import", trial, 9, "--yes").stderr
    assert stored(trial) == 34


def test_withdrawing_leaves_no_byte_of_a_wrong_mapping(bring, trial):
    header = "transaction,subject,device,reason,helper,score\n"
    bring("a.csv", header, ["T1,P1,gate,,kept,0.5\n"])
    run("recruit", trial, "--id", "P2", "--consent")
    rows = [f"U{n},Zelda{n},Zelda's,Zelda left,Zelda's son,0.5\n" for n in range(300)]
    bring("b.csv", header, [*rows, "V1,P1,gate,,kept,0.6\n", "V2,P2,gate,,,0.6\n"])
    withdraw(trial, 2)
    assert not any(b"Zelda" in file.read_bytes() for file in trial.parent.glob("trial.db*"))
    assert stored(trial, "SELECT group_concat(name) FROM subjects") == "P1,P2"
    assert list(analyze_json(trial, "--by", "helper")["groups"]["helper"]) == ["kept"]
    assert run("check", trial).exit_code == 0


def test_retries_with_blank_cells_give_the_figures_of_a_full_sheet(bring, trial):
    cells = [row.split(",") for row in ROWS]
    typed = [c if c[1] == "1" else ["", c[1], "", "", "", "", *c[6:]] for c in cells]
    bring("a.csv", HEADER, map(",".join, typed))
    assert analyze_json(trial)["verification"] == analyze_json(WORKED_EXAMPLE)["verification"]


@pytest.mark.parametrize("target", ["trial.db", "log.csv", "plan.toml"])
def test_saving_a_mapping_replaces_only_a_mapping(tmp_path, target):
    (tmp_path / "log.csv").write_text("decision\nmatch\n")
    (tmp_path / "plan.toml").write_text("[policy]\nmax_attempts = 3\n")
    command = ("import", tmp_path / "trial.db", tmp_path / "log.csv", "--save-mapping")
    for _ in range(2):
        assert run(*command, tmp_path / "mapping.toml").exit_code == 0
    before = (tmp_path / target).read_bytes()
    assert run(*command, tmp_path / target).exit_code == 2
    assert (tmp_path / target).read_bytes() == before


@pytest.mark.parametrize("blank", [("--why", ""), ("--who", " ")])
def test_a_withdrawal_is_signed_like_a_correction(tmp_path, blank):
    (tmp_path / "log.csv").write_text("decision\nmatch\n")
    run("import", tmp_path / "trial.db", tmp_path / "log.csv")
    assert run("withdraw-import", tmp_path / "trial.db", 1, "--yes", *blank).exit_code == 2
    assert analyze_json(tmp_path / "trial.db")["counts"]["attempts"] == 1


def delete_all(trial):
    assert run("retention", trial, "--days", 0, "--delete", "--yes").exit_code == 0


@pytest.mark.parametrize("header", ["transaction,claimed,score\n", "subject,claimed,score\n"])
def test_an_untimed_file_adds_nothing_once_retention_has_deleted_it(bring, trial, header):
    bring("u.csv", header, SCORES[:2])
    delete_all(trial)
    assert "0 attempts added, 2 left out because they are past" in bring(
        "u.csv", header, SCORES[:2]
    )
    assert stored(trial) == 0
    assert "2 attempts added" in bring("u.csv", "subject,claimed,score\n", SCORES[:2], "--as-new")


def test_a_grown_file_brings_back_no_row_that_retention_deleted(bring, trial):
    header = "subject,claimed,score\n"
    bring("u.csv", header, SCORES[:2])
    delete_all(trial)
    assert "1 attempt added, 2 left out" in bring("u.csv", header, SCORES[:3])
    assert "0 attempts added, 1 already stored, 2 left out" in bring("u.csv", header, SCORES[:3])
    assert "1 attempt added, 1 already stored, 2 left out" in bring("u.csv", header, SCORES[:4])
    assert stored(trial, "SELECT group_concat(name) FROM subjects") == "P2,P3"


def test_rows_that_may_only_look_like_deleted_ones_are_not_dropped_unasked(bring, trial):
    header, others = "subject,decision\n", ["C,match\n", "D,match\n", "E,match\n"]
    bring("u.csv", header, ["A,match\n", "B,match\n"])
    delete_all(trial)
    assert "--as-new" in bring("u.csv", header, others, status=1)
    assert "3 attempts added" in bring("u.csv", header, others, "--as-new")
