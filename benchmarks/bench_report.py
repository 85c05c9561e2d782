"""What a report costs over `analyze`, in time and in size."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness import BIOTRIAL, heading, measure, row

SIZES = {10_000: ("html", "pdf"), 1_000_000: ("html", "pdf", "docx", "xlsx")}


def main() -> None:
    heading("Reports", "Attempts", "Format", "report", "analyze", "Extra", "Size", "Target")
    with tempfile.TemporaryDirectory() as folder:
        for attempts, formats in SIZES.items():
            trial = Path(folder, f"{attempts}.db")
            simulate = ["simulate", str(trial), "--attempts", str(attempts), "--attacks", "1"]
            subprocess.run([*BIOTRIAL, *simulate], check=True, stdout=subprocess.DEVNULL)
            plain = measure([*BIOTRIAL, "analyze", trial])
            for extension in formats:
                output = Path(folder, f"report.{extension}")
                ours = measure([*BIOTRIAL, "report", trial, "-o", output])
                extra, size = ours.seconds - plain.seconds, output.stat().st_size / 1e6
                target = "at most 5 s extra, under 3 MB" if extension == "html" else ""
                row(
                    f"{attempts:,}",
                    extension,
                    ours,
                    plain,
                    f"{extra:.2f} s",
                    f"{size:.2f} MB",
                    target,
                )
