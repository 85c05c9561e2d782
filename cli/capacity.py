"""The `capacity` command."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biotrial.cli.options import AsJson, Replaying, Selecting, Sources, parse_rate
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import console, harmless, print_json, table
from biotrial.schema.errors import UsageError, plural, quote

if TYPE_CHECKING:
    from rich.table import Table

    from biotrial.analysis.monitoring.capacity import Capacity, Demand
    from biotrial.analysis.monitoring.queueing import Queue


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Demand")


@dataclass(frozen=True)
class Demanding:
    arrivals: Annotated[
        str | None,
        _option(
            "RATES", "People an hour, or one rate for each hour: '200 900 400'. Else as logged."
        ),
    ] = None
    growth: Annotated[float, _option("FACTOR", "Multiply the arrivals by this.")] = 1.0
    share: Annotated[str, _option("PERCENT", "This share of people must wait under --wait.")] = (
        "95%"
    )
    wait: Annotated[str, _option("LENGTH", "Such as 30s or 2m.")] = "2m"
    lanes: Annotated[int | None, _option("N", "List 1 to N lanes.")] = None
    gap: Annotated[str, _option("LENGTH", "Add this to each time, for walking through.")] = "0s"
    service_time: Annotated[
        str | None, _option("LENGTH", "Use exponential times of this mean, not the logged ones.")
    ] = None
    desk_time: Annotated[str, _option("LENGTH", "The mean time at the manual desk.")] = "60s"
    seed: Annotated[int, _option("N", "The same seed gives the same figures.")] = 0

    def demand(self) -> "Demand":
        import re

        from biotrial.analysis.monitoring.capacity import Demand

        if re.search(r"(?<!\d)\d{1,2},\d{3}(?!\d)", self.arrivals or ""):
            raise UsageError("write --arrivals with spaces between hours, and none in 1200")
        rates = re.split(r"[,\s]+", self.arrivals.strip()) if self.arrivals is not None else None
        share = parse_rate(self.share)
        return Demand(
            arrivals=[_number("--arrivals", rate) for rate in rates] if rates else None,
            growth=self.growth,
            share=share / 100 if share > 1 and "%" not in self.share else share,
            wait=_seconds(self.wait),
            lanes=self.lanes,
            gap=_seconds(self.gap),
            service_time=None if self.service_time is None else _seconds(self.service_time),
            desk_time=_seconds(self.desk_time),
            seed=self.seed,
        )


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{option} {quote(text)} is not a number") from None


def _seconds(text: str) -> float:
    from biotrial.analysis.monitoring.sitetime import parse_length

    bare = text.replace(".", "", 1).isdecimal()
    return parse_length(f"{text}s" if bare else text).total_seconds()


def capacity(
    sources: Sources,
    as_json: AsJson = False,
    *,
    demanding: Demanding,
    replaying: Replaying,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """Waiting times for each number of lanes, and the lanes needed.

    Simulates one queue with the logged service times, retries included. Rejected people go on to
    a manual desk.

    Example: biotrial capacity site.db --arrivals 2400 --share 95% --wait 2m --max-attempts 2
    """
    from biotrial.api import queueing

    demand, policy = demanding.demand(), replaying.policy()
    result = queueing.capacity(selecting.load(sources, reading), demand=demand, policy=policy)
    if as_json:
        print_json(result.to_dict())
    else:
        _show(result)


def _show(result: "Capacity") -> None:
    from biotrial.analysis.wording import percent, seconds_text

    demand, service, out = result.demand, result.service, console()
    desks = f" and {plural(result.desks_needed, 'manual desk')}" if result.desks_needed else ""
    wait = f"{demand.wait:g} s" if demand.wait % 60 else f"{demand.wait / 60:g} min"
    target = f"{demand.share * 100:g}% wait under {wait}"
    out.print(f"{plural(result.lanes_needed, 'lane')}{desks} for: {target}.", style="bold")
    out.print(f"\nArrivals: {result.peak_per_hour:,.0f} an hour at the peak; {result.arrivals}.")
    out.print(
        f"Time in a lane: mean {seconds_text(service.mean)}, p95 {seconds_text(service.p95)}.\n"
    )
    out.print(_queues("Lanes", result.lanes, result.lanes_needed, wait))
    if result.to_desk is None:
        out.print("\nThe log records successes only, so the desk's load is not measurable.")
    elif result.desks_needed:
        mean = seconds_text(demand.desk_time)
        out.print(f"\n{percent(result.to_desk)} are rejected, and take {mean} each at a desk.\n")
        out.print(_queues("Desks", result.desks, result.desks_needed, wait))
    for note in result.notes:
        out.print(f"\n{harmless(note)}", style="dim")


def _queues(heading: str, queues: list["Queue"], needed: int, wait: str) -> "Table":
    from biotrial.analysis.monitoring.wording import ABSENT, length_text

    def waited(seconds: float | None) -> str:
        return ABSENT if seconds is None else length_text(seconds)

    headings = ("Load", "Must wait", f"Under {wait}", "Mean wait", "p95 wait", "Queue", "p95 queue")
    rows = table(heading, *headings, left=0)
    for queue in queues:
        cells = ["all", "overloaded", *[ABSENT] * 4]
        if queue.within_target is not None:
            cells = [
                f"{queue.share_waiting:.0%}",
                f"{int(queue.within_target * 1000) / 1000:.1%}",  # never rounded up to the target
                waited(queue.mean_wait),
                waited(queue.p95_wait),
                f"{queue.mean_queue:,.1f}",
                f"{queue.p95_queue:,.0f}",
            ]
        style = "bold" if queue.servers == needed else None
        rows.add_row(str(queue.servers), f"{queue.utilisation:.0%}", *cells, style=style)
    return rows
