"""What is declared of a measure. The declarations are in `table`."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from enum import Flag, auto
from operator import attrgetter
from typing import Any, Literal, Self

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import ALL, RateEstimator, TrialSet
from biotrial.analysis.replay.replay import Replay
from biotrial.schema.vocabulary import Kind

Unit = Literal["rate", "seconds", "count", "per hour", "number", "share"]
_SPELT_OUT = re.compile(r"^[^,(]+ \(([A-Z-]+)\)")


class Shown(Flag):
    DETAIL = auto()  # the full lists, in the terminal and in a report
    SCREEN = auto()  # the one screen of an analysis, or a site's table of devices
    COMPARISON = auto()  # the screen of a comparison, and the disparities between groups
    GROUPS = auto()  # the terminal's tables of groups
    SUMMARY = auto()  # a report's first page, and its tables and charts of groups


DETAIL, SCREEN, COMPARISON, GROUPS, SUMMARY = Shown
EVERYWHERE = ~Shown(0)


@dataclass(frozen=True, eq=False)
class Measure:
    name: str  # with its abbreviation in brackets, if it has one
    meaning: str
    trials: TrialSet = ALL
    # How its trials become a figure. With none, its section's module works it out.
    count: Callable[[RateEstimator, TrialSet], list[Figure]] | None = None
    _: KW_ONLY
    key: str = ""  # its path in the JSON
    kind: Kind = Kind.VERIFY
    per_attempt: bool = False
    with_bare: bool = False  # it also counts the comparisons of score files
    higher_is_better: bool = False
    unit: Unit = "rate"
    shown: Shown = EVERYWHERE
    abbreviated: str = ""  # where the abbreviation alone would not tell it from another
    heading: str = ""  # for a narrow column, where the name is too long
    saying: tuple[str, str] | None = None  # what is counted and what befell it, for a sentence
    instead_of: tuple[str, ...] = ()  # short lists show it only if none of these is measurable
    usually: str = ""  # lists leave it out where it counts the same trials as this one
    optional: bool = False  # few trials have it, so lists leave it out unless it is measurable
    # A family has a figure for each of its members, such as each rank. This names one.
    naming: Callable[[str], str] | None = None
    member: str = ""

    @property
    def section(self) -> str:
        return self.key.partition(".")[0]

    @property
    def field(self) -> str:
        return self.key.rpartition(".")[2]

    @property
    def path(self) -> str:
        return f"{self.key}.{self.member}" if self.member else self.key

    @property
    def short(self) -> str:
        """Such as "IAPAR, mask" for "Attacks accepted (IAPAR), mask"."""
        return self.abbreviated or _SPELT_OUT.sub(r"\1", self.name)

    @property
    def column(self) -> str:
        return self.heading or self.short

    def of(self, results: Any) -> Figure:
        found = attrgetter(self.key)(results)
        found = found[self.member] if self.member else found
        return found if isinstance(found, Figure) else Figure(value=found)

    def named(self, member: str) -> Self:
        assert self.naming
        return replace(self, name=self.naming(member), member=member, naming=None)

    def members(self, results: Any) -> list[Self]:
        """Itself, unless it is a family."""
        return [*map(self.named, attrgetter(self.key)(results))] if self.naming else [self]

    def label(self, results: Any) -> str:
        """Its name, with whatever these results add to it."""
        return self.name

    def applies(self, results: Any) -> bool:
        """Whether the log has transactions of its kind."""
        return bool(results.counts.kinds[self.kind.word])

    def estimator(self, replay: Replay) -> RateEstimator:
        estimator = RateEstimator(replay, self.kind)
        return estimator.comparing if self.with_bare else estimator
