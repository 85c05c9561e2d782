"""Walks every transaction's attempts at once, to find what each attempt limit would decide."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biotrial.analysis.dataset.groups import narrowest
from biotrial.schema.records import CHUNK, Floats, Ints, Mask, chunks, gathered
from biotrial.schema.vocabulary import MICROSECONDS, UNKNOWN

ACCEPTED, REJECTED, UNDETERMINED = 1, 0, UNKNOWN  # verdicts; an attempt's match is coded alike
NEVER = np.iinfo(np.int32).max
NOT_NEEDED = -2  # a modality or an instance that is not among those which must all match

# One value for the whole data set where its transactions agree, which is quicker; else one each.
# A threshold and a direction are one for each attempt where modalities have their own.
Setting = Any


@dataclass(frozen=True)
class AttemptIndex:
    """Where each transaction's attempts lie."""

    owner: Ints  # of each attempt

    @cached_property
    def first(self) -> Ints:
        return self._edges[:-1]

    @cached_property
    def last(self) -> Ints:
        return self._edges[1:] - 1

    @cached_property
    def _edges(self) -> Ints:
        edge = np.ones(len(self.owner) + 1, bool)
        np.not_equal(self.owner[1:], self.owner[:-1], out=edge[1:-1])
        parts = [
            edge[some].nonzero()[0].astype(np.int32) + some.start for some in chunks(len(edge))
        ]
        return np.concatenate(parts)

    def pieces(self) -> Iterator[tuple[slice, slice]]:
        """The transactions and the attempts of parts that are small enough for the cache."""
        firsts = np.unique(self.owner[::CHUNK]).tolist()
        for start, end in zip(firsts, [*firsts[1:], len(self.first)], strict=False):
            yield slice(start, end), slice(*self._edges[[start, end]].tolist())

    def each_attempt(self, setting: Setting) -> Setting:
        spread = not np.ndim(setting) or len(setting) == len(self.owner)
        return setting if spread else self.spread(setting)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """From one value for each transaction, that of each attempt."""
        return gathered(values, self.owner)

    def running(self, values: NDArray[Any]) -> Ints:
        """The sum so far within each transaction, this attempt included."""
        total: Ints = np.cumsum(values, dtype=np.int32 if values.dtype == bool else np.int64)
        if len(self.first) < len(values):
            total -= self.spread(gathered(total - values, self.first))
            return total
        return values.astype(total.dtype)

    def count(self, flags: Mask) -> Ints:
        totals: Ints = gathered(flags.cumsum(dtype=np.int32), self.last)
        totals[1:] -= totals[:-1].copy()
        return totals


@dataclass(frozen=True, kw_only=True)
class ReplayRules:
    """A policy with nothing left unstated."""

    max_attempts: Setting
    threshold: Setting  # NaN: the recorded decisions stand
    distance: Setting
    matches: Setting
    free_fta: Setting
    time_limit: Setting  # infinite: none
    all_attempts: Setting
    pad_blocks: Setting = False
    parts: Setting = 1  # the modalities, or the instances, that each need `matches`
    part: Ints | None = None  # which of them each attempt is; NOT_NEEDED, or UNKNOWN

    @property
    def needed(self) -> Setting:
        """The fewest matches that accept a transaction."""
        return self.matches * self.parts

    @property
    def has_time_limit(self) -> bool:
        return bool(np.isfinite(self.time_limit).any())


@dataclass(frozen=True)
class Walk:
    """For each transaction, in attempts used up: the limits at which it is accepted.

    An attempt that cannot be judged, or whose number is missing from the log, may have matched.
    """

    surely: Ints  # accepted under this limit and any higher; NEVER if the record shows no accept
    possibly: Ints  # rejected under any lower limit
    short: Mask  # the record runs out before enough attempts that could have matched
    late: Mask  # an attempt ended past the time limit
    used: Ints  # by the whole record
    deciding: Ints  # the row of the attempt that settles it under the rules' limit, or its last
    timed_out: Mask  # that attempt ended past the time limit

    def verdicts(self, limit: Setting, gave_up: Mask | bool) -> Ints:
        """`gave_up` marks transactions in which no further attempt would have been made."""
        rejected = (self.possibly > limit) | (self.short & (self.late | gave_up))
        verdict: Ints = (self.surely <= limit) * np.int8(2) + rejected - np.int8(1)
        return verdict


def walk(
    runs: AttemptIndex,
    numbers: Ints,
    match: Ints,
    failed: Mask,
    elapsed: Floats | None,
    rules: ReplayRules,
    accepted_within: Setting = np.inf,
) -> Walk:
    """`match` holds each attempt's verdict, and `elapsed` its end in microseconds, if the rules
    have a time limit.

    A transaction that was `accepted_within` a time limit was in time for it, timed or not.
    """
    if len(match) <= CHUNK:
        return _walk(runs, numbers, match, failed, elapsed, rules, accepted_within)
    found: dict[str, NDArray[Any]] = {}
    count = narrowest(int(numbers.max()) + int(np.max(rules.needed)))
    for own, rows in runs.pieces():
        cut = partial(_cut, own, rows, len(match))
        some = ReplayRules(**{name: cut(setting) for name, setting in vars(rules).items()})
        columns = map(cut, (numbers, match, failed, elapsed, some, accepted_within))
        part = _walk(AttemptIndex(runs.owner[rows] - np.intp(own.start)), *columns)
        for name, column in vars(replace(part, deciding=part.deciding + rows.start)).items():
            if name not in found:
                dtype = count if name in ("possibly", "used") else column.dtype
                found[name] = np.empty(len(runs.first), dtype)
            found[name][own] = column
    return Walk(**found)


def _cut(transactions: slice, attempts: slice, all_attempts: int, setting: Setting) -> Setting:
    if not np.ndim(setting):
        return setting
    return setting[attempts if len(setting) == all_attempts else transactions]


def _walk(
    runs: AttemptIndex,
    used: Ints,
    match: Ints,
    failed: Mask,
    elapsed: Floats | None,
    rules: ReplayRules,
    accepted_within: Setting,
) -> Walk:
    hit, miss, late = match == ACCEPTED, match == REJECTED, np.zeros(len(match), bool)
    if elapsed is not None:
        limit = runs.each_attempt(np.round(rules.time_limit * MICROSECONDS))
        late = runs.running(elapsed > limit) > 0
        timely = (elapsed <= limit) | runs.each_attempt(accepted_within <= rules.time_limit)
        if (hit & ~late & ~timely).any():  # untimed, yet in time if a later attempt was
            timely |= runs.each_attempt(runs.count(timely)) > runs.running(timely)
        hit &= timely & ~late
        miss |= late
    if np.any(rules.free_fta):
        free = failed & runs.each_attempt(rules.free_fta)
        miss &= ~free
        used = used - runs.running(free)
    if rules.part is not None:
        hit, miss = _awaited(runs, hit, miss, ~hit & ~miss & ~failed, rules.part, rules.matches)
    needed = runs.each_attempt(rules.needed)
    hits, misses = runs.running(hit), runs.running(miss)
    surely = np.full(len(runs.first), NEVER, np.int32)
    accepting = np.flatnonzero(hit & (hits == needed))
    surely[runs.owner.take(accepting)] = used.take(accepting)
    wanting = used - misses < needed
    settled = (hits >= needed) | (misses > runs.each_attempt(rules.max_attempts) - needed) | late
    deciding = np.minimum(runs.first + runs.count(~settled), runs.last)
    return Walk(
        surely=surely,
        possibly=rules.needed + runs.count(miss & wanting),
        short=wanting.take(runs.last),
        late=late.take(runs.last),
        used=used.take(runs.last),
        deciding=deciding,
        timed_out=late.take(deciding),
    )


def _awaited(
    runs: AttemptIndex, hit: Mask, miss: Mask, unsure: Mask, part: Ints, matches: Setting
) -> tuple[Mask, Mask]:
    """Hits and misses where all parts must match: a match beyond its part's need is a miss."""
    each, awaited, miss = runs.each_attempt(matches), np.zeros_like(hit), miss.copy()
    miss |= (hit | unsure) & (part == NOT_NEEDED)
    for code in range(part.max(initial=UNKNOWN) + 1):
        own = part == code
        awaited |= own & hit & (runs.running(own & hit) <= each)
        possible = own & (hit | unsure)
        miss |= possible & (runs.running(possible) > each)
    return awaited, miss
