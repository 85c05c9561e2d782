"""Printing. Results go to standard output, all else to standard error; users' text stays text."""

import json
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from biotrial.schema.advice import Message, on_the_command_line, spelt

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

# Control characters, which could move the cursor or retitle the window. Line feeds stay.
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}


def harmless(text: object) -> str:
    """With its advice, if it is a message."""
    words = spelt(text, on_the_command_line) if isinstance(text, str) else str(text)
    return words.translate(_CONTROLS)


def say(message: str) -> None:
    print(harmless(message), flush=True)


def warn(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


def fail(message: str, status: int = 1) -> NoReturn:
    warn(Message("Error: ", message))
    sys.exit(status)


def print_json(plain: Any) -> None:
    indent = 2 if sys.stdout.isatty() else None
    print(json.dumps(plain, indent=indent, allow_nan=False, check_circular=False))


def console() -> "Console":
    """Strings given to it are never read as markup. Pass users' text through `harmless` too."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def table(*headings: str, left: int = 1) -> "Table":
    """A plain table whose first `left` columns hold text, and the rest numbers."""
    from rich.table import Table

    made = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headings))
    for place, heading in enumerate(headings):
        made.add_column(
            harmless(heading), justify="left" if place < left else "right", overflow="fold"
        )
    return made
