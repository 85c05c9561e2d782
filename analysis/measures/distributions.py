"""How mated and non-mated scores are spread, in the device's own units."""

import math
from dataclasses import dataclass

import numpy as np

from biotrial.analysis.dataset.spans import percentiles
from biotrial.analysis.measures.curves import Ranking
from biotrial.schema.records import Floats

FEWEST_BINS, MOST_BINS = 10, 60
SHARES = np.array([0.05, 0.5, 0.95])


@dataclass(frozen=True, kw_only=True)
class Distribution:
    count: int
    mean: float
    sd: float | None  # of the sample; one score has none
    min: float
    p5: float
    median: float
    p95: float
    max: float
    histogram: list[int]  # a bin holds its lower edge, and the last its upper edge too


@dataclass(frozen=True, kw_only=True)
class Distributions:
    mated: Distribution
    non_mated: Distribution
    edges: list[float]  # of both histograms
    d_prime: float | None  # the gap between the means, in pooled standard deviations


def distributions(ranking: Ranking) -> Distributions:
    sides = [ranking.mated, ranking.non_mated]
    if ranking.distance:
        sides = [0.0 - side[::-1] for side in sides]
    with np.errstate(over="ignore", invalid="ignore"):  # some matchers give 1e308 for "no match"
        edges = _edges(sides)
        mated, non_mated = (_describe(side, edges) for side in sides)
    d_prime = None
    if mated.sd is not None and non_mated.sd is not None and (mated.sd or non_mated.sd):
        d_prime = abs(mated.mean - non_mated.mean) / math.hypot(mated.sd, non_mated.sd) * 2**0.5
    return Distributions(mated=mated, non_mated=non_mated, edges=edges.tolist(), d_prime=d_prime)


def _edges(sides: list[Floats]) -> Floats:
    """Bins of a round width, so that whole-number scores fall evenly into them."""
    low, high = min(float(side[0]) for side in sides), max(float(side[-1]) for side in sides)
    bins = min(MOST_BINS, max(FEWEST_BINS, math.isqrt(sum(map(len, sides)))))
    rough = high / bins - low / bins
    if rough < 1e-12 * max(abs(low), abs(high), 1e-100):
        return np.array([low, high])
    digits = -math.floor(math.log10(rough))
    width = next(step for step in (1, 2, 5, 10) if step >= rough * 10.0**digits) / 10.0**digits
    steps = np.arange(math.floor(low / width), math.ceil(high / width) + 1)
    edges: Floats = np.round(steps * width, digits)
    edges[0], edges[-1] = min(edges[0], low), max(edges[-1], high)
    return edges


def _describe(ordered: Floats, edges: Floats) -> Distribution:
    count = len(ordered)
    mean = float(ordered.sum()) / count if ordered[0] < ordered[-1] else ordered.item(0)
    deviations = ordered - mean
    deviations *= deviations
    below = ordered.searchsorted(edges)
    below[-1] = count
    p5, median, p95 = percentiles(ordered, SHARES, 0, count).tolist()
    return Distribution(
        count=count,
        mean=mean,
        sd=math.sqrt(deviations.sum() / (count - 1)) if count > 1 else None,
        min=ordered.item(0),
        p5=p5,
        median=median,
        p95=p95,
        max=ordered.item(-1),
        histogram=(below[1:] - below[:-1]).tolist(),
    )
