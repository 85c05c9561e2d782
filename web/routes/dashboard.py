"""The dashboard, its figures as JSON and as metrics, and the watch that a server keeps."""

import logging
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from biotrial.schema.errors import BiotrialError
from biotrial.web.access import Viewer
from biotrial.web.monitoring import Chosen, look
from biotrial.web.pages import page
from biotrial.web.settings import Settings, settings_of

JUDGED_EVERY, LONGEST_PAUSE = 15, 60  # seconds
_log = logging.getLogger(__name__)


def pause_after(cost: float, last_cost: float) -> float:
    """Judging takes a twentieth of a core, but a rebuild of checkpoints holds up no alert."""
    return min(max(JUDGED_EVERY, 20 * min(cost, last_cost)), LONGEST_PAUSE)


def _keep_watch(settings: Settings, stopping: threading.Event) -> None:
    from biotrial.api.alerting import watch
    from biotrial.api.when import When

    told: list[str] = []
    last_cost = 0.0
    while not stopping.is_set():
        began, troubles = time.thread_time(), list[str]()
        try:
            when = When(period="1s", timezone=settings.timezone)  # alerts do not depend on it
            watch(
                settings.trial,
                when,
                webhook=settings.webhook,
                notifier=settings.notifier,
                on_trouble=troubles.append,
            )
        except BiotrialError as error:
            troubles.append(error.message)
        except Exception as error:  # the watch must outlive a bug
            troubles.append(f"biotrial has a bug: {error!r}")
        if troubles != told:
            for trouble in (told := troubles):
                _log.warning("Alerts: %s", trouble)
        cost = time.thread_time() - began
        stopping.wait(pause_after(cost, last_cost))
        last_cost = cost


@asynccontextmanager
async def _watching(app: FastAPI) -> AsyncIterator[None]:
    stopping = threading.Event()
    watcher = threading.Thread(target=_keep_watch, args=(app.state.settings, stopping), daemon=True)
    watcher.start()
    yield
    stopping.set()
    watcher.join(2)  # what a slow webhook has not taken is sent after the next start


router = APIRouter(lifespan=_watching)


@router.get("/dashboard", include_in_schema=False)
def dashboard() -> HTMLResponse:
    return page("dashboard.html")


@router.get("/api/dashboard", include_in_schema=False)
def panels(request: Request, access: Viewer, choice: Chosen) -> HTMLResponse:
    from biotrial.web.dashboard_view import DashboardView, template_helpers

    view = DashboardView(look(settings_of(request), access, choice), access, choice)
    return page("panels.html", view=view, result=view.result, **template_helpers)


@router.get("/api/monitor", summary="The period's figures, trends and alerts")
def figures(request: Request, access: Viewer, choice: Chosen) -> JSONResponse:
    return JSONResponse(look(settings_of(request), access, choice, brief=False).to_dict())


@router.get("/metrics", summary="The same figures for Prometheus")
def metrics(request: Request, access: Viewer, choice: Chosen) -> Response:
    from biotrial.web.metrics import EXPOSITION, exposition

    text = exposition(look(settings_of(request), access, choice))
    return Response(text, media_type=EXPOSITION)
