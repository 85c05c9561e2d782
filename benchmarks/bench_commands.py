"""Every command that reads a whole trial, at two sizes, and with awkward shapes."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import BIOTRIAL, WORK, compare, heading, measure, row

# Attempts, subjects, and candidates in each list.
SHAPES = {
    "100,000 attempts": (100_000, 1_000, 0),
    "1,000,000 attempts": (1_000_000, 1_000, 0),
    "1,000,000 by 100,000 subjects": (1_000_000, 100_000, 0),
    "1,000 lists of 1,000": (1_000, 10_000, 1_000),
}
SQL_TO_CSV = """import pandas, sqlite3, sys
pandas.read_sql("SELECT * FROM attempt_log", sqlite3.connect(sys.argv[1])).to_csv(sys.argv[2])"""


def write_log(path, attempts, subjects, candidates):
    """Two attempts a transaction, whose key holds its subject's pseudonym."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import parquet

    draw, place = np.random.default_rng(0), np.arange(attempts)
    names = pa.array([f"P{number:06}" for number in range(subjects)])
    who = names.take(draw.permutation(attempts // 2).repeat(2) % subjects)
    started, score = (1_600_000_000 + place * 5) * 10**6, draw.random(attempts).round(4)
    mated = place // 2 % 4 > 0
    score = (0.6 * score + 0.4 * mated).round(4)
    log = {
        "transaction": pc.binary_join_element_wise(pa.array(place // 2).cast("string"), who, "-"),
        "attempt": place % 2 + 1,
        "subject": who,
        "mated": mated,
        "started": pa.array(started, pa.timestamp("us", "UTC")),
        "ended": pa.array(started + 3 * 10**6, pa.timestamp("us", "UTC")),
        "decision": np.where(score > 0.5, "match", "non-match"),
        "visit": place * 3 // attempts,
    }
    if candidates:
        total = attempts * candidates
        entries = [
            names.take(np.arange(total) % subjects),
            np.tile(np.linspace(1, 0, candidates), attempts),
        ]
        listed = pa.StructArray.from_arrays(entries, ["id", "score"])
        log["candidates"] = pa.ListArray.from_arrays(np.arange(0, total + 1, candidates), listed)
        log["kind"] = ["identify"] * attempts
    else:
        log |= {
            "claimed": pc.if_else(mated, who, who.take((place + 2) % attempts)),
            "score": score,
        }
    parquet.write_table(pa.table(log), path)


def times(folder, shape):
    trial, copy, log = folder / "trial.db", folder / "copy.db", folder / "log.parquet"
    # In a process of its own, since a child's peak memory starts from its parent's.
    measure([sys.executable, "-m", __name__, log, *shape], repeats=1)

    def run(*arguments):
        return measure([*BIOTRIAL, *arguments], repeats=1)

    yield "import", run("import", trial, log)
    yield "analyze", run("analyze", trial)
    yield "analyze --detail", run("analyze", trial, "--detail")
    yield "policies", run("policies", trial)
    yield "compare", run("compare", trial, "--by", "visit", "--between", 0, 1)
    yield "curve", run("curve", trial, "--cmc" if shape[2] else "--transactions")
    yield "report .html", run("report", trial, "-o", folder / "report.html")
    yield "monitor", run("monitor", trial, "--at", "last")
    yield "capacity", run("capacity", trial)
    yield "status", run("status", trial)
    yield "history", run("history", trial)
    yield "log", run("log", trial, "--decision", "match")
    # A sheet is for what people can read, and the largest shapes would take minutes.
    small = shape[0] <= 100_000
    yield "export .xlsx", run("export", trial, "-o", folder / "out.xlsx") if small else ""
    for extension in ("csv", "jsonl", "parquet"):
        yield f"export .{extension}", run("export", trial, "-o", folder / f"out.{extension}")
    yield "check", run("check", trial)
    yield "backup", run("backup", trial, "-o", folder / "backup.db")
    yield "merge, all new", run("merge", copy, trial)
    yield "merge, all repeated", run("merge", copy, trial)
    yield "erase", run("erase", copy, "--subject", "P000007", "--yes")
    shutil.copyfile(trial, copy)
    yield "retention, all old", run("retention", copy, "--days", 0, "--yes")


def main():
    results = {}
    with TemporaryDirectory(dir=WORK) as scratch:
        for number, shape in enumerate(SHAPES.values()):
            (folder := Path(scratch, str(number))).mkdir()
            for command, run in times(folder, shape):
                results.setdefault(command, []).append(run)
            if number:
                shutil.rmtree(folder)
        heading("Every other command", "Command", *SHAPES)
        for command, runs in results.items():
            row(command, *runs)
        heading("Export")
        trial, output = Path(scratch, "0", "trial.db"), Path(scratch, "pandas.csv")
        baseline = measure([sys.executable, "-c", SQL_TO_CSV, trial, output], repeats=1)
        compare("100,000 attempts to CSV", results["export .csv"][0], "pandas", baseline, "2×")


if __name__ == "__main__":
    write_log(sys.argv[1], *map(int, sys.argv[2:]))
