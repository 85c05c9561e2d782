"""Admits a request by its token.

A token counts only in the Authorization header. Browsers never add that by themselves, as they do
a cookie, so another site that makes the operator's browser send a request gains nothing by it.
"""

import asyncio
import logging
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from biotrial.api.tokens import TokenFile
from biotrial.schema.errors import DatabaseError
from biotrial.web.connections import trust
from biotrial.web.guesses import REGAINED_EVERY, Guesses
from biotrial.web.roles import RIGHTS, Access, Role
from biotrial.web.tokens import Tokens

_CHALLENGE = {"WWW-Authenticate": "Bearer"}
UNGUESSABLE = 20  # characters; a generated token has 23


class Gatekeeper:
    """Knows whose a token is."""

    def __init__(self, shared: Tokens, named: TokenFile | None = None) -> None:
        self._shared, self._named = shared, named
        self._guesses = Guesses()
        self._trouble = ""

    async def identify(self, token: str, address: str) -> Access | None:
        held = self._shared.access_of(token) or self._by_name(token)
        if held and len(token) >= UNGUESSABLE:
            return held
        wait = self._guesses.wait(address, held)
        if wait:
            await asyncio.sleep(wait)
        if wait is not None and held:
            self._guesses.right(address, held)
        elif wait is None or not self._guesses.wrong(address, token):
            message = "too many wrong tokens have come from this address"
            raise HTTPException(429, message, {"Retry-After": f"{REGAINED_EVERY:.0f}"})
        return held

    def _by_name(self, token: str) -> Access | None:
        if self._named is None or len(token) < UNGUESSABLE:
            return None
        try:
            found = self._named.find(token)
        except DatabaseError as error:  # whose path is not for strangers
            if error.message != self._trouble:
                logging.getLogger(__name__).warning("Tokens: %s", error.message)
            self._trouble = error.message
            raise HTTPException(503, "the collector cannot read its named tokens") from None
        if found and found.revoked:  # which is no guess: a station may go on trying it
            raise HTTPException(401, "this token has been revoked", _CHALLENGE)
        return Access(found.role, found.name, found.site) if found else None


async def demand(role: Role, request: HTTPConnection) -> Access:
    if _from_another_site(request):
        raise HTTPException(403, "requests from other web sites are refused")
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    gatekeeper: Gatekeeper = request.app.state.gatekeeper
    held = None
    if scheme.lower() == "bearer" and (token := token.strip()):
        held = await gatekeeper.identify(token, (request.scope.get("client") or [""])[0])
    if held is None:
        message = f"send the {role} token, as `Authorization: Bearer TOKEN`"
        if scheme.lower() == "bearer" and token:
            message = f"this token is not known; check that the {role} token was copied whole"
        raise HTTPException(401, message, _CHALLENGE)
    trust(request)
    if not held.covers(role):
        raise HTTPException(403, f"this is the {held.role} token; the {role} token {RIGHTS[role]}")
    return held


def _from_another_site(request: HTTPConnection) -> bool:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):  # browsers send it only to secure origins
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    try:
        return origin is not None and urlsplit(origin).netloc != headers.get("host")
    except ValueError:
        return True


class _Demand(HTTPBearer):
    """`demand` as a dependency, which also shows in the OpenAPI description."""

    def __init__(self, role: Role) -> None:
        super().__init__(scheme_name=role, description=f"The {role} token, which {RIGHTS[role]}.")
        self.role = role

    async def __call__(self, request: HTTPConnection) -> Access:  # type: ignore[override]
        return await demand(self.role, request)


STATION = Depends(_Demand("station"))
Viewer = Annotated[Access, Depends(_Demand("viewer"))]
Manager = Annotated[Access, Depends(_Demand("manager"))]
