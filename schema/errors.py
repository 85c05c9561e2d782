"""The errors that reach users. Each names its cause and, where there is one, the remedy."""

from collections.abc import Sequence
from dataclasses import dataclass

from biotrial.schema.advice import Advice, Message, Part, in_python, spelt

PROBLEMS_SHOWN = 10
LONGEST_QUOTE = 60


class BiotrialError(Exception):
    """Bad data or a failed check: exit status 1. Its parts are those of a `Message`."""

    def __init__(self, *parts: Part) -> None:
        self.message = Message(*parts)
        super().__init__(spelt(self.message, in_python))


class UsageError(BiotrialError):
    """A request that makes no sense whatever the data: exit status 2."""


class NothingSelected(BiotrialError):
    """No record meets the conditions."""


class PersonErased(BiotrialError):
    """A live record names someone who has been erased."""


class DatabaseError(BiotrialError):
    """The trial database cannot be opened, read or written."""


class Busy(DatabaseError):
    """Another program is writing to the trial."""


class HubUnreachable(DatabaseError):
    """The hub's server does not answer, refuses the login or has dropped the connection."""


class Displaced(DatabaseError):
    """The trial's file was moved, replaced or deleted while it was open."""


class BiotrialWarning(UserWarning):
    """The work is done, but its user has something to see to. Its parts are a `Message`'s."""

    def __init__(self, *parts: Part) -> None:
        self.message = Message(*parts)
        super().__init__(spelt(self.message, in_python))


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
        return f"{self.located}"

    @property
    def located(self) -> Message:
        place = [
            f"line {self.line}" if self.line is not None else "",
            f"column {quote(self.column)}" if self.column is not None else "",
            f"value {quote(self.value)}" if self.value is not None else "",
        ]
        where = ", ".join(filter(None, place))
        return Message(where and f"{where}: ", self.message)


class BadInput(BiotrialError):
    """Rows that cannot be stored. Nothing of their file or request was."""

    def __init__(self, source: str, problems: Sequence[Problem], *remedy: Part) -> None:
        self.source = source
        self.problems = sorted(problems, key=lambda problem: problem.line or 0)
        lines: list[Part] = [
            Message(source and f"{source}, ", problem.located)
            for problem in self.problems[:PROBLEMS_SHOWN]
        ]
        if len(problems) > 1:
            lines.append(f"{len(problems):,} problems in all.")
        parts = [part for line in lines for part in ("\n", line)][1:]
        super().__init__(*parts, Advice("\n", *remedy) if any(remedy) else "")
