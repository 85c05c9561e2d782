"""The collector as an ASGI application."""

from typing import Any

from fastapi import APIRouter, FastAPI

from biotrial.api.tokens import TokenFile
from biotrial.schema.version import version
from biotrial.web import receiving
from biotrial.web.access import Gatekeeper
from biotrial.web.description import describe_attempts
from biotrial.web.pages import equip
from biotrial.web.repeats import Repeats
from biotrial.web.routes import acts, attempts, dashboard, notes, public, recorder, station
from biotrial.web.settings import Settings

# A router's `lifespan` runs for as long as the server does.
ROUTERS: list[APIRouter] = [
    public.router,
    notes.router,
    station.router,
    recorder.router,
    dashboard.router,
    acts.router,
]


class _Collector(FastAPI):
    def openapi(self) -> dict[str, Any]:
        description = super().openapi()
        describe_attempts(description)
        return description


def create_app(settings: Settings) -> FastAPI:
    app = _Collector(
        title="biotrial",
        version=version(),
        docs_url=None,  # these pages load their scripts from the internet
        redoc_url=None,
        lifespan=receiving.lifespan,
    )
    app.state.settings = settings
    app.state.gatekeeper = Gatekeeper(settings.tokens, TokenFile(settings.trial))
    app.state.repeats = Repeats()
    app.add_route(attempts.PATH, attempts.post_attempts, ["POST"])
    for router in ROUTERS:
        app.include_router(router)
    return equip(app)
