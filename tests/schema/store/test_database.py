import os
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from support import ROOT, WORKED_EXAMPLE, analyze_json, run

from biotrial.api import Scenario, analyze, check, erase, simulate
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.errors import DatabaseError
from biotrial.schema.store import layout
from biotrial.schema.store.database import uri_of
from biotrial.schema.store.opening import open_for_writing


@pytest.fixture
def trial(tmp_path):
    run("import", tmp_path / "trial.db", WORKED_EXAMPLE)
    return tmp_path / "trial.db"


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def make_foreign(path):
    path.unlink()
    sql(path, "CREATE TABLE notes (text)")


def overwrite_middle(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 8192] = b"\xff" * 8192
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 99"), "newer biotrial"),
        (make_foreign, "not a biotrial database"),
        (lambda path: path.write_text("subject,score\n" * 100), "not a biotrial database"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (overwrite_middle, "damaged"),
    ],
)
def test_an_unusable_file_is_refused_and_left_untouched(trial, spoil, cause):
    spoil(trial)
    before = trial.read_bytes()
    for command in (["analyze"], ["import", WORKED_EXAMPLE], ["log", "--decision", "match"]):
        result = run(command[0], trial, *command[1:])
        assert (result.exit_code, cause in result.stderr) == (1, True), result.stderr
    assert trial.read_bytes() == before


def test_reading_creates_and_changes_nothing(trial, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run("analyze", trial).exit_code == 0
    assert run("analyze", tmp_path / "absent.db").exit_code == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("in_use", [False, True])
def test_read_only_media(trial, tmp_path, monkeypatch, in_use):
    media = tmp_path / "media"
    media.mkdir()
    with read_trial(trial) as holder:
        holder.execute("BEGIN").execute("SELECT * FROM trial")  # which holds checkpoints back
        run("log", trial, "--decision", "match")
        if not in_use:
            holder.close()
        for path in (trial, trial.with_name("trial.db-wal"))[: 1 + in_use]:
            shutil.copy(path, media)
    before = sorted(media.iterdir())
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # as root, too
    assert analyze_json(media / "trial.db")["counts"]["attempts"] == 35
    assert "read-only" in run("log", media / "trial.db", "--decision", "match").stderr
    assert sorted(media.iterdir()) == before


def test_new_files_are_private(trial):
    with write_trial(trial):
        modes = {stat.S_IMODE(path.stat().st_mode) for path in trial.parent.iterdir()}
    assert modes == {0o600}


def test_init_never_replaces_a_trial(trial):
    assert "already exists" in run("init", trial).stderr
    assert analyze_json(trial)["counts"]["attempts"] == 34


def test_the_view_reads_as_the_log(trial):
    columns = "attempt, kind, subject, started, acquisition, score, decision, outcome"
    assert sql(trial, f"""SELECT {columns} FROM attempt_log WHERE "transaction" = 'T11'""") == [
        (1, "verify", "B", "2026-05-04T09:05:00.000000Z", "failed", None, None, "accept"),
        (2, "verify", "B", "2026-05-04T09:05:04.000000Z", "acquired", 0.7, "match", "accept"),
    ]


def test_an_older_format_is_migrated_only_by_a_write(trial, monkeypatch):
    expected, before = analyze_json(trial), trial.read_bytes()
    monkeypatch.setattr(
        layout, "MIGRATIONS", [*layout.MIGRATIONS, lambda c: c.execute("CREATE TABLE later (x)")]
    )
    with read_trial(trial) as database:
        assert database.value("SELECT count(*) FROM later") == 0
    assert (analyze_json(trial), trial.read_bytes()) == (expected, before)
    open_for_writing(trial).close()
    assert (sql(trial, "PRAGMA user_version"), sql(trial, "SELECT * FROM later")) == ([(3,)], [])


def test_a_failed_migration_leaves_the_old_format_whole(trial, monkeypatch):
    steps = [lambda c: c.execute("DELETE FROM attempts"), lambda c: c.execute("not SQL")]
    monkeypatch.setattr(layout, "MIGRATIONS", [*layout.MIGRATIONS, *steps])
    with pytest.raises(DatabaseError):
        open_for_writing(trial)
    assert sql(trial, "PRAGMA user_version") + sql(trial, "SELECT count(*) FROM attempts") == [
        (2,),
        (34,),
    ]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "trial.db"
    simulate(path, Scenario(subjects=200))
    return path


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE attempts SET acquisition = 0, decision = NULL, score = NULL WHERE id % 1000 = 0",
        "UPDATE transactions SET outcome = 4 WHERE id % 1000 = 0",
        "DELETE FROM attempts WHERE id > 32000",
        "REPLACE INTO attempts (id, transaction_id, number, acquisition) "
        "SELECT id, transaction_id, number, 0 FROM attempts WHERE id % 1000 = 0",
        "REPLACE INTO attempts (transaction_id, number, acquisition) "
        "SELECT transaction_id, number, 0 FROM attempts WHERE id % 1000 = 0",
        "UPDATE OR REPLACE attempts SET transaction_id = 9, number = 1 WHERE id = 20000",
        "DROP TRIGGER attempts_updated; UPDATE attempts SET acquisition = 0, decision = NULL",
        "UPDATE blocks SET data = zeroblob(100)",
    ],
)
def test_the_column_blocks_are_never_stale(large, tmp_path, edit):
    trial = shutil.copy(large, tmp_path / "trial.db")
    assert sql(trial, "SELECT count(*) FROM blocks") == [(3,)]
    for statement in edit.split(";"):
        sql(trial, statement)
    with_blocks = analyze(trial).to_dict()
    sql(trial, "DELETE FROM blocks")
    assert analyze(trial).to_dict() == with_blocks
    run("log", trial, "--decision", "match")
    assert sql(trial, "SELECT count(*) FROM blocks") > [(0,)]


def test_rows_that_are_put_back_from_a_backup_are_seen(large, tmp_path):
    trial, expected = shutil.copy(large, tmp_path / "trial.db"), analyze(large).to_dict()
    sql(trial, "DELETE FROM attempts WHERE id BETWEEN 100 AND 900")
    run("import", trial, WORKED_EXAMPLE)  # which seals the block without them
    with closing(sqlite3.connect(trial, isolation_level=None)) as connection:
        connection.execute("ATTACH ? AS backup", (str(large),))
        connection.execute("INSERT OR IGNORE INTO attempts SELECT * FROM backup.attempts")
    assert analyze(trial).counts.attempts == expected["counts"]["attempts"] + 34


def test_check_compares_the_blocks_with_the_rows_and_erasure_goes_by_the_rows(large, tmp_path):
    trial = shutil.copy(large, tmp_path / "trial.db")
    for statement in (
        "CREATE TABLE kept AS SELECT * FROM blocks",
        "UPDATE transactions SET subject_id = 1, claimed_id = 1 WHERE id <= 5000",
        "REPLACE INTO blocks SELECT * FROM kept",
    ):
        sql(trial, statement)
    assert "stale-block" in [finding.code for finding in check(trial).findings if finding.fails]
    assert (
        erase(trial, *sql(trial, "SELECT name FROM subjects WHERE id = 1")[0]).transactions > 5000
    )


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\host\lab share\t#1.db"), "file:////host/lab%20share/t%231.db"),
        (PureWindowsPath(r"\\?\UNC\host\lab\t.db"), "file:////host/lab/t.db"),
        (PureWindowsPath(r"C:\lab\t.db"), "file:///C:/lab/t.db"),
        (PurePosixPath("/lab/é?.db"), "file:///lab/%C3%A9%3F.db"),
    ],
)
def test_no_uri_names_a_host(path, uri):
    assert uri_of(path) == uri


def test_sqlite_opens_a_path_with_two_slashes_as_a_share_has(trial):
    with closing(sqlite3.connect(uri_of(PurePosixPath(f"/{trial}")), uri=True)) as connection:
        assert connection.execute("SELECT count(*) FROM attempts").fetchone() == (34,)


@pytest.mark.parametrize("version", [1, 2])
def test_a_trial_rebuilt_from_a_dump_is_told_how_to_open(trial, tmp_path, version):
    if version == 1:
        shutil.copyfile(ROOT / "tests" / "data" / "format-1.db", trial)
    rebuilt = tmp_path / "rebuilt.db"
    with closing(sqlite3.connect(trial)) as old, closing(sqlite3.connect(rebuilt)) as new:
        new.executescript("\n".join(old.iterdump()))
        pragmas = run("check", rebuilt).stderr.partition("SQLite tool: ")[2]
        assert f"application_id = 1114206036; PRAGMA user_version = {version};" in pragmas
        new.executescript(pragmas)
    assert check(rebuilt) == check(trial)


def test_an_sqlite_that_is_too_old_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    assert run("init", tmp_path / "made.db").exit_code == 0
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    for command, name in (("init", "new.db"), ("status", "made.db"), ("analyze", "made.db")):
        result = run(command, tmp_path / name)
        assert result.exit_code == 1
        assert "needs SQLite 3.32 or later, but this Python uses SQLite 3.31.1" in result.stderr
    assert not [*tmp_path.glob("*new.db*")]
