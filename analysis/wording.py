"""Figures in words, the same in the terminal, the dashboard and reports."""

from math import floor, log10

from biotrial.analysis.figure import Figure
from biotrial.analysis.intervals import Confidence
from biotrial.analysis.results import PolicyInForce

NOT_MEASURABLE = "not measurable"


def percent(share: float) -> str:
    """Enough digits that a rate which is not 0% or 100% never looks it."""
    if share in (0, 1):
        return f"{share:.0%}"
    nearest = min(abs(share), abs(1 - share)) * 100
    places = 1 if abs(share) >= 0.1 and nearest >= 0.1 else max(2, 1 - floor(log10(nearest)))
    return f"{share:.{min(places, 10)}%}"


def rate_text(figure: Figure) -> str:
    if figure.value is not None:
        return percent(figure.value)
    if figure.at_least is None or figure.at_most is None:
        return NOT_MEASURABLE
    return f"{percent(figure.at_least)} to {percent(figure.at_most)}"


def counts_text(figure: Figure) -> str:
    return "" if figure.trials is None else f"{figure.errors:,}/{figure.trials:,}"


def interval_text(figure: Figure) -> str:
    if figure.undetermined:
        return f"{figure.undetermined:,} undetermined"
    if figure.low is None or figure.high is None:
        return ""
    return f"{percent(figure.low).removesuffix('%')}–{percent(figure.high)}"


def seconds_text(seconds: float | None) -> str:
    if seconds is None:
        return NOT_MEASURABLE
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds:.2g} s"


def per_hour_text(figure: Figure) -> str:
    if figure.value is None:
        return NOT_MEASURABLE
    return f"{figure.value:,.0f}" if figure.value >= 10 else f"{figure.value:.2g}"


def confidence_text(confidence: Confidence) -> str:
    return (
        f"{confidence.level * 100:g}% {'interval' if confidence.sides == 2 else 'one-sided bounds'}"
    )


def policy_text(policy: PolicyInForce) -> str:
    limit, needed = policy.max_attempts, policy.matches
    parts = []
    if limit is not None:
        attempts = f"{limit} attempt{'s' * (limit > 1)}"
        parts.append(f"{needed} matches in {attempts}" if needed and needed > 1 else attempts)
    if policy.threshold is not None:
        parts.append(f"threshold {policy.threshold:.10g}")
    if policy.distance:
        parts.append("lower scores match")
    if policy.free_fta:
        parts.append("failed acquisitions free")
    if policy.time_limit is not None:
        parts.append(f"{policy.time_limit:g} s allowed")
    names = {"max_attempts": "attempt limit", "distance": "score direction", "matches": "K of N"}
    parts += [f"{names.get(name, name.replace('_', ' '))} varies" for name in policy.varies]
    return f"{'Replayed' if policy.replayed else 'As recorded'}: {', '.join(parts)}"
