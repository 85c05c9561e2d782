"""What all tables share."""

from sqlalchemy import CheckConstraint, MetaData
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

from biotrial.schema.vocabulary import Term


class Row(SQLModel, registry=registry()):
    # Its own registry and metadata, so that a harness's SQLModel tables stay out of trials.
    metadata = MetaData()

    id: int | None = Field(default=None, primary_key=True)


def coded(column: str, term: type[Term]) -> CheckConstraint:
    return CheckConstraint(f"{column} BETWEEN {min(term):d} AND {max(term):d}", name=column)
