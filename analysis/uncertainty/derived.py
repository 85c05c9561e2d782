"""Figures made from other figures."""

from collections.abc import Callable
from dataclasses import replace
from math import hypot

from biotrial.analysis.figure import Figure


def cautioned(figure: Figure, caution: str) -> Figure:
    return replace(figure, caution="; ".join(filter(None, [caution, figure.caution])))


def combined(formula: Callable[[float, float], float], first: Figure, second: Figure) -> Figure:
    """A figure made of two independent rates, in each of which the formula is monotone.

    Its interval adds the effects of their intervals in quadrature (the MOVER method).
    """
    for part in (first, second):
        if not part.measurable:
            return Figure.not_measurable(part.why)
    if first.value is None or second.value is None:
        corners = [formula(a, b) for a in extremes(first) for b in extremes(second)]
        return Figure(
            at_least=min(corners), at_most=max(corners), reason=first.reason or second.reason
        )
    value = formula(first.value, second.value)
    moves = [
        sorted(formula(end, second.value) - value for end in _interval(first)),
        sorted(formula(first.value, end) - value for end in _interval(second)),
    ]
    return Figure(
        value=value,
        low=max(0.0, value - hypot(moves[0][0], moves[1][0])),
        high=min(1.0, value + hypot(moves[0][1], moves[1][1])),
        method="the intervals of its two rates, combined in quadrature",
        caution=first.caution or second.caution,
    )


def extremes(figure: Figure) -> list[float]:
    """Its value or, with undetermined trials, the least and the most that it could be."""
    return [end for end in (figure.value, figure.at_least, figure.at_most) if end is not None]


def _interval(figure: Figure) -> tuple[float, float]:
    return figure.low or 0.0, 1.0 if figure.high is None else figure.high


def complement(figure: Figure) -> Figure:
    """The share of trials that are not errors. `errors` then counts those."""

    def rest(share: float | None) -> float | None:
        return None if share is None else 1 - share

    if figure.errors is None or figure.trials is None:
        return figure
    count = figure.trials - figure.errors - (figure.undetermined or 0)
    return Figure(
        value=None if figure.value is None else count / figure.trials,
        errors=count,
        undetermined=figure.undetermined,
        trials=figure.trials,
        low=rest(figure.high),
        high=rest(figure.low),
        at_least=rest(figure.at_most),
        at_most=rest(figure.at_least),
        method=figure.method,
        reason=figure.reason,
        caution=figure.caution,
    )
