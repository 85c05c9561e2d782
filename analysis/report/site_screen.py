"""A site's results as a terminal shows them, the most urgent first."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from biotrial.analysis.figure import Figure
from biotrial.analysis.monitoring import wording
from biotrial.analysis.monitoring.alert_groups import by_incident
from biotrial.analysis.monitoring.fleet_results import FleetOverview, SyncAlert
from biotrial.analysis.monitoring.incidents import answer_text, incident_text
from biotrial.analysis.monitoring.results import Alert, Operations, Performance
from biotrial.analysis.monitoring.wording import device_text, when
from biotrial.analysis.percentages import percent
from biotrial.analysis.report.document import (
    Block,
    Bullets,
    Cell,
    Document,
    Heading,
    Paragraph,
    Table,
    Tone,
    screen,
)
from biotrial.analysis.wording import counts_text, interval_text, rate_text
from biotrial.schema.acts import Act
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import plural

BARS, SHADES = "▁▂▃▄▅▆▇█", "·░▒▓█"
LISTED = 8  # people, past alerts and diary entries; the JSON has them all
MOST_ALERTS, MOST_DEVICES = 12, 24  # of a screen for several sites
MOST_ROWS = 200  # of any table of devices, in which those with alerts come first
OF_A_SITE = ("transactions", "rejection_rate", "fta", "fallback_rate")
LABEL, SCALE = 15, 13  # columns beside a trend


def site_screen(result: Operations, width: int) -> Document:
    urgent = [note for note in result.notes if note.startswith(wording.BY_FILES)]
    others = [note for note in result.notes if note not in urgent]
    notes = [Paragraph(note, tone="muted") for note in (*wording.absences(result.site), *others)]
    if result.last_record:
        at_last = Message("To see the period up to that record, give ", Option("at", "last"), ".")
        notes.append(Paragraph(at_last))
    busy = [_site(result.site), trend_lines(result, width), _heat_map(result)]
    people = [f"{each.subject}: {wording.struggler_text(each)}" for each in result.re_enrol]
    sites = {own.site for own in result.devices.values()}
    title = ", ".join(filter(None, [result.name, *(sites if len(sites) == 1 else ())])) or "Site"
    return screen(
        f"{title}: {wording.period_text(result)}",
        _alerts(result),
        [Paragraph(note, tone="unsure") for note in urgent],
        _sites(result) if len(result.sites) > 1 else (),
        _devices(result) if result.site.last_seen else (),
        *(busy if result.site.transactions else ()),
        listing("People to enrol again", people),
        listing("Out of service", [_absence(act) for act in result.out_of_service]),
        listing("Cleared", _cleared(result)),
        listing("Diary", [wording.event_text(event) for event in reversed(result.diary)]),
        notes,
    )


def _alerts(result: Operations) -> Iterator[Block]:
    if result.simulated and not (result.name or "").startswith("Simulated"):
        yield Paragraph("These records are simulated.", tone="unsure")
    if not result.alerts:
        ended = len(_cleared(result))
        well = result.site.transactions and not ended
        yield Paragraph(wording.no_alerts_text(ended), tone="good" if well else "plain")
        return
    incidents = [incident for incident in result.incidents if not incident.cleared]
    answered = sum(not alert.unanswered for alert in result.alerts)
    counts = [plural(len(result.alerts), "alert")]
    counts += [plural(len(incidents), "incident")] * bool(incidents)
    counts += [f"{answered:,} acknowledged or snoozed"] * bool(answered)
    yield Paragraph(", ".join(counts), tone=tone_of(result.alerts))
    entries, (groups, others) = [], by_incident(result.alerts, incidents)
    for group in groups:
        incident, own = group.incident, group.alerts
        assert incident
        left = {alert.device for alert in own}
        still = f" Still at {len(left):,}." * (len(left) < len(incident.devices))
        worst = f"{still} Worst, {_alert(own[0])}"
        entries.append(Bullets([f"[{incident.id}] {incident_text(incident)}{worst}"], tone_of(own)))
    for alert in others:
        site = f"{alert.site}, " if alert.site and len(result.sites) > 1 else ""
        entries.append(Bullets([f"[{alert.id}] {site}{_alert(alert)}"], tone_of([alert])))
    entries.sort(key=lambda entry: entry.tone != "bad")
    most = MOST_ALERTS if len(result.sites) > 1 else len(entries)
    yield from entries[:most]
    yield from more(len(entries) - most, Option("site"))


def _alert(alert: Alert) -> str:
    diary = f" Diary, {wording.event_text(alert.event)}" if alert.event else ""
    return wording.alert_text(alert) + diary + answer_text(alert)


def tone_of(alerts: Sequence[Alert | SyncAlert]) -> Tone:
    return "bad" if any(alert.unanswered for alert in alerts) else "unsure" if alerts else "plain"


def _absence(act: Act) -> str:
    state = {"close": "closed", "retire": "retired"}.get(act.action, "in maintenance")
    return f"{act.target}: {state} {act.terms}, by {act.who}{f': {act.why}' if act.why else ''}"


def _cleared(result: Operations) -> list[str]:
    over = [incident for incident in result.incidents if incident.cleared]
    grouped = {id_ for incident in over for id_ in incident.alerts}
    alone = [alert for alert in reversed(result.past_alerts) if alert.id not in grouped]
    return [*map(incident_text, over), *map(wording.alert_text, alone)]


def _sites(result: Operations) -> Iterator[Block]:
    measures = [wording.COLUMNS[key] for key in OF_A_SITE]
    rows, sizes = [], Counter(device.site for device in result.devices.values())
    for name, own in result.sites.items():
        alerts = [alert for alert in result.alerts if alert.site == name]
        failing, devices = len({alert.device for alert in alerts}), sizes[name]
        texts = [name, f"{failing} of {devices}" if failing else ""]
        texts += [
            *(wording.cell_text(m, own) for m in measures),
            wording.seen_text(own, result.end),
        ]
        rows.append([Cell(text, tone=tone_of(alerts)) for text in texts])
    yield Table("", ["Site", "Alerting", *(m.name for m in measures), "Last used"], rows)


def _devices(result: Operations) -> Iterator[Block]:
    alerts: dict[str, list[Alert]] = {}
    for alert in result.alerts:
        alerts.setdefault(alert.device, []).append(alert)
    names = [name for name in dict.fromkeys([*alerts, *result.devices]) if name in result.devices]
    if len(result.sites) > 1 and len(names) > MOST_DEVICES:
        # One with no site has no other screen on which to be seen.
        names = [name for name in names if not result.devices[name].site]
        yield Paragraph(
            Message("To see the devices of a site, give ", Option("site"), "."), tone="muted"
        )
        if not names:
            return
    hidden, names = len(names) - MOST_ROWS, names[:MOST_ROWS]
    whole = "All sites" if len(result.sites) > 1 else "Site"
    rows: list[tuple[str, Performance, Tone]] = []
    rows += [(whole, result.site, "strong")] if len(result.devices) > 1 else []
    for name in names:
        label = device_text(name) + " !" * (name in alerts)
        rows.append((label, result.devices[name], tone_of(alerts.get(name, ()))))
    if result.previous:
        rows.append(("Period before", replace(result.previous.site, last_seen=None), "muted"))
    measures, lines = wording.COLUMNS.values(), []
    for label, own, tone in rows:
        texts = [label, wording.seen_text(own, result.end)]
        texts += [wording.cell_text(each, own) for each in measures]
        lines.append([Cell(text, tone=tone) for text in texts])
    yield Table("", ["Device", "Last used", *(each.name for each in measures)], lines)
    yield from more(hidden, Option("json"))


def _site(site: Performance) -> Iterator[Block]:
    for key, split in (("rejection_rate", wording.plain_causes(site)), ("fta", site.fta_reasons)):
        name, figure = wording.COLUMNS[key].name, wording.COLUMNS[key].of(site)
        if figure.measurable:
            counted = f"{counts_text(figure).replace('/', ' of ')}; {_margin(figure)}"
            causes = f" Causes: {wording.tally_text(split)}." * bool(split)
            yield Paragraph(f"{name}: {rate_text(figure)} ({counted}).{causes}")


def _margin(figure: Figure) -> str:
    return "margin " * (not figure.undetermined) + interval_text(figure)


def trend_lines(result: Operations | FleetOverview, width: int) -> Iterator[Block]:
    room = max(width - LABEL - SCALE, 10)
    hourly = result.hourly if result.hourly and len(result.hourly.starts) <= room else None
    trend = hourly or result.daily
    starts, series = trend.starts[-room:], trend.site
    cell = min(2, room // len(starts))
    yield Heading(f"By {'hour' if hourly else 'day'}, from {when(starts[0])}")
    lines: list[tuple[str, Sequence[float | None], Callable[[float], str]]] = [
        ("transactions", series.transactions, "{:,}".format),
        ("rejection_rate", series.rejection_rate, percent),
        ("fta", series.fta, percent),
        ("time.median", series.median_time, "{:.1f} s".format),
    ]
    for key, values, show in lines:
        if top := max((value or 0 for value in values[-room:]), default=0):
            bars = "".join(_shade(value or None, top, BARS) * cell for value in values[-room:])
            yield Paragraph(f"{wording.COLUMNS[key].name:<{LABEL}}{bars} up to {show(top)}")
    times = [event.happened.timestamp() for event in result.diary]
    ends = [start.timestamp() for start in (*starts[1:], result.end)]
    noted = [any(s.timestamp() <= t < e for t in times) for s, e in zip(starts, ends, strict=True)]
    if any(noted):
        yield Paragraph(f"{'Diary':<{LABEL}}" + "".join(("▲" * n).ljust(cell) for n in noted))


def _shade(value: float | None, top: float, shades: str) -> str:
    return " " if value is None else shades[min(int(value / top * len(shades)), len(shades) - 1)]


def _heat_map(result: Operations) -> Iterator[Block]:
    heat = result.heat_map
    top = max(value or 0 for day in heat.per_hour for value in day)
    yield Heading(f"Transactions an hour since {wording.day_text(heat.start)} (█ is {top:,.0f})")
    yield Paragraph(" " * LABEL + "".join(f"{hour:<6}" for hour in range(0, 24, 3)))
    for name, values in zip(wording.WEEKDAYS, heat.per_hour, strict=True):
        shades = "".join(_shade(value or None, top, SHADES) * 2 for value in values)
        yield Paragraph(f"{name:<{LABEL}}{shades}")


def listing(title: str, items: list[str]) -> Iterator[Block]:
    if items:
        yield from (Heading(title), Bullets(items[:LISTED]))
    yield from more(len(items) - LISTED, Option("json"))


def more(count: int, option: Option) -> Iterator[Block]:
    if count > 0:
        yield Bullets(
            [Message(f"and {count:,} more", Advice(", which ", option, " lists"))], "muted"
        )
