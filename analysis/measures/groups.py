"""How results differ between groups of people, and which people account for most errors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from biotrial.analysis.dataset.groups import tally
from biotrial.analysis.dataset.levels import NOT_RECORDED
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.disparity import Disparity, Fairness, disparity, fairness
from biotrial.analysis.measures.measure import COMPARISON
from biotrial.analysis.measures.rates import RateEstimator
from biotrial.analysis.measures.table import MEASURES, of_section
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.replay.searches import mated_verdict
from biotrial.schema.records import Ints, Mask, known
from biotrial.schema.vocabulary import Kind

SUBJECTS_LISTED = 10
# By their keys among the disparities.
SUMMARISED = {
    "search_" * (each.kind == Kind.IDENTIFY and f"verification.{each.field}" in MEASURES)
    + each.field: each
    for section in ("enrolment", "verification", "identification", "pad")
    for each in of_section(section)
    if COMPARISON in each.shown and not each.higher_is_better
}


@dataclass(frozen=True, kw_only=True)
class Disparities:
    rates: dict[str, Disparity]
    fairness: Fairness


@dataclass(frozen=True, kw_only=True)
class SubjectErrors:
    subject: str
    errors: int
    trials: int


@dataclass(frozen=True, kw_only=True)
class Concentration:
    """Of transactions whose subject and verdict are known."""

    errors: int
    people: int
    people_with_errors: int
    worst: list[SubjectErrors]
    share: float | None  # of the errors, that those listed account for


@dataclass(frozen=True, kw_only=True)
class WorstSubjects:
    false_rejects: Concentration  # and missed searches
    false_accepts: Concentration  # and false positive searches, by who presented
    falsely_matched: Concentration  # by who was claimed


def disparities(groups: Mapping[str, object]) -> Disparities:
    """People whose level was not recorded are no group."""
    rates: dict[str, dict[str, Figure]] = {
        name: {level: measure.of(g) for level, g in groups.items() if NOT_RECORDED not in level}
        for name, measure in SUMMARISED.items()
    }
    return Disparities(
        rates={name: disparity(by_level) for name, by_level in rates.items()},
        fairness=fairness(rates["fmr"], rates["fnmr"]),
    )


def worst_subjects(replay: Replay, rank: int) -> WorstSubjects:
    dataset = replay.dataset
    verify, search = (RateEstimator(replay, kind) for kind in (Kind.VERIFY, Kind.IDENTIFY))

    def among(wanted: Mask, people: Ints, verdict: Ints, error: int) -> Concentration:
        wanted = wanted & known(people) & known(verdict) & (not dataset.repeated.any())
        names = dataset.records.names.subjects
        trials = tally(people, len(names), wanted)
        errors = tally(people, len(names), wanted & (verdict == error))
        erring, total = errors.nonzero()[0], int(errors.sum())
        listed = erring[np.lexsort((trials[erring], -errors[erring]))[:SUBJECTS_LISTED]]
        return Concentration(
            errors=total,
            people=int(np.count_nonzero(trials)),
            people_with_errors=len(erring),
            worst=[
                SubjectErrors(subject=names[who], errors=int(errors[who]), trials=int(trials[who]))
                for who in listed
            ],
            share=int(errors[listed].sum()) / total if total else None,
        )

    found = mated_verdict(replay, rank)
    return WorstSubjects(
        false_rejects=among(verify.mated | search.mated, verify.people, found, REJECTED),
        false_accepts=among(
            verify.non_mated | search.non_mated, verify.people, replay.verdict, ACCEPTED
        ),
        falsely_matched=among(
            verify.non_mated, dataset.transactions.claimed, replay.verdict, ACCEPTED
        ),
    )
