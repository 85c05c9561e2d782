"""The lanes and desks that a site needs, as a terminal shows them."""

from biotrial.analysis.monitoring.capacity import Capacity
from biotrial.analysis.monitoring.queueing import Queue
from biotrial.analysis.monitoring.wording import ABSENT, length_text
from biotrial.analysis.report.document import Block, Cell, Document, Paragraph, Table, Tone, screen
from biotrial.analysis.wording import percent, seconds_text
from biotrial.schema.errors import plural


def capacity_screen(result: Capacity) -> Document:
    demand, mean, p95 = result.demand, result.service.mean, result.service.p95
    desks = f" and {plural(result.desks_needed, 'manual desk')}" if result.desks_needed else ""
    wait = f"{demand.wait:g} s" if demand.wait % 60 else f"{demand.wait / 60:g} min"
    target = f"{demand.share * 100:g}% wait under {wait}"
    at_desks: list[Block] = []
    if result.to_desk is None:
        at_desks = [
            Paragraph("The log records successes only, so the desk's load is not measurable.")
        ]
    elif result.desks_needed:
        each = seconds_text(demand.desk_time)
        said = Paragraph(f"{percent(result.to_desk)} are rejected, and take {each} each at a desk.")
        at_desks = [said, _queues("Desks", result.desks, result.desks_needed, wait)]
    return screen(
        f"{plural(result.lanes_needed, 'lane')}{desks} for: {target}.",
        (),
        [
            Paragraph(
                f"Arrivals: {result.peak_per_hour:,.0f} an hour at the peak; {result.arrivals}."
            ),
            Paragraph(f"Time in a lane: mean {seconds_text(mean)}, p95 {seconds_text(p95)}."),
        ],
        [_queues("Lanes", result.lanes, result.lanes_needed, wait)],
        at_desks,
        *([Paragraph(note, tone="muted")] for note in result.notes),
    )


def _queues(heading: str, queues: list[Queue], needed: int, wait: str) -> Table:
    rows = []
    for queue in queues:
        texts = ["all", "overloaded", *[ABSENT] * 4]
        if queue.within_target is not None:
            texts = [
                f"{queue.share_waiting:.0%}",
                f"{int(queue.within_target * 1000) / 1000:.1%}",  # never rounded up to the target
                *(
                    ABSENT if s is None else length_text(s)
                    for s in (queue.mean_wait, queue.p95_wait)
                ),
                f"{queue.mean_queue:,.1f}",
                f"{queue.p95_queue:,.0f}",
            ]
        tone: Tone = "strong" if queue.servers == needed else "plain"
        texts = [str(queue.servers), f"{queue.utilisation:.0%}", *texts]
        rows.append([Cell(text, tone=tone) for text in texts])
    headings = ("Load", "Must wait", f"Under {wait}", "Mean wait", "p95 wait", "Queue", "p95 queue")
    return Table("", [heading, *headings], rows, left=0)
