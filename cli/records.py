"""The commands that merge, copy and check a trial's records."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from biotrial.cli.addresses import file_only
from biotrial.cli.options import AsJson, Trial, TrialOrHub
from biotrial.cli.outputs import Force
from biotrial.cli.terminal import print_json, say, warn
from biotrial.schema.advice import Message
from biotrial.schema.errors import UsageError, plural

if TYPE_CHECKING:
    from biotrial.api.checking import Finding
    from biotrial.api.records import Merged

EXAMPLES_SHOWN = 5
CONFLICTS_SHOWN = 10


def merge(
    trial: Trial,
    others: Annotated[
        list[Path],
        typer.Argument(metavar="OTHER...", parser=file_only, help="The databases to bring in."),
    ],
    on_conflict: Annotated[
        Literal["refuse", "keep", "both"],
        typer.Option(
            help="What to do where the records disagree: merge nothing, keep this database's "
            "version, or keep both."
        ),
    ] = "refuse",
    as_json: AsJson = False,
) -> None:
    """Copy the records of other databases into this one.

    Their corrections, diaries, volunteers and plans come too. Anyone who was erased in one of them
    is erased here. The order does not matter, and merging a second time adds nothing.

    Example: biotrial merge all.db laptop-1.db laptop-2.db
    """
    from biotrial import api

    results = api.merge(trial, *others, on_conflict=on_conflict)
    if as_json:
        print_json(list(map(asdict, results)))
        return
    for merged in results:
        _tell_merged(
            merged, "both versions kept" if on_conflict == "both" else "left as they are here"
        )


def _tell_merged(merged: "Merged", settled: str) -> None:
    stored = merged.attempts
    others = {
        "offline score": merged.comparisons,
        "scan": merged.scans,
        "correction": merged.corrections,
        "diary note": merged.diary,
        "act": merged.acts,
        "crew member": merged.crew,
        "plan revision": merged.plans,
        "withdrawal": merged.withdrawals,
    }
    parts = [
        f"{plural(stored.added, 'attempt')} added",
        stored.repeated and f"{stored.repeated:,} already stored",
        stored.withdrawn and f"{stored.withdrawn:,} left out because those people withdrew",
        stored.expired and f"{stored.expired:,} left out because they are past retention",
        *(count and plural(count, noun) for noun, count in others.items()),
    ]
    say(f"{merged.name}: {', '.join(part for part in parts if part)}.")
    if merged.conflicts:
        warn(f"  {plural(len(merged.conflicts), 'conflict')}, {settled}:")
    for line in (*merged.conflicts[:CONFLICTS_SHOWN], *merged.notes):
        warn(Message("  ", line))


def backup(
    trial: Trial,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="Write the backup to this new file, or into this folder.",
        ),
    ],
    keep: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Afterwards, delete all but the latest N backups in the folder."
        ),
    ] = None,
) -> None:
    """Copy a database safely, even while it is in use.

    Example: biotrial backup trial.db -o /media/stick
    """
    from biotrial import api

    say(f"{api.backup(trial, output, keep=keep)}: copied and verified.")


def restore(
    trial: Trial,
    backup: Annotated[Path, typer.Argument(metavar="BACKUP", help="The backup to restore.")],
) -> None:
    """Put a backup in a database's place.

    The file that was there is kept under another name.

    Example: biotrial restore trial.db /media/stick/trial-20260504T170000Z.db
    """
    from biotrial import api

    aside = api.restore(trial, backup)
    say(f"{trial}: restored from {backup}.")
    if aside:
        warn(
            f"The file that was there is now {aside}. If it is sound, `biotrial merge` brings back "
            "what was logged since the backup. Then delete it, as no erasure will reach it."
        )


def export(
    trial: TrialOrHub,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The file to write: .csv, .jsonl, .parquet or .xlsx.",
        ),
    ],
    subject: Annotated[
        str | None, typer.Option(metavar="ID", help="Export only what is held about this person.")
    ] = None,
    site: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Of a hub, only this site. Repeatable.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Export only the records from this time on.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Export only the records before this time.")
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(
            metavar="ZONE", help="The time zone of --since and --until. The default is the plan's."
        ),
    ] = None,
    comparisons: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Also write the offline scores to this .csv or .parquet file."
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Write the attempts to a file, with any corrections applied.

    Importing that file gives the same figures.

    Example: biotrial export trial.db -o attempts.xlsx
    """
    from biotrial import api

    if isinstance(trial, Path):
        if site:
            raise UsageError("--site chooses among the sites of a hub")
    elif comparisons:
        raise UsageError("a hub holds no offline scores; export them from the site's own file")
    else:
        trial = replace(trial, sites=site or ())
    if comparisons and (subject or since or until or comparisons.resolve() == output.resolve()):
        raise UsageError("--comparisons takes a file of its own, and goes with the whole log")
    if comparisons:
        scores = api.export_comparisons(trial, comparisons, force=force)
        say(f"{comparisons}: {plural(scores, 'offline score')} written.")
    count = api.export(
        trial, output, subject=subject, since=since, until=until, timezone=timezone, force=force
    )
    say(f"{output}: {plural(count, 'attempt')} written.")


def check(trial: Trial, as_json: AsJson = False) -> None:
    """Check a database, and list what an assessor would query.

    The check fails, with exit status 1, only if the file is damaged or its records contradict each
    other.

    Example: biotrial check trial.db
    """
    from biotrial import api

    checked = api.check(trial)
    if as_json:
        print_json(asdict(checked))
    else:
        for finding in checked.findings:
            _tell_finding(finding)
        size = (
            f"{plural(checked.transactions, 'transaction')}, {plural(checked.attempts, 'attempt')}"
        )
        queries = plural(len(checked.findings), "finding") if checked.findings else "no findings"
        say(f"Passed: the file is sound; {size}, {queries}." if checked.passed else "Failed.")
    if not checked.passed:
        raise typer.Exit(1)


def _tell_finding(finding: "Finding") -> None:
    say(Message("FAIL  " if finding.fails else "Note  ", finding.message, "."))
    examples = [e.name + (f" on {e.device}" if e.device else "") for e in finding.examples]
    if examples:
        more = ", …" if len(examples) > EXAMPLES_SHOWN else ""
        say(f"      {', '.join(examples[:EXAMPLES_SHOWN])}{more}")
