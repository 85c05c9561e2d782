"""Failure to enrol."""

import numpy as np

from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED, UNDETERMINED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import ALL, RateEstimator
from biotrial.analysis.measures.table import Enrolment, counted
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.records import known
from biotrial.schema.vocabulary import Kind


def enrolment(replay: Replay, confidence: Confidence) -> Enrolment:
    estimator = RateEstimator(replay, Kind.ENROL, confidence)
    return Enrolment(fte=_fte(estimator), **counted("enrolment", estimator))


def _fte(estimator: RateEstimator) -> Figure:
    if reason := estimator.lacking(ALL):
        return Figure.not_measurable(reason)
    rows = np.flatnonzero(estimator.all)
    people, verdict = estimator.people[rows], estimator.replay.verdict[rows]
    if not known(people).all():
        return Figure.not_measurable("the log does not always say who tried to enrol; log subject")
    device = estimator.replay.dataset.transactions.device[rows].astype(np.int64)
    _, first, person = np.unique(device << 32 | people, return_index=True, return_inverse=True)
    enrolled = np.full(len(first), REJECTED, np.int8)
    enrolled[person[verdict == UNDETERMINED]] = UNDETERMINED
    enrolled[person[verdict == ACCEPTED]] = ACCEPTED
    reason = "some enrolments are unfinished, or lie only partly in this group"
    return estimator.share(enrolled, REJECTED, estimator.clusters(rows[first]), lambda: reason)
