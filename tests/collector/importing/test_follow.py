"""Following a growing file or a drop folder."""

import gzip
import json
import os
import shutil
import signal
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import WORKED_EXAMPLE, analyze_json, counts, open_or_create, run, spawn

from biotrial.collector.files.options import ReadOptions
from biotrial.collector.importing import follow
from biotrial.collector.importing.follow import Follower
from biotrial.collector.importing.from_path import PathPattern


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
def test_rotation_loses_no_last_lines(database, tmp_path, restart, packed, monkeypatch):
    monkeypatch.setitem(follow.STILL_SECONDS, "left", 0)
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
    assert "as_new=True" in errors(follower)[0]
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


def lines(*numbers):
    return "".join(f"1,{number}\n" for number in numbers)


@pytest.mark.parametrize("before", ["", lines(1)], ids=["none taken", "some taken"])
def test_a_bad_row_in_a_rotated_file_is_reported(database, tmp_path, before):
    log = tmp_path / "log.csv"
    follower = Follower(database, [log], ReadOptions())
    append(log, "mated,score\n" + (before or lines(1, "oops")))
    errors(follower)
    append(log, lines(2, "oops", 3))
    log.rename(tmp_path / "log.csv.1")
    append(log, "mated,score\n" + lines(4))
    assert ["log.csv.1, line" in error for error in errors(follower)] == [True]
    if before:
        assert not errors(Follower(database, [log], ReadOptions(), skip_bad=True))
        assert scores(database) == [1, 2, 3, 4]


@pytest.mark.parametrize("folder", [False, True])
def test_a_writer_may_finish_its_line_after_a_rotation(database, tmp_path, folder, monkeypatch):
    monkeypatch.setitem(follow.STILL_SECONDS, "dropped", 0)
    log = tmp_path / "log.csv"
    follower = Follower(database, [tmp_path if folder else log], ReadOptions())
    append(log, "mated,score\n1,0.5\n")
    errors(follower)
    append(log, "1,0.")
    old = log.rename(tmp_path / "log.csv.1")
    assert not errors(follower) + errors(follower)
    append(old, "87\n")
    assert not errors(follower)
    assert scores(database) == [0.5, 0.87]


@pytest.mark.parametrize("folder", [False, True])
@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    "goes_on", ["mated,score\n", "", "\0" * 20], ids=["header", "rows", "hole"]
)
def test_copy_and_truncate(database, tmp_path, folder, restart, goes_on):
    log, paths = tmp_path / "log.csv", [tmp_path if folder else tmp_path / "log.csv"]
    follower = Follower(database, paths, ReadOptions())
    append(log, "mated,score\n" + lines(1))
    for day in (1, 2):
        assert not errors(follower)
        append(log, lines(10 * day))
        shutil.copy(log, tmp_path / f"log.csv.{day}")
        assert not errors(follower)  # between the copying and the emptying
        log.write_text(goes_on + lines(1, 2, 3))
        follower = Follower(database, paths, ReadOptions()) if restart else follower
    assert not errors(follower)
    append(log, lines(4))
    assert not errors(follower) + errors(Follower(database, paths, ReadOptions()))
    assert scores(database) == [1, 1, 1, 2, 2, 3, 3, 4, 10, 20]


def test_a_line_that_copy_and_truncate_cut_in_two_is_joined(database, tmp_path, monkeypatch):
    log = tmp_path / "log.csv"
    follower = Follower(database, [log], ReadOptions())
    append(log, "mated,score\n1,0.5\n1,0.")
    errors(follower)
    shutil.copy(log, tmp_path / "log.csv.1")
    log.write_text("87\n1,0.9\n")
    assert not errors(follower)
    monkeypatch.setitem(follow.STILL_SECONDS, "left", 0)
    assert not errors(follower) + errors(Follower(database, [log], ReadOptions()))
    assert scores(database) == [0.5, 0.87, 0.9]


def test_a_later_line_may_show_that_the_log_tells_failed_acquisitions(database, tmp_path):
    log = tmp_path / "log.csv"
    follower = Follower(database, [log], ReadOptions())
    for text in ("mated,result\n" + lines("match", "match", "match"), lines("FTA")):
        append(log, text)
        assert not errors(follower)
    assert counts(analyze_json(database.path)["verification"]["fta"]) == (1, 4)


@pytest.fixture
def branches(tmp_path):
    for branch in ("leeds", "york"):
        (tmp_path / "in" / branch).mkdir(parents=True)
        append(tmp_path / "in" / branch / "1_attlog.dat", "7\t2026-02-02 07:17:16\t1\t0\t1\t0\n")
    return tmp_path / "in"


def test_each_branch_has_its_own_terminal_1(database, branches):
    options = ReadOptions(timezone="UTC")
    for _ in range(2):
        (question,) = errors(Follower(database, [branches], options))
        assert "from_path" in question
    with open_or_create(branches.parent / "sites.db") as sites:
        assert not errors(Follower(sites, [branches], options, from_path=PathPattern("{site}/*")))
        found = sites.execute(
            "SELECT device, json_extract(factors, '$.site') FROM attempt_log ORDER BY 1"
        )
        assert found.fetchall() == [("leeds/1", "leeds"), ("york/1", "york")]


def test_a_plain_import_takes_the_path_too_and_its_zone_is_remembered(branches):
    files, trial = sorted(branches.glob("*/*")), branches.parent / "t.db"
    options = ("--timezone", "Asia/Dubai", "--from-path")
    assert "does not fit" in run("import", trial, *files, *options, "{device}.csv").stderr
    for _ in range(2):
        assert run("import", trial, *files, *options, "in/{device}/*").exit_code == 0
    assert list(analyze_json(trial, "--by", "device")["groups"]["device"]) == ["leeds", "york"]
    monitored = json.loads(run("monitor", trial, "--at", "last", "--json").stdout)
    assert monitored["timezone"] == "Asia/Dubai"


SITES = PathPattern("{site}/*")
KEYED = "transaction,device,score\n1,g,0.5\n"


def by_device(database):
    return dict(database.execute("SELECT device, count(*) FROM attempt_log GROUP BY 1"))


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("followed", "to"), [("in", "in/leeds/old"), ("in", "in/done"), ("in/leeds", "in/leeds/old")]
)
def test_a_file_that_is_moved_is_not_read_as_another_sites(
    database, tmp_path, restart, followed, to
):
    for folder in ("in/leeds", to):
        (tmp_path / folder).mkdir(parents=True)
    append(log := tmp_path / "in/leeds/g.csv", KEYED)
    arguments = (database, [tmp_path / followed], ReadOptions(), False, SITES)
    assert not errors(follower := Follower(*arguments))
    log.rename(tmp_path / to / "g.csv")
    assert not errors(follower := Follower(*arguments) if restart else follower)
    assert by_device(database) == {"leeds/g": 1}
    append(log, "transaction,device,score\n2,g,0.6\n")
    assert not errors(follower) + errors(Follower(*arguments))
    assert by_device(database) == {"leeds/g": 2}


@pytest.mark.parametrize("to", ["leeds/old", "done"])
def test_the_lines_written_just_before_a_move_are_taken(database, branches, to):
    follower = Follower(database, [branches], ReadOptions(timezone="UTC"), from_path=SITES)
    errors(follower)
    append(log := branches / "leeds/1_attlog.dat", "8\t2026-02-02 07:18:16\t1\t0\t1\t0\n")
    (branches / to).mkdir()
    log.rename(branches / to / log.name)
    assert not errors(follower)
    assert by_device(database) == {"leeds/1": 2, "york/1": 1}


def test_a_copy_in_a_subfolder_adds_nothing(database, branches):
    follower = Follower(database, [branches], ReadOptions(timezone="UTC"), from_path=SITES)
    errors(follower)
    (old := branches / "leeds/old").mkdir()
    shutil.copy(log := branches / "leeds/1_attlog.dat", old)
    assert not errors(follower)
    log.unlink()
    assert not errors(follower)
    assert by_device(database) == {"leeds/1": 1, "york/1": 1}


def test_another_sites_later_file_of_the_same_bytes_is_no_move(database, tmp_path):
    follower = Follower(database, [tmp_path], ReadOptions(), from_path=SITES)
    for minutes, site in enumerate(("leeds", "york")):
        (tmp_path / site).mkdir()
        append(log := tmp_path / site / "g.csv", KEYED)
        os.utime(log, (log.stat().st_mtime + 60 * minutes,) * 2)
        assert not errors(follower)
        log.unlink()
    assert by_device(database) == {"leeds/g": 1, "york/g": 1}


@pytest.mark.parametrize(
    ("pattern", "devices"),
    [
        ("{site}/*", {}),
        ("{site}/*/*", {"leeds/g": 1}),
        ("{site}/old/*", {"leeds/g": 1}),
        ("{device}.csv", {"g": 1}),
    ],
)
def test_a_deeper_folder_gives_no_false_level(database, tmp_path, pattern, devices):
    (tmp_path / "leeds/old").mkdir(parents=True)
    append(tmp_path / "leeds/old/g.csv", KEYED)
    refusals = errors(Follower(database, [tmp_path], ReadOptions(), from_path=PathPattern(pattern)))
    assert ["too deep" in refusal for refusal in refusals] == ([] if devices else [True])
    assert by_device(database) == devices


def test_a_plain_import_keeps_out_what_retention_deleted_from_a_followed_file(database, tmp_path):
    follower = Follower(database, [log := tmp_path / "log.csv"], ReadOptions())
    append(log, "mated,score\n" + lines(1, 2))
    errors(follower)
    assert run("retention", database.path, "--days", 0, "--delete", "--yes").exit_code == 0
    append(log, lines(3))
    errors(follower)
    assert "0 attempts added" in run("import", database.path, log).stdout
    assert scores(database) == [3]
