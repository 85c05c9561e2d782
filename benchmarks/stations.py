"""Stations that post to a collector on loopback. Raw sockets, to leave the processor to it."""

import asyncio
import json
import os
import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

TOKEN = "station-token-of-the-benchmark"
OPENING = datetime(2026, 5, 4, 9, tzinfo=UTC)


class Served:
    """A server that prints its address first, and comes back on the same port."""

    def __init__(self, *command: object) -> None:
        self.command, self.port = list(map(str, command)), 0

    def __enter__(self) -> "Served":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        self.process = subprocess.Popen(
            [*self.command, "--port", str(self.port)],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"BIOTRIAL_STATION_TOKEN": TOKEN},
        )
        self.port = int(self.process.stdout.readline().rpartition(b":")[2])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


def attempt(device: str, number: int, *, keyed: bool = True) -> dict[str, object]:
    """Its quality is its number, by which it can be found again."""
    started = OPENING + timedelta(seconds=10 * number)
    return {
        **({"transaction": f"t{number // 2}", "attempt": number % 2 + 1} if keyed else {}),
        "device": device,
        "subject": f"P{number // 2 % 500}",
        "claimed": f"P{number // 2 % 500}",
        "started": started.isoformat(),
        "ended": (started + timedelta(seconds=2.5)).isoformat(),
        "score": (number * 0.618 % 1 + number % 2) / 2,  # as the decision has it
        "decision": "match" if number % 2 else "non-match",
        "quality": number,
        "finger": ("left", "right")[number % 2],
    }


@dataclass
class Station:
    """Sends each request until it is acknowledged, and then the next."""

    device: str
    port: int
    batch: int = 1
    keyed: bool = True
    acknowledged: int = 0  # attempts
    repeats: int = 0  # requests that were stored although their first answer was lost
    waits: list[float] = field(default_factory=list)
    _stream: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    def body(self) -> bytes:
        numbers = range(self.acknowledged, self.acknowledged + self.batch)
        return json.dumps([attempt(self.device, n, keyed=self.keyed) for n in numbers]).encode()

    async def run(self, stop: asyncio.Event) -> None:
        try:
            while not stop.is_set():
                body, start = self.body(), time.perf_counter()
                while (answer := await self._post(body)) is None:
                    await asyncio.sleep(0.1)
                self.waits.append(time.perf_counter() - start)
                self.acknowledged += self.batch
                self.repeats += b'"added":0' in answer
        finally:
            self._hang_up()

    async def _post(self, body: bytes) -> bytes | None:
        head = (
            f"POST /api/attempts HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {TOKEN}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
            f"Biotrial-Station: {self.device}\r\nBiotrial-Clock: {time.time()}\r\n\r\n"
        )
        with suppress(OSError, asyncio.IncompleteReadError):
            self._stream = self._stream or await asyncio.open_connection("127.0.0.1", self.port)
            reader, writer = self._stream
            writer.write(head.encode() + body)
            headers = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.search(rb"length: (\d+)", headers)[1]))
            if headers.startswith(b"HTTP/1.1 200"):
                return answer
            if headers.startswith(b"HTTP/1.1 4"):
                raise RuntimeError(f"refused: {answer.decode()}")
        self._hang_up()
        return None

    def _hang_up(self) -> None:
        if self._stream:
            self._stream[1].close()
        self._stream = None


def post_during(stations: Sequence[Station], work, *, most_seconds: float = 600) -> float:
    """Post for as long as `work()` takes once all are under way; returns the attempts a second."""

    async def run() -> float:
        stop = asyncio.Event()
        async with asyncio.timeout(most_seconds), asyncio.TaskGroup() as group:
            for station in stations:
                station.waits.clear()
                group.create_task(station.run(stop))
            while not all(station.waits for station in stations):
                await asyncio.sleep(0.01)
            for station in stations:
                station.waits.clear()
            before, start = total(stations), time.perf_counter()
            await asyncio.to_thread(work)
            rate = (total(stations) - before) / (time.perf_counter() - start)
            stop.set()
        return rate

    return asyncio.run(run())


def total(stations: Sequence[Station]) -> int:
    return sum(station.acknowledged for station in stations)
