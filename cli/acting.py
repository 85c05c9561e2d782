"""The commands by which people answer alerts, and say what was done to devices."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from biotrial import api
from biotrial.cli.correcting import Who, Why
from biotrial.cli.options import AsJson, Trial
from biotrial.cli.terminal import print_json, say
from biotrial.schema.errors import UsageError

Device = Annotated[str | None, typer.Option(metavar="NAME", help="Apply it to this device.")]
Site = Annotated[
    str | None, typer.Option(metavar="NAME", help="Apply it to every device of this site.")
]
Everything = Annotated[
    bool, typer.Option("--all", help="Apply it to every device in the database.")
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="When it takes effect, in the site's time zone. The default is now."
    ),
]
Until = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="When it ends, as a time or as a length such as 2h. By default it lasts until you "
        "run `reopen`.",
    ),
]
Named = Annotated[str, typer.Argument(metavar="DEVICE", help="The device's name.")]
Target = Annotated[
    str, typer.Argument(help="The id of an alert or an incident, or the name of a device.")
]
Note = Annotated[
    str, typer.Option("--why", "--note", metavar="TEXT", help="A note for the record.")
]
ALERTS_SHOWN = 5
_DONE = {
    "maintenance": "Maintenance of",
    "close": "Closed",
    "reopen": "Reopened",
    "retire": "Retired",
    "replace": "Replaced",
    "acknowledge": "Acknowledged",
    "snooze": "Snoozed",
    "accept": "Accepted the new level of",
}


def _tell(made: Sequence["api.Act"], as_json: bool) -> None:
    if as_json:
        from biotrial.api.views import to_plain

        print_json({"acts": to_plain(made)})
    else:
        say("\n".join(f"{_DONE[act.action]} {act.target}: {act.terms}." for act in made))


def _tell_what_stands(trial: Path, closure: "api.Act") -> None:
    from biotrial.api.views import site_wording

    standing = api.monitor(trial, api.When(period="1s"), brief=True).alerts
    ours = [alert for alert in standing if closure.covers(alert.device, alert.site)]
    for alert in ours[:ALERTS_SHOWN]:
        why = "Only the closed time is excused."
        if alert.measure == "silence" and alert.since < closure.since:
            why += f' To excuse the silence from its start, give --since "{alert.since:%F %R}".'
        elif alert.measure not in ("silence", "unreachable") and closure.action == "close":
            why = "A closure excuses only silence."
        say(f"An alert still stands at {site_wording.alert_text(alert)} {why}")
    if ours[ALERTS_SHOWN:]:
        say(f"And {len(ours) - ALERTS_SHOWN:,} more; `biotrial monitor` shows them.")


def _one_of(*given: object, names: str = "--device, --site and --all") -> None:
    if sum(each not in (None, False) for each in given) != 1:
        raise UsageError(f"give one of {names}")


def _closing(help: str, *, maintenance: bool) -> Callable[..., None]:
    def command(
        trial: Trial,
        why: Why,
        device: Device = None,
        site: Site = None,
        everything: Everything = False,
        since: Since = None,
        until: Until = None,
        who: Who = None,
        as_json: AsJson = False,
    ) -> None:
        _one_of(device, site, everything)
        act = api.take_out_of_service(
            trial,
            why=why,
            device=device,
            site=site,
            since=since,
            until=until,
            who=who,
            maintenance=maintenance,
        )
        _tell([act], as_json)
        if not as_json and act.since <= act.recorded:
            _tell_what_stands(trial, act)

    command.__doc__ = help
    return command


maintenance = _closing(
    """Mark a time of maintenance, in which neither silence nor failures raise alerts.

    Example: biotrial maintenance site.db --device gate-2 --until 2h --why "New firmware"
    """,
    maintenance=True,
)
close = _closing(
    """Mark a device or a site as closed, so that its silence raises no alert.

    If people use it anyway, their transactions are still checked for problems.

    Example: biotrial close site.db --device gate-4 --why "Low season"
    """,
    maintenance=False,
)


def reopen(
    trial: Trial,
    why: Why,
    closure: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="The id of one closure or maintenance window."),
    ] = None,
    device: Device = None,
    site: Site = None,
    everything: Everything = False,
    at: Since = None,
    who: Who = None,
    as_json: AsJson = False,
) -> None:
    """End a closure or maintenance early, or call one off by its id.

    Example: biotrial reopen site.db --device gate-4 --why "Queues"
    """
    _one_of(closure, device, site, everything, names="an id, --device, --site and --all")
    _tell(api.reopen(trial, closure, why=why, device=device, site=site, at=at, who=who), as_json)


def retire(
    trial: Trial,
    device: Named,
    why: Why,
    at: Since = None,
    who: Who = None,
    as_json: AsJson = False,
) -> None:
    """Stop watching a device that has been removed.

    Its records are kept.

    Example: biotrial retire site.db gate-4 --why "Lane removed"
    """
    _tell([api.retire_device(trial, device, why=why, at=at, who=who)], as_json)


def replace(
    trial: Trial,
    device: Named,
    why: Why,
    at: Since = None,
    who: Who = None,
    as_json: AsJson = False,
) -> None:
    """Say that a new unit has taken over a device's name.

    What is normal for the device is then learnt afresh.

    Example: biotrial replace site.db gate-2 --why "New sensor"
    """
    _tell([api.replace_device(trial, device, why=why, at=at, who=who)], as_json)


def acknowledge(
    trial: Trial, target: Target, why: Note, who: Who = None, as_json: AsJson = False
) -> None:
    """Say that someone is dealing with an alert.

    The alert stays on show, but no longer gives `monitor` exit status 3.

    Example: biotrial acknowledge site.db gate-2 --note "Engineer booked"
    """
    _tell(api.acknowledge(trial, target, why=why, who=who), as_json)


def snooze(
    trial: Trial,
    target: Target,
    until: Annotated[
        str,
        typer.Option(
            "--until",
            "--for",
            metavar="TIME",
            help="When the snooze ends, as a time or as a length such as 8h.",
        ),
    ],
    why: Note,
    who: Who = None,
    as_json: AsJson = False,
) -> None:
    """Set an alert aside for a while.

    If the problem is still there when the snooze ends, you are told again.

    Example: biotrial snooze site.db gate-2 --for 8h --why "Cleaners come tonight"
    """
    _tell(api.snooze(trial, target, until=until, why=why, who=who), as_json)


def accept(
    trial: Trial, target: Target, why: Note, who: Who = None, as_json: AsJson = False
) -> None:
    """End an alert by accepting the device's new level as normal.

    Example: biotrial accept site.db gate-2 --why "The threshold was raised on purpose"
    """
    _tell(made := api.accept_level(trial, target, why=why, who=who), as_json)
    if as_json:
        return
    from biotrial.api.views import site_wording

    devices = {act.device for act in made}
    for alert in api.monitor(trial, api.When(period="1s")).alerts:
        if alert.device in devices:
            limit = " Only a recovery or a change of the plan's limit ends that."
            said = site_wording.alert_text(alert) + limit * (alert.against == "limit")
            say(f"An alert still stands at {said}")
