"""A fleet's results as a terminal shows them, the most urgent first."""

from collections.abc import Iterator

from biotrial.analysis.monitoring import wording
from biotrial.analysis.monitoring.fleet_results import FleetFigures, FleetOverview
from biotrial.analysis.monitoring.fleet_wording import (
    FLEET,
    SYNC_STATES,
    fleet_alert_text,
    sync_text,
)
from biotrial.analysis.report.document import (
    Block,
    Bullets,
    Cell,
    Document,
    Paragraph,
    Table,
    Tone,
    screen,
)
from biotrial.analysis.report.site_screen import (
    MOST_ALERTS,
    MOST_ROWS,
    listing,
    more,
    tone_of,
    trend_lines,
)
from biotrial.schema.advice import Message, Option
from biotrial.schema.errors import plural


def fleet_screen(result: FleetOverview, width: int) -> Document:
    notes = [Paragraph(note, tone="muted") for note in result.notes]
    if last := result.last_record:
        why = f"The hub holds nothing of this period. Its last record is of {last:%Y-%m-%d %H:%M}."
        notes.insert(0, Paragraph(Message(why, " To see it, give ", Option("at", "last"), ".")))
    cleared = [f"{a.site}, {wording.alert_text(a)}" for a in reversed(result.past_alerts)]
    return screen(
        f"{result.name or plural(len(result.sites), 'site')}: {wording.period_text(result)}",
        _alerts(result),
        _table(result) if result.sites else (),
        trend_lines(result, width) if result.site.transactions else (),
        listing("Cleared", cleared),
        notes,
    )


def _alerts(result: FleetOverview) -> Iterator[Block]:
    alerts = result.alerts
    if not alerts:
        well = result.site.transactions and not (result.past_alerts or result.site.partial)
        text = wording.no_alerts_text(len(result.past_alerts))
        yield Paragraph(text, tone="good" if well else "plain")
        return
    answered, sites = sum(not a.unanswered for a in alerts), len({a.site for a in alerts})
    counts = plural(len(alerts), "alert") + f" at {plural(sites, 'site')}" * (not result.name)
    counts += f", {answered:,} acknowledged or snoozed" * bool(answered)
    yield Paragraph(counts, tone=tone_of(alerts))
    most = len(alerts) if result.name else MOST_ALERTS
    for alert in alerts[:most]:
        yield Bullets([f"[{alert.id}] {fleet_alert_text(alert)}"], tone_of([alert]))
    yield from more(len(alerts) - most, Option("site"))


def _table(result: FleetOverview) -> Iterator[Block]:
    """The sites, or one site and its devices."""

    def row(label: str, own: FleetFigures, tone: Tone, sync: str = "", seen: bool = True) -> None:
        texts = [label, sync, wording.seen_text(own, result.end) if seen else ""]
        texts += [wording.cell_text(measure, own) for measure in FLEET.values()]
        rows.append([Cell(text, tone=tone) for text in texts])

    rows: list[list[Cell]] = []
    if len(result.sites) > 1:
        row("All sites", result.site, "strong")
    for name, site in [*result.sites.items()][:MOST_ROWS]:
        alerts = [alert for alert in result.alerts if alert.site == name]
        state = SYNC_STATES.get(site.sync, "").lower()
        sync = ", ".join(filter(None, [sync_text(site) if site.last_sync else "", state]))
        name += "" if result.device is None else f", {wording.device_text(result.device)}"
        row(name + " !" * bool(alerts), site, tone_of(alerts), sync)
    for name, device in [*result.devices.items()][:MOST_ROWS] if result.device is None else ():
        alerts = [alert for alert in result.alerts if alert.device == name]
        row(f"  {wording.device_text(name)}" + " !" * bool(alerts), device, tone_of(alerts))
    if result.previous:
        row("Period before", result.previous.site, "muted", seen=False)
    headings = ["Site", "Last sync", "Last used", *(measure.name for measure in FLEET.values())]
    yield Table("", headings, rows)
    yield from more(max(len(result.sites), len(result.devices)) - MOST_ROWS, Option("json"))
