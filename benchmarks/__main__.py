"""Runs every `bench_*` module, or those named: `make bench ONLY="scale scores"`."""

import importlib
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
    importlib.import_module(f"benchmarks.bench_{name}").main()
