"""Getting files into a trial, once or as they grow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from biotrial.api.score_files import ComparisonSources, open_comparisons
from biotrial.api.truth import ScanSource, refuse_settings, scan_file
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.site_zone import in_site_zone
from biotrial.collector.importing.follow import Follower, check_followable
from biotrial.collector.importing.from_path import PathPattern
from biotrial.collector.importing.importer import Imported, import_source
from biotrial.collector.importing.sources import read_files
from biotrial.collector.ingest.source import Source
from biotrial.collector.ingest.writer import Stored, Writer
from biotrial.collector.trials.access import create_if_absent, deliver, storing, write_trial
from biotrial.schema.errors import BiotrialError
from biotrial.schema.plan import Plan
from biotrial.schema.store.database import is_database
from biotrial.schema.store.plans import current_plan

__all__ = ["Imported", "Source", "Stored", "following", "import_files"]


def import_files(
    trial: Path | str,
    *files: Path | str,
    comparisons: ComparisonSources = None,
    truth: ScanSource = None,
    truth_window: float | None = None,
    truth_offset: float | None = None,
    read: ReadOptions | None = None,
    skip_bad: bool = False,
    from_path: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> list[Imported]:
    """Store all the files or none. The trial is created if need be; repeats add nothing.

    `from_path` is a pattern such as "{site}/{device}.csv". `progress` is told how many bytes have
    been read. `comparisons` are offline scores, as files or DataFrames, and are stored last.
    `truth` holds scans, which are stored with the window and the offset, as `load` takes them.
    """
    plan = Plan()
    if is_database(Path(trial)):
        with write_trial(trial) as database:
            plan = current_plan(database)
    options, paths = in_site_zone(read, plan), [Path(file) for file in files]
    # Before the trial is held, since a pipe may be idle for hours.
    pattern = PathPattern(from_path) if from_path else None
    own_options = pattern.reading if pattern and options.site_zone else None
    sources = read_files(paths, options, progress, own_options)
    if pattern:
        sources = pattern.applied_to_each(sources, paths)
    scores = open_comparisons(comparisons, options, with_logs=bool(paths))
    if not (scans := scan_file(truth, options, alone=not (paths or scores), skip_bad=skip_bad)):
        refuse_settings(truth_window, truth_offset)
    with storing(trial) as database:
        writer = Writer(database)
        imported = [
            import_source(writer, replace(source, timezone=options.timezone), skip_bad=skip_bad)
            for source in sources
        ]
        for source in (each.source for each in imported if each.source.station_actions):
            from biotrial.collector.stations.notes import store_saved

            store_saved(database, source)
        if scans:
            from biotrial.collector.importing.scan_imports import import_scans

            imported.append(import_scans(database, scans, truth_window, truth_offset))
        if scores:
            from biotrial.api.offline_imports import import_comparisons  # it needs the analysis

            imported += import_comparisons(database, plan, scores, skip_bad=skip_bad)
        return imported


@contextmanager
def following(
    trial: Path, paths: Sequence[Path], read: ReadOptions, skip_bad: bool, from_path: str | None
) -> Iterator[Iterator[Imported | BiotrialError]]:
    """Gives, without end, each import of new rows from these files or folders, and each refusal."""
    check_followable(paths, read)
    pattern = PathPattern(from_path) if from_path else None
    create_if_absent(trial)
    with write_trial(trial) as database:
        yield Follower(database, paths, read, skip_bad, pattern).run(lambda: deliver(database))
