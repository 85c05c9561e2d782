"""Simulated attempt logs for the benchmarks, made on first use."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import BIOTRIAL, WORK


def log_of(attempts: int) -> Path:
    """A CSV of about so many attempts, with a `site` factor of 500 levels."""
    path = WORK / f"log-{attempts}.csv"
    if not path.exists():
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, "-m", "benchmarks.logs", str(attempts), path], check=True)
    return path


def trial_of(attempts: int) -> Path:
    path = WORK / f"trial-{attempts}.db"
    if not path.exists():
        subprocess.run(
            [*BIOTRIAL, "import", path, log_of(attempts)], check=True, capture_output=True
        )
    return path


def _write(attempts: int, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    from biotrial.collector.simulation.scenario import Scenario
    from biotrial.schema.vocabulary import TERMS

    names = ["transaction", "attempt", "kind", "subject", "claimed", "device", "started", "ended"]
    names += ["acquisition", "score", "decision", "outcome"]
    scenario = Scenario(mated=12, non_mated=3, seed=11).sized(attempts)
    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        file.write(f"{','.join(names)},site\n".encode())
        for chunk in scenario.source().chunks:
            rows, columns = chunk.rows, {}
            for name in names:
                column = rows[name] if name in rows.column_names else pa.nulls(len(rows), pa.int8())
                if name in TERMS:
                    column = pa.array([term.word for term in TERMS[name]]).take(column)
                elif name in ("started", "ended"):
                    column = column.cast(pa.timestamp("ms", "UTC")).cast(pa.string())
                    column = pc.replace_substring(column, " ", "T")
                columns[name] = column
            columns["site"] = rows["subject"].combine_chunks().indices.to_numpy() % 500
            options = pa.csv.WriteOptions(include_header=False, quoting_style="none")
            pa.csv.write_csv(pa.table(columns), file, options)
    draft.rename(path)


if __name__ == "__main__":
    _write(int(sys.argv[1]), Path(sys.argv[2]))
