"""Imports a source into a trial, and records where its attempts came from."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from biotrial.collector.importing.duplicate_imports import Keyer, LooksRepeated
from biotrial.collector.ingest.ingestion import Ingestion
from biotrial.collector.ingest.source import Source
from biotrial.collector.ingest.writer import Conflict, Stored, Writer
from biotrial.collector.privacy.erasure_filter import admit_bad_rows
from biotrial.collector.privacy.redaction import Redactor, changed
from biotrial.schema.clock import now
from biotrial.schema.errors import BadInput, Problem, quote
from biotrial.schema.store import provenance
from biotrial.schema.store.blocks import seal_all
from biotrial.schema.store.database import Database
from biotrial.schema.vocabulary import Caveat

LONGEST_KEPT = 100_000  # characters of a bad row
CONFLICT_REMEDY = (
    "Nothing was stored. If these are new transactions whose numbers restart, add {option}. "
    "If the file replaces an earlier import, first withdraw that: see `biotrial imports`. "
    "To change one stored record, use `biotrial amend`."
)


@dataclass(frozen=True)
class Imported:
    source: Source
    stored: Stored
    problems: Sequence[Problem] = ()  # of the rows that were set aside


@dataclass(frozen=True)
class Resumed:
    """An import whose file has grown since."""

    source_id: int
    lines: int  # how many of them were read then


def import_source(
    writer: Writer, source: Source, *, skip_bad: bool = False, resumed: Resumed | None = None
) -> Imported:
    """Call within one write, which must roll back if this raises."""
    database = writer.database
    twin = database.value(
        "SELECT max(id) FROM sources WHERE digest = ? AND withdrawn IS NULL AND (name = ? OR ?)",
        (source.digest, source.file_name, not source.by_path),
    )
    source_id = resumed.source_id if resumed else _record(database, source)
    keyer = Keyer(database, source, source_id, sure=source.as_new)
    ingestion = Ingestion(source, skip_bad=skip_bad)
    if resumed:
        _resume(database, resumed, keyer, ingestion)
    try:
        stored = ingestion.store(writer, source_id=source_id, keyer=keyer)
    except Conflict as conflict:
        remedy = CONFLICT_REMEDY.format(
            option="--as-new" if keyer.keys.series else "--keys-per-file"
        )
        raise BadInput(source.name, conflict.problems, remedy) from None
    if (
        resumed
        and "caveats" not in source.headers
        and Caveat.NO_ACQUISITIONS not in ingestion.intake.facts.gaps
    ):
        # A new line may show that the file can tell more than its earlier lines did.
        writer.close_gaps(provenance.first_from(database, source_id), Caveat.NO_ACQUISITIONS)
    series = keyer.finish()
    keyer.refuse_edits(ingestion.lookalikes)
    seal_all(database)
    problems = sorted(ingestion.intake.skipped.values(), key=lambda problem: problem.line or 0)
    if twin and not (resumed or source.as_new):
        if not stored.added:
            database.execute("DELETE FROM repeats WHERE source_id = ?", (source_id,))
            database.execute("DELETE FROM sources WHERE id = ?", (source_id,))
            name = database.value("SELECT name FROM sources WHERE id = ?", (twin,))
            if series and name != source.file_name:
                source.notes.append(
                    f"It is the same as import {twin}, {quote(name)}. If its attempts are new ones "
                    "that went the same way, add --as-new."
                )
            return Imported(source, stored, problems)
        # Only rows that were set aside then can be new now.
        if stored.added > database.value(f"SELECT count(*) {_SKIPPED}", (twin,)):
            likeness = f"is import {twin} again, but these options make other records of it"
            raise LooksRepeated(source, likeness, twin)
        database.execute(f"DELETE {_SKIPPED}", (twin,))
    database.execute(
        "UPDATE sources SET digest = ?, size = ?, imported = ?, added = added + ?, "
        "series = ?, series_length = ?, series_sample = ? WHERE id = ?",
        (
            *(source.digest, source.size, now(), stored.added),
            *(astuple(series) if series else [None] * 3),
            source_id,
        ),
    )
    _record_skipped(database, source_id, problems, overlaps=stored.repeated > 0 and not resumed)
    return Imported(source, stored, problems)


_SKIPPED = "FROM skipped_rows WHERE source_id = ?"


def _record(database: Database, source: Source) -> int:
    (name,) = changed(
        [source.file_name], Redactor.of_withdrawals(database).labels([source.file_name])
    )
    source_id = database.execute(
        "INSERT INTO sources (uid, name, format, digest, imported, timezone, added) "
        "VALUES (?, ?, ?, ?, ?, ?, 0)",
        (uuid.uuid4().hex, name, source.format, source.digest, now(), source.timezone),
    ).lastrowid
    assert source_id
    return source_id


def _resume(database: Database, resumed: Resumed, keyer: Keyer, ingestion: Ingestion) -> None:
    """Pass over what is stored, and try again the rows that were set aside."""
    which = (resumed.source_id,)
    keyer.keys.series = database.value("SELECT series FROM sources WHERE id = ?", which) or ""
    keyer.sure = True
    skipped = [line for (line,) in database.execute(f"SELECT line {_SKIPPED}", which)]
    if resumed.lines:
        ingestion.wanted = lambda lines: (lines > resumed.lines) | np.isin(lines, skipped)
    database.execute(f"DELETE {_SKIPPED}", which)


def _record_skipped(
    database: Database, source_id: int, problems: Sequence[Problem], *, overlaps: bool
) -> None:
    problems = admit_bad_rows(database, problems)
    texts = [problem.row and problem.row[:LONGEST_KEPT] for problem in problems]
    if overlaps and problems:  # a bad row in two exports of one log is one bad row
        ours = Counter(filter(None, texts))
        for row, text in database.execute("SELECT id, text FROM skipped_rows").fetchall():
            if ours[text] > 0:
                ours[text] -= 1
                database.execute("DELETE FROM skipped_rows WHERE id = ?", (row,))
    messages = list(map(str, problems))
    database.connection.executemany(
        "INSERT INTO skipped_rows (source_id, line, problem, text) VALUES (?, ?, ?, ?)",
        [(source_id, p.line, *kept) for p, *kept in zip(problems, messages, texts, strict=True)],
    )
