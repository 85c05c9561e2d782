"""The people of a trial, in the `subjects` table."""

from typing import Any

from biotrial.schema.store.database import Database

IN_THE_CREW = "coalesce(recruited, consent, consent_date, demographics) IS NOT NULL"
_MEMBERS = "SELECT name, consent, consent_date, demographics, recruited FROM subjects"


def member_rows(database: Database, name: str | None = None) -> list[Any]:
    """Of everyone in order of arrival, or of one person."""
    if name is None:
        return database.execute(f"{_MEMBERS} ORDER BY id").fetchall()
    return database.execute(f"{_MEMBERS} WHERE name = ?", (name,)).fetchall()


def update_member(database: Database, name: str, *details: object) -> None:
    """`details` are the consent, its date, the demographics and the time of recruitment."""
    database.execute(
        "UPDATE subjects SET consent = ?, consent_date = ?, demographics = ?, recruited = ? "
        "WHERE name = ?",
        (*details, name),
    )


def refusers(database: Database) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM subjects WHERE NOT consent")]


def recruits(database: Database) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM subjects WHERE recruited")]


def crew_names(database: Database) -> list[str]:
    query = f"SELECT name FROM subjects WHERE {IN_THE_CREW} ORDER BY id"
    return [name for (name,) in database.execute(query)]


def crew_without_records(database: Database) -> list[str]:
    seen = "SELECT subject_id FROM transactions WHERE subject_id NOT NULL"
    query = f"SELECT name FROM subjects WHERE {IN_THE_CREW} AND id NOT IN ({seen})"
    return [name for (name,) in database.execute(query)]


def has_crew(database: Database) -> bool:
    """Recording one person's refusal does not make a crew."""
    return bool(database.value("SELECT 1 FROM subjects WHERE recruited AND consent IS NOT 0"))


def has_roll(database: Database) -> bool:
    return bool(database.value("SELECT 1 FROM subjects WHERE recruited OR NOT consent"))


def last_subject(database: Database) -> int:
    last: int = database.value("SELECT coalesce(max(id), 0) FROM subjects")
    return last


def subjects_after(database: Database, id_: int) -> list[tuple[int, str]]:
    query = "SELECT id, name FROM subjects WHERE id > ? ORDER BY id"
    return database.execute(query, (id_,)).fetchall()


def trait_names(database: Database) -> list[str]:
    query = "SELECT DISTINCT j.key FROM subjects, json_each(demographics) j"
    return [trait for (trait,) in database.execute(query)]
