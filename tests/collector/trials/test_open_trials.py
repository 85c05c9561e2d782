"""What may happen to a trial while a station has it open, or after one was killed."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from keeping import log_of, ok, refused, trial_of, worked
from serving import Server, query
from support import run, spawn

from biotrial import api
from biotrial.collector.session.crew import Member, store_member
from biotrial.collector.session.live_log import LiveLog
from biotrial.collector.session.outbox import Outbox
from biotrial.collector.trials import live_trial
from biotrial.collector.trials.access import storing, write_trial
from biotrial.schema.errors import BiotrialWarning
from biotrial.schema.store import maintenance

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows moves no file that is open")

# Logs 20 attempts while a reader holds checkpoints back, and dies.
CRASH = """
import os, sqlite3, sys
from biotrial.collector.session.live_log import LiveLog
reader = sqlite3.connect(sys.argv[1])
reader.execute("BEGIN").execute("SELECT * FROM trial")
live = LiveLog(sys.argv[1])
for n in range(20):
    live.add({"transaction": f"live{n}", "subject": f"L{n}", "score": 1})
os._exit(0)
"""


@pytest.fixture
def trial(tmp_path):
    return tmp_path / "trial.db"


def row(number, **more):
    return {"transaction": f"t{number}", "attempt": 1, "subject": "S1", "score": 0.5} | more


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def settled(trial):
    until(lambda: not trial.with_name("trial.db-wal").stat().st_size)


def test_what_was_acknowledged_moves_with_the_trial_and_nothing_more_is_taken(trial, tmp_path):
    with Server(trial) as server, server.client() as client:
        for number in range(20):
            assert client.post("/api/attempts", json=row(number)).status_code == 200
        moved = trial.rename(tmp_path / "moved.db")
        answer = client.post("/api/attempts", json=row(20))
        assert (answer.status_code, "moved or deleted" in answer.text) == (503, True)
    assert len(log_of(moved)) == 20


def test_a_plain_copy_of_an_idle_trial_is_whole(trial, tmp_path):
    with Server(trial) as server, server.client() as client:
        client.post("/api/attempts", json=row(1))
        settled(trial)
        assert len(log_of(shutil.copy(trial, tmp_path / "copy.db"))) == 1


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        ("rm trial.db", "moved or deleted"),
        ("mv backup.db trial.db", "replaced by another file"),
        ("cp backup.db trial.db", "overwritten"),
        ("cp plain.db trial.db", "overwritten"),
    ],
)
def test_a_recorder_refuses_a_trial_that_is_no_longer_its_own(trial, tmp_path, act, cause):
    ok("backup", worked(trial), "-o", tmp_path / "backup.db")
    shutil.copy(trial, tmp_path / "plain.db")
    with api.Recorder(trial) as recorder:
        record(recorder)
        settled(trial)
        subprocess.run(act.split(), cwd=tmp_path, check=True)
        for _ in range(2):
            with pytest.raises(api.BiotrialError, match=cause):
                record(recorder)
    if trial.exists():
        assert (len(log_of(trial)), api.check(trial).passed) == (34, True)


def test_an_import_fails_if_its_trial_is_moved_meanwhile(trial, tmp_path):
    def import_and_move():
        with storing(worked(trial)) as database:
            database.execute("UPDATE transactions SET outcome = NULL")
            trial.rename(tmp_path / "moved.db")

    with pytest.raises(api.BiotrialError, match="moved or deleted"):
        import_and_move()


def crashed(trial):
    ok("backup", worked(trial), "-o", backup := trial.with_name("backup.db"))
    subprocess.run([sys.executable, "-c", CRASH, trial], check=True)
    return backup


def test_a_backup_copied_over_a_crashed_trial_is_not_mixed_with_its_log(trial):
    shutil.copy(backup := crashed(trial), trial)
    assert "biotrial restore" in refused("analyze", trial)
    assert trial.read_bytes() == backup.read_bytes()
    ok("restore", trial, backup)
    assert (len(log_of(trial)), api.check(trial).passed) == (34, True)


def test_restoring_keeps_the_file_that_was_there_with_its_last_commits(trial):
    aside = api.restore(trial, crashed(trial))
    assert (len(log_of(trial)), len(log_of(aside))) == (34, 54)


def test_restoring_brings_back_nobody_who_withdrew(trial, tmp_path):
    trial_of(trial, [row(1, subject="ZQ17"), row(2)])
    api.backup(trial, tmp_path / "backup.db")
    api.erase(trial, "ZQ17")
    api.restore(trial, tmp_path / "backup.db")
    assert (len(log_of(trial)), b"ZQ17" in trial.read_bytes()) == (1, False)


def test_restoring_spares_a_trial_in_use_and_a_file_that_is_no_trial(trial, tmp_path):
    ok("backup", worked(trial), "-o", backup := tmp_path / "backup.db")
    with Server(trial):
        assert "in use" in refused("restore", trial, backup)
    (notes := tmp_path / "notes.txt").write_text("mine")
    assert "not a biotrial database" in refused("restore", notes, backup)
    assert "not a biotrial database" in refused("restore", trial, notes)
    trial.write_bytes(b"\xff" * 9000)
    ok("restore", trial, backup)
    assert len(log_of(trial)) == 34


def test_a_new_trial_does_not_destroy_the_last_commits_of_one_that_was_moved(trial, tmp_path):
    crashed(trial)
    moved = trial.rename(tmp_path / "moved.db")
    assert "trial.db-wal still holds" in refused("init", trial)
    trial.with_name("trial.db-wal").rename(tmp_path / "moved.db-wal")
    assert len(log_of(moved)) == 54


def test_attempts_that_were_waiting_survive_a_kill_of_everything(trial):
    with Server(worked(trial)) as server, server.client() as client, write_trial(trial) as importer:
        assert client.get("/health").is_success
        with importer.lock.held():
            assert client.post("/api/attempts", json=row(1)).json()["added"] == 1
            server.kill()
            shutil.copytree(trial.parent, after := trial.parent / "after the kill")
    assert len(log_of(after / "trial.db")) == 35
    assert not (after / "trial.db.inbox").exists()


def test_another_programs_open_transaction_holds_up_no_station(trial):
    with LiveLog(worked(trial)) as live, closing(sqlite3.connect(trial)) as browser:
        browser.execute("BEGIN IMMEDIATE")
        assert live.add(row(1)).startswith("stored")
        browser.rollback()
        until(lambda: query(trial, "SELECT count(*) FROM attempts") == [(35,)])


def test_an_erasure_that_waits_for_a_reader_holds_up_no_station(trial, monkeypatch):
    monkeypatch.setattr(maintenance.time, "sleep", lambda _: log_and_finish())

    def log_and_finish():
        monkeypatch.undo()
        live.add(row(1))
        assert not live.trial.has_inbox
        reader.rollback()

    with LiveLog(worked(trial)) as live, closing(sqlite3.connect(trial)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM attempts")
        api.erase(trial, "A")
    assert len(log_of(trial)) == 34 - 9 + 1


def test_an_import_from_an_idle_pipe_holds_no_lock(trial):
    with spawn("import", worked(trial), "-", stdin=subprocess.PIPE) as importer:
        importer.stdin.write("transaction,score\n" + "".join(f"p{n},1\n" for n in range(20_000)))
        importer.stdin.flush()  # more than a pipe holds, so it is being read by now
        with LiveLog(trial) as live:
            live.add(row(1))
            assert not live.trial.has_inbox
    assert len(log_of(trial)) == 20_035


def test_what_an_import_brings_meanwhile_neither_doubles_nor_displaces_a_live_attempt(trial):
    from reading import read_objects

    from biotrial.collector.files.options import ReadOptions
    from biotrial.collector.importing.importer import import_source
    from biotrial.collector.ingest.writer import Writer

    with LiveLog(trial) as live, storing(trial) as database:
        source = read_objects([row(1), row(2, score=0.9)], ReadOptions(), name="file")
        import_source(Writer(database), source)
        for number in (1, 2):
            live.add(row(number))
        with live.trial.writing() as inbox:
            store_member(inbox, Member("S1", consent=True))
    scores = [(each["transaction"][:3], each["score"]) for each in log_of(trial)]
    assert scores == [("t1", "0.5"), ("t2", "0.9"), ("t2@", "0.5")]
    assert "renamed" in ok("diary", trial)
    assert api.crew(trial)[0].consent
    api.withdraw_import(trial, 1, why="a slip")
    assert len(log_of(trial)) == 2


def test_a_station_does_not_wait_for_the_import_that_would_create_its_trial(trial):
    with storing(trial) as database:
        database.execute("INSERT INTO subjects (name, recruited) VALUES ('S9', 1)")
        ok("log", trial, "--decision", "match")
    assert (len(log_of(trial)), api.crew(trial)[0].pseudonym) == (1, "S9")


@pytest.fixture
def held(trial, monkeypatch):
    """Another program's write transaction on the worked example."""
    monkeypatch.setattr(live_trial, "PARTING_SECONDS", 0)
    with closing(sqlite3.connect(worked(trial), check_same_thread=False)) as browser:
        browser.execute("BEGIN IMMEDIATE")
        yield browser


def record(recorder):
    with recorder.transaction() as transaction, transaction.attempt() as attempt:
        attempt.decision = "match"


def leave_an_inbox(trial, held):
    """With another attempt of an imported transaction, and one of a new transaction."""
    imported = {name: log_of(trial)[0][name] for name in ("transaction", "device", "kind")}
    lines = [imported | {"attempt": 9, "acquisition": "failed"}, row(1)]
    result = run("log", trial, stdin="\n".join(map(json.dumps, lines)))
    assert result.exit_code == 0, result.stderr
    held.close()
    return result.stderr


def test_a_station_that_closes_waits_a_while_to_deliver_its_inbox(trial, held, monkeypatch):
    monkeypatch.setattr(live_trial, "PARTING_SECONDS", 60)
    with api.Recorder(trial) as recorder:
        record(recorder)
        threading.Timer(0.7, held.rollback).start()
    assert query(trial, "SELECT count(*) FROM attempts") == [(35,)]


def test_a_station_that_cannot_deliver_its_inbox_says_so(trial, held):
    with (
        pytest.warns(BiotrialWarning, match=r"1 attempt waits in \S+trial.db.inbox"),
        api.Recorder(trial) as recorder,
    ):
        record(recorder)
    said = leave_an_inbox(trial, held)
    assert said.startswith(f"3 attempts wait in {trial}.inbox")
    assert f"`biotrial merge TRIAL {trial}.inbox`" in said


def test_the_consoles_writer_says_so_too(trial, held):
    outbox = Outbox(trial)
    outbox.send("a recruit", lambda database: store_member(database, Member("S9")))
    assert outbox.drained(60)
    with pytest.warns(BiotrialWarning, match="The latest changes wait in"):
        outbox.close()


def test_opening_a_trial_imports_nothing_heavy():
    code = "import sys, biotrial.collector.trials.access; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_renamed_trial_finds_its_inbox_and_a_copy_does_not(trial, held, tmp_path):
    leave_an_inbox(trial, held)
    copy = shutil.copy(trial, tmp_path / "copy.db")
    moved = trial.rename(tmp_path / "moved.db")
    assert (api.check(copy).attempts, api.check(moved).attempts) == (34, 36)
    assert not [*tmp_path.glob("*.inbox")]


@pytest.mark.parametrize("folder", [".", "elsewhere"])
def test_merging_an_inbox_recovers_it_and_invents_no_import(trial, held, tmp_path, folder):
    leave_an_inbox(trial, held)
    (tmp_path / folder).mkdir(exist_ok=True)
    moved = trial.rename(tmp_path / folder / "moved.db")
    ok("merge", moved, f"{trial}.inbox")
    assert (len(log_of(moved)), len(api.list_imports(moved))) == (36, 1)
    api.withdraw_import(moved, 1, why="a slip")
    assert len(log_of(moved)) == 2


def test_a_station_delivers_its_inbox_to_a_trial_that_was_renamed_under_it(trial, held, tmp_path):
    with api.Recorder(trial) as recorder:
        record(recorder)
        moved = trial.rename(tmp_path / "moved.db")
        held.close()
        with pytest.raises(api.BiotrialError, match=r"moved or deleted.*1 attempt waits in"):
            record(recorder)
        assert "Stop the programs that have the database open" in refused("check", moved)
    assert query(moved, "SELECT count(*) FROM attempts") == [(35,)]


def test_an_inbox_is_not_reclaimed_ahead_of_the_log_that_was_left_with_it(trial, held, tmp_path):
    ok("log", trial, "--decision", "match")
    held.execute("INSERT INTO subjects (name, recruited) VALUES ('S9', 1)")
    moved = trial.rename(tmp_path / "moved.db")
    held.commit()
    held.close()
    assert "trial.db-wal to moved.db-wal" in refused("check", moved)
    for ending in ("-wal", ".inbox"):
        Path(f"{trial}{ending}").rename(f"{moved}{ending}")
    assert (len(log_of(moved)), "S9" in ok("crew", moved)) == (35, True)


def test_a_long_write_starts_by_putting_the_stations_commits_in_the_file(trial, tmp_path):
    with write_trial(worked(trial)) as importer, closing(sqlite3.connect(trial)) as station:
        station.executescript("INSERT INTO subjects (name) VALUES ('S9')")
        with importer.writing():
            subprocess.run(["cp", trial, tmp_path / "copy.db"], check=True)
    assert query(tmp_path / "copy.db", "SELECT name FROM subjects WHERE name = 'S9'") == [("S9",)]
