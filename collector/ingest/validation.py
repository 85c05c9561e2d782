"""Takes a source through validation, whole or a part at a time."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.ingest.assembly import Assembled, assemble
from biotrial.collector.ingest.handovers import refuse_within
from biotrial.collector.ingest.keyless import KeyMaker
from biotrial.collector.ingest.source import Source
from biotrial.collector.ingest.source_facts import LIVE, SourceFacts
from biotrial.schema.advice import Message, Option
from biotrial.schema.errors import BadInput, BiotrialError, Problem
from biotrial.schema.headers import is_export
from biotrial.schema.limits import CHUNK_ROWS
from biotrial.schema.records import Ledger, Records
from biotrial.schema.vocabulary import Caveat

# Transactions seen this near a chunk's end wait for the next chunk, which may hold more of them.
# It only saves time: the writer joins a split transaction anyway.
OPEN_ROWS = 2_000
SKIP_ADVICE = Message(
    "Mend the file, or add ",
    Option("skip_bad", True),
    " to set these rows aside and take the rest.",
)
# A field of the log, and a column that a file may give in its place.
STANDS_FOR = (("started", "time"), ("decision", "result"), ("acquisition", "fta"))


class Validation:
    """One source on its way in. Bad rows refuse it, unless they may be skipped."""

    def __init__(self, source: Source, *, skip_bad: bool = False) -> None:
        self.source = source
        self.skip_bad = skip_bad or source.damage_is_routine
        self.problems: list[Problem] = []
        self.facts = SourceFacts(source)

    @property
    def closed_gaps(self) -> Caveat:
        """Gaps that earlier batches were marked with, and that a later row showed not to be."""
        return self.facts.closed

    @property
    def skipped(self) -> dict[int | None, Problem]:
        """The first problem of each bad row, by line."""
        return {problem.line: problem for problem in reversed(self.problems)}

    def records(self, *, keys: bool = False) -> Records:
        """The whole source as records, with no database."""
        tables = list(self._tables())
        assembled = self._assemble(_concat(tables)) if tables else None
        self._refuse_if_bad()
        if assembled is None or not len(assembled.lines):
            self._refuse_empty()
        records = KeyMaker(self.source.digest)(assembled.records) if keys else assembled.records
        return replace(records, ledger=Ledger(skipped_rows=len(self.skipped)))

    def batches(self) -> Iterator[Assembled]:
        """The source a part at a time. If it is bad, this raises after the last sound part."""
        empty = True
        for assembled in map(self._assemble, self._batches()):
            if (self.skip_bad or not self.problems) and len(assembled.lines):
                empty = False
                yield assembled
        self._refuse_if_bad()
        # A followed file, which has a label, may not have begun. A device may answer that nothing
        # happened, and its reader refuses any other empty log.
        source = self.source
        may_be = source.label or source.damage_is_routine or source.station_actions
        is_quiet_day = source.may_be_empty and not self.problems
        if empty and not (may_be or is_quiet_day or source.format in LIVE):
            self._refuse_empty()

    def _refuse_empty(self) -> NoReturn:
        if self.problems:
            raise BadInput(self.source.name, self.problems, "None of its rows can be read.")
        raise BiotrialError(f"{self.source.name} holds no attempts")

    def _refuse_if_bad(self) -> None:
        if self.problems and not self.skip_bad:
            raise BadInput(self.source.name, self.problems, SKIP_ADVICE)

    def _tables(self) -> Iterator[pa.Table]:
        for chunk in self.source.chunks:
            self.problems += chunk.problems
            if len(chunk.rows):
                yield chunk.rows

    def _batches(self) -> Iterator[pa.Table]:
        """Tables of whole transactions, as far as can be told.

        Where a file has keys, rows that lack one or lack a number come last and together.
        """
        waiting: pa.Table | None = None
        unkeyed = []
        for rows in self._tables():
            if "transaction" not in rows.column_names:
                step = len(rows) if "attempt" in rows.column_names else CHUNK_ROWS  # wide: uncut
                yield from (rows.slice(start, step) for start in range(0, len(rows), step))
                continue
            if "attempt" not in rows.column_names:
                unkeyed.append(rows)
                continue
            if waiting is not None:
                keys = waiting["transaction"].cast(pa.string())
                still_open = pc.is_in(keys, keys[-OPEN_ROWS:].combine_chunks())
                rows = _concat([waiting.filter(still_open), rows])
                yield from self._keyed(waiting.filter(pc.invert(still_open)), unkeyed)
            waiting = rows
        if waiting is not None:
            yield from self._keyed(waiting, unkeyed)
        if unkeyed:
            yield _concat(unkeyed)

    def _keyed(self, rows: pa.Table, unkeyed: list[pa.Table]) -> Iterator[pa.Table]:
        if rows["transaction"].null_count or rows["attempt"].null_count:
            keys = rows["transaction"].cast(pa.string())
            lacking = keys.filter(rows["attempt"].is_null()).combine_chunks()
            wait = pc.or_(keys.is_null(), pc.is_in(keys, lacking))
            unkeyed.append(rows.filter(wait))
            rows = rows.filter(pc.invert(wait))
        if len(rows):
            yield rows

    def _assemble(self, rows: pa.Table) -> Assembled:
        assembled = _assemble_lines(rows, {p.line for p in self.problems if p.line is not None})
        found = assembled.problems
        texts = _row_texts(rows, found) if found and self.skip_bad else {}
        headers = self.source.headers
        self.problems += [replace(as_headed(p, headers), row=texts.get(p.line)) for p in found]
        doubting = self.source.doubts_devices and not is_export(headers)
        name, column = self.source.name, headers.get("device", "")
        refuse_within(assembled.records, assembled.lines, name, column, doubting=doubting)
        return replace(assembled, records=self.facts.mark(assembled.records))


def as_headed(problem: Problem, headers: dict[str, str]) -> Problem:
    """With its field under the name that the source gave it."""
    named = {field: headers[other] for field, other in STANDS_FOR if other in headers} | headers
    return replace(problem, column=problem.column and named.get(problem.column, problem.column))


def _assemble_lines(rows: pa.Table, bad_lines: set[int]) -> Assembled:
    """The attempts on one line of a wide sheet are one transaction, even if it has no key."""
    if not {"attempt", "line"} <= set(rows.column_names) or np.diff(rows["line"].to_numpy()).all():
        return assemble(rows, bad_lines)
    keys = pc.binary_join_element_wise("\0line ", rows["line"].cast(pa.string()), "")
    if "transaction" in rows.column_names:
        keys = pc.coalesce(rows["transaction"].cast(pa.string()), keys)
        rows = rows.drop_columns("transaction")
    assembled = assemble(rows.append_column("transaction", keys), bad_lines)
    records = assembled.records
    keys = records.transactions.key
    transactions = replace(
        records.transactions, key=pc.if_else(pc.starts_with(keys, "\0"), None, keys)
    )
    return replace(assembled, records=replace(records, transactions=transactions))


def _concat(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")


def _row_texts(rows: pa.Table, problems: list[Problem]) -> dict[int | None, str]:
    """Rows as they were understood, to keep when they are skipped."""
    bad = rows.filter(np.isin(rows["line"].to_numpy(), [problem.line or 0 for problem in problems]))
    return {
        row.pop("line"): json.dumps(
            {name: value for name, value in row.items() if value is not None},
            default=str,
            ensure_ascii=False,
        )
        for row in bad.to_pylist()
    }
