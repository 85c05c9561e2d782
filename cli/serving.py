"""`biotrial serve`, and `biotrial forward` at the other end of the network."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biotrial.cli.fleet import refuse_messages, serve_fleet
from biotrial.cli.monitoring import Destinations, WebhookUrl, Zone, notifier_for
from biotrial.cli.options import TrialOrHub
from biotrial.cli.terminal import console, say, warn
from biotrial.schema.errors import UsageError, plural
from biotrial.schema.hub import Hub

if TYPE_CHECKING:
    from biotrial.web.listening import Listener
    from biotrial.web.tokens import Tokens


def serve(
    trial: TrialOrHub,
    port: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=65535, help="The port to listen on. 0 takes any free port."
        ),
    ] = 8000,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="The address to listen on. Give 0.0.0.0 to let other machines connect.",
        ),
    ] = "127.0.0.1",
    address: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A name or IP address by which other machines reach this one, for the "
            "certificate. You can repeat this.",
        ),
    ] = None,
    new_certificate: Annotated[
        bool, typer.Option("--new-certificate", help="Replace the generated certificate.")
    ] = False,
    tls_cert: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use this PEM certificate in place of a generated one."),
    ] = None,
    tls_key: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The certificate's private key, if it is in a separate file."
        ),
    ] = None,
    plain_http: Annotated[
        bool, typer.Option("--plain-http", help="Serve a network without encryption.")
    ] = False,
    new_tokens: Annotated[
        bool, typer.Option("--new-tokens", help="Replace the generated tokens.")
    ] = False,
    webhook: WebhookUrl = None,
    notify: Destinations = None,
    timezone: Zone = None,
) -> None:
    """Serve the dashboard and the station page, and collect attempts over HTTP.

    Run it, and open one of the links that it prints. The database is created if it does not exist.
    To let other machines connect, add --host 0.0.0.0. It then serves HTTPS, with a certificate that
    it makes for them to install.

    Three tokens control access. They are generated and kept in DB.tokens, unless you set them
    yourself: BIOTRIAL_STATION_TOKEN may log attempts, BIOTRIAL_VIEWER_TOKEN may read, and
    BIOTRIAL_MANAGER_TOKEN may also answer alerts.

    Given a hub's address, it serves a read-only dashboard of every site, and keeps no files. Set
    BIOTRIAL_VIEWER_TOKEN, and on a network give --tls-cert.

    Example: biotrial serve trial.db --host 0.0.0.0
    """
    from biotrial.api.stations import create_if_absent, read_trial, time_zone
    from biotrial.api.webhook import Webhook
    from biotrial.web.listening import Listener
    from biotrial.web.settings import Settings
    from biotrial.web.tokens import tokens_for

    if tls_key and not tls_cert:
        raise UsageError("--tls-key needs --tls-cert")
    if isinstance(trial, Hub):
        refuse_messages(webhook, notify)
    hook = Webhook(webhook) if webhook else None
    if timezone:
        time_zone(timezone)  # refuses an unknown zone now, not at the first look
    with Listener(
        host, port, tls_cert, tls_key, addresses=address or (), plain_http=plain_http
    ) as listener:
        if isinstance(trial, Hub):
            serve_fleet(trial, listener, timezone, renew=new_tokens or new_certificate)
            return
        if new_certificate and not listener.makes_certificate:
            raise UsageError(
                "--new-certificate needs a --host on a network, or --address, and neither "
                "--tls-cert nor --plain-http"
            )
        create_if_absent(trial)
        read_trial(trial).close()
        notifier = notifier_for(trial, notify) if notify else None
        tokens = tokens_for(trial, renew=new_tokens)
        if listener.makes_certificate:
            listener.certify(trial, warn, renew=new_certificate)
        settings = Settings(trial, tokens, hook, timezone, notifier)
        listener.serve(settings, lambda: _announce(trial, listener, tokens), warn)


def _announce(trial: Path, listener: "Listener", tokens: "Tokens") -> None:
    from biotrial.web.listening import CERTIFICATE_PATH
    from biotrial.web.roles import ROLES
    from biotrial.web.tokens import from_environment, token_file, variable

    url, on_terminal = listener.url, sys.stdout.isatty()  # anything else may be a log
    say(f"Serving {trial} at {url}")
    links = {}
    for role, label in zip(ROLES, ("Station", "Dashboard", "Manager"), strict=True):
        links[role], remark = f"{url}/{'station' if role == 'station' else 'dashboard'}", ""
        if from_environment(role):
            remark = f"  (its token is {variable(role)})"
        elif on_terminal:
            links[role] += f"#token={getattr(tokens, role)}"
        else:
            remark = f"  (the {role} token is in {token_file(trial)})"
        say(f"  {label:<10} {links[role]}{remark}")
    if not on_terminal:
        say("Links with tokens, and QR codes, are left out because this output is not a terminal.")
    codes = {}
    if own := listener.own:
        say(f"The certificate is for {', '.join(own.addresses)}, until {own.expiry:%F}.")
        say(f"  Install    {url}{CERTIFICATE_PATH}  (or copy {own.public_file})")
        say(f"  SHA-256    {own.fingerprint[:48]}\n{'':13}{own.fingerprint[48:]}")
        codes["Once on each tablet, scan this to install the certificate:"] = url + CERTIFICATE_PATH
    if on_terminal and (listener.certificate or listener.exposed):
        codes["Scan this to open the station page:"] = links["station"]
        for caption, link in codes.items():
            say(f"\n{caption}")
            _print_qr_code(link)
    if listener.unreachable:
        warn("Only this machine can connect. To serve a network, add --host 0.0.0.0.")
    if listener.exposed:
        warn("Plain HTTP: anyone on this network can read the tokens and the attempts.")
    if on_terminal:
        warn("Press Ctrl+C to stop.")


def _print_qr_code(link: str) -> None:
    import segno

    screen, drawn = console(), io.StringIO()
    if not screen.encoding.startswith("utf"):
        say("  (This terminal cannot draw a QR code. Type the link above.)")
        return
    segno.make_qr(link).terminal(drawn, compact=True)
    # Its blocks are the light squares, so a light theme would invert the code.
    screen.print(drawn.getvalue().rstrip("\n"), style="bright_white on black", soft_wrap=True)


def forward(
    url: Annotated[
        str,
        typer.Argument(
            metavar="URL", help="The address of the machine that runs `biotrial serve`."
        ),
    ],
    spool: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The spool file, if you named one for the recorder."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Move the attempts to this new .jsonl file, and send nothing.",
        ),
    ] = None,
) -> None:
    """Send the attempts that a recorder saved while it could not reach the server.

    Set BIOTRIAL_STATION_TOKEN to the server's station token first. Attempts that were refused
    before are tried again. With --output, they go to a file that you can mend and import.

    Example: biotrial forward https://collector.example:8000
    """
    from biotrial.api.forwarding import forward_spool, unload_spool

    if output:
        say(f"Moved {plural(unload_spool(url, spool, output), 'row')} to {output}.")
    else:
        say(f"Sent {plural(forward_spool(url, spool), 'row')}; the spool is empty.")
