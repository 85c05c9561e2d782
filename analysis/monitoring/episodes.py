"""An alert as the detectors keep it, and its words."""

from collections.abc import Callable
from dataclasses import dataclass

from biotrial.analysis.monitoring.results import Against, Alert, Ending, Watched
from biotrial.analysis.monitoring.schedules import DeviceSchedule
from biotrial.analysis.monitoring.wording import when
from biotrial.analysis.percentages import percent
from biotrial.analysis.wording import seconds_text

_RATES = {
    ("rejection_rate", "history"): "Rejections",
    ("rejection_rate", "limit"): "Rejections",
    ("fta", "history"): "First tries that could not be read",
    ("fta", "limit"): "Tries that could not be read",
    ("fallback_rate", "history"): "Fallbacks to card or PIN",
}


@dataclass(frozen=True, kw_only=True)
class Episode:
    """Times are instants."""

    device: str
    measure: Watched
    against: Against
    since: float
    raised: float
    expected: float
    observed: float = 0
    observed_from: float | None = None  # None if no record is left to measure
    observed_until: float | None = None  # None: up to the time judged
    sign: int = 1  # -1 if the measure fell
    share: float = 0.5  # of times or scores: the quantile that is quoted
    source: str = "own"  # of what is expected; or "borrowed", or "none"
    reason: str = ""
    better: float | None = None  # since when it has looked better, though that is not yet shown
    observed_better: float = 0  # the level since then
    cleared: float | None = None
    ending: Ending | None = None

    def alert(self, device: DeviceSchedule) -> Alert:
        moment = device.clock.moment
        return Alert(
            device=self.device,
            site=device.site,
            measure=self.measure,
            against=self.against,
            message=self._message(lambda at: when(moment(at))),
            expected=self.expected,
            observed=self.observed,
            observed_from=None if self.observed_from is None else moment(self.observed_from),
            observed_until=None if self.observed_until is None else moment(self.observed_until),
            since=moment(self.since),
            raised=moment(self.raised),
            cleared=None if self.cleared is None else moment(self.cleared),
            ending=self.ending,
        )

    def _message(self, time: Callable[[float], str]) -> str:
        """Each level comes with the span over which it was counted."""

        def span(start: float, end: float | None) -> str:
            return f"since {time(start)}" if end is None else f"from {time(start)} to {time(end)}"

        if self.measure == "unreachable":
            state = "Unreachable" if self.observed else "Not readable"
            cause = f": {self.reason}" if self.reason else ""
            return f"{state} {span(self.since, self.cleared)}{cause}."
        if self.measure == "silence":
            usual = f"about {self.expected:,.0f} would have come by {time(self.raised)}"
            return f"No transactions {span(self.since, self.cleared)}. Normally {usual}."
        if self.observed_from is None:
            moved = "rose" if self.sign > 0 else "fell"
            change = "passed the limit of" if self.against == "limit" else f"{moved} from"
            return f"{self._subject} {change} {self._text(self.expected)} on {time(self.since)}."
        said = self._change(span(self.observed_from, self.observed_until))
        said += f", mostly “{self.reason}”." if self.reason else "."
        if self.observed_from > self.since:
            said += f" The change began on {time(self.since)}."
        if self.better and not self.cleared:
            level = self._text(self.observed_better)
            said += f" It has looked better since {time(self.better)}, at {level}."
        return said

    @property
    def _subject(self) -> str:
        if what := _RATES.get((self.measure, self.against)):
            return what
        if self.against == "limit":
            return "The slow time (95th percentile)"
        which = "median" if self.share == 0.5 else f"{self.share * 100:.0f}th percentile"
        return f"The {which} {self.measure}"

    def _text(self, level: float) -> str:
        return {"time": seconds_text, "score": "{:.4g}".format}.get(self.measure, percent)(level)

    def _change(self, span: str) -> str:
        before, after = self._text(self.expected), self._text(self.observed)
        rate, present = (self.measure, self.against) in _RATES, self.observed_until is None
        verb = ("are at" if present else "were at") if rate else "is" if present else "was"
        level = f"{self._subject} {verb} {after}"
        if self.against == "limit":
            side = "over" if self.observed > self.expected else "against"
            limit = before if rate else f"{self.expected:g} s"
            return f"{level}, {side} the limit of {limit}, {span}"
        if rate and self.source != "own":
            others = f", where similar devices have {before}," if self.source == "borrowed" else ""
            return f"{level}{others} {span}"
        if present and self.observed_from == self.since:
            moved = "rose" if self.sign > 0 else "fell"
            return f"{self._subject} {moved} from {before} to {after} {span}"
        return f"{level} {span}, {'up' if self.sign > 0 else 'down'} from {before}"
