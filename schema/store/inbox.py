"""The inbox's file: a small trial in which live records wait out a long write."""

import json
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from biotrial.schema.errors import DatabaseError
from biotrial.schema.store import layout
from biotrial.schema.store.crew import IN_THE_CREW
from biotrial.schema.store.database import Database, connect
from biotrial.schema.store.opening import companion, is_open_elsewhere, is_writable
from biotrial.schema.store.trial_file import TrialFile, holds_anything
from biotrial.schema.store.withdrawals import BY_OWN_KEY

INBOX = ".inbox"  # after the name of its trial
CHANGED_SUBJECTS = "id IN changed_subjects"
_COPIED = {
    "trial": "1 = 1",
    "plans": "1 = 1",
    "withdrawals": "1 = 1",
    "erased_transactions": BY_OWN_KEY,
    "retentions": "1 = 1",
    "subjects": IN_THE_CREW,
}
_OWN_LAYOUT = (
    "CREATE TABLE owner (inode TEXT, fetched_attempts INTEGER)",
    "CREATE TABLE fetched (key TEXT PRIMARY KEY)",
    "CREATE TABLE changed_subjects (id INTEGER)",
    """CREATE TRIGGER subject_changed AFTER UPDATE ON subjects
        BEGIN INSERT INTO changed_subjects VALUES (NEW.id); END""",
)


def inbox_of(trial: TrialFile) -> Path:
    return Path(f"{trial.file}{INBOX}")


class InboxFile(Database):
    is_partial = True

    def __init__(self, trial: TrialFile) -> None:
        self.trial = trial
        path = inbox_of(trial)
        path.touch(trial.mode)
        super().__init__(path, connect(path))

    def prepare_for_writing(self) -> None:
        super().prepare_for_writing()
        self.execute("PRAGMA synchronous = EXTRA")  # a commit here is the deletion of a journal

    @property
    def is_laid_out(self) -> bool:
        return bool(self.value("SELECT 1 FROM sqlite_master"))

    def lay_out(self) -> None:
        with self.trial.reading():
            layout.copy_layout(self.trial.connection, self.connection)
            for table, where in _COPIED.items():
                self._copy(table, where)
        for statement in _OWN_LAYOUT:
            self.execute(statement)
        self.execute("INSERT INTO owner VALUES (?, 0)", (str(self.trial.inode[1]),))

    def mark_fetched(self, starts: Collection[str]) -> list[str]:
        """Returns those of these families of keys that had not been fetched before."""
        query = "SELECT value FROM json_each(?) WHERE value NOT IN fetched"
        new = self.execute(query, (json.dumps([*starts]),)).fetchall()
        self.connection.executemany("INSERT INTO fetched VALUES (?)", new)
        return [start for (start,) in new]

    def note_origins(self, imports: list[int]) -> None:
        """Of each attempt fetched, so that a merge of the inbox credits it to the same import."""
        self._copy("sources", f"id IN ({', '.join(map(str, set(imports)))})")
        self.execute("UPDATE owner SET fetched_attempts = fetched_attempts + ?", (len(imports),))

    def fetched_imports(self) -> list[int]:
        return [id_ for (id_,) in self.execute("SELECT id FROM sources")]

    def _copy(self, table: str, where: str) -> None:
        rows = self.trial.execute(f"SELECT * FROM {table} WHERE {where}")
        marks = ", ".join("?" * len(rows.description))
        self.connection.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", rows)


def waiting_attempts(inbox: Path) -> int:
    """Those that were logged to it, and not fetched from the trial."""
    with suppress(sqlite3.Error), closing(connect(inbox)) as connection:
        query = "SELECT count(*) - (SELECT fetched_attempts FROM owner) FROM attempts"
        return int(connection.execute(query).fetchone()[0])
    return 0


def reclaim_inbox(trial: Path) -> None:
    """If the trial was renamed within its folder, give the new name to the inbox that it left."""
    if not trial.is_file() or holds_anything(own := companion(trial, INBOX)):
        return
    for stray in own.parent.glob(f"?*{INBOX}"):
        old = stray.with_suffix("")
        if old.exists() or not _belongs_to(stray, trial):
            continue
        # Commits under two names go to two write-ahead logs, which together would damage the file.
        if not is_writable(trial):
            remedy = f"Copy both to a place where you can write, as NAME and NAME{INBOX}"
        elif companion(old, "-shm").exists() and is_open_elsewhere(trial):
            remedy = "Stop the programs that have the database open, and try again"
        elif holds_anything(companion(old, "-wal")):
            remedy = f"Rename it to {own.name}, and {old.name}-wal to {own.stem}-wal"
        else:
            with suppress(FileNotFoundError):
                stray.rename(own)
            return
        if stray.exists():  # or else another command has just reclaimed it
            raise DatabaseError(
                f"{trial} was renamed, and its latest attempts are still in {stray.name}. {remedy}"
            )


def _belongs_to(inbox: Path, trial: Path) -> bool:
    """The very file, since a copy of the trial must not take the inbox from it."""
    query = "SELECT file_uid FROM trial"
    with suppress(sqlite3.Error, OSError), closing(connect(inbox)) as waiting:
        if waiting.execute("SELECT inode FROM owner").fetchone() == (str(trial.stat().st_ino),):
            with closing(connect(trial, "immutable=1")) as alone:  # an inode may be used again
                return bool(waiting.execute(query).fetchone() == alone.execute(query).fetchone())
    return False
