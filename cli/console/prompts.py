"""Questions that the console asks. They are plain state, so that no key is lost between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

LONGEST_ANSWER = 500


@dataclass
class Prompt:
    """It takes every key until it is answered or escaped."""

    title: str
    detail: str = field(default="", kw_only=True)
    alarming: bool = field(default=False, kw_only=True)
    on_escape: Callable[[], object] = field(default=lambda: None, kw_only=True)
    escape: str = field(default="back", kw_only=True)


@dataclass
class Menu(Prompt):
    """A digit chooses at once, unless the menu is alarming. So do the arrows and Enter."""

    options: Sequence[tuple[str, Callable[[], object]]]
    optional: bool = False  # any other key dismisses it, and then acts as usual
    cursor: int | None = None  # nothing at first, so that a scanner's Enter chooses nothing
    DIGITS: ClassVar = "123456789"


@dataclass
class TextPrompt(Prompt):
    on_answer: Callable[[str], object]
    typed: str = ""


@dataclass
class Picker(Prompt):
    typed: str = ""
    found: Sequence[str] = ()
    cursor: int | None = None


def moved(cursor: int | None, key: str, length: int) -> int | None:
    if not length:
        return None
    if cursor is None:
        return 0 if key == "down" else length - 1
    return (cursor + (1 if key == "down" else -1)) % length


def edited(typed: str, key: str, character: str | None) -> str:
    if key == "backspace":
        return typed[:-1]
    return (typed + (character or ""))[:LONGEST_ANSWER]
