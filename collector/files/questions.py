"""What a reader cannot work out: as advice in a message, and as a question for a terminal."""

from collections.abc import Mapping
from dataclasses import dataclass
from string import Formatter

from biotrial.schema.advice import Advice, Option, Part
from biotrial.schema.errors import BiotrialError


@dataclass(frozen=True)
class Question:
    """An answer is the value of a reading option. It is typed freely if there are no `choices`."""

    text: str
    # As it is shown: the option's value, another option and its value, or None for no option.
    choices: Mapping[str, str | tuple[str, str] | None]
    option: str = "map"


class Refused(BiotrialError):
    """A whole file is not read. The answers to `questions` would settle it."""

    def __init__(self, *parts: "Part | Question") -> None:
        super().__init__(*(part for part in parts if not isinstance(part, Question)))
        self.questions = [part for part in parts if isinstance(part, Question)]


def advise(template: str, *parts: Part) -> Advice:
    """`{format}`, `{format:matrix}` and `{map:score=COLUMN}` are options. `{}` is the next part."""
    found: list[Part] = []
    rest = iter(parts)
    for text, name, value, _ in Formatter().parse(template):
        found.append(text)
        if name is not None:
            target, equals, given = (value or "").rpartition("=")
            setting = (target, given) if equals else given or None
            found.append(Option(name, setting) if name else next(rest))
    return Advice(*found)


def mapped(field: str, column: str) -> Option:
    return Option("map", (field, column))


NO_FORMAT = advise(". Leave out {format}.")
