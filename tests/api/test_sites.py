"""Sites in the plan and in the log, and calendar months."""

import json
from datetime import UTC, date, datetime

import pandas as pd
import pytest
from deployments import PLAN, branches, planned, set_clock
from serving import query
from sites import day, gate, stored
from support import run

from biotrial import api
from biotrial.schema.errors import BiotrialError
from biotrial.schema.plan import parse_plan

LOG = """transaction,device,Site,time,decision
T1,gate-1,dubai,2026-07-01 09:00,match
T2,door-1,,2026-07-01 09:00,match
T3,kiosk,DUBAI,2026-07-01 09:00,non-match
T4,hatch,Oslo,2026-07-01 09:00,match
"""
HOURS_IN_UTC = {"T1": 8, "T2": 5, "T3": 5, "T4": 9}


def hours(trial):
    run("export", trial, "-o", output := trial.with_suffix(".jsonl"))
    rows = map(json.loads, output.read_text().splitlines())
    return {r["transaction"]: pd.Timestamp(r["started"]).tz_convert(UTC).hour for r in rows}


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('timezone = "Dubai"', "sites.a.timezone: .Dubai. is not a time zone"),
        ('holidays = "XX"', "no holidays are known for .XX"),
        ('holidays = "DE-XX"', "DE has no region .XX.; it has BB, BE"),
        ('closed = ["24/12/2026"]', "24/12/2026. is not a date"),
        ("closed = [2026-12-24T10:00:00]", "is not a date"),
        ("closed = [2026-02-30]", "line 2"),
        ("closed = 2026-12-24", "must be a list"),
        ('holiday = "AE"', "Did you mean holidays"),
        ('[devices.g]\nsite = "b"', ".g. is at the site .b."),
    ],
)
def test_a_wrong_site_is_named(text, fault):
    with pytest.raises(BiotrialError, match=fault):
        parse_plan(f"[sites.a]\n{text}")


@pytest.mark.parametrize("calendar", ["DE-BY", "de/by", "DE, Bayern", "Germany BY"])
def test_a_region_has_its_own_holidays(calendar):
    site = parse_plan(f'[sites.a]\nholidays = "{calendar}"\nclosed = [2026-01-02]').sites["a"]
    days = site.closed_days(date(2025, 12, 26), date(2026, 1, 31))
    assert days == [date(2025, 12, 26), date(2026, 1, 1), date(2026, 1, 2), date(2026, 1, 6)]


def test_the_plan_and_then_the_log_give_the_site_and_its_zone(tmp_path):
    trial, log = planned(tmp_path / "site.db"), tmp_path / "log.csv"
    log.write_text(LOG)
    assert not run("import", trial, log).exit_code
    assert hours(trial) == HOURS_IN_UTC
    for site, count in (("leeds", 1), ("dubai", 2), ("oslo", 1)):
        assert len(api.load(trial, where={"site": site}).transactions) == count
    assert "Oslo" in run("analyze", trial, "--by", "site").stdout
    shown = api.monitor(trial, api.When(at="last"), site="Dubai")
    assert (shown.timezone, [*shown.devices]) == ("Asia/Dubai", ["door-1", "kiosk"])
    done = run("monitor", trial, "--at", "last", "--site", "paris")
    assert done.exit_code == 1
    assert all(name in done.stderr for name in ("leeds", "dubai", "Oslo"))
    assert api.retire_device(trial, "kiosk", at="2026-07-02", why="Gone").since.tzname() == "+04"


def test_live_rows_are_in_their_site_zone_too(tmp_path):
    trial, (header, *lines) = planned(tmp_path / "site.db"), LOG.splitlines()
    rows = (dict(zip(header.split(","), line.split(","), strict=True)) for line in lines)
    assert not run("log", trial, stdin="\n".join(map(json.dumps, rows))).exit_code
    assert hours(trial) == HOURS_IN_UTC


def test_a_folder_names_the_site_and_a_stated_zone_comes_first(tmp_path):
    (folder := tmp_path / "dubai").mkdir()
    (log := folder / "log.csv").write_text("transaction,time,decision\nT,2026-07-01 09:00,match\n")
    for hour, options in ((5, []), (7, ["--timezone", "CET"])):
        trial = planned(tmp_path / f"{hour}.db")
        assert not run("import", trial, log, "--from-path", "{site}/*", *options).exit_code
        assert hours(trial) == {"T": hour}


def test_a_holiday_is_no_outage(tmp_path):
    log = gate(32, device="gate-1", per_hour=30)  # up to Good Friday, 3 April
    for plan, count in ((PLAN, 0), (PLAN.replace("GB-ENG", "AE"), 1)):
        trial = stored(planned(tmp_path / f"{count}.db", plan), log)
        assert len(api.monitor(trial, api.When(at=day(32, 17))).alerts) == count


def test_calendar_months_are_those_of_the_site(tmp_path, monkeypatch):
    trial = branches(tmp_path / "site.db")
    set_clock(monkeypatch, datetime(2026, 3, 31, 21, tzinfo=UTC))  # it is April in Dubai
    for period in ("last-month", "2026-03"):
        month = api.monitor(trial, api.When(period=period), site="dubai")
        assert [month.start.isoformat(), month.end.isoformat()] == [
            "2026-03-01T00:00:00+04:00",
            "2026-04-01T00:00:00+04:00",
        ]
    assert api.monitor(trial, api.When(period="last-month"), site="leeds").start.month == 2
    dubai = api.load(trial, where={"site": "dubai"})
    assert api.operations(dubai, api.When(period="last-month")).end == month.end
    for period, fault in (
        ("1M", "ambiguous"),
        ("2026-13", "not a month"),
        ("2026-05", "not begun"),
    ):
        done = run("monitor", trial, "--once", "--period", period)
        assert (done.exit_code, fault in done.stderr) == (2, True)


def test_a_row_in_the_future_is_not_the_last(tmp_path, monkeypatch):
    log = gate(3)
    log.loc[5, "started"] = day(4000)
    trial = stored(tmp_path / "site.db", log)
    set_clock(monkeypatch, day(20))
    assert api.monitor(trial, api.When(at="last")).end.date() == day(2).date()
    assert api.operations(api.load(trial), api.When(period="7d")).end.date() == day(2).date()


ONE_SITE = '[sites.hall]\ntimezone = "Asia/Dubai"\nclosed = [2026-03-10]\n'


def test_a_plans_only_site_has_the_devices_that_nothing_else_places(tmp_path):
    open_days = [*range(8), 9]
    elsewhere = gate(open_days, device="B", seed=1).assign(site="annex")
    trial = stored(planned(tmp_path / "site.db", ONE_SITE), gate(open_days), elsewhere)
    when = api.When(at=day(8, 17))
    for result in (api.monitor(trial, when), api.operations(api.load(trial), when)):
        assert [alert.device for alert in result.alerts] == ["B"]
        assert [own.site for own in result.devices.values()] == ["hall", "annex"]
        assert not any("holidays" in note for note in result.notes)
    places = query(trial, "SELECT DISTINCT device, site FROM corrected_transactions ORDER BY 1")
    assert places == [("A", "hall"), ("B", "annex")]
    assert len(api.load(trial, where={"site": "hall"}).transactions) == len(gate(open_days))


def test_holidays_that_reach_no_device_are_pointed_out(tmp_path):
    trial = stored(planned(tmp_path / "site.db", ONE_SITE + "[sites.annex]"), gate(2))
    notes = " ".join(api.monitor(trial, api.When(at="last")).notes)
    assert "holidays and closed days do not apply to A." in notes
