"""The systemd units, which are checked and never installed, and a clean stop on SIGTERM."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count
from string import Template

import httpx
import pytest
from keeping import bytes_of, ok, trial_of
from serving import Server, query
from support import ROOT, run, spawn
from terminals import Terminal

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs systemd and SIGTERM")
UNITS, PROGRAM = ROOT / "systemd", "/opt/biotrial/bin/biotrial"
OLD = {"transaction": "old", "subject": "ZQ17", "ended": "2020-01-01T00:00:00Z", "score": 1}


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("there is no systemd-analyze on PATH")
    shutil.copytree(UNITS, tmp_path, dirs_exist_ok=True)
    units = [*tmp_path.glob("*.service"), *tmp_path.glob("*.timer")]
    for unit in units:  # the program must exist
        unit.write_text(unit.read_text().replace(PROGRAM, sys.executable))

    def faults():
        """It only warns of a setting that it does not know."""
        done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [line for line in done.stderr.splitlines() if "biotrial-" in line]

    assert (len(units), faults()) == (7, [])
    with (tmp_path / "biotrial-.service.d" / "common.conf").open("a") as common:
        common.write("ProtectEverything=yes\n")
    assert "ProtectEverything" in faults()[0]


def command_of(name, **environment):
    unit = (UNITS / f"biotrial-{name}.service").read_text()
    defaults = dict(re.findall(r"^Environment=(\w+)=(.*)", unit, re.MULTILINE))
    line = re.search(rf"^ExecStart={PROGRAM} (.*)", unit, re.MULTILINE)[1]
    return shlex.split(Template(line).substitute(defaults | environment))


def test_the_nightly_commands_run_beside_a_collector(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial = trial_of(tmp_path / "site.db", [OLD])
    (tmp_path / "secret").write_bytes(bytes(range(32)))
    (folder := tmp_path / "backups").mkdir()
    with Server(trial) as server, server.client() as client:
        client.post("/api/attempts", json={"subject": "S1", "score": 2}).raise_for_status()
        ok(*command_of("retention", DAYS="90", CREDENTIALS_DIRECTORY=tmp_path))
        ok(*(folder if word.startswith("/var/") else word for word in command_of("backup")))
        client.post("/api/attempts", json={"subject": "S1", "score": 3}).raise_for_status()
    (copy,) = folder.iterdir()
    assert b"ZQ17" not in bytes_of(copy)
    assert query(copy, "SELECT score FROM attempt_log ORDER BY score") == [(1,), (2,)]


def test_a_collector_that_is_stopped_under_load_keeps_all_that_it_acknowledged(tmp_path):
    acknowledged, numbers, busy = [], count(), threading.Event()

    def post(server):
        with server.client() as client, suppress(httpx.TransportError):
            for number in numbers:
                row = {"transaction": f"t{number}", "score": number}
                if client.post("/api/attempts", json=row).status_code == 200:
                    acknowledged.append(number)
                if number > 40:
                    busy.set()

    with ThreadPoolExecutor() as pool, Server(trial := tmp_path / "site.db") as server:
        stations = [pool.submit(post, server) for _ in range(4)]
        assert busy.wait(60)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0
    assert [station.result() for station in stations] == [None] * 4
    alone = shutil.copy(trial, tmp_path / "alone.db")  # nothing is left only in its log
    stored = [score for (score,) in query(alone, "SELECT score FROM attempt_log")]
    assert len(acknowledged) > 30
    assert {*acknowledged} <= {*stored}
    assert len(stored) == len({*stored})


@pytest.mark.parametrize(
    ("command", "first", "attempts"),
    [
        ("import site.db log.csv --follow", "2 attempts added", 3),
        ("monitor site.db --json", "{", 1),
    ],
    ids=["follow", "monitor"],
)
def test_sigterm_is_a_success(tmp_path, command, first, attempts):
    trial = trial_of(tmp_path / "site.db", [OLD])
    (tmp_path / "log.csv").write_text("mated,score\n1,5\n1,6\n")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with spawn(*command.split(), cwd=tmp_path, **pipes) as process:
        said = process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=30)[1]
    assert (first in said, process.returncode, "Traceback" in errors) == (True, 0, False)
    assert query(trial, "SELECT count(*) FROM attempt_log") == [(attempts,)]


def test_a_wrong_password_neither_ends_polling_nor_is_tried_at_a_restart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BIOTRIAL_DEVICE_USER", "reader")
    monkeypatch.setenv("BIOTRIAL_DEVICE_PASSWORD", "wrong")
    trial_of(tmp_path / "site.db", [OLD])
    (tmp_path / "secret").write_bytes(bytes(range(32)))
    command = [word.removeprefix("/etc/biotrial/") for word in command_of("poll", OPTIONS="")]
    with closing(Terminal()) as gate:
        sources = f'[sources.gate]\nurl = "{gate.url}"\nformat = "hikvision"\n'
        (tmp_path / "sources.toml").write_text(sources)
        with spawn(*command, stderr=subprocess.PIPE) as process:
            try:
                assert any("refused the login" in line for line in process.stderr)
                ok(*command_of("retention", DAYS="90", CREDENTIALS_DIRECTORY=tmp_path))
                ok("backup", "site.db", "-o", tmp_path, "--keep", 1)
                assert process.poll() is None
            finally:
                process.send_signal(signal.SIGTERM)
        assert "refused the login" in run(*command, "--once").stderr
        assert (process.returncode, gate.bad_logins) == (0, 1)
