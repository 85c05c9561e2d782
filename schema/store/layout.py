"""Lays out a new database, and brings an older one up to the present format."""

import os
import sqlite3
import uuid
from collections.abc import Callable

from biotrial.schema.clock import now

APPLICATION_ID = int.from_bytes(b"BioT")
BLOCK_ROWS = 16_384


def _to_format_2(connection: sqlite3.Connection) -> None:
    from biotrial.schema.store.migrations.format_2 import migrate  # late, as it needs NumPy

    migrate(connection)


# Step i takes format i + 1 to format i + 2. Any change to the tables, the views, the triggers
# or the blocks needs a step here; a test holds a migrated format 1 equal to a new database.
MIGRATIONS: list[Callable[[sqlite3.Connection], object]] = [_to_format_2]


def format_version() -> int:
    return len(MIGRATIONS) + 1


def apparent_version(connection: sqlite3.Connection) -> int | None:
    """The format of a file that has lost its `user_version`, if it has a trial's tables."""
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if not tables >= {"trial", "transactions", "attempts", "withdrawals", "blocks"}:
        return None
    added_by_2 = "SELECT 1 FROM pragma_table_info('trial') WHERE name = 'file_uid'"
    return 2 if connection.execute(added_by_2).fetchone() else 1


def lay_out(connection: sqlite3.Connection) -> None:
    from sqlalchemy.dialects.sqlite import dialect
    from sqlalchemy.schema import CreateIndex, CreateTable

    from biotrial.schema.tables import Row

    for table in Row.metadata.sorted_tables:
        indexes = map(CreateIndex, sorted(table.indexes, key=lambda index: str(index.name)))
        statements: list[CreateTable | CreateIndex] = [CreateTable(table), *indexes]
        for statement in statements:
            connection.execute(str(statement.compile(dialect=dialect())))
    _derive(connection, _views())
    connection.execute(
        "INSERT INTO trial (uid, created, file_uid, revision, secret) VALUES (?, ?, ?, 0, ?)",
        (uuid.uuid4().hex, now(), uuid.uuid4().hex, os.urandom(32)),
    )
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def copy_layout(trial: sqlite3.Connection, empty: sqlite3.Connection) -> None:
    """As `lay_out`, without the views or the time that it takes to import the table classes."""
    listed = trial.execute(
        "SELECT sql FROM sqlite_master WHERE type IN ('table', 'index') AND sql IS NOT NULL "
        "AND name NOT LIKE 'sqlite_%' ORDER BY type DESC"
    )
    for (statement,) in listed.fetchall():
        empty.execute(statement)
    _derive(empty, {})
    empty.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def migrate(connection: sqlite3.Connection) -> None:
    """Call inside one write transaction, so that a failed step leaves the old format whole."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    connection.execute("DELETE FROM blocks")
    for name in _views():
        connection.execute(f"DROP VIEW IF EXISTS {name}")
    for name in TRIGGERS:
        connection.execute(f"DROP TRIGGER IF EXISTS {name}")
    for step in MIGRATIONS[version - 1 :]:
        step(connection)
    _derive(connection, _views())


def _views() -> dict[str, str]:
    from biotrial.schema.store.views.figures import VIEWS  # late, as it needs NumPy

    return VIEWS


def _derive(connection: sqlite3.Connection, views: dict[str, str]) -> None:
    for name, query in views.items():
        connection.execute(f"CREATE VIEW {name} AS {query}")
    for statement in TRIGGERS.values():
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {format_version()}")


def has_triggers(connection: sqlite3.Connection) -> bool:
    """A program that rebuilds a table loses them, and the blocks may then be stale."""
    found = connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
    return TRIGGERS.keys() <= {name for (name,) in found}


def _block_triggers(table: str, natural_key: tuple[str, str]) -> dict[str, str]:
    """Drop a block when one of its rows changes, whichever program changed it."""
    drop = f"DELETE FROM blocks WHERE of_table = '{table}' AND number"
    last = f"(SELECT coalesce(max(id), 0) FROM {table})"
    # REPLACE deletes the row of the same key without running any trigger.
    same_key = " AND ".join(f"{column} = NEW.{column}" for column in natural_key)
    replaced = f"{drop} = (SELECT id FROM {table} WHERE {same_key}) / {BLOCK_ROWS};"
    bodies = {
        "inserted": f"""BEFORE INSERT ON {table} BEGIN
            {drop} = CASE WHEN NEW.id < 0 THEN {last} + 1 ELSE NEW.id END / {BLOCK_ROWS};
            {replaced}""",
        "updated": f"""BEFORE UPDATE ON {table} BEGIN
            {drop} IN (OLD.id / {BLOCK_ROWS}, NEW.id / {BLOCK_ROWS});
            {replaced}""",
        # The ids of deleted last rows are used again, so the block that they would enter goes too.
        "deleted": f"""AFTER DELETE ON {table} BEGIN
            {drop} = OLD.id / {BLOCK_ROWS};
            {drop} >= {last} / {BLOCK_ROWS};""",
    }
    return {
        f"{table}_{event}": f"CREATE TRIGGER {table}_{event} {body} END"
        for event, body in bodies.items()
    }


TRIGGERS = {
    **_block_triggers("transactions", ("device_id", "key")),
    **_block_triggers("attempts", ("transaction_id", "number")),
    **_block_triggers("candidates", ("attempt_id", "rank")),
}
