"""What people do about devices and alerts. Each act is added to the record, and none is changed."""

import re
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from biotrial.analysis.monitoring.results import NO_LEVEL, Alert
from biotrial.analysis.monitoring.sitetime import LONGEST_PERIOD, SiteClock, parse_length
from biotrial.api.deployment import acts_by, site_names, site_of_device
from biotrial.api.monitoring import monitor
from biotrial.api.when import When
from biotrial.collector.audit.corrections import signature, stated
from biotrial.collector.privacy.redaction import redacted
from biotrial.collector.trials.access import read_trial, write_trial
from biotrial.schema.acts import Act, Action, closures
from biotrial.schema.advice import Advice, Command, Option
from biotrial.schema.clock import MICROSECOND, now, to_instant
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.sites import find_site
from biotrial.schema.store import acts
from biotrial.schema.store.plans import current_plan, site_timezone
from biotrial.schema.store.rows import Values

Time = datetime | str  # ISO 8601; with no offset, in the zone of the device's site
LONGEST_SNOOZE = timedelta(days=366)


class _Scope:
    """A device, a site or the whole trial, checked against what the trial has."""

    def __init__(self, trial: Path | str, device: str | None, site: str | None) -> None:
        if device is not None and site is not None:
            raise UsageError("give ", Option("device"), " or ", Option("site"), ", but not both")
        with read_trial(trial) as database, database.reading():
            plan = current_plan(database)
            self.device = device
            self.site = None if site is None else find_site(site, site_names(database))
            place = self.site if device is None else site_of_device(database, plan, device)
            self.clock = SiteClock.of(plan.zone_of(place) or site_timezone(database))
            self.acts = acts_by(database, self.clock)
        self.trial = trial

    def instant(self, given: Time | None) -> int:
        return now() if given is None else self.clock.instant(given)

    def end(self, start: int, until: Time | timedelta) -> int:
        """`until` is a time, or a length from `start`."""
        if isinstance(until, str) and re.fullmatch(r"[\d. ]+[A-Za-z]+ *", until):
            until = parse_length(until)
        if isinstance(until, timedelta):
            if until > LONGEST_PERIOD:
                raise UsageError("it cannot last longer than 100 years")
            until = self.clock.moment(start + until // MICROSECOND)
        if (end := self.clock.instant(until)) <= start:
            raise UsageError(
                f"it would end at {self.clock.moment(end):%Y-%m-%d %H:%M %Z}, which is not after "
                f"its start at {self.clock.moment(start):%Y-%m-%d %H:%M %Z}"
            )
        return end

    def record(self, action: Action, why: str, who: str | None, *rows: Values) -> list[Act]:
        why, who = stated(why, Option("why")), signature(who)
        with write_trial(self.trial) as database, database.writing():
            why, who = redacted(database, [why, who])
            at = now()
            common: Values = {"action": action, "recorded": at, "who": who, "why": why, "since": at}
            common |= {"device": self.device, "site": self.site, "until": None}
            made = [common | row | {"uid": secrets.token_hex(5)} for row in rows]
            for row in made:
                acts.add(database, row)
        return [Act.of(row, self.clock.zone) for row in made]


def take_out_of_service(
    trial: Path | str,
    *,
    why: str,
    device: str | None = None,
    site: str | None = None,
    since: Time | None = None,
    until: Time | timedelta | None = None,
    maintenance: bool = False,
    who: str | None = None,
) -> Act:
    """Close a device, a site or, with neither, every device: from now, until it is reopened.

    No traffic is then due. Any that comes is judged, unless this is `maintenance`. `until` is a
    time, or a length such as "2h".
    """
    scope = _Scope(trial, device, site)
    start = scope.instant(since)
    span = {"since": start, "until": None if until is None else scope.end(start, until)}
    return scope.record("maintenance" if maintenance else "close", why, who, span)[0]


def reopen(
    trial: Path | str,
    closure: str | None = None,
    *,
    why: str,
    device: str | None = None,
    site: str | None = None,
    at: Time | None = None,
    who: str | None = None,
) -> list[Act]:
    """End the closure with this id, or else those in force of exactly this device or site.

    One that has not begun by `at` is called off.
    """
    scope = _Scope(trial, device, site)
    chosen = closures(scope.acts)
    if closure is not None:
        if not (chosen := [each for each in chosen if each.id == closure.strip().lower()]):
            advice = Advice("; ", Command("history"), " lists them")
            raise BiotrialError(f"no closure has the id {quote(closure)}", advice)
        scope = _Scope(trial, chosen[0].device, chosen[0].site)
    moment = scope.clock.moment(end := scope.instant(at))
    pending = [each for each in chosen if each.lasts_beyond(moment)]
    chosen = [
        each
        for each in pending
        if closure
        or (
            (each.device, each.site) == (scope.device, scope.site) and to_instant(each.since) <= end
        )
    ]
    if not chosen:
        others = "; ".join(f"{each.target}, {each.terms}" for each in pending[:5])
        raise BiotrialError(
            f"no such closure is in force at {moment:%Y-%m-%d %H:%M %Z}",
            Advice(f". Give the id of one of these: {others}") if others else "",  # of any site
        )
    return scope.record("reopen", why, who, *({"since": end, "reopens": c.id} for c in chosen))


def retire_device(
    trial: Path | str, device: str, *, why: str, at: Time | None = None, who: str | None = None
) -> Act:
    """Its alerts end, and it is not judged again unless it is replaced. Its records stay."""
    scope = _Scope(trial, device, None)
    return scope.record("retire", why, who, {"since": scope.instant(at)})[0]


def replace_device(
    trial: Path | str, device: str, *, why: str, at: Time | None = None, who: str | None = None
) -> Act:
    """Another unit took its name: its alerts end, and it is judged as a new device."""
    scope = _Scope(trial, device, None)
    return scope.record("replace", why, who, {"since": scope.instant(at)})[0]


def acknowledge(trial: Path | str, target: str, *, why: str, who: str | None = None) -> list[Act]:
    """Say that someone has it in hand. `target` is an alert's id, an incident's, or a device."""
    rows = _answers(_standing(trial, target))
    return _Scope(trial, rows[0]["device"], None).record("acknowledge", why, who, *rows)


def snooze(
    trial: Path | str, target: str, *, until: Time | timedelta, why: str, who: str | None = None
) -> list[Act]:
    """As `acknowledge`, but only until a time or for a length. It is then told again."""
    rows = _answers(_standing(trial, target))
    scope = _Scope(trial, rows[0]["device"], None)
    if (end := scope.end(now(), until)) - now() > LONGEST_SNOOZE // MICROSECOND:
        raise UsageError("a snooze can last a year at most")
    return scope.record("snooze", why, who, *(row | {"until": end} for row in rows))


def accept_level(trial: Path | str, target: str, *, why: str, who: str | None = None) -> list[Act]:
    """End an alert by making the level that raised it the device's usual one."""
    standing = _standing(trial, target)
    levels = [a for a in standing if a.against == "history" and a.measure not in NO_LEVEL]
    if not levels and standing[0].measure in NO_LEVEL:
        raise BiotrialError("a silent device has no new level to accept; close it, or retire it")
    if not levels:
        raise BiotrialError("that alert is against a limit of the plan; change the limit there")
    return _Scope(trial, levels[0].device, None).record("accept", why, who, *_answers(levels))


def _standing(trial: Path | str, target: str) -> list[Alert]:
    result, id_ = monitor(trial, When(period="1s")), target.strip().lower()
    ids = {id_}.union(*(each.alerts for each in result.incidents if each.id == id_))
    found = [alert for alert in result.alerts if alert.id in ids or alert.device == target]
    if not found:
        raise BiotrialError(
            f"{quote(target)} is not the id of a current alert or incident, nor a device that has "
            "an alert",
            Advice("; ", Command("monitor"), " shows them"),
        )
    return found


def _answers(alerts: Sequence[Alert]) -> list[Values]:
    pairs = dict.fromkeys((alert.device, alert.measure) for alert in alerts)
    return [{"device": device, "measure": measure} for device, measure in pairs]
