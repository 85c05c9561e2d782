"""Polling mock terminals and servers, as a user does."""

import json
import random
import sqlite3
import ssl
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from datetime import datetime

import pytest
from support import run, spawn
from terminals import FAULTS, PASSWORD, USER, Server, Terminal

from biotrial import api
from biotrial.analysis.monitoring.service import service_of
from biotrial.api.monitoring import survey
from biotrial.collector.polling import biostar_api, isapi

NOW, DAY = time.time(), 86_400
LOG = """SELECT device, "transaction", l.kind, l.started, l.decision, l.outcome, claimed,
    candidates, factors, caveats FROM attempt_log l JOIN transactions t ON t.key = "transaction"
    AND t.device_id = (SELECT id FROM devices WHERE name = device) ORDER BY 1, 2"""


@pytest.fixture
def trial(tmp_path, monkeypatch):
    monkeypatch.setenv("BIOTRIAL_DEVICE_USER", USER)
    monkeypatch.setenv("BIOTRIAL_DEVICE_PASSWORD", PASSWORD)
    return tmp_path / "trial.db"


@pytest.fixture
def mock():
    made = []
    yield lambda kind, **options: made.append(kind(**options)) or made[-1]
    for each in made:
        each.close()


def rows(trial, query=LOG):
    with closing(sqlite3.connect(trial)) as connection:
        return connection.execute(query).fetchall()


def source(device, /, **options):
    return api.PollSource(device.url, device.format, **options)


def once(trial, device, /, **options):
    return api.poll(trial, source(device, **options), once=True)[0]


def imported(trial, device, *options):
    (file := trial.with_suffix(".json")).write_text(json.dumps(device.export()))
    result = run("import", trial, file, *options)
    assert result.exit_code == 0, result.output
    return rows(trial)


def wait_for(condition):
    until = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < until
        time.sleep(0.03)


@contextmanager
def running(trial, *sources, **options):
    stop, states = threading.Event(), {}
    options |= {"interval": 0.03, "stop": stop, "report": lambda s: states.update({s.name: s})}
    thread = threading.Thread(target=api.poll, args=(trial, *sources), kwargs=options)
    thread.start()
    try:
        yield states
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("kind", [Terminal, Server])
@pytest.mark.parametrize("step", [7, 1000])
@pytest.mark.parametrize("unknown", [1, 9])
def test_any_paging_means_what_the_exported_file_does(trial, mock, kind, step, unknown):
    device = mock(kind, page=10)
    codes = (75, 76, 1, 21, 999) if kind is Terminal else (4867, 5125, 4102, 20480, 60000)
    for n in range(70):
        at = NOW - 9 * DAY + n * 600
        at -= 11 * 365 * DAY * (20 <= n < 30) + (NOW - 946_700_000 - 9 * DAY) * (45 <= n < 48)
        arrival = {"arrived": NOW - 99 + n // 3} if kind is Server else {}
        device.log(codes[4 if n < unknown else n % 4], f"P{n % 5}", at, **arrival)
        if n % step == 0:
            assert not once(trial, device, device="gate", site="hq").problem
    assert sum(once(trial, device, device="gate", site="hq").set_aside.values()) == unknown
    polled, options = rows(trial), ("--set", "device=gate", "--set", "site=hq")
    assert polled == imported(trial.with_name("file.db"), device, *options)
    assert {bool(row[-1] & 512) for row in polled} == {unknown == 9}
    assert {bool(row[-1] & 4) for row in polled} == {True, False}
    assert not rows(trial, "SELECT * FROM sources")
    assert imported(trial, device, *options) == polled


def passes(device, numbers, step=60):
    for n in numbers:
        device.log(75 if isinstance(device, Terminal) else 4867, f"P{n % 5}", NOW - DAY + n * step)
    return device


@pytest.mark.parametrize("kind", [Terminal, Server])
def test_an_export_of_polled_events_under_another_name_is_refused(trial, mock, kind):
    device = passes(mock(kind), range(6))
    once(trial, device, device="gate")
    (file := trial.with_suffix(".json")).write_text(json.dumps(passes(device, [6]).export()))
    refused = run("import", trial, file)
    assert refused.exit_code == 1
    assert "6 events that were already polled" in refused.output
    assert "--set device=gate" in refused.output
    assert len(rows(trial)) == 6
    assert len(imported(trial, device, "--set", "device=gate")) == 7


@pytest.mark.parametrize("kind", [Terminal, Server])
def test_polling_leaves_out_what_an_export_brought_under_another_name(trial, mock, kind):
    imported(trial, device := passes(mock(kind), range(6)))
    state = once(trial, passes(device, [6, 7]), device="gate")
    assert state.set_aside == {"already imported from a file": 6}
    assert [row[0] == "gate" for row in rows(trial)].count(True) == 2
    assert len(rows(trial)) == 8


def test_the_screen_export_of_polled_events_is_refused(trial, mock):
    once(trial, passes(mock(Server), range(4)))
    reader = rows(trial)[0][0]
    lines = [
        f"{time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime(NOW - DAY + n * 60))},{reader},"
        f"P{n}(A Name),1:N authentication succeeded (Face)\n"
        for n in range(4)
    ]
    (file := trial.with_suffix(".csv")).write_text("".join(["Date,Device ID,User,Event\n", *lines]))
    assert "4 events that" in run("import", trial, file, "--timezone", "UTC").output
    assert run("import", trial, file, "--timezone", "UTC", "--as-new").exit_code == 0
    assert len(rows(trial)) == 8


def test_another_terminal_may_see_the_same_users_at_the_same_times(trial, mock):
    once(trial, passes(mock(Terminal), range(1, 7)), device="gate")
    assert len(imported(trial, passes(mock(Terminal), range(6)))) == 12


@pytest.mark.parametrize("seed", [1, 2])
def test_nothing_is_missed_or_doubled_through_faults_and_restarts(trial, mock, seed, monkeypatch):
    monkeypatch.setattr(isapi, "WINDOW", 25)
    monkeypatch.setattr(biostar_api, "PAGE", 5)
    chance, faults = random.Random(seed), random.Random(seed)
    terminal, server = mock(Terminal, page=10, last_serial=70, session=9), mock(Server)
    sources, expected = [source(terminal, device="gate"), source(server)], []

    def happen(at=None):
        user = f"P{len(expected)}"
        terminal.log(21, at=at)
        expected.append(("gate", terminal.log(75, user, at)["time"], user))
        late, reader = NOW - chance.randrange(9 * DAY), chance.choice("12")
        expected.append((reader, server.log(4867, user, late, at, reader)["datetime"], user))

    for n in range(40):
        happen(NOW - 5 * DAY + n * 3000)
    for each in (terminal, server):
        each.fault = lambda: faults.choice(FAULTS) if faults.random() < 0.06 else None
    for _ in range(5):
        with running(trial, *sources, timeout=0.2):
            for _ in range(6):
                terminal.skew -= 3600 * (chance.random() < 0.1)
                happen()
                time.sleep(0.03)
        happen()
    terminal.fault = server.fault = lambda: None
    assert [each.problem for each in api.poll(trial, *sources, once=True)] == [None, None]
    found = rows(trial, "SELECT device, started, candidates FROM attempt_log")
    ours, theirs = (
        sorted((d, datetime.fromisoformat(t), u) for d, t, u in side) for side in (found, expected)
    )
    assert ours == theirs
    assert terminal.bad_logins == server.bad_logins == 0
    paths = {path for _, path in terminal.requests + server.requests}
    assert len(paths) == 4  # the clock, the login and two searches


def test_an_event_just_after_an_interrupted_walk_is_read(trial, mock, monkeypatch):
    monkeypatch.setattr(isapi, "WINDOW", 5)
    terminal, window = passes(mock(Terminal), range(8)), isapi.IsapiClient._window

    async def failing_at_the_last(self, start, end, *, split):
        if start and end == isapi.LAST_SECOND:
            raise api.BiotrialError("the line is down")
        return await window(self, start, end, split=split)

    with monkeypatch.context() as patch:
        patch.setattr(isapi.IsapiClient, "_window", failing_at_the_last)
        assert once(trial, terminal).problem
    terminal.log()
    assert once(trial, terminal).added == 1


def test_a_full_log_that_shifts_during_a_walk(trial, mock):
    terminal = mock(Terminal, page=10, capacity=50)
    for n in range(50):
        terminal.log(at=NOW - DAY + n)
    terminal.fault = lambda: len(terminal.requests) == 6 and terminal.log() and None
    once(trial, terminal)
    keys = {row[1] for row in rows(trial)}
    assert keys >= {f"{event['time']} #{event['serialNo']}" for event in terminal.events}
    terminal.log(), terminal.log(at=NOW - 9 * DAY)
    assert once(trial, terminal).added == 2


def test_a_servers_counter_restarts(trial, mock):
    server = mock(Server)
    for day in (2, 1):
        server.indexes.clear()
        server.log(at=NOW - day * DAY)
        assert once(trial, server).added == 1
    assert rows(trial) == imported(trial.with_name("file.db"), server)


@pytest.mark.parametrize("kind", [Terminal, Server])
def test_a_wrong_password_is_tried_once(trial, mock, kind):
    device = mock(kind)
    device.log()
    device.password = "changed"
    for _ in range(3):
        result = run("poll", trial, device.url, "--format", device.format, "--once")
        assert (result.exit_code, device.bad_logins) == (1, 1)
        assert "--retry-login" in result.stderr
        assert PASSWORD not in result.output
    api.poll(trial, source(device), once=True, retry_login=True)
    assert device.bad_logins == 2
    assert once(trial, device, password="changed").added == 1
    assert not any(w.encode() in trial.read_bytes() for w in (PASSWORD, "changed", "A Name"))


def test_a_hanging_source_holds_up_no_other_and_overload_passes(trial, mock):
    dead, live = mock(Terminal), mock(Terminal)
    dead.fault, live.fault = lambda: "hang", lambda: len(live.requests) == 3 and "overload"
    live.log()
    with running(trial, source(dead, device="a"), source(live, device="b"), timeout=60) as states:
        wait_for(lambda: "b" in states)
        live.log()
        wait_for(lambda: states["b"].added == 2)
    assert rows(trial, "SELECT device, reach FROM heartbeats") == [("b", "reachable")]


def test_certificates_are_verified(trial, mock, tmp_path):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for rest in (
        "-subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=bs -keyout key -out pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(f"{new} {rest}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pem", tmp_path / "key")
    server = mock(Server, tls=tls)
    server.log()
    assert "certificate" in once(trial, server).problem
    assert not server.requests
    assert once(trial, server, ca_file=tmp_path / "ca.pem").added == 1


@pytest.mark.parametrize(("clock", "hour"), [("wall", "10"), ("offset", "11")])
def test_a_winter_offset_in_summer_is_a_question(trial, mock, clock, hour):
    terminal = mock(Terminal, hours=1)
    terminal.log(at=datetime.fromisoformat("2025-07-01T12:00:00+01:00").timestamp())
    assert "+0200" in once(trial, terminal, timezone="Europe/Berlin").problem
    assert once(trial, terminal, timezone="Europe/Berlin", clock=clock).added == 1
    assert rows(trial)[0][3].startswith(f"2025-07-01T{hour}:00")


def test_the_erased_stay_out_and_a_code_can_be_mapped_later(trial, mock):
    terminal = mock(Terminal)
    terminal.log(user="P1"), terminal.log(user="P2"), terminal.log(999)
    terminal.log().pop("serialNo")
    assert once(trial, terminal).set_aside == {"unknown code 5/999": 1, "damaged": 1}
    assert run("erase", trial, "--subject", "P1", "--yes").exit_code == 0
    terminal.log(user="P1")
    assert once(trial, terminal, codes={"999": "non-match"}).set_aside == {"damaged": 1}
    assert [(row[7], row[-1] & 512) for row in rows(trial)] == [("P2", 0), (None, 0)]


def test_what_the_trial_holds_otherwise_stands(trial, mock):
    terminal = mock(Terminal)
    terminal.log()
    imported(trial, terminal)
    terminal.log()
    state = once(trial, terminal, site="hq")
    assert (state.added, len(rows(trial)), sum(state.set_aside.values())) == (1, 2, 1)


def test_a_kill_and_then_a_clean_stop(trial, mock):
    terminal, file = mock(Terminal), trial.with_name("sources.toml")
    file.write_text(f'[defaults]\nformat="hikvision"\n[sources.gate]\nurl="{terminal.url}"')
    run("init", trial)
    for count, end in enumerate(("kill", "terminate"), 1):
        terminal.log()
        with spawn("poll", trial, file, "--interval", 0.1, stdout=subprocess.PIPE) as process:
            try:
                wait_for(lambda count=count: len(rows(trial)) == count)
            finally:
                getattr(process, end)()
            output = process.stdout.read()
    assert (process.returncode, output) == (0, "gate: 1 attempt added.\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "[sources.NAME]"),
        (f"[sources.a]\npassword = {PASSWORD}", "line 2"),
        ('[sources.a]\nulr = "x"', "'ulr' is not one of"),
        (f'[sources.a]\nformat="suprema"\nurl="http://u:{PASSWORD}@127.0.0.1"', "hold a login"),
        ('[sources.a]\nformat="zkteco"\nurl="http://127.0.0.1"', "hikvision or suprema"),
    ],
)
def test_a_bad_file_of_sources(trial, text, cause):
    (file := trial.with_name("sources.toml")).write_text(text)
    result = run("poll", trial, file, "--once")
    assert (result.exit_code, trial.exists()) == (2, False)
    assert cause in result.stderr
    assert PASSWORD not in result.output


def test_monitoring_tells_idle_from_unreachable(trial, mock):
    dead, idle = mock(Terminal), mock(Terminal)
    dead.fault = lambda: "drop"
    sources = source(dead, device="a", site="hq"), source(idle, device="b")
    for _ in range(2):
        api.poll(trial, *sources, once=True)
    assert len(rows(trial, "SELECT * FROM heartbeats")) == 2
    assert not api.monitor(trial).alerts
    with closing(sqlite3.connect(trial)) as connection, connection:
        connection.execute("UPDATE heartbeats SET since = since - 600000000")
    run("init", hub := trial.with_name("hub.db"))
    assert run("merge", hub, trial).exit_code == 0
    found = api.monitor(hub)
    assert [(a.device, a.measure, a.site) for a in found.alerts] == [("a", "unreachable", "hq")]
    assert found.reach == {"a": "unreachable", "b": "reachable"}
    assert "Reachable, but idle: b." in found.notes
    assert "Unreachable since" in run("monitor", hub, "--once").stdout
    dead.fault = lambda: None
    api.poll(trial, *sources, once=True)
    assert [alert.ending for alert in api.monitor(trial).past_alerts] == ["recovered"]


def test_an_unreachable_night_is_an_outage(trial, mock):
    terminal, midnight = mock(Terminal), int(NOW // DAY - 3) * DAY
    for day in range(-2, 2):
        terminal.log(at=midnight + day * DAY + 12 * 3600)
    once(trial, terminal, device="a")
    with closing(sqlite3.connect(trial)) as connection, connection:
        connection.execute(
            "INSERT INTO heartbeats (device, since, until, reach) "
            "VALUES ('a', ?, ?, 'unreachable')",
            (midnight * 10**6, (midnight + 7200) * 10**6),
        )

    done, judged = survey(dataset := api.load(trial), api.When(), trials=[trial])
    outages = service_of(judged, done, dataset, filtered=False).outages
    assert [(each.cause, each.hours) for each in outages] == [("unreachable", 2)]


def test_naming_a_reader_later_doubles_nothing(trial, mock):
    server, names = mock(Server), {"devices": {"1": "lobby"}}
    for age in (900, 600, 300):
        server.log(4867, "P1", NOW - age, NOW - age, "1")
    once(trial, server)
    server.log(4867, "P2", NOW - 9, NOW - 9, "1")
    assert once(trial, server, **names).added == 1
    assert once(trial, server, **names, codes={"60000": "non-match"}).added == 0
    assert [row[0] for row in rows(trial)] == ["1", "1", "1", "lobby"]


def test_a_report_runs_up_to_the_last_contact(trial, mock):
    (terminal := mock(Terminal)).log(at=NOW - DAY)
    once(trial, terminal, device="a")
    done, _ = survey(api.load(trial), api.When(period="7d"), trials=[trial])
    assert done.end.timestamp() >= NOW
