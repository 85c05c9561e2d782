"""A site's results in the terminal, the most urgent first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from biotrial.analysis.monitoring import wording
from biotrial.analysis.monitoring.results import Operations, Performance
from biotrial.analysis.monitoring.wording import FLOW, QUALITY, device_text, when
from biotrial.analysis.wording import counts_text, interval_text, percent, rate_text
from biotrial.cli.terminal import harmless, table
from biotrial.schema.errors import plural

BARS, SHADES = "▁▂▃▄▅▆▇█", "·░▒▓█"
BLANK = Text()
LISTED = 8  # people, past alerts and diary entries; --json has them all
WIDE = 128  # columns, at which all figures fit in one table
LABEL, SCALE = 10, 13  # columns beside a trend


def site_view(result: Operations, width: int) -> Group:
    return Group(*_parts(result, width))


def live_view(result: Operations, troubles: Sequence[str], console: Console) -> Group:
    """As much as fits the screen, over a line that says how to see the rest."""
    view = Group(*(_line(text, "yellow") for text in troubles), site_view(result, console.width))
    lines, room = console.render_lines(view), console.height - 1
    more = f" {len(lines) - room} more lines: use --once, or a taller window." * (len(lines) > room)
    return Group(
        SegmentLines(lines[:room], new_lines=True),
        Text(f"{result.end:%H:%M:%S}. Ctrl+C ends.{more}", "dim", no_wrap=True, end=""),
    )


def _line(text: str, style: str = "") -> Text:
    return Text(harmless(text).replace("\n", " "), style)


def _item(text: str, style: str = "") -> Padding:
    return Padding(_line(text, style), (0, 0, 0, 2), expand=False)


def _parts(result: Operations, width: int) -> Iterator[RenderableType]:
    yield _line(f"{result.name or 'Site'}: {wording.period_text(result)}", "bold")
    if result.simulated and not (result.name or "").startswith("Simulated"):
        yield _line("These records are simulated.", "yellow")
    yield from _alerts(result)
    if result.site.last_seen:
        seen = {"Last seen": lambda of: wording.seen_text(of, result.end)}
        for columns in [QUALITY | FLOW | seen] if width >= WIDE else [QUALITY | seen, FLOW]:
            yield Group(BLANK, _figures(result, columns))
    if result.site.transactions:
        yield from (BLANK, *_site(result.site), BLANK, *_trends(result, width))
        yield Group(BLANK, _heat_map(result))
    people = [f"{each.subject}: {wording.struggler_text(each)}" for each in result.re_enrol]
    yield from _listing("Candidates for re-enrolment", people)
    yield from _listing("Cleared", [wording.alert_text(a) for a in reversed(result.past_alerts)])
    yield from _listing("Diary", [wording.event_text(event) for event in reversed(result.diary)])
    if notes := [*wording.absences(result.site), *result.notes]:
        yield Group(BLANK, *(_line(note, "dim") for note in notes))
    if result.last_record:
        yield _line("To see the period up to that record, give --at last.")


def _alerts(result: Operations) -> Iterator[RenderableType]:
    if not result.alerts:
        yield _line("No alerts.", "green" if result.site.transactions else "")
        return
    yield _line(plural(len(result.alerts), "alert"), "bold red")
    for alert in result.alerts:
        diary = f" Diary, {wording.event_text(alert.event)}" if alert.event else ""
        yield _item(wording.alert_text(alert) + diary, "red")


def _figures(result: Operations, columns: dict[str, Callable[[Performance], str]]) -> Table:
    rows, alerted = table("Device", *columns), {alert.device for alert in result.alerts}

    def add(name: str, performance: Performance, style: str) -> None:
        rows.add_row(_line(name), *(cell(performance) for cell in columns.values()), style=style)

    if len(result.devices) > 1:
        add("Site", result.site, "bold")
    for name in sorted(result.devices, key=lambda name: name not in alerted):
        flagged = name in alerted
        add(device_text(name) + " !" * flagged, result.devices[name], "red" * flagged)
    if result.previous:
        add("Period before", replace(result.previous.site, last_seen=None), "dim")
    return rows


def _site(site: Performance) -> Iterator[Text]:
    for name, figure, split in (
        ("Rejected", site.rejection_rate, site.causes),
        ("FTA", site.fta, site.fta_reasons),
    ):
        if figure.measurable:
            counted = f"{rate_text(figure)} ({counts_text(figure)}; {interval_text(figure)})"
            yield _line(f"{name} {counted}{': ' * bool(split)}{wording.tally_text(split)}")


def _trends(result: Operations, width: int) -> Iterator[Text]:
    room = max(width - LABEL - SCALE, 10)
    hourly = result.hourly if result.hourly and len(result.hourly.starts) <= room else None
    trend = hourly or result.daily
    starts, series = trend.starts[-room:], trend.site
    cell = min(2, room // len(starts))
    yield _line(f"By {'hour' if hourly else 'day'}, from {when(starts[0])}", "bold")
    lines: list[tuple[str, Sequence[float | None], Callable[[float], str]]] = [
        ("Volume", series.transactions, "{:,}".format),
        ("Rejected", series.rejection_rate, percent),
        ("FTA", series.fta, percent),
        ("Median", series.median_time, "{:.1f} s".format),
    ]
    for name, values, show in lines:
        if top := max((value or 0 for value in values[-room:]), default=0):
            bars = "".join(_shade(value or None, top, BARS) * cell for value in values[-room:])
            yield Text(f"{name:<{LABEL}}{bars} up to {show(top)}", no_wrap=True)
    times = [event.happened.timestamp() for event in result.diary]
    ends = [start.timestamp() for start in (*starts[1:], result.end)]
    noted = [any(s.timestamp() <= t < e for t in times) for s, e in zip(starts, ends, strict=True)]
    if any(noted):
        yield Text(f"{'Diary':<{LABEL}}" + "".join(("▲" * n).ljust(cell) for n in noted), "cyan")


def _shade(value: float | None, top: float, shades: str) -> str:
    return " " if value is None else shades[min(int(value / top * len(shades)), len(shades) - 1)]


def _heat_map(result: Operations) -> Group:
    heat = result.heat_map
    top = max(value or 0 for day in heat.per_hour for value in day)
    title = f"Transactions an hour since {wording.day_text(heat.start)}; █ is {top:,.0f}"
    hours = "".join(f"{hour:<6}" for hour in range(0, 24, 3))
    days = (
        f"{name:<{LABEL}}" + "".join(_shade(value or None, top, SHADES) * 2 for value in values)
        for name, values in zip(wording.WEEKDAYS, heat.per_hour, strict=True)
    )
    return Group(_line(title, "bold"), " " * LABEL + hours, *days)


def _listing(title: str, items: list[str]) -> Iterator[RenderableType]:
    if items:
        yield Group(BLANK, _line(title, "bold"), *map(_item, items[:LISTED]))
    if len(items) > LISTED:
        yield _item(f"and {len(items) - LISTED:,} more, which --json lists", "dim")
