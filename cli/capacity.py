"""The `capacity` command."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from biotrial import api
from biotrial.cli.options import AsJson, Replaying, Selecting, Sources, option, parse_rate
from biotrial.cli.reading import Reading
from biotrial.cli.terminal import print_json
from biotrial.schema.errors import UsageError, quote

_option = partial(option, panel="Demand", default=True)


@dataclass(frozen=True)
class Demanding:
    arrivals: Annotated[
        str | None,
        _option(
            "RATES",
            "How many people arrive in an hour. Give one number, or one for each hour, as in "
            "'200 900 400'. By default the log supplies them.",
        ),
    ] = None
    forecast: Annotated[
        Path | None,
        _option("FILE", "A CSV or Excel file that says how many people arrive in each hour."),
    ] = None
    forecast_column: Annotated[
        str | None, _option("NAME", "The forecast's column that holds the number of people.")
    ] = None
    forecast_sheet: Annotated[str | None, _option("NAME", "The sheet that holds the forecast.")] = (
        None
    )
    spare: Annotated[
        int, _option("N", "How many more lanes to have ready in each hour, in case one fails.")
    ] = 1
    max_lanes: Annotated[int | None, _option("N", "How many lanes the site has.")] = None
    growth: Annotated[float, _option("FACTOR", "Multiply the arrivals by this.")] = 1.0
    share: Annotated[
        str, _option("PERCENT", "The share of people who must wait less than --wait.")
    ] = "95%"
    wait: Annotated[str, _option("LENGTH", "The longest acceptable wait, such as 30s or 2m.")] = (
        "2m"
    )
    lanes: Annotated[int | None, _option("N", "Show the waits for 1 to N lanes.")] = None
    gap: Annotated[
        str, _option("LENGTH", "Add this much to each person's time, for walking through.")
    ] = "0s"
    service_time: Annotated[
        str | None,
        _option(
            "LENGTH",
            "The average time that a person takes in a lane. It replaces the logged times "
            "with random (exponential) ones.",
        ),
    ] = None
    desk_time: Annotated[
        str, _option("LENGTH", "The average time that a rejected person takes at the manual desk.")
    ] = "60s"
    seed: Annotated[int, _option("N", "The same seed gives the same figures.")] = 0

    def _arrivals(self, reading: Reading) -> list[float] | dict[str, float] | None:
        if self.forecast:
            if self.arrivals is not None:
                raise UsageError("give --arrivals or --forecast, but not both")
            given, sheets = reading.options(), [*filter(None, [self.forecast_sheet])]
            read = api.ReadOptions(
                sheets=sheets,
                date_order=given.date_order,
                decimal=given.decimal,
                encoding=given.encoding,
            )
            return api.read_forecast(self.forecast, self.forecast_column, read)
        if self.forecast_column or self.forecast_sheet:
            raise UsageError("name the file of that column or sheet with --forecast")
        if self.arrivals is None:
            return None
        if re.search(r"(?<!\d)\d{1,2},\d{3}(?!\d)", self.arrivals):
            raise UsageError(
                "separate the hours of --arrivals with spaces, and write 1200, not 1,200"
            )
        return [*map(_rate, re.split(r"[,\s]+", self.arrivals.strip()))]

    def demand(self, reading: Reading) -> "api.Demand":
        share = parse_rate(self.share)
        return api.Demand(
            arrivals=self._arrivals(reading),
            growth=self.growth,
            share=share / 100 if share > 1 and "%" not in self.share else share,
            wait=_seconds(self.wait),
            lanes=self.lanes,
            gap=_seconds(self.gap),
            service_time=None if self.service_time is None else _seconds(self.service_time),
            desk_time=_seconds(self.desk_time),
            seed=self.seed,
            spare=self.spare,
            max_lanes=self.max_lanes,
        )


def _rate(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"--arrivals {quote(text)} is not a number") from None


def _seconds(text: str) -> float:
    from biotrial.api.site_time import parse_length

    bare = text.replace(".", "", 1).isdecimal()
    return parse_length(f"{text}s" if bare else text).total_seconds()


def capacity(
    sources: Sources,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Work out the lanes for this site only.")
    ] = None,
    as_json: AsJson = False,
    *,
    demanding: Demanding,
    replaying: Replaying,
    selecting: Selecting,
    reading: Reading,
) -> None:
    """Work out how many lanes a site needs, and how long people will wait.

    Give it the site's database or log. It simulates one queue with the logged times, retries
    included, and sends rejected people on to a manual desk. Add --arrivals to try another demand,
    or --forecast to get the lanes to open in each hour.

    Example: biotrial capacity site.db --arrivals 2400 --share 95% --wait 2m --max-attempts 2
    """
    from biotrial.api import queueing

    demand, policy = demanding.demand(reading), replaying.policy()
    dataset = selecting.load(sources, reading)
    result = queueing.capacity(dataset, demand=demand, policy=policy, site=site)
    if as_json:
        print_json(result.to_dict())
    else:
        from biotrial.cli.show import show

        show(queueing.capacity_screen(result))
