"""A trial's alerts over any length of time, judged a stretch at a time."""

from biotrial.analysis.dataset.dataset import prepare
from biotrial.analysis.monitoring.alerts import HISTORY_DAYS
from biotrial.analysis.monitoring.deployment import Deployment
from biotrial.analysis.monitoring.overview import Site
from biotrial.analysis.monitoring.results import Alert
from biotrial.analysis.monitoring.sitetime import DAY, SiteClock
from biotrial.api.checkpoints import needed_from, resumed
from biotrial.api.deliveries import known_until
from biotrial.api.deployment import deployment_of, events_of
from biotrial.schema.acts import Act
from biotrial.schema.clock import now
from biotrial.schema.store.database import Database
from biotrial.schema.store.periods import Periods
from biotrial.schema.store.plans import current_plan, site_timezone
from biotrial.schema.store.trail import site_history

STRETCH = 182 * DAY  # of records that are in memory at once


def alerts_since(database: Database, start: int) -> list[Alert]:
    """Those that stand now, and those that were cleared at or after `start`."""
    plan, clock = current_plan(database), SiteClock.of(site_timezone(database))
    history, periods, present = site_history(database), Periods(database), now()
    acts, diary = [Act.of(row, clock.zone) for row in history.acts], events_of(history.diary, clock)
    heard = known_until(periods, plan, clock) or present
    found: dict[str, Alert] = {}
    end = start = min(start, present - 1)
    while end < present:
        start, end = end, max(end, periods.earliest(end) or present) + STRETCH
        if end >= present or (periods.earliest(end) or present) >= present:
            end = present
        day = min(min(end, heard) // DAY - 1, start // DAY + HISTORY_DAYS - 1)
        dataset = prepare(periods.load(needed_from(day), end), plan)
        done = (act for act in acts if act.recorded <= clock.moment(end))
        beats = (run for run in history.heartbeats if run.since < end)
        deployment = deployment_of(dataset, clock, done, beats)
        site = resumed(Site(dataset, clock, diary, now=heard), deployment, periods, day)
        assert isinstance(site.schedules, Deployment)
        for alert in site.alerts(end, start):
            if alert.cleared or end == present:
                found[alert.id] = site.schedules.answered(alert, alert.cleared or clock.moment(end))
        periods.forget()
    return [*found.values()]
