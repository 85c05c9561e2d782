"""Failure to enrol, of people and of their fingers, eyes and other instances."""

from dataclasses import dataclass

import numpy as np

from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.limits import ACCEPTED, REJECTED, UNDETERMINED
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import ALL, RateEstimator
from biotrial.analysis.measures.reasons import first_of, unless, where
from biotrial.analysis.measures.table import Enrolment, counted
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.factors import Levels
from biotrial.schema.records import Ints, Mask, known
from biotrial.schema.vocabulary import Kind

NO_INSTANCES = "the log does not say which finger or eye was enrolled; log instance"
OPEN = "some enrolments are unfinished, or lie only partly in this group"


@dataclass(frozen=True)
class Tries:
    """Attempts to enrol, or what they come to together. `rows` holds one attempt of each."""

    rows: Ints
    verdict: Ints

    def together(self, keys: Ints, needed: Ints | int = 1) -> "Tries":
        """Those of one key, of which `needed` must enrol. It is given for each try."""
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        enrolled, unsure, failed = (
            np.bincount(group[self.verdict == verdict], minlength=len(first))
            for verdict in (ACCEPTED, UNDETERMINED, REJECTED)
        )
        needed = np.broadcast_to(needed, len(keys))[first]
        # With no failure yet, the rest may still be to come.
        open_ended = (enrolled + unsure >= needed) | (failed == 0)
        verdict = np.where(open_ended, UNDETERMINED, REJECTED)
        return Tries(self.rows[first], np.where(enrolled >= needed, ACCEPTED, verdict))


def enrolment(replay: Replay, confidence: Confidence) -> list[Enrolment]:
    """Of each group."""
    estimator = RateEstimator(replay, Kind.ENROL, confidence)
    columns = zip(*_failures(estimator), counted("enrolment", estimator), strict=True)
    return [Enrolment(fte=people, fte_instances=each, **rest) for people, each, rest in columns]


def _failures(estimator: RateEstimator) -> tuple[list[Figure], list[Figure]]:
    replay, dataset, groups = estimator.replay, estimator.replay.dataset, estimator.groups
    nameless = groups.any(estimator.all & ~known(estimator.people))
    unknown = where(nameless, "the log does not always say who tried to enrol; log subject")
    if all(reasons := first_of(estimator.lacking_at(ALL, 1), unknown)):
        return unless(reasons), unless(reasons)
    owner, modality, instance = dataset.runs.owner, dataset.parts.modality, dataset.parts.instance

    def keys(tries: Tries, *parts: Ints) -> Ints:
        owners, member = owner[tries.rows], estimator.members.roles[0]
        codes = dataset.transactions.device[owners].astype(np.int64) << 32 | member[owners]
        for part in parts:
            codes = np.unique(codes, return_inverse=True)[1] << 32 | part[tries.rows] + 1
        return codes

    def rate(tries: Tries) -> list[Figure]:
        clusters = estimator.clusters(owner[tries.rows])
        return unless(reasons, estimator.share(tries.verdict, REJECTED, clusters, OPEN))

    tries = _tries(estimator)
    named = known(modality.codes[tries.rows]) | known(instance.codes[tries.rows])
    unnamed = first_of(reasons, where(~groups.any(named, owner[tries.rows]), NO_INSTANCES))
    if not named.any():
        return rate(tries.together(keys(tries))), unless(unnamed)
    instances = tries.together(keys(tries, modality.codes, instance.codes))
    modalities = instances.together(keys(instances, modality.codes), _needed(replay, instances))
    people = modalities.together(keys(modalities), _modalities_needed(replay, modalities))
    return rate(people), unless(unnamed, rate(instances))


def _tries(estimator: RateEstimator) -> Tries:
    """A transaction that takes several instances enrols only those that gave a sample."""
    dataset, runs = estimator.replay.dataset, estimator.replay.dataset.runs
    modality, instance = dataset.parts.modality, dataset.parts.instance
    if not (modality.names or instance.names):
        return Tries(runs.first[estimator.all], estimator.replay.verdict[estimator.all])
    wanted = estimator.attempts_of(ALL).copy()
    named = known(modality.codes) | known(instance.codes)
    wanted &= named | (runs.count(named) == 0)[runs.owner]  # a row that names none adds none
    rows = np.flatnonzero(wanted)
    verdict = estimator.replay.verdict[runs.owner[rows]]
    sampled = (runs.count(dataset.acquired != 0) > 0)[runs.owner[rows]]
    verdict[(verdict == ACCEPTED) & sampled & (dataset.acquired[rows] == 0)] = REJECTED
    return Tries(rows, verdict)


def _needed(replay: Replay, instances: Tries) -> Ints:
    """A group that holds fewer instances than the plan needs is judged on those that it holds."""
    dataset, rows = replay.dataset, instances.rows
    modality, instance = dataset.parts.modality, dataset.parts.instance
    device = dataset.transactions.device[dataset.runs.owner[rows]].astype(np.int64)
    _, first, sort = np.unique(
        device << 32 | modality.codes[rows] + 1, return_index=True, return_inverse=True
    )
    names = dataset.records.names.devices
    stated = np.array(
        [dataset.plan.instances_needed(names[device[n]], modality.of(rows[n])) for n in first]
    )[sort]
    held, cut = _held(replay, rows, sort, instance)
    # An enrolment that names no instance, such as a slap, is of the whole person.
    return np.where(known(instance.codes[rows]), np.where(cut, np.minimum(stated, held), stated), 1)


def _modalities_needed(replay: Replay, modalities: Tries) -> Ints:
    dataset, found, rows = replay.dataset, replay.dataset.parts.modality, modalities.rows
    devices, device = np.unique(
        dataset.transactions.device[dataset.runs.owner[rows]], return_inverse=True
    )
    names = dataset.records.names.devices
    plans = [dataset.plan.policy_for(names[code], Kind.VERIFY) for code in devices.tolist()]
    every = np.array([(replay.policy.must_match or own.must_match) == "all" for own in plans])
    stated = np.array([len(own.modalities or ()) for own in plans])[device]
    held, cut = _held(replay, rows, device, found)
    needed = np.where(cut | (stated == 0), held, stated)
    return np.where(known(found.codes[rows]) & every[device], needed, 1)


def _held(replay: Replay, rows: Ints, sort: Ints, found: Levels) -> tuple[Ints, Mask]:
    """For each of these attempts: the levels that its group holds among those of its `sort`, and
    whether a filter or the group has left out some of the source's levels."""
    groups = replay.attempt_groups
    present = np.bincount(groups.distinct(found.codes, known(found.codes))[0], None, groups.size)
    group = groups.codes[rows].astype(np.int64)
    cells, cell = np.unique(group << 32 | sort, return_inverse=True)
    each, _ = Groups(cell, len(cells)).distinct(found.codes[rows] + 1, np.ones(len(rows), bool))
    return np.bincount(each)[cell], present[group] < len(found.names)
