"""Alerts that have one cause, and the order in which alerts need a person."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import numpy as np

from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.monitoring.results import Alert, Incident
from biotrial.analysis.monitoring.wording import when

# Two beginnings are one if they differ by no more than the time it took to see either, and this.
SLACK, MOST_APART = 3 * 3600, 3 * 86_400  # seconds
SIGNS = {
    "unreachable": "No contact",
    "silence": "No transactions",
    "fallback_rate": "More use of cards or PINs",
    "rejection_rate": "More rejections",
    "fta": "More tries that could not be read",
    "time": "Slower transactions",
    "score": "A shift in match scores",
}


def urgency(alert: Alert) -> tuple[bool, float, float]:
    """A sort key: the unanswered first, then by the share of people hindered, then the newest."""
    harm = {"unreachable": 1, "silence": 1, "time": 0, "score": -1}.get(alert.measure)
    if harm is None:
        return not alert.unanswered, -round(alert.observed, 1), -alert.raised.timestamp()
    return not alert.unanswered, -harm, -alert.raised.timestamp()


def together(alerts: Sequence[Alert]) -> list[list[Alert]]:
    """Every alert, in groups that are in the order of their raising.

    Alerts of a site are joined if they began together, stood at the same time, and share their
    measure or their device.
    """
    sites: dict[str | None, list[Alert]] = defaultdict(list)
    for alert in sorted(alerts, key=lambda alert: (alert.raised.timestamp(), alert.id)):
        sites[alert.site].append(alert)
    groups = [group for own in sites.values() for group in _joined(own)]
    return sorted(groups, key=lambda group: group[0].raised.timestamp())


def _joined(alerts: list[Alert]) -> list[list[Alert]]:
    since, raised, cleared = np.array(
        [[t.timestamp() if t else np.inf for t in (a.since, a.raised, a.cleared)] for a in alerts]
    ).T
    devices, measures = np.array([(alert.device, alert.measure) for alert in alerts]).T
    doubt = np.minimum(raised - since + SLACK, MOST_APART)
    first = np.arange(len(alerts))  # of each one's group
    for new in range(1, len(alerts)):
        linked = (cleared[:new] > raised[new]) & (
            np.abs(since[:new] - since[new]) <= np.maximum(doubt[:new], doubt[new])
        )
        linked &= (devices[:new] == devices[new]) | (measures[:new] == measures[new])
        if len(groups := first[:new][linked]):
            first[np.isin(first, [*groups, new])] = groups.min()
    return [[alerts[at] for at in np.flatnonzero(first == group)] for group in np.unique(first)]


def incident_of(group: Sequence[Alert], in_service: Collection[str]) -> Incident | None:
    """None if the group is of one device. `in_service` are the devices of its site."""
    devices = sorted({alert.device for alert in group}, key=natural)
    if len(devices) < 2:
        return None
    measure = Counter(alert.measure for alert in sorted(group, key=urgency)).most_common(1)[0][0]
    raised = next(alert.raised for alert in group if alert.device != group[0].device)
    begun = [alert.since for alert in group if alert.since.timestamp() <= raised.timestamp()]
    beginnings = sorted(begun, key=datetime.timestamp)
    since = beginnings[(len(beginnings) - 1) // 2]  # each is an estimate, and some are far out
    if measure == "silence":  # these are exact, and all were silent from the last
        since = beginnings[-1]
    everyone, ends = {*in_service, *devices}, [alert.cleared for alert in group if alert.cleared]
    noun = next(
        (word for word in ("gate", "lane", "terminal") if all(word in d.lower() for d in everyone)),
        "device",
    )
    whole = len(devices) == len(everyone)
    extent = (
        f"all {noun}s ({len(devices)})" if whole else f"{len(devices)} of {len(everyone)} {noun}s"
    )
    if measure == "silence" and not whole:  # the rest may be too quiet for a silence to show
        extent = f"{len(devices)} or more of {len(everyone)} {noun}s"
    return Incident(
        id=hashlib.sha256(group[0].id.encode()).hexdigest()[:8],
        site=group[0].site,
        measure=measure,
        message=f"{SIGNS[measure]} at {extent} since {when(since)}.",
        devices=devices,
        all_devices=whole,
        alerts=[alert.id for alert in group],
        since=since,
        raised=raised,
        cleared=max(ends, key=datetime.timestamp) if len(ends) == len(group) else None,
    )


def incidents(
    alerts: Sequence[Alert], in_service: Mapping[str | None, Collection[str]]
) -> list[Incident]:
    found = (incident_of(group, in_service.get(group[0].site, ())) for group in together(alerts))
    return [incident for incident in found if incident]


def incident_text(incident: Incident) -> str:
    site = f"{incident.site}: " if incident.site else ""
    over = f"over at {when(incident.cleared)}. " if incident.cleared else ""
    return f"{site}{over}{incident.message}"


def answer_text(alert: Alert) -> str:
    """A sentence to put after the alert, if someone has answered it."""
    if not (act := alert.snoozed or alert.acknowledged):
        return ""
    done = f"Snoozed until {when(act.until)}" if act.until else f"Acknowledged {when(act.recorded)}"
    return f" {done} by {act.who}{f': {act.why}' if act.why else '.'}"
