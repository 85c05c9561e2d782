"""The trial itself: its plan, its devices and its crew."""

from sqlalchemy import BigInteger, UniqueConstraint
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
    secret: bytes  # encrypts the record of erasures for a hub; only copies of this file have it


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


class PlannedDeviceRow(Row, table=True):
    """What the plan in force says of a device. It is derived, for the views, which read no TOML."""

    __tablename__ = "planned_devices"

    device: str | None = Field(default=None, unique=True)  # NULL for any that it does not list
    site: str | None = None  # with no device, the plan's sole site, which a logged one overrules
    policy: str  # of its verifications and searches, as a JSON object
    timezone: str | None = None  # the whole trial's


class ZoneOffsetRow(Row, table=True):
    """How far a zone's clocks are ahead of UTC from a moment on. It is derived, for the views."""

    __tablename__ = "zone_offsets"
    __table_args__ = (UniqueConstraint("timezone", "since"),)

    timezone: str
    since: int = Field(sa_type=BigInteger)
    seconds: int = Field(sa_type=BigInteger)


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
