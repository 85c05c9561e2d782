"""From format 1 to format 2."""

import sqlite3

from biotrial.schema.migrations.source_facts import state_facts


def migrate(connection: sqlite3.Connection) -> None:
    connection.execute("DELETE FROM blocks")
    connection.execute(
        "ALTER TABLE transactions ADD COLUMN score_scale_id INTEGER REFERENCES labels (id)"
    )
    connection.execute("ALTER TABLE sources ADD COLUMN timezone VARCHAR")
    state_facts(connection)
