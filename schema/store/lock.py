"""The lock file on which writers of one database take turns.

Before SQLite 3.51.3, a checkpoint during another connection's commit can lose pages. Holding this
lock for each commit and each checkpoint rules that out. It also lets a command wait out an import
of any length, where SQLite's own wait would give up.
"""

import math
import random
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from biotrial.schema.errors import Busy

POLL_SECONDS = 0.002


class WriteLock:
    """Re-entrant. The system frees it if its holder dies.

    The file is an empty SQLite database, locked by beginning a transaction. That works alike on
    every platform and between threads, and is quicker than a file-locking library.
    """

    def __init__(self, database: Path, mode: int) -> None:
        path = Path(f"{database}.lock")
        is_new = not path.exists()
        self._name = database
        self._file = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
        if is_new:
            path.chmod(mode)
        self._wait_for("PRAGMA journal_mode = MEMORY", math.inf)

    @contextmanager
    def held(self, patience: float = math.inf) -> Iterator[None]:
        """Raises `Busy` if it is not free within `patience` seconds."""
        if self._file.in_transaction:
            yield
            return
        self._wait_for("BEGIN IMMEDIATE", patience)
        try:
            yield
        finally:
            self._file.execute("ROLLBACK")

    def close(self) -> None:
        self._file.close()

    def _wait_for(self, statement: str, patience: float) -> None:
        until = time.monotonic() + patience
        while True:
            try:
                self._file.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
            if time.monotonic() >= until:
                raise Busy(f"{self._name} is being written to by another program")
            time.sleep(random.uniform(0, POLL_SECONDS))
