"""An operator's undos and notes. Each has an id, so that sending it again changes nothing."""

from typing import Annotated

from pydantic import AwareDatetime, BaseModel, Field

from biotrial.collector.audit.corrections import LONGEST_TEXT, exclude
from biotrial.collector.audit.diary import note
from biotrial.schema.clock import to_instant
from biotrial.schema.store.database import Database
from biotrial.schema.store.live import transaction_id

Name = Annotated[str, Field(max_length=LONGEST_TEXT)]


class _OperatorAction(BaseModel):
    id: str = Field(pattern=r"^[A-Za-z0-9-]{16,64}$", description="Random, and new for each.")
    who: str = Field(pattern=r"\S", max_length=200)
    device: Name = ""

    def find(self, database: Database, key: str | None) -> int | None:
        """Stations may touch only what was logged live, and not what was imported."""
        return transaction_id(database, self.device, key, or_imported=False)


class StationUndo(_OperatorAction):
    transaction: Name

    def store(self, database: Database) -> None:
        # One that was refused, or whose subject has withdrawn, leaves nothing to take back.
        if found := self.find(database, self.transaction):
            exclude(database, [found], why="undone at a station", who=self.who, uid=self.id)


class StationNote(_OperatorAction):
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
