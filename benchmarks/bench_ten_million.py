"""Ten million attempts. The pandas baselines need 13 GB of memory."""

from benchmarks.bench_scale import PANDAS, fresh, imports
from benchmarks.beside_duckdb import side_by_side
from benchmarks.harness import BIOTRIAL, WORK, compare, heading, measure
from benchmarks.logs import log_of


def main() -> None:
    heading("Ten million attempts")
    small = WORK / "one-million.db"
    own = fresh([*BIOTRIAL, "import", small, log_of(1_000_000)], small, repeats=3)
    ours, _, theirs, table = imports(10_000_000, repeats=1)
    compare("`import`", ours, "Its own, of one million", own, "at most 12× its time, 1.5 GB")
    compare("The same", ours, "pandas `read_csv` + `to_sql`", theirs, "")
    analyze, duckdb = side_by_side(10_000_000, repeats=3)
    compare("`analyze`", analyze, "DuckDB, main figures", duckdb, "3× as fast, 1.2 GB")
    script = measure([*PANDAS, "analyze", table], repeats=1)
    compare("The same", analyze, "pandas `read_sql` + `groupby`", script, "4× as fast")
