"""The commands that create a trial and keep its plan."""

from pathlib import Path
from typing import Annotated

import typer

from biotrial.cli.options import Trial
from biotrial.cli.terminal import say


def init(
    trial: Trial,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="The plan, in TOML.")] = None,
) -> None:
    """Create a trial, with or without a plan."""
    from biotrial.schema.database import storing
    from biotrial.schema.revisions import read_plan_file, store_plan

    text = read_plan_file(plan) if plan else None
    with storing(trial, must_be_new=True) as database:
        if text is not None:
            store_plan(database, text)
    say(f"Created {trial}.")
