"""Alembic runs this on the connection that `owning.migrate` hands it."""

from alembic import context

from biotrial.schema.store.hub.connection import SCHEMA

context.configure(connection=context.config.attributes["connection"], version_table_schema=SCHEMA)
context.run_migrations()
