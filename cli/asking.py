"""On a terminal, a reader's refusal turns into questions, whose answers can be saved."""

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from biotrial.cli.reading import Reading
from biotrial.cli.terminal import harmless, warn
from biotrial.schema.advice import Option, on_the_command_line
from biotrial.schema.errors import BiotrialError, UsageError

if TYPE_CHECKING:
    from biotrial.api.reading import Question

T = TypeVar("T")
Answer = tuple[str, str]  # an option of `Reading`, and its value


def asking(
    files: Sequence[Path], reading: Reading, read: Callable[[Reading], T], *, saves: bool = True
) -> tuple[T, Reading]:
    """What `read` gives, and the options with which it did. `saves` offers to keep the answers."""
    from biotrial.api.reading import Refused

    # A pipe cannot be read a second time.
    files = [*files, *([reading.key] if reading.key else [])]
    can_ask = sys.stdin.isatty() and sys.stderr.isatty() and all(map(Path.is_file, files))
    answers: list[Answer] = []
    while True:
        try:
            result = read(reading)
            break
        except Refused as refusal:
            if not (can_ask and refusal.questions):
                raise
            if not answers:
                warn(refusal.message)
                if not _agrees("Answer questions about it now?"):
                    raise BiotrialError("nothing was read") from None
            new = [answer for answer in _answers(refusal.questions) if answer not in answers]
            if not new:
                raise
            answers += new
            reading = _with(reading, new)
    if answers:
        warn(f"\nThese options say the same: {' '.join(map(_spelt, answers))}")
        if saves:
            _offer_to_save(reading)
    return result, reading


def _spelt(answer: Answer) -> str:
    name, value = answer
    return on_the_command_line(
        Option(name, value == "yes" if name == "header" else shlex.quote(value))
    )


def _with(reading: Reading, answers: Sequence[Answer]) -> Reading:
    for name, value in answers:
        setting: Any = value == "yes" if name == "header" else value
        if name in ("map", "set"):
            others = [p for p in getattr(reading, name) or () if _target(p) != _target(value)]
            setting = [*others, value]
        reading = replace(reading, **{name: setting})
    return reading


def _target(pair: str) -> str:
    return pair.rpartition("=")[0]


def _answers(questions: Sequence["Question"]) -> list[Answer]:
    answers: list[Answer] = []
    for question in questions:
        warn(f"\n{question.text}")
        # A field has one column, so one that is taken is not offered again.
        taken = {_target(value) for name, value in answers if name == "map"}
        choices = {
            shown: (question.option, value) if isinstance(value, str) else value
            for shown, value in question.choices.items()
            if not (isinstance(value, str) and _target(value) in taken)
        }
        if answer := _chosen(choices) if choices else _typed(question.option):
            answers.append(answer)
    return answers


def _chosen(choices: dict[str, Answer | None]) -> Answer | None:
    """There is no default: Enter must not give a wrong figure."""
    by_reply = {shown.casefold(): value for shown, value in choices.items()}
    for number, (shown, value) in enumerate(choices.items(), 1):
        warn(f"  {number}. {shown}")
        by_reply[str(number)] = value
    while (reply := _reply(f"Choose from 1 to {len(choices)}:").casefold()) not in by_reply:
        pass
    return by_reply[reply]


def _typed(option: str) -> Answer:
    while True:
        try:
            if reply := _reply(f"--{option}"):
                _with(Reading(), [(option, reply)]).options()
                return option, reply
        except UsageError as error:
            warn(error.message)


def _offer_to_save(reading: Reading) -> None:
    from biotrial.api.reading import check_mapping_path, save_mapping

    while name := _reply("To save them, name a .toml file; or press Enter:", at_end=""):
        path = Path(name).expanduser()
        try:
            check_mapping_path(path)
            if not path.exists() or _agrees(f"Replace {path}?"):
                save_mapping(reading.options(), path)
                warn(f"Next time, add --mapping {shlex.quote(str(path))}\n")
                return
        except (BiotrialError, OSError) as error:
            warn(getattr(error, "message", str(error)))


def _agrees(question: str) -> bool:
    return _reply(f"{question} [Y/n]", at_end="n").casefold() in ("", "y", "yes")


def _reply(prompt: str, at_end: str | None = None) -> str:
    """`at_end` is what the end of input, Ctrl+D, stands for."""
    print(harmless(prompt), end=" ", file=sys.stderr, flush=True)
    if line := sys.stdin.readline():
        return line.strip()
    warn("")
    if at_end is None:
        raise BiotrialError("a question was left unanswered, and nothing was read")
    return at_end
