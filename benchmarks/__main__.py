"""Runs every `bench_*` module, or those named: `make bench ONLY="scale scores"`."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import WORK

known = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
if unknown := set(sys.argv[1:]) - set(known):
    raise SystemExit(f"No benchmark named {', '.join(unknown)}. There are: {', '.join(known)}.")
WORK.mkdir(parents=True, exist_ok=True)
for name in sys.argv[1:] or known:
    # Each in a process of its own, since a child's peak memory starts from its parent's.
    run = f"from benchmarks.bench_{name} import main; main()"
    if status := subprocess.run([sys.executable, "-c", run], check=False).returncode:
        raise SystemExit(status)
