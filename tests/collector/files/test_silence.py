"""Nothing is dropped or invented in silence, and no hint leads to a wrong figure."""

import gzip
import io
import os
import random
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import xlsxwriter
from reading import drain, read, read_objects, refused
from support import ROOT, analyze_json, counts, run

from biotrial.collector.files.options import ReadOptions
from biotrial.collector.importing.sources import read_files
from biotrial.schema import limits

CASES = ROOT / "tests" / "data" / "cases" / "files"


def test_the_case_with_no_header(tmp_path):
    refused = run("analyze", CASES / "no-header.csv")
    assert refused.exit_code == 1
    assert "--map time=1 --map decision=3" in refused.stderr
    trial, options = tmp_path / "t.db", ["--map=time=1", "--map=decision=3", "--timezone=UTC"]
    assert "4 attempts added" in run("import", trial, CASES / "no-header.csv", *options).stdout
    assert counts(analyze_json(trial)["verification"]["rejection_rate"]) == (1, 4)
    with closing(sqlite3.connect(trial)) as connection:
        assert "Example" not in "".join(connection.iterdump())


@pytest.mark.parametrize("mark", [",", ";", "\t", "|", " "])
@pytest.mark.parametrize("seed", range(6))
def test_a_first_row_of_data_is_kept_and_a_header_is_not(typed, mark, seed):
    chance = random.Random(seed)
    rows = [
        [chance.choice(["Pat", "reader", "Sam"]), f"{chance.random():.2f}", "Granted"]
        for _ in range(chance.randint(2, 6))
    ]
    text = "".join(mark.join(row) + "\n" for row in rows)
    for header in ("", mark.join(["Wer", "Wert", "Ergebnis"]) + "\n"):
        got = typed(header + text, map={"score": "2", "decision": "3"})
        assert [row["score"] for row in got.content] == [float(row[1]) for row in rows]


def test_the_user_may_say_whether_there_is_a_header(typed):
    assert typed("A,1\nB,2\n", map={"score": "2"}, header=True)["score"] == [2]
    assert len(typed("x,score\nB,2\n", map={"score": "2"}, header=False).problems) == 1


def test_a_workbook_with_no_header(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["Pat", "Sam"])
        sheet.write_column(0, 1, ["Denied", "Granted"])
    assert read(tmp_path / "a.xlsx", map={"decision": "2"}).content == [
        {"decision": "non-match"},
        {"decision": "match"},
    ]


@pytest.mark.parametrize("mark", [",", " "])
def test_a_short_row_shifts_nothing_and_shows_no_name(typed, mark):
    got = typed("Pat,0.5,7\nSam,8\nLee,0.7,9\n".replace(",", mark), map={"score": "2"})
    assert (got["score"], got.faults) == ([0.5, 0.7], [(2, None, None)])


@pytest.mark.parametrize("text", ["subject,score\n", "score\n\n\n", "[]", "[{}, {}]"])
def test_no_attempts_is_an_error(saved, tmp_path, text):
    assert run("import", tmp_path / "t.db", saved(text)).exit_code == 1


def test_only_bad_rows_or_an_empty_list_is_an_error(saved, tmp_path):
    assert run("import", tmp_path / "t.db", saved("a,score\nA,x\n"), "--skip-bad").exit_code == 1
    with refused(r"impostor.txt: it holds no scores"):
        read(saved("1\n", "genuine.txt"), saved("# none\n", "impostor.txt"))


@pytest.mark.parametrize("options", [[], ["--skip-bad"], ["--map", "decision=result"]])
def test_the_case_of_unknown_words(options):
    refused = run("analyze", CASES / "result-words.csv", *options)
    assert refused.exit_code == 1
    for part in ("SEEN': is an unknown word, in 2 rows", "in 1 row;", "non-match, match, FTA"):
        assert part in refused.stderr
    assert "=non-match" not in refused.stderr
    told = ["--map=result:ERR_NOBODY_SEEN=FTA", "--map=decision:ERR_STRANGER=non-match"]
    figures = analyze_json(CASES / "result-words.csv", *options, *told)
    assert counts(figures["verification"]["fta"]) == (2, 4)


def test_words_are_counted_over_the_whole_file(saved, small_chunks):
    log = saved("decision\n" + "pass\npass\npass\nrc=3\n" * 20)
    assert "'rc=3': is an unknown word, in 20 rows" in run("analyze", log).stderr
    assert "unknown words: 'rc=3' (20)" in run("analyze", log, "--skip-bad").stderr
    assert counts(analyze_json(log, "--map=decision:rc=3=FTA")["verification"]["fta"]) == (20, 80)


def test_a_row_with_no_score_is_explained_by_its_word_and_not_skipped(saved):
    log = saved("subject,score,result\nA,0.9,GOOD\nA,0.2,BAD\nA,,SMUDGE\n")
    assert "--map result:SMUDGE=MEANING" in run("analyze", log).stderr


def test_beside_unknown_codes_the_reading_of_0_and_1_is_stated(saved):
    assert "0 as a non-match" in run("analyze", saved("subject,status\nA,0\nA,1\nA,7\n")).stderr


def test_everyday_words(typed):
    got = typed("Status\nAccess granted\nDENIED\nNot recognized\nNo face detected\n")
    assert got["decision"] == ["match", "non-match", "non-match", None]
    assert got["acquisition"][3] == "failed"


def test_percentages_are_fractions_unless_they_are_mixed(typed):
    got = typed("subject;score\nA;57,3 %\nA;FTA\nA;100%\n")
    assert (got["score"], got["acquisition"][1]) == ([0.573, None, 1], "failed")
    assert typed("subject,score\nA,57%\nA,60\n").faults == [(2, "score", "57%")]


@pytest.mark.parametrize("copies", [1, 20])
def test_odd_spaces_make_no_second_name(typed, copies):
    names = ["Gate 1", "Gate\xa01", "Gate\u202f1", "\u200eGate \u200b1\u3000"]
    rows = [f"{name}{n},{name},{name},{name},1\n" for name in names for n in range(copies)]
    got = typed("transaction,device,subject,site,score\n" + "".join(rows))
    assert {*got["device"], *got["subject"], *got["site"]} == {"Gate 1"}
    assert all(key.startswith("Gate 1") for key in got["transaction"])
    posted = read_objects([{"device": names[1], "score": 1}], ReadOptions(), name="request")
    assert drain([posted])["device"] == ["Gate 1"]


@pytest.mark.parametrize("content", [b"[" + b"{}," * 10**6 + b"{}]", b"{}\n" * 10**6], ids="ab")
def test_a_packed_flood_is_refused_unparsed(typed, monkeypatch, content):
    monkeypatch.setattr(limits, "FREELY_UNPACKED", 1000)
    with refused("500 times its size"):
        typed(gzip.compress(content))


def test_limits_on_objects_names_and_bad_rows(typed, monkeypatch):
    monkeypatch.setattr(limits, "MOST_JSON_OBJECTS", 9)
    for document in ("[%s{}]", '{"AcsEvent": {"InfoList": [%s{}]}}'):
        with refused("over 9 objects"):
            typed(document % ("{}," * 9))
    monkeypatch.setattr(limits, "MOST_SHEET_CELLS", 99)
    with refused("nearly empty"):
        typed("".join(f'{{"a{n}": 1}}\n' for n in range(20)))
    monkeypatch.setattr(limits, "MOST_BAD_ROWS", 9)
    with refused("over 9 problems"):
        typed("subject,score\n" + "A,x\n" * 10)


def test_a_far_cell_is_refused_though_the_sheet_does_not_state_it(tmp_path, typed):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("XFD1", "score")
        sheet.write("A1048576", 1)
    out = io.BytesIO()
    with zipfile.ZipFile(tmp_path / "a.xlsx") as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"A1:XFD1048576", b"A1"))
    with refused("XFD1048576"):
        typed(out.getvalue())


def test_standard_input_is_spooled_at_once_and_under_no_name(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"subject,score\nA,1\n")))
    sources = read_files([Path("-")], ReadOptions())
    assert sys.stdin.read() == ""
    assert os.name == "nt" or not list(tmp_path.iterdir())
    assert drain(sources)["score"] == [1]
