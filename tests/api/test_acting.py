"""What people do about devices and alerts."""

import json
import shutil

import pytest
from deployments import branches, planned, set_clock
from reports import html_report
from sites import day, gate, named, rejecting, stored
from support import run

from biotrial import api
from biotrial.schema.errors import BiotrialError


@pytest.fixture
def trial(tmp_path, monkeypatch):
    """Two gates in Leeds and the door in Dubai have been silent for three hours."""
    set_clock(monkeypatch, day(0))
    made = branches(tmp_path / "site.db", "gate-1", "gate-2", "door-1")
    set_clock(monkeypatch, day(8, 15))
    return made


def alerting(trial, **when):
    return sorted(alert.device for alert in api.monitor(trial, api.When(**when)).alerts)


def status(trial, *options):
    return run("monitor", trial, "--once", *options).exit_code


def test_answered_alerts_stand_but_set_no_exit_status(trial, monkeypatch):
    (incident,) = api.monitor(trial).incidents
    assert "2 or more of 3 gates" in incident.message
    assert not run("acknowledge", trial, incident.id, "--note", "On it", "--who", "Ann").exit_code
    assert (status(trial), status(trial, "--site", "leeds")) == (3, 0)
    assert not run("snooze", trial, "door-1", "--for", "1h", "--why", "Later").exit_code
    assert status(trial) == 0
    alerts = json.loads(run("monitor", trial, "--once", "--json").stdout)["alerts"]
    assert [a["acknowledged"]["who"] for a in alerts if a["site"] == "leeds"] == ["Ann", "Ann"]
    set_clock(monkeypatch, day(8, 16))
    assert status(trial) == 3
    assert api.monitor(trial).alerts[0].device == "door-1"
    assert [*api.monitor(trial).sites] == ["dubai", "leeds"]


def test_an_acknowledgement_does_not_reach_the_next_fault(tmp_path, monkeypatch):
    log = rejecting(rejecting(gate(12), 0.3, day(5), day(6)), 0.3, day(10))
    trial = stored(tmp_path / "site.db", log)
    set_clock(monkeypatch, day(5, 17))
    api.acknowledge(trial, "A", why="Seen")
    set_clock(monkeypatch, day(10, 17))
    assert [alert.unanswered for alert in api.monitor(trial).alerts] == [True]


def test_no_act_changes_an_earlier_answer(trial):
    then = api.When(at=day(8, 14.5))
    before = api.monitor(trial, then).to_dict()
    api.acknowledge(trial, "gate-1", why="Seen")
    api.take_out_of_service(trial, site="leeds", since=day(8, 11), maintenance=True, why="Works")
    api.retire_device(trial, "door-1", at=day(7), why="Gone")
    assert api.monitor(trial, then).to_dict() == before
    assert alerting(trial) == []


def test_a_closure_is_typed_in_its_site_zone_and_can_end_early(trial, monkeypatch):
    act = api.take_out_of_service(
        trial, device="door-1", since="2026-03-10T15:30", until="2d", why="Lane shut"
    )
    assert (act.since, act.until) == (day(8, 11.5), day(10, 11.5))
    assert alerting(trial) == ["gate-1", "gate-2"]
    assert "door-1: closed from 2026-03-10 15:30 +04" in run("monitor", trial, "--once").stdout
    api.reopen(trial, device="door-1", why="Open again")
    set_clock(monkeypatch, day(8, 17.5))
    assert "door-1" in alerting(trial)
    assert not api.monitor(trial).out_of_service


def test_a_planned_window_is_called_off_by_its_id(trial):
    act = api.take_out_of_service(trial, site="LEEDS", since=day(9), why="Works", maintenance=True)
    assert [each.id for each in api.monitor(trial).out_of_service] == [act.id]
    with pytest.raises(BiotrialError, match=act.id):
        api.reopen(trial, site="leeds", why="Off")
    assert not run("reopen", trial, act.id, "--why", "Off").exit_code
    assert not api.monitor(trial).out_of_service


@pytest.mark.parametrize(("command", "ending"), [("accept", "accepted"), ("replace", "replaced")])
def test_a_new_level_or_a_new_unit_ends_the_alert(tmp_path, monkeypatch, command, ending):
    trial = stored(tmp_path / "site.db", rejecting(gate(12), 0.2, day(7)))
    set_clock(monkeypatch, day(9, 12))
    assert named(api.watch(trial).alerts) == [("A", "rejection_rate")]
    assert not run(command, trial, "A", "--why", "On purpose").exit_code
    set_clock(monkeypatch, day(11, 12))
    # A new unit that fails as the old one did has an alert of its own.
    assert all(ending == "replaced" and a.raised > day(9, 12) for a in api.watch(trial).alerts)
    assert api.stored_alerts(trial)[0].ending == ending


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ("close", "give one of --device, --site and --all"),
        ("close --site paris", "dubai"),
        ("retire gate-9", "no device is named"),
        ("maintenance --all --until 2026-03-01", "not after its start"),
        ("maintenance --all --until 1M", "ambiguous"),
        ("maintenance --all --until tomorrow", "tomorrow"),
        ("maintenance --all --until 999999w", "100 years"),
        ("acknowledge gate-3", "nor a device that has an alert"),
        ("accept gate-1", "no new level to accept"),
        ("snooze gate-1 --for 60w", "a year at most"),
        ("reopen abc", "no closure has the id"),
    ],
)
def test_a_wrong_act_is_refused_and_not_stored(trial, arguments, fault):
    command, *rest = arguments.split()
    done = run(command, trial, *rest, "--why", "Because")
    assert done.exit_code
    assert fault in " ".join(done.stderr.split())
    assert {event.what for event in api.history(trial)} == {"plan", "import"}


def test_acts_are_in_the_history_and_merge_once_without_the_erased(trial, tmp_path):
    other = shutil.copy(trial, tmp_path / "other.db")
    api.retire_device(other, "door-1", why="P123 broke it", who="Ann")
    assert not run("erase", trial, "--subject", "P123", "--yes").exit_code
    for _ in range(2):
        assert not run("merge", trial, other).exit_code
    (event,) = [event for event in api.history(trial) if event.what == "retire"]
    assert (event.who, event.device, event.when) == ("Ann", "door-1", day(8, 15))
    assert "broke it" in event.why
    assert "P123" not in event.why
    assert "P123" not in api.acknowledge(trial, "gate-1", why="P123 again")[0].why


@pytest.mark.parametrize("how", [[], ["--delete"]])
def test_retention_takes_the_names_from_a_note_and_leaves_the_act(trial, monkeypatch, how):
    api.retire_device(trial, "door-1", why="P123 broke it")
    set_clock(monkeypatch, day(40))
    done = run("retention", trial, "--days", "10", "--yes", *how)
    assert not done.exit_code, done.output
    (act,) = api.monitor(trial).out_of_service
    assert "P123" not in act.why


def test_accepting_a_level_says_that_the_limit_is_still_passed(tmp_path, monkeypatch):
    trial = planned(tmp_path / "site.db", "[service_limits]\nrejection_rate = 0.08")
    stored(trial, rejecting(gate(6), 0.3, day(5)))
    set_clock(monkeypatch, day(5, 17))
    said = " ".join(run("accept", trial, "A", "--why", "Stricter").stdout.split())
    assert "An alert still stands at A: Rejections are at" in said
    assert "over the limit of 8.00%" in said


def test_a_closure_dated_back_counts_for_a_log_that_ended_before_it(tmp_path, monkeypatch):
    trial = stored(tmp_path / "site.db", gate(8), gate(9, device="B", seed=1))
    set_clock(monkeypatch, day(9, 7))
    assert alerting(trial, at="last") == ["A"]
    api.take_out_of_service(trial, device="A", since=day(8), why="Painting")
    assert alerting(trial, at="last") == []
    assert not api.operations(api.load(trial), trials=[trial]).alerts
    assert alerting(trial, at=day(8, 18)) == ["A"]
    fixed = html_report(tmp_path, trial, "--period", "7d", "--at", "2026-03-10T18:00Z")
    assert "recorded after the period" in fixed.row("Faults", "A")[-1]


def test_a_closure_that_leaves_an_alert_says_how_to_end_it(trial):
    close = ["close", trial, "--device", "gate-1", "--why", "Shut"]
    said = " ".join(run(*close).stdout.split())
    assert "An alert still stands at gate-1: No transactions since" in said
    since = said.partition('--since "')[2][:16]
    assert since.startswith("2026-03-10 11:5")
    assert "still stands" not in run(*close, "--since", since).stdout
    assert alerting(trial) == ["door-1", "gate-2"]
