"""Import and analysis of 1.1 million attempts, beside the tools that people use today."""

import sys
from pathlib import Path

from benchmarks.beside_duckdb import side_by_side
from benchmarks.harness import BIOTRIAL, WORK, Run, compare, heading, measure, peer
from benchmarks.logs import log_of

MILLION = 1_100_000
OF_3000_SUBJECTS = 390_000
PANDAS = [sys.executable, Path(__file__).with_name("with_pandas.py")]


def fresh(command: list[object], database: Path, repeats: int) -> Run:
    return measure(command, repeats=repeats, before=lambda: database.unlink(missing_ok=True))


def imports(attempts: int, repeats: int) -> tuple[Run, Path, Run, Path]:
    """Our import and its trial; pandas' and its database."""
    log, trial, table = log_of(attempts), WORK / f"trial-{attempts}.db", WORK / "pandas.db"
    ours = fresh([*BIOTRIAL, "import", trial, log], trial, repeats)
    return ours, trial, fresh([*PANDAS, "store", table, log], table, repeats), table


def main() -> None:
    heading("Import and analysis of 1.1 million attempts")
    ours, trial, theirs, table = imports(MILLION, repeats=3)
    utils = peer("sqlite-utils", "sqlite-utils") / "sqlite-utils"
    plain = WORK / "sqlite-utils.db"
    slow = fresh([utils, "insert", plain, "attempts", log_of(MILLION), "--csv"], plain, 1)
    compare("`import`, fully checked", ours, "`sqlite-utils insert --csv`", slow, "8× as fast")
    compare("The same", ours, "pandas `read_csv` + `to_sql`", theirs, "at most 1.5× its time")

    analyze, duckdb = side_by_side(MILLION)
    compare("`analyze`, every figure", analyze, "DuckDB, main figures", duckdb, "at most its time")
    script = measure([*PANDAS, "analyze", table])
    compare("The same", analyze, "pandas `read_sql` + `groupby`", script, "2× as fast")
    sweep = measure([*BIOTRIAL, "policies", trial, "--max-attempts", "1,2,3,4,5", "--json"])
    compare("`policies`, 100 × 5", sweep, "One `analyze`", analyze, "at most 2× its time")
    groups = measure([*BIOTRIAL, "analyze", trial, "--by", "site", "--json"])
    compare("`analyze --by`, 500 groups", groups, "One `analyze`", analyze, "at most 3× its time")
    whole, _ = side_by_side(OF_3000_SUBJECTS)
    each, duckdb = side_by_side(OF_3000_SUBJECTS, "subject")
    compare("`--by subject`, 3,000 groups", each, "One `analyze`", whole, "at most 3× its time")
    compare("The same", each, "DuckDB, main figures", duckdb, "")
    usage = measure([*BIOTRIAL, "--help"], repeats=9)
    bare = measure([sys.executable, "-c", "import pandas"], repeats=9)
    compare("`--help`", usage, "`import pandas`", bare, "2× as fast")
