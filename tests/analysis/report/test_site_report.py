import json
import re
import shlex
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from deployments import planned, set_clock
from reports import Page, html_report, words_of
from sites import between, day, gate, rejecting, stored
from support import run

from biotrial import api
from biotrial.analysis.report import charts
from biotrial.analysis.report.sections import site_figures


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """They take most of a report's time."""
    monkeypatch.setattr(site_figures, "drawable", lambda *_: ())
    monkeypatch.setattr(charts, "throughput", lambda _: "")


def reported(folder, *logs, plan="", site=None, where=None, **when):
    (folder / "plan.toml").write_text(f'timezone = "UTC"\n{plan}')
    log, output = pd.concat(logs, ignore_index=True), folder / "r.html"
    settings = {"plan": folder / "plan.toml", "site": site, "where": where, "force": True}
    made = api.report(log, output=output, when=api.When(**when), **settings)
    return Page(output), made.service


def without(log, start, end=None):
    return log[~between(log, start, end)]


def on_pin(log, start, end):
    rows = between(log, start, end)
    log = log.assign(kind="verify", outcome=None)
    log.loc[rows, ["kind", "outcome", "acquisition", "decision"]] = "fallback", "accept", None, None
    return log


WEEK = {"at": day(21), "period": "7d"}


@pytest.mark.parametrize(
    "log",
    [
        gate(range(12, 21)),
        pd.concat([gate(range(7, 14), per_hour=1), gate(range(14, 21), seed=1)]),
        pd.concat([gate(21), *(gate(range(14, 21), device=name) for name in "BC")]),
    ],
    ids=["the log begins late", "a few tests a day", "devices were added"],
)
def test_nothing_is_compared_with_a_period_that_was_hardly_logged(tmp_path, log):
    page, _ = reported(tmp_path, log, **WEEK)
    assert "The two are not compared" in page.text
    assert not re.search(r"\+[\d,.]+(%| points)|in the period before|Rejected before", page.text)


def test_growth_is_by_the_day(tmp_path):
    page, _ = reported(
        tmp_path, gate(range(8, 14)), gate(range(14, 21), per_hour=150, seed=1), **WEEK
    )
    change = page.row("All devices together", "per device")[-1]
    assert int(change.removesuffix("%")) == pytest.approx(50, abs=6)


def test_the_first_page_leads_with_a_dead_gate_and_counts_what_it_does_not_list(tmp_path):
    logs = [rejecting(gate(21, device=f"G{n}", seed=n), 0.4, day(15 + n)) for n in range(5)]
    plan = "".join(f'[devices.G{n}]\nsite = "S{n}"\n' for n in range(6))
    page, _ = reported(tmp_path, *logs, gate(16, device="G5", seed=9), plan=plan, **WEEK)
    rows = page.tables["Open faults, the worst first"]
    assert (rows[0][0], rows[0][1][:15], len(rows)) == ("G5 S5", "No transactions", 4)
    assert "6 faults were still open" in page.text
    assert "And 2 more: more rejections (2)" in page.text
    assert len(page.tables["Faults"]) == 6
    assert page.tables["The 5 sites most in need, of 6"][0][0] == "S5"


def test_a_fault_of_every_gate_is_one_and_never_begins_after_its_alert(tmp_path):
    logs = [
        rejecting(gate(21, device=f"G{n}", seed=n), 0.3, day(16, 9), day(17) if n else None, n)
        for n in range(5)
    ]
    page, _ = reported(tmp_path, *logs, **WEEK)
    assert [(row[0], row[2].split()[0]) for row in page.tables["Faults"]] == [
        ("G0", "Open"),
        ("G1, G2 and 2 others", "Recovered"),
    ]
    assert "1 other fault ended during the period, at G1, G2 and 2 others: more rej" in page.text
    for _, what, state, _ in page.tables["Faults"]:
        since, raised = (re.search(r"(\d+) Mar.*?, (\d+:\d+)", text) for text in (what, state))
        assert since.groups() <= raised.groups()


def test_a_rate_is_quoted_with_its_own_denominator(tmp_path):
    judged, blind = gate(3).assign(caveats=None), gate(3, device="B", per_hour=200)
    blind = blind.assign(decision="match", caveats="successes-only")
    page, _ = reported(tmp_path, judged, blind)
    rejected = (judged.decision == "non-match").sum()
    assert f"handled {len(judged) + len(blind):,} biometric transactions" in page.text
    assert f"Of those {len(judged):,}, {rejected} were rejected" in page.text
    assert page.row("Rates", "Rejected")[1] == f"{rejected} of {len(judged):,}"


@pytest.mark.parametrize("period", ["7d", None])
def test_a_row_in_the_future_sets_no_period_and_is_counted(tmp_path, period):
    log = gate(14)
    stray = log[:1].assign(transaction="x", started=datetime.now(UTC) + timedelta(days=30))
    page, _ = reported(tmp_path, log, stray, period=period)
    assert re.search(r"to 15 Mar 2026, 17:\d\d", page.text)
    assert "dated in the future: 1" in page.text


def test_calendar_months(tmp_path, monkeypatch):
    gate(range(20, 40), per_hour=5).to_csv(log := tmp_path / "log.csv", index=False)
    refused = run("report", log, "-o", tmp_path / "r.html", "--period", "1M")
    assert (refused.exit_code, "ambiguous" in refused.stderr) == (2, True)
    march = html_report(tmp_path, log, "--period", "2026-03")
    assert "1 Mar 2026 to 31 Mar 2026" in march.text
    assert "no records before 22 Mar" in march.text
    monkeypatch.setattr("biotrial.analysis.monitoring.sitetime.now", lambda: 1_776 * 10**12)
    last = html_report(tmp_path, log, "--period", "last-month")  # on 12 April
    assert "--period 2026-03" in last.text
    assert last.source == march.source
    so_far = html_report(tmp_path, log, "--period", "2026-04")
    (stated,) = re.findall("-o FILE (.*?) SOURCE is", so_far.text)
    monkeypatch.undo()
    assert "1 Apr 2026, 00:00 to 12 Apr" in html_report(tmp_path, log, *shlex.split(stated)).text


@pytest.mark.parametrize(
    ("spoil", "cause", "hours"),
    [
        (lambda log: without(log, day(16, 10), day(16, 13)), "silence", 3),
        (lambda log: without(log, day(16, 16), day(17, 9)), "silence", 3),
        (lambda log: without(log, day(19, 12)), "silence", 16),
        (lambda log: without(log, day(12), day(15, 12)), "silence", 14),
        (lambda log: on_pin(log, day(16, 16), day(17, 12)), "fallback", 6),
        (lambda log: rejecting(log, 1, day(16, 10), day(16, 12)), "rejections", 2),
    ],
)
def test_an_outage_counts_the_hours_of_use_that_it_took(tmp_path, spoil, cause, hours):
    _, service = reported(tmp_path, spoil(gate(21)), **WEEK)
    (outage,), found = service.outages, service.devices["A"].availability
    assert (outage.cause, outage.hours) == (cause, pytest.approx(hours, abs=0.1))
    assert found.due_hours == pytest.approx(70)
    assert found.share.value == pytest.approx(1 - hours / 70, abs=0.002)


def test_hours_still_to_come_are_not_counted(tmp_path):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    log = gate(10, per_hour=30, first=today - timedelta(days=10))
    _, service = reported(tmp_path, log, at=today + timedelta(days=5), period="7d")
    assert 20 <= service.overall.availability.due_hours <= 30


def test_one_person_who_keeps_failing_is_no_outage(tmp_path):
    log = rejecting(gate(21), 1, day(16, 10), day(16, 11))
    log.loc[between(log, day(16, 10), day(16, 11)), "claimed"] = "P1"
    assert reported(tmp_path, log, **WEEK)[1].outages == []


def test_a_gate_that_died_before_the_four_weeks_of_history_is_never_available(tmp_path):
    logs = gate(14, per_hour=20), gate(60, device="B", per_hour=20)
    _, service = reported(tmp_path, *logs, at=day(60), period="7d")
    assert service.devices["A"].availability.share.value == 0
    assert service.overall.availability.share.value == pytest.approx(0.5)


def test_a_quiet_or_new_device_is_never_100_percent_available(tmp_path):
    logs = gate(21, per_hour=3), gate(range(17, 21), device="B")
    plan = "[service_limits]\navailability = 0.9"
    page, service = reported(tmp_path, *logs, plan=plan, **WEEK)
    assert "Availability not measurable" in page.text
    assert "100%" not in page.text.partition("Summary")[2].partition("Against the period")[0]
    assert {own.verdicts["availability"].verdict for own in service.devices.values()} == {
        "not shown"
    }
    page, service = reported(tmp_path, without(logs[0], day(17)), plan=plan, **WEEK)
    assert page.row("Verdicts of each device", "A")[0].startswith("Not met at most 4")


def test_a_choice_of_records_makes_no_outage(tmp_path):
    log = gate(21)
    log["shift"] = between(log, day(16), day(18)).map({True: "b", False: "a"})
    _, service = reported(tmp_path, log, where={"shift": "a"}, **WEEK)
    assert (service.outages, service.overall.availability.share.measurable) == ([], False)


SITES = """
[sites.tokyo]
timezone = "Asia/Tokyo"
holidays = "JP"
[sites.leeds]
closed = [2026-03-17]
[devices.T]
site = "tokyo"
[devices.L1]
site = "leeds"
[devices.L2]
site = "leeds"
[service_limits]
availability = 0.97
rejection_rate = 0.06
p95_time = 6
"""


def branches():
    # 20 March is a holiday in Japan.
    tokyo = gate([n for n in range(22) if n != 18], device="T", zone="Asia/Tokyo")
    days = [n for n in range(22) if n != 15]
    return tokyo, rejecting(gate(days, device="L1"), 0.1, day(0)), gate(days, device="L2", seed=1)


def test_sites_have_their_own_calendars_and_their_worst_devices_verdict(tmp_path):
    page, service = reported(tmp_path, *branches(), plan=SITES, **WEEK)
    assert service.outages == []
    assert service.sites["leeds"].availability.due_hours == 2 * 60
    assert page.tables["Verdicts of each site"] == [
        ["leeds", "Met", "Not met 1 of 2 devices", "Met"],
        ["tokyo", "Met", "Met", "Met"],
    ]
    assert "Rejected, at most 6%: not met at L1." in page.text


@pytest.mark.parametrize(("failures", "expected"), [(2.5, "Inconclusive"), (3.5, "Met")])
def test_a_limit_is_met_by_the_periods_own_count_if_that_is_large_enough(
    tmp_path, failures, expected
):
    log = gate(2, per_hour=20).assign(decision="match")
    log.loc[log.index[0], "decision"] = "non-match"
    limits = f"[service_limits]\nrejection_rate = {failures / len(log)}"
    page, service = reported(tmp_path, log, plan=limits)
    assert service.overall.verdicts["rejection_rate"].estimate.errors == 1
    assert page.row("Verdicts of each device", "A")[0].startswith(expected)


def test_one_site_by_its_own_clock_with_what_was_done(tmp_path, monkeypatch):
    (plan := tmp_path / "plan.toml").write_text(f'timezone = "UTC"\n{SITES}')
    run("init", trial := tmp_path / "site.db", "--plan", plan)
    tokyo, *leeds = branches()
    stored(trial, without(tokyo, day(16, 1), day(16, 5)), *leeds)
    monkeypatch.setattr("biotrial.api.acting.now", lambda: int(day(15).timestamp() * 1e6))
    window = {"since": "2026-03-18T10:00", "until": "4h", "maintenance": True}
    api.take_out_of_service(trial, device="T", why="SECRET", who="NAMED", **window)
    api.take_out_of_service(trial, device="L1", why="Other site", **window)
    asked = (trial, "--site", "TOKYO", "--at", "2026-03-23", "--period", "7d")
    page = html_report(tmp_path, *asked)
    assert page.row("Availability of each device", "T") == ["56.0 h", "0", "0 h", "100%"]
    assert page.tables["What was done"] == [["18 Mar 2026, 10:00 to 14:00", "T", "Maintenance"]]
    assert not re.search(r"SECRET|NAMED|\bL[12]\b|leeds", page.text)
    assert "--site TOKYO" in page.text
    done = run("report", *asked, "-o", tmp_path / "r.xlsx", "--identifiers", "--json")
    assert json.loads(done.stdout)["service"]["overall"]["availability"]["due_hours"] == 56
    assert "SECRET" in words_of(tmp_path / "r.xlsx")
    assert "leeds" in run("report", trial, "--site", "york", "-o", tmp_path / "x.pdf").stderr


def test_a_limit_that_was_loosened_afterwards_is_on_the_first_page(tmp_path):
    (plan := tmp_path / "plan.toml").write_text("[service_limits]\nrejection_rate = 0.02")
    run("init", trial := tmp_path / "site.db", "--plan", plan)
    stored(trial, gate(1))
    plan.write_text("[service_limits]\nrejection_rate = 0.6")
    assert run("plan", trial, "--amend", plan, "--why", "Too strict").exit_code == 0
    before, _, after = html_report(tmp_path, trial).text.partition("Service limits. All are met.")
    assert ("went from 2% to 60%" in before, bool(after)) == (True, True)


def test_many_devices_are_cut_short_and_the_report_says_so(tmp_path):
    logs = [gate(2, device=f"G{n}", per_hour=3, seed=n) for n in range(30)]
    logs = [rejecting(log, 0.3 + n / 50, day(0)) for n, log in enumerate(logs)]
    plan = "".join(f'[devices.G{n}]\nsite = "S{n // 3}"\n' for n in range(30))
    page, _ = reported(tmp_path, *logs, plan=plan + "[service_limits]\nrejection_rate = 0.1")
    assert page.tables["Verdicts of each site"][0][0].startswith("10 sites S0, S1")
    worst = page.tables["Devices that missed a limit, the furthest first"]
    assert (len(worst), worst[0][0].split()[1]) == (20, "S9")
    assert len(page.tables["Sites, the most in need first"]) == 10
    assert "Not listed: 10 more that missed a limit" in page.text


def test_a_response_after_the_period_is_shown_unless_it_is_to_a_later_fault(tmp_path, monkeypatch):
    mended = rejecting(rejecting(gate(12, device="B", seed=1), 0.3, day(6), day(7)), 0.3, day(10))
    trial = stored(tmp_path / "site.db", rejecting(gate(12), 0.3, day(4)), mended)
    asked = trial, "--at", "2026-03-09", "--period", "2d"
    before = html_report(tmp_path, *asked)
    set_clock(monkeypatch, day(10, 16))
    api.acknowledge(trial, "B", why="Its second fault")
    api.replace_device(trial, "A", why="New sensor")
    set_clock(monkeypatch, day(12))
    after = html_report(tmp_path, *asked)
    answers = {row[0]: row[3] for row in after.tables["Faults"]}
    assert answers["A"] == "Device replaced 12 Mar 2026, 16:00, recorded after the period"
    assert answers["B"] == "None recorded"
    assert [r[:3] for r in after.tables["Faults"]] == [r[:3] for r in before.tables["Faults"]]
    set_clock(monkeypatch, day(50))
    assert html_report(tmp_path, *asked).source == after.source


@pytest.mark.parametrize("also_out", [True, False])
def test_a_quiet_door_shares_the_outage_of_its_site_if_it_logged_nothing(tmp_path, also_out):
    doors = [gate(21, device=f"D{n}", per_hour=20 if n else 1, seed=n) for n in range(3)]
    doors = [without(d, day(16), day(17)) if n or also_out else d for n, d in enumerate(doors)]
    gates = [without(gate(21, device=f"G{n}", seed=n), day(18, 9), day(18, 11)) for n in range(4)]
    plan = "[devices]\n" + "".join(
        f'{(n := g.device.iloc[0])}.site = "{n[0]}"\n' for g in doors + gates
    )
    page, service = reported(tmp_path, *doors, *gates, plan=plan, **WEEK)
    fault, outage = page.tables["Faults"][0], page.tables["Outages, the longest first"][0]
    assert fault[0] == outage[0] == ("All 3 devices D" if also_out else "D1 and D2 D")
    assert fault[1] == f"No transactions from {outage[2]}"
    assert re.search("The worst of those was at [^:]* in D:", page.text)
    quiet = service.devices["D0"].availability
    assert quiet.lost_hours > 3 if also_out else not quiet.share.measurable
    hours = [float(row[1].split()[0]) for row in page.tables["Availability of each device"]]
    assert sum(hours) == pytest.approx(service.overall.availability.due_hours, abs=0.5)


def test_a_site_with_no_traffic_is_not_counted_among_those_in_use(tmp_path):
    plan = '[devices]\nA.site = "a"\nB.site = "b"'
    page, _ = reported(tmp_path, gate(4), gate(2, device="B"), plan=plan, period="1d")
    assert "1 device at 1 of the 2 sites handled" in page.text
    assert page.row("Sites, the most in need first", "b")[-1] == "0 transactions"


def test_a_limit_that_every_device_misses_is_met_at_none(tmp_path):
    trial = planned(tmp_path / "site.db", "[service_limits]\nrejection_rate = 0.01")
    stored(trial, gate(2), gate(2, device="B", seed=1))  # each rejects 4%
    assert "at most 1%: not met at any device." in html_report(tmp_path, trial).text
