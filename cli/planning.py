"""The commands that create a trial and keep its plan."""

import json
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import print_json, say, warn
from biotrial.schema.errors import BiotrialError, UsageError

if TYPE_CHECKING:
    from biotrial.api.trials import Revision


def init(
    trial: Annotated[
        Path | None, typer.Argument(metavar="DB", help="The database to create, such as trial.db.")
    ] = None,
    plan: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Store this plan, a TOML file, in the new database."),
    ] = None,
    write_plan: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a plan with comments, for you to edit."),
    ] = None,
) -> None:
    """Create an empty database, or write a plan to start from.

    Example: biotrial init --write-plan plan.toml; edit it; biotrial init trial.db --plan plan.toml
    """
    if write_plan:
        if trial or plan:
            raise UsageError("give --write-plan alone; edit the plan, and then create the trial")
        if write_plan.exists():
            raise BiotrialError(f"{write_plan} already exists")
        write_plan.write_bytes((files("biotrial.schema") / "plan_template.toml").read_bytes())
        say(f"Wrote {write_plan}. Edit it, then: biotrial init trial.db --plan {write_plan}")
        return
    if not trial:
        raise UsageError("name the trial to create, or give --write-plan FILE")
    if trial.suffix.lower() == ".toml":
        raise UsageError(f"name the trial first: biotrial init trial.db --plan {trial}")
    from biotrial.api.trials import create_trial

    create_trial(trial, plan)
    say(f"Created {trial}.")


def plan(
    trial: Trial,
    amend: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Put this plan in force from now on.")
    ] = None,
    why: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The reason for the change, for the record.")
    ] = None,
    who: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Your name, for the record. The default is your login name."
        ),
    ] = None,
    history: Annotated[
        bool, typer.Option("--history", help="List the changes that have been made to the plan.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the plan in force, or amend it during a trial.

    Every revision is kept. Stored transactions keep the policy under which they were collected.

    Example: biotrial plan trial.db --amend plan.toml --why "The vendor raised the threshold"
    """
    from biotrial.api.trials import amend_plan, plan_revisions

    if bool(amend) != bool(why):
        raise UsageError("--amend FILE and --why TEXT go together")
    if amend and why and not amend_plan(trial, amend, why=why, who=who):
        warn(f"{amend} is already the plan in force, so nothing changed.")
        amend = None
        if not as_json:
            return
    if not (found := plan_revisions(trial)):
        raise BiotrialError(f"{trial} has no plan; give it one with --amend FILE --why TEXT")
    if as_json:
        listed = [asdict(each) | {"recorded": each.recorded.isoformat()} for each in found]
        print_json({"plan": found[-1].plan.model_dump(), "revisions": listed})
    elif history or amend:
        for revision in found if history else found[-1:]:
            _show(revision)
    else:
        for line in found[-1].text.splitlines():
            say(line.expandtabs())
    if amend and len(found) > 1:
        _caution(found[-1])


def _show(revision: "Revision") -> None:
    signed = f" by {revision.who}: {revision.why}" if revision.who else ""
    say(f"Revision {revision.number}, {revision.recorded:%Y-%m-%d %H:%M} UTC{signed}")
    if revision.number == 1:
        return
    for change in revision.changes:
        old, new = (
            "not set" if value is None else json.dumps(value, ensure_ascii=False)
            for value in (change.old, change.new)
        )
        say(f"  {change.setting}: {old} -> {new}")
    if not revision.changes:
        say("  no setting changed")


def _caution(revision: "Revision") -> None:
    for change in revision.changes:
        if change.old == "listed" and change.new is None:
            name = change.setting.removeprefix("devices.")
            warn(f"Transactions on {name} stay in the figures, but no longer count as progress.")
    if any(c.setting.startswith("policy.") or "threshold" in c.setting for c in revision.changes):
        warn("Earlier transactions keep their policy. `analyze` can replay one over them all.")
