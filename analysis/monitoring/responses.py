"""The acts that answer an alert, including those recorded after a report's period."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import cast

from biotrial.analysis.monitoring.deployment import Deployment
from biotrial.analysis.monitoring.overview import Site
from biotrial.analysis.monitoring.results import Alert, Operations
from biotrial.schema.acts import CLOSURES, Act
from biotrial.schema.clock import to_instant


def responses(acts: Iterable[Act], alert: Alert, until: datetime | None) -> list[Act]:
    """Those on its device and measure that took effect between its raising and `until`.

    A closure that was recorded afterwards, and dated back to cover the raising, is one too.
    """
    raised = to_instant(alert.raised)

    def dated_back(act: Act) -> bool:
        late = act.action in CLOSURES and raised < to_instant(act.recorded)
        return late and act.lasts_beyond(alert.raised)

    return [
        act
        for act in acts
        if act.action != "reopen"
        and act.covers(alert.device, alert.site)
        and act.measure in (None, alert.measure)
        and (raised <= to_instant(act.since) or dated_back(act))
        and (until is None or to_instant(act.since) <= to_instant(until))
    ]


def later_responses(judged: Site, done: Operations, acts: Sequence[Act]) -> dict[str, list[Act]]:
    """By the alert's id. `acts` are all of the trial's, and `judged` knows the period's."""
    deployment, end = cast(Deployment, judged.schedules), to_instant(done.end)
    applied = {act.id for act in deployment.acts}
    later = [act for act in acts if to_instant(act.recorded) > end and act.id not in applied]
    ends = {alert.id: alert.cleared for alert in done.past_alerts}
    # An act after the alert has ended answers another fault, so the alerts are followed further.
    if answers := [act for alert in done.alerts for act in responses(later, alert, None)]:
        last = max(to_instant(act.recorded) for act in answers) + 1
        further = judged.resuming(None, replace(deployment, acts=acts), judged.carried)
        ends = {alert.id: alert.cleared for alert in further.alerts(last, 0)} | ends
    return {
        alert.id: [act.in_zone(deployment.clock_of(alert.site).zone) for act in found]
        for alert in (*done.alerts, *done.past_alerts)
        if (found := responses(later, alert, ends.get(alert.id, done.end)))
    }
