"""Tells which of a trial's transactions may have changed, without reading those that have not.

Transactions are taken by the block of their ids. A block's mark is made of the checksums of the
column copy, which triggers drop when any program changes a row.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields

import numpy as np

from biotrial.schema.records import (
    Attempts,
    Candidates,
    Columns,
    Ints,
    Names,
    Records,
    Transactions,
    is_blank,
)
from biotrial.schema.store.blocks import OWNER, Rows, join, last_id, read_block, read_matching
from biotrial.schema.store.database import Database
from biotrial.schema.store.layout import BLOCK_ROWS
from biotrial.schema.store.loading import records_with_ids
from biotrial.schema.store.plans import plan_text, site_timezone

# For each table of names, its last id and a digest of the names up to that.
NameMarks = Mapping[str, tuple[int, str]]


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


class Changes:
    """Use it within one reading of the trial."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._unsealed: dict[tuple[type[Columns], int], Rows] = {}
        # For each block of owners, the blocks that may hold their rows.
        self._holders: dict[type[Columns], dict[int, list[int]]] = {}
        marks: dict[int, list[object]] = defaultdict(list)
        for kind in (Candidates, Attempts, Transactions):
            of_rows, marks = marks, defaultdict(list)
            holders = self._holders[kind] = defaultdict(list)
            for number, checksum, owners in self._blocks(kind):
                mark = fingerprint(number, checksum, of_rows.get(number))
                for owner in owners:
                    marks[owner].append(mark)
                    holders[owner].append(number)
        for number, *corrections in database.execute(
            f"SELECT transaction_id / {BLOCK_ROWS}, group_concat(json_array(transaction_id, uid, "
            "recorded, attempt, action, field, value)) FROM corrections GROUP BY 1"
        ):
            marks[number] += corrections
        self.marks = {number: fingerprint(own) for number, own in marks.items()}

    def _blocks(self, kind: type[Columns]) -> Iterator[tuple[int, object, Collection[int]]]:
        query = "SELECT number, checksum, first_owner, last_owner FROM blocks WHERE of_table = ?"
        sealed = {number: rest for number, *rest in self.database.execute(query, (kind.table,))}
        for number in range(last_id(self.database, kind) // BLOCK_ROWS + 1):
            if number in sealed:
                checksum, first, last = sealed[number]
                yield number, checksum, range(first // BLOCK_ROWS, last // BLOCK_ROWS + 1)
                continue
            rows = self._unsealed[kind, number] = read_block(self.database, kind, number, True)
            digest = hashlib.sha256()
            for name, column in rows.items():
                held = repr(column.to_pylist()).encode() if name == "key" else column.tobytes()
                digest.update(name.encode() + held)
            owners = np.unique(rows[OWNER[kind] if len(rows["id"]) else "id"] // BLOCK_ROWS)
            yield number, digest.hexdigest(), owners.tolist()

    def load(self, blocks: Sequence[int], beside: Collection[int] = ()) -> tuple[Records, Ints]:
        """The corrected transactions of these blocks, and then those with the ids `beside`."""
        ids = sorted(id_ for id_ in {*beside} if id_ // BLOCK_ROWS not in blocks)
        transactions = self._rows(Transactions, blocks, None, ids)
        attempts = self._rows(Attempts, blocks, transactions["id"], ids)
        held = np.unique(attempts["id"] // BLOCK_ROWS).tolist()
        candidates = self._rows(Candidates, held, attempts["id"], [])
        return records_with_ids(self.database, transactions, attempts, candidates, crew=False)

    def _rows(
        self, kind: type[Columns], blocks: Sequence[int], owners: Ints | None, others: list[int]
    ) -> Rows:
        """The rows of `owners`, which are in these blocks, and then those of `others`."""
        parts, also = [], read_matching(self.database, kind, others)
        for number in sorted({held for block in blocks for held in self._holders[kind][block]}):
            rows = self._unsealed.get((kind, number)) or read_block(
                self.database, kind, number, True
            )
            if owners is not None and len(rows["id"]):
                kept = np.isin(rows[OWNER[kind]], owners) & ~np.isin(rows[OWNER[kind]], others)
                rows = rows if kept.all() else {name: own[kept] for name, own in rows.items()}
            parts.append(rows)
        parts.append(
            {name: own for name, own in also.items() if name in ("id", "key") or not is_blank(own)}
        )
        return join(kind, parts, sum(len(part["id"]) for part in parts))


def name_marks(database: Database, earlier: NameMarks) -> tuple[NameMarks, bool]:
    """With whether every earlier name is as it was. Erasure rewrites names and leaves the rows."""
    marks, same = {}, True
    for table in (field.name for field in fields(Names)):
        last, then = earlier.get(table, (0, None))
        query = (
            "SELECT CAST(coalesce(group_concat(id || ':' || name || char(10), ''), '') AS BLOB), "
            f"max(id) FROM {table} WHERE id BETWEEN ? AND ?"
        )
        digest = hashlib.sha256(database.value(query, (0, last)))
        same &= digest.hexdigest() == then
        newer, newest = database.execute(query, (last + 1, 2**62)).fetchone()
        digest.update(newer)
        held = newest or database.value(f"SELECT coalesce(max(id), 0) FROM {table}")
        marks[table] = held, digest.hexdigest()
    return marks, same


def setting_mark(database: Database) -> str:
    """Of what bears on every record at once."""
    removals = [database.value(f"SELECT count(*) FROM {t}") for t in ("withdrawals", "retentions")]
    return fingerprint(plan_text(database), site_timezone(database), removals)


def scans_mark(database: Database) -> str:
    digest, scans = hashlib.sha256(), database.execute("SELECT * FROM scans ORDER BY id")
    while some := scans.fetchmany(BLOCK_ROWS):
        digest.update(repr(some).encode())
    return digest.hexdigest()
