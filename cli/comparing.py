"""The `compare` command."""

from typing import Annotated

import typer

from biotrial.cli.analyzing import NOT_MET
from biotrial.cli.options import AsJson, Estimating, Replaying, Selecting, Sources, Spanning
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import print_json
from biotrial.schema.errors import UsageError, quote


def compare(
    sources: Sources,
    by: Annotated[
        str | None,
        typer.Option(
            "--by",
            metavar="NAME",
            help="The column or factor whose values to compare. The default is device.",
        ),
    ] = None,
    between: Annotated[
        tuple[str, str] | None,
        typer.Option(
            "--between",
            metavar="A B",
            help="The two values to compare, if there are more than two.",
        ),
    ] = None,
    margin: Annotated[
        list[str] | None,
        typer.Option(
            "--margin",
            metavar="FIGURE=MARGIN",
            help="How much worse the first may be, such as frr=2%. You can repeat this.",
        ),
    ] = None,
    detail: Annotated[bool, typer.Option("--detail", "-d", help="Show every figure.")] = False,
    as_json: AsJson = False,
    *,
    replaying: Replaying,
    selecting: Selecting,
    spanning: Spanning,
    estimating: Estimating,
    reading: Reading,
) -> None:
    """Compare two devices, visits or groups.

    By default it compares two devices. Given two sources and neither --by nor --between, it
    compares the sources. Each difference has an interval, and is paired by person where the same
    people are in both.

    With --margin, the exit status is 3 unless the first is shown to be no worse than the margin
    allows.

    Example: biotrial compare trial.db --by visit --between 1 3
    """
    from biotrial.api import comparing

    policy, confidence = replaying.policy(), estimating.settings()
    stated = dict(map(_margin, margin or ()))
    margins = [*comparing.as_margins(stated)]
    if comparing.compares_sources(sources, by, between):
        loaded = [selecting.load([source], reading, **vars(spanning)) for source in sources]
        found = comparing.compare_sources(sources, loaded, policy, confidence, margins)
    else:
        sources = [comparing.between_sites(source, by, between) for source in sources]
        dataset = selecting.load(sources, reading, keys=by == "transaction", **vars(spanning))
        found = comparing.compare(
            dataset, by=by, between=between, policy=policy, confidence=confidence, margin=stated
        )
    if as_json:
        print_json(found.to_dict())
    else:
        from biotrial.cli.show import show

        show(comparing.comparison_screen(found, detail=detail))
    if not found.non_inferior:
        raise typer.Exit(NOT_MET)


def _margin(text: str) -> tuple[str, str]:
    figure, _, size = text.rpartition("=")
    if not figure:
        raise UsageError(f"--margin {quote(text)} should name its figure, like frr=2%")
    return figure, size
