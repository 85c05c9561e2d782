"""Closes connections that show no token, so that they cannot use up those that stations need."""

import asyncio
from typing import Any, ClassVar

from starlette.requests import HTTPConnection
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

SECONDS_TO_SHOW_A_TOKEN = 10
MOST_WITHOUT_A_TOKEN = 256  # well under the 1,024 files that a process may usually have open
_KEY = "biotrial.connection"


class Connection(HttpToolsProtocol):
    """Uvicorn times a connection out only between two requests."""

    _strangers: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}  # the oldest first

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._strangers[self] = self.loop.call_later(SECONDS_TO_SHOW_A_TOKEN, self._turn_away)
        if len(self._strangers) > MOST_WITHOUT_A_TOKEN:
            # In a moment, by when the stations among a crowd of new ones have been heard.
            self.loop.call_later(0.05, self._make_room)

    def connection_lost(self, exc: Exception | None) -> None:
        self.trust()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope[_KEY] = self  # type: ignore[literal-required]

    def trust(self) -> None:
        if timer := self._strangers.pop(self, None):
            timer.cancel()

    def _make_room(self) -> None:
        if len(self._strangers) > MOST_WITHOUT_A_TOKEN:
            next(iter(self._strangers))._turn_away()

    def _turn_away(self) -> None:
        self.trust()
        self.transport.abort()


def trust(request: HTTPConnection) -> None:
    """Its connection has shown a token, and may stay."""
    connection: Any = request.scope.get(_KEY)
    if connection:
        connection.trust()
