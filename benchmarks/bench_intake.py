"""Work whose cost must not grow with what is there: many small files, and one more row of a log."""

import random
import statistics
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import BIOTRIAL, WORK, Run, heading, measure, row
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.importing.follow import Follower
from biotrial.collector.trials.access import create_if_absent, write_trial

START = datetime(2026, 1, 5, tzinfo=UTC)
# Each log's header, and its line from a row's number, time, person and score.
LOGS = {
    "With keys": ("transaction,attempt,subject,time,score\n", "T{0},1,P{2},{1:%FT%TZ},{3}\n"),
    "With times and no keys": ("subject,time,score\n", "P{2},{1:%FT%TZ},{3}\n"),
    "With no keys or times": ("subject,score\n", "P{2},{3}\n"),
    "ZKTeco": ("", "{2}\t{1:%F %T}\t1\t0\t1\t0\n"),
}
FILES, ROWS_IN_A_FILE = (100, 1_000), 20
FOLLOWED = 10_000, 100_000, 1_000_000


def lines(form: str, first: int, count: int) -> str:
    draw = random.Random(first)
    return "".join(
        form.format(n, START + timedelta(seconds=5 * n), draw.randrange(500), draw.random())
        for n in range(first, first + count)
    )


def many_files(folder: Path, header: str, form: str) -> list[object]:
    files = [folder / f"{number:04}.txt" for number in range(FILES[-1] + 1)]
    for number, file in enumerate(files):
        file.write_text(header + lines(form, number * ROWS_IN_A_FILE, ROWS_IN_A_FILE))
    together, alone = [], []
    for count in FILES:
        command = [*BIOTRIAL, "import", folder / f"{count}.db", "--timezone", "UTC"]
        together.append(measure([*command, *files[:count]], repeats=1))
        alone.append(measure([*command, files[-1]], repeats=1))
    return [*together, f"{together[1].seconds / together[0].seconds:.1f}×", *alone]


def one_more_row(folder: Path, header: str, form: str, rows: int) -> Run:
    """The median processor time of a look that finds one new row."""
    log, trial, times = folder / "log.txt", folder / f"followed-{rows}.db", []
    log.write_text(header + lines(form, 0, rows))
    create_if_absent(trial)
    with write_trial(trial) as database:
        follower = Follower(database, [log], ReadOptions(timezone="UTC"))
        list(follower.poll())
        for number in range(rows, rows + 7):
            with log.open("a") as file:
                file.write(lines(form, number, 1))
            start = time.process_time()
            (news,) = follower.poll()
            times.append(time.process_time() - start)
            assert news.stored.added == 1
    return Run(statistics.median(times))


def main() -> None:
    heading(
        f"Files of {ROWS_IN_A_FILE} rows in one command (target: at most 10×)",
        *("Rows", *(f"{count:,} files" for count in FILES), "Ratio"),
        *(f"One more, after {count:,}" for count in FILES),
    )
    for name, log in LOGS.items():
        with TemporaryDirectory(dir=WORK) as folder:
            row(name, *many_files(Path(folder), *log))
    heading("One new row of a followed log", "Rows", *(f"After {rows:,}" for rows in FOLLOWED))
    for name, log in LOGS.items():
        with TemporaryDirectory(dir=WORK) as folder:
            row(name, *(one_more_row(Path(folder), *log, rows) for rows in FOLLOWED))
