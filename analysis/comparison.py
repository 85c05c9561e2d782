"""Two data sets side by side, with an interval on each difference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from biotrial.analysis.analyze import check_scores, figures_of
from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import NOT_RECORDED, OWN_DECISIONS, levels, natural, select
from biotrial.analysis.figure import Figure
from biotrial.analysis.margins import NON_INFERIOR, Margin, MarginVerdict
from biotrial.analysis.measures.measure import DETAIL, Measure
from biotrial.analysis.measures.table import listed
from biotrial.analysis.measures.timing import Times, timed
from biotrial.analysis.replay.in_force import PolicyInForce
from biotrial.analysis.replay.replay import Replay, replay
from biotrial.analysis.requirements import UNENDED
from biotrial.analysis.results import Counts
from biotrial.analysis.sections import AnalysisOptions
from biotrial.analysis.serialize import Serializable
from biotrial.analysis.uncertainty.differences import (
    mean_difference,
    rate_difference,
    unpaired_difference,
)
from biotrial.analysis.uncertainty.intervals import Confidence, Traced, Tracing, Trials
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.headers import standard_factor
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints, known, recode
from biotrial.schema.vocabulary import MATCHER, Caveat, Kind

if TYPE_CHECKING:
    import pandas as pd

LEVELS_LISTED = 10


@dataclass(frozen=True, kw_only=True)
class Side:
    name: str
    policy: PolicyInForce
    counts: Counts


@dataclass(frozen=True, kw_only=True)
class Contrast:
    first: Figure
    second: Figure
    difference: Figure  # first less second
    differs: bool | None  # whether its interval leaves out zero


@dataclass(frozen=True, kw_only=True)
class Comparison(Serializable):
    by: str | None  # None where two sources are compared
    first: Side
    second: Side
    subjects_in_both: int
    simulated: bool
    confidence: Confidence
    figures: dict[str, Contrast]  # by their paths in an analysis
    margins: list[MarginVerdict]

    @property
    def non_inferior(self) -> bool:
        """False if the first is inferior on any margin, or not shown to be within it."""
        return all(each.verdict == NON_INFERIOR for each in self.margins)

    def frame(self) -> "pd.DataFrame":
        """One row for each figure."""
        import pandas as pd

        rows = {
            path: (c.first.value, c.second.value, d.value, d.low, d.high, c.differs)
            for path, c in self.figures.items()
            for d in [c.difference]
        }
        columns = ["first", "second", "difference", "low", "high", "differs"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("figure")


def two_levels(dataset: Dataset, by: str, between: Sequence[str] | None) -> dict[str, Dataset]:
    """The data sets of the levels named, or of the only two that there are."""
    if between is None:
        found = levels(dataset, by)
        present = np.flatnonzero(np.bincount(found.codes + 1)[1:])
        between = sorted((found.names[code] for code in present.tolist()), key=natural)
        unnamed = dataset.recognition & ~known(dataset.matcher)
        if standard_factor(by) == MATCHER and dataset.matchers and unnamed.any():
            between = [*between, OWN_DECISIONS]
        names = ", ".join(map(quote, between[:LEVELS_LISTED])) or NOT_RECORDED
        if len(between) < 2:
            raise BiotrialError(
                f"there is nothing to compare: {by} is always {names}",
                Advice(
                    ". Name another column or factor with ", Option("by"), ", or give two sources"
                ),
            )
        if len(between) > 2:
            raise UsageError(
                f"{by} has {len(between):,} levels ({names}"
                f"{', …' if len(between) > LEVELS_LISTED else ''})",
                Advice("; choose two with ", Option("between", ["A", "B"])),
            )
    if isinstance(between, str) or len(between) != 2 or between[0] == between[1]:
        raise UsageError("a comparison takes two different levels")
    return {level: select(dataset, {by: level}) for level in between}


def compare_datasets(
    datasets: dict[str, Dataset],
    policy: Policy,
    confidence: Confidence,
    by: str | None = None,
    margins: Sequence[Margin] = (),
    rank: int = 1,
) -> Comparison:
    """Subjects are paired by pseudonym, so the two data sets may come from different sources."""
    (found,) = compare_pairs(datasets, [(0, 1)], policy, confidence, by, rank)
    if not margins:
        return found
    one_sided = replace(confidence, sides=1)
    sides = _measured(datasets, policy, one_sided, by, rank)
    return replace(found, margins=[*_judged(margins, sides, one_sided)])


def compare_pairs(
    datasets: dict[str, Dataset],
    pairs: Sequence[tuple[int, int]],
    policy: Policy,
    confidence: Confidence,
    by: str | None = None,
    rank: int = 1,
) -> list[Comparison]:
    """Of the data sets at these places. Each is measured once, however many pairs it is in."""
    sides = _measured(datasets, policy, confidence, by, rank)
    return [_compared(sides[first], sides[second], confidence, by) for first, second in pairs]


def _measured(
    datasets: dict[str, Dataset], policy: Policy, confidence: Confidence, by: str | None, rank: int
) -> list["_Measured"]:
    everyone = sorted(
        {who for dataset in datasets.values() for who in dataset.records.names.subjects}
    )
    code = {who: place for place, who in enumerate(everyone)}
    return [_Measured(by, n, s, code, policy, confidence, rank) for n, s in datasets.items()]


def _compared(
    first: "_Measured", second: "_Measured", confidence: Confidence, by: str | None
) -> Comparison:
    contrasts = {}
    for path in first.figures | second.figures:
        one, other = first.figure(path), second.figure(path)
        difference = _difference(first, second, path, confidence)
        low, high = difference.low, difference.high
        contrasts[path] = Contrast(
            first=one,
            second=other,
            difference=difference,
            differs=None if low is None or high is None else not low <= 0 <= high,
        )
    return Comparison(
        by=by,
        first=first.side,
        second=second.side,
        subjects_in_both=len(np.intersect1d(first.people, second.people, assume_unique=True)),
        simulated=first.simulated or second.simulated,
        confidence=confidence,
        figures=contrasts,
        margins=[],
    )


def _judged(
    margins: Sequence[Margin], sides: list["_Measured"], one_sided: Confidence
) -> Iterator[MarginVerdict]:
    first, second = sides
    paths = first.figures | second.figures
    had = [
        path for path in paths if first.figure(path).measurable or second.figure(path).measurable
    ]
    for margin in margins:
        for measure in margin.among(had):
            difference = _difference(first, second, measure.path, one_sided)
            if measure.unit == "seconds" and (first.unended(measure) or second.unended(measure)):
                difference = Figure.not_measurable(UNENDED)  # those left out take longest
            yield margin.verdict(measure, difference, one_sided.level)


class _Measured:
    """One side's figures, and the trials behind those that are a count or a mean."""

    def __init__(
        self,
        by: str | None,
        name: str,
        dataset: Dataset,
        code: dict[str, int],
        policy: Policy,
        confidence: Confidence,
        rank: int,
    ) -> None:
        check_scores(dataset, policy)
        replayed = replay(dataset, policy)
        (whole,) = figures_of(replayed, Tracing(**vars(confidence)), AnalysisOptions(rank=rank))
        self._times, self.simulated = whole.times, bool(dataset.has(Caveat.SIMULATED).any())
        self.label = f"{by} {name}" if by else name
        self.side = Side(name=name, policy=whole.policy, counts=whole.counts)
        self._codes = np.array([code[who] for who in dataset.records.names.subjects], np.int32)
        self.figures: dict[str, Figure] = {}
        self.trials: dict[str, Trials] = {}
        for measure in listed(whole, DETAIL):
            self._keep(measure.path, measure.of(whole))
        if missed := self.trials.get("identification.fnir"):
            self.trials["identification.cir"] = replace(missed, values=missed.values == 0)
        for path, figure in _mean_times(replayed, whole.times):
            self._keep(path, figure)
        both_roles = np.concatenate([dataset.transactions.subject, dataset.transactions.claimed])
        self.people: Ints = self._codes[np.bincount(both_roles + 1)[1:].nonzero()[0]]

    def _keep(self, path: str, figure: Figure) -> None:
        stated = dict(vars(figure))
        behind: Trials | None = stated.pop("behind", None)
        self.figures[path] = Figure(**stated)
        # A figure that was derived from a rate is no longer the mean of that rate's trials.
        if behind and figure.value is not None and np.isclose(behind.values.mean(), figure.value):
            others = None if behind.others is None else recode(behind.others, self._codes)
            self.trials[path] = replace(
                behind, people=recode(behind.people, self._codes), others=others
            )

    def unended(self, measure: Measure) -> bool:
        return bool(self._times[measure.kind.word].undetermined)

    def figure(self, path: str) -> Figure:
        return self.figures.get(path) or Figure.not_measurable("the log has no such trials")


def _mean_times(replayed: Replay, times: dict[str, Times]) -> Iterator[tuple[str, Figure]]:
    for kind, found in times.items():
        path = f"times.{kind}.mean"
        if found.mean is None:
            yield path, Figure.not_measurable(found.reason or "")
            continue
        rows = np.flatnonzero(timed(replayed, Kind.of(kind)) & known(replayed.seconds))
        people = replayed.dataset.people[rows]
        caution = f"leaves out {found.undetermined:,} undetermined" if found.undetermined else None
        behind = Trials(
            replayed.seconds[rows], people, pieces=replayed.dataset.pieces.among(people)
        )
        yield path, Traced(value=found.mean, caution=caution, behind=behind)


def _difference(first: _Measured, second: _Measured, path: str, confidence: Confidence) -> Figure:
    one, other = first.figure(path), second.figure(path)
    if path in first.trials and path in second.trials:
        subtract = mean_difference if path.startswith("times.") else rate_difference
        found = subtract(first.trials[path], second.trials[path], confidence)
        return replace(found, caution=one.caution or other.caution or found.caution)
    if one.measurable != other.measurable:
        lacking, figure = (second, other) if one.measurable else (first, one)
        return Figure.not_measurable(Message(f"for {lacking.label}, ", figure.why))
    return unpaired_difference(one, other)
