import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from deployments import planned, set_clock
from sites import day, gate, judge, rejecting, stored
from support import ROOT, run

from biotrial import api
from biotrial.analysis.dataset.dataset import prepare
from biotrial.analysis.monitoring.trends import settled_rate
from biotrial.analysis.monitoring.wording import COLUMNS, cell_text
from biotrial.api.monitoring import observe
from biotrial.collector.audit import corrections
from biotrial.collector.audit.diary import note
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.clock import to_instant
from biotrial.schema.plan import parse_plan
from biotrial.schema.store import periods
from biotrial.schema.vocabulary import Caveat

SMALL = """transaction,device,kind,claimed,started,ended,acquisition,reason,decision,outcome
1,A,verify,p,2026-03-02T09:00:00Z,2026-03-02T09:00:04Z,acquired,,match,
2,A,verify,q,2026-03-02T09:10:00Z,2026-03-02T09:10:03Z,failed,wet,,
2,A,verify,q,2026-03-02T09:10:04Z,2026-03-02T09:10:08Z,acquired,,match,
3,A,verify,r,2026-03-02T10:00:00Z,2026-03-02T10:00:05Z,acquired,,non-match,
3,A,verify,r,2026-03-02T10:00:06Z,2026-03-02T10:00:12Z,acquired,,non-match,
4,A,fallback,r,2026-03-02T10:00:20Z,2026-03-02T10:00:32Z,,,,accept
5,B,identify,,2026-03-02T10:30:00Z,2026-03-02T10:30:02Z,acquired,,match,
6,B,enrol,,2026-03-01T10:30:00Z,2026-03-01T10:31:00Z,acquired,,,accept
"""


@pytest.fixture
def small(tmp_path):
    (tmp_path / "log.csv").write_text(SMALL)
    api.import_files(tmp_path / "site.db", tmp_path / "log.csv")
    return tmp_path / "site.db"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Several blocks long."""
    trial = tmp_path_factory.mktemp("site") / "site.db"
    api.simulate_site(trial, api.SiteScenario(devices=2, days=70, per_day=500, end=day(70)))
    return trial


def counts(figure):
    return figure.errors, figure.trials


def test_figures_counted_by_hand(small):
    result = api.monitor(small, api.When(at="2026-03-02T12:00"))
    a = result.devices["A"]
    assert (a.transactions, a.attempts, a.fallbacks) == (3, 5, 1)
    assert counts(a.rejection_rate) == counts(a.first_attempt_success) == (1, 3)
    assert (counts(a.fta), a.fta_reasons) == ((1, 5), {"wet": 1})
    assert counts(a.fallback_rate) == (1, 4)
    assert a.attempts_per_transaction.value == 5 / 3
    assert (a.time.median, a.time.p95) == (8, pytest.approx(11.6))
    assert a.utilisation.value == 36 / 7200
    assert a.peak_utilisation.value == 24 / 3600
    assert a.last_seen == datetime(2026, 3, 2, 10, 0, 20, tzinfo=UTC)
    assert counts(result.site.rejection_rate) == (1, 4)
    assert result.site.utilisation.value == 38 / (3 * 3600)
    assert result.hourly.site.transactions[-3:] == [2, 2, 0]
    assert result.hourly.devices["A"].rejection_rate[-3:] == [0, 1, None]
    assert result.hourly.site.fta[-3:] == [1 / 3, 0, None]
    assert result.heat_map.per_hour[0][9:13] == [2, 2, 0, None]


def test_it_agrees_with_analyze(site):
    result, analysis = api.monitor(site, api.When(at="last", period="80d")), api.analyze(site)
    pairs = [(result.devices[name], analysis.devices[name]) for name in analysis.devices]
    for ours, theirs in [(result.site, analysis), *pairs]:
        assert ours.rejection_rate == theirs.verification.rejection_rate
        assert ours.fta == theirs.verification.fta
        assert ours.fta_reasons == theirs.verification.fta_reasons
        assert ours.throughput == theirs.throughput
        assert ours.time.p95 == theirs.times["verify"].p95
    assert sum(result.daily.site.transactions) == result.site.transactions
    assert result.site.rejection_rate.value == pytest.approx(0.04, abs=0.01)


@pytest.mark.parametrize("at", [day(3, 11), day(40, 9), day(69, 20)])
def test_loading_a_period_gives_what_loading_everything_does(site, at):
    when = api.When(at=at, period="30h")
    assert api.monitor(site, when) == api.operations(api.load(site), when)


def test_old_blocks_are_not_read(site, monkeypatch):
    read, original = [], periods.read_block
    monkeypatch.setattr(
        periods, "read_block", lambda *a, **k: read.append((a[1].table, a[2])) or original(*a, **k)
    )
    api.monitor(site, api.When(at=day(70)))
    assert ("attempts", 4) in read
    assert not {("attempts", 0), ("attempts", 1), ("transactions", 0)} & set(read)


def test_late_records_late_attempts_and_amended_times_are_found(tmp_path):
    log = gate(60, per_hour=60)
    trial = stored(tmp_path / "site.db", log.assign(attempt=1, decision="non-match"))
    retry = log[:1].assign(attempt=2, decision="match", started=day(0, 8.5))
    stored(trial, retry, gate(1, device="B", seed=3).assign(attempt=1))
    with write_trial(trial) as database:
        moved = corrections.find_transaction(database, log.transaction[33_000], "A")
        corrections.amend(database, [moved], {"started": "2026-03-02T07:00:00Z"}, why="clock")
    when = api.When(at=day(1), period="1d")
    result = api.monitor(trial, when)
    assert result == api.operations(api.load(trial), when)
    count = int((log.started < day(1)).sum()) + 1
    assert counts(result.devices["A"].rejection_rate) == (count - 1, count)
    assert result.devices["B"].transactions > 900


def test_searches_keep_their_truth_when_the_enrolments_are_old(tmp_path):
    log = gate([60]).rename(columns={"claimed": "subject"}).assign(kind="identify")
    enrolled = log.drop_duplicates("subject").assign(kind="enrol", decision=None, outcome="accept")
    enrolled["transaction"] += "e"
    enrolled["started"] = [day(0)] * (len(enrolled) - 1) + [day(59)]
    trial = stored(tmp_path / "site.db", enrolled, log)
    assert api.monitor(trial, api.When(at=day(61))).site.rejection_rate.trials == len(log)


@pytest.mark.parametrize(("date", "hours"), [("2026-03-30", 23), ("2026-10-26", 25)])
def test_a_day_on_which_the_clocks_change(date, hours):
    times = pd.date_range("2026-03-01", "2026-11-01", freq="30min", tz="UTC")
    log = pd.DataFrame({"started": times, "decision": "match"})
    result = judge(log, at=date, period="1d", timezone="Europe/London")
    assert result.hourly.site.transactions == [2] * hours
    assert result.daily.site.transactions == [2 * hours]
    assert result.previous.site.transactions == 48
    assert np.array_equal(result.heat_map.per_hour, np.full((7, 24), 2))


def test_hours_are_the_sites_where_its_offset_is_not_whole():
    result = judge(gate(1, zone="Asia/Kolkata"), timezone="Asia/Kolkata")
    hourly = zip(result.hourly.starts, result.hourly.site.transactions, strict=True)
    assert [f"{s:%H:%M}" for s, count in hourly if count] == [f"{h:02}:00" for h in range(8, 18)]


def test_a_log_of_successes_gives_volume_and_no_rates(tmp_path):
    trial, log = tmp_path / "site.db", ROOT / "tests" / "data" / "1_attlog.dat"
    api.import_files(trial, log, read=api.ReadOptions(timezone="UTC"))
    result = api.monitor(trial, api.When(at="last", period="60d"))
    assert result.site.transactions + result.site.fallbacks == 200  # 3 more follow a clock reset
    for figure in (result.site.rejection_rate, result.site.fta, result.site.first_attempt_success):
        assert "successes only" in figure.reason
    assert set(result.daily.site.rejection_rate) == set(result.daily.site.fta) == {None}
    assert "0%" not in run("monitor", trial, "--at", "last").stdout


def test_an_alert_names_the_diary_entry_before_it(tmp_path):
    trial = stored(tmp_path / "site.db", rejecting(gate(5), 0.3, day(4, 12)))
    with write_trial(trial) as database:
        for hour, device, text in ((11, "A", "new firmware"), (11.9, "B", "B's"), (20, None, "x")):
            note(database, text, happened=to_instant(day(4, hour)), device=device)
    result = api.monitor(trial, api.When(at=day(4, 17)), device="A")
    assert result.alerts[0].event.text == "new firmware"
    assert [event.text for event in result.diary] == ["new firmware"]


def test_the_terminal_fits_80_columns_and_shows_names_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name = "[red]x\x1b[2J"
    trial = stored(tmp_path / "site.db", rejecting(gate(3, device=name), 0.3, day(2)))
    done = run("monitor", trial, "--at", "last")
    assert done.exit_code == 3
    assert "[red]x\\x1b[2J: Rejections rose" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_an_old_log_and_an_empty_trial_say_why_there_is_nothing(small, tmp_path):
    result = api.monitor(small, api.When(at=day(0) + timedelta(days=300)))
    assert "2026-03-02 10:30" in result.notes[0]
    assert run("init", tmp_path / "new.db").exit_code == 0
    done = run("monitor", tmp_path / "new.db", "--once", "--json")
    empty = json.loads(done.stdout)
    assert (done.exit_code, empty["alerts"], empty["site"]["fta"]["value"]) == (0, [], None)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--at", "3/4/2026"], 2, "not a time"),
        (["--at", "9999-01-01"], 2, "years"),
        (["--period", "3 fortnights"], 2, "length of time"),
        (["--period", "0h"], 2, "not before"),
        (["--period", "999999w"], 2, "years"),
        (["--since", "2026-01-01", "--period", "1d"], 2, "not both"),
        (["--timezone", "Mars"], 2, "time zone"),
        (["--device", "C"], 1, "'A', 'B'"),
        (["--site", "Mars"], 1, "Mars"),
        (["--webhook", "hooks"], 2, "http"),
    ],
)
def test_bad_options(small, options, status, words):
    done = run("monitor", small, "--once", *options)
    assert (done.exit_code, words in done.stderr) == (status, True)


def assorted(seed):
    """Devices whose logs differ in what they can tell, with few transactions each."""
    random, logs = np.random.default_rng(seed), []
    for n in range(12):
        log = gate(1, device=f"d{n}", per_hour=random.choice([0.5, 3]), seed=seed * 99 + n)
        log = log.assign(attempt=1, outcome=None, site=f"s{n % 3}")
        log["claimed"] = random.choice(["p", "q", "r", None][n % 2 * 3 :], len(log))
        log.loc[random.random(len(log)) < 0.3, "decision"] = "non-match"
        log.loc[random.random(len(log)) < 0.1, ["acquisition", "decision"]] = ["failed", None]
        again = log[log.decision != "match"][::2].assign(attempt=2, acquisition="acquired")
        again = again.assign(decision="match", started=again.started + timedelta(seconds=20))
        log = pd.concat([log, again])
        if n % 4 == 3:  # outcomes alone, in all of the log or in a part
            rows = log.transaction.isin(log.transaction[:: 1 + n % 3])
            log.loc[rows, ["acquisition", "decision", "outcome"]] = [None, None, "accept"]
        logs.append(log)
    dataset = api.load(pd.concat(logs, ignore_index=True))
    marks = [0, Caveat.JOINED, Caveat.SUCCESSES_ONLY, Caveat.NO_ACQUISITIONS, Caveat.UNFINISHED]
    transactions = dataset.transactions
    caveats = random.choice(marks, 12)[transactions.device] * (
        random.random(len(transactions)) < 0.8
    )
    marked = replace(transactions, caveats=caveats.astype(np.int16))
    return prepare(replace(dataset.records, transactions=marked))


@pytest.mark.parametrize("seed", range(3))
def test_devices_measured_together_have_the_figures_that_analyze_gives_each(seed):
    dataset = assorted(seed)
    result, analysis = api.operations(dataset), api.analyze(dataset)
    for name, theirs in analysis.devices.items():
        ours = result.devices[name]
        for figure in ("rejection_rate", "causes", "fta", "fta_reasons"):
            assert getattr(ours, figure) == getattr(theirs.verification, figure)
        assert ours.throughput == theirs.throughput
    for name, site in result.sites.items():
        own = [device for device in result.devices.values() if device.site == name]
        assert site.attempts == sum(device.attempts for device in own)


def test_one_unfinished_transaction_blanks_nothing_but_many_do():
    dataset = api.load(gate(1, per_hour=1700))
    rejected = dataset.attempts.decision == 0

    def with_unfinished(count):
        caveats = dataset.transactions.caveats.copy()
        caveats[np.flatnonzero(rejected)[:count]] = Caveat.UNFINISHED
        records = replace(
            dataset.records, transactions=replace(dataset.transactions, caveats=caveats)
        )
        return api.operations(prepare(records, parse_plan("[policy]\nmax_attempts = 3")))

    one, many = with_unfinished(1), with_unfinished(300)
    rate = (rejected.sum() - 1) / (len(rejected) - 1)
    assert one.daily.site.undetermined == [1]
    assert one.daily.site.rejection_rate == [settled_rate(one.site.rejection_rate)] == [rate]
    assert cell_text(COLUMNS["rejection_rate"], one.site) == f"{rate:.1%}"
    assert many.daily.site.rejection_rate == [settled_rate(many.site.rejection_rate)] == [None]
    assert "–" in cell_text(COLUMNS["rejection_rate"], many.site)


def test_a_period_that_ends_later_than_now_misses_no_traffic(tmp_path, monkeypatch):
    log = gate(9, per_hour=30)
    trial = stored(tmp_path / "site.db", log[log.started < day(8, 12)])
    set_clock(monkeypatch, day(8, 12))
    assert api.monitor(trial, api.When(at=day(10))).alerts == []
    assert "min ago" in run("monitor", trial, "--at", "2026-03-12").stdout.replace(" s ", " min ")
    set_clock(monkeypatch, day(10))
    assert api.monitor(trial).alerts[0].measure == "silence"


def test_attempts_with_no_time_or_a_future_one_are_counted(tmp_path, monkeypatch):
    log = gate(1, per_hour=5)
    log.loc[:2, "started"], log.loc[3:4, "started"] = pd.NaT, day(400)
    set_clock(monkeypatch, day(1))
    trial = stored(tmp_path / "site.db", log)
    for result in (api.monitor(trial), api.operations(api.load(trial))):
        assert (result.unclocked_attempts, result.future_attempts) == (3, 2)
        assert result.site.transactions == len(log) - 5
        said = "3 attempts with no time or a reset clock. Attempts dated in the future: 2."
        assert said in " ".join(result.notes)


def test_a_device_reads_the_same_alone_as_in_the_table(small):
    when = api.When(at="2026-03-02T12:00")
    alone = api.monitor(small, when, device="B").devices["B"]
    assert alone == api.monitor(small, when).devices["B"]
    assert counts(alone.fallback_rate) == (0, 1)


def test_the_site_that_is_shown_sets_the_zone_of_the_page_and_of_no_alert(tmp_path):
    logs = [gate(9, device=name, per_hour=30) for name in ("door-1", "unplaced")]
    trial = stored(planned(tmp_path / "site.db"), *(rejecting(g, 0.4, day(8)) for g in logs))
    assert api.monitor(trial, api.When(at=day(9)), device="door-1").timezone == "Asia/Dubai"
    with read_trial(trial) as database:
        alerts = [
            observe(database, api.When(at=day(9)), None, site)[1].alerts(to_instant(day(9)))
            for site in (None, "dubai")
        ]
    assert [a.message for a in alerts[0]] == [a.message for a in alerts[1]] != []
