"""Runs SQLModel statements on a trial's own connection, and so within its transaction and lock.

Importing SQLModel takes 0.4 s, so the live, bulk and start-up paths must not import this module.
"""

import sqlite3

from sqlalchemy import ClauseElement
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.compiler import SQLCompiler

from biotrial.schema.store.database import Database

_DIALECT = sqlite.dialect(paramstyle="named")


def run(database: Database, statement: ClauseElement) -> sqlite3.Cursor:
    """A select, insert, update or delete. Rows come back as plain tuples of SQLite's values."""
    compiled = statement.compile(dialect=_DIALECT, compile_kwargs={"render_postcompile": True})
    assert isinstance(compiled, SQLCompiler)
    # An engine would fill in the defaults of the columns that an insert leaves out.
    defaults = {column.key: getattr(column.default, "arg", None) for column in compiled.prefetch}
    return database.connection.execute(str(compiled), {**compiled.params, **defaults})
