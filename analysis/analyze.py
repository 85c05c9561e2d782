"""From a data set to all its figures."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from biotrial.analysis.audit import OF_ALL_RECORDS, account_notes
from biotrial.analysis.dataset.candidates import ABSENT
from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.direction import check_direction
from biotrial.analysis.dataset.groups import tally
from biotrial.analysis.dataset.levels import device_names
from biotrial.analysis.dataset.scales import (
    check_one_scale,
    scales_are_devices,
    systems,
    why_not_pooled,
)
from biotrial.analysis.dataset.systems import unlike_systems
from biotrial.analysis.measures.groups import disparities, worst_subjects
from biotrial.analysis.measures.habituation import habituation
from biotrial.analysis.measures.numeric_factors import numeric_factors
from biotrial.analysis.measures.offline import offline_of_each
from biotrial.analysis.measures.rates import NONE_STATED
from biotrial.analysis.measures.scoring import scores_of
from biotrial.analysis.measures.table import Scores
from biotrial.analysis.measures.timing import throughput
from biotrial.analysis.replay.in_force import policies_in_force
from biotrial.analysis.replay.replay import Replay, replay, replay_by
from biotrial.analysis.requirements import judge
from biotrial.analysis.results import Analysis, Counts, Figures
from biotrial.analysis.sections import AnalysisOptions, GroupSections
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.plan import Requirement
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints, Mask, is_blank, known
from biotrial.schema.remarks import ROUTINE
from biotrial.schema.text import folded
from biotrial.schema.vocabulary import STAND_IN, Caveat, Kind, Outcome

DEVICES_LISTED = 24  # more are listed only when grouping by device is asked for
USUAL = AnalysisOptions()

_FORMAT_1_STAND_IN = re.compile(STAND_IN + "[0-9a-f]{20}")


def analyze_dataset(
    dataset: Dataset,
    policy: Policy,
    confidence: Confidence,
    by: Sequence[str] = (),
    *,
    asked: AnalysisOptions = USUAL,
    requirements: Mapping[str, Sequence[Requirement]] | None = None,
    detail: bool = False,
    devices: bool = True,
) -> Analysis:
    """`requirements` are listed under the name of their source."""
    check_scores(dataset, policy)
    unlike = islice(unlike_systems(dataset), DEVICES_LISTED + 1)
    side_by_side = {name: figures(part, policy, confidence, asked) for name, part in unlike}
    replayed = replace(replay(dataset, policy), pools_unlike=bool(side_by_side))
    verdicts = judge(replayed, confidence, asked, requirements or {})

    def grouped(name: str) -> dict[str, Figures]:
        if name == "device" and [*side_by_side] == device_names(dataset):
            return side_by_side
        return figures_by(replayed, name, confidence, asked)

    # NumPy lets go of the interpreter, so the whole and the groups can have a core each.
    with ThreadPoolExecutor(1) as beside:
        pending = beside.submit(figures_of, copy(replayed), confidence, asked)
        groups = {name: grouped(name) for name in by}
        several = devices and 1 < len(device_names(dataset)) <= DEVICES_LISTED
        of_devices = groups.get("device") or (grouped("device") if several else {})
        worst = worst_subjects(replayed, asked.rank)
        trends = habituation(replayed, confidence, asked.rank) if detail else None
        (whole,) = pending.result()
    return Analysis(
        **vars(whole),
        simulated=bool(dataset.has(Caveat.SIMULATED).any()),
        confidence=confidence,
        ledger=dataset.records.ledger,
        truth=dataset.records.truth,
        notes=list(_notes(dataset, whole)),
        devices=of_devices,
        systems=_systems(replayed, confidence, asked, of_devices),
        unlike_systems=side_by_side if len(side_by_side) <= DEVICES_LISTED else {},
        groups=groups,
        disparities={name: disparities(levels) for name, levels in groups.items()},
        worst_subjects=worst,
        habituation=trends,
        requirements=verdicts,
    )


def _systems(
    replayed: Replay, confidence: Confidence, asked: AnalysisOptions, devices: Mapping[str, Figures]
) -> dict[str, Scores]:
    dataset = replayed.dataset
    if not dataset.scored or not known(dataset.mated).any():
        return {}

    def scores(name: str, attempts: Mask) -> Scores:
        if name in devices and devices[name].scores.eer.measurable and scales_are_devices(dataset):
            return devices[name].scores
        return scores_of(replayed, confidence, asked.at_fmr, attempts)[0]

    found = {name: scores(name, attempts) for name, attempts in systems(dataset)}
    return found if any(scores.eer.measurable for scores in found.values()) else {}


def check_scores(dataset: Dataset, policy: Policy) -> None:
    """Stop rather than give figures from scores that are misread."""
    check_direction(dataset)
    if policy.threshold is not None:
        check_one_scale(dataset)
    logged = dataset.parts.modality.names
    for name in policy.modalities or ():
        if logged and folded(name) not in map(folded, logged):
            raise BiotrialError(f"no modality is named {quote(name)}; try {', '.join(logged)}")
    if policy.modalities and policy.has_threshold and not logged and len(policy.modalities) > 1:
        raise BiotrialError("the log does not say which modality each score is of; log modality")
    if policy.must_match == "all" and dataset.rules(policy).part is None:
        raise BiotrialError(
            "all must match, but no device has several modalities or instances; "
            "log modality or instance"
        )


def figures(
    dataset: Dataset, policy: Policy, confidence: Confidence, asked: AnalysisOptions = USUAL
) -> Figures:
    return figures_of(replay(dataset, policy), confidence, asked)[0]


def figures_by(
    whole: Replay, name: str, confidence: Confidence, asked: AnalysisOptions = USUAL
) -> dict[str, Figures]:
    """Of each level of a column or factor, in natural order."""
    levels, found = replay_by(whole, name, one_scale=not why_not_pooled(whole.dataset))
    return dict(zip(levels, figures_of(found, confidence, asked), strict=True)) if levels else {}


def figures_of(replayed: Replay, confidence: Confidence, asked: AnalysisOptions) -> list[Figures]:
    """Of each of its groups."""
    sections = GroupSections(replayed, confidence, asked)
    columns: dict[str, list[Any]] = {
        # Those that sort come first, while there is most room.
        "scores": sections.all_scores,
        "throughput": throughput(replayed),
        "times": sections.all_times,
        "counts": _counts(replayed),
        "enrolment": sections.enrolments,
        "verification": sections.verifications,
        "identification": sections.identifications,
        "attacks": sections.all_attacks,
        "worst_attack": sections.worst_attacks,
        "pad": sections.detections,
        "factors": numeric_factors(replayed, confidence),
        "offline": offline_of_each(replayed, confidence),
        "policy": policies_in_force(replayed),
    }
    each = zip(*columns.values(), strict=True)
    return [Figures(**dict(zip(columns, own, strict=True))) for own in each]


def _who(dataset: Dataset) -> Ints:
    if is_blank(dataset.identified):
        return dataset.people
    return np.where(known(dataset.people), dataset.people, dataset.identified)


def _counts(replayed: Replay) -> list[Counts]:
    dataset, groups, who = replayed.dataset, replayed.groups, _who(replayed.dataset)
    once, every = ~dataset.repeated, np.ones(len(who), bool)
    columns = {
        "subjects": dataset.pieces.fewest_people(who, groups),
        "unnamed": groups.count(~known(who) & dataset.presentations(*Kind)),
        "transactions": groups.count(once),
        "attempts": replayed.attempt_groups.count(~dataset.repeated_attempts),
        "devices": tally(groups.distinct(dataset.transactions.device, every)[0], groups.size),
        "unfinished": groups.count(dataset.unfinished),
    }
    kinds = {kind.word: groups.count(dataset.of_kind(kind) & once) for kind in Kind}
    each = zip(_by_group(columns), _by_group(kinds), strict=True)
    return [Counts(**counts, kinds=own) for counts, own in each]


def _by_group(columns: dict[str, Ints]) -> list[dict[str, int]]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _notes(dataset: Dataset, whole: Figures) -> Iterator[str]:
    """What a reader must know to read the figures rightly."""
    ledger = dataset.records.ledger
    unknown_truth = dataset.of_kind(Kind.VERIFY) & ~known(dataset.mated)
    tallies = {
        "Recorded outcomes that the collection policy contradicts": np.count_nonzero(
            dataset.mismatch
        ),
        "Unfinished transactions, counted as undetermined": whole.counts.unfinished,
        "Verifications not known to be mated or non-mated, left out of FRR and FAR": (
            np.count_nonzero(unknown_truth)
            if known(dataset.mated[dataset.of_kind(Kind.VERIFY)]).any()
            else 0
        ),
        **(_doubtful_searches(dataset) if whole.identification.fpir.measurable else {}),
        "Transactions after a clock reset, left out of throughput": np.count_nonzero(
            dataset.has(Caveat.CLOCK_RESET)
        ),
        "Card or PIN transactions, left out of the biometric figures": np.count_nonzero(
            dataset.of_kind(Kind.FALLBACK)
        ),
        "Comparisons from score files, counted only in FMR, FNMR and the score figures": (
            np.count_nonzero(dataset.bare)
        ),
        "Attacks on enrolment, left out of IAPAR": np.count_nonzero(
            known(dataset.transactions.attack) & ~dataset.recognition
        ),
    }
    yield from (f"{what}: {count:,}." for what, count in tallies.items() if count)
    yield from (account := [*account_notes(ledger, dataset.trail.removals)])
    partly = dataset.trail.is_selection or dataset.trail.is_of_a_period
    if partly and (account or ledger.amendments):
        yield OF_ALL_RECORDS
    yield from (note.message for note in dataset.trail.notes if note.code not in ROUTINE)
    ftas = (whole.verification.fta, whole.identification.fta)
    if any(fta.errors == 0 for fta in ftas) and not known(dataset.attempts.acquisition).any():
        yield NONE_STATED
    if ledger.retentions > 1 and any(
        map(_FORMAT_1_STAND_IN.fullmatch, dataset.records.names.subjects)
    ):
        yield (
            "Retention replaced some identifiers in runs that cannot be told apart, so one "
            "person may count as several and the intervals may be too narrow."
        )
    if dataset.pieces.among(dataset.people) > 1:
        yield (
            "Retention has replaced the identifiers in older records, so one person cannot be "
            "followed through all of them. The count of people is the lowest that it could be, "
            "and the intervals allow for the same people appearing throughout."
        )


def _doubtful_searches(dataset: Dataset) -> dict[str, int]:
    subject, given = dataset.transactions.subject, known(dataset.transactions.mated)
    non_mated = dataset.of_kind(Kind.IDENTIFY) & (dataset.mated == 0)
    enrolled = subject[dataset.of_kind(Kind.ENROL) & (dataset.outcome == Outcome.ACCEPT.value)]
    return {
        "Searches taken as non-mated, as their subject enrolled only later or elsewhere": int(
            np.isin(subject[non_mated & ~given], enrolled).sum()
        ),
        "Non-mated searches that list their own subject, whose enrolment may be unlogged": int(
            (dataset.runs.count(dataset.mate_rank > ABSENT)[non_mated] > 0).sum()
        ),
    }
