"""The `analyze` command."""

from typing import Annotated

import typer

from biotrial.cli.options import AsJson, By, Estimating, Replaying, Selecting, Sources
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import print_json


def analyze(
    sources: Sources,
    by: By = None,
    detail: Annotated[bool, typer.Option("--detail", "-d", help="Show every figure.")] = False,
    as_json: AsJson = False,
    *,
    replaying: Replaying,
    selecting: Selecting,
    estimating: Estimating,
    reading: Reading,
) -> None:
    """Error rates, times and throughput, as recorded or under another policy.

    Example: biotrial analyze trial.db --max-attempts 2 --threshold 0.55 --by device
    """
    from biotrial.api import analyzing

    policy, confidence = replaying.policy(), estimating.settings()
    sample = selecting.load(sources, reading, keys="transaction" in (by or ()))
    analysis = analyzing.analyze(sample, policy=policy, confidence=confidence, by=by or ())
    if as_json:
        print_json(analysis.to_dict())
    else:
        from biotrial.cli.show import show_analysis

        show_analysis(analysis, detail=detail)
