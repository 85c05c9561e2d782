"""The tables that give a name an id: devices, subjects, labels, policies and factors."""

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


def name_of(database: Database, table: str, id_: object) -> str | None:
    found: str | None = database.value(f"SELECT name FROM {table} WHERE id = ?", (id_,))
    return found


def names_in(database: Database, table: str) -> dict[int, str]:
    """Every name, by its id."""
    return dict(database.execute(f"SELECT id, name FROM {table}"))
