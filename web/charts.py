"""The geometry of the dashboard's charts, which its template draws as SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise

from biotrial.api.views import FleetOverview, FleetTrend, Operations, Series, Trend, percent
from biotrial.api.views import site_wording as words
from biotrial.schema.errors import plural

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 400, 190, 44, 392, 14, 166
HOURLY_UP_TO = 8 * 24
SPARSE_HOURLY_UP_TO = 48  # beyond which a quiet device is clearer by day
FEW = 20  # transactions, whose rates jump about too much to be drawn beside those of more
SHADES = 6

Values = Sequence[float | None]


@dataclass(frozen=True)
class Mark:
    """A stretch of the time axis, with the words that go with it."""

    x: float
    width: float
    text: str = ""
    y: float = TOP


@dataclass(frozen=True)
class SvgChart:
    title: str
    counts: bool  # its first series is drawn as bars
    levels: list[tuple[float, str]]  # of the vertical axis
    ticks: list[tuple[float, str]]
    bars: list[Mark]
    lines: list[tuple[str, str]]  # each one's name and path
    readings: list[Mark]
    alerts: list[Mark]
    events: list[Mark]


class Timeline:
    """Draws one period's trends, by hour where those fit and otherwise by day."""

    def __init__(self, result: Operations | FleetOverview, most_hours: int = HOURLY_UP_TO) -> None:
        self.result, hourly = result, result.hourly
        if hourly and sum(hourly.site.transactions) < FEW * len(hourly.starts):
            most_hours = SPARSE_HOURLY_UP_TO
        self.trend: Trend = hourly if hourly and len(hourly.starts) <= most_hours else result.daily
        self.unit = "hour" if self.trend is hourly else "day"
        end = self.trend.end if isinstance(self.trend, FleetTrend) else result.end
        edges = [self._x(start) for start in (*self.trend.starts, end)]
        self.spans = list(pairwise(edges))

    def _x(self, moment: datetime) -> float:
        start, end = self.result.start.timestamp(), self.result.end.timestamp()
        share = min(max((moment.timestamp() - start) / (end - start), 0), 1)
        return round(LEFT + share * (RIGHT - LEFT), 1)

    def charts(self) -> list[SvgChart]:
        series = self.trend.site
        volume = {"transactions": series.transactions}
        volume |= {"fallback_rate": series.fallbacks} if any(series.fallbacks) else {}
        rates = {"rejection_rate": series.rejection_rate, "fta": series.fta}
        times = {"time.median": series.median_time, "time.p95": series.p95_time}
        charts = [
            self._chart("Use", volume, "{:,.10g}".format, ["silence", "fallback_rate"], bars=True),
            self._chart("Failures", rates, lambda v: f"{v * 100:.3g}%", ["rejection_rate", "fta"]),
            self._chart("Time", times, "{:.3g} s".format, ["time"]),
        ]
        return [chart for chart in charts if chart.bars or chart.lines]

    def _chart(
        self,
        title: str,
        named: Mapping[str, Values],
        show: Callable[[float], str],
        measures: Sequence[str],
        bars: bool = False,
    ) -> SvgChart:
        counts = self.trend.site.transactions
        drawn = {words.COLUMNS[key].name: [*vs] for key, vs in named.items() if set(vs) != {None}}
        enough = 0 if bars or max(counts) < FEW else FEW
        sure = {
            name: [v if n >= enough else None for v, n in zip(vs, counts, strict=True)]
            for name, vs in drawn.items()
        }
        top = max((v or 0 for vs in sure.values() for v in vs), default=0)
        step = _round_step(top or 0.04, whole=bars)
        steps = max(1, math.ceil(top / step))

        def y(value: float) -> float:
            return round(BOTTOM - value / step / steps * (BOTTOM - TOP), 1)

        result, label = self.result, partial(_short, top=step * steps) if bars else show
        events = [Mark(self._x(e.happened), 0, words.event_text(e)) for e in result.diary]

        def reading(place: int) -> Mark:
            start, (left, right) = self.trend.starts[place], self.spans[place]
            told = [f"{n} {show(v)}" for n, vs in drawn.items() if (v := vs[place]) is not None]
            if not bars:
                told.append(f"of {plural(counts[place], 'transaction')}")
            if "rejection_rate" in named and (unknown := self.trend.site.undetermined[place]):
                told.append(f"leaving out {unknown:,} undetermined")
            span = words.when(start) if self.unit == "hour" else words.day_text(start)
            diary = "".join(f". Diary, {e.text}" for e in events if left <= e.x <= right)
            return Mark(left, round(right - left, 1), f"{span}: {', '.join(told)}{diary}")

        alerted = {
            (self._x(alert.since), self._x(alert.cleared or result.end))
            for alert in (*result.alerts, *result.past_alerts)
            if alert.measure in measures and alert.since
        }
        return SvgChart(
            title=f"{title} by {self.unit}"
            + f", with {FEW} or more transactions" * (sure != drawn),
            counts=bars,
            levels=[(y(step * level), label(step * level)) for level in range(steps + 1)],
            ticks=self._ticks(),
            bars=[
                Mark(left, round((right - left) * 0.85, 1), y=y(count))
                for (left, right), count in zip(self.spans, counts, strict=True)
                if bars and count
            ],
            lines=[(name, self._path(vs, y)) for name, vs in sure.items()][bars:],
            readings=[*map(reading, range(len(counts)))],
            alerts=[Mark(left, round(max(right - left, 2), 1)) for left, right in sorted(alerted)],
            events=events,
        )

    def _path(self, values: Values, y: Callable[[float], float]) -> str:
        """It breaks where there is no value. A value by itself is a dot."""
        steps, joined = [], False
        for (left, right), value in zip(self.spans, values, strict=True):
            if value is not None:
                steps.append(f"{'L' if joined else 'M'}{(left + right) / 2:.1f} {y(value)}h0")
            joined = value is not None
        return "".join(steps)

    def _ticks(self) -> list[tuple[float, str]]:
        starts = [s for s in self.trend.starts if s.timestamp() >= self.result.start.timestamp()]
        if self.unit == "hour" and len(starts) <= 48:
            every = next(hours for hours in (1, 2, 4, 12) if len(starts) <= 6 * hours)
            return [
                (self._x(start), f"{start:%H:%M}" if start.hour else f"{start:%a} {start.day}")
                for start in starts
                if start.hour % every == 0
            ]
        days = [start for start in starts if self.unit == "day" or start.hour == 0]
        return [(self._x(day), f"{day.day} {day:%b}") for day in days[:: len(days) // 7 + 1]]

    def sparklines(self) -> dict[str, str]:
        """Each device's rejection rate, all on one scale, in the charts' coordinates."""

        def steady(series: Series) -> Values:
            pairs = zip(series.rejection_rate, series.transactions, strict=True)
            return [rate if count >= FEW else None for rate, count in pairs]

        rates = {name: steady(series) for name, series in self.trend.devices.items()}
        top = max((rate or 0 for values in rates.values() for rate in values), default=0) or 1
        return {
            name: self._path(values, lambda rate: round(BOTTOM - rate / top * (BOTTOM - TOP), 1))
            for name, values in rates.items()
        }


def _short(count: float, top: float) -> str:
    """The axis has room for six characters."""
    if top < 100_000 or not count:
        return f"{count:,.0f}"
    return f"{count / 1e3:g}k" if top < 1e6 else f"{count / 1e6:g}M"


def _round_step(top: float, whole: bool) -> float:
    """Two to five steps of it reach the top."""
    power = 10.0 ** math.floor(math.log10(top / 5))
    step = next(power * m for m in (1, 2, 5, 10) if power * m * 5 >= top)
    return max(step, 1) if whole else step


@dataclass(frozen=True)
class Heat:
    title: str
    top: str
    days: list[tuple[str, list[tuple[int, str]]]]  # each hour's shade and words


def heat_maps(result: Operations) -> list[Heat]:
    heat = result.heat_map
    maps = [
        _heat("Transactions an hour", heat.per_hour, "{:,.0f}".format),
        _heat("Rejected", heat.rejection_rate, percent),
    ]
    return [each for each in maps if each]


def _heat(title: str, week: Sequence[Values], show: Callable[[float], str]) -> Heat | None:
    top = max(value or 0 for day in week for value in day)
    if not top:
        return None

    def cell(day: str, hour: int, value: float | None) -> tuple[int, str]:
        shade = math.ceil((value or 0) / top * SHADES)
        return shade, f"{day} {hour:02}:00: {'no records' if value is None else show(value)}"

    days = [
        (day, [cell(day, hour, value) for hour, value in enumerate(values)])
        for day, values in zip(words.WEEKDAYS, week, strict=True)
    ]
    return Heat(title, show(top), days)
