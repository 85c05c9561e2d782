"""A site whose file is lost gets back from the hub what its backup lacks."""

import base64
import json
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from gates import gate_log, scan_log
from hubs import (
    PEOPLE,
    START,
    STYLES,
    everything_in,
    figures,
    import_rows,
    query,
    rows_of,
    set_plan,
)
from support import run

from biotrial import api
from biotrial.schema.store.hub.packing import expanded

FORMAT_1 = Path(__file__).parents[1] / "data/format-1.db"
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
    api.apply_retention(files[0], days_since(20))
    api.sync(files[0], hub, site="north")
    api.create_trial(new := tmp_path / "new.db")
    with pytest.raises(api.BiotrialError, match="recover"):
        api.sync(new, hub, site="north")
    with pytest.warns(api.BiotrialWarning, match="erased 1 subject, and a new file cannot tell"):
        api.sync(new, hub, site="north", recover=True)
    assert exported(new) == exported(files[0])
    api.import_files(new, files[0].with_suffix(".csv"))
    assert not api.sync(new, hub, site="north").added


def test_a_new_file_that_has_attempts_is_merged_into_a_recovered_one(files, hub, tmp_path):
    api.sync(files[0], hub, site="north")
    latest = import_rows(tmp_path / "latest.db", rows(40))
    assert "no attempts yet" in run("sync", latest, hub, "--site", "north", "--recover").stderr
    api.create_trial(new := tmp_path / "new.db")
    api.sync(new, hub, site="north", recover=True)
    assert run("merge", new, latest).exit_code == 0
    assert api.sync(new, hub, site="north").attempts == len(rows(0, 40)) + len(rows(40))


def test_one_name_for_two_transactions_changes_nothing_and_a_merge_keeps_both(files, hub, tmp_path):
    lost, restored = files
    api.sync(import_rows(lost, rows(40)), hub, site="north")
    import_rows(restored, rows_of(random.Random(1), 20, first=40))
    before = exported(restored), everything_in(hub)
    with pytest.raises(api.BiotrialError, match="one name for two transactions"):
        api.sync(restored, hub, site="north", recover=True)
    assert (exported(restored), everything_in(hub)) == before
    api.sync(
        again := shutil.copy(tmp_path / "backup.db", tmp_path / "again.db"),
        hub,
        site="north",
        recover=True,
    )
    assert run("merge", again, restored, "--on-conflict", "both").exit_code == 0
    both = len(rows(40)) + len(rows_of(random.Random(1), 20, first=40))
    assert api.sync(again, hub, site="north").attempts == len(rows(0, 40)) + both


@pytest.mark.parametrize("how", ["recover", "replace"])
def test_an_erasure_is_repeated_and_keeps_the_person_out(files, hub, how):
    lost, restored = files
    api.erase(import_rows(lost, rows(40)), "P0003X")
    api.sync(lost, hub, site="north")
    api.erase(restored, "P0004X")
    with pytest.warns(api.BiotrialWarning, match="had missed 1 erasure, "):
        api.sync(restored, hub, site="north", **{how: True})
    api.sync(import_rows(restored, rows(40)), hub, site="north")
    for name in (b"P0003X", b"P0004X"):
        assert name not in everything_in(hub) + restored.read_bytes()
    api.erase(lost, "P0004X")
    assert exported(restored) == exported(lost)


def test_the_hub_cannot_confirm_a_guess_at_who_was_erased(files, hub):
    api.erase(files[0], "P0003X")
    api.sync(files[0], hub, site="north")
    with closing(sqlite3.connect(files[0])) as trial:
        marks = "SELECT digest FROM withdrawals UNION SELECT uid FROM erased_transactions"
        hashes = [own.encode() for (own,) in trial.execute(marks)]
        (secret,) = trial.execute("SELECT secret FROM trial").fetchone()
    ((sent,),) = query(hub, "SELECT data FROM documents WHERE name = 'SealedErasures'")
    held = everything_in(hub) + base64.urlsafe_b64decode(json.loads(expanded(sent))["sealed"])
    assert len(hashes) > 1
    assert not [own for own in (*hashes, secret, secret.hex().encode()) if own in held]
    assert not api.sync(files[0], hub, site="north").changed


def test_a_copy_that_cannot_read_the_erasures_is_refused(tmp_path, hub):
    """Two copies in format 1 get secrets of their own."""
    lost, restored = (shutil.copy(FORMAT_1, tmp_path / name) for name in ("a.db", "b.db"))
    api.erase(import_rows(lost, rows(900)), "P0003X")
    api.sync(lost, hub, site="north")
    before = everything_in(hub)
    with pytest.raises(api.BiotrialError, match="cannot read the erasures"):
        api.sync(restored, hub, site="north", recover=True)
    assert everything_in(hub) == before


@pytest.mark.filterwarnings("ignore:This file had missed")
def test_a_person_whom_the_backup_names_only_in_a_note_is_erased_from_it(files, hub, tmp_path):
    api.note(lost := files[0], "VIS9001 comes on Monday", who="lab")
    api.backup(lost, restored := tmp_path / "later.db")
    api.erase(import_rows(lost, [rows(40)[0] | {"subject": "VIS9001"}]), "VIS9001")
    api.sync(lost, hub, site="north")
    api.sync(restored, hub, site="north", recover=True)
    assert b"VIS9001" not in everything_in(hub) + restored.read_bytes()


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("delete", [False, True])
def test_retention_after_an_erasure_does_not_hide_the_person(tmp_path, hub, style, delete):
    lost = import_rows(tmp_path / "lost.db", rows(0, 40, style))
    api.backup(lost, restored := tmp_path / "restored.db")
    api.erase(lost, "P0003X")
    api.apply_retention(lost, 0 if style == "undated" else days_since(30), delete=delete)
    api.sync(import_rows(lost, rows(40)), hub, site="north")
    with pytest.warns(api.BiotrialWarning, match="had missed 1 erasure and 1 retention run"):
        api.sync(restored, hub, site="north", recover=True)
    assert exported(restored) == exported(lost)
    assert figures(restored)["ledger"] == figures(lost)["ledger"]


def test_a_person_erased_since_the_restore_comes_back_in_no_note(files, hub):
    lost, restored = files
    api.note(lost, "P0003X came late", who="lab")
    api.amend(lost, "T1", {"claimed": "P0003X"}, why="P0003X said so", who="lab")
    api.sync(lost, hub, site="north")
    api.erase(restored, "P0003X")
    api.sync(restored, hub, site="north", recover=True)
    assert b"P0003X" not in everything_in(hub) + restored.read_bytes()


def test_imports_are_withdrawn_again_and_counted(files, hub):
    lost, restored = files
    import_rows(import_rows(lost, rows(40)), rows(60))
    for number in (1, 3):
        api.withdraw_import(lost, number, **SIGNED)
    api.sync(lost, hub, site="north")
    with pytest.warns(api.BiotrialWarning, match="had missed 1 withdrawn import"):
        api.sync(restored, hub, site="north", recover=True)
    assert exported(restored) == exported(lost)
    assert figures(restored)["ledger"] == figures(lost)["ledger"]


def amend_away_and_erase(lost):
    for row in rows(0, 40):
        if row["subject"] == row["claimed"] == "P0003X" and row["attempt"] == 1:
            other = dict.fromkeys(("subject", "claimed"), "P0004X")
            api.amend(lost, row["transaction"], other, **SIGNED)
    api.erase(lost, "P0003X")


def amend_a_retired_record(lost):
    key = min(key for key in api.load(lost, keys=True).records.keys.to_pylist() if key[0] != "T")
    api.amend(lost, key, {"subject": "P0005X"}, **SIGNED)


HISTORIES = {
    "retired, then amended": [30, amend_a_retired_record],
    "retired, amended to someone and erased": [30, amend_a_retired_record, "P0005X"],
    "amended away, then erased": [amend_away_and_erase],
    "amended, erased and retired": [amend_away_and_erase, 30],
    "retired, then erased": [45, "P0003X"],
    "retired in runs": [10, 30, 50],
    "erased between runs": [10, "P0003X", 50, "P0001X"],
}


@pytest.mark.filterwarnings("ignore:This file had missed")
@pytest.mark.parametrize(
    ("name", "by_hand"),
    [
        *((name, False) for name in HISTORIES),
        ("retired in runs", True),
        ("erased between runs", True),
    ],
)
def test_the_recovered_file_is_as_the_lost_one_was(files, hub, name, by_hand):
    """`by_hand`, the first run of retention is repeated before the recovery."""
    (lost, restored), steps = files, HISTORIES[name]
    import_rows(lost, rows(40))
    api.note(lost, "the door stuck", transaction="T45", who="lab")
    for step in steps:
        if callable(step):
            step(lost)
        elif isinstance(step, str):
            api.erase(lost, step, unseen=True)
        else:
            api.apply_retention(lost, days_since(step))
    api.sync(lost, hub, site="north")
    if by_hand:
        api.apply_retention(restored, days_since(steps[0]))
    api.sync(restored, hub, site="north", recover=True)
    assert exported(restored) == exported(lost)
    assert figures(restored)["verification"] == figures(lost)["verification"]
    assert by_hand or history(restored) == history(lost)


@pytest.mark.filterwarnings("ignore:This file had missed")
@pytest.mark.parametrize("delete", [False, True])
def test_a_name_that_retention_took_from_an_earlier_note_stays_out(files, hub, tmp_path, delete):
    api.note(lost := files[0], "VIS9001 comes on Monday", who="lab")
    api.backup(lost, restored := tmp_path / "later.db")
    api.apply_retention(import_rows(lost, [rows(40)[0] | {"subject": "VIS9001"}]), 1, delete=delete)
    api.sync(lost, hub, site="north")
    api.sync(restored, hub, site="north", recover=True)
    assert b"VIS9001" not in everything_in(hub) + restored.read_bytes()


@pytest.mark.filterwarnings("ignore:This file had missed")
def test_a_deleted_log_with_no_times_stays_out(files, hub, tmp_path):
    lost, restored = files
    (log := tmp_path / "undated.csv").write_text("transaction,subject,decision\nU1,VIS9001,match\n")
    api.import_files(lost, log)
    api.apply_retention(lost, 0, delete=True)
    api.sync(lost, hub, site="north")
    api.sync(restored, hub, site="north", recover=True)
    assert "past retention" in run("import", restored, log).output
    assert api.sync(restored, hub, site="north").attempts == 0


@pytest.mark.filterwarnings("ignore:This file had missed")
@pytest.mark.parametrize("then_delete", [False, True])
def test_an_erasure_between_runs_with_one_secret(tmp_path, hub, then_delete):
    searches = [
        row | {"subject": PEOPLE[n % 7], "candidates": f"{PEOPLE[n % 7]}:0.9|P0003X:0.1"}
        for n, row in enumerate(rows(0, 60, "searches"))
        if row["attempt"] == 1 and "candidates" in row and n % 7 != 3
    ]
    lost = import_rows(
        import_rows(tmp_path / "lost.db", searches),
        [row | {"device": "gate-3"} for row in rows(0, 60)],
    )
    api.backup(lost, restored := tmp_path / "restored.db")
    api.apply_retention(lost, days_since(20), secret=b"sixteen or more bytes")
    api.erase(lost, "P0003X")
    api.apply_retention(lost, days_since(45), secret=b"sixteen or more bytes")
    if then_delete:
        api.apply_retention(lost, days_since(20), delete=True)
    api.sync(lost, hub, site="north")
    api.sync(restored, hub, site="north", recover=True)
    assert exported(restored) == exported(lost)
    assert figures(restored)["audit"]["removed"] == figures(lost)["audit"]["removed"]


def test_demographics_come_back(files, hub):
    lost, restored = files
    assert run("recruit", lost, "--id", "P0003X", "--set", "age_band=31-50").exit_code == 0
    api.sync(lost, hub, site="north")
    api.sync(restored, hub, site="north", recover=True)
    assert figures(restored, by="age_band")["groups"] == figures(lost, by="age_band")["groups"]


@pytest.mark.parametrize("delete", [False, True])
@pytest.mark.parametrize("kept_from", [20, 50, 70])
def test_retention_is_repeated_with_the_same_stand_ins(files, hub, delete, kept_from):
    lost, restored = files
    import_rows(lost, rows(40))
    for key in ("T2", "T42"):
        api.exclude(lost, key, why="P0003X was testing", who="lab")
    api.apply_retention(lost, days_since(kept_from), delete=delete)
    held = api.sync(lost, hub, site="north").attempts
    with pytest.warns(api.BiotrialWarning, match="had missed 1 retention run"):
        assert api.sync(restored, hub, site="north", recover=True).attempts == held
    assert exported(restored) == exported(lost)
    assert figures(restored)["verification"] == figures(lost)["verification"]
    for name in PEOPLE:
        assert (name.encode() in restored.read_bytes()) == (name.encode() in lost.read_bytes())


def test_a_site_whose_records_were_all_deleted_can_be_exported(files, hub, tmp_path):
    api.apply_retention(files[0], 0, delete=True)
    api.sync(files[0], hub, site="north")
    assert run("export", hub, "-o", tmp_path / "none.csv").exit_code == 0
    assert (tmp_path / "none.csv").read_text("utf-8").splitlines() == exported(files[0])


def test_replacing_from_an_older_copy_repeats_retention(files, hub):
    lost, restored = files
    api.apply_retention(lost, 0)
    api.sync(lost, hub, site="north")
    with pytest.warns(api.BiotrialWarning, match="had missed 1 retention run"):
        assert api.sync(restored, hub, site="north", replace=True).added == 0
    assert not [name for name in PEOPLE if name.encode() in everything_in(hub)]


@pytest.mark.filterwarnings("ignore:This file had missed")
@pytest.mark.parametrize("retained", [False, True])
def test_joined_records_come_back_only_from_their_logs(tmp_path, hub, retained):
    api.create_trial(lost := tmp_path / "lost.db")
    api.backup(lost, restored := tmp_path / "restored.db")
    log, scans = gate_log(tmp_path), scan_log(tmp_path)
    api.import_files(lost, log, truth=scans)
    if retained:
        api.apply_retention(lost, 0)
    api.sync(lost, hub, site="north")
    with pytest.raises(api.BiotrialError, match="First import their logs and scans"):
        api.sync(restored, hub, site="north", recover=True)
    api.import_files(restored, log, truth=scans)
    assert api.sync(restored, hub, site="north", recover=True).added == 0
