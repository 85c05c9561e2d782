"""What monitoring has found."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from biotrial.schema.tables.base import Row


class AlertRow(Row, table=True):
    __tablename__ = "alerts"

    device_id: int = Field(foreign_key="devices.id")
    measure: str
    against: str  # "history" or "limit"
    message: str
    expected: float
    observed: float
    since: int = Field(sa_type=BigInteger)
    raised: int = Field(sa_type=BigInteger)
    cleared: int | None = Field(default=None, sa_type=BigInteger, index=True)
    ending: str | None = None  # "recovered" or "lapsed"
    delivered: int  # to a webhook: 0 nothing, 1 its raising, 2 its clearing too
