"""The `console` command: the operator's keyboard console."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from biotrial.cli.options import Trial
from biotrial.cli.terminal import say, warn
from biotrial.schema.advice import Message
from biotrial.schema.errors import BiotrialError, UsageError, plural

if TYPE_CHECKING:
    from biotrial.api.sessions import Outbox


def console(
    trial: Trial,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Work at this device only.")
    ] = None,
    blind: Annotated[bool, typer.Option("--blind", help="Never show running totals.")] = False,
    who: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The operator's name, for the log. The default is your login name.",
        ),
    ] = None,
) -> None:
    """Log a live trial from the keyboard.

    Type or scan a person's pseudonym, and press Space to start an attempt. Press M for a match, N
    for a non-match or F for a failed capture. If the bell sounds, look at the screen.

    Example: biotrial console trial.db --device gate-1
    """
    from biotrial.api.sessions import OperatorSession
    from biotrial.cli.console.app import ConsoleApp

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("the console needs a terminal; scripts can use `biotrial log`")
    with OperatorSession(trial, device=device, who=who) as session:
        app = ConsoleApp(session, blind=blind)
        try:
            app.run()
        finally:
            settle(session.outbox)
        say(
            f"{plural(len(session.finished), 'transaction')} ended at this console. Everything is "
            "saved."
        )
    if app.return_code:
        raise typer.Exit(app.return_code)


def settle(outbox: "Outbox") -> None:
    """Wait for what is not on disk yet. Whatever cannot get there is printed, not dropped."""
    try:
        if not outbox.drained(0.5):
            warn(
                f"Waiting to save {plural(len(outbox.waiting), 'record')}: "
                f"{outbox.trouble or 'another program is writing to the trial'}. "
                "Ctrl+C prints them instead."
            )
        while not outbox.drained(0.2):  # short waits, since Windows interrupts no long one
            pass
    except KeyboardInterrupt:
        pass
    for cause in dict.fromkeys(cause for _, cause in outbox.refused):
        warn(Message("Refused: ", cause))
    unsaved = [*(write for write, _ in outbox.refused), *outbox.waiting.copy()]
    for write in unsaved:
        say(write.text)
    if unsaved:
        raise BiotrialError(
            f"{plural(len(unsaved), 'record')} above could not be saved to the database. Copy "
            "them now: `biotrial log` takes the JSON lines, and the others say what to do by "
            "hand."
        )
