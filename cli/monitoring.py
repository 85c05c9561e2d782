"""The commands that watch a site, and the one that makes a site to watch."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from biotrial import api
from biotrial.cli.fleet import refuse_messages
from biotrial.cli.options import AsJson, Trial, TrialOrHub
from biotrial.cli.periods import Dating
from biotrial.cli.terminal import console, print_json, say, warn
from biotrial.schema.advice import Message
from biotrial.schema.errors import BiotrialError, DatabaseError, UsageError, plural
from biotrial.schema.hub import Hub
from biotrial.schema.interrupts import until_stopped

WebhookUrl = Annotated[
    str | None,
    typer.Option(
        "--webhook",
        metavar="URL",
        envvar="BIOTRIAL_WEBHOOK",
        help="Post each alert to this address when it is raised and when it clears.",
    ),
]
Destinations = Annotated[
    Path | None,
    typer.Option(
        "--notify",
        metavar="FILE",
        envvar="BIOTRIAL_NOTIFY",
        help="Send messages to the e-mail and chat addresses in this file.",
    ),
]
SiteName = Annotated[
    str | None, typer.Option("--site", metavar="NAME", help="Cover only this site.")
]
Monitored: TypeAlias = "api.Operations | api.FleetOverview"
PATIENCE = 20  # seconds that a single look waits for its messages to be sent
Zone = Annotated[
    str | None,
    typer.Option(
        "--timezone",
        metavar="ZONE",
        help="The site's time zone, such as Europe/London, if the plan gives none.",
    ),
]


def monitor(
    trial: TrialOrHub,
    once: Annotated[
        bool, typer.Option("--once", help="Print the figures once, and then stop.")
    ] = False,
    every: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", min=0.1, max=86_400, help="How long to wait between refreshes."
        ),
    ] = 10,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show only this device.")
    ] = None,
    site: SiteName = None,
    timezone: Zone = None,
    webhook: WebhookUrl = None,
    notify: Destinations = None,
    as_json: AsJson = False,
    *,
    dating: Dating,
) -> None:
    """Show how each device is doing, and any alerts.

    It shows the last 24 hours, and keeps refreshing until you press Ctrl+C. Add --once to print it
    once. To look at an older log, add --at last, which stores no alerts and sends no messages.

    With --once or --at, the exit status is 3 if there is an alert that nobody has acknowledged or
    snoozed.

    Given a hub's address, it shows every site, by whole clock hours. Add --site for its devices.

    Example: biotrial monitor site.db --once --json
    """
    if isinstance(trial, Hub):
        refuse_messages(webhook, notify)
    when, hook = dating.when(timezone), api.Webhook(webhook) if webhook else None
    notifier = None
    if notify and when.at is None:
        notifier = notifier_for(trial, notify, PATIENCE if once else 0)

    def look(on_trouble: Callable[[str], object]) -> Monitored:
        if isinstance(trial, Hub):
            return api.monitor_fleet(trial, when, site=site, device=device)
        if when.at is not None:
            return api.monitor(trial, when, device=device, site=site, brief=not as_json)
        return api.watch(
            trial,
            when,
            device=device,
            site=site,
            brief=not as_json,
            webhook=hook,
            notifier=notifier,
            on_trouble=on_trouble,
        )

    if once or when.at is not None:
        result = look(warn)
        _print(result, as_json)
        raise typer.Exit(3 if any(alert.unanswered for alert in result.alerts) else 0)
    with until_stopped():
        if as_json or not sys.stdout.isatty():
            _print(look(warn), as_json)
            while True:
                time.sleep(every)
                try:
                    _print(look(warn), as_json)
                except DatabaseError as error:
                    warn(error.message)
        else:
            _live(look, every)


def notifier_for(trial: Path, file: Path, patience: float = 0) -> "api.Notifier":
    notifier = api.Notifier.from_file(file, patience=patience)
    try:
        notifier.check(trial)
    except BiotrialError as error:  # the other sites must be watched, and this one may yet log
        warn(Message(f"{file}: ", error.message))
    return notifier


def send_test(trial: Trial, notify: Destinations = None, site: SiteName = None) -> None:
    """Send a test message to each address that gets alerts.

    Example: biotrial test-message site.db --notify destinations.toml
    """
    if not notify:
        raise UsageError("name the file of destinations with --notify or BIOTRIAL_NOTIFY")
    problems = api.Notifier.from_file(notify).test(trial, site)
    for name, problem in problems.items():
        say(f"{name}: {problem or 'sent'}")
    raise typer.Exit(any(problems.values()))


def _print(result: Monitored, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
        sys.stdout.flush()
    else:
        from biotrial.api.views import monitor_screen
        from biotrial.cli.show import show

        show(monitor_screen(result, console().width))


def _live(look: Callable[[Callable[[str], object]], Monitored], every: float) -> None:
    from rich.live import Live

    from biotrial.api.views import monitor_screen
    from biotrial.cli.show import cropped

    troubles: list[str] = []
    out, result = console(), look(troubles.append)
    with Live(console=out, screen=True, auto_refresh=False) as screen:
        while True:
            status = f"{result.end:%H:%M:%S}. " * isinstance(result, api.Operations)
            status += "Press Ctrl+C to stop."
            screen.update(
                cropped(monitor_screen(result, out.width), troubles, status, out), refresh=True
            )
            time.sleep(every)
            troubles.clear()
            try:
                result = look(troubles.append)
            except DatabaseError as error:
                troubles.append(Message("Not up to date: ", error.message))


def alerts(trial: Trial, timezone: Zone = None, as_json: AsJson = False) -> None:
    """List the alerts that `monitor` and `serve` have stored.

    Example: biotrial alerts site.db
    """
    from biotrial.api.views import answer_text, site_wording, to_plain

    stored = api.stored_alerts(trial, timezone)
    if as_json:
        print_json({"alerts": to_plain(stored)})
        return
    for alert in stored:
        text = site_wording.alert_text(alert) + answer_text(alert)
        say(f"Raised {alert.raised:%Y-%m-%d %H:%M}  {text}")
    if not stored:
        warn("No alert has been stored. `biotrial monitor` and `biotrial serve` raise them.")


def simulate_site(
    trial: Trial,
    devices: Annotated[int, typer.Option(metavar="N", help="The number of gates at the site.")] = 4,
    days: Annotated[
        int, typer.Option(metavar="N", help="The number of days of history, up to now.")
    ] = 35,
    per_day: Annotated[
        int, typer.Option(metavar="N", help="The number of transactions at each gate in a day.")
    ] = 1000,
    terminals: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Make a fleet, with this many office terminals in branches. Its kinds of fault "
            "are rejections, wear, reader and silence.",
        ),
    ] = None,
    fault: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GATE:KIND:AGE",
            help="Give a gate a fault that began some time ago, as in gate-2:rejections:2d, or "
            "write none. The kinds are rejections, acquisition, slow, scores and silence. You "
            "can repeat this. The default is gate-1:acquisition:3d.",
        ),
    ] = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The site's time zone.")] = "UTC",
    seed: Annotated[
        int, typer.Option(metavar="N", help="The same seed gives the same people.")
    ] = 1,
    as_json: AsJson = False,
) -> None:
    """Create a simulated site whose log runs up to now, to try `monitor` on.

    Example: biotrial simulate-site site.db --devices 6 --fault gate-2:rejections:2d
    """
    from biotrial.api.simulating import site_scenario

    scenario = site_scenario(
        devices=devices,
        terminals=terminals,
        days=days,
        per_day=per_day,
        faults=fault,
        timezone=timezone,
        seed=seed,
    )
    attempts = api.simulate_site(trial, scenario)
    if as_json:
        print_json({"simulated": True, "attempts": attempts})
    else:
        say(f"Simulated {plural(attempts, 'attempt')} into {trial}. Try: biotrial monitor {trial}")
