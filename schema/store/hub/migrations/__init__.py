"""The hub's Alembic migrations. `connection.REVISION` names the last."""
