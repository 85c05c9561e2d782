"""What went wrong at a site, and what people did about it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.monitoring.alert_groups import by_incident
from biotrial.analysis.monitoring.availability import Outage
from biotrial.analysis.monitoring.incidents import SIGNS, together
from biotrial.analysis.monitoring.responses import responses
from biotrial.analysis.monitoring.results import NO_LEVEL, Alert, Operations
from biotrial.analysis.monitoring.wording import device_text
from biotrial.analysis.percentages import percent
from biotrial.analysis.report.cells import joined, moment_text
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table
from biotrial.analysis.report.sections.site_service import outage_start, outages
from biotrial.analysis.report.sections.site_words import MOST_LISTED, SiteStudy, span_text
from biotrial.analysis.wording import seconds_text
from biotrial.schema.acts import CLOSURES, Act
from biotrial.schema.errors import plural

TITLE = "Faults and what was done"
ON_FIRST_PAGE = 4
LATER = "recorded after the period"
OVER_LIMIT = {
    "rejection_rate": "Too many rejections",
    "fta": "Too many tries that could not be read",
    "time": "Too slow",
}
ACTIONS = {
    "acknowledge": "Alert acknowledged",
    "snooze": "Alert put off",
    "accept": "New level accepted",
    "maintenance": "Maintenance",
    "close": "Closed on purpose",
    "retire": "Device retired",
    "replace": "Device replaced",
}
OUTAGES = dict.fromkeys(("fallback_rate", "rejection_rate"), ("fallback", "rejections"))
ENDINGS = {"accepted": "Accepted as usual", "lapsed": "No longer seen"}


@dataclass(frozen=True)
class ReportedFault:
    """An incident, or one device's alerts that began together. The worst alert is first."""

    alerts: list[Alert]
    outages: Sequence[Outage] = ()  # that it caused

    @property
    def standing(self) -> list[Alert]:
        return [alert for alert in self.alerts if not alert.cleared]

    @property
    def devices(self) -> list[str]:
        return sorted(
            {*(each.device for each in self.silences), *(a.device for a in self.alerts)},
            key=natural,
        )

    @property
    def silences(self) -> list[Outage]:
        return [each for each in self.outages if each.cause == "silence"]

    @property
    def since(self) -> datetime:
        """Each beginning is an estimate, so this is the middle one, unless an alert came sooner."""
        if self.silences:
            return min(outage_start(self.silences), self.raised, key=datetime.timestamp)
        ordered = sorted((alert.since for alert in self.leading), key=datetime.timestamp)
        return min(ordered[(len(ordered) - 1) // 2], self.raised, key=datetime.timestamp)

    @property
    def leading(self) -> list[Alert]:
        """Those like the worst. They date the fault, as lesser signs of it come late and linger."""
        worst = self.alerts[0]
        kind = worst.measure, bool(worst.cleared)
        return [alert for alert in self.alerts if (alert.measure, bool(alert.cleared)) == kind]

    @property
    def raised(self) -> datetime:
        return min((alert.raised for alert in self.leading), key=datetime.timestamp)

    @property
    def last_ended(self) -> Alert:
        return max(self.leading, key=lambda alert: (alert.cleared or alert.raised).timestamp())


def _harm(alert: Alert) -> tuple[bool, bool, float]:
    """A dead device leads, whether or not someone has answered its alert."""
    hindered = {"unreachable": 1, "silence": 1, "time": 0, "score": -1}.get(
        alert.measure, alert.observed
    )
    return bool(alert.cleared), alert.measure not in NO_LEVEL, -hindered


def faults(report: SiteStudy) -> list[ReportedFault]:
    """Every alert of the period is in one. Those that stand come first, and then the worst."""
    done = report.done
    incidents, others = by_incident([*done.alerts, *done.past_alerts], done.incidents)
    parts: list[list[Alert]] = []
    open_at: dict[str, list[Alert]] = {}  # whatever is still wrong with one device is one fault
    for group in (*(each.alerts for each in incidents), *together(others)):
        standing = [alert for alert in group if not alert.cleared]
        ended = [alert for alert in group if alert.cleared]
        if {alert.device for alert in ended} <= {alert.device for alert in standing}:
            standing, ended = group, []
        parts.append(ended)
        if len({alert.device for alert in standing}) == 1:
            open_at.setdefault(standing[0].device, []).extend(standing)
        else:
            parts.append(standing)
    groups, ranked = (
        outages(report),
        (sorted(own, key=_harm) for own in (*parts, *open_at.values())),
    )
    found = [ReportedFault(own, [*_outages_of(own, groups, done)]) for own in ranked if own]

    def order(fault: ReportedFault) -> tuple[object, ...]:
        *kind, degree = _harm(fault.alerts[0])
        dead = [alert.device for alert in fault.alerts if alert.measure == "silence"]
        periods = filter(None, (done, done.previous))
        traffic = sum(period.devices[name].transactions for period in periods for name in {*dead})
        lost = 0 if fault.standing else sum(each.hours for each in fault.outages)
        return not fault.standing, -lost, *kind, -len(fault.devices), -traffic, degree

    return sorted(found, key=order)


def _outages_of(
    alerts: Sequence[Alert], groups: Iterable[list[Outage]], done: Operations
) -> Iterator[Outage]:
    """Those of its devices, and of any that were out with them but raised no such alert."""

    def shows(alert: Alert, outage: Outage) -> bool:
        return (
            alert.device == outage.device
            and outage.cause in OUTAGES.get(alert.measure, (alert.measure,))
            and outage.start.timestamp() < (alert.cleared or done.end).timestamp()
            and alert.since.timestamp() < (outage.end or done.end).timestamp()
        )

    every = [*done.alerts, *done.past_alerts]
    for group in groups:
        if own := [each for each in group if any(shows(alert, each) for alert in alerts)]:
            yield from (o for o in group if o in own or not any(shows(a, o) for a in every))


def headline(report: SiteStudy) -> Iterator[Block]:
    """For the first page. Whatever it does not list, it counts."""
    found = faults(report)
    standing = [fault for fault in found if fault.standing]
    over = found[len(standing) :]
    ended = _ended(report, over, "other fault" if standing else "fault") if over else ""
    if not standing:
        young = "With under a week of records, there was little to compare with."
        if report.done.previous or (report.done.end - report.done.start).days >= 7:
            young = ""
        lead = "No fault was open at the end of the period." if over else "No alert was raised."
        yield Paragraph(ended or young, lead=lead)
        return
    verb = "was" if len(standing) == 1 else "were"
    yield Paragraph(
        ended, lead=f"{plural(len(standing), 'fault')} {verb} still open at the period's end."
    )
    rows = [
        [report.place(fault.devices), _what(fault), _response(report, fault)]
        for fault in standing[:ON_FIRST_PAGE]
    ]
    notes = []
    if rest := standing[ON_FIRST_PAGE:]:
        kinds = Counter(SIGNS[fault.alerts[0].measure].lower() for fault in rest)
        tally = ", ".join(f"{kind} ({number:,})" for kind, number in kinds.items())
        notes = [f"And {len(rest):,} more: {tally}. “{TITLE}” lists them all."]
    yield Table("Open faults, the worst first", ["Where", "What", "Response"], rows, 3, notes)


def _ended(report: SiteStudy, over: Sequence[ReportedFault], noun: str) -> str:
    what, place = _what(over[0]).text, report.place(over[0].devices, in_a_sentence=True)
    site, which = (
        f" in {place.detail}" * bool(place.detail),
        ". The worst of those was" if over[1:] else ",",
    )
    said = f"{plural(len(over), noun)} ended during the period{which} at {place.text}{site}"
    return f"{said}: {what[0].lower()}{what[1:]}."


def _what(fault: ReportedFault) -> Cell:
    worst = fault.alerts[0]
    sign = (OVER_LIMIT if worst.against == "limit" else SIGNS)[worst.measure]
    which = f"Worst at {device_text(worst.device)}: " * (len(fault.devices) > 1)
    said = [which + level] if (level := _level(worst)) else []
    measures = {alert.measure for alert in fault.alerts} - {worst.measure}
    if others := [SIGNS[each].lower() for each in SIGNS if each in measures]:
        said.append(f"Also {joined(others)}.")
    word = "from" if worst.cleared else "since"
    about = "" if worst.measure in NO_LEVEL else "about "
    return Cell(f"{sign} {word} {about}{moment_text(fault.since)}", " ".join(said))


def _level(alert: Alert) -> str:
    if alert.measure in NO_LEVEL:
        return ""
    show = {"time": seconds_text, "score": "{:.4g}".format}.get(alert.measure, percent)
    usual = "a limit of" if alert.against == "limit" else "a usual"
    start, end, span = alert.observed_from, alert.observed_until, ""
    if start and end:
        span = f" from {_short(start)} to {_short(end)},"
    elif start:
        span = f" since {_short(start)},"
    return f"{show(alert.observed)}{span} against {usual} {show(alert.expected)}."


def _response(report: SiteStudy, fault: ReportedFault) -> Cell:
    """The latest act on its devices while their alerts stood, and the latest after the period."""
    alerts, service = fault.standing or fault.leading, report.service
    acts = [act for alert in alerts if (act := alert.acknowledged or alert.snoozed)]
    for alert in alerts:
        acts += responses(service.acts, alert, alert.cleared or report.done.end)
    later = [act for alert in fault.alerts for act in service.later_responses.get(alert.id, ())]
    if not (acts or later):
        return Cell("None recorded", tone="bad" if fault.standing else "muted")

    def latest(acts: Sequence[Act], remark: str = "") -> tuple[str, str]:
        last = max(acts, key=lambda act: act.since.timestamp())
        where = f"\n{device_text(last.device)}" if last.device and len(fault.devices) > 1 else ""
        alone = len({act.device for act in acts}) == 1
        when = moment_text(last.since) if remark else _short(last.since)
        return ACTIONS[last.action], when + remark + where * alone

    if not later:
        return Cell(*latest(acts))
    what, when = latest(later, f", {LATER}")
    if not acts:
        return Cell(what, when)
    first, detail = latest(acts)
    return Cell(first, f"{detail}\n{what} {when}")


def _short(moment: datetime) -> str:
    """For a narrow column, beside a date that gives the year."""
    return moment_text(moment).replace(f" {moment.year}", "")


def _state(fault: ReportedFault) -> Cell:
    first = f"alert raised {_short(fault.raised)}"
    last = fault.last_ended
    if fault.standing or not last.cleared:
        return Cell("Open", first, tone="bad")
    ending = ENDINGS.get(last.ending or "lapsed") or str(last.ending).capitalize()
    return Cell(ending, f"{first}\nended {_short(last.cleared)}")


def section(report: SiteStudy) -> Iterator[Block]:
    found, done = faults(report), report.done
    if found:
        yield Paragraph(
            "An alert is raised when a device falls silent, does clearly worse than usual or "
            "passes a service limit. Alerts that began together at one site count as one fault. "
            f"This period had {plural(len(done.alerts) + len(done.past_alerts), 'alert')}, in "
            f"{plural(len(found), 'fault')}."
        )
        standing = sum(bool(fault.standing) for fault in found)
        shown = found[: standing + MOST_LISTED] if report.several_sites else found
        rows = [[report.place(f.devices), _what(f), _state(f), _response(report, f)] for f in shown]
        notes = [
            "A fault is dated from when it seems to have begun. Its alert is raised later, once "
            "there is enough evidence. It ends when the records show a recovery, which can be days "
            "after a repair." + " Times are those of each site." * report.several_zones,
            *report.rest(len(found) - len(shown), "that ended"),
        ]
        yield Table("Faults", ["Where", "What", "State", "Response"], rows, 4, notes)
    yield from _acts(report)


def _acts(report: SiteStudy) -> Iterator[Block]:
    """One answer to an incident is an act for each of its devices."""
    quoted, rows = report.study.options.identifiers, []
    later = {act for own in report.service.later_responses.values() for act in own}
    every = [*report.service.acts, *sorted(later, key=lambda a: (a.recorded.timestamp(), a.id))]
    for _, same in groupby(every, lambda a: (a.action, a.recorded, a.why, a.site)):
        acts = [*same]
        act, note = acts[0], [Cell(acts[0].why, acts[0].who)] * quoted
        rows.append(
            [
                Cell(_when(act), LATER * (act in later)),
                _target(report, acts),
                Cell(ACTIONS[act.action]),
                *note,
            ]
        )
    if rows:
        shown = rows[-MOST_LISTED:] if report.several_sites else rows
        notes = report.rest(len(rows) - len(shown), "that came earlier")
        if not quoted:
            notes.append("Who acted and what they noted are left out, as that could name people.")
        headings = ["When", "Where", "What", *["Note"] * quoted]
        yield Table("What was done", headings, shown, len(headings), notes)


def _when(act: Act) -> str:
    if act.action not in CLOSURES:
        return moment_text(act.since)
    return span_text(act.since, act.until) if act.until else f"From {moment_text(act.since)}"


def _target(report: SiteStudy, acts: Sequence[Act]) -> Cell:
    devices = sorted({act.device for act in acts if act.device is not None}, key=natural)
    return report.place(devices) if devices else Cell("Every device", acts[0].site or "")
