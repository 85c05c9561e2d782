"""Finds the import that a followed file's bytes continue.

How far a file was read is part of its import's record, as a size and a hash. So a restart, a
rename and a rotation all come to finding the import that read the start of these bytes. A log that
starts afresh under its old name is a new generation: `log.csv (2)`.
"""

import hashlib
import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from biotrial.collector.files.delimited import find_dialect
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.options import ReadOptions
from biotrial.schema.store.database import Database


class Generation(NamedTuple):
    number: int  # of the import
    name: str
    size: int
    added: int
    # Its header line. If the log was emptied under a writer that went on with no header, that of
    # the generation before, and any half of a line that was left there: both count as its start.
    opening: str | None

    @property
    def log(self) -> str:
        return re.sub(r" \(\d+\)$", "", self.name)


_GENERATIONS = "SELECT id, name, size, added, opening, digest FROM sources WHERE withdrawn IS NULL"


def continued_by(database: Database, content: bytes) -> Iterator[Generation]:
    """The imports that read a start of these bytes, the longest last."""
    digest, hashed = hashlib.sha256(), 0
    query = f"{_GENERATIONS} AND size BETWEEN 1 AND ? ORDER BY size, id"
    for *columns, expected in database.execute(query, (len(content),)).fetchall():
        generation = Generation(*columns)
        digest.update(memoryview(content)[hashed : generation.size])
        hashed = generation.size
        if digest.hexdigest() == expected:
            yield generation


def of_log(database: Database, log: str) -> list[Generation]:
    """Oldest first."""
    found = []
    for number in count(1):
        query = f"{_GENERATIONS} AND name = ? AND size > 0 ORDER BY id DESC"
        if not (row := database.execute(query, (name_of(log, number),)).fetchone()):
            break
        found.append(Generation(*row[:-1]))
    return found


def name_of(log: str, number: int) -> str:
    return log if number == 1 else f"{log} ({number})"


def openings(database: Database) -> list[str]:
    query = "SELECT DISTINCT opening FROM sources WHERE opening NOT NULL AND withdrawn IS NULL"
    return [opening for (opening,) in database.execute(query)]


def folders_by_device(database: Database) -> dict[str, str]:
    """The folder, within a followed one, from which each device's first file came."""
    found = database.execute(
        """SELECT d.name, s.name, min(s.id) FROM attempts a JOIN sources s ON s.id = a.source_id
        JOIN transactions t ON t.id = a.transaction_id JOIN devices d ON d.id = t.device_id
        WHERE a.source_id IN (SELECT id FROM sources WHERE name LIKE '%/%') GROUP BY d.id"""
    )
    return {device: name.rpartition("/")[0] for device, name, _ in found}


def header_of(file: Input, options: ReadOptions) -> str | None:
    """The line that names a table's columns, if it has one."""
    dialect = find_dialect(file.first_lines, options)
    return file.first_lines[dialect.header_line - 1] + "\n" if dialect.strength else None
