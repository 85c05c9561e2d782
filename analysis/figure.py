"""One figure of a test, with all that is needed to audit it."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Figure:
    """Takes one of three shapes.

    - Measured: `value`, with its counts and interval where it has them.
    - Bounded: no `value`; undetermined trials put it between `at_least` and `at_most`.
    - Not measurable: no `value`, only the `reason`.
    """

    value: float | None = None
    errors: int | None = None
    undetermined: int | None = None
    trials: int | None = None
    low: float | None = None
    high: float | None = None
    method: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    threshold: float | None = None
    reason: str | None = None  # why there is no value, and what to log to get one
    caution: str | None = None  # why a value should be read with care

    @classmethod
    def not_measurable(cls, reason: str) -> Self:
        return cls(reason=reason)

    @property
    def why(self) -> str:
        """The `reason`, with any advice that it has, which `str` would drop."""
        return self.reason or ""

    @property
    def measurable(self) -> bool:
        return self.value is not None or self.at_least is not None
