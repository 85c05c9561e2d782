"""The `curve` command."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from biotrial.cli.analyzing import Rank
from biotrial.cli.options import AsJson, Replaying, Selecting, Sources, option
from biotrial.cli.outputs import Force
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import warn
from biotrial.schema.advice import Message
from biotrial.schema.errors import UsageError, plural, quote

_flag = partial(option, panel="Other curves", default=True)


@dataclass(frozen=True)
class CurveChoice:
    transactions: Annotated[
        bool, _flag(None, "Give FRR against FAR, for each attempt limit.", "--transactions")
    ] = False
    searches: Annotated[
        bool,
        _flag(
            None, "Give FNIR against FPIR (the open-set DET), for each attempt limit.", "--searches"
        ),
    ] = False
    cmc: Annotated[
        bool,
        _flag(
            None, "Give the share of searches that found the right person by each rank.", "--cmc"
        ),
    ] = False
    pad: Annotated[
        bool, _flag(None, "Give BPCER against APCER, for each species of attack.", "--pad")
    ] = False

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
        str | None,
        typer.Option(
            "--by", metavar="NAME", help="Give one curve for each value of this column or factor."
        ),
    ] = None,
    corners: Annotated[
        bool, typer.Option("--corners", help="Leave out points along straight stretches.")
    ] = False,
    points: Annotated[
        int | None, typer.Option("--points", metavar="N", help="Keep only N points, for a plot.")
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
    """Write the points of a DET, ROC or CMC curve as CSV or JSON.

    By default it gives the exact curve of verification attempts, with the threshold of every point.

    Example: biotrial curve trial.db --by device -o det.csv
    """
    from biotrial.api.curves import Wanted, curve_tables, write_curves

    if output:
        as_json = _wants_json(output, as_json, [own for own in sources if isinstance(own, Path)])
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
    written = write_curves(found, by, output, as_json=as_json, force=force)
    if output:
        warn(f"Wrote {plural(written, 'point')} to {output}.")


def _wants_json(output: Path, as_json: bool, sources: list[Path]) -> bool:
    suffix = output.suffix.lower()
    if suffix != ".json" and (as_json or suffix != ".csv"):
        raise UsageError(f"{output} should end in {'.json' if as_json else '.csv or .json'}")
    if output.exists() and any(path.exists() and output.samefile(path) for path in sources):
        raise UsageError(f"{output} is a source; write the curve to another file")
    return suffix == ".json"
