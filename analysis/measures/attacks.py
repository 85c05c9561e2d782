"""IAPAR: the share of presentation attacks that were accepted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.dataset.limits import ACCEPTED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.measure import Measure
from biotrial.analysis.measures.rates import ALL, RateEstimator, TrialSet
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.errors import quote
from biotrial.schema.records import Ints, Mask, is_blank, known
from biotrial.schema.vocabulary import Kind

NO_ATTACKS = "the log has no presentation attacks; log attack"


@dataclass(frozen=True, kw_only=True)
class WorstAttack:
    species: str | None
    iapar: Figure


@dataclass(frozen=True)
class AttackEstimator(RateEstimator):
    """Attacks on verification and on identification alike."""

    species: str = ""  # by default, all

    @cached_property
    def logged(self) -> Mask:
        dataset, attack = self.replay.dataset, self.replay.dataset.transactions.attack
        if not self.species:
            return dataset.recognition & known(attack)
        code = [*dataset.records.names.labels, self.species].index(self.species)
        return dataset.recognition & np.equal(attack, code)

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


class AttackMeasure(Measure):
    """IAPAR: of one species, of each, or of the worst."""

    def of(self, results: Any) -> Figure:
        if self.member and self.member not in results.attacks:
            return Figure.not_measurable(f"the log has no {quote(self.member)} attacks")
        return Figure.not_measurable(NO_ATTACKS) if self.naming else super().of(results)

    def label(self, results: Any) -> str:
        return self.name if self.member else f"{self.name}: {results.worst_attack.species}"

    def applies(self, results: Any) -> bool:
        return bool(results.attacks)

    def estimator(self, replay: Replay) -> RateEstimator:
        return AttackEstimator(replay, self.kind, species=self.member)


def attacks(replay: Replay, confidence: Confidence) -> dict[str, Figure]:
    species, names = replay.dataset.transactions.attack, replay.dataset.records.names.labels
    if is_blank(species):
        return {}
    estimator = AttackEstimator(replay, Kind.VERIFY, confidence)
    present = np.bincount(species[estimator.logged]).nonzero()[0].tolist()
    return {
        names[code]: estimator.of_transactions(ALL, replay.verdict, ACCEPTED, species == code)
        for code in sorted(present, key=lambda code: natural(names[code]))
    }


def worst_attack(by_species: dict[str, Figure]) -> WorstAttack:
    """An attacker uses whatever works best, so species are never averaged."""
    if not by_species:
        return WorstAttack(species=None, iapar=Figure.not_measurable(NO_ATTACKS))

    def severity(species: str) -> tuple[float, float]:
        figure = by_species[species]
        return figure.value or figure.at_most or 0, figure.high or 0

    worst = max(by_species, key=severity)
    return WorstAttack(species=worst, iapar=by_species[worst])
