"""Syncing to a hub and reading from it, beside pandas on the same server with its defaults."""

import csv
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import psycopg

from benchmarks.harness import BIOTRIAL, WORK, Run, compare, heading, measure, row
from benchmarks.logs import log_of, trial_of
from benchmarks.postgres import Server, server

MILLION, SMALL, LARGE = 1_100_000, 10_000, 10_000_000
PANDAS = [sys.executable, Path(__file__).with_name("with_pandas_postgres.py")]


def _quietly(*arguments: object) -> None:
    subprocess.run([*BIOTRIAL, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def _copy_of(attempts: int) -> Path:
    """Sync leaves marks and checkpoints, which the other benchmarks' trials should not have."""
    for old in WORK.glob("hub-site.db*"):
        old.unlink()
    return Path(shutil.copy(trial_of(attempts), WORK / "hub-site.db"))


def _size(hub: str) -> int:
    with psycopg.connect(hub) as link:
        return int(link.execute("SELECT pg_database_size(current_database())").fetchall()[0][0])


def _first_sync(own: Server, attempts: int) -> tuple[Run, int]:
    """With the bytes that it adds. The hub and the site's copy are new each time."""
    runs = []
    for _ in range(3):
        with own.database() as hub:
            _quietly("hub-setup", hub)
            empty, command = _size(hub), ["sync", _copy_of(attempts), hub, "--site", "north"]
            runs.append(measure([*BIOTRIAL, *command], repeats=1))
            size = _size(hub) - empty
    return sorted(runs, key=lambda run: run.seconds)[1], size


def _hundred_more(own: Server, attempts: int) -> tuple[Run, Run]:
    """The first sync, and those of a hundred attempts that have just been made."""
    trial, log, numbers = _copy_of(attempts), WORK / "hub-more.csv", count(1)
    with closing(sqlite3.connect(trial)) as link:
        (device,) = link.execute("SELECT min(name) FROM devices").fetchone()

    def add() -> None:
        with log.open("w", newline="") as file:
            rows = csv.writer(file)
            rows.writerow(["transaction", "device", "started", "duration", "decision"])
            for age in range(100, 0, -1):
                at = datetime.now(UTC) - timedelta(seconds=age)
                rows.writerow([f"more-{next(numbers)}", device, at.isoformat(), 3, "match"])
        _quietly("import", trial, log)

    with own.database() as hub:
        command = [*BIOTRIAL, "sync", trial, hub, "--site", "north"]
        return measure(command, repeats=1), measure(command, repeats=7, before=add)


def main() -> None:
    heading("A hub")
    with server() as own:
        ours, size = _first_sync(own, MILLION)
        with own.database() as hub:
            theirs = measure([*PANDAS, "store", hub, log_of(MILLION)])
            compare("First `sync`, 1.1 million", ours, "pandas `to_sql`", theirs, "3× as fast")
            _quietly("sync", _copy_of(MILLION), hub, "--site", "north")
            analyze = measure([*BIOTRIAL, "analyze", hub, "--where", "site=north", "--json"])
            theirs = measure([*PANDAS, "read", hub])
            compare("`analyze` of that site", analyze, "pandas `read_sql`", theirs, "3× as fast")
        (_, small), (first, large) = (_hundred_more(own, n) for n in (SMALL, LARGE))
        work, target = "`sync` of 100 more, ten million", "at most 2× its time"
        compare(work, large, "The same, 10,000", small, target)
        row("First `sync`, ten million", first, "", "", "", "")
        row("Disk for each million attempts", f"{size / MILLION:.0f} MB", "", "", "", "")
