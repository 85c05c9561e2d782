"""The record of each import and its bad rows, as the importer and the follower keep it."""

import re
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

from biotrial.schema.clock import now
from biotrial.schema.records import Ints
from biotrial.schema.store.database import Database
from biotrial.schema.store.series import RowSeries
from biotrial.schema.store.views.zones import add_offsets


class ImportedFile(NamedTuple):
    number: int
    name: str
    digest: str
    size: int  # the bytes behind `digest`; 0 if it is not that of one file
    imported: int
    added: int
    series: str | None
    # None unless it was followed. Then its header line; or, if the log was emptied under a writer
    # that went on with no header, the last header and any half of a line that was left.
    opening: str | None

    @property
    def log(self) -> str:
        """Its name, without the number of a followed log's generation."""
        return re.sub(r" \(\d+\)$", "", self.name)


def _files(database: Database, condition: str, *values: object) -> list[ImportedFile]:
    rows = database.execute(
        "SELECT id, name, digest, coalesce(size, 0), imported, added, series, opening "
        f"FROM sources WHERE {condition} ORDER BY size, id",
        values,
    )
    return [ImportedFile(*row) for row in rows]


def with_digest(database: Database, digest: str) -> list[ImportedFile]:
    return _files(database, "withdrawn IS NULL AND digest = ?", digest)


def with_name(database: Database, name: str) -> list[ImportedFile]:
    return _files(database, "withdrawn IS NULL AND size > 0 AND name = ?", name)


def no_larger_than(database: Database, size: int) -> list[ImportedFile]:
    """The smallest first."""
    return _files(database, "withdrawn IS NULL AND size BETWEEN 1 AND ?", size)


def with_rows_of_their_own(database: Database) -> list[ImportedFile]:
    """Those that added attempts or set rows aside, withdrawn ones too."""
    return _files(database, "added OR id IN (SELECT source_id FROM skipped_rows)")


def first_of_any(database: Database, attempt_ids: Ints) -> ImportedFile | None:
    """An import that added one of these attempts."""
    own = "id IN (SELECT source_id FROM attempts WHERE id IN (SELECT value FROM json_each(?)))"
    return min(_files(database, own, str(attempt_ids.tolist())), default=None)


def openings(database: Database) -> list[str]:
    query = "SELECT DISTINCT opening FROM sources WHERE opening <> '' AND withdrawn IS NULL"
    return [opening for (opening,) in database.execute(query)]


def folders_by_device(database: Database) -> dict[str, str]:
    """The folder, within a followed one, from which each device's first file came."""
    found = database.execute(
        """SELECT d.name, s.name, min(s.id) FROM attempts a JOIN sources s ON s.id = a.source_id
        JOIN transactions t ON t.id = a.transaction_id JOIN devices d ON d.id = t.device_id
        WHERE a.source_id IN (SELECT id FROM sources WHERE name LIKE '%/%') GROUP BY d.id"""
    )
    return {device: name.rpartition("/")[0] for device, name, _ in found}


def begin(database: Database, name: str, format: str, digest: str, timezone: str | None) -> int:
    """Returns the new import's number."""
    number = database.execute(
        "INSERT INTO sources (uid, name, format, digest, imported, timezone, added) "
        "VALUES (?, ?, ?, ?, ?, ?, 0)",
        (uuid.uuid4().hex, name, format, digest, now(), timezone),
    ).lastrowid
    assert number
    if timezone:
        add_offsets(database, timezone)
    return number


def finish(
    database: Database,
    number: int,
    digest: str,
    size: int | None,
    added: int,
    series: RowSeries | None,
) -> None:
    database.execute(
        "UPDATE sources SET digest = ?, size = ?, imported = ?, added = added + ?, "
        "series = ?, series_length = ?, series_sample = ? WHERE id = ?",
        (digest, size, now(), added, *(astuple(series) if series else [None] * 3), number),
    )


def discard(database: Database, number: int) -> None:
    """One that has added nothing."""
    database.execute("DELETE FROM repeats WHERE source_id = ?", (number,))
    database.execute("DELETE FROM sources WHERE id = ?", (number,))


def set_opening(database: Database, name: str, digest: str, opening: str) -> None:
    update = "UPDATE sources SET opening = ? WHERE name = ? AND digest = ?"
    database.execute(update, (opening, name, digest))


def take_skipped(database: Database, number: int) -> list[int]:
    """Delete an import's bad rows, and return their lines."""
    rows = "FROM skipped_rows WHERE source_id = ?"
    lines = [line for (line,) in database.execute(f"SELECT line {rows}", (number,))]
    database.execute(f"DELETE {rows}", (number,))
    return lines


def add_skipped(
    database: Database,
    number: int,
    rows: Sequence[tuple[int | None, str, str | None]],
    *,
    replacing: bool,
) -> None:
    """Each is a line, a problem and a text. `replacing` drops as many of the same texts."""
    if replacing and (ours := Counter(text for *_, text in rows if text)):
        for id_, text in database.execute("SELECT id, text FROM skipped_rows").fetchall():
            if ours[text] > 0:
                ours[text] -= 1
                database.execute("DELETE FROM skipped_rows WHERE id = ?", (id_,))
    database.connection.executemany(
        "INSERT INTO skipped_rows (source_id, line, problem, text) VALUES (?, ?, ?, ?)",
        [(number, *row) for row in rows],
    )
