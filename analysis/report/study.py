"""All that a report or a chart is a view of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from biotrial.analysis.analyze import figures, figures_by
from biotrial.analysis.comparison import Comparison, compare_pairs
from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import (
    NOT_RECORDED,
    crossed_names,
    device_names,
    levels,
    split,
)
from biotrial.analysis.dataset.scales import systems
from biotrial.analysis.dataset.systems import unlike_systems
from biotrial.analysis.findings import Finding
from biotrial.analysis.measures.groups import worst_subjects
from biotrial.analysis.measures.habituation import habituation
from biotrial.analysis.monitoring.results import Operations
from biotrial.analysis.monitoring.service import Service
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.replay.replay import Replay, replay
from biotrial.analysis.report.corrections import Corrections, corrections
from biotrial.analysis.report.options import ReportOptions
from biotrial.analysis.report.pooling import is_identifier, personal, pool, pool_name
from biotrial.analysis.results import Analysis, Figures
from biotrial.analysis.sections import AnalysisOptions
from biotrial.analysis.wording import factor_text
from biotrial.schema.advice import Option
from biotrial.schema.policy import Policy
from biotrial.schema.records import known
from biotrial.schema.vocabulary import Kind

ALL_PAIRS = 4  # of more systems than this, each is compared only with the first


@dataclass(frozen=True, kw_only=True)
class Study:
    source: Dataset  # as loaded
    selected: Dataset  # what meets the conditions
    dataset: Dataset  # what of that lies in the period, if one was chosen
    analysis: Analysis  # of `dataset`; its groups are below, pooled
    policy: Policy
    asked: AnalysisOptions
    options: ReportOptions
    operational: bool
    operations: Operations | None = None  # where an operational log has clock times
    service: Service | None = None  # likewise; only for a report
    by: Sequence[str] = ()
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    arguments: Sequence[Option] = ()  # the other options that the figures depend on
    digest: str = ""  # of `selected`
    deviations: Sequence[Finding] = ()
    public_text: Callable[[str], str] = str  # takes the names out of free text

    @cached_property
    def replay(self) -> Replay:
        return replay(self.dataset, self.policy)

    @cached_property
    def corrections(self) -> Corrections:
        return corrections(self.dataset.trail.audit_records, self.dataset.plan)

    @cached_property
    def clock(self) -> SiteClock:
        return SiteClock.of(self.dataset.plan.timezone)

    @property
    def has_truth(self) -> bool:
        return has_truth(self.dataset)

    @property
    def zone(self) -> str:
        return self.operations.timezone if self.operations else str(self.clock.zone)

    @cached_property
    def span(self) -> tuple[float, float] | None:
        """The first and last instants at which a transaction started."""
        started = self.dataset.started[known(self.dataset.started)]
        return (started.min(), started.max()) if len(started) else None

    @cached_property
    def device_names(self) -> list[str]:
        return device_names(self.dataset)

    @cached_property
    def unlike(self) -> dict[str, "Study"]:
        """Each of several unlike systems, as a study of its own."""
        studies = {}
        for name, part in unlike_systems(self.dataset) if self.analysis.unlike_systems else ():
            replayed, rank = replay(part, self.policy), self.asked.rank
            own = self.analysis.of_system(name)
            practice = own.habituation and habituation(replayed, own.confidence, rank)
            analysis = replace(
                own, worst_subjects=worst_subjects(replayed, rank), habituation=practice
            )
            studies[name] = replace(self, dataset=part, analysis=analysis)
        return studies

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Of the unlike systems, two at a time."""
        parts = {name: own.dataset for name, own in self.unlike.items()}
        count = len(parts)
        pairs = [*combinations(range(count), 2)][: None if count <= ALL_PAIRS else count - 1]
        confidence = self.analysis.confidence
        return compare_pairs(parts, pairs, self.policy, confidence, rank=self.asked.rank)

    @cached_property
    def devices(self) -> dict[str, Dataset]:
        """Those that the analysis sets side by side."""
        return dict(split(self.dataset, "device")) if self.analysis.devices else {}

    @cached_property
    def systems(self) -> dict[str, tuple[Dataset, Figures]]:
        """Each score scale, where they are not pooled and are not simply the devices."""
        if self.analysis.systems.keys() <= self.analysis.devices.keys():
            return {}
        parts = (
            (name, self.dataset.subset(np.flatnonzero(own))) for name, own in systems(self.dataset)
        )
        return {name: (part, self._figures(part)) for name, part in parts}

    @cached_property
    def groups(self) -> dict[str, dict[str, Figures]]:
        """The figures of each breakdown; none where it would single people out."""
        return {name: self._grouped(name) for name in self.by}

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, dict[str, Figures]]]:
        """The same for each system, or under "" for the whole."""
        return {
            name: {system: own._grouped(name) for system, own in self.apart(name).items()}
            for name in self.by
        }

    def apart(self, name: str) -> "dict[str, Study]":
        """The studies that a breakdown is made of: unlike systems are never pooled."""
        divides = {"device", "matcher"} & {*crossed_names(name.casefold())}
        return {"": self} if divides or not self.unlike else self.unlike

    def is_listed_device(self, name: str) -> bool:
        return name.casefold() == "device" and bool(self.analysis.devices)

    def _grouped(self, name: str) -> dict[str, Figures]:
        if self.is_listed_device(name):
            return self.analysis.devices
        if is_identifier(name) and not self.options.identifiers:
            return {}
        dataset, found = self.dataset, levels(self.dataset, name)
        pooled = pool(dataset, found, 1 if is_identifier(name) else self.options.min_group)
        within = pooled[found.codes]
        if within.all():
            return {}
        rest = dataset.subset(np.flatnonzero(~within)) if within.any() else dataset
        groups = figures_by(replay(rest, self.policy), name, self.analysis.confidence, self.asked)
        if within.any():
            groups[pool_name(pooled)] = self._figures(dataset.subset(np.flatnonzero(within)))
        return groups

    def _figures(self, part: Dataset) -> Figures:
        return figures(part, self.policy, self.analysis.confidence, self.asked)

    def public_reasons(self, tally: Mapping[str, int]) -> dict[str, int]:
        """Without text that was typed about one person, unless it is on the plan's list."""
        if self.options.identifiers or self.options.min_group == 1 or not tally:
            return dict(tally)
        typed = personal(self.dataset, levels(self.dataset, "reason")) & tally.keys()
        typed -= {*self.dataset.plan.failure_reasons}
        rest = {"(reasons given for one person only)": sum(tally[reason] for reason in typed)}
        return {r: n for r, n in tally.items() if r not in typed} | (rest if typed else {})

    def conditions(self) -> list[str]:
        """The filters, without any value that would point to a person."""
        shown = []
        for name, values in self.where.items():
            hidden = self._revealing(name.removesuffix("!"))
            shown += [f"{name}={'WITHHELD' if hidden(value) else value}" for value in values]
        return shown

    @property
    def covers_a_part(self) -> bool:
        """Whether some of the records are outside its period or its conditions."""
        fewer = len(self.dataset.attempts) < len(self.source.attempts)
        return fewer or self.source.trail.is_of_a_period

    def conditions_text(self) -> str:
        """The same in words, such as "the age band is 18-30 or 31-50"."""
        values: dict[str, list[str]] = {}
        for name, _, value in (each.partition("=") for each in self.conditions()):
            values.setdefault(name, []).append(value)
        return " and ".join(
            f"the {factor_text(name.removesuffix('!'))} is {'not ' * name.endswith('!')}"
            + " or ".join(some)
            for name, some in values.items()
        )

    def _revealing(self, name: str) -> Callable[[str], bool]:
        if self.options.identifiers or is_identifier(name) or name.casefold() == "device":
            return lambda _: is_identifier(name) and not self.options.identifiers
        found = levels(self.source, name)
        pooled = pool(self.source, found, self.options.min_group, fill=False)
        rare = {level.casefold() for level in np.array([*found.names, NOT_RECORDED])[pooled]}
        return lambda value: value.casefold() in rare


def has_truth(dataset: Dataset) -> bool:
    return bool(known(dataset.mated[dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY)]).any())
