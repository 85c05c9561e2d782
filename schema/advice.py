"""Messages that name a cause, and leave it to each interface to say what its user can do.

The core names an option or a command, and never spells one:

    raise BiotrialError("its times have no zone", Advice(". Add ", Option("timezone", "CET")))

The command line then shows `--timezone CET`, and Python `timezone='CET'`. A report, the dashboard
and a device's answer show the cause alone, which is also what a `Message` is as a string. Putting
one in an f-string keeps only that; pass it as a part to keep its advice.
"""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

# The flags that mean False.
_OPPOSITES = {
    "distance": "similarity",
    "free_fta": "count-fta",
    "header": "no-header",
    "pad_blocks": "pad-advises",
}
_FLAGS = {"clock_resets": "clock_reset", "sheets": "sheet", "factors": "factor", "changes": "set"}
_OF_READING = {"format", "encoding", "date_order", "decimal", "header", "key", "sheets", "map"}
_OF_READING |= {"set", "ignore", "retry_window", "clock_resets", "keys_per_file", "as_new"}
_OF_READING |= {"site_zone", "usual_date_order", "settled"}


@dataclass(frozen=True)
class Option:
    """By its name in Python. A pair as the value is one entry of a mapping."""

    name: str
    value: object = None


@dataclass(frozen=True)
class Command:
    """By its name on the command line, and in Python where that differs."""

    name: str
    arguments: str = ""
    function: str | None = None


class Advice:
    """What to do about it, for someone who can give options and commands."""

    def __init__(self, *parts: "Part") -> None:
        self.parts = parts


Part: TypeAlias = "str | Option | Command | Advice"
Style: TypeAlias = Callable[[Option | Command], str]


class Message(str):
    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        message = super().__new__(cls, "".join(_spelt(parts, _bare, advising=False)))
        message.parts = parts
        return message


def spelt(text: str, style: Style) -> str:
    """Any text, with its advice if it has some."""
    return "".join(_spelt((text,), style, advising=True))


def options_in(text: Part) -> Iterator[Option]:
    if isinstance(text, Option):
        yield text
    elif isinstance(text, Message | Advice):
        yield from (option for part in text.parts for option in options_in(part))


def _spelt(parts: tuple[Part, ...], style: Style, *, advising: bool) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Option | Command):
            yield style(part)
        elif isinstance(part, Message) or (isinstance(part, Advice) and advising):
            yield from _spelt(part.parts, style, advising=advising)
        elif isinstance(part, str):
            yield part


def _bare(part: Option | Command) -> str:
    return part.name.replace("_", " ")


def on_the_command_line(part: Option | Command) -> str:
    if isinstance(part, Command):
        return f"`biotrial {part.name} {part.arguments}".rstrip() + "`"
    if part.value is False and part.name in _OPPOSITES:
        return f"--{_OPPOSITES[part.name]}"
    value = shlex.quote("=".join(part.value)) if isinstance(part.value, tuple) else part.value
    value = " ".join(value) if isinstance(value, list) else value
    flag = "--" + _FLAGS.get(part.name, part.name).replace("_", "-")
    return flag if value is None or value is True else f"{flag} {value}"


def in_python(part: Option | Command) -> str:
    if isinstance(part, Command):
        return f"`api.{part.function or part.name.replace('-', '_')}`"
    value = dict([part.value]) if isinstance(part.value, tuple) else part.value
    if part.name in _OF_READING:
        return (
            f"ReadOptions.{part.name}" if value is None else f"ReadOptions({part.name}={value!r})"
        )
    return part.name if value is None else f"{part.name}={value!r}"
