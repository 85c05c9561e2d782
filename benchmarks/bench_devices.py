"""A fleet of 10,000 devices: the commands that show them all, and a live write among them."""

import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import BIOTRIAL, WORK, Run, heading, measure, row

DEVICES, AT_A_SITE, PEOPLE = 10_000, 20, 300
LOGS = {"100,000 attempts in 3 days": (100_000, 3), "1,000,000 in 30 days": (1_000_000, 30)}


def write_log(path: str, attempts: int, days: int) -> None:
    import numpy as np
    import pandas as pd

    draw = np.random.default_rng(1)
    device, matched = draw.integers(DEVICES, size=attempts), draw.random(attempts) > 0.05
    seconds = 1_767_571_200 + np.sort(draw.integers(days * 86_400, size=attempts))
    log = {
        "transaction": np.arange(attempts),
        "device": [f"D{each}" for each in device],
        "site": [f"S{each}" for each in device // AT_A_SITE],
        "subject": [f"P{each}" for each in draw.integers(PEOPLE, size=attempts)],
        "mated": True,
        "started": pd.to_datetime(seconds, unit="s", utc=True),
        "duration": draw.gamma(4, 0.5, attempts).round(2),
        "score": ((draw.random(attempts) + matched) / 2).round(3),
        "decision": np.where(matched, "match", "non-match"),
    }
    pd.DataFrame(log).to_parquet(path)
    no_truth = pd.DataFrame(log).drop(columns="mated").rename(columns={"subject": "claimed"})
    no_truth.to_parquet(f"{path}.site")


def live_attempt(trial: Path) -> Run:
    from biotrial import api

    times = []
    with api.Recorder(trial, device="D7") as recorder:
        for _ in range(100):
            start = time.perf_counter()
            with recorder.transaction(subject="P1", claimed="P1").attempt() as attempt:
                attempt.decision = "match"
            times.append(time.perf_counter() - start)
    return Run(statistics.median(times))


def commands(trial: Path, size: tuple[int, int]) -> dict[str, Run]:
    def run(command: str, *arguments: object) -> Run:
        return measure([*BIOTRIAL, command, trial, *arguments], repeats=1)

    # In a process of its own, since a child's peak memory starts from its parent's.
    measure(
        [sys.executable, "-m", __name__, log := trial.with_suffix(".parquet"), *size], repeats=1
    )
    run("import", log)
    measure([*BIOTRIAL, "import", site := f"{trial}.site", f"{log}.site"], repeats=1)
    found = {
        "`status`": run("status"),
        "`monitor`, the first time": run("monitor", "--at", "last"),
        "`monitor` again": run("monitor", "--at", "last"),
        "`monitor --json`": run("monitor", "--at", "last", "--json"),
        "A site report": measure([*BIOTRIAL, "report", site, "-o", f"{site}.html"], repeats=1),
    }
    run("exclude", 5, "--why", "a test")
    return found


def main() -> None:
    with TemporaryDirectory(dir=WORK) as folder:
        trials = [Path(folder, f"{number}.db") for number in range(len(LOGS))]
        results = list(map(commands, trials, LOGS.values()))
        heading(f"{DEVICES:,} devices and {PEOPLE} people", "Work", *LOGS)
        for work in results[0]:
            row(work, *(each[work] for each in results))
        row("A recorder's attempt, after a correction", *map(live_attempt, trials))


if __name__ == "__main__":
    write_log(sys.argv[1], *map(int, sys.argv[2:]))
