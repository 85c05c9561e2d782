"""The `compare` command."""

from typing import Annotated

import typer

from biotrial.cli.analyzing import NOT_MET
from biotrial.cli.options import AsJson, Dating, Estimating, Replaying, Selecting, Sources
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import print_json
from biotrial.schema.errors import UsageError, quote


def compare(
    sources: Sources,
    by: Annotated[
        str | None,
        typer.Option("--by", metavar="NAME", help="The column or factor; by default, device."),
    ] = None,
    between: Annotated[
        tuple[str, str] | None,
        typer.Option("--between", metavar="A B", help="The two levels, if there are more."),
    ] = None,
    margin: Annotated[
        list[str] | None,
        typer.Option(
            "--margin",
            metavar="FIGURE=MARGIN",
            help="How much worse the first may be, such as frr=2%. Repeatable.",
        ),
    ] = None,
    detail: Annotated[bool, typer.Option("--detail", "-d", help="Show every figure.")] = False,
    as_json: AsJson = False,
    *,
    replaying: Replaying,
    selecting: Selecting,
    dating: Dating,
    estimating: Estimating,
    reading: Reading,
) -> None:
    """Two devices, visits or groups, with an interval on each difference.

    Differences are paired by subject as far as the same people are in both. Given two sources and
    neither --by nor --between, it compares the sources. With --margin, the exit status is 3 unless
    the first is shown to be non-inferior.

    Example: biotrial compare trial.db --by visit --between 1 3
    """
    from biotrial.api import comparing

    policy, confidence = replaying.policy(), estimating.settings()
    stated = dict(map(_margin, margin or ()))
    margins = [*comparing.as_margins(stated)]
    if comparing.compares_sources(sources, by, between):
        loaded = [selecting.load([source], reading, **vars(dating)) for source in sources]
        found = comparing.compare_sources(sources, loaded, policy, confidence, margins)
    else:
        sources = [comparing.between_sites(source, by, between) for source in sources]
        dataset = selecting.load(sources, reading, keys=by == "transaction", **vars(dating))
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
