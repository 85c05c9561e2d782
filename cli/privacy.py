"""The commands that take people out of a trial."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import harmless, print_json, say, warn
from biotrial.schema.errors import BiotrialError, UsageError, plural, quote

if TYPE_CHECKING:
    from biotrial.api import Erased

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Count what would change, and change nothing.")
]


def erase(
    trial: Trial,
    subject: Annotated[
        list[str],
        typer.Option(
            metavar="ID", help="The pseudonym of the person to erase. You can repeat this."
        ),
    ],
    unseen: Annotated[
        bool,
        typer.Option(
            "--unseen", help="Erase someone even though none of their records has arrived yet."
        ),
    ] = False,
    exact: Annotated[
        bool,
        typer.Option(
            "--exact",
            help="Erase only this exact spelling, and not those that differ in case or hyphens.",
        ),
    ] = False,
    everywhere: Annotated[
        bool,
        typer.Option(
            "--everywhere",
            help="Also replace the pseudonym in device names and factors, even if it is an "
            "ordinary word.",
        ),
    ] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove a person's records for good, as when they withdraw consent.

    This cannot be undone, and no later import or merge brings them back. Only the number of
    withdrawals is kept.

    Example: biotrial erase trial.db --subject S017
    """
    from biotrial import api

    def run(*, only_count: bool) -> tuple["Erased", str]:
        erased = api.erase(
            trial, *subject, unseen=unseen, exact=exact, everywhere=everywhere, dry_run=only_count
        )
        own = f"{plural(erased.transactions, 'transaction')} ({plural(erased.attempts, 'attempt')})"
        own += f", {plural(erased.scans, 'scan')}" * bool(erased.scans)
        own += f", {plural(erased.comparisons, 'offline score')}" * bool(erased.comparisons)
        own += f", {plural(erased.references, 'reference')} on devices" * bool(erased.references)
        listed = f" and {plural(erased.candidates, 'place')} in the results of others' searches"
        spelt = f", some under {', '.join(map(quote, erased.spellings))}"
        return erased, own + listed * bool(erased.candidates) + spelt * bool(erased.spellings)

    if not (yes or dry_run):
        _confirm(f"Erase {', '.join(subject)}, with {run(only_count=True)[1]}")
    erased, words = run(only_count=dry_run)
    if as_json:
        print_json(asdict(erased))
    else:
        say(f"{'Would erase' if dry_run else 'Erased'} {words}.")
    if erased.left_in:
        warn(
            f"The same text appears in {', '.join(erased.left_in)}, where it may mean something "
            "else. If it means this person, run the command again with --everywhere."
        )
    if not dry_run:
        warn("Backups, exports, reports, imported files and other laptops still hold their copies.")


def retention(
    trial: Trial,
    days: Annotated[
        int, typer.Option(metavar="N", help="How many days records keep their identifiers.")
    ],
    delete: Annotated[
        bool,
        typer.Option("--delete", help="Delete the old records, and not just their identifiers."),
    ] = False,
    secret: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A file of random bytes. With it, a person gets the same stand-in name in every "
            "run.",
        ),
    ] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Take the identifiers off old records, or delete those records.

    This cannot be undone. Try it with --dry-run first.

    Example: biotrial retention site.db --days 90 --yes
    """
    from biotrial import api

    key = secret.read_bytes() if secret else None
    if not (yes or dry_run):
        due = api.apply_retention(trial, days, delete=delete, secret=key, dry_run=True)
        action = "Delete" if delete else "Remove the identifiers from"
        scores = f", and delete {plural(due.comparisons, 'offline score')}" * bool(due.comparisons)
        _confirm(f"{action} {plural(due.transactions, 'transaction')}{scores}")
    retired = api.apply_retention(trial, days, delete=delete, secret=key, dry_run=dry_run)
    if as_json:
        print_json(asdict(retired))
        return
    what = plural(retired.transactions, "transaction")
    if delete:
        say(f"{'Would delete' if dry_run else 'Deleted'} {what}.")
    else:
        people = plural(retired.people, "identifier")
        say(f"{'Would remove' if dry_run else 'Removed'} {people} from {what}.")
    if retired.comparisons:
        scores = plural(retired.comparisons, "offline score")
        why = "" if delete else ", between older and newer records, that would show who is who"
        say(f"{'Would delete' if dry_run else 'Deleted'} {scores}{why}.")
    if retired.still_named and not delete:
        warn(
            f"{retired.still_named:,} of them are still on newer records. An analysis that spans "
            "both cannot tell who is who, and has wider intervals."
        )
    if retired.undated:
        warn(f"{plural(retired.undated, 'transaction')} with no date stayed as they were.")


def remove_references(
    trial: Trial,
    subject: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Delete only this person's references. You can repeat this."
        ),
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete a trial's fingerprints or other references from the devices that it drives.

    Run it at the end of the trial, on each machine that enrolled people. The records stay.

    Example: biotrial remove-references trial.db
    """
    from biotrial import api

    if not yes:
        _confirm(f"Remove the references of {', '.join(subject or ['everyone in the trial'])}")
    removed = api.remove_references(trial, *subject or ())
    if as_json:
        print_json(asdict(removed))
    else:
        say(f"Removed {plural(removed.references, 'reference')}.")
    if removed.problems:
        raise BiotrialError("\n".join(removed.problems))


def _confirm(action: str) -> None:
    if not sys.stdin.isatty():
        raise UsageError(f"{action}? It cannot be undone; add --yes to go ahead.")
    typer.confirm(harmless(f"{action}, for good?"), abort=True, err=True)
