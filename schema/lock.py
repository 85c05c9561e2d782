"""The lock file on which writers of one trial take turns.

Before SQLite 3.51.3, a checkpoint during another connection's commit can lose pages. Checkpoints
run inside commits, so holding this lock for each commit rules that out. It also lets a live
station wait out a bulk import of any length, where SQLite's own wait would give up.
"""

import random
import sqlite3
import time
from pathlib import Path

POLL_SECONDS = 0.002


class WriteLock:
    """Re-entrant. The system frees it if its holder dies.

    The file is an empty SQLite database, locked by beginning a transaction. That works alike on
    every platform and between threads, and is quicker than a file-locking library.
    """

    def __init__(self, trial: Path, mode: int) -> None:
        path = Path(f"{trial.resolve()}.lock")
        is_new = not path.exists()
        self._file = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        if is_new:
            path.chmod(mode)
        self._depth = 0
        self._wait_for("PRAGMA journal_mode = MEMORY")

    def __enter__(self) -> None:
        if not self._depth:
            self._wait_for("BEGIN IMMEDIATE")
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._file.execute("ROLLBACK")

    def close(self) -> None:
        self._file.close()

    def _wait_for(self, statement: str) -> None:
        while True:
            try:
                self._file.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
            time.sleep(random.uniform(0, POLL_SECONDS))
