"""The questions, on a pseudo-terminal."""

import os
import subprocess

import pytest
from support import ROOT, analyze_json, counts, spawn

pty = pytest.importorskip("pty")
CASES = ROOT / "tests" / "data" / "cases" / "files"


def on_a_terminal(replies, *arguments):
    ours, theirs = pty.openpty()
    with spawn(*arguments, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        os.write(ours, "".join(f"{reply}\n" for reply in replies).encode() + b"\x04" * 3)
        printed = process.communicate(timeout=60)[0]
    os.close(ours)
    os.close(theirs)
    return process.returncode, printed


def test_words_are_asked_for_and_saved(tmp_path):
    log, saved = CASES / "result-words.csv", tmp_path / "words.toml"
    status, printed = on_a_terminal(["y", "", "9", "fta", "1", saved], "analyze", log)
    assert (status, "2/4" in printed) == (0, True)
    assert counts(analyze_json(log, "--mapping", saved)["verification"]["fta"]) == (2, 4)


def test_columns_and_the_zone_are_asked_for(tmp_path):
    replies = ["", "the time", "7", "1", "Mars", "UTC", ""]
    status, printed = on_a_terminal(replies, "import", tmp_path / "t.db", CASES / "no-header.csv")
    assert (status, "4 attempts added" in printed) == (0, True)


@pytest.mark.parametrize("replies", [["n"], ["y", "3"]])
def test_no_answer_is_no_figure(replies):
    assert on_a_terminal(replies, "analyze", CASES / "result-words.csv") == (1, "")


def test_a_first_line_of_zero_is_asked_about(tmp_path):
    pair = tmp_path / "genuine.csv", tmp_path / "impostor.csv"
    for path, text in zip(pair, ("0\n0.9\n0.8\n", "0\n0.1\n"), strict=True):
        path.write_text(text)
    for reply, count in (("yes", 3), ("no", 5)):
        status, printed = on_a_terminal(["y", reply, ""], "import", tmp_path / reply, *pair)
        assert (status, f"{count} attempts added" in printed) == (0, True)


def test_an_answer_may_set_a_value(tmp_path):
    log = tmp_path / "door.csv"
    log.write_text("Time,User,Result\n2026-03-20T07:00Z,4,Granted\n2026-03-20T07:01Z,5,Granted\n")
    for reply, has_rate in (("yes", True), ("no", False)):
        status, printed = on_a_terminal(["y", reply, ""], "analyze", log)
        assert (status, "0/2" in printed) == (0, has_rate)
