"""Pages, and the headers that keep every answer to this site.

A page is a shell that holds nothing of the trial and needs no token. Its script asks for the
token, and fetches the contents with it.
"""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from biotrial.schema.errors import BiotrialError, DatabaseError

STATIC = Path(__file__).parent / "static"
templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
]


def page(template: str, **context: object) -> HTMLResponse:
    return HTMLResponse(templates.get_template(template).render(context))


class Guarded:
    """Adds the security headers. What an answer does not say may be kept, is not."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = message["headers"] = [*message["headers"], *_HEADERS]
                if not any(name == b"cache-control" for name, _ in headers):
                    static = scope["path"].startswith("/static/")
                    headers.append((b"cache-control", b"no-cache" if static else b"no-store"))
            await send(message)

        await self.app(scope, receive, guarded)


def equip(app: FastAPI) -> FastAPI:
    """With the static files, the wording of refusals, compression and the security headers."""
    # Windows may have these registered as plain text, which browsers refuse to run.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_exception_handler(BiotrialError, _refusal)
    app.add_middleware(GZipMiddleware, minimum_size=2000, compresslevel=4)
    app.add_middleware(Guarded)
    return app


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    status = 503 if isinstance(error, DatabaseError) else 422
    return JSONResponse({"detail": getattr(error, "message", str(error))}, status)
