"""Keeps a trial's record of alerts up to date, and tells people and a webhook of changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import zip_longest
from pathlib import Path

from biotrial.analysis.monitoring.alert_lifecycle import brought_up_to_date, follow
from biotrial.analysis.monitoring.deployment import Deployment
from biotrial.analysis.monitoring.notices import ENDED, Notice, notices
from biotrial.analysis.monitoring.overview import Site
from biotrial.analysis.monitoring.results import Alert, Operations
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.monitoring.wording import alert_text
from biotrial.analysis.serialize import to_plain
from biotrial.api.deployment import acts_by
from biotrial.api.monitoring import observe
from biotrial.api.notifying import Notifier
from biotrial.api.webhook import Webhook
from biotrial.api.when import When
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.clock import MICROSECOND, now, to_instant
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.plan import Plan
from biotrial.schema.store import alerts, messages
from biotrial.schema.store.database import Database
from biotrial.schema.store.plans import current_plan, site_timezone
from biotrial.schema.store.rows import update
from biotrial.schema.vocabulary import MICROSECONDS

NEWS_FOR = timedelta(days=1)  # an alert cleared longer ago is neither stored nor sent
RELATED_FOR = 31 * NEWS_FOR  # how long a cleared alert may belong with others
_POSTED = "device measure against message expected observed since raised cleared ending event"
RAISED, CLEARED = 1, 2  # how much of an alert has been delivered


def watch(
    trial: Path | str,
    when: When | None = None,
    *,
    device: str | None = None,
    site: str | None = None,
    brief: bool = False,
    webhook: Webhook | None = None,
    notifier: Notifier | None = None,
    on_trouble: Callable[[str], object] | None = None,
) -> Operations:
    """`monitor` for the present, which also stores the alerts and delivers what is new.

    It does so for every device, whichever are shown. A read-only trial or a failing webhook or
    destination raises an error, unless `on_trouble` is there to be told. What was not delivered
    is tried again at the next call.
    """
    when = when or When()
    if when.at is not None:
        advice = Advice("; leave out ", Option("at"))
        raise UsageError("alerts are stored and sent only for the present", advice)
    troubles: list[str] = []
    began = now()
    with read_trial(trial) as database:
        result, judged = observe(database, when, device, site, brief=brief)
        at, deployment = to_instant(result.end), judged.schedules
        assert isinstance(deployment, Deployment)
        if at < began:
            return result  # a month that is over is no news
        with _tolerated(on_trouble):
            _store(database, judged, at)
            if notifier:
                whole = result
                if device is not None or site is not None:
                    whole = observe(database, When(period="1s"), brief=True)[0]
                _compose(database, deployment, whole, at, notifier.gather)
                notifier.start(database)
            if webhook:
                _deliver(database, webhook, result, deployment.clock)
        if notifier:
            troubles += notifier.wait(database, deployment.clock)
    if troubles and on_trouble is None:
        raise BiotrialError("\n".join(troubles))
    for trouble in troubles:
        if on_trouble:
            on_trouble(trouble)
    return result


@contextmanager
def _tolerated(on_trouble: Callable[[str], object] | None) -> Iterator[None]:
    try:
        yield
    except BiotrialError as error:
        if on_trouble is None:
            raise
        on_trouble(
            Message(error.message, "; the alerts will be stored and sent when that is mended.")
        )


def stored_alerts(trial: Path | str, timezone: str | None = None) -> list[Alert]:
    """Every alert that has been stored, oldest first, in `timezone` or else its site's."""
    with read_trial(trial) as database, database.reading():
        clock = SiteClock.of(timezone or site_timezone(database))
        plan = Plan() if timezone else current_plan(database)
        found = _stored(database, Deployment(plan, clock, {})).values()
        sites = {alert.device: alert.site for alert in found if alert.site}
        deployment, at = (
            Deployment(plan, clock, sites, acts_by(database, clock)),
            clock.moment(now()),
        )
        return [deployment.answered(alert, alert.cleared or at) for alert in found]


def _stored(
    database: Database, deployment: Deployment, since: int | None = None
) -> dict[int, Alert]:
    rows = alerts.current(database, since)
    for *_, fields in rows:  # the plan may have given the device a site since
        fields["site"] = (
            deployment.sites.get(fields["device"])
            or fields["site"]
            or deployment.site_of(fields["device"])
        )
    return {id_: _alert(fields, deployment.clock_of(fields["site"])) for id_, _, fields in rows}


def _alert(fields: alerts.Fields, clock: SiteClock) -> Alert:
    fields |= {name: clock.moment(fields[name]) for name in alerts.INSTANTS if fields[name]}
    return Alert(**fields)


def _compose(
    database: Database, deployment: Deployment, whole: Operations, at: int, gather: timedelta
) -> None:
    """A message is stored in the write that marks its alerts as told, so it is made only once."""

    def due(database: Database) -> Iterator[tuple[Notice, list[int]]]:
        stored, told = (
            _stored(database, deployment, at - RELATED_FOR // MICROSECOND),
            messages.told(database),
        )
        rows, state = {alert.id: id_ for id_, alert in stored.items()}, {}
        for id_, alert in stored.items():
            what, told_at = told[id_]
            stale = alert.cleared and to_instant(alert.cleared) < at - NEWS_FOR // MICROSECOND
            state[alert.id] = ENDED if stale and not what else what, told_at / MICROSECONDS
        moment = deployment.clock.moment(at)
        current = [brought_up_to_date(alert, whole.alerts) for alert in stored.values()]
        for notice in notices(current, state, deployment, whole.devices, moment, gather):
            yield notice, [rows[alert.id] for alert in notice.alerts]

    with database.reading():
        if not any(due(database)):
            return
    with write_trial(database.path) as writable, writable.writing():
        for notice, ids in list(due(writable)):
            if notice.lines:
                lines = [
                    *notice.lines[:-1],
                    f"{notice.lines[-1]}, {deployment.plan.name or database.path.name}",
                ]
                text = "\n".join(" ".join(line.split()) for line in lines)
                messages.add(writable, notice.alerts[0].site, notice.told == ENDED, text)
            for id_ in ids:
                update(writable, "alerts", id_, {"told": notice.told, "told_at": at})


def _changes(database: Database, site: Site, at: int) -> list[tuple[int | None, Alert]]:
    """The alerts to store, each after its id if it has one."""
    moment = site.clock.moment(at)
    since = moment - NEWS_FOR
    recent = alerts.current(database, to_instant(moment - RELATED_FOR))
    stored = {id_: _alert(fields, site.clock) for id_, _, fields in recent}
    if any(to_instant(alert.cleared or alert.raised) > at for alert in stored.values()):
        return []  # another monitor has judged a later time
    followed = follow([*stored.values()], site.alerts(at), since, moment)
    return [
        (id_, alert) for id_, alert in zip_longest(stored, followed) if alert != stored.get(id_)
    ]


def _store(database: Database, site: Site, at: int) -> None:
    with database.reading():
        if not _changes(database, site, at):
            return  # the usual case, in which no station has to wait
    with write_trial(database.path) as writable, writable.writing():
        for id_, alert in _changes(writable, site, at):
            times = {name: to_instant(t) for name in alerts.INSTANTS if (t := getattr(alert, name))}
            alerts.save(writable, id_, vars(alert) | times)


def _deliver(database: Database, webhook: Webhook, result: Operations, clock: SiteClock) -> None:
    """In order, and at least once: a receiver can drop repeats by their `id`."""
    with database.reading():
        pending = alerts.undelivered(database, now() - NEWS_FOR // MICROSECOND)
        trial = database.trial_uid()
    for id_, delivered, fields in pending:
        alert = _alert(fields, clock)
        plain = to_plain(alert)
        for step in range(delivered + 1, (CLEARED if alert.cleared else RAISED) + 1):
            event = "raised" if step == RAISED else "cleared"
            text = alert_text(alert, cleared=step == CLEARED)
            webhook.post(
                {
                    "id": f"{trial}-{id_}-{event}",
                    "event": event,
                    "site": result.name,
                    # Chat services read angle brackets in `text` as links and mentions.
                    "text": text.replace("<", "\u2039").replace(">", "\u203a"),
                    "alert": {name: plain[name] for name in _POSTED.split()},
                }
            )
            with write_trial(database.path) as writable, writable.writing():
                alerts.mark_delivered(writable, id_, step)
