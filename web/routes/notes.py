"""`POST /api/undos` and `POST /api/notes`."""

from fastapi import APIRouter, HTTPException, Request
from pydantic import ValidationError

from biotrial.api.stations import StationNote, StationUndo
from biotrial.web.access import STATION
from biotrial.web.bodies import MIB
from biotrial.web.receiving import Received, Receiver

router = APIRouter(prefix="/api", dependencies=[STATION])


def _body(kind: type[StationUndo | StationNote]) -> dict[str, object]:
    content = {"application/json": {"schema": kind.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


async def _store(
    kind: type[StationUndo | StationNote], request: Request, receiver: Receiver
) -> dict[str, str]:
    """The body is read here, as FastAPI would read one of any size before asking for a token."""
    async with receiver.bodies.parsed(request, MIB) as body:
        try:
            action = kind.model_validate(body)
        except ValidationError as error:
            faults = (f"{(e['loc'] or ['body'])[0]}: {e['msg']}" for e in error.errors())
            raise HTTPException(422, "; ".join(faults)) from None
        await receiver.commits.submit(action.store)
    return {"id": action.id}


@router.post(
    "/undos", summary="Exclude a transaction logged in error", openapi_extra=_body(StationUndo)
)
async def post_undo(request: Request, receiver: Received) -> dict[str, str]:
    return await _store(StationUndo, request, receiver)


@router.post("/notes", summary="Add to the diary", openapi_extra=_body(StationNote))
async def post_note(request: Request, receiver: Received) -> dict[str, str]:
    return await _store(StationNote, request, receiver)
