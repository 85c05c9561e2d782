"""The measures of presentation attacks, and IAPAR: the share of them that were accepted."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from biotrial.analysis.dataset.dataset import repeats
from biotrial.analysis.dataset.detector import presentations
from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.dataset.limits import ACCEPTED, UNDETERMINED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.measure import (
    COMPARISON,
    DETAIL,
    GROUPS,
    SCREEN,
    SUMMARY,
    Measure,
)
from biotrial.analysis.measures.rates import ALL, RateEstimator, TrialSet
from biotrial.analysis.replay.replay import Replay, replay_of
from biotrial.analysis.uncertainty.derived import cautioned
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.analysis.uncertainty.members import Members
from biotrial.schema.errors import quote
from biotrial.schema.records import Ints, Mask, is_blank, known
from biotrial.schema.vocabulary import Kind

NO_ATTACKS = "the log has no presentation attacks; log attack"
NO_DETECTOR = "the log has nothing from an attack detector; log pad_decision or pad_score"
APCER_TARGETS = {"bpcer10": 0.1, "bpcer20": 0.05, "bpcer100": 0.01}


@dataclass(frozen=True, kw_only=True)
class WorstAttack:
    species: str | None = None
    device: str | None = None
    matcher: str | None = None
    iapar: Figure


@dataclass(frozen=True, kw_only=True)
class WorstDetection:
    species: str | None = None
    device: str | None = None
    modality: str | None = None
    apcer: Figure


@dataclass(frozen=True, kw_only=True)
class DetectionPoints:
    """On the DET curve of a detector's scores."""

    eer: Figure
    bpcer10: Figure
    bpcer20: Figure
    bpcer100: Figure


@dataclass(frozen=True, kw_only=True)
class AttackDetection(DetectionPoints):
    """Its points are those of the worst species."""

    presentations: int = 0  # that were put to a detector
    scored: bool = False
    higher: str | None = None  # what higher scores point to, if the detectors agree on it
    threshold: float | None = None
    bpcer: Figure
    bpnrr: Figure
    apcer: dict[str, Figure]
    apnrr: dict[str, Figure]
    worst: WorstDetection
    by_species: dict[str, DetectionPoints]


@dataclass(frozen=True)
class AttackEstimator(RateEstimator):
    """Attacks on verification and on identification alike."""

    species: str = ""  # by default, all

    @cached_property
    def logged(self) -> Mask:
        dataset = self.replay.dataset
        return dataset.recognition & self.attacks & ~self.replay.detector_alone

    @cached_property
    def attacks(self) -> Mask:
        dataset, attack = self.replay.dataset, self.replay.dataset.transactions.attack
        if not self.species:
            return known(attack)
        code = [*dataset.records.names.labels, self.species].index(self.species)
        own: Mask = attack == code
        return own

    @property
    def in_use(self) -> bool:
        return bool(self.replay.dataset.recognition.any())

    @property
    def users(self) -> TrialSet:
        return ALL

    @cached_property
    def people(self) -> Ints:
        """Whose likeness was presented: one attacker often presents every instrument."""
        transactions = self.replay.dataset.transactions
        return np.where(known(transactions.claimed), transactions.claimed, transactions.subject)

    @cached_property
    def members(self) -> Members:
        return Members.of(self.people, None, self.groups)


@dataclass(frozen=True)
class DetectionEstimator(AttackEstimator):
    """The transactions that met a detector, enrolments included: the attacks, or the others."""

    bona_fide: bool = False

    @cached_property
    def logged(self) -> Mask:
        watched = np.zeros(len(self.attacks), bool)
        if found := presentations(self.replay.dataset, self.replay.division):
            watched[found.owner] = True
        return watched & (self.attacks ^ self.bona_fide)

    @property
    def in_use(self) -> bool:
        return super().in_use or bool(self.logged.any())

    @cached_property
    def people(self) -> Ints:
        return self.replay.dataset.people if self.bona_fide else super().people


class AttackMeasure(Measure):
    """IAPAR: of one species, of each, or of the worst."""

    def of(self, results: Any) -> Figure:
        if self.member and self.member not in self.family(results):
            return Figure.not_measurable(f"the log has no {quote(self.member)} attacks")
        return Figure.not_measurable(NO_ATTACKS) if self.naming else super().of(results)

    def family(self, results: Any) -> Any:
        return results.attacks

    def label(self, results: Any) -> str:
        return self.name if self.member else f"{self.name}: {worst_text(results.worst_attack)}"

    def applies(self, results: Any) -> bool:
        return bool(results.attacks)

    def estimator(self, replay: Replay) -> RateEstimator:
        return AttackEstimator(replay, self.kind, species=self.member)


class DetectionMeasure(AttackMeasure):
    def of(self, results: Any) -> Figure:
        return super().of(results) if results.pad.presentations else _UNDETECTED

    def family(self, results: Any) -> Any:
        return results.pad.apcer

    def label(self, results: Any) -> str:
        worst = self.key == "pad.worst.apcer" and worst_text(results.pad.worst)
        return f"{self.name}: {worst}" if worst else self.name

    def applies(self, results: Any) -> bool:
        of_scores = self.field in DetectionPoints.__annotations__
        return bool(results.pad.scored if of_scores else results.pad.presentations)

    def estimator(self, replay: Replay) -> RateEstimator:
        bona_fide = self.field not in ("apcer", "apnrr")
        return DetectionEstimator(replay, self.kind, species=self.member, bona_fide=bona_fide)


_UNDETECTED = Figure.not_measurable(NO_DETECTOR)
_HEADLINE = SCREEN | GROUPS | SUMMARY
_detection = partial(DetectionMeasure, per_attempt=True, shown=DETAIL)
ATTACK_MEASURES = [
    AttackMeasure(
        "IAPAR",
        "Attacks of one species that were accepted",
        key="attacks",
        shown=DETAIL | COMPARISON,
        naming="Attacks accepted (IAPAR), {}".format,
    ),
    AttackMeasure(
        "Attacks accepted (IAPAR), worst case",
        "The rate for the kind of attack and the device on which attacks most often succeeded",
        abbreviated="Worst IAPAR",
        key="worst_attack.iapar",
        shown=_HEADLINE,
    ),
    _detection(
        "APCER",
        "Attack presentations of one species that the detector classed as bona fide",
        key="pad.apcer",
        shown=DETAIL | COMPARISON,
        naming="Attacks not detected (APCER), {}".format,
    ),
    _detection(
        "Attacks not detected (APCER), worst case",
        "The rate for the kind of attack and the device on which attacks most often went "
        "undetected",
        abbreviated="Worst APCER",
        key="pad.worst.apcer",
        shown=_HEADLINE,
    ),
    _detection(
        "Real people taken for attacks (BPCER)",
        "Bona fide presentations that the detector classed as attacks",
        key="pad.bpcer",
        shown=_HEADLINE | DETAIL | COMPARISON,
    ),
    _detection(
        "APNRR",
        "Attack presentations of one species that got no response",
        key="pad.apnrr",
        naming="No response to attacks (APNRR), {}".format,
    ),
    _detection(
        "No response to real people (BPNRR)",
        "Bona fide presentations that got no response",
        key="pad.bpnrr",
        shown=DETAIL | SCREEN,
    ),
    _detection(
        "Detection equal error rate (D-EER)",
        "Where BPCER and the worst species' APCER are nearest to equal",
        key="pad.eer",
        shown=DETAIL | SCREEN | COMPARISON | GROUPS,
    ),
    *(
        _detection(
            f"BPCER at APCER {target:.0%}",
            f"The lowest BPCER at any threshold with every species' APCER at most {target:.0%}",
            key=f"pad.{name}",
            heading=name.upper(),
        )
        for name, target in APCER_TARGETS.items()
    ),
]


def worst_text(worst: WorstAttack | WorstDetection) -> str:
    """Such as "mask on gate-2"."""
    within = worst.matcher if isinstance(worst, WorstAttack) else worst.modality
    place = ", ".join(filter(None, (worst.device, within)))
    return " on ".join(filter(None, (worst.species, place)))


def species_in(replay: Replay, wanted: Mask) -> dict[str, int]:
    """The code of each species among these transactions, in natural order."""
    species, names = replay.dataset.transactions.attack, replay.dataset.records.names.labels
    present = np.bincount(species[wanted & known(species)]).nonzero()[0].tolist()
    return {names[code]: code for code in sorted(present, key=lambda code: natural(names[code]))}


def attacks(replay: Replay, confidence: Confidence) -> list[dict[str, Figure]]:
    """For each group, the IAPAR of each species that it has."""
    species, groups = replay.dataset.transactions.attack, replay.groups
    found: list[dict[str, Figure]] = [{} for _ in range(groups.size)]
    if is_blank(species):
        return found
    estimator = AttackEstimator(replay, Kind.VERIFY, confidence)
    for name, code in species_in(replay, estimator.logged).items():
        figures = estimator.of_transactions(ALL, replay.verdict, ACCEPTED, species == code)
        for group in groups.any(estimator.logged & (species == code)).nonzero()[0].tolist():
            found[group][name] = figures[group]
    return found


def worst_attack(whole: Replay, confidence: Confidence) -> list[WorstAttack]:
    """Of each group. An attacker uses what works best, so species, devices and matchers are never
    averaged."""
    dataset, transactions, groups = whole.dataset, whole.dataset.transactions, whole.groups
    attempted = AttackEstimator(whole, Kind.VERIFY)
    found = [WorstAttack(iapar=Figure.not_measurable(NO_ATTACKS))] * groups.size
    if is_blank(transactions.attack) or not attempted.logged.any():
        return found
    rows = np.flatnonzero(attempted.all | attempted.logged & groups.each_row(~attempted.has(ALL)))
    place = transactions.device[rows] * (len(dataset.matchers) + 1) + dataset.matcher[rows] + 1
    species, verdict = transactions.attack[rows], whole.verdict[rows]
    rows = rows[weakest(groups.where(rows), place, species, verdict, ACCEPTED)]
    own = replay_of(dataset.without_candidates, rows, whole.policy).divided(groups.where(rows))
    iapars, unshown = attacks(own, confidence), groups.any(attempted.logged & ~attempted.all)
    for group, row in zip(*np.unique(own.groups.codes, return_index=True), strict=True):
        ((name, iapar),) = iapars[group].items()
        if iapar.measurable and unshown[group]:
            iapar = cautioned(iapar, "leaves out the logs that cannot show a rejected attack")
        found[group] = WorstAttack(
            species=name,
            device=dataset.records.names.devices[transactions.device[rows[row]]] or None,
            matcher=[*dataset.matchers, None][dataset.matcher[rows[row]]],
            iapar=iapar,
        )
    return found


def weakest(groups: Groups, place: Ints, species: Ints, verdict: Ints, error: int) -> Mask:
    """In each group, the trials of the place and species whose rate of `error` may be highest.

    Of equal rates, that of the fewest trials is the least sure.
    """
    cell = np.unique(place.astype(np.int64) << 32 | species, return_inverse=True)[1]
    cells, cell = np.unique(groups.codes.astype(np.int64) << 32 | cell, return_inverse=True)
    trials = np.bincount(cell)
    errors, unsettled = (np.bincount(cell, verdict == each) for each in (error, UNDETERMINED))
    at_most = (errors + unsettled) / trials
    return np.asarray(~repeats(cells >> 32, -at_most, -errors / trials, trials)[cell])
