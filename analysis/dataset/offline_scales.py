"""Guards against offline scores that lie on another scale than the live ones, or run the other way.

Either would give a figure that looks sound: scores from 0 to 1 never reach a threshold of 40.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biotrial.analysis.dataset.direction import ENOUGH_SCORES
from biotrial.analysis.dataset.offline_scores import (
    OfflineScores,
    matcher_policy,
)
from biotrial.analysis.dataset.scales import UNLIKE_SPREAD
from biotrial.schema.errors import quote
from biotrial.schema.records import Floats, known

LOOKED_AT = 200_000  # scores of each pool
BULK = (0.15, 0.85)  # quantiles
VOUCH = "If the scale is right, add some probes' scores against their own references to show it"


def misfit(scores: OfflineScores, matcher: str, asked: float | None = None) -> str | None:
    """Why this matcher's scores cannot be judged, if they cannot.

    A threshold that is `asked` for shows the scale where the log and the plan do not.
    """
    key = matcher, None if scores.dataset.scored else asked
    if key not in scores.misfits:
        scores.misfits[key] = next(_faults(scores, *key), None)
    return scores.misfits[key]


def _faults(scores: OfflineScores, matcher: str, asked: float | None) -> Iterator[str]:
    dataset, references, own = scores.dataset, scores.references, scores.by_matcher[matcher]
    stated, devices = matcher_policy(dataset.plan, matcher), dataset.records.names.devices
    if matcher != scores.main and stated.threshold is None:
        return
    rules = dataset.rules(stated)
    threshold, distance = (
        np.broadcast_to(dataset.runs.each_attempt(setting), len(dataset.attempts))
        for setting in (rules.threshold, rules.distance)
    )
    for pool in np.unique(references.pool[own.probes]).tolist():
        probes = own.probes[references.pool[own.probes] == pool]
        live = dataset.score[probes]
        found = _Scale(
            impostor=own.impostor_scores(probes, LOOKED_AT),
            mated=own.mated_scores(probes),
            live=live[known(live) & scores.is_live(matcher)],
            threshold=threshold[probes[0]],
            sign=-1 if distance[probes[0]] else 1,
        )
        where = f"on {quote(devices[references.pools[pool, 0]])}, " * (len(devices) > 1)
        yield from (where + fault for fault in found.faults(asked))


@dataclass(frozen=True, kw_only=True)
class _Scale:
    impostor: Floats
    mated: Floats  # offline
    live: Floats
    threshold: float  # NaN if none is stated
    sign: int  # -1 for distances

    def faults(self, asked: float | None) -> Iterator[str]:
        impostor, live, threshold = self.impostor, self.live, self.threshold
        if len(impostor) < ENOUGH_SCORES:
            return
        # A constant in place of the mated scores only stands for "not compared".
        mated = self.mated if len(self.mated) and np.ptp(self.mated) else self.mated[:0]
        marked = asked if math.isnan(threshold) and asked is not None else threshold
        said = [f"the offline scores run from {_span(impostor)}"]
        said += [f"the live ones from {_span(live)}"] if len(live) else []
        said += [] if math.isnan(marked) else [f"the threshold is {marked:g}"]
        stated = ", and ".join(said)
        middles = [np.median(each) for each in (live, mated) if len(each) and np.ptp(each)]
        vouched = len(mated) > 0 and self._agree(mated, marked)
        if not vouched and _sizes_differ(impostor, live, marked):
            yield f"{stated}, so they seem to be on different scales. {VOUCH}"
        if any(self.sign * (np.median(impostor) - each) > 0 for each in (*middles, threshold)):
            better = "higher" if self.sign > 0 else "lower"
            yield (
                f"{stated}, so most impostors would match, as {better} scores do. "
                "Give them on the live scale, or correct `distance` in the plan"
            )
        if min(len(mated), len(live)) >= ENOUGH_SCORES and _apart(mated, live):
            yield (
                f"the offline scores of mated pairs run from {_span(mated)}, and the live ones "
                f"from {_span(live)}, so they are not on one scale"
            )

    def _agree(self, mated: Floats, threshold: float) -> bool:
        if not len(self.live):
            return bool(self.sign * (np.median(mated) - threshold) >= 0)
        return bool(self.live.min() <= np.median(mated) <= self.live.max())


def _apart(these: Floats, those: Floats) -> bool:
    """Whether the bulk of one lies wholly beyond the bulk of the other."""
    lows, highs = np.array([np.quantile(each, BULK) for each in (these, those)]).T
    return bool(lows.max() > highs.min())


def _span(scores: Floats) -> str:
    return f"{scores.min():.4g} to {scores.max():.4g}"


def _sizes_differ(impostor: Floats, live: Floats, threshold: float) -> bool:
    """Some matchers give every impostor 0, which says nothing of their scale."""
    size, usual = np.abs(impostor).max(), np.abs(np.append(live, np.nan_to_num(threshold)))
    least = np.median(usual) if math.isnan(threshold) else abs(threshold)
    return bool(0 < size < least / UNLIKE_SPREAD or size > usual.max() * UNLIKE_SPREAD > 0)
