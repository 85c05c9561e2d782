"""The full fault test: killed writers, a bulk import beside live logging, and a full disk."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import faults
from benchmarks.harness import WORK, heading, row

TRIALS = {
    "200 kills; 8 writing, 1 analysing": lambda trial: faults.kill_writers(trial, 200, seed=1),
    "1,000,000 imported; 2 logging": lambda trial: faults.import_beside_logging(trial, 10**6),
    "1,000,000 merged; 2 logging": lambda trial: faults.merge_beside_logging(trial, 10**6),
    "Disk fills under the recorder": lambda trial: faults.fill_disk(trial, faults.recording),
    "Disk fills under imports": lambda trial: faults.fill_disk(trial, faults.importing),
}


def main():
    columns = ("Acknowledged", "Lost", "Doubled", "Torn imports", "Check", "Longest live wait")
    heading("Faults", "Fault", *columns, "Errors seen")
    for name, run in TRIALS.items():
        with TemporaryDirectory(dir=WORK) as folder:
            audit = run(Path(folder, "trial.db"))
        errors = "; ".join(error.replace(folder, "") for error in audit.errors)
        harm = (audit.lost, audit.doubled, audit.torn_imports)
        verdict = "passed" if audit.sound else "FAILED"
        row(
            name,
            f"{len(audit.acknowledged):,}",
            *harm,
            verdict,
            f"{audit.longest_wait:.2f} s",
            errors or "none",
        )
        if any(harm) or not audit.sound or bool(errors) != name.startswith("Disk"):
            raise SystemExit("The fault test failed.")
