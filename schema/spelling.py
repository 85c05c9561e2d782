"""Single stored values as the attempt log spells them, for messages."""

from typing import Any

from biotrial.schema.clock import to_datetime
from biotrial.schema.records import Attempts, Candidates, Columns, Names, Transactions
from biotrial.schema.vocabulary import TERMS, UNKNOWN

_LOG_COLUMNS = {"number": "attempt", "returned": "candidates", "policy": "collection_policy"}


def log_column(columns: Columns, column: str) -> str:
    """The column of the attempt log that a column of records came from."""
    if isinstance(columns, Candidates):
        return "candidates"
    if isinstance(columns, Transactions) and column in ("started", "ended"):
        return f"transaction_{column}"
    return _LOG_COLUMNS.get(column, column)


# The log's column -> where records hold it. Any other name is a factor.
FIELDS: dict[str, tuple[type[Columns], str]] = {
    log_column(kind.of(0), column): (kind, column)
    for kind in (Transactions, Attempts)
    for column in kind.dtypes()
    if column not in ("transaction", "number", "factors")
}


def spell(column: str, value: Any) -> str:
    if value is None or value != value:
        return ""
    if column in TERMS:
        return TERMS[column](value).word
    if column in ("started", "ended"):
        return to_datetime(value).isoformat()
    return str(value)


def spell_cell(names: Names, columns: Columns, column: str, row: int) -> str:
    value = getattr(columns, column)[row].item()
    if isinstance(value, int) and value == UNKNOWN:
        return ""
    table = columns.coded().get(column)
    return spell(column, getattr(names, table)[value] if table else value)
