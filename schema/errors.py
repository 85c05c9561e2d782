"""The errors that reach users. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Sequence
from dataclasses import dataclass

PROBLEMS_SHOWN = 10
LONGEST_QUOTE = 60


class BiotrialError(Exception):
    """Bad data or a failed check: exit status 1."""


class UsageError(BiotrialError):
    """A request that makes no sense whatever the data: exit status 2."""


class DatabaseError(BiotrialError):
    """The trial database cannot be opened, read or written."""


class Busy(DatabaseError):
    """Another program is writing to the trial."""


class Displaced(DatabaseError):
    """The trial's file was moved, replaced or deleted while it was open."""


def quote(value: object) -> str:
    """A user's value for a message: clipped, with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "…")


def plural(count: int, noun: str) -> str:
    many = "people" if noun == "person" else noun + ("es" if noun.endswith("ch") else "s")
    return f"{count:,} {noun if count == 1 else many}"


@dataclass(frozen=True, slots=True)
class Problem:
    """One thing wrong with one row."""

    message: str
    line: int | None = None
    column: str | None = None
    value: str | None = None
    row: str | None = None  # the whole row, kept in the trial when it is skipped

    def __str__(self) -> str:
        place = [
            f"line {self.line}" if self.line is not None else "",
            f"column {quote(self.column)}" if self.column is not None else "",
            f"value {quote(self.value)}" if self.value is not None else "",
        ]
        where = ", ".join(filter(None, place))
        return f"{where}: {self.message}" if where else self.message


class BadInput(BiotrialError):
    """Rows that cannot be stored. Nothing of their file or request was."""

    def __init__(self, source: str, problems: Sequence[Problem], remedy: str = "") -> None:
        self.source = source
        self.problems = sorted(problems, key=lambda problem: problem.line or 0)
        lines = [
            f"{source}, {problem}" if source else str(problem)
            for problem in self.problems[:PROBLEMS_SHOWN]
        ]
        if len(problems) > 1:
            lines.append(f"{len(problems):,} problems in all.")
        super().__init__("\n".join([*lines, remedy]).strip())
