"""Erases people who withdraw. Only the count of them, and hashes that keep them out, remain."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from biotrial.collector.privacy import erasure_filter, removal, tombstones
from biotrial.collector.privacy.redaction import Redactor, Trace, plain, widen, withdrawn_among
from biotrial.collector.trials.access import deliver, read_trial, write_trial
from biotrial.schema.clock import now
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.records import Mask, Records
from biotrial.schema.store import blocks
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_with_ids
from biotrial.schema.store.maintenance import leave_no_trace, listed, rewriting


@dataclass(frozen=True)
class Erased:
    transactions: (
        int  # that they made, in which they were claimed, or that a device took for theirs
    )
    attempts: int
    candidates: int  # places in other people's candidate lists, which keep their rank and score
    spellings: Sequence[str] = field(default=(), compare=False)  # other than those given
    left_in: Sequence[str] = field(default=(), compare=False)  # names that may mean something else


def erase(
    trial: Path | str,
    *subjects: str,
    unseen: bool = False,
    exact: bool = False,
    everywhere: bool = False,
    dry_run: bool = False,
) -> Erased:
    """Remove these people from a trial for good. Repeating it does no harm.

    `unseen` allows a pseudonym that the trial does not hold yet. `exact` takes another case or
    other hyphens for another person. `everywhere` also replaces a pseudonym that is a word or a
    short code where it is part of a device's name, a key or a level. `dry_run` only counts.
    """
    names = sorted({name.strip().encode(errors="replace").decode() for name in subjects})
    if not names or not all(map(plain, names)):
        raise UsageError("name the person to erase with --subject")
    if dry_run:
        with read_trial(trial) as database, database.reading():
            spellings = _spellings(database, names, unseen=unseen, exact=exact)
            amended = load_with_ids(database, "amended")[0]
            return replace(_theirs(amended, {*names, *spellings})[1], spellings=spellings)
    traces = [Trace.of(name)._replace(variants=not exact) for name in names]
    if everywhere:
        traces = [trace._replace(distinctive=True, unmistakable=True) for trace in traces]
    with write_trial(trial) as database:
        with rewriting(database):
            blocks.rebuild(database)  # it must go by the rows themselves
            spellings = _spellings(database, names, unseen=unseen, exact=exact)
            for trace in traces:
                _record(database, trace)
            erased = purge(database)
            left_in = [*_left_in(database, traces)]
        deliver(database)  # a station may have logged them meanwhile
        leave_no_trace(database)
    return replace(erased, spellings=spellings, left_in=left_in)


def _record(database: Database, trace: Trace) -> None:
    """Another spelling of someone who has withdrawn is no second withdrawal."""
    known = "SELECT digest FROM withdrawals WHERE digest = ? OR (folded = ? AND variants)"
    if digest := database.value(known, (trace.digest, trace.folded)):
        widen(database, trace._replace(digest=digest))
    else:
        columns = ", ".join(Trace._fields)
        marks = ", ".join("?" * len(trace))
        insert = f"INSERT INTO withdrawals (recorded, {columns}) VALUES (?, {marks})"
        database.execute(insert, (now(), *trace))


def other_spellings(database: Database, name: str) -> list[str]:
    """The trial's names that differ from it only in case or hyphens, and are the same person."""
    alike = {other for other in removal.everyone(database) if plain(other) == plain(name)}
    return sorted(alike - {name, *_recruited_apart(database, name)})


def _recruited_apart(database: Database, name: str) -> list[str]:
    crew = database.execute("SELECT name FROM subjects WHERE recruited IS NOT NULL")
    alike = [other for (other,) in crew if plain(other) == plain(name)]
    return alike if len(alike) > 1 else []


def _spellings(database: Database, names: Sequence[str], *, unseen: bool, exact: bool) -> list[str]:
    if not unseen:
        _refuse_strangers(database, names, removal.everyone(database))
    if exact:
        return []
    for name in names:
        for other in sorted({*_recruited_apart(database, name)} - {*names}):
            raise BiotrialError(
                f"{quote(other)} was recruited as a person of their own, and differs from "
                f"{quote(name)} only in case or hyphens, so nothing was erased. If they are one "
                "person, name both; if not, add --exact."
            )
    return sorted({other for name in names for other in other_spellings(database, name)} - {*names})


def _refuse_strangers(database: Database, names: Sequence[str], everyone: set[str]) -> None:
    """A mistyped pseudonym would leave the person in the trial while seeming to erase them."""
    gone = {names[place] for place in withdrawn_among(database, names)}
    for name in sorted({*names} - gone - everyone):
        folded = {plain(other): other for other in sorted(everyone)}
        near = get_close_matches(plain(name), list(folded)[:20_000], 1)
        near = [plain(name)] if plain(name) in folded else near
        hint = f" Is it {quote(folded[near[0]])}?" if near else ""
        raise BiotrialError(
            f"{database.path} has no subject {quote(name)}, so nothing was erased.{hint} "
            "If their records are still to come, add --unseen to keep those out."
        )


def _theirs(amended: Records, names: set[str], marked: Mask | bool = False) -> tuple[Mask, Erased]:
    """These people's transactions, excluded ones too."""
    codes = [code for code, name in enumerate(amended.names.subjects) if name in names]
    theirs = tombstones.belonging_to(amended, [*codes, tombstones.NAMELESS]) | marked
    attempts, candidates = theirs[amended.attempts.transaction], amended.candidates
    places = np.isin(candidates.subject, codes) & ~attempts[candidates.attempt]
    return theirs, Erased(int(theirs.sum()), int(attempts.sum()), int(places.sum()))


def purge(database: Database) -> Erased:
    """Remove everyone in `withdrawals`. Call within `rewriting`, and then `leave_no_trace`."""
    logged, ids = load_with_ids(database, "original")
    marked, codes = erasure_filter.withdrawn_in(
        database, erasure_filter.redacted_names(database, logged)
    )
    everyone = sorted(removal.everyone(database))
    gone = {everyone[place] for place in withdrawn_among(database, everyone)}
    gone |= {logged.names.subjects[code] for code in codes}
    theirs, erased = _theirs(load_with_ids(database, "amended")[0], gone, marked)
    tombstones.erect(database, logged, [*codes, tombstones.NAMELESS], theirs)
    removal.delete_transactions(database, logged.keep_transactions(theirs), ids[theirs])
    del logged
    redactor = Redactor.of_withdrawals(database, everyone)
    people = [id_ for id_, name in removal.subject_names(database).items() if name in gone]
    with listed(database, "gone", np.array(people)):
        # What is left was amended to someone else, or is another person's candidate list.
        for table, column in (
            ("transactions", "subject_id"),
            ("transactions", "claimed_id"),
            ("candidates", "subject_id"),
        ):
            database.execute(f"UPDATE {table} SET {column} = NULL WHERE {column} IN gone")
        database.execute("DELETE FROM subjects WHERE id IN gone")
    removal.drop_unused(database)
    _purge_bad_rows(database)
    removal.sweep_amendments(database, redactor, lambda name: None if name in gone else name)
    for table, column in removal.swept_columns(database):
        removal.sweep(database, redactor, table, column)
    return erased


def _purge_bad_rows(database: Database) -> None:
    """A bad row that names them is their data, all of it."""
    query = "SELECT id, coalesce(text, '') || char(10) || problem FROM skipped_rows"
    rows = database.execute(query).fetchall()
    found = erasure_filter.bad_rows_of_the_withdrawn(database, [text for _, text in rows])
    for place, surely in found.items():
        if surely:
            database.execute("DELETE FROM skipped_rows WHERE id = ?", rows[place][:1])
        else:
            blank = "UPDATE skipped_rows SET text = NULL, problem = ? WHERE id = ?"
            database.execute(blank, (erasure_filter.MAY_BE_THEIRS, rows[place][0]))


def _left_in(database: Database, traces: Sequence[Trace]) -> Iterator[str]:
    """The devices and factors in whose names or levels a pseudonym still stands."""
    doubtful = [trace for trace in traces if not trace.unmistakable]
    redactor = Redactor(doubtful, lambda _: "", lambda: removal.everyone(database))
    devices = [name for (name,) in database.execute("SELECT name FROM devices")]
    yield from (f"device {quote(devices[place])}" for place in redactor.prose(devices))
    combinations = database.execute("SELECT name FROM factors") if doubtful else ()
    levels = list({pair for (text,) in combinations for pair in json.loads(text).items()})
    found = {levels[place][0] for place in redactor.prose([level for _, level in levels])}
    yield from (f"factor {quote(name)}" for name in sorted(found))
