"""Imports files into a trial, all or nothing, and records where the attempts came from."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from biotrial.collector.intake import Intake
from biotrial.collector.source import Source
from biotrial.collector.writer import Stored, Writer
from biotrial.schema.clock import now
from biotrial.schema.database import storing


@dataclass(frozen=True)
class Imported:
    source: Source
    stored: Stored


def import_sources(
    path: Path | str, sources: Iterable[Source], *, skip_bad: bool = False
) -> list[Imported]:
    """Creates the trial if need be."""
    with storing(path) as database:
        writer = Writer(database)
        return [import_source(writer, source, skip_bad=skip_bad) for source in sources]


def import_source(writer: Writer, source: Source, *, skip_bad: bool = False) -> Imported:
    database = writer.database
    seen = database.value("SELECT 1 FROM sources WHERE digest = ?", (source.digest,))
    source_id = database.execute(
        "INSERT INTO sources (name, format, digest, imported, added) VALUES (?, ?, ?, ?, 0)",
        (Path(source.name).name, source.format, source.digest, now()),
    ).lastrowid
    intake = Intake(source, skip_bad=skip_bad)
    stored = intake.store(writer, source_id=source_id)
    if seen and not stored.added:
        database.execute("DELETE FROM sources WHERE id = ?", (source_id,))
    else:
        database.execute("UPDATE sources SET added = ? WHERE id = ?", (stored.added, source_id))
        database.connection.executemany(
            "INSERT INTO skipped_rows (source_id, line, problem, text) VALUES (?, ?, ?, ?)",
            [(source_id, line, str(p), p.row) for line, p in reversed(intake.skipped.items())],
        )
    return Imported(source, stored)
