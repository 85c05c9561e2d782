"""Confidence intervals on error rates, allowing for the fact that people differ."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from biotrial.analysis.figure import Figure
from biotrial.schema.errors import UsageError
from biotrial.schema.records import Floats, Ints, Mask


@dataclass(frozen=True, kw_only=True)
class Confidence:
    level: float = 0.95
    sides: Literal[1, 2] = 2  # one-sided: each end is a bound at `level` by itself

    def __post_init__(self) -> None:
        if not 0.5 <= self.level < 1:
            raise UsageError("confidence must be at least 0.5 and under 1, such as 0.95")

    @property
    def tail(self) -> float:
        return (1 - self.level) / self.sides


def clopper_pearson(rate: float, size: float, tail: float) -> tuple[float, float]:
    errors = rate * size
    low = betaincinv(errors, size - errors + 1, tail) if rate > 0 else 0.0
    high = betaincinv(errors + 1, size - errors, 1 - tail) if rate < 1 else 1.0
    return float(low), float(high)


def rate(errors: Mask, people: Ints, others: Ints | None, confidence: Confidence) -> Figure:
    """The share of one or more trials that are errors.

    `people` holds the code of the person behind each trial, or UNKNOWN. For non-mated trials,
    `others` holds the person claimed.
    """
    trials, count = len(errors), int(np.count_nonzero(errors))
    share = count / trials
    roles = [role for role in (people, others) if role is not None and role.max() >= 0]
    if roles:
        size = _effective_size(errors, roles, confidence.tail)
        method = "Clopper-Pearson on the effective sample size, allowing for subjects"
    else:
        size, method = trials, "Clopper-Pearson, assuming independent trials"
    low, high = clopper_pearson(share, size, confidence.tail)
    return Figure(value=share, errors=count, trials=trials, low=low, high=high, method=method)


def _effective_size(errors: Mask, roles: list[Ints], tail: float) -> float:
    trials, share = len(errors), np.count_nonzero(errors) / len(errors)
    width = max(int(role.max()) for role in roles) + 2
    # Bin 0 gathers the trials of unknown people, who are treated as one more person.
    tried = sum(np.bincount(role + 1, minlength=width) for role in roles)
    failed = sum(np.bincount(role[errors] + 1, minlength=width) for role in roles)
    squares: Floats = (np.asarray(failed - share * tried)[np.asarray(tried) > 0]) ** 2
    people, paired = len(squares), len(roles) == 2
    if share in (0, 1) or people == 1:
        if not paired:
            return people
        pairs = (np.minimum(*roles) + 1).astype(np.int64) * width + np.maximum(*roles)
        pairs.sort()
        return 1 + int(np.count_nonzero(np.diff(pairs)))
    variance = squares.sum() / trials**2 * (1 if paired else people / (people - 1))
    size = min(trials, share * (1 - share) / variance) if variance else trials
    spread = ((squares - squares.mean()) ** 2).sum()
    freedom = min(people - 1, 2 * squares.sum() ** 2 / spread) if spread else people - 1
    size *= (ndtri(1 - tail) / stdtrit(freedom, 1 - tail)) ** 2
    return float(size if paired else max(size, people))
