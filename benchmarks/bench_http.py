"""The collector under 50 stations: its rates, and what survives its being killed."""

import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.harness import BIOTRIAL, WORK, heading, row
from benchmarks.stations import Served, Station, post_during, total

STATIONS = 50
SECONDS = 6
PEER = [sys.executable, Path(__file__).with_name("peer_http.py")]


@dataclass(frozen=True)
class Survival:
    acknowledged: int
    lost: int
    doubled: int
    repeats: int
    integrity: str


def survive_kills(trial: Path, kills: int, seed: int = 0) -> Survival:
    """Some stations send batches, and some send rows with no key."""
    chance = random.Random(seed)
    with Served(*BIOTRIAL, "serve", trial) as server:
        stations = [
            Station(f"lane-{n}", server.port, batch=20 if n % 10 == 0 else 1, keyed=n % 3 > 0)
            for n in range(STATIONS)
        ]

        def kill_and_restart() -> None:
            for _ in range(kills):
                enough = total(stations) + chance.randrange(200, 3000)
                deadline = time.monotonic() + 60
                while total(stations) < enough and time.monotonic() < deadline:
                    time.sleep(0.01)
                time.sleep(chance.uniform(0, 0.02))  # so that it falls anywhere in a commit
                server.kill()
                server.start()

        post_during(stations, kill_and_restart)
    with closing(sqlite3.connect(trial)) as connection:
        stored = Counter(connection.execute("SELECT device, quality FROM attempt_log"))
        (integrity,) = connection.execute("PRAGMA integrity_check").fetchone()
    sent = Counter((s.device, number) for s in stations for number in range(s.acknowledged))
    lost, doubled = (sent - stored).total(), (stored - sent).total()
    return Survival(sent.total(), lost, doubled, sum(s.repeats for s in stations), integrity)


def load(name: str, command: list[object], count: int, batch: int, work=None) -> float:
    with Served(*command) as server:
        stations = [Station(f"lane-{n}", server.port, batch) for n in range(count)]
        rate = post_during(stations, work or (lambda: time.sleep(SECONDS)))
    waits = np.percentile([wait for s in stations for wait in s.waits], [50, 99, 100]) * 1e3
    row(name, count, f"{batch:,}", f"{rate:,.0f}", *(f"{wait:,.0f} ms" for wait in waits))
    return rate


def rates(folder: Path) -> None:
    def ours(name: str) -> list[object]:
        return [*BIOTRIAL, "serve", folder / name]

    def run(*arguments: object) -> None:
        subprocess.run([*BIOTRIAL, *map(str, arguments)], check=True, capture_output=True)

    def analyse() -> None:
        until = time.monotonic() + SECONDS
        while time.monotonic() < until:
            run("analyze", folder / "big.db")

    run("simulate", folder / "big.db", "--attempts", 1_000_000)
    columns = ("Stations", "Attempts a request", "Attempts a second", "Median wait", "99%", "Worst")
    heading("Posting attempts", "Server", *columns)
    single = load("biotrial", ours("single.db"), STATIONS, 1)
    baseline = load("FastAPI + SQLModel", [*PEER, folder / "peer.db"], STATIONS, 1)
    name = "biotrial, while its million attempts are analysed"
    meanwhile = load(name, ours("big.db"), STATIONS, 1, analyse)
    batches = load("biotrial", ours("batches.db"), 4, 1000)
    load("biotrial", ours("small.db"), STATIONS, 50)
    load("FastAPI + SQLModel", [*PEER, folder / "peer-batches.db"], 4, 1000)
    load("biotrial", ours("one.db"), 1, 1)
    load("FastAPI + SQLModel", [*PEER, folder / "peer-one.db"], 1, 1)

    heading("HTTP targets", "Work", "Reached", "Target")
    row("50 stations, single attempts", f"{single / baseline:.1f}× the baseline's rate", "2×")
    row("Batches", f"{batches:,.0f} attempts a second", "20,000")
    row("During an analysis", f"{meanwhile / single:.0%} of the rate without", "no stall")


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        rates(Path(folder))
        found = survive_kills(Path(folder) / "killed.db", kills=20)
    columns = ("Acknowledged", "Lost", "Doubled", "Requests stored but unanswered", "Integrity")
    heading(f"{STATIONS} stations, with the collector killed 20 times", *columns)
    row(f"{found.acknowledged:,}", found.lost, found.doubled, found.repeats, found.integrity)
    if found.lost or found.doubled or found.integrity != "ok":
        raise SystemExit("attempts were lost or doubled")
