"""How many lanes a site needs, from the service times that it has logged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biotrial.analysis.measures.rates import UNGROUPED
from biotrial.analysis.measures.timing import HOUR, NO_CLOCK, NO_DURATIONS, Spread, spread, timed
from biotrial.analysis.monitoring.capacity_by_hour import LanePlanner, PlannedHour
from biotrial.analysis.monitoring.queueing import (
    SLOT,
    SLOTS_AN_HOUR,
    Queue,
    describe,
    service_starts,
    settled_backlog,
    worst_hour,
)
from biotrial.analysis.monitoring.sitetime import SiteClock
from biotrial.analysis.monitoring.traffic import RECOGNITION
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.serialize import Serializable
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import BiotrialError, UsageError, plural
from biotrial.schema.limits import MOST_FORECAST_HOURS
from biotrial.schema.records import Floats, Mask, known
from biotrial.schema.vocabulary import MICROSECONDS, Caveat

MOST_SERVERS = 200
MOST_ARRIVALS = 500_000  # in a day
PEOPLE_SIMULATED = 1_000_000  # for each number of lanes, through a day
STEADY_RUNS, FEWEST_STEPS, MOST_STEPS = 512, 4_000, 16_000
DESK_RUNS = 32
NEARLY_FULL = 0.95
SHORT_OF_NEED = 3  # how many overloaded rows lead a table that would have more


@dataclass(frozen=True, kw_only=True)
class Demand:
    """What the lanes must carry, and how well. Times are seconds."""

    # People an hour: one rate for a steady stream, or one for each hour, with or without the
    # hours' names. None: as logged.
    arrivals: Sequence[float] | Mapping[str, float] | None = None
    growth: float = 1.0  # multiplies the arrivals
    share: float = 0.95  # of people, who must wait less than `wait`
    wait: float = 120.0
    lanes: int | None = None  # list up to so many; by default, one more than is needed
    gap: float = 0.0  # for which a lane is held between people, beyond the logged time
    service_time: float | None = None  # an exponential mean, in place of the logged times
    desk_time: float = 60.0  # an exponential mean, for each rejected person
    seed: int = 0
    spare: int = 1  # lanes to have ready in each hour, beside those that are open
    max_lanes: int | None = None  # that the site has; an hour that needs more leaves a queue

    @property
    def rates(self) -> Floats:
        given = self.arrivals.values() if isinstance(self.arrivals, Mapping) else self.arrivals
        return np.array([] if given is None else [*given], np.float64)

    @property
    def hours(self) -> list[str]:
        """Their names, if the arrivals are given by the hour."""
        if isinstance(self.arrivals, Mapping):
            return [*map(str, self.arrivals)]
        return [str(n + 1) for n in range(len(self.rates))] if len(self.rates) > 1 else []

    def __post_init__(self) -> None:
        rates = self.rates
        sound = len(rates) <= MOST_FORECAST_HOURS and ((rates >= 0) & (rates < math.inf)).all()
        if self.arrivals is not None and not (sound and rates.any()):
            raise UsageError(
                f"arrivals are people an hour: one rate, or up to {MOST_FORECAST_HOURS} hourly "
                "ones, and not all 0"
            )
        if not 0 < self.share < 1:
            raise UsageError("the share of people must be above 0% and below 100%")
        positive = (self.growth, self.wait, self.desk_time, self.service_time)
        if not all(value is None or 0 < value < 1e6 for value in positive):
            raise UsageError("growth, the wait and the service and desk times must be positive")
        if not 0 <= self.gap < 1e6 or self.seed < 0:
            raise UsageError("the gap and the seed cannot be negative")
        if not all(n is None or 1 <= n <= MOST_SERVERS for n in (self.lanes, self.max_lanes)):
            raise UsageError(f"lanes must be from 1 to {MOST_SERVERS}")
        if not 0 <= self.spare <= MOST_SERVERS:
            raise UsageError(f"spare lanes must be from 0 to {MOST_SERVERS}")
        if not self.hours and (self.max_lanes or self.spare != Demand.spare):
            raise UsageError(
                Option("spare"), " and ", Option("max_lanes"), " need arrivals for each hour"
            )


@dataclass(frozen=True, kw_only=True)
class Capacity(Serializable):
    demand: Demand
    arrivals: str  # where they come from, in words
    peak_per_hour: float
    service: Spread  # for which one person holds a lane
    to_desk: float | None  # the share rejected; None if the log does not show it
    lanes_needed: int  # if the same number is open all the time
    lanes: list[Queue]
    desks_needed: int | None  # behind `lanes_needed` lanes
    desks: list[Queue]
    hours: list[PlannedHour]  # if the arrivals were given by the hour
    notes: list[str]


def plan_capacity(replay: Replay, demand: Demand, clock: SiteClock) -> Capacity:
    random = np.random.default_rng(demand.seed)
    seconds, rejected, notes = _services(replay, demand, random)
    counts, origin = _arrival_counts(replay, demand, clock)
    steady = len(counts) == 1
    peak = float(np.convolve(counts, np.ones(1 if steady else SLOTS_AN_HOUR)).max())
    load = peak * float(seconds.mean()) / HOUR
    if max(load, 1) >= MOST_SERVERS or counts.sum() > MOST_ARRIVALS:
        raise UsageError(f"the limits are {MOST_SERVERS} lanes and {MOST_ARRIVALS:,} arrivals")
    if steady:
        arrivals = _stream(peak, load, random)
    else:
        arrivals = _forecast(counts, random) if demand.hours else _day(counts, random)
    if not np.isfinite(arrivals).any():
        raise UsageError("too few people arrive for a queue to form")
    drawn = random.integers(len(seconds), size=arrivals.shape, dtype=np.int32)
    services, turned_away = seconds[drawn], rejected[drawn] & np.isfinite(arrivals)
    lanes, needed, starts = _table(arrivals, services, load, steady, demand, demand.lanes)
    desks: list[Queue] = []
    desks_needed, shown = None, (timed(replay, *RECOGNITION) & replay.dataset.shows_errors).any()
    if turned_away.any():
        comers = np.sort(np.where(turned_away, starts + services, np.inf), axis=0)
        comers = comers[: turned_away.sum(axis=0).max()]
        if steady:
            comers = _end_to_end(comers, arrivals[-1])
        desk_load = peak * float(rejected.mean()) * demand.desk_time / HOUR
        helped = random.exponential(demand.desk_time, comers.shape)
        desks, desks_needed, _ = _table(comers, helped, desk_load, steady, demand, None)
    elif shown:
        desks_needed = 0
    hours: list[PlannedHour] = []
    if demand.hours:
        planner = LanePlanner(arrivals, services, demand.share, demand.wait)
        most, rates = demand.max_lanes or MOST_SERVERS, demand.rates * demand.growth
        hours = [*planner.plan(demand.hours, rates, most, demand.spare)]
    if load / needed > NEARLY_FULL:
        notes.append(
            "These lanes are nearly full: a few more people would bring much longer waits."
        )
    if demand.arrivals is None:
        notes.append(
            Message(
                "The log shows when people reached a lane. If they had queued, the true peak was "
                "sharper",
                Advice(": give ", Option("arrivals")),
                ".",
            )
        )
    return Capacity(
        demand=demand,
        arrivals=origin + (f", times {demand.growth:g}" if demand.growth != 1 else ""),
        peak_per_hour=peak,
        service=spread(seconds),
        to_desk=float(rejected.mean()) if shown else None,
        lanes_needed=needed,
        lanes=lanes,
        desks_needed=desks_needed,
        desks=desks,
        hours=hours,
        notes=notes,
    )


def _services(
    replay: Replay, demand: Demand, random: np.random.Generator
) -> tuple[Floats, Mask, list[str]]:
    """Each real user's time in the lane, retries included, and whether they were rejected."""
    dataset, notes = replay.dataset, []
    users = timed(replay, *RECOGNITION) & (known(dataset.outcome) | replay.replayed)
    if not users.any():
        raise BiotrialError("the log has no finished verifications or searches by real users")
    if (users & dataset.shows_errors).any() and (blind := users & ~dataset.shows_errors).any():
        users &= dataset.shows_errors
        notes.append(
            f"This leaves out {plural(blind.sum(), 'transaction')} with no rejection rate."
        )
    if (replay.policy.max_attempts or 1) > 1 and dataset.has(Caveat.UNGROUPED)[users].all():
        raise BiotrialError(f"more attempts cannot be replayed: {UNGROUPED}")
    seconds, rejected = replay.seconds.copy(), ~replay.accepted & dataset.shows_errors
    if (unsure := users & replay.open_ended).any():
        each = dataset.seconds[unsure] / dataset.attempts.number[dataset.runs.last[unsure]]
        left = np.broadcast_to(replay.rules.max_attempts - replay.walk.used, len(users))[unsure]
        seconds[unsure] = dataset.seconds[unsure] + each * np.maximum(left, 0)
        notes.append(
            f"The policy leaves {np.count_nonzero(unsure):,} of {np.count_nonzero(users):,} "
            "transactions undetermined. To be safe, they use every attempt and go to the desk."
        )
    if demand.service_time:
        repeats = 200_000 // np.count_nonzero(users) + 1
        rejected = np.tile(np.sort(rejected[users]), repeats)
        seconds = random.exponential(size=len(rejected))
        return seconds * (demand.service_time / seconds.mean()) + demand.gap, rejected, notes
    usable = users & known(seconds)
    if not seconds[usable].any():
        raise BiotrialError(NO_DURATIONS, Advice("; or give ", Option("service_time")))
    if untimed := int(np.count_nonzero(users & ~usable)):
        notes.append(f"This leaves out {plural(untimed, 'transaction')} with no known time.")
    order = np.lexsort((rejected[usable], seconds[usable]))  # so that row order changes nothing
    return seconds[usable][order] + demand.gap, rejected[usable][order], notes


def _arrival_counts(replay: Replay, demand: Demand, clock: SiteClock) -> tuple[Floats, str]:
    """People in each five minutes; or, for a steady stream, one number of people an hour."""
    if demand.arrivals is not None:
        rates = demand.rates * demand.growth
        if not demand.hours:
            return rates, "a steady random stream"
        return np.repeat(rates / SLOTS_AN_HOUR, SLOTS_AN_HOUR), f"{len(rates)} given hours"
    dataset = replay.dataset
    starts = np.sort(dataset.started[dataset.presentations(*RECOGNITION) & known(dataset.started)])
    if not len(starts):
        raise BiotrialError(NO_CLOCK, Advice("; or give ", Option("arrivals")))
    hour = HOUR * MICROSECONDS
    busiest = starts[(starts.searchsorted(starts + hour) - np.arange(len(starts))).argmax()]
    edges = busiest + np.arange(-12 * SLOTS_AN_HOUR, 12 * SLOTS_AN_HOUR + 1) * SLOT * MICROSECONDS
    origin = f"as logged in the day around the busiest hour, {clock.moment(busiest):%Y-%m-%d %H:%M}"
    return np.diff(starts.searchsorted(edges)) * float(demand.growth), origin


def _stream(per_hour: float, load: float, random: np.random.Generator) -> Floats:
    # The fuller the lanes, the longer a queue remembers.
    spare = 1 - load / (math.floor(load) + 1)
    steps = int(np.clip(400 / spare**2, FEWEST_STEPS, MOST_STEPS))
    gaps = random.standard_exponential((steps, STEADY_RUNS if load < 32 else STEADY_RUNS // 4))
    gaps *= HOUR / per_hour
    return np.cumsum(gaps, axis=0, out=gaps)


def _end_to_end(comers: Floats, lengths: Floats) -> Floats:
    """Fewer and longer runs: a desk sees few people, and its queue needs many to settle."""
    lengths = lengths.reshape(-1, DESK_RUNS)
    joined = comers + (np.cumsum(lengths, axis=0) - lengths).ravel()
    joined = np.sort(joined.reshape(-1, DESK_RUNS), axis=0)
    return joined[: np.isfinite(joined).sum(axis=0).max()]


def _forecast(counts: Floats, random: np.random.Generator) -> Floats:
    """People come at random, so that an hour may bring more or fewer than its forecast."""
    total = float(counts.sum())
    runs = int(np.clip(PEOPLE_SIMULATED / total, min(100, 4 * PEOPLE_SIMULATED / total), 500))
    steps = math.ceil(total + 6 * math.sqrt(total) + 6)
    places = np.cumsum(random.standard_exponential((steps, runs)), axis=0)
    expected = np.append(0, np.cumsum(counts))
    return np.interp(places, expected, np.arange(len(expected)) * SLOT, right=np.inf)


def _day(counts: Floats, random: np.random.Generator) -> Floats:
    """Each run has these counts, at random moments within their five minutes."""
    total = float(counts.sum())
    runs = int(np.clip(PEOPLE_SIMULATED / total, 8, 2000))
    # A fraction of a person comes in that share of the runs.
    places = np.arange(math.ceil(total))[:, None] + random.random(runs)
    slots = np.cumsum(counts).searchsorted(places, "right")
    arrivals = np.where(slots < len(counts), (slots + random.random(slots.shape)) * SLOT, np.inf)
    return np.sort(arrivals, axis=0)


def _table(
    arrivals: Floats, services: Floats, load: float, steady: bool, demand: Demand, most: int | None
) -> tuple[list[Queue], int, Floats]:
    """A row for each number of servers, the fewest that suffice, and their service starts."""
    rows: list[Queue] = []
    enough: tuple[int, Floats] | None = None
    for servers in range(1 if most else max(1, math.ceil(load) - SHORT_OF_NEED), MOST_SERVERS + 1):
        if steady and servers <= load:
            rows.append(Queue(servers=servers, utilisation=load / servers))
            continue
        if enough and rows[-1].share_waiting == 0:
            rows.append(replace(rows[-1], servers=servers, utilisation=load / servers))
        else:
            backlog = settled_backlog(services, servers, load) if steady else 0.0
            starts = service_starts(arrivals, services, servers, backlog)
            judged = _settled(arrivals) if steady else worst_hour(arrivals, starts)
            rows.append(
                describe(arrivals, starts, judged, servers, load, demand.share, demand.wait)
            )
        if enough is None and rows[-1].meets_target:
            enough = servers, starts
        if enough and servers >= (most or enough[0] + 1):
            break
    if enough is None:
        raise BiotrialError(f"even {MOST_SERVERS} lanes or desks would not meet this target")
    return rows, *enough


def _settled(arrivals: Floats) -> Mask:
    """Leaves out the first of each run, whose waits depend on how it began."""
    real = np.isfinite(arrivals)
    judged: Mask = real & (np.arange(len(arrivals))[:, None] >= real.sum(axis=0) // 5)
    return judged
