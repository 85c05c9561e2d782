"""The sections of a data set's figures, each worked out when it is first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.attacks import AttackDetection, WorstAttack, attacks, worst_attack
from biotrial.analysis.measures.detection import attack_detection
from biotrial.analysis.measures.enrolment import enrolment
from biotrial.analysis.measures.identification import identification, predictions
from biotrial.analysis.measures.offline import offline
from biotrial.analysis.measures.scoring import scores_of
from biotrial.analysis.measures.table import (
    Enrolment,
    Identification,
    Offline,
    Scores,
    Verification,
)
from biotrial.analysis.measures.timing import Times, times
from biotrial.analysis.measures.verification import verification
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.errors import UsageError
from biotrial.schema.vocabulary import Kind


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions:
    """What an analysis is asked for, beside its policy."""

    rank: int = 1  # a search must return the mate at this rank or better
    gallery_size: int | None = None  # by default the plan's, else what the log shows
    predict: Sequence[int] = ()  # other gallery sizes
    at_fmr: Sequence[float] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.rank < 2**31:
            raise UsageError("the rank must be a whole number from 1")
        sizes = [*self.predict, 1 if self.gallery_size is None else self.gallery_size]
        if not all(1 <= size <= 10**12 for size in sizes):
            raise UsageError("a gallery size must be a whole number from 1 to a million million")


@dataclass(frozen=True)
class GroupSections:
    """Each list holds one section for each group of the replay."""

    replay: Replay
    confidence: Confidence
    asked: AnalysisOptions

    @cached_property
    def enrolments(self) -> list[Enrolment]:
        return enrolment(self.replay, self.confidence)

    @cached_property
    def verifications(self) -> list[Verification]:
        return verification(self.replay, [own.fte for own in self.enrolments], self.confidence)

    @cached_property
    def all_scores(self) -> list[Scores]:
        return scores_of(self.replay, self.confidence, self.asked.at_fmr)

    @cached_property
    def identifications(self) -> list[Identification]:
        asked = self.asked
        found = identification(self.replay, self.confidence, asked.rank, asked.gallery_size)
        return [
            replace(own, predictions=predictions(own, self.verifications[group], asked.predict))
            if own.gallery_size or asked.predict
            else own
            for group, own in enumerate(found)
        ]

    @cached_property
    def all_attacks(self) -> list[dict[str, Figure]]:
        return attacks(self.replay, self.confidence)

    @cached_property
    def worst_attacks(self) -> list[WorstAttack]:
        return worst_attack(self.replay, self.confidence)

    @cached_property
    def detections(self) -> list[AttackDetection]:
        return attack_detection(self.replay, self.confidence)

    @cached_property
    def all_times(self) -> list[dict[str, Times]]:
        kinds = (Kind.ENROL, Kind.VERIFY, Kind.IDENTIFY)
        each = zip(*(times(self.replay, kind, self.confidence) for kind in kinds), strict=True)
        words = [kind.word for kind in kinds]
        return [dict(zip(words, own, strict=True)) for own in each]


@dataclass(frozen=True)
class Sections:
    """Of one group, under the names by which measures find them."""

    each: GroupSections
    group: int
    replay: Replay  # of that group alone

    @classmethod
    def of(cls, replay: Replay, confidence: Confidence, asked: AnalysisOptions) -> Self:
        return cls(GroupSections(replay, confidence, asked), 0, replay)

    @property
    def confidence(self) -> Confidence:
        return self.each.confidence

    @property
    def enrolment(self) -> Enrolment:
        return self.each.enrolments[self.group]

    @property
    def verification(self) -> Verification:
        return self.each.verifications[self.group]

    @property
    def scores(self) -> Scores:
        return self.each.all_scores[self.group]

    @property
    def identification(self) -> Identification:
        return self.each.identifications[self.group]

    @property
    def attacks(self) -> dict[str, Figure]:
        return self.each.all_attacks[self.group]

    @property
    def times(self) -> dict[str, Times]:
        return self.each.all_times[self.group]

    @cached_property
    def offline(self) -> Offline:
        return offline(self.replay, self.confidence)

    @property
    def worst_attack(self) -> WorstAttack:
        return self.each.worst_attacks[self.group]

    @property
    def pad(self) -> AttackDetection:
        return self.each.detections[self.group]
