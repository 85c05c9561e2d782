"""Alembic runs this on the connection that `owning.migrate` hands it."""

from alembic import context

from biotrial.schema.store.hub.connection import SCHEMA

if __name__ == "env_py":  # as Alembic names it
    connection = context.config.attributes["connection"]
    context.configure(connection=connection, version_table_schema=SCHEMA)
    context.run_migrations()
