"""A site whose file is lost gets back from the hub what its backup lacks."""

import json
import random
import shutil
from datetime import UTC, datetime

import pytest
from gates import gate_log, scan_log
from hubs import START, STYLES, everything_in, figures, import_rows, rows_of, set_plan
from support import run

from biotrial import api

SIGNED = {"why": "a slip", "who": "lab"}


def rows(first, count=20, style="decisions"):
    return rows_of(random.Random(first), count, style, first)


def days_since(transaction):
    return (datetime.now(UTC) - START).days - transaction // 8


@pytest.fixture
def files(tmp_path):
    """The site's file, and a backup of its first 40 transactions."""
    api.backup(trial := import_rows(tmp_path / "lost.db", rows(0, 40)), tmp_path / "backup.db")
    return trial, shutil.copy(tmp_path / "backup.db", tmp_path / "restored.db")


def exported(trial):
    api.export(trial, path := trial.with_suffix(".csv"))
    return sorted(path.read_text("utf-8").splitlines())


def history(trial):
    """What comes back is an import of its own, so the imports differ."""
    events = json.loads(run("history", trial, "--json").stdout)
    return [event for event in events if "import" not in event.values()]


@pytest.mark.parametrize("style", STYLES)
def test_records_corrections_and_notes_come_back(files, hub, style):
    lost, restored = files
    import_rows(lost, later := rows(40, style=style))
    set_plan(lost, 'name = "Doors"')
    for first in (1, 41):
        api.amend(lost, f"T{first}", {"device": "gate-9"}, **SIGNED)
        api.amend(lost, f"T{first + 1}", {"quality": 3}, attempt=1, **SIGNED)
        api.exclude(lost, f"T{first + 2}", **SIGNED)
        api.note(lost, "the door stuck", transaction=f"T{first + 3}", who="lab")
    api.retire_device(lost, "gate-2", **SIGNED)
    held = api.sync(lost, hub, site="north").attempts
    done = api.sync(restored, hub, site="north", recover=True)
    assert (done.recovered, done.attempts) == (len(later), held)
    assert exported(restored) == exported(lost)
    assert history(restored) == history(lost)
    assert len(history(restored)) >= 9
    assert figures(hub)["verification"] == figures(lost)["verification"]
    import_rows(restored, later)
    assert api.sync(restored, hub, site="north", recover=True).added == 0
    assert run("check", restored).exit_code == 0


def test_what_was_logged_since_the_restore_stays(files, hub):
    lost, restored = files
    api.sync(import_rows(lost, rows(40)), hub, site="north")
    said = run("sync", import_rows(restored, rows(60)), hub, "--site", "north", "--recover").stdout
    assert f"got {len(rows(40))} attempts back" in said
    assert exported(restored) == exported(import_rows(lost, rows(60)))


def test_a_new_file_gets_everything(files, hub, tmp_path):
    api.erase(files[0], "P0003X")
    api.sync(files[0], hub, site="north")
    api.create_trial(new := tmp_path / "new.db")
    with pytest.raises(api.BiotrialError, match="recover"):
        api.sync(new, hub, site="north")
    with pytest.warns(api.BiotrialWarning, match="nothing of 1 of the site's erasures"):
        api.sync(new, hub, site="north", recover=True)
    assert exported(new) == exported(files[0])


def test_one_name_for_two_transactions_changes_nothing(files, hub):
    lost, restored = files
    api.sync(import_rows(lost, rows(40)), hub, site="north")
    import_rows(restored, rows_of(random.Random(1), 20, first=40))
    before = exported(restored), everything_in(hub)
    with pytest.raises(api.BiotrialError, match="one name for two transactions"):
        api.sync(restored, hub, site="north", recover=True)
    assert (exported(restored), everything_in(hub)) == before


@pytest.mark.parametrize("how", ["recover", "replace"])
def test_an_erased_person_is_named_and_never_comes_back(files, hub, how):
    lost, restored = files
    api.erase(import_rows(lost, rows(40)), "P0003X")
    api.sync(lost, hub, site="north")
    for other in ("P0004X", "P0003X"):
        with pytest.raises(api.BiotrialError, match=r"here: erase 'P0003X'$"):
            api.sync(restored, hub, site="north", **{how: True})
        api.erase(restored, other)
    api.sync(restored, hub, site="north", **{how: True})
    for name in (b"P0003X", b"P0004X"):
        assert name not in everything_in(hub) + restored.read_bytes()


def test_a_person_erased_since_the_restore_comes_back_in_no_note(files, hub):
    lost, restored = files
    api.note(lost, "P0003X came late", who="lab")
    api.amend(lost, "T1", {"claimed": "P0003X"}, why="P0003X said so", who="lab")
    api.sync(lost, hub, site="north")
    api.erase(restored, "P0003X")
    api.sync(restored, hub, site="north", recover=True)
    assert b"P0003X" not in everything_in(hub) + restored.read_bytes()


def test_a_withdrawn_import_must_be_withdrawn_again(files, hub):
    lost, restored = files
    api.withdraw_import(import_rows(lost, rows(40)), 1, **SIGNED)
    api.sync(lost, hub, site="north")
    with pytest.raises(api.BiotrialError, match=r"here: withdraw import 1$"):
        api.sync(restored, hub, site="north", recover=True)
    api.withdraw_import(restored, 1, **SIGNED)
    api.sync(restored, hub, site="north", recover=True)
    assert exported(restored) == exported(lost)


@pytest.mark.parametrize("delete", [False, True])
@pytest.mark.parametrize("kept_from", [20, 50, 70])
def test_retention_must_be_applied_again(files, hub, delete, kept_from):
    lost, restored = files
    import_rows(lost, rows(40))
    for key in ("T2", "T42"):
        api.exclude(lost, key, why="P0003X was testing", who="lab")
    api.apply_retention(lost, days_since(kept_from), delete=delete)
    held = api.sync(lost, hub, site="north").attempts
    with pytest.raises(api.BiotrialError, match="use retention to"):
        api.sync(restored, hub, site="north", recover=True)
    api.apply_retention(restored, days_since(kept_from), delete=delete)
    assert api.sync(restored, hub, site="north", recover=True).attempts == held


def test_joined_records_come_back_only_from_their_logs(tmp_path, hub):
    api.create_trial(lost := tmp_path / "lost.db")
    api.backup(lost, restored := tmp_path / "restored.db")
    log, scans = gate_log(tmp_path), scan_log(tmp_path)
    api.import_files(lost, log, truth=scans)
    api.sync(lost, hub, site="north")
    with pytest.raises(api.BiotrialError, match="First import their logs and scans"):
        api.sync(restored, hub, site="north", recover=True)
    api.import_files(restored, log, truth=scans)
    assert api.sync(restored, hub, site="north", recover=True).added == 0
