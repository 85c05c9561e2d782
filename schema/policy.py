"""The decision policy: how attempts add up to an accepted or rejected transaction."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.text import folded
from biotrial.schema.vocabulary import INSTANCE, MODALITY

MOST_ATTEMPTS = 10_000  # in one transaction; continuous capture logs a frame an attempt
MOST_PARTS = 32  # modalities, or instances of one


@dataclass(frozen=True, kw_only=True)
class Modality:
    """How one modality's scores are judged. What it leaves unstated is the policy's."""

    threshold: float | None = None
    distance: bool | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            object.__setattr__(self, "threshold", float(self.threshold))
            if not math.isfinite(self.threshold):
                raise UsageError("threshold must be a finite number")

    @property
    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A setting left as None is not stated, and comes from the policy underneath."""

    max_attempts: int | None = None
    threshold: float | None = None  # a score equal to it matches
    distance: bool | None = None  # lower scores match
    matches: int | None = None  # K of N; one unless stated
    free_fta: bool | None = None  # a failed acquisition uses up no attempt
    time_limit: float | None = None  # seconds from the start of the transaction
    pad_blocks: bool | None = None  # an attempt that is classed as an attack does not match
    all_attempts: bool | None = None  # collection goes on after an accept, for exact replay
    # With "all", each modality needs its `matches`, or with one modality each instance does.
    must_match: Literal["any", "all"] | None = None
    modalities: Mapping[str, Modality] | None = field(default=None, hash=False)
    instances: tuple[str, ...] | None = None  # those that must all match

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
        if self.must_match not in (None, "any", "all"):
            raise UsageError(f"must_match must be any or all, not {quote(self.must_match)}")
        modalities = {
            name: own if isinstance(own, Modality) else Modality(**own)
            for name, own in dict(self.modalities or {}).items()
        }
        object.__setattr__(self, "modalities", modalities or None)
        object.__setattr__(self, "instances", tuple(self.instances or ()) or None)
        for names in (modalities, self.instances or ()):
            if not len(names) == len(set(map(folded, names))) <= MOST_PARTS:
                raise UsageError(f"list up to {MOST_PARTS} modalities or instances, each once")
        if self.max_attempts and self.needed > self.max_attempts:
            raise UsageError(
                f"{', '.join(self.parts[1])} cannot all match in {self.max_attempts} attempts"
            )

    @cached_property
    def parts(self) -> tuple[str, tuple[str, ...]]:
        """The factor whose levels must all match, and those levels; none if any match will do."""
        choices = {MODALITY: tuple(self.modalities or ()), INSTANCE: self.instances or ()}
        several = (pair for pair in choices.items() if len(pair[1]) > 1)
        return next(several, (MODALITY, ())) if self.must_match == "all" else (MODALITY, ())

    @property
    def needed(self) -> int:
        """The fewest matches that accept a transaction."""
        return (self.matches or 1) * max(len(self.parts[1]), 1)

    def scale(self, modality: str | None) -> Modality:
        """The threshold and the direction for an attempt. One that names none has the only one."""
        listed = self.modalities or {}
        wanted = folded(modality or (next(iter(listed)) if len(listed) == 1 else ""))
        own = next((own for name, own in listed.items() if folded(name) == wanted), Modality())
        return replace(Modality(threshold=self.threshold, distance=self.distance), **own.stated)

    @cached_property
    def stated(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}

    @property
    def replays(self) -> bool:
        """Whether it states a rule. A score direction alone leaves recorded outcomes standing."""
        rules = self.stated.keys() - {"distance", "all_attempts", "modalities", "instances"}
        return bool(rules) or self.has_threshold

    @property
    def has_threshold(self) -> bool:
        own = (scale.threshold for scale in (self.modalities or {}).values())
        return any(threshold is not None for threshold in (self.threshold, *own))

    def over(self, base: Self) -> Self:
        """This policy, with whatever it leaves unstated taken from `base`."""
        modalities = dict(base.modalities or {})
        if overriding := Modality(threshold=self.threshold, distance=self.distance).stated:
            modalities = {name: replace(own, **overriding) for name, own in modalities.items()}
        for name, own in (self.modalities or {}).items():
            name = next((other for other in modalities if folded(other) == folded(name)), name)
            modalities[name] = replace(modalities.get(name, own), **own.stated)
        settings: dict[str, Any] = self.stated | {"modalities": modalities}
        return replace(base, **settings)

    @cached_property
    def text(self) -> str:
        """The form in the `policies` table and the log's `collection_policy` column."""
        return json.dumps(self.stated, sort_keys=True, default=lambda modality: modality.stated)

    @classmethod
    def from_text(cls, text: str) -> Self:
        try:
            return cls(**json.loads(text))
        except (ValueError, TypeError, AttributeError, UsageError) as error:
            raise BiotrialError(f"{quote(text)} is not a policy: {error}") from None
