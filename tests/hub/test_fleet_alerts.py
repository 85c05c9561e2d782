"""A fleet's alerts, sites that do not sync, and the command."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from deployments import set_clock
from fleet_hub import ODD_NAME, TODAY, age, build, execute, site_log
from hubs import query
from sites import between, day, gate, named, rejecting, stored
from support import run

from biotrial import api


@pytest.fixture
def trials(tmp_path, hub):
    return build(tmp_path, hub)


def monitored(hub, *options, status):
    done = run("monitor", hub, "--once", "--json", *options)
    assert done.exit_code == status, done.stderr
    return json.loads(done.stdout)


def test_alerts_keep_their_sites_and_follow_answers(trials, hub):
    (own,) = json.loads(run("monitor", trials["north"], "--once", "--json").stdout)["alerts"]
    found = monitored(hub, status=3)
    assert [*found["sites"]] == [ODD_NAME, "north", "calm"]
    assert {a["id"] for a in found["alerts"]} == {f"{s}/{own['id']}" for s in (ODD_NAME, "north")}
    (ours,) = monitored(hub, "--site", "NORTH", status=3)["alerts"]
    same = ("device", "measure", "since", "raised", "expected", "against")
    assert ([ours[key] for key in same], ours["site"]) == ([own[key] for key in same], "north")
    assert own.keys() <= ours.keys()
    monitored(hub, "--site", "calm", status=0)
    monitored(hub, "--site", "north", "--device", ODD_NAME, status=0)
    monitored(hub, "--at", (TODAY - timedelta(days=3)).isoformat(), status=0)
    assert run("acknowledge", trials[ODD_NAME], "A", "--why", "seen", "--who", "Kim").exit_code == 0
    api.sync(trials[ODD_NAME], hub, site=ODD_NAME)
    assert [*monitored(hub, status=3)["sites"]] == ["north", ODD_NAME, "calm"]
    (answered,) = monitored(hub, "--site", ODD_NAME, status=0)["alerts"]
    assert answered["acknowledged"]["who"] == "Kim"
    monitored(hub, "--site", ODD_NAME, "--at", (TODAY - timedelta(hours=1)).isoformat(), status=3)
    screen = run("monitor", hub, "--once").stdout
    assert (f"{ODD_NAME} !" in screen, screen.count("whole clock hours")) == (True, 1)


def test_a_snooze_runs_out_without_a_sync(tmp_path, hub, monkeypatch):
    trial = site_log(tmp_path / "north.db", failing=True)
    assert run("snooze", trial, "A", "--for", "2h", "--why", "later", "--who", "Kim").exit_code == 0
    api.sync(trial, hub, site="north")
    assert [alert.unanswered for alert in api.monitor(hub).alerts] == [False]
    later = datetime.now(UTC) + timedelta(hours=3)
    monkeypatch.setattr("time.time_ns", lambda: int(later.timestamp() * 1e9))
    assert [alert.unanswered for alert in api.monitor(hub).alerts] == [True]


def test_an_alert_stands_in_its_time_and_is_past_afterwards(tmp_path, hub):
    log = gate(20, per_hour=40, hours=(0, 24), first=(first := TODAY - timedelta(days=21)))
    fault = first + timedelta(days=12)
    trial = stored(tmp_path / "own.db", rejecting(log, 0.4, fault, fault + timedelta(days=2)))
    api.sync(trial, hub, site="north")
    for days, counts in ((-1, (0, 0)), (1, (1, 0)), (6, (0, 1))):
        when = api.When(at=fault + timedelta(days=days), period="7d")
        ours, theirs = api.monitor(hub, when), api.monitor(trial, when)
        assert (len(ours.alerts), len(ours.past_alerts)) == counts
        assert [(a.id, a.cleared) for a in (*ours.alerts, *ours.past_alerts)] == [
            (f"north/{a.id}", a.cleared) for a in (*theirs.alerts, *theirs.past_alerts)
        ]


def test_a_site_that_is_not_syncing_is_an_alert_and_not_a_quiet_site(trials, hub):
    age(hub, "north", 30)
    execute(hub, "INSERT INTO sites (name, revision, complete) VALUES ('new', 0, false)")
    found = monitored(hub, status=3)
    assert [*found["sites"]] == ["north", "new", ODD_NAME, "calm"]
    assert {(a["site"], a["device"]) for a in found["alerts"] if a["measure"] == "sync"} == {
        ("north", None),
        ("new", None),
    }
    for name, state in (("north", "late"), ("new", "never")):
        own = found["sites"][name]
        assert (own["sync"], own["transactions"], own["busiest_hour"]) == (state, None, None)
        assert "no sync" in own["rejection_rate"]["reason"]
    assert [found["site"]["partial"], found["sites"]["calm"]["partial"]] == [True, False]
    assert "2 sites (north, new)" in found["notes"][0]
    assert [a["site"] for a in found["alerts"] if a.get("stale")] == ["north"]
    screen = " ".join(run("monitor", hub, "--once").stdout.split())
    for words in ("No sync since", "has never synced", "As of the site's last sync", "ago, late"):
        assert words in screen
    north = api.monitor(hub, api.When(period="48h"), site="north")
    assert (north.site.partial, north.devices["A"].partial) == (True, True)
    assert (len(north.hourly.starts), min(north.hourly.site.transactions) > 0) == (18, True)
    assert api.monitor(hub, site="north").hourly.starts == []
    assert not api.monitor(hub, api.When(at=TODAY - timedelta(days=3)), site="north").site.partial
    assert run("monitor", hub, "--once", "--site", "new").exit_code == 3


def test_a_sync_that_stays_unfinished_is_an_alert(tmp_path, hub):
    api.sync(site_log(tmp_path / "calm.db", failing=False), hub, site="calm")
    age(hub, "calm", 5)  # as a site that syncs each night may be
    assert monitored(hub, "--period", "2h", status=0)["site"]["transactions"] is None
    execute(hub, "UPDATE sites SET complete = false")
    assert monitored(hub, status=3)["sites"]["calm"]["sync"] == "unfinished"
    execute(hub, "UPDATE sites SET synced = now()")
    assert monitored(hub, status=0)["site"]["partial"]
    execute(hub, "UPDATE sites SET synced = NULL")
    assert "first sync" in monitored(hub, status=3)["alerts"][0]["message"]


def test_what_a_hub_cannot_do_is_refused(trials, hub, postgres):
    for options, status, words in (
        (["--device", "A"], 2, "--device needs --site"),
        (["--site", "west"], 1, "no site 'west'"),
        (["--site", "calm", "--device", "Z"], 1, "no device named 'Z'"),
        (["--webhook", "http://127.0.0.1:1/"], 2, "needs a site's own file"),
        (["--notify", "to.toml"], 2, "needs a site's own file"),
        (["--since", "2999-01-01"], 2, "years"),
    ):
        done = run("monitor", hub, "--once", *options)
        assert (done.exit_code, words in " ".join(done.stderr.split())) == (status, True)
    assert "not a hub's address" in run("alerts", hub).stderr
    api.set_up_hub(empty := postgres.new_database())
    assert "no site" in run("monitor", empty, "--at", "last").stdout


def test_a_confined_reader_learns_nothing_of_other_sites(trials, hub):
    role = f"reader_{hub[-8:]}"
    execute(hub, f"CREATE ROLE {role} LOGIN PASSWORD 'pw'")
    api.allow_on_hub(hub, role, sites=["calm"])
    found = api.monitor(hub.replace("owner@", f"{role}:pw@"))
    assert ([*found.sites], found.alerts) == (["calm"], [])
    assert found.site.transactions == api.monitor(hub).sites["calm"].transactions


def test_a_fleet_s_report_does_not_hold_a_new_site_to_the_others_rates(tmp_path, hub):
    old = [gate(20, device=name, seed=seed) for seed, name in enumerate("ABCD")]
    new = rejecting(gate(range(10, 20), seed=7), 0.3, day(0))
    worse = rejecting(gate(20, device="E", seed=8), 0.4, day(15))
    for name, logs in (("old", [*old, worse]), ("new", [new])):
        api.sync(stored(tmp_path / f"{name}.db", *logs), hub, site=name)
    found = api.operations(api.load(hub), api.When(at=day(19, 18), timezone="UTC", period="20d"))
    assert named([*found.alerts, *found.past_alerts]) == [("old/E", "rejection_rate")]


def test_a_site_that_imports_yesterday_s_file_sends_no_silence_of_today(tmp_path, hub, monkeypatch):
    set_clock(monkeypatch, day(9, 9))
    stopped = gate(9, device="B", seed=1)
    trial = stored(tmp_path / "site.db", gate(9), stopped[~between(stopped, day(8, 12))])
    set_clock(monkeypatch, day(9, 16))
    api.sync(trial, hub, site="north")
    assert query(hub, "SELECT alert ->> 'device' FROM alerts") == [("B",)]
