"""Lays out a new database, and brings an older one up to the present format."""

import sqlite3
import uuid
from collections.abc import Callable

from biotrial.schema.clock import now
from biotrial.schema.migrations import format_2
from biotrial.schema.vocabulary import Acquisition, Decision, Kind, Mated, Outcome, Term

APPLICATION_ID = int.from_bytes(b"BioT")
BLOCK_ROWS = 16_384
BLOCKED_TABLES = ("transactions", "attempts", "candidates")

# Step i takes format i + 1 to format i + 2. Any change to the tables, the view, the triggers or
# the blocks needs a step here; a test holds a migrated format 1 equal to a new database.
MIGRATIONS: list[Callable[[sqlite3.Connection], object]] = [format_2.migrate]


def format_version() -> int:
    return len(MIGRATIONS) + 1


def lay_out(connection: sqlite3.Connection) -> None:
    from sqlalchemy.dialects.sqlite import dialect
    from sqlalchemy.schema import CreateIndex, CreateTable

    from biotrial.schema.tables import Table

    for table in Table.metadata.sorted_tables:
        indexes = map(CreateIndex, sorted(table.indexes, key=lambda index: str(index.name)))
        statements: list[CreateTable | CreateIndex] = [CreateTable(table), *indexes]
        for statement in statements:
            connection.execute(str(statement.compile(dialect=dialect())))
    connection.execute(_log_view())
    for name in BLOCKED_TABLES:
        for trigger in _block_triggers(name):
            connection.execute(trigger)
    connection.execute("INSERT INTO trial (uid, created) VALUES (?, ?)", (uuid.uuid4().hex, now()))
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {format_version()}")


def migrate(connection: sqlite3.Connection) -> None:
    """Call inside one write transaction, so that a failed step leaves the old format whole."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    for step in MIGRATIONS[version - 1 :]:
        step(connection)
    connection.execute(f"PRAGMA user_version = {format_version()}")


def _block_triggers(table: str) -> list[str]:
    """Drop a block when one of its rows changes, whichever program changed it."""
    drop = f"DELETE FROM blocks WHERE of_table = '{table}' AND number"
    return [
        f"""CREATE TRIGGER {table}_updated AFTER UPDATE ON {table} BEGIN
            {drop} IN (OLD.id / {BLOCK_ROWS}, NEW.id / {BLOCK_ROWS});
        END""",
        # The ids of deleted last rows are used again, so the block that they would enter goes too.
        f"""CREATE TRIGGER {table}_deleted AFTER DELETE ON {table} BEGIN
            {drop} = OLD.id / {BLOCK_ROWS};
            {drop} >= (SELECT coalesce(max(id), 0) FROM {table}) / {BLOCK_ROWS};
        END""",
    ]


def _word(column: str, term: type[Term]) -> str:
    return f"CASE {column} {' '.join(f'WHEN {code:d} THEN {code.word!r}' for code in term)} END"


def _time(column: str) -> str:
    seconds = f"strftime('%Y-%m-%dT%H:%M:%S', {column} / 1000000, 'unixepoch')"
    return f"{seconds} || printf('.%06dZ', {column} % 1000000)"


def _log_view() -> str:
    return f"""CREATE VIEW attempt_log AS SELECT
        t.key AS "transaction",
        a.number AS attempt,
        {_word("t.kind", Kind)} AS kind,
        (SELECT name FROM subjects WHERE id = t.subject_id) AS subject,
        (SELECT name FROM subjects WHERE id = t.claimed_id) AS claimed,
        {_word("t.mated", Mated)} AS mated,
        (SELECT nullif(name, '') FROM devices WHERE id = t.device_id) AS device,
        {_time("a.started")} AS started,
        {_time("a.ended")} AS ended,
        a.duration,
        {_time("t.started")} AS transaction_started,
        {_time("t.ended")} AS transaction_ended,
        {_word("a.acquisition", Acquisition)} AS acquisition,
        (SELECT name FROM labels WHERE id = a.reason_id) AS reason,
        a.quality,
        a.score,
        {_word("a.decision", Decision)} AS decision,
        {_word("t.outcome", Outcome)} AS outcome,
        (SELECT group_concat(candidate, '|') FROM (
            SELECT coalesce(s.name, '') || coalesce(':' || c.score, '') AS candidate
            FROM candidates c LEFT JOIN subjects s ON s.id = c.subject_id
            WHERE c.attempt_id = a.id ORDER BY c.rank)) AS candidates,
        (SELECT name FROM labels WHERE id = t.attack_id) AS attack,
        a.matching_time,
        (SELECT name FROM factors WHERE id = a.factors_id) AS factors
    FROM attempts a JOIN transactions t ON t.id = a.transaction_id"""
