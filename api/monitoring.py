"""How a site is doing."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import cast, overload

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset, prepare
from biotrial.analysis.dataset.sites import zone_of
from biotrial.analysis.measures.timing import NO_CLOCK
from biotrial.analysis.monitoring.alerts import HISTORY_DAYS
from biotrial.analysis.monitoring.deployment import Deployment
from biotrial.analysis.monitoring.fleet_results import FleetOverview
from biotrial.analysis.monitoring.overview import Site, earliest_needed, with_left_out
from biotrial.analysis.monitoring.results import Operations
from biotrial.analysis.monitoring.sitetime import (
    DAY,
    LONGEST_PERIOD,
    MINUTE,
    SiteClock,
    last_of,
)
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.api.checkpoints import needed_from, resumed, unclocked_attempts
from biotrial.api.deliveries import known_until, notes_on_files
from biotrial.api.deployment import (
    acts_by,
    deployment_of,
    events_of,
    failures,
    find_known_site,
    histories_of,
    site_of_device,
)
from biotrial.api.when import LAST, When
from biotrial.collector.trials.access import read_trial
from biotrial.schema.acts import OF_SERVICE, Act
from biotrial.schema.clock import now
from biotrial.schema.errors import BiotrialError
from biotrial.schema.hub import Hub, is_hub
from biotrial.schema.records import known
from biotrial.schema.sites import named
from biotrial.schema.store import heartbeats
from biotrial.schema.store.database import Database
from biotrial.schema.store.facts import has_attempts
from biotrial.schema.store.periods import Periods, diary_between, latest_time
from biotrial.schema.store.plans import current_plan, site_timezone
from biotrial.schema.vocabulary import MICROSECONDS

AHEAD = 5 * MINUTE  # by which a clock may be fast without remark


@overload
def monitor(
    trial: Hub, when: When | None = None, *, device: str | None = None, site: str | None = None
) -> FleetOverview: ...
@overload
def monitor(
    trial: Path | str,
    when: When | None = None,
    *,
    device: str | None = None,
    site: str | None = None,
    brief: bool = False,
) -> Operations: ...
def monitor(
    trial: Path | str | Hub,
    when: When | None = None,
    *,
    device: str | None = None,
    site: str | None = None,
    brief: bool = False,
) -> Operations | FleetOverview:
    """A trial's figures, trends and alerts for a period; by default, the day up to now.

    It writes nothing to the trial. Checkpoints beside it spare the reading of older records.
    `brief` is quicker: it gives the period before only as a whole, and not by device or site.
    For a hub, it is `monitor_fleet`.
    """
    if isinstance(trial, Hub) or is_hub(trial):
        from biotrial.api.fleet import monitor_fleet  # a trial needs no PostgreSQL driver

        return monitor_fleet(trial, when, site=site, device=device)
    with read_trial(trial) as database:
        result, judged = observe(database, when or When(), device, site, brief=brief)
        if when is None or when.at is None:
            with database.reading():
                result = replace(result, notes=[*failures(database, judged.clock), *result.notes])
    return result


def monitor_site_alone(trial: Path, when: When, site: str, device: str | None = None) -> Operations:
    """As `monitor`, for someone who may know nothing of the rest of the trial."""
    with read_trial(trial) as database:
        if up_to_date := when.at == LAST:
            present = When(period="1s", timezone=when.timezone)
            seen = observe(database, present, None, site, alone=True)[0].site.last_seen
            when = replace(when, at=seen and seen.replace(microsecond=0) + timedelta(seconds=1))
        return observe(database, when, device, site, alone=True, every_act=up_to_date)[0]


def observe(
    database: Database,
    when: When,
    device: str | None = None,
    site_name: str | None = None,
    *,
    alone: bool = False,
    every_act: bool = False,
    brief: bool = False,
) -> tuple[Operations, Site]:
    """`alone` leaves out whatever is said of the whole trial, and so of other sites too.

    `every_act` applies the acts that were recorded after a fixed end too.
    """
    with database.reading():
        plan = current_plan(database)
        # Devices whose site has no zone are judged by one clock, whichever site is shown.
        default = SiteClock.of(when.timezone or site_timezone(database))
        place = site_name if device is None else site_of_device(database, plan, device)
        clock = SiteClock.of(zone) if (zone := when.timezone or plan.zone_of(place)) else default
        last = latest_time(database) if when.at == LAST else None
        start, end = when.bounds(clock, now() if last is None else _just_after(last))
        periods, present = Periods(database), when.at is None and when.is_open_ended(clock)
        heard = known_until(periods, plan, default) if when.at is None else None
        # A day that is over everywhere, and early enough to remember what cleared in the period.
        day = min(min(end, heard or now()) // DAY - 1, start // DAY + HISTORY_DAYS - 1)
        earliest = min(earliest_needed(start, end, clock), needed_from(day))
        dataset = prepare(periods.load(earliest, end), plan)
        acts = acts_by(database, clock, None if every_act or when.is_open_ended(clock) else end)
        deployment = deployment_of(dataset, default, acts, heartbeats.begun_before(database, end))
        # A standing alert may have begun, and have its diary entry, at any time.
        diary = events_of(diary_between(database, 0, end), clock)
        diary = [event for event in diary if event.device or not alone]
        site = Site(dataset, clock, diary, now=heard or now())
        site = resumed(site, deployment, periods, day)
        deployment = cast(Deployment, site.schedules)
        if site_name is not None and alone:  # a site with no records yet is no mistake
            site_name = named(site_name, {*plan.sites, *deployment.sites.values()}) or site_name
        elif site_name is not None:
            site_name = find_known_site(database, deployment, site_name)
        result = site.operations(start, end, device, site_name, brief=brief)
        result = deployment.attended(result, site.alerts(end))
        if present:
            result = replace(result, notes=[*notes_on_files(periods, result, heard), *result.notes])
        if alone:
            return replace(result, unclocked_attempts=None, future_attempts=None), site
        future = periods.attempts_after(now() + AHEAD)
        result = with_left_out(result, unclocked_attempts(periods), future)
        if not len(site.traffic.between(start, end)):
            result = _explained(result, database, clock)
    return result, site


def operations(
    dataset: Dataset,
    when: When | None = None,
    *,
    trials: Sequence[Path | str] = (),
    confidence: Confidence | None = None,
) -> Operations:
    """The same for a loaded dataset, over the whole of it unless `when` says otherwise.

    `trials` are databases whose diaries to show, and whose acts to apply.
    """
    return survey(dataset, when or When(), trials=trials, confidence=confidence)[0]


def survey(
    dataset: Dataset,
    when: When,
    *,
    trials: Sequence[Path | str] = (),
    confidence: Confidence | None = None,
    site: str | None = None,
) -> tuple[Operations, Site]:
    """`operations`, with what it was worked out from. `site` must be a known name."""
    default = SiteClock.of(when.timezone or zone_of(dataset))
    clock = SiteClock.of(zone) if (zone := when.timezone or dataset.plan.zone_of(site)) else default
    times = dataset.started[known(dataset.started)]
    if not len(times):
        raise BiotrialError(NO_CLOCK)
    histories = histories_of(dataset, trials)
    beats = [run for own in histories for run in own.heartbeats]
    # A device that cannot be reached logs nothing, and its outage must not fall after the end.
    last = _just_after(max([last_of(times), *(run.until for run in beats)]))
    first = max(clock.midnight(np.min(times)), clock.earlier(last, LONGEST_PERIOD / 2))
    start, end = when.bounds(clock, last, first)
    diary = {
        *events_of((entry for own in histories for entry in own.diary if entry[0] < end), clock)
    }
    # Nobody could have recorded a closure by the end of a log that is imported afterwards.
    late = OF_SERVICE if when.is_open_ended(clock) else ()
    acts = [
        Act.of(row, clock.zone)
        for own in histories
        for row in own.acts
        if row["recorded"] <= end or (row["action"] in late and row["since"] < end)
    ]
    events = sorted(diary, key=lambda event: (event.happened.timestamp(), event.text))
    deployment = deployment_of(dataset, default, acts, (run for run in beats if run.since < end))
    judged = Site(dataset, clock, events, confidence or Confidence(), deployment)
    result = deployment.attended(judged.operations(start, end, site=site), judged.alerts(end))
    of_attempts = dataset.started[dataset.attempts.transaction]
    unclocked, future = np.isnan(of_attempts).sum(), (of_attempts > now() + AHEAD).sum()
    return with_left_out(result, int(unclocked), int(future)), judged


def _just_after(instant: float) -> int:
    return (int(instant) // MICROSECONDS + 1) * MICROSECONDS


def _explained(empty: Operations, database: Database, clock: SiteClock) -> Operations:
    last = None if (instant := latest_time(database)) is None else clock.moment(instant)
    if last:
        why = f"Nothing was logged in this period. The last record is from {last:%Y-%m-%d %H:%M}."
    elif has_attempts(database):
        why = f"Nothing can be monitored: {NO_CLOCK}."
    else:
        why = "Nothing has been logged yet."
    return replace(empty, notes=[why, *empty.notes], last_record=last)
