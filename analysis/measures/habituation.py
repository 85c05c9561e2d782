"""How results change with practice, and with the age of the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from biotrial.analysis.dataset.levels import find_factor, levels, natural
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import MATED, RateEstimator, busier
from biotrial.analysis.measures.timing import NO_CLOCK, Spread, spread
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.replay.searches import mated_verdict, verdicts_of_mated
from biotrial.analysis.uncertainty.clusters import runs
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.records import Floats, Ints, Mask, known
from biotrial.schema.vocabulary import MICROSECONDS, UNKNOWN, Kind

MOST_VISITS = 100
# Each stage, and where it begins.
TURNS = {"1": 1, "2": 2, "3": 3, "4": 4, "5": 5, "6-10": 6, "11-20": 11, "21-50": 21, "51+": 51}
DAYS = {
    "under an hour": 0,
    "an hour to a day": 1 / 24,
    "1-7 days": 1,
    "7-30 days": 7,
    "30-90 days": 30,
    "90-365 days": 90,
    "over a year": 365,
}
NO_PEOPLE = "the log does not say whose transactions these are; log subject or claimed"


@dataclass(frozen=True, kw_only=True)
class Stage:
    level: str
    transactions: int
    failure: Figure
    first_attempt: Figure  # the same, with one attempt allowed
    time: Spread


@dataclass(frozen=True, kw_only=True)
class PracticeTrend:
    stages: list[Stage] = field(default_factory=list)
    reason: str | None = None  # why there are none


@dataclass(frozen=True, kw_only=True)
class Habituation:
    failure: str  # the rate that each stage's `failure` is: frr, fnir or rejection_rate
    by_visit: PracticeTrend
    by_transaction: PracticeTrend  # a person's first on a device, their second, and so on
    since_enrolment: PracticeTrend


def habituation(replay: Replay, confidence: Confidence, rank: int) -> Habituation:
    estimator = busier(replay, confidence)
    users, wanted = estimator.users, estimator.mask(estimator.users)
    name = "frr" if estimator.kind == Kind.VERIFY else "fnir"
    verdict, once = mated_verdict(replay, rank), verdicts_of_mated(replay, rank, [1])[0]

    def trend(staged: tuple[Ints, Sequence[str]] | str) -> PracticeTrend:
        if isinstance(staged, str):
            return PracticeTrend(reason=estimator.lacking(users)[0] or staged)
        codes, names = staged
        stages = [
            Stage(
                level=names[code],
                transactions=int(np.count_nonzero(here)),
                failure=estimator.of_transactions(users, verdict, REJECTED, here)[0],
                first_attempt=estimator.of_transactions(users, once, REJECTED, here, limit=1)[0],
                time=spread(replay.seconds[here]),
            )
            for code in np.bincount(codes[wanted & known(codes)]).nonzero()[0].tolist()
            for here in [wanted & (codes == code)]
        ]
        return PracticeTrend(
            stages=stages, reason=None if stages else estimator.lacking(users)[0] or NO_PEOPLE
        )

    return Habituation(
        failure=name if users == MATED else "rejection_rate",
        by_visit=trend(_visits(estimator)),
        by_transaction=trend(_turns(estimator)),
        since_enrolment=trend(_ages(estimator)),
    )


def _visits(estimator: RateEstimator) -> tuple[Ints, Sequence[str]] | str:
    dataset = estimator.replay.dataset
    if not (name := find_factor(dataset, "visit")):
        return "the log has no visits; log visit"
    found = levels(dataset, name)
    if len(found.names) > MOST_VISITS:
        return Message(f"there are over {MOST_VISITS} visits", Advice("; use ", Option("by", name)))
    order = sorted(range(len(found.names)), key=lambda code: natural(found.names[code]))
    place = np.append(np.argsort(order), UNKNOWN)
    return place[found.codes[dataset.runs.first]], [found.names[code] for code in order]


def _turns(estimator: RateEstimator) -> tuple[Ints, Sequence[str]] | str:
    """Only genuine transactions are numbered."""
    dataset = estimator.replay.dataset
    if not known(dataset.started[estimator.all]).any():
        return NO_CLOCK
    rows = np.flatnonzero(
        estimator.genuine_or_unknown & known(estimator.people) & known(dataset.started)
    )
    if not len(rows):
        return NO_PEOPLE
    who, when = _person_on_device(estimator)[rows], dataset.started[rows]
    order = np.lexsort((when, who))
    who, when, places = who[order], when[order], np.arange(len(rows))
    # Transactions at one instant share a number, so that row order does not matter.
    fresh = np.append(True, (who[1:] != who[:-1]) | (when[1:] != when[:-1]))
    turn = np.maximum.accumulate(places * fresh) - np.repeat(*runs(who)) + 1
    codes = np.full(len(estimator.all), UNKNOWN)
    codes[rows[order]] = np.searchsorted([*TURNS.values()], turn, "right") - 1
    return codes, [*TURNS]


def _ages(estimator: RateEstimator) -> tuple[Ints, Sequence[str]] | str:
    """From the latest enrolment before it: on its own device if there is one, else on any."""
    dataset = estimator.replay.dataset
    enrolled = dataset.of_kind(Kind.ENROL) & (dataset.outcome == ACCEPTED) & known(estimator.people)
    enrolled &= known(dataset.started)
    if not enrolled.any():
        return "the log has no enrolments with a subject and a time"
    rows = np.flatnonzero(enrolled | (estimator.genuine_or_unknown & known(dataset.started)))
    when, marks = dataset.started[rows], enrolled[rows]
    age = _since(marks, _person_on_device(estimator)[rows], when)
    if not known(age).all():
        age = np.where(known(age), age, _since(marks, estimator.people[rows], when))
    stages = np.searchsorted([*DAYS.values()], age / (86_400 * MICROSECONDS), "right") - 1
    codes = np.full(len(estimator.all), UNKNOWN)
    codes[rows] = np.where(known(age), stages, UNKNOWN)
    return (codes, [*DAYS]) if known(age[~marks]).any() else "no transaction follows an enrolment"


def _since(marks: Mask, who: Ints, when: Floats) -> Floats:
    """The time since the same person's latest marked moment, or NaN."""
    order = np.lexsort((~marks, when, who))
    latest = order[np.maximum.accumulate(np.arange(len(order)) * marks[order])]
    since = np.empty(len(order))
    own = marks[latest] & (who[latest] == who[order])
    since[order] = np.where(own, when[order] - when[latest], np.nan)
    return since


def _person_on_device(estimator: RateEstimator) -> Ints:
    pairs: Ints = estimator.replay.dataset.transactions.device.astype(np.int64) << 32
    return pairs + estimator.people
