"""The rows of a trial's history, for people to read."""

from typing import Any

from sqlalchemy import ColumnElement, true
from sqlalchemy import select as select_columns
from sqlmodel import col, func, select

from biotrial.schema.store.database import Database
from biotrial.schema.store.statements import run
from biotrial.schema.tables.audit import CorrectionRow, DiaryEntryRow, RetentionRow
from biotrial.schema.tables.log import TransactionRow
from biotrial.schema.tables.trial import DeviceRow, PlanRevisionRow

_DEVICE, _ID, _KEY = col(DeviceRow.name), col(TransactionRow.id), col(TransactionRow.key)


def corrections(database: Database, transaction_id: int | None, after: int | None) -> list[Any]:
    """Of one transaction, or of those that were corrected `after` some time, or of all."""
    row = CorrectionRow
    act = (col(row.recorded), col(row.action), col(row.who), col(row.why), _DEVICE)
    query = (
        select_columns(*act, col(row.attempt), _ID, _KEY, col(row.field), col(row.value))
        .join_from(row, TransactionRow)
        .join(DeviceRow)
        .where(_only(transaction_id))
        .order_by(*act, _KEY, col(row.attempt).desc(), col(row.field))
    )
    if after is not None:
        touched = select(row.transaction_id).where(row.recorded > after).correlate(None)
        query = query.where(_ID.in_(touched))
    return run(database, query).fetchall()


def diary(database: Database, transaction_id: int | None) -> list[Any]:
    row = DiaryEntryRow
    entry = (col(row.happened), col(row.recorded), col(row.who), col(row.text))
    device = func.coalesce(row.device_id, TransactionRow.device_id)
    query = (
        select_columns(*entry, _DEVICE, _KEY)
        .outerjoin_from(row, TransactionRow)
        .outerjoin(DeviceRow, col(DeviceRow.id) == device)
        .where(_only(transaction_id))
        .order_by(col(row.happened), col(row.uid))
    )
    return run(database, query).fetchall()


def plans(database: Database) -> list[Any]:
    row = PlanRevisionRow
    query = select(row.recorded, row.who, row.why, row.text)
    return run(database, query.order_by(col(row.recorded), col(row.uid).desc())).fetchall()


def retentions(database: Database) -> list[Any]:
    """Without those of other trials that left nothing but their horizon here."""
    row = RetentionRow
    query = select(row.recorded, row.horizon, row.transactions, row.deleted)
    return run(database, query.where((col(row.transactions) > 0) | ~col(row.merged))).fetchall()


def _only(transaction_id: int | None) -> ColumnElement[bool]:
    return true() if transaction_id is None else _ID.in_([transaction_id])
