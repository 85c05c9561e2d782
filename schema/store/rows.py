"""Whole rows of any small table, by the names of their columns."""

from collections.abc import Iterable, Iterator
from typing import Any

from biotrial.schema.store.database import Database

Values = dict[str, Any]


def rows_of(database: Database, table: str, where: str = "1 = 1") -> Iterator[Values]:
    found = database.execute(f"SELECT * FROM {table} WHERE {where} ORDER BY id")
    names = [column[0] for column in found.description]
    return (dict(zip(names, row, strict=True)) for row in found)


def rows_with(database: Database, table: str, column: str, ids: Iterable[int]) -> Iterator[Values]:
    return rows_of(database, table, f"{column} IN ({', '.join(map(str, ids))})")


def distinct(database: Database, table: str, *columns: str) -> set[tuple[Any, ...]]:
    return set(database.execute(f"SELECT {', '.join(columns)} FROM {table}"))


def insert(database: Database, table: str, row: Values) -> int:
    """It gets a new id, which is returned."""
    names = [name for name in row if name != "id"]
    added = database.execute(
        f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})",
        [row[name] for name in names],
    )
    return added.lastrowid or 0


def update(database: Database, table: str, id_: int, new: Values) -> None:
    settings = ", ".join(f"{name} = ?" for name in new)
    database.execute(f"UPDATE {table} SET {settings} WHERE id = ?", [*new.values(), id_])


def put(database: Database, table: str, row: Values, *replacing: str) -> None:
    """Add it; or, if its `uid` is there, give that row these of its columns."""
    settings = ", ".join(f"{name} = excluded.{name}" for name in replacing)
    database.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) "
        f"ON CONFLICT (uid) DO UPDATE SET {settings}",
        [*row.values()],
    )


def update_column(database: Database, table: str, column: str, new: dict[int, Any]) -> None:
    """`new` gives the value for each id."""
    database.connection.executemany(
        f"UPDATE {table} SET {column} = ? WHERE id = ?", zip(new.values(), new, strict=True)
    )
