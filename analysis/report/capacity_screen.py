"""The lanes and desks that a site needs, as a terminal shows them."""

from collections.abc import Iterator

from biotrial.analysis.monitoring.capacity import Capacity
from biotrial.analysis.monitoring.capacity_by_hour import PlannedHour
from biotrial.analysis.monitoring.queueing import Queue
from biotrial.analysis.monitoring.wording import ABSENT, length_text
from biotrial.analysis.percentages import percent
from biotrial.analysis.report.document import Block, Cell, Document, Paragraph, Table, Tone, screen
from biotrial.analysis.wording import seconds_text
from biotrial.schema.errors import plural

LONG = "A long wait or a long queue is one that is exceeded only 1 time in 20."


def capacity_screen(result: Capacity) -> Document:
    demand, mean, p95 = result.demand, result.service.mean, result.service.p95
    desks = f" and {plural(result.desks_needed, 'manual desk')}" if result.desks_needed else ""
    wait = f"{demand.wait:g} s" if demand.wait % 60 else f"{demand.wait / 60:g} min"
    target = f"{demand.share * 100:g}% of people to wait under {wait}"
    at_desks: list[Block] = []
    if result.to_desk is None:
        at_desks = [
            Paragraph("The log records successes only, so the desk's load is not measurable.")
        ]
    elif result.desks_needed:
        each = seconds_text(demand.desk_time)
        said = Paragraph(f"{percent(result.to_desk)} are rejected, and take {each} each at a desk.")
        at_desks = [said, _queues("Desks", result.desks, result.desks_needed, wait)]
    title = f"It takes {plural(result.lanes_needed, 'lane')}{desks} for {target}."
    lanes: list[Block] = [_queues("Lanes", result.lanes, result.lanes_needed, wait)]
    if hours := result.hours:
        peak = max(hours, key=lambda hour: (hour.lanes, hour.spare))
        spare = f" (and {peak.spare} spare)" * bool(peak.spare)
        title = f"It takes up to {plural(peak.lanes, 'lane')}{spare}{desks} for {target}."
        if missed := sum(not hour.meets_target for hour in hours):
            title = f"There are too few lanes in {plural(missed, 'hour')} for {target}."
        lanes.insert(0, Paragraph("The worst hour, with the same lanes open all the time:"))
    return screen(
        title,
        (),
        [
            Paragraph(
                f"Arrivals: {result.peak_per_hour:,.0f} an hour at the peak; {result.arrivals}."
            ),
            Paragraph(
                f"A person takes {seconds_text(mean)} in a lane on average, and 1 in 20 takes over "
                f"{seconds_text(p95)}."
            ),
        ],
        _by_hour(hours, wait) if hours else (),
        lanes,
        at_desks,
        [Paragraph(LONG, tone="muted")],
        *([Paragraph(note, tone="muted")] for note in result.notes),
    )


def _by_hour(hours: list[PlannedHour], wait: str) -> Iterator[Block]:
    rows = []
    for hour in filter(lambda hour: hour.lanes, hours):
        texts = [hour.hour, f"{hour.arrivals:,.0f}", str(hour.lanes), str(hour.spare)]
        texts += [f"{hour.utilisation:.0%}", _within(hour.within_target), _length(hour.p95_wait)]
        texts.append(f"{hour.left_waiting:,.0f}")
        if not hour.meets_target:
            texts[0] += " !"
        rows.append([Cell(text, tone="plain" if hour.meets_target else "bad") for text in texts])
    headings = [
        "Hour",
        "People",
        "Open",
        "Spare",
        "Load",
        f"Under {wait}",
        "Long wait",
        "Left over",
    ]
    yield Table("", headings, rows)
    said = f"{plural(sum(hour.lanes for hour in hours), 'lane-hour')} in all, without the spares."
    if closed := len(hours) - len(rows):
        said += f" Left out: {plural(closed, 'hour')} with nobody expected."
    if not all(hour.meets_target for hour in hours):
        said += " An hour marked ! misses the target with every lane open."
    yield Paragraph(said)


def _within(share: float | None) -> str:
    """Never rounded up to the target."""
    return ABSENT if share is None else f"{int(share * 1000) / 1000:.1%}"


def _length(seconds: float | None) -> str:
    return ABSENT if seconds is None else length_text(seconds)


def _queues(heading: str, queues: list[Queue], needed: int, wait: str) -> Table:
    rows = []
    for queue in queues:
        texts = ["all", "overloaded", *[ABSENT] * 4]
        if queue.within_target is not None:
            texts = [
                f"{queue.share_waiting:.0%}",
                _within(queue.within_target),
                *map(_length, (queue.mean_wait, queue.p95_wait)),
                f"{queue.mean_queue:,.1f}",
                f"{queue.p95_queue:,.0f}",
            ]
        tone: Tone = "strong" if queue.servers == needed else "plain"
        texts = [str(queue.servers), f"{queue.utilisation:.0%}", *texts]
        rows.append([Cell(text, tone=tone) for text in texts])
    headings = (
        "Load",
        "Must wait",
        f"Under {wait}",
        "Mean wait",
        "Long wait",
        "Queue",
        "Long queue",
    )
    return Table("", [heading, *headings], rows, left=0)
