"""Contacts every source in its own time, on one thread beside the one that stores."""

import asyncio
import queue
import ssl
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import tzinfo

from biotrial.collector.devices.events import MALFORMED
from biotrial.collector.polling.biostar_api import BiostarClient
from biotrial.collector.polling.connection import Client, Cursor, LoginRefused, SourceConnection
from biotrial.collector.polling.decoding import Decoded, decode
from biotrial.collector.polling.isapi import IsapiClient
from biotrial.collector.polling.sources import PollSource
from biotrial.schema.clock import now
from biotrial.schema.errors import BiotrialError

MOST_WAITING = 100  # pages of events that are not yet stored


@dataclass(frozen=True)
class SourceState:
    source: PollSource
    trust: ssl.SSLContext
    zone: tzinfo | None
    cursor: Cursor
    refused: bool


@dataclass(frozen=True)
class Contact:
    """A page that was read, or else the end of a contact."""

    source: PollSource
    page: Decoded | None = None
    cursor: Cursor | None = None
    error: BiotrialError | None = None
    at: int = field(default_factory=now)


@dataclass
class Contacts:
    starts: Sequence[SourceState]
    once: bool
    interval: float
    timeout: float
    news: "queue.SimpleQueue[Contact | Exception]" = field(default_factory=queue.SimpleQueue)

    @contextmanager
    def running(self) -> Iterator[threading.Thread]:
        loop = asyncio.new_event_loop()
        task = loop.create_task(self._all())

        def run() -> None:
            try:
                with suppress(asyncio.CancelledError):
                    loop.run_until_complete(task)
                loop.run_until_complete(loop.shutdown_asyncgens())
            except Exception as error:
                self.news.put(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield thread
        finally:
            while thread.is_alive():  # a request that is just failing can swallow a cancellation
                loop.call_soon_threadsafe(lambda: [t.cancel() for t in asyncio.all_tasks(loop)])
                thread.join(0.5)
            loop.close()

    async def _all(self) -> None:
        async with asyncio.TaskGroup() as group:
            for place, start in enumerate(self.starts):
                group.create_task(self._follow(start, place / len(self.starts)))

    async def _follow(self, start: SourceState, phase: float) -> None:
        source, cursor, interrupted = start.source, start.cursor, True
        connection = SourceConnection(source, start.trust, self.timeout)
        kind = IsapiClient if source.format == "hikvision" else BiostarClient
        client: Client = kind(source, connection)
        error: BiotrialError | None = LoginRefused() if start.refused else None
        await asyncio.sleep(0 if self.once else phase * self.interval)
        async with connection.http:
            while True:
                began = time.monotonic()
                if not isinstance(error, LoginRefused):
                    cursor, error = await self._contact(client, start, cursor, interrupted)
                self.news.put(Contact(source, error=error))
                if self.once:
                    return
                interrupted = error is not None
                await asyncio.sleep(began + self.interval - time.monotonic())

    async def _contact(
        self, client: Client, start: SourceState, cursor: Cursor, interrupted: bool
    ) -> tuple[Cursor, BiotrialError | None]:
        """Gives the cursor of the last page that was handed on."""
        source = start.source
        try:
            async for page in client.pages(deepcopy(cursor), interrupted):
                decoded = decode(source, page.entries, start.zone, cursor.get("readers", {}))
                readers = decoded.readers
                if source.device and source.format == "suprema" and len(readers) > 1:
                    raise BiotrialError(
                        "it has several readers, and each needs its own device name"
                    )
                cursor = page.cursor | {"readers": readers}
                self.news.put(Contact(source, decoded, cursor))
                while len(page.entries) > MOST_WAITING < self.news.qsize():
                    await asyncio.sleep(0.1)
        except BiotrialError as error:
            return cursor, error
        except (*MALFORMED, RecursionError):
            return cursor, BiotrialError(f"its answer is not in the format {source.format}")
        return cursor, None
