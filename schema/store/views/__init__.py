"""The SQL views of a trial, which any SQLite client can query."""
