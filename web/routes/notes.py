"""An operator's undos and notes. Each has an id, so that sending it again changes nothing."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from biotrial.collector.audit.corrections import LONGEST_TEXT, exclude
from biotrial.collector.audit.diary import note
from biotrial.schema.clock import to_instant
from biotrial.schema.store.database import Database
from biotrial.web.access import STATION
from biotrial.web.bodies import MIB
from biotrial.web.receiving import Received, Reception

Name = Annotated[str, Field(max_length=LONGEST_TEXT)]


class Remark(BaseModel):
    id: str = Field(pattern=r"^[A-Za-z0-9-]{16,64}$", description="Random, and new for each.")
    who: str = Field(pattern=r"\S", max_length=200)
    device: Name = ""

    def find(self, database: Database, key: str | None) -> int | None:
        """Stations may touch only what was logged live, and not what was imported."""
        database.fetch([key or ""])
        found: int | None = database.value(
            "SELECT t.id FROM devices d JOIN transactions t ON t.device_id = d.id "
            "JOIN attempts a ON a.transaction_id = t.id "
            "WHERE d.name = ? AND t.key = ? AND a.source_id IS NULL",
            (self.device, key),
        )
        return found


class Undo(Remark):
    transaction: Name

    def store(self, database: Database) -> None:
        # One that was refused, or whose subject has withdrawn, leaves nothing to take back.
        if found := self.find(database, self.transaction):
            exclude(database, [found], why="undone at a station", who=self.who, uid=self.id)


class Note(Remark):
    text: Name
    time: AwareDatetime | None = None
    transaction: Name | None = None

    def store(self, database: Database) -> None:
        note(
            database,
            self.text,
            who=self.who,
            happened=None if self.time is None else to_instant(self.time),
            device=self.device,
            transaction_id=self.find(database, self.transaction),
            uid=self.id,
        )


router = APIRouter(prefix="/api", dependencies=[STATION])


def _body(kind: type[Undo | Note]) -> dict[str, object]:
    content = {"application/json": {"schema": kind.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


async def _store(kind: type[Undo | Note], request: Request, reception: Reception) -> dict[str, str]:
    """The body is read here, as FastAPI would read one of any size before asking for a token."""
    async with reception.bodies.parsed(request, MIB) as body:
        try:
            remark = kind.model_validate(body)
        except ValidationError as error:
            faults = (f"{(e['loc'] or ['body'])[0]}: {e['msg']}" for e in error.errors())
            raise HTTPException(422, "; ".join(faults)) from None
        await reception.commits.submit(remark.store)
    return {"id": remark.id}


@router.post("/undos", summary="Exclude a transaction logged in error", openapi_extra=_body(Undo))
async def post_undo(request: Request, reception: Received) -> dict[str, str]:
    return await _store(Undo, request, reception)


@router.post("/notes", summary="Add to the diary", openapi_extra=_body(Note))
async def post_note(request: Request, reception: Received) -> dict[str, str]:
    return await _store(Note, request, reception)
