"""Transactions, their attempts and what those returned."""

from sqlalchemy import BigInteger, CheckConstraint, UniqueConstraint
from sqlmodel import Field

from biotrial.schema.tables.base import Row, coded
from biotrial.schema.vocabulary import Acquisition, Decision, Kind, Mated, Outcome


class TransactionRow(Row, table=True):
    """A later row of the log may fill a NULL here, such as the outcome. Nothing else changes."""

    __tablename__ = "transactions"
    __table_args__ = (
        UniqueConstraint("device_id", "key"),
        coded("kind", Kind),
        coded("mated", Mated),
        coded("outcome", Outcome),
        CheckConstraint("ended >= started", name="ends_after_start"),
    )

    device_id: int = Field(foreign_key="devices.id")
    key: str
    kind: int
    subject_id: int | None = Field(default=None, foreign_key="subjects.id")
    claimed_id: int | None = Field(default=None, foreign_key="subjects.id")
    mated: int | None = None
    attack_id: int | None = Field(default=None, foreign_key="labels.id")
    started: int | None = Field(default=None, sa_type=BigInteger)
    ended: int | None = Field(default=None, sa_type=BigInteger)
    outcome: int | None = None
    policy_id: int | None = Field(default=None, foreign_key="policies.id")
    caveats: int
    score_scale_id: int | None = Field(default=None, foreign_key="labels.id")


class AttemptRow(Row, table=True):
    __tablename__ = "attempts"
    __table_args__ = (
        UniqueConstraint("transaction_id", "number"),
        coded("acquisition", Acquisition),
        coded("decision", Decision),
        CheckConstraint("number >= 1", name="number"),
        CheckConstraint("ended >= started", name="ends_after_start"),
        CheckConstraint("duration >= 0", name="duration"),
        CheckConstraint("acquisition = 1 OR decision = 0", name="match_needs_a_sample"),
    )

    transaction_id: int = Field(foreign_key="transactions.id")
    number: int
    started: int | None = Field(default=None, sa_type=BigInteger)
    ended: int | None = Field(default=None, sa_type=BigInteger)
    duration: float | None = None
    acquisition: int | None = None
    reason_id: int | None = Field(default=None, foreign_key="labels.id")
    quality: float | None = None
    score: float | None = None
    decision: int | None = None
    returned: int | None = None
    matching_time: float | None = None
    factors_id: int | None = Field(default=None, foreign_key="factors.id")
    source_id: int | None = Field(default=None, foreign_key="sources.id")  # NULL if logged live


class CandidateRow(Row, table=True):
    __tablename__ = "candidates"
    __table_args__ = (UniqueConstraint("attempt_id", "rank"),)

    attempt_id: int = Field(foreign_key="attempts.id")
    rank: int
    subject_id: int | None = Field(default=None, foreign_key="subjects.id")
    score: float | None = None


class FactorsRow(Row, table=True):
    """One combination of levels, as a JSON object. Attempts share it, so factors cost little."""

    __tablename__ = "factors"

    name: str = Field(unique=True)


class LabelRow(Row, table=True):
    """A failure reason, an attack species or the name of a score scale."""

    __tablename__ = "labels"

    name: str = Field(unique=True)


class CollectionPolicyRow(Row, table=True):
    """A policy under which transactions were collected, as a JSON object."""

    __tablename__ = "policies"

    name: str = Field(unique=True)


class BlockRow(Row, table=True):
    """A derived copy of a run of rows, as columns. It can be deleted at any time."""

    __tablename__ = "blocks"
    __table_args__ = (UniqueConstraint("of_table", "number"),)

    of_table: str
    number: int
    # What it holds, so that a period can be read without the rest. NULL where there is none.
    earliest: int | None = Field(default=None, sa_type=BigInteger)
    latest: int | None = Field(default=None, sa_type=BigInteger)
    first_owner: int  # the least and the greatest id of the transactions, or of the
    last_owner: int  # candidates' attempts, that its rows are or belong to
    enrolments: bool
    checksum: int = Field(sa_type=BigInteger)
    data: bytes
