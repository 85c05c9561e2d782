"""The commands that copy a trial's records."""

from pathlib import Path
from typing import Annotated

import typer

from biotrial.cli.options import Trial
from biotrial.cli.terminal import plural, say


def export(
    trial: Trial,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv, .jsonl, .parquet or .xlsx."),
    ],
) -> None:
    """Write the attempt log, corrected. Importing it gives the same figures.

    Example: biotrial export trial.db -o attempts.xlsx
    """
    from biotrial import api

    say(f"{output}: {plural(api.export(trial, output), 'attempt')} written.")
