"""The trial itself: its plan, its devices and its crew."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from biotrial.schema.tables.base import Row


class TrialRow(Row, table=True):
    """One row."""

    __tablename__ = "trial"

    uid: str
    created: int = Field(sa_type=BigInteger)
    # These show when another copy of the trial has taken this file's place.
    file_uid: str  # new in each backup
    revision: int = Field(sa_type=BigInteger)  # rises with the first commit after each checkpoint


class PlanRevisionRow(Row, table=True):
    """The plan as typed. The latest revision is in force."""

    __tablename__ = "plans"

    uid: str = Field(unique=True)
    recorded: int = Field(sa_type=BigInteger)
    who: str | None = None
    why: str | None = None
    text: str
    profile: str | None = None  # the one that it names, as that then read, in JSON
    late: bool | None = None  # the trial already held records


class SyncRow(Row, table=True):
    """A mark that `sync` leaves, by which the hub tells this file from an older copy."""

    __tablename__ = "syncs"

    hub: str  # its uid
    token: str = Field(unique=True)
    recorded: int = Field(sa_type=BigInteger)


class DeviceRow(Row, table=True):
    __tablename__ = "devices"

    name: str = Field(unique=True)  # "" for the one unnamed device


class SubjectRow(Row, table=True):
    """Everyone whom the log names. Only the crew has more than a pseudonym."""

    __tablename__ = "subjects"

    name: str = Field(unique=True)
    recruited: int | None = Field(default=None, sa_type=BigInteger)
    consent: bool | None = None
    consent_date: str | None = None  # ISO 8601
    demographics: str | None = None  # a JSON object of text
