"""Offices with regular users, gates whose days differ, and faults that last."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from deployments import set_clock
from sites import between, day, gate, judge, named, office, on_pin, rejecting, stored

from biotrial import api


def every_alert(*logs, **options):
    result = judge(*logs, **options)
    return result.past_alerts + result.alerts


def plan_of(folder, text):
    (folder / "plan.toml").write_text(text)
    return folder / "plan.toml"


def wandering(log, rates, seed):
    """Each day has its rate, and odds that differ by about a fifth."""
    random = np.random.default_rng(seed)
    odds = np.divide(rates, np.subtract(1, rates)) * random.lognormal(0, 0.2, len(rates))
    chance = (odds / (1 + odds))[(log.started - day(0)).dt.days]
    return log.assign(decision=np.where(random.random(len(log)) < chance, "non-match", "match"))


def test_broken_office_sensors_are_caught_within_their_week_and_healthy_ones_are_quiet():
    logs = [office(42, device=f"d{n}", users=6 + n, seed=n) for n in range(30)]
    broken = {f"d{n}" for n in range(0, 30, 3)}
    for n in range(0, 30, 3):
        rejecting(logs[n], 0.2, day(35), seed=n)
    alerts = every_alert(*logs)
    assert len({alert.device for alert in alerts if alert.raised > day(35)} & broken) >= 8
    assert len([alert for alert in alerts if alert.device not in broken]) <= 1


def test_an_office_that_has_always_been_poor_fails_its_limit(tmp_path):
    plan = plan_of(tmp_path, "[service_limits]\nrejection_rate = 0.05\n")
    poor, good = rejecting(office(28, users=10), 0.2, day(0)), office(28, device="good", rate=0.02)
    (alert,) = [each for each in judge(poor, good, plan=plan).alerts if each.against == "limit"]
    assert (alert.device, alert.raised < day(14)) == ("door", True)


def test_one_regular_who_always_fails_is_no_fault_of_the_device():
    log = office(42, users=8)
    log.loc[(log.claimed == "door/3") & between(log, day(21)), "decision"] = "non-match"
    result = judge(log)
    assert result.alerts + result.past_alerts == []
    assert [person.subject for person in result.re_enrol] == ["door/3"]


def test_holidays_and_other_zones_are_no_outage_but_a_working_day_is(tmp_path):
    plan = plan_of(
        tmp_path,
        'timezone = "UTC"\n[sites.au]\ntimezone = "Australia/Sydney"\nholidays = "AU-NSW"\n'
        '[sites.us]\ntimezone = "America/New_York"\nclosed = [2026-03-25]\n'
        '[devices]\nau.site = "au"\nus.site = "us"\n',
    )
    easter, closed, outage = {32, 35}, {23}, {37}  # both zones change their clocks meanwhile
    au = office({*range(40)} - easter, device="au", users=30, zone="Australia/Sydney")
    us = office({*range(40)} - closed - outage, device="us", users=30, zone="America/New_York")
    (alert,) = every_alert(au, us, plan=plan)
    assert (alert.device, alert.measure, f"{alert.raised:%d %b %Z}") == (
        "us",
        "silence",
        "08 Apr EDT",
    )


def test_days_that_differ_are_no_fault():
    logs = [gate(90, device=f"g{n}", per_hour=40, seed=n) for n in range(4)]
    assert len(every_alert(*(wandering(g, [0.03] * 90, n) for n, g in enumerate(logs)))) <= 1


@pytest.mark.parametrize("seed", range(2))
def test_wear_is_one_alert_that_never_recovers(seed):
    rates = np.interp(range(120), [28, 70], [0.03, 0.09])
    (alert,) = every_alert(wandering(gate(120, per_hour=40, seed=seed), rates, seed))
    assert (alert.raised <= day(56), alert.cleared) == (True, None)
    assert alert.expected < 0.045
    assert alert.observed == pytest.approx(0.09, abs=0.015)


def test_a_terminal_that_rejects_everyone_is_an_alert_for_as_long_as_it_does():
    (alert,) = every_alert(rejecting(office(120), 1, day(21)))
    assert (alert.raised < day(22), alert.cleared, alert.observed) == (True, None, 1)
    assert named(judge(rejecting(office(10), 1, day(0))).alerts) == [("door", "rejection_rate")]


def test_a_repair_is_said_to_look_better_before_it_is_shown():
    log = rejecting(gate(16, per_hour=40), 0.4, day(14), day(15))
    (over,) = every_alert(log)
    (waiting,) = judge(log, at=over.cleared - timedelta(minutes=5)).alerts
    assert "It has looked better since Tue 17 Mar" in waiting.message


def test_maintenance_is_not_judged_and_a_closed_lane_is(tmp_path, monkeypatch):
    logs = [rejecting(gate(9, device=name, per_hour=20), 0.5, day(8)) for name in "AB"]
    trial = stored(tmp_path / "site.db", *logs)
    set_clock(monkeypatch, day(8))
    api.take_out_of_service(trial, device="A", maintenance=True, why="Works")
    api.take_out_of_service(trial, device="B", why="Low season")
    set_clock(monkeypatch, day(10))
    result = api.monitor(trial, api.When(period="2d"))
    assert named(result.alerts) == [("B", "rejection_rate")]
    assert result.devices["A"].rejection_rate.value > 0.4
    assert {act.why for act in result.acts} == {"Works", "Low season"}


def test_better_is_not_recovered():
    log = rejecting(rejecting(gate(40, per_hour=40), 0.4, day(14)), 0.12, day(17), seed=2)
    (alert,) = every_alert(log)
    assert alert.cleared is None


@pytest.mark.parametrize("make", [office, lambda days: gate(days, per_hour=20)])
def test_a_dead_reader_is_an_alert_until_it_reads_again(make):
    log = on_pin(make(75), day(21), day(70))
    (standing,) = judge(log, at=day(69)).alerts
    assert (standing.measure, standing.observed) == ("fallback_rate", 1)
    assert standing.raised < day(22)
    (over,) = every_alert(log)
    assert (over.id, over.ending, over.cleared > day(70)) == (standing.id, "recovered", True)


def test_a_new_device_is_held_to_the_level_of_its_like(tmp_path):
    others = [gate(15, device=f"g{n}", per_hour=20, seed=n) for n in range(3)]
    new = rejecting(gate([14], device="new", per_hour=20), 0.3, day(0))
    (alert,) = every_alert(*others, new)
    assert (alert.device, "similar devices" in alert.message) == ("new", True)
    assert alert.expected == pytest.approx(0.04, abs=0.01)
    assert every_alert(*others, new, plan=plan_of(tmp_path, 'devices.new.system = "iris"')) == []


def test_a_fault_of_every_gate_is_one_incident_that_began_before_it_was_raised():
    logs = [gate(12, device=f"gate-{n}", per_hour=40, seed=n) for n in range(8)]
    logs = [rejecting(log, 0.25, day(10, 9), seed=n) for n, log in enumerate(logs)]
    (incident,) = judge(*logs).incidents  # though gate-2 had a false alert in its first days
    assert incident.message.startswith("More rejections at all gates (8)")
    assert day(9) < incident.since <= incident.raised


@pytest.mark.parametrize("seed", range(3))
def test_the_past_of_an_alert_never_changes(seed):
    random = np.random.default_rng(seed)
    a, b = (gate(50, device=name, per_hour=10, seed=seed + n) for n, name in enumerate("AB"))
    start = random.uniform(8, 20)
    rejecting(a, 0.25, day(start), day(start + 9))
    a.loc[between(a, day(33), day(38)), "duration"] *= 2
    b = on_pin(b[~between(b, day(24), day(26))].copy(), day(40))
    door = rejecting(office(50, zone="Pacific/Auckland", seed=seed), 0.3, day(start + 5))
    log = pd.concat([a, b, door])
    final = every_alert(log, since=day(0), at=day(50))
    assert len(final) >= 5
    assert all(alert.since <= alert.raised for alert in final)

    def past(alerts, at):
        return sorted(
            (a.id, a.since, a.raised, a.expected, a.cleared if (a.cleared or at) < at else None)
            for a in alerts
            if a.raised < at
        )

    for at in map(day, random.uniform(10, 50, 3).round(2)):
        assert past(every_alert(log[log.started < at], since=day(0), at=at), at) == past(final, at)
