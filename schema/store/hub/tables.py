"""The hub's tables. Instants are timestamps here, for the programs that query the views.

Every table that a site writes has one partition for that site, and the site's role has rights on
that partition alone. Readers come through the parent, where a row policy confines them.
"""

from datetime import date, datetime
from typing import Any

from sqlalchemy import BigInteger, DateTime, Double, Index, MetaData, SmallInteger
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

from biotrial.schema.store.hub.connection import SCHEMA

_BY_SITE = {"postgresql_partition_by": "LIST (site)"}


def _time(**more: Any) -> Any:
    return Field(sa_type=DateTime(timezone=True), **more)


class HubRow(SQLModel, registry=registry()):
    metadata = MetaData(schema=SCHEMA)


class HubIdentityRow(HubRow, table=True):
    """One row."""

    __tablename__ = "hub"

    uid: str = Field(primary_key=True)


class HubSiteRow(HubRow, table=True):
    """A site, and how far it has got. Its role may change all but `id` and `name`."""

    __tablename__ = "sites"

    id: int = Field(primary_key=True)  # names its partitions
    name: str = Field(unique=True)
    trial: str | None = None  # the uid of the trial that it copies
    lineage: str | None = Field(default=None, unique=True)  # that trial's first token for this hub
    token: str | None = None  # its token of the last sync that changed anything
    revision: int = Field(sa_type=BigInteger)  # rises with each commit
    complete: bool  # or else a sync was cut short, and the latest records are still to come
    synced: datetime | None = _time()
    late_after: float | None = Field(default=None, sa_type=Double)  # seconds
    timezone: str | None = None
    unclocked: int | None = Field(default=None, sa_type=BigInteger)  # attempts that are in no hour
    simulated: bool | None = None  # some of its records are
    progress: dict[str, Any] | None = Field(default=None, sa_type=JSONB)  # see `SyncProgress`


class HubAccessRow(HubRow, table=True):
    """Which sites a role may read. NULL stands for all, present and future."""

    __tablename__ = "access"

    id: int = Field(primary_key=True)
    role: str
    site: str | None = None
    writes: bool


class HubPartRow(HubRow, table=True):
    """A run of a site's corrected transactions as columns, which is what the analysis reads."""

    __tablename__ = "parts"
    __table_args__ = _BY_SITE

    site: str = Field(primary_key=True)
    part: int = Field(primary_key=True)
    earliest: datetime | None = _time()
    latest: datetime | None = _time()
    transactions: int
    attempts: int
    unclocked: int  # attempts that are in no hour
    candidates: int
    digest: bytes  # of all that the part puts in the hub
    rows_size: int = Field(sa_type=BigInteger)  # of its rows in `attempts`, as they were sent
    rows_digest: bytes
    records: bytes
    keys: bytes


class HubAttemptRow(HubRow, table=True):
    """A corrected attempt, with what the analysis makes of it. Each site's are split by month."""

    __tablename__ = "attempts"
    __table_args__ = (Index("attempts_of_part", "part"), _BY_SITE)
    # The table has no key: one would cost more than the rows, and parts are replaced whole.
    __mapper_args__ = {"primary_key": ["site", "device", "transaction", "attempt"]}

    transaction_started: datetime | None = _time()
    started: datetime | None = _time()
    ended: datetime | None = _time()
    seconds: float | None = Field(sa_type=Double)  # of the transaction, on its first row
    duration: float | None = Field(sa_type=Double)
    quality: float | None = Field(sa_type=Double)
    score: float | None = Field(sa_type=Double)
    matching_time: float | None = Field(sa_type=Double)
    part: int
    attempt: int
    attempts: int | None  # of the transaction, on its first row
    day: date | None  # likewise
    kind: int = Field(sa_type=SmallInteger)
    mated: int | None = Field(sa_type=SmallInteger)
    outcome: int | None = Field(sa_type=SmallInteger)
    acquired: int | None = Field(sa_type=SmallInteger)
    decision: int | None = Field(sa_type=SmallInteger)
    transaction_counted: bool
    counted: bool
    site: str
    device: str | None
    transaction: str
    subject: str | None
    claimed: str | None
    attack: str | None
    reason: str | None
    factors: str | None


class HubHourRow(HubRow, table=True):
    """The sums of one part in one clock hour. An hour that spans parts has a row in each."""

    __tablename__ = "hours"
    __table_args__ = (
        Index("hours_by_day", "whole", "day"),
        Index("hours_of_part", "part"),
        _BY_SITE,
    )
    __mapper_args__ = {"primary_key": ["site", "part", "device", "start"]}

    start: datetime = _time()
    latest: datetime = _time()
    seconds: float = Field(sa_type=Double)
    part: int
    day: date
    transactions: int
    attempts: int
    fallbacks: int
    counted: int
    rejected: int
    undetermined: int
    presentations: int
    failures: int
    untold: int
    timed: int
    unacquired: int
    unstated: int
    samples: int
    judged: int
    whole: bool  # it sums all the site's devices
    site: str
    device: str | None
    times: bytes


class HubAlertRow(HubRow, table=True):
    __tablename__ = "alerts"
    __table_args__ = _BY_SITE

    site: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    raised: datetime = _time()
    cleared: datetime | None = _time()
    alert: dict[str, Any] = Field(sa_type=JSONB)


class HubDocumentRow(HubRow, table=True):
    """What a trial holds beside its records; see `documents`."""

    __tablename__ = "documents"
    __table_args__ = _BY_SITE

    site: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    digest: bytes
    data: bytes
