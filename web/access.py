"""Who may do what.

A token counts only in the Authorization header. Browsers never add that by themselves, as they do
a cookie, so another site that makes the operator's browser send a request gains nothing by it.
"""

from urllib.parse import urlsplit

from fastapi import Depends, HTTPException
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from biotrial.web.connections import trust
from biotrial.web.settings import settings_of
from biotrial.web.tokens import Role

_RIGHTS = {"station": "may log attempts", "viewer": "may read results"}


def demand(role: Role, request: HTTPConnection) -> None:
    if _from_another_site(request):
        raise HTTPException(403, "requests from other web sites are refused")
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    held = settings_of(request).tokens.role_of(token.strip())
    if held is None or scheme.lower() != "bearer":
        message = f"send the {role} token, as `Authorization: Bearer TOKEN`"
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    trust(request)
    if held != role:
        raise HTTPException(403, f"this is the {held} token; only the {role} token {_RIGHTS[role]}")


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
        super().__init__(scheme_name=role, description=f"The {role} token, which {_RIGHTS[role]}.")
        self.role = role

    async def __call__(self, request: HTTPConnection) -> None:
        demand(self.role, request)


STATION = Depends(_Demand("station"))
VIEWER = Depends(_Demand("viewer"))
