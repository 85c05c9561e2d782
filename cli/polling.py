"""The `poll` command."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biotrial.cli.options import Trial
from biotrial.cli.terminal import say, warn
from biotrial.schema.advice import Message
from biotrial.schema.errors import UsageError, plural
from biotrial.schema.interrupts import until_stopped

if TYPE_CHECKING:
    from biotrial.api.polling import Polled


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def poll(
    trial: Trial,
    source: Annotated[
        str,
        typer.Argument(
            metavar="URL|FILE",
            help="The address of a terminal or server, or a TOML file that lists several.",
        ),
    ],
    format: Annotated[
        str | None,
        _option(
            "NAME", "Write hikvision for a Hikvision terminal, or suprema for a BioStar 2 server."
        ),
    ] = None,
    device: Annotated[
        str | None, _option("NAME", "The name under which to store the device's events.")
    ] = None,
    site: Annotated[str | None, _option("NAME", "The site at which the device stands.")] = None,
    ca_file: Annotated[
        Path | None, _option("FILE", "Trust the certificates in this PEM file.")
    ] = None,
    timezone: Annotated[
        str | None,
        _option(
            "ZONE", "The terminal's time zone, such as Europe/London. The default is the plan's."
        ),
    ] = None,
    clock: Annotated[
        str | None,
        _option(
            "wall|offset",
            "If the terminal's UTC offset disagrees with the time zone, say whether its wall "
            "clock or its offset is right.",
        ),
    ] = None,
    code: Annotated[
        list[str] | None,
        _option("CODE=MEANING", "Say what an event code means. You can repeat this."),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Read the events so far, and then stop.")
    ] = False,
    interval: Annotated[
        float, _option("SECONDS", "How long to wait before asking each source again.")
    ] = 15,
    timeout: Annotated[float, _option("SECONDS", "How long to wait for an answer.")] = 30,
    retry_login: Annotated[
        bool, typer.Option("--retry-login", help="Try again any login that was refused before.")
    ] = False,
) -> None:
    """Read events from Hikvision terminals and BioStar 2 servers.

    Set BIOTRIAL_DEVICE_USER and BIOTRIAL_DEVICE_PASSWORD to the device's login, and give its
    address. To read several devices, give a file that lists them, which may also hold their logins.
    Past events are read first, and then new ones until you press Ctrl+C.

    Example: biotrial poll site.db https://gate-1.example --format hikvision --device gate-1
    """
    from biotrial.api import polling

    codes = {name: meaning for name, _, meaning in (each.partition("=") for each in code or ())}
    if "://" in source or ("@" in source and not Path(source).exists()):
        own: dict[str, Any] = {"ca_file": ca_file, "timezone": timezone, "clock": clock}
        sources = [
            polling.PollSource(source, format or "", device=device, site=site, codes=codes, **own)
        ]
    elif any((format, device, site, ca_file, timezone, clock, codes)):
        raise UsageError(
            "these options are for an address, which begins with https:// or http://. A "
            "file of sources holds its own settings"
        )
    else:
        sources = polling.read_sources(source)
    told = {each.name: polling.Polled(each.name) for each in sources}

    def tell(state: "Polled") -> None:
        before, told[state.name] = told[state.name], state
        if state.problem != before.problem:
            warn(Message(f"{state.name}: ", state.problem or "it is being read again", "."))
        if state.set_aside.keys() - before.set_aside.keys():
            warn(f"{state.name}: events set aside: {state.set_aside_text}.")

    stop = threading.Event()
    with until_stopped(stop):
        if not once:
            warn(f"Polling {plural(len(sources), 'source')}. Press Ctrl+C to stop.")
        states = polling.poll(
            trial,
            *sources,
            once=once,
            interval=interval,
            timeout=timeout,
            retry_login=retry_login,
            report=tell,
            stop=stop,
        )
    for state in states:
        say(f"{state.name}: {plural(state.added, 'attempt')} added.")
    if once and (stop.is_set() or any(state.problem for state in states)):
        raise typer.Exit(1)
