"""Gives one device's events to its passages, and leaves out or refuses what is in doubt."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from enum import IntEnum
from math import log
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betainc

from biotrial.collector.truth.alignment import Arrivals, Events, align
from biotrial.collector.truth.clock import LONGEST_WALK, REACH, Moments, find_lags, near_any
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.clock import to_datetime
from biotrial.schema.errors import plural
from biotrial.schema.records import Floats, Ints, Mask, known
from biotrial.schema.vocabulary import MICROSECONDS, UNKNOWN

PROMISED = 0.01  # the most of the joined events that may go to the wrong person
RISK = 0.02  # the chance of more than that, by the model's own beliefs
FEW_EVENTS = 50  # among fewer, it is enough that under half an event is expected to be wrong
UNSURE = 0.25  # a passage with more doubt than this for each of its events is left out
SPARING = 0.3  # short of that, a rejection's doubt counts for less, since dropping one flatters
HOPELESS = 0.05  # with more than this, the model cannot be trusted to say which
MOST_DROPPED, MOST_BIAS = 0.1, 0.1  # shares of the passages, and of their rejection rate
SHORTEST_WALK = 1.0  # seconds; assumed where the clocks differ, since it cannot be measured
LONGEST_SILENCE = 3600.0  # seconds without an event, for which a log still covers a passage
SHORTEST_OUTAGE = 4  # passages in a row
NEIGHBOURS = 16  # passages over which a fit is checked
MOST_A_MINUTE = 300  # events
TOO_BUSY = (
    f"it has over {MOST_A_MINUTE} events in a minute, which is too many for one lane. Its times "
    "must be to the second at least, and each lane must be a device of its own."
)
CROWDED = (
    "people follow each other too closely, and too many scans are missed, to tell whose each event "
    "is: {}. Exit scans, the identities that the gate returned, or its attempt limit in a plan "
    "would help."
)
NO_EVENTS = "none of its events lies within a passage."


class Fate(IntEnum):
    JOINED = 0
    NO_EVENT = 1
    DOUBLE_READ = 2
    NOT_COVERED = 3
    NO_FIT = 4
    DOUBTFUL = 5
    NO_FAILURES = 6
    EXCLUDED = 7
    UNLINKED = 8
    REFUSED = 9


@dataclass(frozen=True)
class Lane:
    """One device's passages. Times are in seconds, by the scanner's clock."""

    entered: Floats
    left: Floats
    lone_exits: Floats  # with no entry
    subject: Ints
    mated: Ints
    expected: Ints  # the identity that the gate should give, or UNKNOWN
    window: float
    stated_offset: float | None


@dataclass(frozen=True)
class LaneMatch:
    passage: Ints  # most likely each event's, even if that passage is not joined; or UNKNOWN
    fate: Ints  # of each passage
    offset: Floats  # of the gate's clock at each passage, or NaN
    clocks_known: bool = False  # the offset was stated or is none, and so holds no walk
    expected_wrong: float | None = None
    expected_bias: float | None = None
    refusal: str | None = None
    overlaps: bool = True  # some scans are near some events

    def refused(self, why: str) -> Self:
        return replace(self, fate=np.full_like(self.fate, Fate.REFUSED), refusal=why, overlaps=True)


class _Beliefs(NamedTuple):
    doubt: Floats  # that each event is its passage's
    strays: Floats  # for each passage, as in `Alignment`
    passing: Floats


def match_lane(lane: Lane, events: Events) -> LaneMatch:
    count, stated = len(lane.entered), lane.stated_offset
    owner, offset = np.full(len(events.started), UNKNOWN), np.full(count, np.nan)
    covered = near_any(lane.entered + (stated or 0), events.started, REACH)
    fate = np.where(covered, Fate.NO_FIT, Fate.NOT_COVERED)
    if not covered.any():
        return LaneMatch(owner, fate, offset, refusal=_apart(lane, events), overlaps=False)
    if (events.started[MOST_A_MINUTE:] - events.started[:-MOST_A_MINUTE] < 60).any():
        return LaneMatch(owner, fate, offset).refused(TOO_BUSY)
    scans, logged = Moments(lane.entered, lane.expected), Moments(events.started, events.identity)
    if not (lags := find_lags(scans, logged, events.passed, stated)):
        return LaneMatch(owner, fate, offset).refused(_no_offset(int(covered.sum())))

    due = lane.entered + lags.usual
    rows = np.flatnonzero(known(due))
    rows = rows[np.argsort(due[rows], kind="stable")]
    # Events from when the scanner was off say nothing of how many scans it misses.
    among = (near_any(events.started + side * REACH / 2, due[rows], REACH / 2) for side in (-1, 1))
    near = np.logical_and(*among) | near_any(events.started, due[rows], lane.window + lags.spread)
    if not near.any():
        return LaneMatch(owner, fate, offset).refused(NO_EVENTS)
    lone = np.sort(
        lane.lone_exits
        + np.interp(lane.lone_exits, lane.entered[known(due)], lags.usual[known(due)])
    )
    arrivals = Arrivals(due[rows], (lane.left + lags.usual)[rows], lane.expected[rows], lone)
    found = align(arrivals, events.take(near), lags.spread, lane.window)
    owner[near] = np.append(rows, UNKNOWN)[found.passage]
    beliefs = _Beliefs(np.zeros(len(owner)), *np.zeros((2, count)))
    beliefs.doubt[near] = (1 - found.certainty).clip(0)
    beliefs.strays[rows], beliefs.passing[rows] = found.strays, found.passing

    offset, clocks_known = _offsets(lane, events, owner, lags.usual)
    outside = _outside(lane, events, owner, offset)
    beliefs.passing[owner[outside & events.passed & known(owner)]] = 0
    owner[outside] = UNKNOWN
    fate[rows] = Fate.NO_EVENT
    fate[owner[known(owner)]] = Fate.JOINED
    _find_double_reads(lane, fate)
    _find_outages(fate, due, events.started, lane.window)
    _find_misfits(fate)
    wrong, bias, refusal = _drop_doubtful(fate, owner, beliefs, events.passed)
    matched = LaneMatch(owner, fate, offset, clocks_known, wrong, bias)
    return matched.refused(refusal) if refusal else matched


def _offsets(lane: Lane, events: Events, owner: Ints, usual: Floats) -> tuple[Floats, bool]:
    """The lag less the walk. The quickest people bound the walk, and so do the exit scans."""
    if lane.stated_offset is not None:
        return np.full(len(usual), lane.stated_offset), True
    if not len(joined := np.flatnonzero(known(owner))):
        return usual, False
    passage = owner[joined]
    lags = events.started[joined] - lane.entered[passage] - usual[passage]
    quickest = usual + np.percentile(lags, 2)
    leaving = (events.ended[joined] - lane.left[passage] - usual[passage])[
        known(lane.left[passage])
    ]
    least = usual + (np.median(leaving) if len(leaving) else -np.inf)
    low, middle, high = np.nanpercentile(quickest, [0, 50, 100])
    if low >= -1 and 0 <= middle <= high <= LONGEST_WALK and np.nanmedian(least) <= 1:
        return usual * 0, True
    return np.maximum(quickest - SHORTEST_WALK, (np.minimum(least, quickest) + quickest) / 2), False


def _outside(lane: Lane, events: Events, owner: Ints, offset: Floats) -> Mask:
    """Events past their passage's window, or further past its exit scan than clocks explain."""
    moment = events.started - offset[owner]
    past_exit = np.where(known(owner), moment - lane.left[owner], np.nan)
    slack = 1.0
    if known(past_exit).any():
        middle, upper = np.nanpercentile(past_exit, [50, 75])
        slack += max(upper + 2 * min(upper - middle, 1), 0)
    outside: Mask = (moment > lane.entered[owner] + lane.window) | (past_exit > slack)
    return outside


def _find_double_reads(lane: Lane, fate: Ints) -> None:
    """Someone scanned twice in a row, with events after only one of the scans, passed once."""
    twice = (np.diff(lane.subject) == 0) & (np.diff(lane.entered) <= lane.window)
    twice &= ~known(lane.left[:-1])
    empty = fate == Fate.NO_EVENT
    fate[1:][twice & empty[1:]] = Fate.DOUBLE_READ
    fate[:-1][twice & empty[:-1] & (fate[1:] == Fate.JOINED)] = Fate.DOUBLE_READ


def _find_outages(fate: Ints, due: Floats, logged: Floats, window: float) -> None:
    """A log does not cover the time beyond its ends, or an unlikely run of silent passages."""
    empty = np.flatnonzero(fate == Fate.NO_EVENT)
    after = logged.searchsorted(due[empty])
    _, run, lengths = np.unique(after, return_inverse=True, return_counts=True)
    passages = len(lengths) + np.count_nonzero(fate == Fate.JOINED)
    longest = max(
        SHORTEST_OUTAGE, log(0.01 / (passages + 1)) / log((len(lengths) + 1) / (passages + 2))
    )
    beyond = (
        (after == 0)
        | (after == len(logged))
        | ~near_any(due[empty], logged, LONGEST_SILENCE + window)
    )
    fate[empty[beyond | (lengths[run] >= longest)]] = Fate.NOT_COVERED


def _find_misfits(fate: Ints) -> None:
    """Far more silent passages than usual, among events, show a clock that has been set."""
    rows = np.flatnonzero(fate <= Fate.NO_EVENT)
    if len(rows) < 3 * NEIGHBOURS:
        return
    box = np.ones(NEIGHBOURS)
    silent = np.convolve(fate[rows] == Fate.NO_EVENT, box, "valid")
    usual = min(silent.mean(), np.median(silent) + 1)
    odd = silent > usual + 5 * usual**0.5 + 3
    fate[rows[np.convolve(odd, box) > 0]] = Fate.NO_FIT


def _drop_doubtful(
    fate: Ints, owner: Ints, beliefs: _Beliefs, passed: Mask
) -> tuple[float | None, float | None, str | None]:
    """Leave out, whole, as few passages as keeps the join right.

    It gives the share of events expected to be wrong, the expected error of the share of passages
    rejected, and any refusal. Failures are harder to place than accepts, so that error flatters.
    """
    counted = fate <= Fate.NO_EVENT
    events = np.flatnonzero(known(owner) & counted[owner])
    if not len(events):
        return None, None, NO_EVENTS
    own, doubt = owner[events], beliefs.doubt[events]
    # A passage is in doubt by the events that it may lack, as by those that it may not own.
    sizes = np.bincount(own, minlength=len(fate)).clip(1)
    each = (np.bincount(own, doubt, len(fate)) + beliefs.strays) / sizes
    rejected = np.bincount(own, passed[events], len(fate)) == 0
    spared = rejected & (each <= UNSURE)
    order = np.argsort(-np.where(spared, each * SPARING, each), kind="stable")
    order, turn = order[counted[order]], np.zeros(len(fate), int)
    turn[order] = np.arange(len(order))
    most, few = int(MOST_DROPPED * len(order)) + 1, len(events) < FEW_EVENTS

    def will_do(dropped: int) -> bool:
        left = doubt[turn[own] >= dropped]
        return bool(left.sum() <= 0.5 if few else _chance_past_promise(left) <= RISK)

    unsure = 0 if few else min(int(np.count_nonzero(each[order] > UNSURE)), most)
    dropped = bisect_left(range(most + 1), True, lo=unsure, key=will_do)
    kept, left = order[dropped:], doubt[turn[own] >= dropped]
    if not len(left) or dropped > most or doubt.sum() > max(HOPELESS * len(events), 2):
        risk = f"about {doubt.mean():.1%} would go to the wrong person, and by chance"
        return None, None, CROWDED.format(f"{risk} over {PROMISED:.0%} might")
    rate = 1 - float(beliefs.passing[order].mean())
    bias, error = float(rejected[kept].mean()) - rate, (rate * (1 - rate) / len(order)) ** 0.5
    if abs(bias) > max(MOST_BIAS * rate, error / 2, 2 / len(order)):
        shift = f"the share of passages rejected would be out by about {abs(bias) * 100:.1f} points"
        return None, None, CROWDED.format(shift)
    fate[order[:dropped]] = Fate.DOUBTFUL
    return float(left.mean()), bias, None


def _chance_past_promise(doubt: Floats) -> float:
    """Neighbouring events go wrong together, so the count wrong is taken as negative binomial."""
    if not (expected := doubt.sum()):
        return 0.0
    run = expected / np.diff(doubt, prepend=0).clip(0).sum()
    dispersion = max(2 * run - 1, 1.01)  # of runs whose lengths are geometric
    allowed = int(PROMISED * len(doubt))
    return float(betainc(allowed + 1, expected / (dispersion - 1), 1 - 1 / dispersion))


def _no_offset(scans: int) -> Message:
    return Message(
        f"no offset between the clocks, of up to ten minutes, fits its {plural(scans, 'passage')} "
        "clearly best. The scans may be of another day or gate, too few, or too regular.",
        Advice(
            " If you know how far the gate's clock is ahead, add ",
            Option("truth_offset", "SECONDS"),
            ".",
        ),
    )


def _apart(lane: Lane, events: Events) -> str:
    def period(times: Floats) -> str:
        first, last = (to_datetime(times[end] * MICROSECONDS) for end in (0, -1))
        return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"

    if not len(events.started):
        return "the log has no events with a clock time for this device."
    return (
        f"the scans run from {period(lane.entered)} and the log from {period(events.started)} "
        "(UTC), and no scan is within ten minutes of an event. They are of another day, or in "
        "another time zone. If the log of that time is still to come, import it first."
    )
