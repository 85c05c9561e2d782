"""Loads the records of a period, at a cost that does not grow with the rest of the trial.

Each block says which times and whose rows it holds, so records are found wherever they lie:
however late they arrived, and in whatever order they were merged.
"""

import hashlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from biotrial.schema.clock import now
from biotrial.schema.records import (
    Attempts,
    Candidates,
    Columns,
    Floats,
    Ints,
    Mask,
    Records,
    Transactions,
    known,
)
from biotrial.schema.spelling import FIELDS
from biotrial.schema.store.blocks import OWNER, Rows, clock_times, join, last_id, read_block
from biotrial.schema.store.database import Database
from biotrial.schema.store.layout import BLOCK_ROWS
from biotrial.schema.store.loading import load_records, records_of
from biotrial.schema.vocabulary import Caveat, Kind

_TIMES = [field for field, (_, column) in FIELDS.items() if column in ("started", "ended")]
# A transaction may start before any time that it records: an end and a duration are enough.
_LONGEST_TRANSACTION = 3600 * 10**6


class _Contents(NamedTuple):
    earliest: int | None
    latest: int | None
    first_owner: int
    last_owner: int
    enrolments: bool
    checksum: int


class _Blocks:
    """One table's blocks, each read at most once."""

    def __init__(self, database: Database, kind: type[Columns]) -> None:
        self.database, self.kind = database, kind
        listed = database.execute(
            f"SELECT number, {', '.join(_Contents._fields)} FROM blocks WHERE of_table = ?",
            (kind.table,),
        )
        self.sealed = {number: _Contents(*contents) for number, *contents in listed}
        last = last_id(database, kind)
        self.unsealed = [n for n in range(last // BLOCK_ROWS + 1) if n not in self.sealed]
        self._read: dict[int, Rows] = {}

    def block(self, number: int) -> Rows:
        if number not in self._read:
            self._read[number] = read_block(self.database, self.kind, number, keys=False)
        return self._read[number]

    def read(self, sealed: list[int]) -> Iterator[Rows]:
        """These blocks, and those whose contents are not listed."""
        blocks = map(self.block, sorted([*sealed, *self.unsealed]))
        return (rows for rows in blocks if len(rows["id"]))

    def forget(self) -> None:
        self._read = {n: rows for n, rows in self._read.items() if n in self.unsealed}

    def last_owner_before(self, end: int) -> int:
        """The greatest id of a transaction with a time before `end`."""
        early = {
            n: c for n, c in self.sealed.items() if c.earliest is not None and c.earliest < end
        }
        last = max((c.last_owner for c in early.values() if (c.latest or 0) < end), default=0)
        for rows in self.read([n for n, c in early.items() if c.last_owner > last]):
            last = int(rows[OWNER[self.kind]][_times(rows) < end].max(initial=last))
        return last

    def digest(self, last_owner: int) -> tuple[bytes, int]:
        """Of the rows of owners up to this one, with the greatest of those rows' ids."""
        whole = {
            n: c.checksum for n, c in sorted(self.sealed.items()) if c.last_owner <= last_owner
        }
        digest = hashlib.sha256(repr(whole).encode())
        last = (max(whole, default=-1) + 1) * BLOCK_ROWS - 1
        cut = [n for n, c in self.sealed.items() if c.first_owner <= last_owner < c.last_owner]
        for rows in self.read(cut):
            kept = rows[OWNER[self.kind]] <= last_owner
            last = int(rows["id"][kept].max(initial=last))
            for name in sorted(rows):
                if known(column := rows[name][kept]).any():
                    digest.update(name.encode() + column.tobytes())
        return digest.digest(), last

    def overlapping(self, start: int, end: int) -> Iterator[Rows]:
        numbers = [
            number
            for number, (earliest, latest, *_) in self.sealed.items()
            if earliest is not None and latest is not None and earliest < end and latest >= start
        ]
        return self.read(numbers)

    def owners_between(self, start: int, end: int) -> Iterator[Ints]:
        for rows in self.overlapping(start, end):
            inside = np.zeros(len(rows["id"]), bool)
            for column in rows.keys() & {"started", "ended"}:
                inside |= (rows[column] >= start) & (rows[column] < end)
            yield rows[OWNER[self.kind]][inside]

    def enrolments(self) -> Iterator[Ints]:
        for rows in self.read([n for n, contents in self.sealed.items() if contents.enrolments]):
            yield rows["id"][rows["kind"] == Kind.ENROL.value]

    def owned_by(self, wanted: Mask) -> Rows:
        """The rows whose owners' ids are marked."""
        holding = [
            n for n, c in self.sealed.items() if wanted[c.first_owner : c.last_owner + 1].any()
        ]
        parts = []
        for rows in self.read(holding):
            kept = wanted.take(rows[OWNER[self.kind]], mode="clip")
            parts.append(rows if kept.all() else {name: rows[name][kept] for name in rows})
        return join(self.kind, parts, sum(len(part["id"]) for part in parts))


class Periods:
    """A trial's records by time. Use it within one reading of the trial."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.transactions = _Blocks(database, Transactions)
        self.attempts = _Blocks(database, Attempts)
        self.candidates = _Blocks(database, Candidates)

    def forget(self) -> None:
        """Free the memory of the blocks that have been read."""
        for blocks in (self.transactions, self.attempts, self.candidates):
            blocks.forget()

    def load(self, start: int, end: int) -> Records:
        """Every transaction that starts in the period, whole and corrected, and a few others."""
        database, transactions, attempts = self.database, self.transactions, self.attempts
        wanted = np.zeros(last_id(database, Transactions) + 2, bool)
        for blocks in (transactions, attempts):
            for ids in blocks.owners_between(start, end + _LONGEST_TRANSACTION):
                wanted.put(ids, True, mode="clip")
        wanted[_retimed(database)] = True
        rows = transactions.owned_by(wanted)
        if _depend_on_enrolments(rows):
            for ids in transactions.enrolments():
                wanted[ids] = True
            rows = transactions.owned_by(wanted)
        attempt_rows = attempts.owned_by(wanted)
        wanted = np.zeros(last_id(database, Attempts) + 2, bool)
        wanted[attempt_rows["id"]] = True
        candidates = self.candidates.owned_by(wanted)
        return records_of(database, rows, attempt_rows, candidates, crew=False)

    def transactions_at(self, instants: Ints) -> Ints:
        """The ids of those with an attempt that was logged as starting at any of these instants."""
        blocks = self.attempts.overlapping(int(instants.min()), int(instants.max()) + 1)
        timed = (rows for rows in blocks if "started" in rows)
        found = (rows["transaction"][np.isin(rows["started"], instants)] for rows in timed)
        return np.unique(np.concatenate([np.empty(0, np.int32), *found]))

    def transactions_with_time(self, instant: int) -> list[int]:
        """The ids of those that were logged with this time, or whose attempts were."""
        tables = self.transactions, self.attempts
        found = (ids for blocks in tables for ids in blocks.owners_between(instant, instant + 1))
        return sorted({id_ for ids in found for id_ in ids.tolist()})

    def earliest(self, start: int = -(2**62)) -> int | None:
        """No transaction starts between `start` and this. None if none starts later."""
        times = [
            max(start, c.earliest)
            for blocks in (self.transactions, self.attempts)
            for c in blocks.sealed.values()
            if c.earliest is not None and (c.latest or 0) >= start
        ]
        parts = [*self.transactions.read([]), *self.attempts.read([])]
        if retimed := _retimed(self.database):
            records = load_records(self.database, transaction_ids=retimed)
            parts += [vars(records.transactions), vars(records.attempts)]
        for own in map(clock_times, parts):
            times += np.sort(own[own >= start])[:1].tolist()
        return int(min(times)) - _LONGEST_TRANSACTION if times else None

    def digest_before(self, end: int) -> str:
        """It changes with any record or correction that bears on the time before `end`."""
        database, end = self.database, end + _LONGEST_TRANSACTION
        last = max(b.last_owner_before(end) for b in (self.transactions, self.attempts))
        attempts, last_attempt = self.attempts.digest(last)
        marks = ", ".join("?" * len(_TIMES))
        corrections = database.execute(
            "SELECT uid, recorded, transaction_id, value FROM corrections "
            "WHERE transaction_id <= ? OR transaction_id IN "
            f"(SELECT transaction_id FROM corrections WHERE field IN ({marks})) ORDER BY id",
            [last, *_TIMES],
        ).fetchall()
        parts: list[object] = [self.transactions.digest(last)[0], attempts, corrections]
        parts.append(self.candidates.digest(last_attempt)[0])
        parts += [
            database.value(f"SELECT count(*) FROM {t}") for t in ("withdrawals", "retentions")
        ]
        edge = self.transactions.read([*self.transactions.sealed][-1:])
        if any(map(_depend_on_enrolments, edge)):
            parts += [ids.tolist() for ids in self.transactions.enrolments() if len(ids)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def last_deletion(self) -> int:
        query = "SELECT coalesce(max(recorded), 0) FROM retentions WHERE deleted AND NOT merged"
        return int(self.database.value(query))

    def unclocked(self, counted: Mapping[str, int]) -> dict[str, int]:
        """Attempts with no clock time, by a key of the blocks that hold them; "" if unsealed."""
        counts, transactions, attempts = {"": 0}, self.transactions, self.attempts
        loose = [rows["transaction"] // BLOCK_ROWS for rows in attempts.read([])]
        changing = {*transactions.unsealed, *(n for own in loose for n in np.unique(own).tolist())}
        holding: dict[int, list[int]] = {}
        for n, c in sorted(attempts.sealed.items()):
            for number in range(c.first_owner // BLOCK_ROWS, c.last_owner // BLOCK_ROWS + 1):
                holding.setdefault(number, []).append(n)
        for number in sorted({*transactions.sealed, *transactions.unsealed}):
            key, own = "", holding.get(number, [])
            if number not in changing:
                sums = [attempts.sealed[n].checksum for n in own]
                key = f"{number} {transactions.sealed[number].checksum} {sums}"
            if key in counted:
                counts[key] = counted[key]
            else:
                counts[key] = counts.get(key, 0) + self._unclocked(number, own)
        return counts

    def _unclocked(self, number: int, holding: list[int]) -> int:
        rows = self.transactions.block(number)
        if not len(rows["id"]):
            return 0
        clocked, attempts = np.zeros(BLOCK_ROWS, bool), np.zeros(BLOCK_ROWS, np.int64)
        clocked[rows["id"][known(_times(rows))] % BLOCK_ROWS] = True
        for part in self.attempts.read(holding):
            own = part["transaction"] // BLOCK_ROWS == number
            place = part["transaction"][own] % BLOCK_ROWS
            clocked[place[known(_times(part)[own])]] = True
            attempts += np.bincount(place, minlength=BLOCK_ROWS)
        reset = rows["caveats"] & np.int16(Caveat.CLOCK_RESET | Caveat.STOPWATCH) != 0
        clocked[rows["id"][reset] % BLOCK_ROWS] = False
        clocked[
            [id_ % BLOCK_ROWS for id_ in _retimed(self.database) if id_ // BLOCK_ROWS == number]
        ] = True
        return int(attempts[~clocked].sum())

    def attempts_after(self, instant: int) -> int:
        ids = [
            ids
            for blocks in (self.transactions, self.attempts)
            for ids in blocks.owners_between(instant, 2**62)
            if len(ids)
        ]
        if not ids:
            return 0
        wanted = np.zeros(last_id(self.database, Transactions) + 2, bool)
        wanted.put(np.concatenate(ids), True, mode="clip")
        wanted[_retimed(self.database)] = False
        return len(self.attempts.owned_by(wanted)["id"])


def _times(rows: Rows) -> Floats:
    """Each row's earlier one."""
    none = np.full(len(rows["id"]), np.nan)
    return np.asarray(np.fmin(rows.get("started", none), rows.get("ended", none)))


def _depend_on_enrolments(rows: Rows) -> bool:
    """Whether a search for a known person is mated depends on enrolments, however old."""
    if "subject" not in rows:
        return False
    searches = (rows["kind"] == Kind.IDENTIFY.value) & known(rows["subject"])
    return bool((searches & ~known(rows["mated"]) if "mated" in rows else searches).any())


def _retimed(database: Database) -> list[int]:
    """Transactions that an amendment may have moved into any period."""
    marks = ", ".join("?" * len(_TIMES))
    found = database.execute(
        f"SELECT DISTINCT transaction_id FROM corrections WHERE field IN ({marks})", _TIMES
    )
    return [transaction for (transaction,) in found]


def latest_time(database: Database) -> int | None:
    """The latest clock time stored that is not in the future, unless all are."""
    with database.reading():
        present = now()
        times: list[int | None] = []
        for kind in (Transactions, Attempts):
            blocks = _Blocks(database, kind)
            times += [own.latest for own in blocks.sealed.values()]
            # Only a block that spans the present has to be read.
            for own in map(clock_times, blocks.overlapping(present + 1, present + 1)):
                times += [some.max() for some in (own, own[own <= present]) if len(some)]
    found = [int(time) for time in times if time is not None]
    return max([time for time in found if time <= present] or found, default=None)


def diary_between(database: Database, start: int, end: int) -> list[tuple[int, str | None, str]]:
    """The time, device and text of each entry that is not about one transaction."""
    return database.execute(
        "SELECT happened, name, text FROM diary LEFT JOIN devices ON devices.id = device_id "
        "WHERE transaction_id IS NULL AND happened >= ? AND happened < ? ORDER BY happened, uid",
        (start, end),
    ).fetchall()
