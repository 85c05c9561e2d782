"""The `curve` command."""

import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from biotrial.cli.options import AsJson, Selecting, Sources
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import plural, warn
from biotrial.schema.errors import BiotrialError, UsageError, quote

if TYPE_CHECKING:
    from biotrial.analysis.curves import Curve


def curve(
    sources: Sources,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv or .json file to write."),
    ] = None,
    by: Annotated[
        str | None, typer.Option("--by", metavar="NAME", help="One curve for each level.")
    ] = None,
    corners: Annotated[
        bool, typer.Option("--corners", help="Leave out points along straight stretches.")
    ] = False,
    points: Annotated[
        int | None,
        typer.Option("--points", metavar="N", min=4, help="Thin to at most N points, for a plot."),
    ] = None,
    as_json: AsJson = False,
    *,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """The exact DET and ROC curve as CSV or JSON, with the threshold of every point.

    Example: biotrial curve trial.db --by device -o det.csv
    """
    from biotrial.api import curves
    from biotrial.schema.output import private_output

    if output:
        as_json = _wants_json(output, as_json, sources)
    sample = selecting.load(sources, reading, keys=by == "transaction")
    corners = corners or points is not None
    if by is None:
        found = {"": curves.curve(sample, corners=corners)}
    else:
        found = _drawable(curves.curves_by(sample, by, corners=corners), by)
    if points:
        found = {level: each.thinned(points) for level, each in found.items()}
    write = _write_json if as_json else _write_csv
    if output:
        with private_output(output) as draft, draft.open("wb") as file:
            write(found, by, file)
        count = sum(len(each.threshold) for each in found.values())
        warn(f"Wrote {plural(count, 'point')} to {output}.")
    else:
        write(found, by, sys.stdout.buffer)


def _wants_json(output: Path, as_json: bool, sources: list[Path]) -> bool:
    suffix = output.suffix.lower()
    if suffix != ".json" and (as_json or suffix != ".csv"):
        raise UsageError(f"{output} should end in {'.json' if as_json else '.csv or .json'}")
    if output.exists() and any(path.exists() and output.samefile(path) for path in sources):
        raise UsageError(f"{output} is a source; write the curve to another file")
    return suffix == ".json"


def _drawable(found: "dict[str, Curve | str]", by: str) -> "dict[str, Curve]":
    drawable = {level: each for level, each in found.items() if not isinstance(each, str)}
    if not drawable:
        raise BiotrialError(f"there is no curve: {next(iter(found.values()), 'the log is empty')}")
    for level, each in found.items():
        if isinstance(each, str):
            warn(f"No curve for {by} {quote(level)}: {each}.")
    return drawable


def _write_json(curves: "dict[str, Curve]", by: str | None, file: BinaryIO) -> None:
    plain = {level: each.to_dict() for level, each in curves.items()}
    file.write(json.dumps(plain[""] if by is None else {"groups": {by: plain}}).encode() + b"\n")


def _write_csv(curves: "dict[str, Curve]", by: str | None, file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow import csv

    from biotrial.collector.export.formats import FORMULA

    tables = []
    for level, each in curves.items():
        table = pa.table(each.columns())
        if by is not None:
            guarded = re.sub(FORMULA, r"'\g<0>", level)
            table = table.add_column(0, "group", pa.repeat(guarded, len(table)))
        tables.append(table)
    csv.write_csv(pa.concat_tables(tables), file)
