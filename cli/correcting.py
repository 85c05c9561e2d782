"""The commands that correct records, and keep and show the trial's history."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biotrial.cli.options import AsJson, Selecting, Trial
from biotrial.cli.terminal import console, harmless, print_json, say, table, warn
from biotrial.schema.errors import UsageError, quote

if TYPE_CHECKING:
    from biotrial.api import Event, Selection

KEYS_SHOWN = 5
EVENTS_SHOWN = 20  # of those that one command made


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Keys = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[TRANSACTION]...",
        help="The transactions, by the names that they have in the log.",
        show_default=False,
    ),
]
Why = Annotated[str, _option("TEXT", "The reason, for the record.")]
Who = Annotated[
    str | None, _option("NAME", "Your name, for the record. The default is your login name.")
]
Attempt = Annotated[
    int | None, _option("N", "Choose only this attempt, by the number under which it was logged.")
]
Device = Annotated[str | None, _option("NAME", "Choose only the transactions on this device.")]
Zone = Annotated[
    str | None, _option("ZONE", "The time zone of local times. The default is the plan's.")
]
NewOutcome = Annotated[
    str | None, _option("WORD", "The transaction's new outcome, if this changes it.")
]


@dataclass(frozen=True)
class Choosing:
    device: Device = None
    where: Annotated[
        list[str] | None,
        _option("NAME=VALUE", "Choose all the transactions with this value. You can repeat this."),
    ] = None
    since: Annotated[
        str | None,
        _option("TIME", "Choose all the transactions that started at or after this time."),
    ] = None
    until: Annotated[
        str | None, _option("TIME", "Choose all the transactions that started before this time.")
    ] = None
    timezone: Zone = None

    def selection(self, keys: list[str] | None) -> "Selection":
        from biotrial.api.correcting import Selection

        where = Selecting(where=self.where).conditions()
        return Selection(keys or (), self.device, where, self.since, self.until, self.timezone)


def amend(
    trial: Trial,
    why: Why,
    transactions: Keys = None,
    changes: Annotated[
        list[str] | None,
        _option("FIELD=VALUE", "Give a column or factor this value. You can repeat this.", "--set"),
    ] = None,
    factor: Annotated[
        list[str] | None,
        _option("NAME=VALUE", "Add a new factor with this value. You can repeat this."),
    ] = None,
    attempt: Attempt = None,
    who: Who = None,
    as_json: AsJson = False,
    *,
    choosing: Choosing,
) -> None:
    """Correct a record.

    Name the transactions, and give the new value with --set. The original is kept, with who changed
    it, when and why. To empty a field, give no value, as in --set score=.

    Example: biotrial amend trial.db T07 --attempt 1 --set quality=61 --why "typed 16"
    """
    from biotrial import api

    which, new, factors = choosing.selection(transactions), _pairs(changes), _pairs(factor)
    doubts: list[str] = []
    made = api.amend(
        trial,
        which,
        new,
        why=why,
        who=who,
        attempt=attempt,
        factors=factors,
        on_doubt=doubts.append,
    )
    _tell(made, as_json, "")
    for doubt in doubts:
        warn(doubt)


def exclude(
    trial: Trial,
    why: Why,
    transactions: Keys = None,
    attempt: Attempt = None,
    outcome: NewOutcome = None,
    who: Who = None,
    as_json: AsJson = False,
    *,
    choosing: Choosing,
) -> None:
    """Leave records out of every figure.

    They stay in the database, and reports say how many were left out.

    Example: biotrial exclude trial.db T07 T08 --why "the sensor was unplugged"
    """
    from biotrial import api

    which = choosing.selection(transactions)
    doubts: list[str] = []
    made = api.exclude(
        trial, which, why=why, who=who, attempt=attempt, outcome=outcome, on_doubt=doubts.append
    )
    _tell(made, as_json, "Nothing changed: that is excluded already.")
    for doubt in doubts:
        warn(doubt)


def reinstate(
    trial: Trial,
    why: Why,
    transactions: Keys = None,
    attempt: Attempt = None,
    outcome: NewOutcome = None,
    who: Who = None,
    as_json: AsJson = False,
    *,
    choosing: Choosing,
) -> None:
    """Bring excluded records back into the figures.

    Example: biotrial reinstate trial.db T07 --why "the video shows a fair attempt"
    """
    from biotrial import api

    which = choosing.selection(transactions)
    made = api.reinstate(trial, which, why=why, who=who, attempt=attempt, outcome=outcome)
    hint = "" if attempt else " An attempt that was excluded alone needs --attempt."
    _tell(made, as_json, f"Nothing changed: that is not excluded.{hint}")


def diary(
    trial: Trial,
    text: Annotated[
        str | None, typer.Argument(help="What happened. Without it, the diary is shown.")
    ] = None,
    at: Annotated[str | None, _option("TIME", "When it happened. The default is now.")] = None,
    device: Annotated[str | None, _option("NAME", "The device that it concerns.")] = None,
    transaction: Annotated[str | None, _option("TEXT", "The transaction that it concerns.")] = None,
    who: Who = None,
    timezone: Zone = None,
    as_json: AsJson = False,
) -> None:
    """Note an event, such as a cleaned sensor, or show the diary.

    Example: biotrial diary trial.db "Sensor cleaned" --device gate-1
    """
    from biotrial import api

    if text is not None:
        api.note(
            trial, text, who=who, at=at, device=device, transaction=transaction, timezone=timezone
        )
        say("Noted.")
        return
    found = api.history(trial, transaction=transaction, device=device)
    _show([event for event in found if event.what == "diary"], as_json, "The diary is empty.")


def history(
    trial: Trial,
    transaction: Annotated[
        str | None, typer.Argument(help="Show only the history of this transaction.")
    ] = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Show corrections, diary entries, plan revisions, imports and erasures, oldest first.

    Example: biotrial history trial.db T07
    """
    from biotrial import api

    _show(api.history(trial, transaction=transaction, device=device), as_json, "No history.")


def _pairs(options: list[str] | None) -> dict[str, object]:
    pairs: dict[str, object] = {}
    for option in options or ():
        name, equals, value = option.partition("=")
        if not (name and equals) or name in pairs:
            raise UsageError(
                f"{quote(option)} should be like decision=match, with each field given once"
            )
        pairs[name] = value
    return pairs


def _tell(made: Sequence["Event"], as_json: bool, nothing: str) -> None:
    if as_json or not made:
        _show(made, as_json, nothing)
        return
    done = {"amend": "Amended", "exclude": "Excluded", "reinstate": "Reinstated"}
    for event in made[:EVENTS_SHOWN]:
        say(f"{done[event.what]} {_about(event)}" + "".join(f"\n  {x}" for x in _changes(event)))
    if len(made) > EVENTS_SHOWN:
        say(f"And {len(made) - EVENTS_SHOWN:,} more; `biotrial history` lists them.")


def _show(events: Sequence["Event"], as_json: bool, nothing: str) -> None:
    if as_json:
        print_json([{name: _plain(v) for name, v in asdict(event).items()} for event in events])
    elif not events:
        say(nothing)
    else:
        shown = table(f"When ({events[0].when.tzinfo})", "What", "Who", "Detail", left=4)
        shown.columns[0].no_wrap = shown.columns[1].no_wrap = True
        for event in events:
            detail = [
                _about(event),
                *_changes(event),
                event.text,
                event.why and f"Why: {event.why}",
            ]
            cells = (event.what, event.who or "", "\n".join(filter(None, detail)))
            shown.add_row(f"{event.when:%Y-%m-%d %H:%M}", *map(harmless, cells))
        console().print(shown)


def _plain(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime) else value


def _about(event: "Event") -> str:
    keys = event.transactions
    named = ", ".join(keys[:KEYS_SHOWN])
    if len(keys) > KEYS_SHOWN:
        named = f"{len(keys):,} transactions ({named}, …)"
    parts = (
        event.attempt and f"attempt {event.attempt} of",
        named,
        event.device and f"on {event.device}",
    )
    return " ".join(part for part in parts if part)


def _changes(event: "Event") -> list[str]:
    return [f"{c.field}: {c.before or '(empty)'} → {c.after or '(empty)'}" for c in event.changes]
