"""Pairs a log's transactions with the scans' passages, a device at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from biotrial.collector.truth.alignment import Events
from biotrial.collector.truth.clock import near_any
from biotrial.collector.truth.matching import Fate, Lane, LaneMatch, match_lane
from biotrial.collector.truth.passages import Passages, find_passages, on_devices
from biotrial.schema.advice import Advice, Message
from biotrial.schema.errors import quote
from biotrial.schema.keys import clock_moments
from biotrial.schema.matcher_keys import matchers_of
from biotrial.schema.plan import Plan
from biotrial.schema.policy import Policy
from biotrial.schema.records import Floats, Ints, Mask, Names, Records, known
from biotrial.schema.scans import ScanLog, all_names, recoded
from biotrial.schema.vocabulary import (
    MICROSECONDS,
    STAND_IN,
    UNKNOWN,
    Caveat,
    Decision,
    Kind,
    Mated,
    Outcome,
)

FEWEST_NAMED = 3  # events, to show that the gate and the scanner name people differently
SILENT_ON_FAILURE = Caveat.SUCCESSES_ONLY | Caveat.UNKNOWN_CODES


@dataclass(frozen=True)
class Pairing:
    """`records` and `log` share their names."""

    records: Records
    log: ScanLog
    passages: Passages
    lanes: dict[int, LaneMatch]  # by device
    # For each transaction.
    events: Events
    passage: Ints  # its likeliest, even if that is not joined; or UNKNOWN
    # For each passage.
    fate: Ints
    offset: Floats  # microseconds

    @property
    def joined(self) -> Mask:
        """The transactions that take their passage's truth."""
        joined: Mask = np.append(self.fate == Fate.JOINED, False)[self.passage]
        return joined

    @property
    def scan_times(self) -> Floats:
        """Of each row of the log, by its gate's clock as far as the offset is known."""
        scans = self.log.scans
        offsets = np.zeros(len(self.log.names.devices))
        for device, lane in self.lanes.items():
            if known(lane.offset).any():
                offsets[device] = np.nanmedian(lane.offset) * MICROSECONDS
        own = np.append(self.offset, np.nan)[self.passages.of_scan]
        times: Floats = scans.time + np.where(known(own), own, offsets[scans.device])
        return times


def pair(records: Records, log: ScanLog, plan: Plan) -> Pairing:
    records = renamed(records, all_names(records.names, log.names))
    t, events = records.transactions, events_of(records, plan)
    rows = np.flatnonzero(known(events.started))
    # Of one instant, a failure comes before an accept.
    rows = rows[np.lexsort((events.passed[rows], events.started[rows], t.device[rows]))]
    nameless = rows[~known(t.subject[rows])]
    gates = t.device[nameless if len(nameless) else rows]
    log, misnamed = on_devices(log.coded_as(records.names), gates)
    passages, matchers = find_passages(log), matchers_of(records)
    entries, passage, lanes = passages.entries, np.full(len(t), UNKNOWN), {}
    fate, offset = np.empty(len(entries), np.int8), np.empty(len(entries))
    bounds = t.device[rows].searchsorted(np.arange(len(records.names.devices) + 1))
    for device in np.unique(entries.device).tolist():
        own = slice(*entries.device.searchsorted([device, device + 1]))
        logged, lane = rows[bounds[device] : bounds[device + 1]], _lane(passages, device, own)
        found, kind = match_lane(lane, events.take(logged)), t.kind[logged]
        if misnamed and not len(logged):
            found = found.refused(misnamed)
        elif matchers and len({*matchers.codes[logged].tolist()} - {UNKNOWN}) > 1:
            found = found.refused("it holds the judgements of several matchers.")
        found = _if_named_alike(records.names.subjects, lane, found, events.identity[logged], kind)
        named = _logged_by_name(lane, found, t.subject[logged], events.started[logged])
        found.fate[named] = Fate.JOINED
        joined = np.append(found.fate == Fate.JOINED, False)[found.passage]
        biometric = np.isin(kind[joined], (Kind.VERIFY, Kind.IDENTIFY))
        if (t.caveats[logged] & SILENT_ON_FAILURE.value).any() or not biometric.any():
            found.fate[found.fate == Fate.NO_EVENT] = Fate.NO_FAILURES
        passage[logged] = np.where(known(found.passage), found.passage + own.start, UNKNOWN)
        lanes[device], fate[own], offset[own] = found, found.fate, found.offset * MICROSECONDS
    return Pairing(records, log, passages, lanes, events, passage, fate, np.round(offset))


def _lane(passages: Passages, device: int, own: slice) -> Lane:
    entries, stated = passages.entries, passages.stated_offsets[device]
    lone = passages.lone_exits
    genuine = np.where(entries.mated[own] == Mated.NO, UNKNOWN, entries.subject[own])
    return Lane(
        entered=entries.time[own] / MICROSECONDS,
        left=passages.exits.time[own] / MICROSECONDS,
        lone_exits=lone.time[lone.device == device] / MICROSECONDS,
        subject=entries.subject[own],
        mated=entries.mated[own],
        expected=np.where(known(entries.claimed[own]), entries.claimed[own], genuine),
        window=passages.windows[device],
        stated_offset=None if np.isnan(stated) else stated,
    )


def _logged_by_name(lane: Lane, found: LaneMatch, subject: Ints, started: Floats) -> Ints:
    """Passages that seem to have no event, though the log names their subject at that time."""
    silent, named = np.flatnonzero(found.fate == Fate.NO_EVENT), known(subject)
    apart = 2.0**32  # seconds, which puts each person on a time line of their own
    theirs = np.sort(subject[named] * apart + started[named])
    entered = lane.subject * apart + lane.entered + found.offset
    return silent[near_any(entered[silent], theirs, lane.window)]


def renamed(records: Records, names: Names) -> Records:
    """With codes into these lists, which hold all its names."""
    return replace(
        records,
        transactions=recoded(records.transactions, records.names, names),
        attempts=recoded(records.attempts, records.names, names),
        candidates=recoded(records.candidates, records.names, names),
        names=names,
    )


def events_of(records: Records, plan: Plan) -> Events:
    """Each transaction as the gate saw it. One with no clock time to trust starts at NaN."""
    t, attempts, listed = records.transactions, records.attempts, records.candidates
    owner, policies = attempts.transaction, _policies(records, plan)
    threshold, sign, goes_on = (column[owner] for column in policies[:3])
    best = np.full(len(attempts), np.nan)
    top = listed.take(np.flatnonzero(listed.rank == 1))
    best[top.attempt] = top.score
    score = np.where(known(attempts.score), attempts.score, best)
    by_score = np.where(known(score), sign * score >= sign * threshold, attempts.returned > 0)
    match = np.where(known(attempts.decision), attempts.decision == Decision.MATCH, by_score)
    passed = np.bincount(owner, match & (goes_on == 0), len(t)) > 0
    passed = np.where(known(t.outcome), t.outcome == Outcome.ACCEPT, passed)
    identity = np.full(len(t), UNKNOWN, np.int32)
    shown = match[top.attempt] | passed[owner[top.attempt]]
    identity[owner[top.attempt[shown]]] = top.subject[shown]
    identity = np.where(known(t.subject) & (t.mated != Mated.NO), t.subject, identity)
    started = clock_moments(records)
    ended = np.fmax(started, t.ended)
    ends = np.fmax(
        attempts.ended, attempts.started + np.nan_to_num(attempts.duration) * MICROSECONDS
    )
    np.fmax.at(ended, owner, ends)
    return Events(
        started=started / MICROSECONDS,
        ended=ended / MICROSECONDS,
        attempts=np.bincount(owner, minlength=len(t)),
        limit=policies[3],
        passed=passed,
        identity=np.where(known(t.claimed), t.claimed, identity),
    )


def _policies(records: Records, plan: Plan) -> Floats:
    """For each transaction: its threshold, its scores' sign, whether a match ends nothing, and
    the most attempts that it may hold."""
    t, names = records.transactions, records.names
    policies = [*map(Policy.from_text, names.policies)]
    policies += [plan.policy_for(device, kind) for device in names.devices for kind in Kind]
    settings = [
        (
            np.nan if p.threshold is None else p.threshold,
            -1 if p.distance else 1,
            p.needed > 1 or bool(p.all_attempts),
            p.max_attempts if p.max_attempts and not p.free_fta else np.inf,
        )
        for p in policies
    ]
    planned = len(names.policies) + t.device * len(Kind) + t.kind
    return np.array(settings, float).reshape(-1, 4)[np.where(known(t.policy), t.policy, planned)].T


def _if_named_alike(
    names: Sequence[str], lane: Lane, found: LaneMatch, identity: Ints, kind: Ints
) -> LaneMatch:
    """Two names for one person would make an impostor of them, or a wrong identity."""
    rows = np.flatnonzero(known(found.passage) & known(identity))
    passage, identity = found.passage[rows], identity[rows]
    if not len(rows):
        return found
    retired = np.char.startswith(names, STAND_IN)
    unlinked = retired[identity] != retired[lane.subject[passage]]
    found.fate[passage[unlinked & (found.fate[passage] == Fate.JOINED)]] = Fate.UNLINKED
    compared = known(lane.expected[passage]) & (
        (kind[rows] == Kind.IDENTIFY) | ~known(lane.mated[passage])
    )
    if found.refusal or compared.sum() < FEWEST_NAMED or np.isin(identity, lane.expected).any():
        return found
    theirs, ours = (quote(names[code]) for code in (identity[0], lane.subject[passage[0]]))
    refusal = Message(
        "the log and the scans have no person's name in common",
        Advice(f": where the gate has {theirs}, the scanner has {ours}"),  # and not in a report
        ". Give each person one name in both or, if all are impostors, give the scans a `mated` "
        "column.",
    )
    return found.refused(refusal)
