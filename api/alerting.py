"""Keeps a trial's record of alerts up to date, and tells a webhook of each change."""

from collections.abc import Callable
from dataclasses import fields
from datetime import datetime, timedelta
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
from biotrial.schema.clock import now, to_instant
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.store.database import Database
from biotrial.schema.store.plans import site_timezone

NEWS_FOR = timedelta(days=1)  # an alert cleared longer ago is neither stored nor sent
RAISED, CLEARED = 1, 2  # how much of an alert has been delivered
_COLUMNS = [field.name for field in fields(Alert) if field.name not in ("device", "event")]
_INSTANTS = ("since", "raised", "cleared")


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
        raise UsageError("alerts are stored and sent only for the present; leave out --at")
    with read_trial(trial) as database:
        result, site = observe(database, when, device)
        try:
            _store(database, site, to_instant(result.end))
            if webhook:
                _deliver(database, webhook, result, site.clock)
        except BiotrialError as error:
            if on_trouble is None:
                raise
            on_trouble(f"{error}; the alerts will be stored and sent when that is mended.")
    return result


def stored_alerts(trial: Path | str, timezone: str | None = None) -> list[Alert]:
    """Every alert that has been stored, oldest first."""
    with read_trial(trial) as database, database.reading():
        clock = SiteClock.of(timezone or site_timezone(database))
        return [alert for _, _, alert in _select(database, clock, "1 = 1")]


def _select(
    database: Database, clock: SiteClock, condition: str, *values: int
) -> list[tuple[int, int, Alert]]:
    """Each alert, after its id and how much of it has been delivered."""
    rows = database.execute(
        f"SELECT alerts.id, delivered, name, {', '.join(_COLUMNS)} FROM alerts "
        f"JOIN devices ON devices.id = device_id WHERE {condition} ORDER BY alerts.id",
        values,
    )
    found = []
    for id_, delivered, device, *cells in rows:
        stored = dict(zip(_COLUMNS, cells, strict=True))
        stored |= {name: clock.moment(stored[name]) for name in _INSTANTS if stored[name]}
        found.append((id_, delivered, Alert(device=device, **stored)))
    return found


def _changes(database: Database, site: Site, at: int) -> list[tuple[int | None, Alert]]:
    """The alerts to store, each after its id if it has one."""
    moment = site.clock.moment(at)
    since = moment - NEWS_FOR
    recent = "cleared IS NULL OR cleared >= ?"
    stored = _select(database, site.clock, recent, to_instant(since - 30 * NEWS_FOR))
    if any(to_instant(alert.cleared or alert.raised) > at for *_, alert in stored):
        return []  # another monitor has judged a later time
    followed = follow([alert for *_, alert in stored], site.alerts(at), since, moment)
    changed = zip(stored, followed, strict=False)
    return [
        *((id_, after) for (id_, _, before), after in changed if after != before),
        *((None, alert) for alert in followed[len(stored) :]),
    ]


def _store(database: Database, site: Site, at: int) -> None:
    with database.reading():
        if not _changes(database, site, at):
            return  # the usual case, in which no station has to wait
    with write_trial(database.path) as writable, writable.writing():
        for id_, alert in _changes(writable, site, at):
            cells = [getattr(alert, name) for name in _COLUMNS]
            values = [to_instant(cell) if isinstance(cell, datetime) else cell for cell in cells]
            if id_ is None:
                writable.execute(
                    f"INSERT INTO alerts (device_id, delivered, {', '.join(_COLUMNS)}) "
                    f"SELECT id, 0, {', '.join('?' * len(values))} FROM devices WHERE name = ?",
                    [*values, alert.device],
                )
            else:
                settings = ", ".join(f"{name} = ?" for name in _COLUMNS)
                writable.execute(f"UPDATE alerts SET {settings} WHERE id = ?", [*values, id_])


def _deliver(database: Database, webhook: Webhook, result: Operations, clock: SiteClock) -> None:
    """In order, and at least once: a receiver can drop repeats by their `id`."""
    # A receiver that has heard of an alert must hear of its end, however late.
    due = (
        "(cleared IS NULL AND delivered = 0) OR (cleared IS NOT NULL AND delivered = 1) "
        "OR (cleared >= ? AND delivered = 0)"
    )
    with database.reading():
        pending = _select(database, clock, due, now() - NEWS_FOR // timedelta(microseconds=1))
        trial = database.value("SELECT uid FROM trial")
    for id_, delivered, alert in pending:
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
                writable.execute("UPDATE alerts SET delivered = ? WHERE id = ?", (step, id_))
