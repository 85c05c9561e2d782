"""What `monitor` and `serve` do differently for a hub."""

import sys
from typing import TYPE_CHECKING

from biotrial.cli.terminal import say, warn
from biotrial.schema.errors import HubUnreachable, UsageError
from biotrial.schema.hub import Hub

if TYPE_CHECKING:
    from biotrial.web.listening import Listener


def refuse_messages(webhook: object, notify: object) -> None:
    """To send each alert once, there must be a record of what was sent, and only sync writes."""
    if webhook or notify:
        given = "--webhook (or BIOTRIAL_WEBHOOK)" if webhook else "--notify (or BIOTRIAL_NOTIFY)"
        raise UsageError(
            f"{given} needs a site's own file, which records what was sent. Send each site's "
            "alerts from that site. For the fleet's, use the exit status of monitor --once, or "
            "/metrics"
        )


def serve_fleet(hub: Hub, listener: "Listener", timezone: str | None, *, renew: bool) -> None:
    from biotrial.api.fleet import check_hub
    from biotrial.api.tokens import new_token
    from biotrial.web.fleet_app import create_fleet_app
    from biotrial.web.tokens import from_environment, variable

    if renew:
        raise UsageError("a hub's dashboard keeps no tokens or certificate, so it renews none")
    if listener.makes_certificate:
        raise UsageError(
            "a hub's dashboard keeps no files, so it makes no certificate. To serve a network, "
            "give --tls-cert, or --plain-http behind a proxy that encrypts"
        )
    given, name = from_environment("viewer"), variable("viewer")
    if not (given or sys.stdout.isatty()):  # anything else may be a log
        raise UsageError(
            f"set {name} to a long random text, which viewers sign in with. A hub's dashboard "
            "keeps no file of tokens, and shows one that it generates only on a terminal"
        )
    token = given or new_token()
    app = create_fleet_app(hub, token, timezone)
    try:
        check_hub(hub)
    except HubUnreachable as error:  # it may only be slower to start
        warn(f"{error.message}. The dashboard will say so until that changes.")

    def announce() -> None:
        say(f"Serving {hub} at {listener.url}")
        ending = f"  (its token is {name})" if given else f"#token={token}"
        say(f"  Dashboard  {listener.url}/dashboard{ending}")
        if not given:
            say(f"This token lasts until the server stops. To keep one, set {name}.")
        if listener.unreachable:
            warn("Only this machine can connect. To serve a network, add --host 0.0.0.0.")
        if listener.exposed:
            warn("Plain HTTP: anyone on this network can read the token and the figures.")

    listener.run(app, announce, warn)
