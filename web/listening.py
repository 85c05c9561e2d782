"""The socket that a collector listens on, and the Uvicorn server behind it."""

import errno
import gc
import socket
from collections.abc import Callable, Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Self

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response

from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.interrupts import until_stopped
from biotrial.web.addresses import checked_address, is_loopback, network_addresses
from biotrial.web.certificates import NOTICE, OwnCertificate, addresses_in
from biotrial.web.connections import Connection
from biotrial.web.settings import Settings

BACKLOG = 2048
PARTING_SECONDS = 10  # for requests in hand when the server is told to stop
EXPIRY_CHECK_SECONDS = 60
CERTIFICATE_PATH = "/biotrial.crt"


class Listener:
    """Bound before anything is created, so that a wrong option leaves nothing behind."""

    def __init__(
        self,
        host: str,
        port: int,
        certificate: Path | None = None,
        key: Path | None = None,
        *,
        addresses: Sequence[str] = (),
        plain_http: bool = False,
    ) -> None:
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        except (OSError, UnicodeError):
            raise UsageError(
                Option("host"), f" {quote(host)} is not an address of this machine"
            ) from None
        bound = ip_address(address[0])
        self.addresses = [*dict.fromkeys(map(checked_address, addresses))]
        self.makes_certificate = not (certificate or plain_http) and (
            bool(addresses) or not bound.is_loopback
        )
        self.exposed = plain_http and not (certificate or bound.is_loopback)
        self.unreachable = bound.is_loopback and not all(map(is_loopback, self.addresses))
        self._chosen = bool(addresses) or not bound.is_unspecified
        if not self._chosen:
            self.addresses = network_addresses(family)
        elif not addresses:
            self.addresses = [checked_address(host, "host") if self.makes_certificate else host]
        if certificate and (named := addresses_in(certificate, key)) and not addresses:
            usual = [] if self._chosen else [socket.gethostname().lower()]
            self.addresses = [a for a in (*usual, *self.addresses) if a in named] or named
        self.own: OwnCertificate | None = None
        self.certificate, self.key = certificate, key
        try:
            self.socket = socket.create_server(address, family=family, backlog=BACKLOG)
        except OSError as error:
            causes = {
                errno.EADDRINUSE: Message(
                    "the port is in use", Advice("; choose another with ", Option("port"))
                ),
                errno.EADDRNOTAVAIL: "that is not an address of this machine",
            }
            cause = causes.get(error.errno or 0, error.strerror)
            raise BiotrialError(f"cannot listen on {host} port {port}: ", cause or "") from None
        # Accepted sockets inherit it; asyncio sets it only on those that it made itself.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def url(self) -> str:
        name = self.own.address if self.own else (*self.addresses, socket.gethostname())[0]
        name = f"[{name}]" if ":" in name else name
        return f"http{'s' if self.certificate else ''}://{name}:{self.socket.getsockname()[1]}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def certify(self, trial: Path, warn: Callable[[str], None], *, renew: bool = False) -> None:
        """Serve the collector's own certificate, which is made or replaced if need be."""
        self.own = own = OwnCertificate(trial, self.addresses, chosen=self._chosen)
        self.certificate = own.private_file
        self._prepare(own, warn, renew)

    def _prepare(self, own: OwnCertificate, warn: Callable[[str], None], renew: bool) -> None:
        if reason := own.prepare(renew=renew):
            warn(
                f"The certificate was replaced, {reason}. Each tablet must install the new one "
                "before it can send again; it keeps its unsent attempts at the address it used."
            )
        elif own.time_left() < NOTICE:
            warn(
                Message(
                    f"The certificate expires on {own.expiry:%F}, and each tablet must then "
                    "install a new one.",
                    Advice(" To choose the day, use ", Option("new_certificate", True), "."),
                )
            )

    def serve(
        self, settings: Settings, announce: Callable[[], None], warn: Callable[[str], None]
    ) -> None:
        """Run a collector until it is stopped."""
        from biotrial.web.app import create_app

        self.run(create_app(settings), announce, warn)

    def run(
        self, app: Starlette, announce: Callable[[], None], warn: Callable[[str], None]
    ) -> None:
        async def renew_if_expired() -> None:
            if self.own and config.ssl and self.own.time_left().total_seconds() <= 0:
                try:
                    self._prepare(self.own, warn, renew=False)
                    config.ssl.load_cert_chain(self.own.private_file)
                except (BiotrialError, OSError) as error:
                    warn(f"The certificate has expired, and was not replaced: {error}")
                else:
                    announce()

        if own := self.own:
            # It needs no token: it is public, and a tablet should send none until it trusts us.
            app.add_route(CERTIFICATE_PATH, lambda _: _download(own), include_in_schema=False)
        config = uvicorn.Config(
            app,
            callback_notify=renew_if_expired,
            timeout_notify=EXPIRY_CHECK_SECONDS,
            ssl_certfile=self.certificate,
            ssl_keyfile=self.key,
            backlog=BACKLOG,
            lifespan="on",
            http=Connection,
            ws="none",
            log_level="warning",
            access_log=False,  # someone may put a token in an address
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=PARTING_SECONDS,
        )
        gc.freeze()  # what is imported stays, and the collector need not look at it again
        gc.set_threshold(50_000)  # a batch makes thousands of objects, and no cycles
        with until_stopped():
            announce()
            uvicorn.Server(config).run([self.socket])


def _download(own: OwnCertificate) -> Response:
    """Safari offers to install a file of this type, and Android wants the suffix."""
    headers = {"Content-Disposition": f'attachment; filename="{CERTIFICATE_PATH[1:]}"'}
    return Response(own.authority, headers=headers, media_type="application/x-x509-ca-cert")
