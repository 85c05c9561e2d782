"""Where imported records came from, and what was left out."""

from sqlalchemy import BigInteger
from sqlmodel import Field

from biotrial.schema.tables.base import Table


class Import(Table, table=True):
    """One file. A withdrawn import loses its attempts, and keeps this record."""

    __tablename__ = "sources"

    name: str
    format: str
    digest: str = Field(index=True)  # SHA-256
    imported: int = Field(sa_type=BigInteger)
    added: int = 0  # attempts
    size: int | None = Field(default=None, sa_type=BigInteger)  # bytes that the digest covers
    # Rows with no key and no time are keyed by a series and their place in it. Hashes of a
    # sample of them show when another file holds the same rows.
    series: str | None = None
    series_length: int | None = None
    series_sample: bytes | None = None
    withdrawn: int | None = Field(default=None, sa_type=BigInteger)
    withdrawn_by: str | None = None
    withdrawn_why: str | None = None
    timezone: str | None = None  # in which its local times were read


class Repeat(Table, table=True):
    """A run of attempts, by id, that an import found stored already. They are its attempts too."""

    __tablename__ = "repeats"

    source_id: int = Field(foreign_key="sources.id", index=True)
    first_attempt: int
    last_attempt: int


class SkippedRow(Table, table=True):
    __tablename__ = "skipped_rows"

    source_id: int = Field(foreign_key="sources.id", index=True)
    line: int | None = None
    problem: str
    text: str | None = None
