"""Failure to enrol."""

from dataclasses import dataclass

import numpy as np

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import RateEstimator
from biotrial.analysis.replay.limits import ACCEPTED, REJECTED, UNDETERMINED
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.records import known
from biotrial.schema.vocabulary import Kind


@dataclass(frozen=True, kw_only=True)
class Enrolment:
    fte: Figure  # people who never enrolled; each counts once per device
    fte_transactions: Figure
    fta: Figure


def enrolment(replay: Replay, confidence: Confidence) -> Enrolment:
    counter = RateEstimator(replay, Kind.ENROL, confidence)
    return Enrolment(
        fte=_fte(counter),
        fte_transactions=counter.of_transactions(counter.all, replay.verdict, REJECTED),
        fta=counter.fta(counter.all),
    )


def _fte(counter: RateEstimator) -> Figure:
    if reason := counter.lacking(counter.all):
        return Figure.not_measurable(reason)
    rows = np.flatnonzero(counter.all)
    people, verdict = counter.people[rows], counter.replay.verdict[rows]
    if not known(people).all():
        return Figure.not_measurable("the log does not always say who tried to enrol; log subject")
    device = counter.replay.dataset.transactions.device[rows].astype(np.int64)
    _, first, person = np.unique(device << 32 | people, return_index=True, return_inverse=True)
    enrolled = np.full(len(first), REJECTED, np.int8)
    enrolled[person[verdict == UNDETERMINED]] = UNDETERMINED
    enrolled[person[verdict == ACCEPTED]] = ACCEPTED
    reason = "some enrolments are unfinished, or lie only partly in this group"
    return counter.share(enrolled, REJECTED, counter.crew(rows[first]), lambda: reason)
