import os
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest
from support import WORKED_EXAMPLE, analyze_json, run

from biotrial.api import Scenario, analyze, simulate
from biotrial.schema import layout
from biotrial.schema.database import open_database
from biotrial.schema.errors import DatabaseError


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
    with open_database(trial) as holder:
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
    with open_database(trial, write=True):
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
    with open_database(trial) as database:
        assert database.value("SELECT count(*) FROM later") == 0
    assert (analyze_json(trial), trial.read_bytes()) == (expected, before)
    open_database(trial, write=True).close()
    assert (sql(trial, "PRAGMA user_version"), sql(trial, "SELECT * FROM later")) == ([(3,)], [])


def test_a_failed_migration_leaves_the_old_format_whole(trial, monkeypatch):
    steps = [lambda c: c.execute("DELETE FROM attempts"), lambda c: c.execute("not SQL")]
    monkeypatch.setattr(layout, "MIGRATIONS", [*layout.MIGRATIONS, *steps])
    with pytest.raises(DatabaseError):
        open_database(trial, write=True)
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
        "UPDATE blocks SET data = zeroblob(100)",
    ],
)
def test_the_column_blocks_are_never_stale(large, tmp_path, edit):
    trial = shutil.copy(large, tmp_path / "trial.db")
    assert sql(trial, "SELECT count(*) FROM blocks") == [(3,)]
    sql(trial, edit)
    with_blocks = analyze(trial).to_dict()
    sql(trial, "DELETE FROM blocks")
    assert analyze(trial).to_dict() == with_blocks
    run("log", trial, "--decision", "match")
    assert sql(trial, "SELECT count(*) FROM blocks") > [(0,)]
