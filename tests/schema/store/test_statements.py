from contextlib import suppress
from pathlib import Path

from sqlmodel import col, delete, insert, select, update

from biotrial.collector.trials.access import storing
from biotrial.schema.store.statements import run
from biotrial.schema.tables.imports import ImportRow


def record(name: str):
    return insert(ImportRow).values(uid=name, name=name, format="csv", digest="", imported=2**50)


def test_each_kind_of_statement_runs_with_its_values_bound(tmp_path: Path):
    with storing(tmp_path / "t.db") as database:
        ids = [run(database, record(name)).lastrowid for name in ("a", "b'; --", ":c")]
        assert ids == [1, 2, 3]
        chosen = col(ImportRow.name).in_(["b'; --", ":c"])
        assert run(database, update(ImportRow).where(chosen).values(added=7)).rowcount == 2
        assert run(database, delete(ImportRow).where(col(ImportRow.id) == 3)).rowcount == 1
        rows = run(database, select(ImportRow.name, ImportRow.added, ImportRow.imported)).fetchall()
        assert rows == [("a", 0, 2**50), ("b'; --", 7, 2**50)]


def test_a_statement_is_undone_with_the_write_that_holds_it(tmp_path: Path):
    with storing(tmp_path / "t.db") as database:
        with suppress(ZeroDivisionError), database.writing():
            run(database, record("a"))
            raise ZeroDivisionError
        assert run(database, select(ImportRow.id)).fetchall() == []
