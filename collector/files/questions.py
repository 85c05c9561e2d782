"""What a reader cannot work out, in a form that a terminal can ask."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    """An answer is the value of a reading option. It is typed freely if there are no `choices`."""

    text: str
    choices: Mapping[str, str | None]  # as it is shown: the option's value, or None for no option
    option: str = "map"
