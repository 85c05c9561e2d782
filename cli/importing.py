"""The `import` command."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biotrial.cli.asking import asking
from biotrial.cli.how_read import tell_how_read
from biotrial.cli.options import Trial
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import say, warn
from biotrial.schema.advice import Message
from biotrial.schema.errors import PROBLEMS_SHOWN, BiotrialError, UsageError, plural
from biotrial.schema.interrupts import until_stopped

if TYPE_CHECKING:
    from biotrial.api.importing import Imported

LONG_IMPORT = 8 * 2**20  # bytes


def import_(
    trial: Trial,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE...", help="The files to read. Write - for standard input."),
    ] = None,
    comparisons: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Add offline scores from a list of pairs or a matrix. You can repeat this.",
        ),
    ] = None,
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Read who really came to a gate from this log of badge or wristband scans.",
        ),
    ] = None,
    truth_window: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="The longest time that one passage of the gate can take. The default is 30.",
        ),
    ] = None,
    truth_offset: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="How far the gate's clock is ahead of the scanner's. By default it is estimated.",
        ),
    ] = None,
    follow: Annotated[
        bool,
        typer.Option(
            "--follow",
            help="Keep reading these files or folders as they grow, until you press Ctrl+C.",
        ),
    ] = False,
    from_path: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Take the site or the device from each file's path."),
    ] = None,
    save_mapping: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the reading options, for --mapping next time."),
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Read log files into a database.

    The database is created if it does not exist. If any row is bad, nothing is stored. Importing a
    file a second time adds nothing.

    Example: biotrial import trial.db monday.xlsx --timezone Europe/London
    """
    from biotrial.api import reading as mapping
    from biotrial.api.importing import Stored, import_files

    options, files, comparisons = reading.options(), files or [], comparisons or []
    if not (files or comparisons or truth) or (follow and (comparisons or truth)):
        raise UsageError("name the logs to import or to follow, or add --comparisons or --truth")
    if save_mapping:
        mapping.check_mapping_path(save_mapping)
    if follow:
        if save_mapping:
            mapping.save_mapping(options, save_mapping)
        _follow(trial, files, reading, from_path)
        return

    def store(reading: Reading) -> list["Imported"]:
        with _progress_bar(files) as progress:
            return import_files(
                trial,
                *files,
                comparisons=comparisons,
                truth=truth,
                truth_window=truth_window,
                truth_offset=truth_offset,
                read=reading.options(),
                skip_bad=reading.skip_bad,
                from_path=from_path,
                progress=progress,
            )

    imported, reading = asking([*files, *comparisons], reading, store, saves=not save_mapping)
    for place, one in enumerate(imported):
        tell_how_read(one.source, after=imported[place - 1].source if place else None)
        tell_stored(one)
        for problem in one.problems[:PROBLEMS_SHOWN]:
            warn(Message("  ", problem.located))
    for one in imported:
        if one.stored.skipped and one.stored == Stored(skipped=one.stored.skipped):
            raise BiotrialError(f"{one.source.name} holds only bad rows, and no attempts")
    if save_mapping:
        options, shown = reading.options(), {one.source.date_order() for one in imported} - {None}
        if len(shown) == 1:  # a later file may have only dates that could be read either way
            options = replace(options, date_order=shown.pop())
        mapping.save_mapping(options, save_mapping)


def _follow(trial: Path, paths: list[Path], reading: Reading, from_path: str | None) -> None:
    from biotrial.api.importing import following

    set_aside: dict[str, int] = {}
    polls = following(trial, paths, reading.options(), reading.skip_bad, from_path)
    with polls as all_news, until_stopped():
        warn(f"Following {', '.join(map(str, paths))}. Press Ctrl+C to stop.")
        for news in all_news:
            if isinstance(news, BiotrialError):
                warn(Message("Error: ", news.message))
                warn("The file will be tried again when it changes.")
                continue
            name, stored = news.source.file_name, news.stored
            if name not in set_aside:
                tell_how_read(news.source)
            if stored.added or stored.skipped != set_aside.get(name, 0):
                tell_stored(replace(news, stored=replace(stored, repeated=0)))
            set_aside[name] = stored.skipped


@contextmanager
def _progress_bar(files: list[Path]) -> Iterator[Callable[[int], None] | None]:
    size = sum(file.stat().st_size for file in files if file.is_file())
    if size < LONG_IMPORT or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Importing", total=size)
        # Storing trails reading, so the bar must not look finished before it is.
        yield lambda read: bar.update(task, completed=min(read, size) * 0.95)


def tell_stored(imported: "Imported") -> None:
    stored, offline = imported.stored, imported.missing_pairs is not None
    scans = imported.source.format == "scans"
    noun = "offline score" if offline else "scan" if scans else "attempt"
    parts = [
        f"{plural(stored.added, noun)} added",
        stored.repeated and f"{stored.repeated:,} already stored",
        stored.withdrawn and f"{stored.withdrawn:,} left out because those people withdrew",
        stored.expired and f"{stored.expired:,} left out because they are past retention",
        stored.skipped and f"{plural(stored.skipped, 'bad row')} set aside",
        imported.missing_pairs and f"{plural(imported.missing_pairs, 'pair')} still missing",
    ]
    say(f"{imported.source.name}: {', '.join(part for part in parts if part)}.")
    if imported.truth:
        for line in imported.truth.summary():
            say(line)
    elif scans and stored.added:
        say("They will be joined to the gate's log once that is imported.")
