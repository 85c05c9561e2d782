"""Following a growing file or a drop folder."""

import gzip
import os
import signal
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import WORKED_EXAMPLE, analyze_json, spawn

from biotrial.collector.importing import follow
from biotrial.collector.importing.follow import Follower
from biotrial.collector.readers import ReadOptions
from biotrial.schema.database import open_or_create


@pytest.fixture
def database(tmp_path):
    with open_or_create(tmp_path / "trial") as database:
        yield database


def scores(database):
    return [score for (score,) in database.execute("SELECT score FROM attempts ORDER BY score")]


def append(path, text):
    with path.open("ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


def errors(follower):
    return [str(news) for news in follower.poll() if isinstance(news, Exception)]


@settings(max_examples=6)
@given(cuts=st.lists(st.integers(1, 3000), max_size=6), columns=st.sampled_from([0, 1, 2]))
def test_any_pieces_and_restarts_give_what_one_import_does(tmp_path_factory, cuts, columns):
    rows = [line.split(",") for line in WORKED_EXAMPLE.read_text().splitlines()]
    text = "".join(",".join(row[: 2 - columns] + row[2:]) + "\n" for row in rows)
    folder = tmp_path_factory.mktemp("follow")
    log = folder / "log.csv"
    with open_or_create(folder / "trial.db") as database:
        for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
            append(log, text[start:end])
            errors(Follower(database, [log], ReadOptions()))
        assert database.value("SELECT count(*) FROM sources") == 1
    assert analyze_json(folder / "trial.db")["verification"] == analyze_json(log)["verification"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_half_written_line_waits_and_equal_lines_are_trials(database, tmp_path, encoding):
    log = tmp_path / "log.csv"
    follower = Follower(database, [log], ReadOptions())
    for text, expected in [("", []), ("1,0.25\n1,0.2", [0.25]), ("1,0.25\n1,0.25\n", [0.25] * 2)]:
        log.write_bytes(f"mated,score\n{text}".encode(encoding))
        assert not errors(follower)
        assert scores(database) == expected


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_rotation_loses_no_last_lines(database, tmp_path, restart, packed):
    log, options = tmp_path / "log.csv", ReadOptions(keys_per_file=True)
    follower = Follower(database, [log], options)
    append(log, "transaction,score\n1,1\n")
    append(tmp_path / "log-other.csv", "transaction,score\n1,99\n")
    errors(follower)
    append(log, "2,2")
    old = log.rename(tmp_path / "log.csv.1")
    if packed:
        old.write_bytes(gzip.compress(old.read_bytes()))
    append(log, "transaction,score\n1,3\n")
    follower = Follower(database, [log], options) if restart else follower
    assert not errors(follower) + errors(follower)
    assert scores(database) == [1, 2, 3]


def test_a_rotated_log_may_open_as_the_last_did(database, tmp_path):
    log = tmp_path / "log.csv"
    follower = Follower(database, [log], ReadOptions())
    for day in (1, 2, 3):
        append(log, "mated,score\n1,1\n" + "1,2\n" * (3 - day))
        assert not errors(follower)
        log.rename(tmp_path / f"log.csv.{day}")
    assert scores(database) == [1, 1, 1, 2, 2, 2]


def test_files_that_open_alike_are_not_taken_for_one_another(database, tmp_path):
    follower = Follower(database, [tmp_path], ReadOptions())
    append(tmp_path / "a.csv", "mated,score\n")
    append(tmp_path / "b.csv", "mated,score\n1,1\n")
    assert not errors(follower)
    append(tmp_path / "c.csv", "mated,score\n1,1\n1,2\n")
    assert "--as-new" in errors(follower)[0]
    assert database.value("SELECT name FROM sources WHERE added = 1") == "b.csv"


def test_a_drop_folder_carries_on_past_a_bad_file(database, tmp_path, monkeypatch):
    follower = Follower(database, [tmp_path], ReadOptions())
    append(tmp_path / "a.csv", "subject,score\nA,high\n")
    append(tmp_path / "b.csv", "subject,score\nB,2\nB,3")
    append(tmp_path / "c.json", '[{"score": 4}]')
    append(tmp_path / "d.csv.part", "subject,score\nD,9\n")
    assert ["a.csv, line 2" in error for error in errors(follower) + errors(follower)] == [True]
    assert scores(database) == [2, 4]
    monkeypatch.setitem(follow.STILL_SECONDS, "dropped", 0)
    (tmp_path / "a.csv").write_text("subject,score\nA,1\n")
    assert not errors(follower)
    assert scores(database) == [1, 2, 3, 4]


def test_a_bad_line_is_set_aside_once(database, tmp_path):
    log = tmp_path / "log.csv"
    follower = Follower(database, [log], ReadOptions(), skip_bad=True)
    for text in ("mated,score\n1,1\n1,x\n", "1,2\n", "1,3\n"):
        append(log, text)
        assert not errors(follower)
    assert (scores(database), database.value("SELECT count(*) FROM skipped_rows")) == ([1, 2, 3], 1)


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_the_command_runs_until_interrupted(tmp_path):
    log = tmp_path / "log.jsonl"
    append(log, '{"score": 1}\n')
    arguments = ("import", tmp_path / "t.db", log, "--follow")
    # A test run in the background ignores SIGINT, and so would its child.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = spawn(*arguments, stdout=subprocess.PIPE)
    signal.signal(signal.SIGINT, before)
    with process:
        try:
            assert "1 attempt added" in process.stdout.readline()
            append(log, '{"score": 1}\n{"score": 2}\n')
            assert "2 attempts added" in process.stdout.readline()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
