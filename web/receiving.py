"""What every request of a station goes through."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, FastAPI, HTTPException, Request

from biotrial.collector.stations.clocks import Clocks
from biotrial.collector.trials.live_trial import LiveTrial
from biotrial.schema.clock import now
from biotrial.schema.vocabulary import MICROSECONDS
from biotrial.web.access import demand
from biotrial.web.bodies import Bodies
from biotrial.web.commits import Commits

LONGEST_NAME = 200
_SECONDS = re.compile(r"\d{1,10}(\.\d*)?", re.ASCII)


@dataclass(frozen=True)
class Reception:
    trial: str  # its uid
    commits: Commits
    bodies: Bodies = field(default_factory=Bodies)
    clocks: Clocks = field(default_factory=Clocks)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings = app.state.settings
    with LiveTrial(settings.trial) as trial:
        commits = Commits(trial, settings.timezone)
        app.state.reception = Reception(trial.uid, commits)
        yield
        await commits.close()


async def receive(request: Request) -> Reception:
    """Admit a station's request, and read its clock."""
    demand("station", request)
    reception: Reception = request.app.state.reception
    headers = request.headers
    if headers.get("biotrial-trial", reception.trial) != reception.trial:
        raise HTTPException(412, "this was logged for another trial than the one now served here")
    if (sent := headers.get("biotrial-clock")) is not None:
        if not (_SECONDS.fullmatch(sent) and (station := station_of(request))):
            message = "Biotrial-Clock takes Unix seconds, and goes with a Biotrial-Station name"
            raise HTTPException(400, message)
        if offset := reception.clocks.read(station, float(sent) * MICROSECONDS, now()):
            # Nobody waits for it, and if it cannot be stored the attempts will say why.
            reception.commits.submit(offset.store).add_done_callback(lambda done: done.exception())
    return reception


def station_of(request: Request) -> str:
    # Starlette reads headers as Latin-1, but curl sends what was typed.
    name = request.headers.get("biotrial-station", "").encode("latin-1")
    return unquote(name).strip()[:LONGEST_NAME]


RECEIVED = Depends(receive)
Received = Annotated[Reception, RECEIVED]
