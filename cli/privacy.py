"""The commands that take people out of a trial."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import harmless, print_json, say, warn
from biotrial.schema.errors import UsageError, plural

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count what would change.")]


def erase(
    trial: Trial,
    subject: Annotated[list[str], typer.Option(metavar="ID", help="The pseudonym. Repeatable.")],
    unseen: Annotated[
        bool, typer.Option("--unseen", help="Allow someone whose records have not arrived yet.")
    ] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove a person who withdrew consent. It cannot be undone.

    No later import or merge brings them back. Only the count of withdrawals remains.

    Example: biotrial erase trial.db --subject S017
    """
    from biotrial import api

    def run(*, only_count: bool) -> tuple[dict[str, int], str]:
        erased = api.erase(trial, *subject, unseen=unseen, dry_run=only_count)
        own = f"{plural(erased.transactions, 'transaction')} ({plural(erased.attempts, 'attempt')})"
        listed = f" and {plural(erased.candidates, 'place')} in others' candidate lists"
        return asdict(erased), own + listed * bool(erased.candidates)

    if not (yes or dry_run):
        _confirm(f"Erase {', '.join(subject)}, with {run(only_count=True)[1]}")
    counts, words = run(only_count=dry_run)
    if as_json:
        print_json(counts)
    else:
        say(f"{'Would erase' if dry_run else 'Erased'} {words}.")
    if not dry_run:
        warn("Backups, exports, reports, imported files and other laptops still hold their copies.")


def retention(
    trial: Trial,
    days: Annotated[int, typer.Option(metavar="N", help="How long records keep identifiers.")],
    secret: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Random bytes that give each run the same stand-ins."),
    ] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove subject identifiers from old records, keeping their figures. It cannot be undone.

    Example: biotrial retention site.db --days 90 --yes
    """
    from biotrial import api

    key = secret.read_bytes() if secret else None
    if not (yes or dry_run):
        count = api.apply_retention(trial, days, secret=key, dry_run=True).transactions
        _confirm(f"Remove the identifiers from {plural(count, 'transaction')}")
    retired = api.apply_retention(trial, days, secret=key, dry_run=dry_run)
    if as_json:
        print_json(asdict(retired))
        return
    what = (
        f"{plural(retired.people, 'identifier')} from {plural(retired.transactions, 'transaction')}"
    )
    say(f"{'Would remove' if dry_run else 'Removed'} {what}.")
    if retired.still_named:
        warn(
            f"{retired.still_named:,} of them are still on newer records. An analysis that spans "
            "both counts each as two people, which narrows its intervals."
        )
    if retired.undated:
        warn(f"{plural(retired.undated, 'transaction')} with no date stayed as they were.")


def _confirm(action: str) -> None:
    if not sys.stdin.isatty():
        raise UsageError(f"{action}? It cannot be undone; add --yes to go ahead.")
    typer.confirm(harmless(f"{action}, for good?"), abort=True, err=True)
