"""Figures in words, the same in the terminal, the dashboard and reports."""

import re

from biotrial.analysis.dataset.levels import crossed_names
from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.table import Identification
from biotrial.analysis.percentages import percent
from biotrial.analysis.replay.in_force import PolicyInForce
from biotrial.analysis.requirements import NOT_SHOWN
from biotrial.analysis.results import Counts
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.errors import plural

NOT_MEASURABLE = "not measurable"
# The clauses of a reason that tell a tester what to do.
_ADVICE = re.compile(r"; (?:log|export|state|test|give|to judge|if people gave up,) [^;]*")
_RULE_NAMES = {
    "pad_blocks": "blocking by the attack detector",
    "max_attempts": "attempt limit",
    "distance": "score direction",
    "matches": "number of matches needed",
    "must_match": "rule on what must match",
    "free_fta": "counting of failed captures",
}


def verdict_text(verdict: str) -> str:
    """People take "not shown" for "hidden". Programs still get that value."""
    return "inconclusive" if verdict == NOT_SHOWN else verdict


def reason_text(reason: str) -> str:
    """For a client, who cannot change what was logged and does not know the standards' words."""
    cause = re.sub(r"\bnon-mated\b", "impostor", _ADVICE.sub("", reason))
    cause = re.sub(r"\bmated\b", "genuine", cause).replace(" a impostor", " an impostor")
    return cause.replace("or subjects", "or people")


def factor_text(name: str) -> str:
    """Such as "age band and sex" for "age_band,sex"."""
    return " and ".join(crossed_names(name)).replace("_", " ")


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
    # Rounded outwards, where more digits would say nothing.
    low = 0 if figure.low < (figure.value or 0) / 1000 else figure.low
    high = 1 if 1 - figure.high < (1 - (figure.value or 0)) / 1000 else figure.high
    return f"{percent(low).removesuffix('%')}–{percent(high)}"


def seconds_text(seconds: float | None) -> str:
    if seconds is None:
        return NOT_MEASURABLE
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds:.2g} s"


def per_hour_text(figure: Figure) -> str:
    if figure.value is None:
        return NOT_MEASURABLE
    return f"{figure.value:,.0f}" if figure.value >= 10 else f"{figure.value:.2g}"


def people_text(counts: Counts, noun: str) -> str:
    """Empty if the log names nobody."""
    return f"{'at least ' * bool(counts.unnamed)}{plural(counts.subjects, noun)}" * bool(
        counts.subjects
    )


def confidence_text(confidence: Confidence) -> str:
    return (
        f"{confidence.level * 100:g}% {'interval' if confidence.sides == 2 else 'one-sided bounds'}"
    )


def policy_text(policy: PolicyInForce) -> str:
    """For one line of a terminal."""
    limit, needed = policy.max_attempts, policy.matches
    parts = []
    if limit is not None:
        attempts = plural(limit, "attempt")
        parts.append(f"{needed} matches in {attempts}" if needed and needed > 1 else attempts)
    if policy.threshold is not None:
        parts.append(f"threshold {policy.threshold:.10g}")
    if policy.distance:
        parts.append("lower scores match")
    parts += [
        f"{name} {'at most' if own.distance else 'threshold'} {own.threshold:.10g}"
        for name, own in policy.modalities.items()
    ]
    if policy.must_match:
        parts.append("all must match" if policy.must_match == "all" else "any one may match")
    if policy.free_fta:
        parts.append("failed acquisitions free")
    if policy.pad_blocks:
        parts.append("the attack detector blocks")
    if policy.time_limit is not None:
        parts.append(f"{policy.time_limit:g} s allowed")
    parts += [f"{rule_name(name)} varies" for name in policy.varies]
    return f"{'Replayed' if policy.replayed else 'As recorded'}: {', '.join(parts)}"


def rule_name(rule: str) -> str:
    return _RULE_NAMES.get(rule, rule.replace("_", " "))


def search_text(found: Identification) -> str:
    """What every identification figure must be read with."""
    size = "of unknown size" if found.gallery_size is None else f"of {found.gallery_size:,}"
    if found.gallery_basis.startswith("at least"):
        size += " or more"
    threshold = "not stated" if found.threshold is None else f"{found.threshold:.10g}"
    return f"Searches: gallery {size}, rank {found.rank}, threshold {threshold}"
