"""Where imported records came from, and what was left out."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from biotrial.schema.tables.base import Table


class Import(Table, table=True):
    __tablename__ = "sources"

    name: str
    format: str
    digest: str = Field(index=True)
    imported: int = Field(sa_type=BigInteger)
    added: int = 0  # attempts


class SkippedRow(Table, table=True):
    __tablename__ = "skipped_rows"

    source_id: int = Field(foreign_key="sources.id", index=True)
    line: int | None = None
    problem: str
    text: str | None = None
