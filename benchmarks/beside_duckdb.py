"""`analyze` beside the DuckDB script: their times, once their figures are shown to agree."""

import json
import math
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import BIOTRIAL, WORK, Run, measure
from benchmarks.logs import log_of, trial_of

DUCKDB = [sys.executable, Path(__file__).with_name("with_duckdb.py")]


def side_by_side(attempts: int, by: str | None = None, repeats: int = 5) -> tuple[Run, Run]:
    """Ours and DuckDB's."""
    database = WORK / f"log-{attempts}.duckdb"
    if not database.exists():
        subprocess.run([*DUCKDB, "store", database, log_of(attempts)], check=True)
    ours = [*BIOTRIAL, "analyze", trial_of(attempts), "--json", *(["--by", by] if by else [])]
    theirs = [*DUCKDB, "analyze", database, *([by] if by else [])]
    outputs = WORK / "biotrial.json", WORK / "duckdb.json"
    for command, output in zip((ours, theirs), outputs, strict=True):
        with output.open("wb") as file:
            subprocess.run(command, stdout=file, check=True)
    # In a process of its own, since a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, "-m", __name__, *outputs], check=True)
    return measure(ours, repeats=repeats), measure(theirs, repeats=repeats)


def _check(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    groups = next(iter(ours["groups"].values()), {"0": ours})
    if groups.keys() != theirs.keys():
        raise SystemExit("biotrial and DuckDB find different groups")
    for level, figures in groups.items():
        for name, own, other in _pairs(figures, theirs[level]):
            if not math.isclose(own, other, rel_tol=1e-9):
                raise SystemExit(f"{name} of {level}: {own} from biotrial, {other} from DuckDB")


def _pairs(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[tuple[str, float, float]]:
    verified = ours["verification"]
    rates = {"fte": ours["enrolment"]["fte"]} | {n: verified[n] for n in ("fta", "fnmr", "fmr")}
    for limit in verified["by_attempts"]:
        rates |= {f"{name}_{limit['max_attempts']}": limit[name] for name in ("frr", "far")}
    for name, rate in rates.items():
        for count in ("errors", "trials"):
            yield f"{name} {count}", rate.get(count, 0), theirs.get(name, {}).get(count, 0)
    if times := theirs.get("times"):
        stated = times["count"], times["mean"], *times["quantiles"]
        for name, other in zip(("count", "mean", "median", "p95"), stated, strict=True):
            yield f"{name} time", ours["times"]["verify"][name], other
    peak = ours["throughput"]["peak_per_hour"]["value"]
    yield "peak", peak or 0, theirs.get("peak_per_hour", 0)
    for device, scores in ours.get("systems", {}).items():
        yield f"EER of {device}", scores["eer"]["value"], theirs["eer"][device]


if __name__ == "__main__":
    _check(*(json.loads(Path(name).read_bytes()) for name in sys.argv[1:]))
