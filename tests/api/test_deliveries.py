"""Silence in a log whose records arrive in files."""

import pytest
from deployments import set_clock
from sites import between, day, gate, stored
from support import run

from biotrial import api


@pytest.fixture
def trial(tmp_path, monkeypatch):
    """Days 0 to 8 are imported at 09:00 on day 9. Door B stopped at noon on day 8."""
    set_clock(monkeypatch, day(9, 9))
    stopped = gate(9, device="B", seed=1)
    return stored(tmp_path / "site.db", gate(9), stopped[~between(stopped, day(8, 12))])


def silent(trial):
    return sorted(alert.device for alert in api.watch(trial).alerts)


def screen(trial):
    return " ".join(run("monitor", trial, "--once").stdout.split())


def test_yesterdays_file_shows_yesterdays_silence_and_none_of_today(trial, monkeypatch):
    for moment in (day(9, 12), day(10, 8.9)):
        set_clock(monkeypatch, moment)
        assert silent(trial) == ["B"]
    assert "silence is judged only up to Wed 11 Mar 00:00" in screen(trial)
    stored(trial, gate([9], seed=2))
    set_clock(monkeypatch, day(10, 17))
    assert silent(trial) == ["B"]
    assert [alert.device for alert in api.stored_alerts(trial)] == ["B"]


def test_files_that_stop_coming_raise_alerts_that_say_so(trial, monkeypatch):
    set_clock(monkeypatch, day(10, 9))
    stored(trial, gate([1], per_hour=1, seed=3))  # it brings nothing newer
    set_clock(monkeypatch, day(10, 16))
    assert silent(trial) == ["A", "B"]
    said = screen(trial)
    assert said.index("next file has not been imported") < said.index("Last used")
    assert "--at last" in said


def test_a_file_of_today_is_judged_up_to_the_present(trial, monkeypatch):
    stored(trial, gate([9], hours=(8, 9), seed=2))
    set_clock(monkeypatch, day(9, 12))
    assert silent(trial) == ["A", "B"]


def test_a_log_that_is_also_live_is_judged_up_to_the_present(trial, monkeypatch):
    row = ["--device", "A", "--started", day(8, 10).isoformat(), "--decision", "match"]
    done = run("log", trial, *row)
    assert not done.exit_code, done.output
    set_clock(monkeypatch, day(9, 12))
    assert silent(trial) == ["A", "B"]
    assert "in files" not in screen(trial)


def test_a_simulated_site_stands_for_a_live_one(tmp_path, monkeypatch):
    set_clock(monkeypatch, day(9, 4))
    assert not run("simulate-site", tmp_path / "made.db", "--days", 2, "--per-day", 50).exit_code
    assert "in files" not in screen(tmp_path / "made.db")
