"""What every request of a station goes through."""

import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, FastAPI, HTTPException, Request

from biotrial.api.stations import Clocks, LiveTrial, LoggedSites, SiteScope, read_trial
from biotrial.schema.vocabulary import MICROSECONDS
from biotrial.web.access import demand
from biotrial.web.bodies import Bodies
from biotrial.web.commits import Commits

LONGEST_NAME = 200
_SECONDS = re.compile(r"\d{1,10}(\.\d*)?", re.ASCII)


@dataclass(frozen=True)
class Receiver:
    trial: str  # its uid
    commits: Commits
    logged: LoggedSites  # for the writer's thread alone
    bodies: Bodies = field(default_factory=Bodies)
    clocks: Clocks = field(default_factory=Clocks)
    scope: SiteScope | None = None  # if the request's token is confined to a site


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings = app.state.settings
    with LiveTrial(settings.trial) as trial, read_trial(settings.trial) as committed:
        commits = Commits(trial, settings.timezone)
        app.state.receiver = Receiver(trial.uid, commits, LoggedSites(committed))
        yield
        await commits.close()


async def receive(request: Request) -> Receiver:
    """Admit a station's request, and read its clock."""
    site = (await demand("station", request)).site
    receiver: Receiver = request.app.state.receiver
    if site is not None:
        receiver = replace(receiver, scope=SiteScope(site, receiver.logged))
    headers = request.headers
    if headers.get("biotrial-trial", receiver.trial) != receiver.trial:
        raise HTTPException(
            412, "this was logged for a different database from the one now served here"
        )
    if (sent := headers.get("biotrial-clock")) is not None:
        if not (_SECONDS.fullmatch(sent) and (station := station_of(request))):
            message = "Biotrial-Clock takes Unix seconds, and goes with a Biotrial-Station name"
            raise HTTPException(400, message)
        station = f"{site}/{station}" if site else station  # so that it sets no other site's
        if offset := receiver.clocks.read(
            station, float(sent) * MICROSECONDS, time.time_ns() // 1000
        ):
            # Nobody waits for it, and if it cannot be stored the attempts will say why.
            receiver.commits.submit(offset.store).add_done_callback(lambda done: done.exception())
    return receiver


def station_of(request: Request) -> str:
    # Starlette reads headers as Latin-1, but curl sends what was typed.
    name = request.headers.get("biotrial-station", "").encode("latin-1")
    return unquote(name).strip()[:LONGEST_NAME]


RECEIVED = Depends(receive)
Received = Annotated[Receiver, RECEIVED]
