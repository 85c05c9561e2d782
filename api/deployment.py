"""Reads what the plan, the log and people's acts say of a trial's sites, and who is not told."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.sites import sites_of_devices
from biotrial.analysis.monitoring.deployment import Deployment
from biotrial.analysis.monitoring.results import DiaryEvent
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.monitoring.wording import when
from biotrial.collector.trials.access import read_trial
from biotrial.schema.acts import Act
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.heartbeats import Heartbeats
from biotrial.schema.plan import Plan
from biotrial.schema.sites import find_site, named
from biotrial.schema.store import acts, heartbeats, messages
from biotrial.schema.store.database import Database
from biotrial.schema.store.names import names_in
from biotrial.schema.store.plans import current_plan
from biotrial.schema.store.trail import site_history
from biotrial.schema.trail import SiteHistory


def acts_by(database: Database, clock: SiteClock, at: int | None = None) -> list[Act]:
    """Those recorded by then, so that a later one changes no earlier answer."""
    return [Act.of(row, clock.zone) for row in acts.recorded_by(database, at)]


def histories_of(dataset: Dataset, trials: Iterable[Path | str]) -> list[SiteHistory]:
    """Of the trials that its records came from, or else of the hub."""
    found = [dataset.trail.history] if dataset.trail.history else []
    for trial in trials:
        with read_trial(trial) as database, database.reading():
            found.append(site_history(database))
    return found


def events_of(diary: Iterable[tuple[int, str | None, str]], clock: SiteClock) -> list[DiaryEvent]:
    return [
        DiaryEvent(happened=clock.moment(happened), device=device, text=text)
        for happened, device, text in diary
    ]


def deployment_of(
    dataset: Dataset, clock: SiteClock, done: Iterable[Act] = (), beats: Iterable[Heartbeats] = ()
) -> Deployment:
    ordered = sorted(set(done), key=lambda act: (act.recorded.timestamp(), act.id))
    runs, plan = sorted(set(beats), key=lambda run: (run.device, run.since)), dataset.plan
    polled = {run.device: plan.site_named(run.site) for run in runs if run.site}
    return Deployment(plan, clock, polled | sites_of_devices(dataset), ordered, runs)


def site_names(database: Database) -> set[str]:
    plan = current_plan(database)
    planned = filter(None, map(plan.site_of, plan.devices))
    return {*plan.sites, *planned, *map(plan.site_named, acts.logged_sites(database))}


def failures(database: Database, clock: SiteClock) -> Iterator[str]:
    """Of destinations, for whoever looks at the site."""
    for name, row in messages.destinations(database).items():
        if row["problem"]:
            since = when(clock.moment(row["failing_since"]))
            yield f"Messages to {quote(name)} have failed since {since}: it {row['problem']}."


def find_known_site(database: Database, deployment: Deployment, name: str) -> str:
    """The whole log is searched only for a site that is not in the plan or the period."""
    known = {*deployment.plan.sites, *deployment.sites.values()}
    return named(name, known) or find_site(name, known | site_names(database))


def site_of_device(database: Database, plan: Plan, device: str) -> str | None:
    """It refuses a device that the trial does not have."""
    names = {*plan.devices, *names_in(database, "devices").values()}
    names |= {run.device for run in heartbeats.begun_before(database)}
    if device not in names:
        listed = ", ".join(map(quote, sorted(names)[:20])) + ", …" * (len(names) > 20) or "none"
        raise BiotrialError(f"no device is named {quote(device)}; the database has {listed}")
    return plan.site_of(device) or acts.last_logged_site(database, device) or plan.sole_site
