"""Imports a source into a trial, and records where its attempts came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from biotrial.collector.importing.duplicate_imports import AS_NEW, Keyer, LooksRepeated
from biotrial.collector.ingest.ingestion import Ingestion
from biotrial.collector.ingest.polled_copies import copies
from biotrial.collector.ingest.source import Source
from biotrial.collector.ingest.source_facts import SourceFacts
from biotrial.collector.ingest.writer import Conflict, Stored, Writer
from biotrial.collector.privacy.erasure_filter import admit_bad_rows
from biotrial.collector.privacy.redaction import Redactor, changed
from biotrial.collector.truth.trials import refuse_joined_copies
from biotrial.schema.advice import Advice, Command, Message, Option
from biotrial.schema.errors import BadInput, BiotrialError, Problem, plural, quote
from biotrial.schema.headers import is_export
from biotrial.schema.records import Transactions
from biotrial.schema.store import imports, polling, provenance, trail
from biotrial.schema.store.blocks import last_id, seal_all
from biotrial.schema.store.database import Database
from biotrial.schema.store.imports import ImportedFile
from biotrial.schema.store.withdrawals import deletion_horizon
from biotrial.schema.truth import Truth
from biotrial.schema.vocabulary import Caveat

LONGEST_KEPT = 100_000  # characters of a bad row


@dataclass(frozen=True)
class Imported:
    source: Source
    stored: Stored
    problems: Sequence[Problem] = ()  # of the rows that were set aside
    missing_pairs: int | None = None  # after a file of offline scores, which `stored` then counts
    truth: Truth | None = None  # after a file of scans, if the gate's log is there to join


@dataclass(frozen=True)
class Resumed:
    """An import whose file has grown since."""

    earlier: ImportedFile
    lines: int  # how many of them were read then
    in_part: bool = False  # the source holds only the new lines, and their transactions' others


@dataclass
class Carried:
    """What an import needs of a file's earlier lines, if it is given only the later ones."""

    placed: bytearray = field(default_factory=bytearray)  # see `Keyer`
    gaps: Caveat = SourceFacts.gaps
    skipped: int = 0


def import_source(
    writer: Writer,
    source: Source,
    *,
    skip_bad: bool = False,
    resumed: Resumed | None = None,
    carried: Carried | None = None,
) -> Imported:
    """Call within one write, which must roll back if this raises. It updates `carried`."""
    database, carried = writer.database, carried or Carried()
    twin = None if resumed or source.as_new else _twin(database, source)
    source_id = resumed.earlier.number if resumed else record_import(database, source)
    keyer = Keyer(database, source, source_id, writer.series, source.as_new, carried.placed)
    ingestion = Ingestion(source, skip_bad=skip_bad)
    facts = ingestion.intake.facts
    facts.gaps = carried.gaps
    if resumed:
        _resume(database, resumed, keyer, ingestion)
    elif horizon := deletion_horizon(database):
        ingestion.wanted = keyer.without_deleted(horizon, twin)
    newest = last_id(database, Transactions)
    try:
        stored = ingestion.store(writer, source_id=source_id, keyer=keyer)
    except Conflict as conflict:
        raise BadInput(source.name, conflict.problems, _remedy(keyer)) from None
    stored += Stored(skipped=carried.skipped, expired=keyer.deleted)
    closed = carried.gaps & ~facts.gaps
    carried.gaps, carried.skipped = facts.gaps, stored.skipped
    if resumed and "caveats" not in source.headers and Caveat.NO_ACQUISITIONS in closed:
        # A new line may show that the file can tell more than its earlier lines did.
        writer.close_gaps(provenance.first_from(database, source_id), Caveat.NO_ACQUISITIONS)
    if stored.added and is_export(source.headers):
        refuse_joined_copies(database, source_id, source.name)
    if source.format in polling.VENDORS and not source.as_new and polling.has_polled(database):
        _refuse_polled(database, source, range(newest + 1, last_id(database, Transactions) + 1))
    series = keyer.finish()
    keyer.refuse_edits(ingestion.lookalikes)
    if not (twin or resumed):
        keyer.refuse_presumed(ingestion.presumed)
    seal_all(database)
    problems = sorted(ingestion.intake.skipped.values(), key=lambda problem: problem.line or 0)
    if twin and not stored.added:
        imports.discard(database, source_id)
        trail.add_remarks(database, twin.number, source.searches)  # now named with other pages
        if series and twin.name != source.file_name:
            same = f"It is the same as import {twin.number}, {quote(twin.name)}."
            new = " If its attempts are new ones that went the same way, add "
            source.notes.append(Message(same, Advice(new, AS_NEW, ".")))
        return Imported(source, stored, problems)
    # Only rows that were set aside then can be new now.
    if twin and stored.added > len(imports.take_skipped(database, twin.number)):
        likeness = f"is import {twin.number} again, but these options would read it differently"
        raise LooksRepeated(source, likeness, twin.number)
    if stored.added:
        keyer.refuse_remapped()
    imports.finish(database, source_id, source.digest, source.size, stored.added, series)
    trail.drop_remarks(database, source_id)  # those of a grown file speak for all of it
    trail.add_remarks(database, source_id, source.remarks)
    if stored.repeated and not resumed:
        trail.cover_remarks(database, source_id)
    # A bad row in two exports of one log is one bad row.
    keep_bad_rows(database, source_id, problems, replacing=stored.repeated > 0 and not resumed)
    return Imported(source, stored, problems)


def _refuse_polled(database: Database, source: Source, added: Sequence[int]) -> None:
    if not (found := copies(database, added, polled=False)):
        return
    event, twin = found[0]
    remedy = Advice(" Export only the events from before polling began.")
    if event.serial:
        name = Option("set", ("device", twin.device))
        if len({each.device for each, _ in found}) > 1:
            name = Option("map", (f"device:{event.device}", twin.device))
        remedy = Advice(" Name its devices and site as the poller does, such as with ", name, ".")
    raise BiotrialError(
        f"{source.name} holds {plural(len({each for each, _ in found}), 'event')} that were "
        f"already polled, from device {quote(twin.device)}. They would count twice, so nothing "
        "was stored.",
        remedy,
        Advice(" If they are another device's own events, add ", AS_NEW, "."),
    )


def keep_bad_rows(
    database: Database, source_id: int, problems: Sequence[Problem], *, replacing: bool
) -> None:
    kept = admit_bad_rows(database, problems)
    rows = [(bad.line, str(bad), bad.row and bad.row[:LONGEST_KEPT]) for bad in kept]
    imports.add_skipped(database, source_id, rows, replacing=replacing)


def _twin(database: Database, source: Source) -> ImportedFile | None:
    """The latest import of the same bytes."""
    same = imports.with_digest(database, source.digest)
    return max((f for f in same if f.name == source.file_name or not source.by_path), default=None)


def record_import(database: Database, source: Source) -> int:
    names = [source.file_name]
    (name,) = changed(names, Redactor.of_withdrawals(database).labels(names))
    return imports.begin(database, name, source.format, source.digest, source.timezone)


def _resume(database: Database, resumed: Resumed, keyer: Keyer, ingestion: Ingestion) -> None:
    """Pass over what is stored, and try again the rows that were set aside."""
    keyer.go_on_with(resumed.earlier.series or "")
    skipped = [] if resumed.in_part else imports.take_skipped(database, resumed.earlier.number)
    if resumed.lines:
        ingestion.wanted = lambda lines: (lines > resumed.lines) | np.isin(lines, skipped)


def _remedy(keyer: Keyer) -> Message:
    return Message(
        "Nothing was stored. If these are new transactions whose numbers restart, add ",
        AS_NEW if keyer.keys.series else Option("keys_per_file", True),
        ". If the file replaces an earlier import, first withdraw that: see ",
        Command("imports", function="list_imports"),
        ". To change one stored record, use ",
        Command("amend"),
        ".",
    )
