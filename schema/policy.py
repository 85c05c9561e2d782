"""The decision policy: how attempts add up to an accepted or rejected transaction."""

import json
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

from biotrial.schema.errors import BiotrialError, UsageError, quote

MOST_ATTEMPTS = 10_000  # in one transaction; continuous capture logs a frame an attempt


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A setting left as None is not stated, and comes from the policy underneath."""

    max_attempts: int | None = None
    threshold: float | None = None  # a score equal to it matches
    distance: bool | None = None  # lower scores match
    matches: int | None = None  # K of N; one unless stated
    free_fta: bool | None = None  # a failed acquisition uses up no attempt
    time_limit: float | None = None  # seconds from the start of the transaction
    all_attempts: bool | None = None  # collection goes on after an accept, for exact replay

    def __post_init__(self) -> None:
        for name in ("max_attempts", "matches"):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int) and 1 <= count <= MOST_ATTEMPTS):
                raise UsageError(f"{name} must be a whole number from 1 to {MOST_ATTEMPTS:,}")
        for name in ("threshold", "time_limit"):
            if (number := getattr(self, name)) is not None:
                object.__setattr__(self, name, float(number))  # one text for 1, 1.0 and NumPy's
        if self.matches and self.max_attempts and self.matches > self.max_attempts:
            raise UsageError(
                f"{self.matches} matches cannot come from {self.max_attempts} attempts"
            )
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise UsageError("threshold must be a finite number")
        if self.time_limit is not None and not 0 < self.time_limit < math.inf:
            raise UsageError("time_limit must be a positive number of seconds")

    @cached_property
    def stated(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}

    @property
    def replays(self) -> bool:
        """Whether it states a rule. A score direction alone leaves recorded outcomes standing."""
        return bool(self.stated.keys() - {"distance", "all_attempts"})

    def over(self, base: Self) -> Self:
        """This policy, with whatever it leaves unstated taken from `base`."""
        return replace(base, **self.stated)

    @cached_property
    def text(self) -> str:
        """The form in the `policies` table and the log's `collection_policy` column."""
        return json.dumps(self.stated, sort_keys=True)

    @classmethod
    def from_text(cls, text: str) -> Self:
        try:
            return cls(**json.loads(text))
        except (ValueError, TypeError, UsageError) as error:
            raise BiotrialError(f"{quote(text)} is not a policy: {error}") from None
