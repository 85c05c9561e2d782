"""Times whole processes side by side, with their peak memory. Needs a POSIX system."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

WORK = Path(os.environ.get("BIOTRIAL_BENCH_DIR", Path(__file__).parent / "work"))
BIOTRIAL = [sys.executable, "-m", "biotrial.cli"]


@dataclass(frozen=True)
class Run:
    seconds: float
    mebibytes: float | None = None
    processor: float | None = None  # seconds, on all cores together

    def __str__(self) -> str:
        memory = f", {self.mebibytes:,.0f} MiB" if self.mebibytes else ""
        time_taken = (
            f"{self.seconds:.2f} s" if self.seconds >= 0.1 else f"{self.seconds * 1e3:.2f} ms"
        )
        processor = f" ({self.processor:.2f} s of CPU)" if self.processor else ""
        return time_taken + processor + memory


def measure(
    command: Sequence[object], *, repeats: int = 3, before: Callable[[], object] | None = None
) -> Run:
    """The median time and the greatest peak memory of a command. `before` is not timed."""
    times, peaks, busy = [], [], []
    for _ in range(repeats):
        if before:
            before()
        with tempfile.TemporaryFile() as errors:
            start = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.DEVNULL, stderr=errors
            )
            _, status, usage = os.wait4(process.pid, 0)
            times.append(time.perf_counter() - start)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode not in (0, 3):
                errors.seek(0)
                raise SystemExit(f"{command} failed:\n{errors.read().decode()}")
        peaks.append(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
        busy.append(usage.ru_utime + usage.ru_stime)
    return Run(statistics.median(times), max(peaks), statistics.median(busy))


def peer(name: str, *requirements: str) -> Path:
    """The `bin` folder of an environment that holds another tool, made on first use."""
    home = WORK / "peers" / name
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", *requirements], check=True)
        (home / "installed").touch()
    return home / "bin"


def heading(title: str, *columns: str) -> None:
    """Start a Markdown table, by default one for `compare`."""
    columns = columns or ("Work", "biotrial", "Baseline", "Its time", "Ratio", "Target")
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compare(work: str, ours: Run, baseline: str, theirs: Run, target: str) -> None:
    ratio = theirs.seconds / ours.seconds
    words = f"{ratio:.1f}× as fast" if ratio >= 1 else f"{1 / ratio:.2f}× its time"
    row(work, ours, baseline, theirs, words, target)
