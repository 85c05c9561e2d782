"""The stations that post to a collector."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from biotrial.schema.tables.base import Row


class ClockOffsetRow(Row, table=True):
    __tablename__ = "clock_offsets"

    station: str = Field(index=True)
    measured: int = Field(sa_type=BigInteger)
    seconds: float  # the station's clock less the collector's
