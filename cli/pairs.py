"""The `pairs` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from biotrial import api
from biotrial.cli.options import Selecting, Sources
from biotrial.cli.outputs import Force
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import say, warn
from biotrial.schema.errors import plural


def pairs(
    sources: Sources,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the list to this .csv or .parquet file. By default it is printed.",
        ),
    ] = None,
    missing: Annotated[
        bool, typer.Option("--missing", help="List only the pairs that have no score yet.")
    ] = False,
    force: Force = False,
    *,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """List the probes and references that the matcher has to compare offline.

    Add a score to each row, and give the file to import --comparisons.

    Example: biotrial pairs trial.db --missing -o to-do.csv
    """
    settings = {"output": output or sys.stdout.buffer, "missing": missing, "force": force}
    count = plural(selecting.call(api.write_pairs, sources, reading, **settings), "pair")
    if output:
        say(f"{output}: {count} written.")
    else:
        warn(f"{count}.")
