"""The `log` command."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from biotrial.cli.options import Trial
from biotrial.cli.terminal import say, warn
from biotrial.schema.advice import Message
from biotrial.schema.errors import BiotrialError, DatabaseError, UsageError, quote

LONGEST_LINE = 16 * 2**20  # bytes
_NO_RESULT = "give --decision, --score, --acquisition or --outcome, or pipe in JSON Lines"


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="The attempt")


@dataclass(frozen=True)
class Fields:
    transaction: Annotated[
        str | None, _option("TEXT", "The transaction's name. Give retries the same one.")
    ] = None
    attempt: Annotated[
        str | None, _option("N", "The attempt's number. The default is the transaction's next.")
    ] = None
    kind: Annotated[
        str | None, _option("KIND", "The kind of transaction: enrol, verify or identify.")
    ] = None
    subject: Annotated[str | None, _option("ID", "Who really presented.")] = None
    claimed: Annotated[str | None, _option("ID", "Who they claimed to be.")] = None
    mated: Annotated[
        str | None,
        _option(
            "yes|no", "Whether the person was genuine, if --subject and --claimed do not show it."
        ),
    ] = None
    device: Annotated[str | None, _option("NAME", "The system or lane.")] = None
    started: Annotated[str | None, _option("TIME", "When the attempt started.")] = None
    ended: Annotated[str | None, _option("TIME", "When it ended.")] = None
    time: Annotated[str | None, _option("TIME", "When it took place. The default is now.")] = None
    duration: Annotated[str | None, _option("SECONDS", "How long it took.")] = None
    acquisition: Annotated[
        str | None, _option("WORD", "Whether a usable sample was captured: acquired or failed.")
    ] = None
    reason: Annotated[str | None, _option("TEXT", "Why it failed.")] = None
    quality: Annotated[str | None, _option("NUMBER", "The sample's quality.")] = None
    score: Annotated[str | None, _option("NUMBER", "The comparison score.")] = None
    decision: Annotated[
        str | None, _option("WORD", "The matcher's decision: match or non-match.")
    ] = None
    outcome: Annotated[
        str | None,
        _option("WORD", "How the transaction ended: accept, reject, abandoned, timeout or error."),
    ] = None
    candidates: Annotated[
        str | None,
        _option(
            "LIST", "The people whom a search returned, best first, written as id:score|id:score."
        ),
    ] = None
    attack: Annotated[
        str | None, _option("SPECIES", "The kind of presentation attack, such as mask.")
    ] = None
    sample: Annotated[str | None, _option("ID", "The id of the sample that was captured.")] = None
    instance: Annotated[str | None, _option("NAME", "Which finger, eye or hand was presented.")] = (
        None
    )
    modality: Annotated[str | None, _option("NAME", "The modality, such as face or finger.")] = None
    matcher: Annotated[
        str | None, _option("NAME", "The matcher that judged it, if there are several.")
    ] = None
    operator: Annotated[
        str | None, _option("NAME", "Who logged it. The default is your login name.")
    ] = None
    factor: Annotated[
        list[str] | None,
        _option("NAME=VALUE", "Record anything else, as in lighting=dim. You can repeat this."),
    ] = None

    def row(self) -> dict[str, object]:
        row = {name: v for name, v in vars(self).items() if v is not None and name != "factor"}
        for factor in self.factor or ():
            name, equals, level = factor.partition("=")
            if not (name and equals) or name in row:
                raise UsageError(
                    f"--factor {quote(factor)} should be written like --factor visit=2"
                )
            row[name] = level
        return row


def log(
    trial: Trial,
    timezone: Annotated[
        str | None,
        typer.Option(
            metavar="ZONE", help="The time zone of local times. The default is the plan's."
        ),
    ] = None,
    *,
    fields: Fields,
) -> None:
    """Record one attempt from options, or JSON Lines from standard input.

    It prints one line for each attempt once it is on disk. On standard input, options fill in what
    the lines leave out, and a bad line is reported while the others are still stored.

    Example: biotrial log trial.db --subject S1 --claimed S1 --score 0.81 --decision match
    """
    from biotrial.api.live_log import LiveLog

    given = fields.row()
    complete = given.keys() & {"acquisition", "score", "decision", "outcome", "candidates"}
    if not complete and sys.stdin.isatty():
        raise UsageError(_NO_RESULT)
    with LiveLog(trial, timezone) as live:
        if complete:
            say(live.add(given, stamp=True))
            return
        seen = refused = 0
        for number, line in _lines():
            seen += 1
            try:
                say(live.add(given | _parse(line)))
            except DatabaseError:
                raise
            except BiotrialError as error:
                warn(Message(f"Error: standard input, line {number}: ", error.message))
                refused += 1
    if given and not seen:
        raise UsageError(_NO_RESULT)
    if refused:
        raise BiotrialError(f"{refused:,} of {seen:,} lines were not stored")


def _lines() -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: sys.stdin.buffer.readline(LONGEST_LINE), b""), 1):
        if len(line) == LONGEST_LINE:
            raise BiotrialError(f"standard input, line {number}: over {LONGEST_LINE:,} bytes long")
        if line.strip():
            yield number, line


def _parse(line: bytes) -> dict[str, object]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise BiotrialError(f"not JSON: {error}") from None
    if not isinstance(row, dict):
        raise BiotrialError("each line must be a JSON object")
    return row
