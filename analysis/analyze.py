"""From a sample to all its figures."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from biotrial.analysis.candidates import ABSENT
from biotrial.analysis.direction import check_direction
from biotrial.analysis.habituation import habituation
from biotrial.analysis.levels import split
from biotrial.analysis.people import disparities, worst_subjects
from biotrial.analysis.replay import Replay, replay
from biotrial.analysis.requirements import judge
from biotrial.analysis.results import Analysis, Counts, Figures, PolicyInForce
from biotrial.analysis.sample import Sample
from biotrial.analysis.scales import check_one_scale, systems, why_not_pooled
from biotrial.analysis.sections import Asked, Sections
from biotrial.analysis.thresholds.scores import Scores
from biotrial.analysis.thresholds.scoring import scores_of
from biotrial.analysis.timing import throughput
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.plan import Requirement
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints, is_blank, known
from biotrial.schema.vocabulary import STAND_IN, Caveat, Kind, Outcome

DEVICES_LISTED = 24  # more are listed only when asked for, with --by device
USUAL = Asked()

_FORMAT_1_STAND_IN = re.compile(STAND_IN + "[0-9a-f]{20}")


def analyze_sample(
    sample: Sample,
    policy: Policy,
    confidence: Confidence,
    by: Sequence[str] = (),
    *,
    asked: Asked = USUAL,
    requirements: Mapping[str, Sequence[Requirement]] | None = None,
    detail: bool = False,
    devices: bool = True,
) -> Analysis:
    """`requirements` are listed under the name of their source."""
    check_scores(sample, policy)
    replayed = replay(sample, policy)
    verdicts = judge(replayed, confidence, asked, requirements or {})
    whole = figures_of(Sections(replayed, confidence, asked))
    worst = worst_subjects(replayed, asked.rank)
    trends = habituation(replayed, confidence, asked.rank) if detail else None
    apart = _systems(replayed, confidence, asked)
    del replayed  # groups need the memory
    # A small group says less of its devices' scales than the whole does.
    settled = replace(sample, one_scale=not why_not_pooled(sample))

    def grouped(name: str) -> dict[str, Figures]:
        parts = split(settled, name)
        return {level: figures(part, policy, confidence, asked) for level, part in parts}

    groups = {name: grouped(name) for name in by}
    several = devices and 1 < whole.counts.devices <= DEVICES_LISTED
    return Analysis(
        **vars(whole),
        simulated=bool(sample.has(Caveat.SIMULATED).any()),
        confidence=confidence,
        ledger=sample.records.ledger,
        notes=list(_notes(sample, whole)),
        devices=groups.get("device") or (grouped("device") if several else {}),
        systems=apart,
        groups=groups,
        disparities={name: disparities(levels) for name, levels in groups.items()},
        worst_subjects=worst,
        habituation=trends,
        requirements=verdicts,
    )


def _systems(replayed: Replay, confidence: Confidence, asked: Asked) -> dict[str, Scores]:
    if not replayed.sample.scored or not known(replayed.sample.mated).any():
        return {}
    found = {
        name: scores_of(replayed, confidence, asked.at_fmr, attempts)
        for name, attempts in systems(replayed.sample)
    }
    return found if any(scores.eer.measurable for scores in found.values()) else {}


def check_scores(sample: Sample, policy: Policy) -> None:
    """Stop rather than give figures from scores that are misread."""
    check_direction(sample)
    if policy.threshold is not None:
        check_one_scale(sample)


def figures(
    sample: Sample, policy: Policy, confidence: Confidence, asked: Asked = USUAL
) -> Figures:
    return figures_of(Sections(replay(sample, policy), confidence, asked))


def figures_of(sections: Sections) -> Figures:
    return Figures(
        policy=policy_in_force(sections.replay),
        counts=_counts(sections.replay.sample),
        enrolment=sections.enrolment,
        verification=sections.verification,
        scores=sections.scores,
        identification=sections.identification,
        attacks=sections.attacks,
        worst_attack=sections.worst_attack,
        times=sections.times,
        throughput=throughput(sections.replay),
    )


def policy_in_force(replayed: Replay) -> PolicyInForce:
    names = ("max_attempts", "threshold", "distance", "matches", "free_fta", "time_limit")
    rules = {name: getattr(replayed.rules, name) for name in names}
    settings: dict[str, Any] = {
        name: value.item() if not np.ndim(value) and np.isfinite(value) else None
        for name, value in rules.items()
    }
    varies = [name for name, value in rules.items() if np.ndim(value)]
    return PolicyInForce(replayed=replayed.policy.replays, varies=varies, **settings)


def _who(sample: Sample) -> Ints:
    if is_blank(sample.identified):
        return sample.people
    return np.where(known(sample.people), sample.people, sample.identified)


def _counts(sample: Sample) -> Counts:
    transactions, names = sample.transactions, sample.records.names
    devices, who = np.zeros(len(names.devices), bool), _who(sample)
    devices[transactions.device] = True
    return Counts(
        subjects=sample.pieces.fewest_people(who),
        unnamed=int(np.count_nonzero(~known(who) & sample.of_kind(*Kind) & ~sample.bare)),
        transactions=len(transactions),
        attempts=len(sample.attempts),
        devices=int(np.count_nonzero(devices)),
        unfinished=int(np.count_nonzero(sample.unfinished)),
        kinds={kind.word: int(np.count_nonzero(sample.of_kind(kind))) for kind in Kind},
    )


def _notes(sample: Sample, whole: Figures) -> Iterator[str]:
    """What a reader must know to read the figures rightly."""
    ledger = sample.records.ledger
    unknown_truth = sample.of_kind(Kind.VERIFY) & ~known(sample.mated)
    tallies = {
        "Recorded outcomes that the collection policy contradicts": np.count_nonzero(
            sample.mismatch
        ),
        "Unfinished transactions, counted as undetermined": whole.counts.unfinished,
        "Verifications of unknown truth, left out of FRR and FAR": (
            np.count_nonzero(unknown_truth)
            if known(sample.mated[sample.of_kind(Kind.VERIFY)]).any()
            else 0
        ),
        **(_doubtful_searches(sample) if whole.identification.fpir.measurable else {}),
        "Transactions after a clock reset, left out of throughput": np.count_nonzero(
            sample.has(Caveat.CLOCK_RESET)
        ),
        "Card or PIN transactions, left out of the biometric figures": np.count_nonzero(
            sample.of_kind(Kind.FALLBACK)
        ),
        "Comparisons from score files, counted only in FMR, FNMR and the score figures": (
            np.count_nonzero(sample.bare)
        ),
        "Attacks on enrolment, left out of IAPAR": np.count_nonzero(
            known(sample.transactions.attack) & ~sample.recognition
        ),
        "Excluded transactions": ledger.excluded_transactions,
        "Excluded attempts": ledger.excluded_attempts,
        "Bad rows skipped": ledger.skipped_rows,
        "People who withdrew": ledger.withdrawals,
    }
    yield from (f"{what}: {count:,}." for what, count in tallies.items() if count)
    if ledger.retentions > 1 and any(
        map(_FORMAT_1_STAND_IN.fullmatch, sample.records.names.subjects)
    ):
        yield (
            "Some stand-ins do not say which run of retention made them, so one person may count "
            "as several and the intervals may be too narrow."
        )
    if sample.pieces.among(sample.people) > 1:
        yield (
            "Retention has unlinked older records. The count of people is the fewest that there "
            "can be, and the intervals are wide enough for the same people to be in each part."
        )


def _doubtful_searches(sample: Sample) -> dict[str, int]:
    subject, given = sample.transactions.subject, known(sample.transactions.mated)
    non_mated = sample.of_kind(Kind.IDENTIFY) & (sample.mated == 0)
    enrolled = subject[sample.of_kind(Kind.ENROL) & (sample.outcome == Outcome.ACCEPT.value)]
    return {
        "Searches taken as non-mated, as their subject enrolled only later or elsewhere": int(
            np.isin(subject[non_mated & ~given], enrolled).sum()
        ),
        "Non-mated searches that list their own subject, whose enrolment may be unlogged": int(
            (sample.runs.count(sample.mate_rank > ABSENT)[non_mated] > 0).sum()
        ),
    }
