"""Transaction times and throughput."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from biotrial.analysis.dataset.groups import Groups, tally
from biotrial.analysis.dataset.spans import Spans
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.rates import JUDGED_TWICE
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.uncertainty.derived import cautioned
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.analysis.uncertainty.time_bounds import mean_intervals
from biotrial.schema.records import Floats, Ints, Mask, chunks, gathered, is_blank, known
from biotrial.schema.vocabulary import MICROSECONDS, UNKNOWN, Kind, Outcome

HOUR = 3600
IDLE_GAP = 300  # seconds; a longer gap between transactions is not activity
BURST = 2  # times the peak; an observed pace above this was never kept up for long
ATTEMPTS_LISTED = 10
PEAK_STEP = 16  # transactions between the hours that are counted first, in looking for the peak
NO_DURATIONS = "no transaction has a known time; log started and ended, or duration"
NO_CLOCK = "the log has no clock times; log started and ended, or time"
NO_RECOGNITION = "the log has no verifications or searches"


@dataclass(frozen=True, kw_only=True)
class Spread:
    """Seconds. With a count of 0, the rest is not measurable."""

    count: int
    mean: float | None = None
    median: float | None = None
    p95: float | None = None


@dataclass(frozen=True, kw_only=True)
class Times(Spread):
    mean_low: float | None = None
    mean_high: float | None = None
    undetermined: int = 0  # left out, because it is not known when they would have ended
    reason: str | None = None
    by_outcome: dict[str, Spread] = field(default_factory=dict)
    by_attempts: dict[str, Spread] = field(default_factory=dict)
    matching: Spread = Spread(count=0)  # each attempt's comparison or search, where logged


@dataclass(frozen=True, kw_only=True)
class Flow:
    capacity_per_hour: Figure
    observed_per_hour: Figure
    peak_per_hour: Figure


@dataclass(frozen=True, kw_only=True)
class Throughput(Flow):
    accepted: Flow
    idle_gap: float = IDLE_GAP


UNTIMED = Spread(count=0)


def spread(seconds: Floats) -> Spread:
    return spreads(seconds, Groups.one(len(seconds)), known(seconds))[0]


def spreads(seconds: Floats, groups: Groups, rows: Mask) -> list[Spread]:
    """Of each group's known times in these rows."""
    return _of_sorted(*groups.ordered(seconds, rows & known(seconds)))


def _of_sorted(ordered: Floats, spans: Spans) -> list[Spread]:
    mean = spans.total(ordered) / np.maximum(spans.lengths, 1)
    columns = spans.lengths, mean, spans.percentile(ordered, 0.5), spans.percentile(ordered, 0.95)
    return [
        Spread(count=count, mean=mean, median=median, p95=p95) if count else UNTIMED
        for count, mean, median, p95 in zip(*(each.tolist() for each in columns), strict=True)
    ]


def timed(replay: Replay, *kinds: Kind) -> Mask:
    """The transactions whose times count: impostors retry more than real users do."""
    dataset = replay.dataset
    return dataset.presentations(*kinds) & (
        np.not_equal(dataset.mated, 0) | (kinds == (Kind.ENROL,))
    )


def times(replay: Replay, kind: Kind, confidence: Confidence | None = None) -> list[Times]:
    """Of each group. With a `confidence`, the mean gets an interval."""
    dataset, groups, wanted = replay.dataset, replay.groups, timed(replay, kind)
    none, matching = f"the log has no {kind.word} transactions to time", _matching(replay, kind)
    untimed = cache(partial(Times, count=0))
    if not wanted.any():
        return [untimed(reason=none, matching=own) for own in matching]
    rows, spans = groups.gather(wanted & known(replay.seconds))
    seconds = gathered(replay.seconds, rows)
    intervals: Sequence[tuple[float, float] | None] = [None] * groups.size
    if confidence:
        members = replay.members
        present = members.named & (tally(members.roles[0], len(members), wanted) > 0)
        pieces = dataset.pieces.in_groups(members.person, members.spans, present)
        intervals = mean_intervals(seconds, members.take(rows), confidence.tail, pieces)
    counts = [*map(str, range(ATTEMPTS_LISTED)), f"{ATTEMPTS_LISTED} or more"]
    by_attempts = _split(seconds, spans, gathered(replay.attempts_made, rows), counts)
    outcomes = [outcome.word for outcome in Outcome]
    by_outcome = _split(seconds, spans, gathered(replay.outcome, rows), outcomes)
    overall = _of_sorted(spans.sort(seconds), spans)
    undetermined = groups.count(wanted & replay.time_undetermined).tolist()
    some, repeated = groups.any(wanted).tolist(), groups.any(dataset.repeated).tolist()

    def of(group: int) -> Times:
        unended, own = undetermined[group], matching[group]
        if not overall[group].count:
            reason = "it is not known when they would have ended" if unended else NO_DURATIONS
            return untimed(
                undetermined=unended, reason=reason if some[group] else none, matching=own
            )
        low, high = intervals[group] or (None, None)
        return Times(
            **vars(overall[group]),
            mean_low=low,
            mean_high=high,
            undetermined=unended,
            by_outcome={} if repeated[group] else by_outcome[group],
            by_attempts=by_attempts[group],
            matching=own,
        )

    return [of(group) for group in range(groups.size)]


def _matching(replay: Replay, kind: Kind) -> list[Spread]:
    """Non-mated attempts count too: it is the device's time, not the person's."""
    dataset, seconds = replay.dataset, replay.dataset.attempts.matching_time
    if is_blank(seconds):
        return [UNTIMED] * replay.groups.size
    return spreads(seconds, replay.attempt_groups, dataset.runs.spread(dataset.of_kind(kind)))


def _split(seconds: Floats, spans: Spans, codes: Ints, names: list[str]) -> list[dict[str, Spread]]:
    """Each group's times by code. The last name takes in all higher codes."""
    found: list[dict[str, Spread]] = [{} for _ in range(len(spans))]
    for code, name in enumerate(names[: int(codes.max(initial=UNKNOWN)) + 1]):
        if (rows := codes >= code if name == names[-1] else codes == code).any():
            some = spans.where(rows)
            for own, each in zip(
                found, _of_sorted(some.sort(gathered(seconds, rows)), some), strict=True
            ):
                if each.count:
                    own[name] = each
    return found


def throughput(replay: Replay) -> list[Throughput]:
    """Of each group."""
    dataset, groups = replay.dataset, replay.groups
    recognition, idle = dataset.presentations(Kind.VERIFY, Kind.IDENTIFY), no_flow(NO_RECOGNITION)
    if not recognition.any():
        return [idle] * groups.size
    users, clocked = timed(replay, Kind.VERIFY, Kind.IDENTIFY), recognition & known(dataset.started)
    capacities = _capacities(replay, users), _capacities(replay, users & replay.accepted)
    rows, spans = groups.gather(clocked)
    ends = spans.sort(gathered(dataset.ended, rows))
    starts, counts = spans.sort(gathered(dataset.started, rows)), spans.lengths.tolist()
    paces = _paces(starts, ends, spans)
    flows = _flows(starts, spans, paces, counts)
    del rows, starts, ends
    # What passed through is a matter of record, whatever policy is replayed.
    passed = clocked & (dataset.outcome == Outcome.ACCEPT.value)
    of_accepted = _flows(*groups.ordered(dataset.started, passed), paces, counts)
    unrecorded = groups.any(clocked & ~known(dataset.outcome)).tolist()
    used, repeated = groups.any(recognition).tolist(), groups.any(dataset.repeated).tolist()
    unknown = (Figure.not_measurable("some transactions have no recorded outcome"),) * 2
    judged_twice = no_flow(JUDGED_TWICE).accepted

    def of(group: int) -> Throughput:
        observed, peak = flows[group]
        rate, most = unknown if unrecorded[group] else of_accepted[group]
        if (observed.value or 0) > BURST * (peak.value or 0):
            observed = cautioned(
                observed, "this pace was reached only in short bursts, never for a whole hour"
            )
        capacity = capacities[1][group]
        return Throughput(
            capacity_per_hour=capacities[0][group],
            observed_per_hour=observed,
            peak_per_hour=peak,
            accepted=judged_twice
            if repeated[group]
            else Flow(capacity_per_hour=capacity, observed_per_hour=rate, peak_per_hour=most),
        )

    return [of(group) if used[group] else idle for group in range(groups.size)]


def no_flow(reason: str) -> Throughput:
    none = dict.fromkeys(Flow.__annotations__, Figure.not_measurable(reason))
    return Throughput(**none, accepted=Flow(**none), idle_gap=IDLE_GAP)


def _capacities(replay: Replay, wanted: Mask) -> list[Figure]:
    ordered, spans = replay.groups.ordered(replay.seconds, wanted & known(replay.seconds))
    left_out = replay.groups.count(replay.time_undetermined & wanted)
    columns = spans.total(ordered).tolist(), spans.lengths.tolist(), left_out.tolist()
    return list(map(_capacity, *columns))


def _capacity(seconds: float, count: int, left_out: int) -> Figure:
    if not seconds:
        return Figure.not_measurable(NO_DURATIONS)
    return Figure(
        value=HOUR / (seconds / count),
        method="3600 over the mean transaction time: one lane, with no gaps",
        caution=f"leaves out {left_out:,} undetermined transactions, which take longest"
        if left_out
        else None,
    )


def _paces(starts: Floats, ends: Floats, spans: Spans) -> list[float | None]:
    """Transactions per hour of activity, from each group's starts and its ends, each sorted.

    It uses up `ends`.
    """
    filled = spans.lengths > 0
    first, last = spans.edges[:-1][filled], spans.edges[1:][filled] - 1
    active, lasting = np.zeros(len(spans)), spans.reduce(np.logical_or, starts != ends)
    active[filled] = ends[last] - starts[first]
    # The gap after each end is positive only while no transaction is under way.
    gaps = ends
    np.subtract(starts[1:], ends[:-1], out=gaps[:-1])
    gaps[last] = 0
    idle = gaps > IDLE_GAP * MICROSECONDS
    pauses = spans.where(idle)
    active = (active - pauses.total(gaps[idle])) / MICROSECONDS
    # Moments have no length, so a burst of n spans only n - 1 of them.
    counts = spans.lengths - (pauses.lengths + 1) * ~lasting
    each = zip(counts.tolist(), active.tolist(), strict=True)
    return [HOUR * count / seconds if seconds > 0 else None for count, seconds in each]


def _flows(
    starts: Floats, spans: Spans, paces: list[float | None], clocked: list[int]
) -> list[tuple[Figure, Figure]]:
    """The pace and the peak of these among each group's `clocked` transactions."""
    no_clock = Figure.not_measurable(NO_CLOCK)
    sparse = Figure.not_measurable(
        f"no two transactions lie a measurable time apart and within {IDLE_GAP} s"
    )
    active = f"per hour of activity, leaving out gaps over {IDLE_GAP} s"
    peak = cache(partial(Figure, method="the most started in any 60 minutes"))
    return [
        (
            sparse if pace is None else Figure(value=pace * len(own) / count, method=active),
            peak(value=_most_in_an_hour(own)),
        )
        if count
        else (no_clock, no_clock)
        for own, pace, count in zip(spans.split(starts), paces, clocked, strict=True)
    ]


def _most_in_an_hour(starts: Floats) -> int:
    def within(rows: Ints) -> Ints:
        return starts.searchsorted(starts[rows] + HOUR * MICROSECONDS) - rows

    if len(starts) < 256 * PEAK_STEP:
        return int(within(np.arange(len(starts))).max(initial=0))
    # An hour that starts a few rows earlier holds at most that many more, which rules out most.
    rows = np.arange(len(starts) - 1, -1, -PEAK_STEP)[::-1]
    counts = within(rows)
    near = rows[counts + PEAK_STEP > counts.max()]
    return max(
        int(within(np.maximum(near[some, None] - np.arange(PEAK_STEP), 0).ravel()).max())
        for some in chunks(len(near))
    )
