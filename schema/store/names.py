"""The tables that give a name an id: devices, subjects, labels, policies and factors."""

import json
from collections.abc import Sequence

from biotrial.schema.store.database import Database


def find_id(database: Database, table: str, name: str) -> int | None:
    found: int | None = database.value(f"SELECT id FROM {table} WHERE name = ?", (name,))
    return found


def id_of(database: Database, table: str, name: str) -> int:
    """The name's id. A new name is added."""
    insert = f"INSERT INTO {table} (name) VALUES (?)"
    found = find_id(database, table, name) or database.execute(insert, (name,)).lastrowid
    assert found
    return found


def ids_of(database: Database, table: str, names: Sequence[str]) -> list[int]:
    """As `id_of`, with one look-up for those that are there already."""
    query = f"SELECT name, id FROM {table} WHERE name IN (SELECT value FROM json_each(?))"
    found = dict(database.execute(query, (json.dumps(names),))) if len(names) > 1 else {}
    return [found.get(name) or id_of(database, table, name) for name in names]


def name_of(database: Database, table: str, id_: object) -> str | None:
    found: str | None = database.value(f"SELECT name FROM {table} WHERE id = ?", (id_,))
    return found


def names_in(database: Database, table: str) -> dict[int, str]:
    """Every name, by its id."""
    return dict(database.execute(f"SELECT id, name FROM {table}"))
