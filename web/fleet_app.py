"""A hub's dashboard as an ASGI application. It writes nothing, and keeps nothing between looks."""

import asyncio
import threading
from dataclasses import dataclass, field

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from biotrial import api
from biotrial.api.fleet import check_hub
from biotrial.schema.errors import BiotrialError, HubUnreachable
from biotrial.schema.hub import Hub
from biotrial.web.access import Gatekeeper, Viewer
from biotrial.web.fleet_metrics import fleet_exposition
from biotrial.web.fleet_view import FleetView, fleet_helpers
from biotrial.web.metrics import EXPOSITION
from biotrial.web.monitoring import Choice, Chosen
from biotrial.web.pages import equip, page
from biotrial.web.tokens import Tokens

LOOKS_AT_ONCE = 4  # each takes one of the hub's connections
router = APIRouter()


@dataclass
class HubReader:
    hub: Hub
    timezone: str | None
    _looks: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(LOOKS_AT_ONCE))
    _checking: asyncio.Task[None] | None = None

    def look(self, choice: Choice) -> api.FleetOverview:
        when = api.When(
            at=choice.at, period=choice.period, since=choice.since, timezone=self.timezone
        )
        try:
            with self._looks:
                return api.monitor_fleet(self.hub, when, site=choice.site, device=choice.device)
        except HubUnreachable as error:
            raise HubUnreachable("the hub cannot be reached: ", error.message) from None

    async def check(self) -> None:
        """Those who ask at the same time share one connection, since they need no token."""
        if not self._checking or self._checking.done():
            self._checking = asyncio.create_task(asyncio.to_thread(check_hub, self.hub))
        await asyncio.shield(self._checking)


def create_fleet_app(hub: Hub | str, token: str, timezone: str | None = None) -> FastAPI:
    """`token` is the viewer's, which is the only one."""
    app = FastAPI(openapi_url=None)
    app.state.gatekeeper = Gatekeeper(Tokens(viewer=token))
    app.state.reader = HubReader(Hub.of(hub), timezone)
    app.include_router(router)
    return equip(app)


def _reader(request: Request) -> HubReader:
    reader: HubReader = request.app.state.reader
    return reader


@router.get("/health")
async def health(request: Request) -> JSONResponse:
    """Anyone may ask, so it names neither the hub nor the cause."""
    try:
        await _reader(request).check()
    except BiotrialError:
        return JSONResponse({"status": "the hub cannot be read"}, 503)
    return JSONResponse({"status": "ok"})


@router.get("/")
@router.get("/dashboard")
async def dashboard() -> HTMLResponse:
    return page("fleet.html")


@router.get("/api/dashboard")
def panels(request: Request, _: Viewer, choice: Chosen) -> HTMLResponse:
    view = FleetView(_reader(request).look(choice), choice)
    return page("fleet_panels.html", view=view, result=view.result, **fleet_helpers)


@router.get("/api/monitor")
def figures(request: Request, _: Viewer, choice: Chosen) -> JSONResponse:
    return JSONResponse(_reader(request).look(choice).to_dict())


@router.get("/metrics")
def metrics(request: Request, _: Viewer, choice: Chosen) -> Response:
    return Response(fleet_exposition(_reader(request).look(choice)), media_type=EXPOSITION)
