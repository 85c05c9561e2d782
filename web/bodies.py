"""Reads requests' bodies, within limits on each and on all that are in hand."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

MIB = 2**20
LARGEST_BODY = 32 * MIB
MOST_BYTES_IN_HAND = 64 * MIB
MOST_REQUESTS_IN_HAND = 2_000
LONGEST_SILENCE = 30  # seconds, in the middle of a body

Model = TypeVar("Model", bound=BaseModel)


class Bodies:
    def __init__(self) -> None:
        self.requests = 0
        self.bytes = 0

    @asynccontextmanager
    async def parsed(self, request: Request, largest: int = LARGEST_BODY) -> AsyncIterator[Any]:
        """The body as JSON. It counts as in hand until the block ends."""
        parts: list[bytes] = []
        self.requests += 1
        try:
            await self._read(request, parts, largest)
            yield _json(b"".join(parts))
        finally:
            self.requests -= 1
            self.bytes -= sum(map(len, parts))

    @asynccontextmanager
    async def validated(self, request: Request, kind: type[Model]) -> AsyncIterator[Model]:
        """FastAPI would read a body of any size before asking for a token."""
        async with self.parsed(request, MIB) as body:
            try:
                model = kind.model_validate(body)
            except ValidationError as error:
                faults = (f"{(e['loc'] or ['body'])[0]}: {e['msg']}" for e in error.errors())
                raise HTTPException(422, "; ".join(faults)) from None
            yield model

    async def _read(self, request: Request, parts: list[bytes], largest: int) -> None:
        size = 0
        self._admit(int(request.headers.get("content-length", 0)), largest)
        try:
            async with asyncio.timeout(LONGEST_SILENCE) as silence:
                async for part in request.stream():
                    parts.append(part)
                    size += len(part)
                    self.bytes += len(part)
                    self._admit(size, largest)
                    silence.reschedule(asyncio.get_running_loop().time() + LONGEST_SILENCE)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the body did not all arrive; send it again") from None

    def _admit(self, size: int, largest: int) -> None:
        if size > largest:
            raise HTTPException(413, f"the body is over {largest // MIB} MiB; send it in parts")
        if self.requests > MOST_REQUESTS_IN_HAND or self.bytes > MOST_BYTES_IN_HAND:
            message = "the collector is overloaded; send this again in a moment"
            raise HTTPException(429, message, {"Retry-After": "1"})


def described(kind: type[BaseModel]) -> dict[str, object]:
    """What OpenAPI says of a route that reads its body with `validated`."""
    content = {"application/json": {"schema": kind.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def _json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from None
    except RecursionError:
        raise HTTPException(400, "the body is nested too deeply") from None
