"""The `curve` command."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

from biotrial.cli.analyzing import Rank
from biotrial.cli.options import AsJson, Replaying, Selecting, Sources
from biotrial.cli.outputs import Force
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import warn
from biotrial.schema.advice import Message
from biotrial.schema.errors import UsageError, plural, quote

if TYPE_CHECKING:
    from biotrial.analysis.thresholds.curve_tables import CurveColumns


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help, rich_help_panel="Other curves")


@dataclass(frozen=True)
class CurveChoice:
    transactions: Annotated[
        bool, _flag("--transactions", "FRR against FAR, for each attempt limit.")
    ] = False
    searches: Annotated[
        bool, _flag("--searches", "The open-set DET: FNIR against FPIR, likewise.")
    ] = False
    cmc: Annotated[bool, _flag("--cmc", "The share of mates found by each rank.")] = False

    def chosen(self) -> Any:
        names = [name for name, given in vars(self).items() if given]
        if len(names) > 1:
            raise UsageError(f"choose one of --{' and --'.join(names)}")
        return names[0] if names else "attempts"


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
        int | None, typer.Option("--points", metavar="N", help="Thin to N points, for a plot.")
    ] = None,
    rank: Rank = 1,
    as_json: AsJson = False,
    force: Force = False,
    *,
    choosing: CurveChoice,
    replaying: Replaying,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """A DET, ROC or CMC curve as CSV or JSON.

    By default it is the exact curve of verification attempts, with the threshold of every point.

    Example: biotrial curve trial.db --by device -o det.csv
    """
    from biotrial.analysis.thresholds.curve_tables import Wanted
    from biotrial.api.curves import curve_tables
    from biotrial.schema.output import private_output

    if output:
        as_json = _wants_json(output, as_json, sources)
    wanted = Wanted(
        of=choosing.chosen(), policy=replaying.policy(), rank=rank, points=points, corners=corners
    )
    dataset = selecting.load(sources, reading, keys=by == "transaction")
    found = {}
    for level, table in curve_tables(dataset, wanted, by).items():
        if isinstance(table, str):
            warn(Message(f"No curve for {by} {quote(level)}: ", table, "."))
        else:
            found[level] = table
    write = _write_json if as_json else _write_csv
    if output:
        with private_output(output, "curve", force=force) as draft, draft.open("wb") as file:
            write(found, by, file)
        warn(f"Wrote {plural(sum(map(_length, found.values())), 'point')} to {output}.")
    else:
        write(found, by, sys.stdout.buffer)


def _wants_json(output: Path, as_json: bool, sources: list[Path]) -> bool:
    suffix = output.suffix.lower()
    if suffix != ".json" and (as_json or suffix != ".csv"):
        raise UsageError(f"{output} should end in {'.json' if as_json else '.csv or .json'}")
    if output.exists() and any(path.exists() and output.samefile(path) for path in sources):
        raise UsageError(f"{output} is a source; write the curve to another file")
    return suffix == ".json"


def _length(table: "CurveColumns") -> int:
    return len(next(iter(table.values())))


def _write_json(curves: "dict[str, CurveColumns]", by: str | None, file: BinaryIO) -> None:
    plain = curves[""] if by is None else {"groups": {by: curves}}
    file.write(json.dumps(plain, default=lambda column: column.tolist()).encode() + b"\n")


def _write_csv(curves: "dict[str, CurveColumns]", by: str | None, file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow import csv

    from biotrial.collector.export.formats import guarded

    tables = []
    for level, table in curves.items():
        named = table if by is None else {"group": guarded(level)} | table
        columns = {
            name: pa.repeat(values, _length(table)) if isinstance(values, int | str) else values
            for name, values in named.items()
        }
        tables.append(pa.table(columns))
    csv.write_csv(pa.concat_tables(tables), file)
