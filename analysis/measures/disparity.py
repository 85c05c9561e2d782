"""Summaries of how far error rates differ between groups."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from biotrial.analysis.figure import Figure

TOO_FEW = "it needs two or more groups in which the rate is measured"


@dataclass(frozen=True, kw_only=True)
class Disparity:
    """Of one error rate, so the worst group is the highest."""

    worst: str | None = None
    best: str | None = None
    worst_over_best: Figure
    worst_over_geometric_mean: Figure


@dataclass(frozen=True, kw_only=True)
class Fairness:
    fdr: Figure  # fairness discrepancy rate: 1 if groups are equal
    ir: Figure  # inequity rate: 1 if groups are equal
    garbe: Figure  # Gini aggregation rate for biometric equitability: 0 if groups are equal


def disparity(groups: Mapping[str, Figure]) -> Disparity:
    rates = _measured(groups)
    if len(rates) < 2:
        absent = Figure.not_measurable(TOO_FEW)
        return Disparity(worst_over_best=absent, worst_over_geometric_mean=absent)
    worst, best = max(rates, key=rates.__getitem__), min(rates, key=rates.__getitem__)
    if rates[best] == 0:
        over_best = over_mean = _no_ratio(best, "errors")
    else:
        caution = _caution(groups, len(rates), groups[worst], groups[best])
        mean = math.exp(math.fsum(map(math.log, rates.values())) / len(rates))
        over_best = Figure(value=rates[worst] / rates[best], caution=caution)
        over_mean = Figure(value=rates[worst] / mean, caution=caution)
    return Disparity(
        worst=worst, best=best, worst_over_best=over_best, worst_over_geometric_mean=over_mean
    )


def fairness(
    fmr: Mapping[str, Figure], fnmr: Mapping[str, Figure], weight: float = 0.5
) -> Fairness:
    """`weight` is that of FMR. A group counts only if both its rates are measured."""
    names = sorted(_measured(fmr).keys() & _measured(fnmr).keys())
    if len(names) < 2:
        absent = Figure.not_measurable("it needs two or more groups with both FMR and FNMR")
        return Fairness(fdr=absent, ir=absent, garbe=absent)
    caution = _left_out(len(fmr.keys() | fnmr.keys()) - len(names))
    gap, ratio, gini = 0.0, 1.0, 0.0
    no_ratio = no_gini = None
    for groups, share, errors in (
        (fmr, weight, "false matches"),
        (fnmr, 1 - weight, "false non-matches"),
    ):
        rates = np.array([groups[name].value for name in names], np.float64)
        gap += share * float(np.ptp(rates))
        if rates.min() > 0:
            ratio *= float(rates.max() / rates.min()) ** share
        else:
            no_ratio = _no_ratio(names[rates.argmin()], errors)
        if rates.max() > 0:
            ranks = np.arange(1 - len(rates), len(rates), 2)
            gini += share * float(np.sort(rates) @ ranks / (rates.sum() * (len(rates) - 1)))
        else:
            no_gini = Figure.not_measurable(f"no group has any {errors}; more trials are needed")
    return Fairness(
        fdr=Figure(value=1 - gap, caution=caution),
        ir=no_ratio or Figure(value=ratio, caution=caution),
        garbe=no_gini or Figure(value=gini, caution=caution),
    )


def _measured(groups: Mapping[str, Figure]) -> dict[str, float]:
    return {name: value for name in sorted(groups) if (value := groups[name].value) is not None}


def _no_ratio(group: str, errors: str) -> Figure:
    return Figure.not_measurable(
        f"{group} has no {errors}, so there is no ratio to it; more trials are needed"
    )


def _left_out(groups: int) -> str | None:
    return f"groups left out because a rate is not measured: {groups}" if groups else None


def _caution(
    groups: Mapping[str, Figure], measured: int, worst: Figure, best: Figure
) -> str | None:
    overlap = worst.low is not None and best.high is not None and worst.low <= best.high
    cautions = [
        _left_out(len(groups) - measured),
        "the intervals of the worst and best groups overlap" if overlap else None,
    ]
    return "; ".join(filter(None, cautions)) or None
