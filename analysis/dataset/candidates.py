"""What each search's candidate list says of its mate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biotrial.analysis.dataset.limits import AttemptIndex, Setting
from biotrial.schema.advice import Advice, Option
from biotrial.schema.errors import BiotrialError
from biotrial.schema.records import Floats, Ints, Mask, Records, blank, is_blank, known
from biotrial.schema.vocabulary import UNKNOWN, Kind, Outcome

ABSENT = 0  # the rank of a mate who is not in the list


@dataclass(frozen=True)
class Lists:
    """Of a whole source's candidate lists."""

    longest: int = 0
    uncut: bool = False  # all hold scores and none is empty, so no threshold shows in them
    gallery: int = 0  # the people whom the log shows enrolled, or lists


def with_empty_lists(records: Records, runs: AttemptIndex) -> Records:
    """Where a device's lists are logged, a search with a blank one returned nobody.

    A row that shows a match, or that may be no search at all, is left as it is.
    """
    transactions, attempts = records.transactions, records.attempts
    listed = known(attempts.returned)
    if listed.all() or not listed.any():
        return records
    listing = np.isin(transactions.device, transactions.device[runs.owner[listed]])
    empty = blank_searches(records, runs) & listing[runs.owner]
    returned = np.where(empty, 0, attempts.returned).astype(attempts.returned.dtype)
    return replace(records, attempts=replace(attempts, returned=returned))


def blank_searches(records: Records, runs: AttemptIndex) -> Mask:
    """The attempts that returned nobody, if their device is one that logs its lists."""
    transactions, attempts = records.transactions, records.attempts
    rejected = (transactions.outcome == Outcome.REJECT.value)[runs.owner]
    empty = (attempts.acquisition == 1) | rejected
    empty[runs.last[transactions.outcome == Outcome.ACCEPT.value]] = False
    empty = np.where(known(attempts.decision), attempts.decision == 0, empty)
    empty &= (transactions.kind == Kind.IDENTIFY.value)[runs.owner] & ~known(attempts.returned)
    found: Mask = empty & ~known(attempts.score) & (attempts.acquisition != 0)
    return found


def describe_lists(records: Records, enrolled: Ints) -> Lists:
    returned, candidates = records.attempts.returned, records.candidates
    if not (records.transactions.kind == Kind.IDENTIFY.value).any():
        return Lists()
    named = np.zeros(len(records.names.subjects) + 1, bool)
    named[enrolled] = named[candidates.subject] = True  # UNKNOWN marks the spare
    return Lists(
        longest=int(returned.max(initial=0)),
        uncut=is_uncut(records),
        gallery=int(np.count_nonzero(named[:-1])),
    )


def identified(records: Records, accepted: Mask) -> Ints:
    """Whom each accepted search put first, in the last of its attempts that returned anyone."""
    candidates, count = records.candidates, len(records.transactions)
    if not len(candidates):
        return blank(np.dtype(np.int32), count)
    found, top = np.full(count, UNKNOWN, np.int32), candidates.rank == 1
    found[records.attempts.transaction[candidates.attempt[top]]] = candidates.subject[top]
    found[~accepted] = UNKNOWN
    return found


def is_uncut(records: Records) -> bool:
    attempts, scores = records.attempts, records.candidates.score
    if is_blank(scores) or not known(scores).any():
        return False
    return not ((attempts.returned == 0) & (attempts.acquisition != 0)).any()


def read_lists(records: Records, distance: Callable[[], Setting]) -> dict[str, Any]:
    """For each attempt: its best and worst candidate scores, and its mate's rank and score.

    `distance` gives the attempts' score direction.
    """
    transactions, attempts, candidates = records.transactions, records.attempts, records.candidates
    nothing = blank(np.dtype(np.float64), len(attempts))
    if is_blank(attempts.returned):
        return dict.fromkeys(("best", "floor", "mate_score"), nothing) | {
            "mate_rank": attempts.returned
        }
    who = np.where(known(transactions.subject), transactions.subject, transactions.claimed)
    mate = who[attempts.transaction]
    rank = np.where(known(mate) & known(attempts.returned), np.int32(ABSENT), np.int32(UNKNOWN))
    best, floor, mate_score = np.full((3, len(attempts)), np.nan)
    if len(candidates):
        runs = AttemptIndex(candidates.attempt)
        starts, lengths = runs.first, runs.last - runs.first + 1
        listing = candidates.attempt[starts]
        sign = np.where(np.broadcast_to(distance(), len(attempts))[listing], -1.0, 1.0)
        scores = candidates.score * np.repeat(sign, lengths) if sign.min() < 0 else candidates.score
        _check_order(scores[starts[sign > 0]], scores[(starts + lengths - 1)[sign > 0]])
        best[listing] = sign * np.fmax.reduceat(scores, starts)
        floor[listing] = sign * np.fmin.reduceat(scores, starts)
        sought = np.where(known(mate[listing]), mate[listing], UNKNOWN - 1)
        hits = np.flatnonzero(candidates.subject == np.repeat(sought, lengths))
        found, score = _mates(scores, starts, lengths, hits)
        rank[listing] = np.where(known(rank[listing]), found, UNKNOWN)
        mate_score[listing] = sign * score
    return {"best": best, "floor": floor, "mate_rank": rank, "mate_score": mate_score}


def _mates(scores: Floats, starts: Ints, lengths: Ints, hits: Ints) -> tuple[Ints, Floats]:
    """The best mate in each list. A tie takes the worse rank; with no scores, the order stands."""
    lists = starts.searchsorted(hits, "right") - 1
    score, rank = np.full(len(starts), np.nan), np.full(len(starts), ABSENT, np.int32)
    np.fmax.at(score, lists, scores[hits])
    first = AttemptIndex(lists).first
    rank[lists[first]] = hits[first] - starts[lists[first]] + 1
    ahead = scores >= np.repeat(score, lengths)
    ahead[hits] = False
    by_score = known(score) & ~np.logical_or.reduceat(np.isnan(scores), starts)
    return np.where(by_score, np.add.reduceat(ahead, starts, dtype=np.int32) + 1, rank), score


def _check_order(first: Floats, last: Floats) -> None:
    """Lists run best first, so their order shows which way the scores run."""
    rising, falling = np.count_nonzero(first < last), np.count_nonzero(first > last)
    if rising > 1 and rising > 9 * falling:
        raise BiotrialError(
            "The candidate lists start with their lowest scores, yet higher scores are taken to "
            "match. If they are distances, ",
            Advice("add ", Option("distance", True), " or "),
            "set distance = true in the plan; if not, list the best candidate first.",
        )
