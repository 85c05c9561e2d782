"""A site's traffic, rejections and times, and their change from the period before."""

from collections.abc import Iterator
from datetime import timedelta

from biotrial.analysis.figure import Figure
from biotrial.analysis.monitoring.results import Performance
from biotrial.analysis.monitoring.service import ServiceLevel, by_days
from biotrial.analysis.monitoring.wording import COLUMNS, plain_causes
from biotrial.analysis.percentages import percent
from biotrial.analysis.report import cells, charts
from biotrial.analysis.report.charts import drawable
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table
from biotrial.analysis.report.sections import timing
from biotrial.analysis.report.sections.site_words import (
    MOST_LISTED,
    RATES,
    SiteStudy,
    count_text,
    period_text,
    rate_cell,
)
from biotrial.analysis.wording import confidence_text, interval_text
from biotrial.schema.errors import plural

ALIKE = 0.75  # the least ratio of two periods' logged days, for them to be compared
FEWEST_COMPARED = 30  # transactions


def comparable(level: ServiceLevel) -> bool:
    """Whether a period and the one before were logged on about as many days."""
    fewer, more = sorted((level.logged, level.logged_before))
    return fewer > 0 and fewer >= ALIKE * more


def change(report: SiteStudy) -> Iterator[Block]:
    done, level = report.done, report.service.overall
    if not done.previous:
        yield Paragraph("There are no records of the period before, so nothing is compared.")
        return
    unit = "day" if by_days(done) else "hour"
    said = f"The period before was {period_text(done.previous)}."
    if not comparable(level):
        yield Paragraph(
            f"{said} The two are not compared, because they were not logged alike. Added up over "
            f"the devices, it had {plural(level.logged_before, unit)} of traffic, and this one "
            f"had {level.logged:,}."
        )
        return
    yield Paragraph(said)
    now, before = done.site, done.previous.site
    each = now.transactions / level.logged, before.transactions / level.logged_before
    rows = [
        [Cell("Biometric transactions"), *(cells.count(p.transactions) for p in (now, before))],
        [cells.within(f"per device and {unit} in use"), *(cells.decimal(n, 1) for n in each)],
    ]
    rows[0].append(Cell(""))
    rows[1].append(_relative(*each))
    for key, name in RATES.items():
        pair = getattr(now, key), getattr(before, key)
        if any(figure.measurable for figure in pair):
            rows.append([Cell(name), *map(rate_cell, pair), _points(*pair)])
    for key in ("median", "p95"):
        if min(now.time.count, before.time.count) >= FEWEST_COMPARED:
            times = getattr(now.time, key), getattr(before.time, key)
            measure = COLUMNS[f"time.{key}"]
            name_cell = Cell(measure.name, measure.meaning)
            rows.append([name_cell, *map(cells.seconds, times), _relative(*times)])
    note = "A rate's change is in percentage points: from 4% to 5% is one point."
    if any(row[-1].detail for row in rows):
        note += " “May be chance” means that the intervals of the two rates overlap."
    headings = ["Measure", "This period", "Before", "Change"]
    yield Table("All devices together", headings, rows, notes=[note])


def _relative(now: float, before: float) -> Cell:
    return Cell(_signed(f"{now / before - 1:+,.0%}") if before else "")


def _points(now: Figure, before: Figure) -> Cell:
    if now.value is None or before.value is None:
        return Cell("")
    if min(now.trials or 0, before.trials or 0) < FEWEST_COMPARED:
        return Cell("too few to compare", tone="muted")
    overlap = max(now.low or 0, before.low or 0) <= min(now.high or 1, before.high or 1)
    size = percent(abs(change := now.value - before.value)).removesuffix("%")
    text = _signed(f"{'+' if change > 0 else '-'}{size} points" if change else "+0%")
    return Cell(text, "may be chance" * (overlap and bool(change)))


def _signed(text: str) -> str:
    return "none" if text[1:] == "0%" else text.replace("-", "−")


def traffic(report: SiteStudy) -> Iterator[Block]:
    yield from timing.over_time(report.study)
    done = report.done
    if done.end - done.heat_map.start > timedelta(days=1) and not report.several_zones:
        yield from drawable(charts.week(report.study))


def rejections(report: SiteStudy) -> Iterator[Block]:
    study, done = report.study, report.done
    rates = {key: getattr(done.site, key) for key in RATES}
    rows = [
        [
            Cell(RATES[key], COLUMNS[key].meaning),
            cells.rate_columns(figure)[0],
            Cell(count_text(figure) * figure.measurable),
            Cell(interval_text(figure)),
        ]
        for key, figure in rates.items()
    ]
    notes = cells.remarks((f"“{RATES[key]}”", figure) for key, figure in rates.items())
    headings = ["Measure", "Rate", "Count", confidence_text(study.analysis.confidence)]
    yield Table("Rates", headings, rows, notes=notes)
    yield from drawable(charts.rejections(study))
    causes = plain_causes(done.site)
    yield from cells.causes(causes, study.public_reasons(done.site.fta_reasons))
    if done.re_enrol:
        yield Paragraph(
            f"{plural(len(done.re_enrol), 'person')} failed far more often than others did at the "
            "same devices. Enrolling them again, with a fresh picture or print, usually helps.",
            lead="People to enrol again.",
        )
    if done.re_enrol and study.options.identifiers:
        rows = [
            [Cell(one.subject), cells.count(one.rejected), cells.count(one.transactions)]
            for one in done.re_enrol
        ]
        yield Table("People to enrol again", ["Person", "Rejected", "Of their latest"], rows)


def times(report: SiteStudy) -> Iterator[Block]:
    study, time = report.study, report.done.site.time
    if not time.count:
        yield Paragraph("The log does not say how long transactions took.", lead="Not measurable.")
        return
    yield Paragraph(
        f"Of {plural(time.count, 'timed transaction')}, half took no more than "
        f"{cells.seconds(time.median).text}, and 95% no more than {cells.seconds(time.p95).text}. "
        "These times include retries, but not waiting in a queue."
    )
    if time.count >= cells.FEWEST_DRAWN:
        yield from drawable(charts.time_trend(study))


def devices(report: SiteStudy) -> Iterator[Block]:
    listed, notes, title = report.done.devices, [], "Rates of each device"
    if report.abridged:
        average = report.done.site.rejection_rate.high or 1
        ranked = [name for name, it in listed.items() if (it.rejection_rate.low or 0) > average]
        ranked.sort(key=lambda name: -(listed[name].rejection_rate.value or 0))
        notes = report.rest(len(listed) - len(ranked[:MOST_LISTED]), "devices")
        listed = {name: listed[name] for name in ranked[:MOST_LISTED]}
        title = "Devices that rejected clearly more people than the average"
        if not listed and average < 1:
            yield Paragraph("No device rejected clearly more people than the average.")
    rates = {
        name: [rate_cell(getattr(it, k)) for it in listed.values()] for k, name in RATES.items()
    }
    if report.done.previous and comparable(report.service.overall):
        earlier = [_rejected_before(report, name) for name in listed]
        rates = {"Rejected": rates.pop("Rejected"), "Rejected before": earlier, **rates}
    if len(report.done.devices) > 1:
        yield from _table(report, title, listed, rates, notes)
    if report.abridged:
        return
    own = listed.values()
    load = {
        "Transactions": [cells.count(it.transactions) for it in own],
        "Busiest hour": [cells.per_hour(it.throughput.peak_per_hour) for it in own],
        "Capacity per hour": [cells.per_hour(it.throughput.capacity_per_hour) for it in own],
        COLUMNS["time.median"].name: [cells.seconds(it.time.median) for it in own],
        COLUMNS["time.p95"].name: [cells.seconds(it.time.p95) for it in own],
    }
    timed = "Capacity is how many a device could serve with no gap between people."
    timed += " Half of transactions end within the typical time, and 95% within the slow time."
    yield from _table(
        report, "Load on each device", listed, load, [timed] * bool(report.done.site.time.count)
    )


def _rejected_before(report: SiteStudy, device: str) -> Cell:
    before = report.done.previous.devices[device] if report.done.previous else None
    return rate_cell(before.rejection_rate) if before else cells.UNMEASURED


def _table(
    report: SiteStudy,
    title: str,
    listed: dict[str, Performance],
    columns: dict[str, list[Cell]],
    notes: list[str],
) -> Iterator[Table]:
    for table in cells.side_by_side(title, "Device", listed, columns, *notes):
        rows = [[report.place([n]), *row[1:]] for n, row in zip(listed, table.rows, strict=True)]
        yield Table(title, table.headings, rows, notes=notes)
