"""Every release must open this trial whole. Never make the file again: migrate it.

It holds a plan, the worked example, `format-1-searches.csv` with its bad row skipped, a crew
member, an excluded transaction, an amendment, a diary entry, a withdrawal and a retention run.
"""

import shutil
import sqlite3
from contextlib import closing

import pytest
from keeping import bytes_of
from serving import query
from support import ROOT, WORKED_EXAMPLE, analyze_json, counts, run

from biotrial import api
from biotrial.schema.store.opening import open_for_writing

DATA = ROOT / "tests" / "data"


@pytest.fixture(params=["as stored", "after a write has migrated it"])
def trial(request, tmp_path):
    path = shutil.copyfile(DATA / "format-1.db", tmp_path / "trial.db")
    if request.param != "as stored":
        open_for_writing(path).close()
    return path


def test_it_gives_its_figures(trial):
    gate = analyze_json(trial, "--where", "device=gate-1")
    assert counts(gate["enrolment"]["fte"]) == (1, 5)
    assert [counts(gate["verification"][name]) for name in ("frr", "far")] == [(3, 8), (1, 4)]
    assert gate["times"]["verify"]["mean"] == 6.5
    assert (gate["policy"]["max_attempts"], gate["policy"]["threshold"]) == (3, 0.5)
    kiosk = analyze_json(trial, "--where", "device=kiosk", "--by", "lighting")
    assert kiosk["identification"]["cmc"] == [0.5, 1]
    assert list(kiosk["groups"]["lighting"]) == ["bright", "dim"]
    set_aside = ("excluded_transactions", "amendments", "withdrawals", "skipped_rows")
    assert [gate["ledger"][name] for name in set_aside] == [1, 1, 1, 1]


def test_it_keeps_its_trail_and_its_crew(trial):
    assert api.check(trial).passed
    history = run("history", trial).stdout
    for words in ("first plan", "a demonstration", "0.9 → 0.95", "Sensor cleaned", "withdrew"):
        assert words in history
    assert analyze_json(trial, "--where", "age_band=18-30")["counts"]["transactions"] == 4


def test_its_keys_still_recognise_repeats_and_the_withdrawn(trial):
    files = (WORKED_EXAMPLE, DATA / "format-1-searches.csv")
    stored = [each.stored for each in api.import_files(trial, *files, skip_bad=True)]
    assert [(s.added, s.repeated, s.withdrawn) for s in stored] == [(0, 34, 0), (0, 2, 1)]


def test_migrating_gives_the_layout_of_a_new_trial(trial, tmp_path):
    def layout(path):
        open_for_writing(path).close()
        with closing(sqlite3.connect(path)) as connection:
            return [
                sorted(connection.execute(query), key=str)
                for query in (
                    "SELECT m.name, c.name, c.type, c.[notnull] "
                    "FROM sqlite_master m, pragma_table_info(m.name) c",
                    "SELECT name, sql FROM sqlite_master WHERE type <> 'table'",
                )
            ]

    api.create_trial(tmp_path / "new.db")
    assert layout(trial) == layout(tmp_path / "new.db")


@pytest.fixture
def keyed(tmp_path):
    """The ZKTeco log and two small files; then user 13 was erased, and K3's two rows retired."""
    return shutil.copyfile(DATA / "format-1-keys.db", tmp_path / "keyed.db")


def test_no_key_is_left_from_which_a_person_could_be_worked_out(keyed):
    def stored_keys():
        return {key for (key,) in query(keyed, "SELECT key FROM transactions")}

    before = stored_keys()
    open_for_writing(keyed).close()
    assert (len(stored_keys()), before & stored_keys()) == (206, {"K1-1"})
    assert not [key for key in before - {"K1-1"} if key.encode() in bytes_of(keyed)]


def test_its_files_and_its_old_export_add_nothing(keyed):
    names = ("1_attlog.dat", "format-1-timed.csv", "format-1-named.csv", "format-1-export.csv")
    read = api.ReadOptions(timezone="UTC")
    imported = api.import_files(keyed, *(DATA / name for name in names), read=read)
    assert [each.stored.added for each in imported] == [0] * 4
    assert (
        api.merge(keyed, shutil.copy(DATA / "format-1-keys.db", keyed.parent))[0].attempts.added
        == 0
    )


def test_erasing_again_takes_the_punches_that_format_1_left(keyed):
    assert api.erase(keyed, "13").transactions == 9


def test_a_no_break_space_no_longer_makes_a_second_device(keyed):
    with closing(sqlite3.connect(keyed)) as connection, connection:
        connection.execute("UPDATE devices SET name = 'north desk' WHERE name = 'desk'")
        connection.execute("UPDATE devices SET name = 'north\xa0desk' WHERE name = 'door'")
    assert list(analyze_json(keyed, "--by", "device")["groups"]["device"]) == ["1", "north desk"]
