"""Keeps a trial's record of alerts up to date, and tells a webhook of each change."""

from collections.abc import Callable
from datetime import timedelta
from itertools import zip_longest
from pathlib import Path

from biotrial.analysis.monitoring.alert_lifecycle import follow
from biotrial.analysis.monitoring.overview import Site
from biotrial.analysis.monitoring.results import Alert, Operations
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.monitoring.wording import alert_text
from biotrial.analysis.serialize import to_plain
from biotrial.api.monitoring import When, observe
from biotrial.api.webhook import Webhook
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.clock import now, to_instant
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.store import alerts
from biotrial.schema.store.database import Database
from biotrial.schema.store.plans import site_timezone

NEWS_FOR = timedelta(days=1)  # an alert cleared longer ago is neither stored nor sent
RAISED, CLEARED = 1, 2  # how much of an alert has been delivered


def watch(
    trial: Path | str,
    when: When | None = None,
    *,
    device: str | None = None,
    webhook: Webhook | None = None,
    on_trouble: Callable[[str], object] | None = None,
) -> Operations:
    """`monitor` for the present, which also stores the alerts and delivers what is new.

    A read-only trial or a failing webhook raises an error, unless `on_trouble` is there to be
    told. What was not delivered is tried again at the next call.
    """
    when = when or When()
    if when.at is not None:
        advice = Advice("; leave out ", Option("at"))
        raise UsageError("alerts are stored and sent only for the present", advice)
    with read_trial(trial) as database:
        result, site = observe(database, when, device)
        try:
            _store(database, site, to_instant(result.end))
            if webhook:
                _deliver(database, webhook, result, site.clock)
        except BiotrialError as error:
            if on_trouble is None:
                raise
            later = "; the alerts will be stored and sent when that is mended."
            on_trouble(Message(error.message, later))
    return result


def stored_alerts(trial: Path | str, timezone: str | None = None) -> list[Alert]:
    """Every alert that has been stored, oldest first."""
    with read_trial(trial) as database, database.reading():
        clock = SiteClock.of(timezone or site_timezone(database))
        return [_alert(fields, clock) for *_, fields in alerts.current(database)]


def _alert(fields: alerts.Fields, clock: SiteClock) -> Alert:
    fields |= {name: clock.moment(fields[name]) for name in alerts.INSTANTS if fields[name]}
    return Alert(**fields)


def _changes(database: Database, site: Site, at: int) -> list[tuple[int | None, Alert]]:
    """The alerts to store, each after its id if it has one."""
    moment = site.clock.moment(at)
    since = moment - NEWS_FOR
    recent = alerts.current(database, to_instant(since - 30 * NEWS_FOR))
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
        pending = alerts.undelivered(database, now() - NEWS_FOR // timedelta(microseconds=1))
        trial = database.trial_uid()
    for id_, delivered, fields in pending:
        alert = _alert(fields, clock)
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
                    "alert": to_plain(alert),
                }
            )
            with write_trial(database.path) as writable, writable.writing():
                alerts.mark_delivered(writable, id_, step)
