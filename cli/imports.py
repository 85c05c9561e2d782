"""The `imports` and `withdraw-import` commands."""

import sys
from typing import Annotated

import typer

from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import console, harmless, print_json, say, table
from biotrial.schema.errors import UsageError, plural


def imports(
    trial: Trial,
    skipped: Annotated[
        int | None,
        typer.Option(
            metavar="NUMBER", help="Show the rows that the import with this number set aside."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the files that were imported, with their hashes.

    Example: biotrial imports trial.db
    """
    from biotrial.api.imports import list_imports, skipped_rows, to_plain

    if skipped is not None:
        rows = skipped_rows(trial, skipped)
        if as_json:
            print_json([{"problem": problem, "row": row} for problem, row in rows])
        for problem, row in [] if as_json else rows:
            say(problem + (f"\n    {row[:200]}" if row else ""))
        return
    records = list_imports(trial)
    if as_json:
        print_json(to_plain(records))
        return
    if not records:
        say("Nothing has been imported.")
        return
    listing = table("No.", "File", "Imported (UTC)", "SHA-256", "Added", "Bad rows", left=4)
    for r in records:
        name = harmless(r.name) + (" (withdrawn)" if r.withdrawn else "")
        when = f"{r.imported:%Y-%m-%d %H:%M}"
        added = plural(r.comparisons, "score") if r.comparisons else f"{r.added:,}"
        added = plural(r.added, "scan") if r.format == "scans" else added
        listing.add_row(str(r.number), name, when, r.sha256[:12], added, f"{r.skipped:,}")
    console().print(listing)
    for r in records:
        if r.withdrawn:
            say(
                f"{r.withdrawn_by} withdrew {r.number} on {r.withdrawn:%Y-%m-%d}: {r.withdrawn_why}"
            )


def withdraw_import(
    trial: Trial,
    number: Annotated[
        int, typer.Argument(help="The import's number, which `biotrial imports` shows.")
    ],
    why: Annotated[str, typer.Option(help="The reason, for the record.")] = "not stated",
    who: Annotated[
        str | None, typer.Option(help="Your name, for the record. The default is your login name.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Remove the attempts that one import brought in.

    You can then import a corrected file in its place.

    Example: biotrial withdraw-import trial.db 3 --why "wrong time zone"
    """
    from biotrial import api

    if not yes:
        if not sys.stdin.isatty():
            raise UsageError("this removes attempts: add --yes to go ahead")
        for record in api.list_imports(trial):
            if record.number == number:
                typer.confirm(harmless(f"Remove the attempts of {record.name}?"), abort=True)
    done = api.withdraw_import(trial, number, who=who, why=why)
    say(f"Import {number} is withdrawn: {plural(done.removed, 'attempt')} removed.")
    if done.comparisons:
        say(f"{plural(done.comparisons, 'offline score')} removed.")
    if done.scans:
        say(f"{plural(done.scans, 'scan')} removed.")
    if done.kept:
        say(f"{done.kept:,} stay, because another import or a station brought them too.")
    if done.corrections:
        say(f"{plural(done.corrections, 'correction')} of the removed attempts went with them.")
