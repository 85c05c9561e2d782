"""From trial databases, files and DataFrames, or from a hub, to one data set."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from biotrial.analysis.audit import with_beginning
from biotrial.analysis.dataset.dataset import Dataset as Dataset
from biotrial.analysis.dataset.dataset import prepare
from biotrial.analysis.dataset.detector import with_detector
from biotrial.analysis.dataset.levels import select
from biotrial.analysis.dataset.period import window_of, within
from biotrial.api.period_bounds import Moment, bounds_of
from biotrial.api.score_files import ComparisonSources, open_comparisons
from biotrial.api.truth import Scanning, ScanSource, scan_file
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.site_zone import in_site_zone
from biotrial.collector.ingest.source import Source
from biotrial.collector.trials.access import read_trial, scratch_trial
from biotrial.schema.errors import DatabaseError, UsageError
from biotrial.schema.hub import Hub, is_hub
from biotrial.schema.plan import Plan, parse_plan
from biotrial.schema.records import Records
from biotrial.schema.remarks import reading_notes
from biotrial.schema.store.comparisons import any_stored
from biotrial.schema.store.database import Database, is_database
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.plans import current_plan, read_plan_file, site_timezone
from biotrial.schema.store.trail import read_audit_records, read_trail
from biotrial.schema.trail import Trail

if TYPE_CHECKING:
    import pandas as pd

Loadable: TypeAlias = "Path | str | Hub | pd.DataFrame"
Where: TypeAlias = Mapping[str, str | Sequence[str]]

DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


class LoadOptions(TypedDict, total=False):
    """As for `load`."""

    distance: bool | None
    plan: Path | str | None
    comparisons: ComparisonSources
    truth: ScanSource
    truth_window: float | None
    truth_offset: float | None
    pad_threshold: float | None
    pad_higher: str | None
    read: ReadOptions | None
    skip_bad: bool
    on_read: Callable[[Source], object] | None


def load(
    *sources: Loadable,
    where: Where | None = None,
    since: Moment = None,
    until: Moment = None,
    distance: bool | None = None,
    plan: Path | str | None = None,
    comparisons: ComparisonSources = None,
    truth: ScanSource = None,
    truth_window: float | None = None,
    truth_offset: float | None = None,
    pad_threshold: float | None = None,
    pad_higher: str | None = None,
    read: ReadOptions | None = None,
    skip_bad: bool = False,
    keys: bool = False,
    for_report: bool = True,
    on_read: Callable[[Source], object] | None = None,
    thin: Callable[[Source], Source] | None = None,
) -> Dataset:
    """The sources' attempts, each counted once, ready for any number of analyses.

    `since` and `until` keep the transactions that started from one time and before another.
    `plan` is a plan file to use in place of the first database's. `keys` keeps the transactions'
    names. `on_read` is told of each file once it has been read. `thin` may stand in for a
    log that is the only source. `pad_threshold` judges every `pad_score` anew, and `pad_higher`
    says whether higher ones point to an "attack" or to "bona fide". `comparisons` are offline
    scores, as files or DataFrames, to add to any that a trial holds. So do the scans in `truth`,
    which say who came to a gate. `truth_window` is the longest passage in seconds, and
    `truth_offset` is how far the gate's clock is ahead, if it is not to be estimated.
    Unless it is `for_report`, it leaves out the diary and the corrections, which a report lists.
    """
    if not sources:
        raise UsageError("name a database or a log file")
    keys = keys or "transaction" in (where or {}) or "transaction!" in (where or {})

    def settled(own: Plan) -> Plan:
        in_force = parse_plan(read_plan_file(Path(plan))) if plan else own
        return with_detector(in_force, pad_threshold, pad_higher)

    typed_zone = read.timezone if read else None
    if hub := hub_among(sources, comparisons, truth, truth_window, truth_offset):
        from biotrial.api.hub_loading import narrowed, opened

        with opened(narrowed(hub, where)) as loader:
            bounds = bounds_of(since, until, lambda: typed_zone or loader.timezone())
            dataset = loader.narrowed(
                window=window_of(bounds) if any(bounds) else hub.window
            ).dataset(settled=settled, distance=distance, keys=keys, for_report=for_report)
    else:
        scanning = partial(Scanning, window=truth_window, offset=truth_offset)
        files = _Files(sources, comparisons, truth, read, skip_bad, on_read, thin)
        dataset = files.dataset(settled, scanning, distance, keys=keys, for_report=for_report)
        bounds = bounds_of(since, until, lambda: typed_zone or dataset.plan.timezone)
    given: dict[str, object] = {
        "plan": plan,
        "comparisons": comparisons,
        "distance": distance,
        "read": read,
    }
    given |= {"truth": truth, "truth_window": truth_window, "truth_offset": truth_offset}
    given |= {"pad_threshold": pad_threshold, "pad_higher": pad_higher, "skip_bad": skip_bad}
    dataset = replace(dataset, trail=with_beginning(replace(dataset.trail, options=given), dataset))
    dataset = within(dataset, bounds)
    if not where:
        return dataset
    conditions = {name: [own] if isinstance(own, str) else [*own] for name, own in where.items()}
    chosen = select(dataset, where)
    trail = replace(dataset.trail, where=conditions, is_selection=chosen is not dataset)
    return replace(chosen, trail=trail, whole=dataset if for_report else None)


def hub_among(sources: Sequence[object], *additions: object) -> Hub | None:
    """A hub stands alone, with none of the `additions` that are joined to a log."""
    if not (hubs := [Hub.of(source) for source in sources if is_hub(source)]):
        return None
    if len(sources) > 1 or any(each is not None for each in additions):
        raise UsageError("a hub is read by itself, with no other source, scans or offline scores")
    return hubs[0]


@dataclass(frozen=True)
class _Files:
    """Trials, logs and DataFrames. See `load` for the rest."""

    sources: Sequence[Any]
    comparisons: ComparisonSources
    truth: ScanSource
    read: ReadOptions | None
    skip_bad: bool
    on_read: Callable[[Source], object] | None
    thin: Callable[[Source], Source] | None

    def dataset(
        self,
        settled: Callable[[Plan], Plan],
        scanning: Callable[..., Scanning],
        distance: bool | None,
        *,
        keys: bool,
        for_report: bool,
    ) -> Dataset:
        paths = [Path(source) for source in self.sources if isinstance(source, Path | str)]
        frames = [source for source in self.sources if not isinstance(source, Path | str)]
        trials = [p for p in paths if p.suffix.lower() in DATABASE_SUFFIXES or is_database(p)]
        skip_bad = self.skip_bad
        with ExitStack() as stack:
            databases = [stack.enter_context(_opened(path)) for path in trials]
            in_force = settled(current_plan(databases[0]) if databases else Plan())
            options = in_site_zone(self.read, in_force)
            logs = list(_logs([path for path in paths if path not in trials], frames, options))
            zone = options.timezone or (site_timezone(databases[0]) if databases else None)
            scores = open_comparisons(self.comparisons, options, with_logs=bool(logs))
            scans = scan_file(self.truth, options, alone=not (logs or scores), skip_bad=skip_bad)
            if self.thin and len(logs) == 1 and not (databases or scores or scans):
                logs = [self.thin(logs[0])]
            records, trial = stack.enter_context(
                _records(databases, logs, skip_bad, keys, bool(scores))
            )
            if self.on_read:
                for log in [*logs, scans.source] if scans else logs:
                    self.on_read(log)
            records = scanning(scans, plan=in_force).joined(records, trial)
            trail = replace(_trail(trial, logs, for_report), plan=in_force)
            trail = replace(trail, stored=bool(databases), for_report=for_report, paths=paths)
            in_force = in_force.model_copy(update={"timezone": in_force.timezone or zone})
            dataset = prepare(records, in_force, distance=distance)
            if scores or records.attempts.id is not None:
                from biotrial.api.offline import with_offline_scores

                dataset = with_offline_scores(dataset, trial, scores, skip_bad=skip_bad)
        return replace(dataset, trail=trail)


def _trail(trial: Database | None, logs: list[Source], for_report: bool) -> Trail:
    if trial is None:
        return Trail(notes=reading_notes(logs[0].remarks))
    trail = read_trail(trial)
    return replace(trail, audit_records=read_audit_records(trial)) if for_report else trail


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    if not path.exists():
        raise DatabaseError(f"{path} does not exist")
    with read_trial(path) as database, database.reading():
        yield database


def _logs(
    paths: list[Path], frames: "list[pd.DataFrame]", options: ReadOptions
) -> Iterator[Source]:
    """The readers are slow to import, and a trial needs none of them."""
    if paths:
        from biotrial.collector.importing.sources import read_files

        yield from read_files(paths, options)
    for frame in frames:
        from biotrial.collector.files.objects import read_frame

        yield read_frame(frame, options)


@contextmanager
def _records(
    trials: list[Database], logs: list[Source], skip_bad: bool, keys: bool, comparing: bool
) -> Iterator[tuple[Records, Database | None]]:
    """With the trial that they come from, which holds their offline comparisons."""

    def of(trial: Database) -> tuple[Records, Database]:
        return load_records(trial, keys=keys, attempt_ids=comparing or any_stored(trial)), trial

    if len(trials) == 1 and not logs:
        yield of(trials[0])
        return
    if len(logs) == 1 and not trials:
        from biotrial.collector.ingest.validation import Validation

        yield Validation(logs[0], skip_bad=skip_bad).records(keys=keys), None
        return

    from biotrial.collector.audit.merge import merge_into
    from biotrial.collector.importing.importer import import_source
    from biotrial.collector.ingest.writer import Writer

    # Through a scratch trial, so that overlaps and conflicts are judged as in a merge or import.
    with scratch_trial() as scratch:
        merge_into(scratch, trials)
        writer = Writer(scratch)
        for log in logs:
            import_source(writer, log, skip_bad=skip_bad)
            if log.station_actions:
                from biotrial.collector.stations.notes import store_saved

                store_saved(scratch, log)
        yield of(scratch)
