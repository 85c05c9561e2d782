"""Applies a trial's corrections to rows as they are loaded. The stored rows never change.

An amendment names a column of the attempt log, or a factor, and holds its new value as the log
spells it; NULL empties it. Candidates are a JSON list of [id, score].
"""

import json
from collections import defaultdict
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from biotrial.schema.clock import to_instant
from biotrial.schema.records import (
    Attempts,
    Candidates,
    Columns,
    Ints,
    Ledger,
    Mask,
    Transactions,
    factors_text,
    missing,
    take,
)
from biotrial.schema.spelling import FIELDS
from biotrial.schema.store.blocks import Rows, join, row_dtypes
from biotrial.schema.store.database import Database
from biotrial.schema.vocabulary import TERMS, UNKNOWN, Caveat

TEXT_FIELDS = ("device", "reason", "attack", "score_scale")  # like factors, they hold any text
FEW = 1_000  # transactions, whose corrections are looked up one by one


class Amendment(NamedTuple):
    transaction_id: int
    attempt: int | None
    field: str
    value: str | None
    recorded: int


def place(transaction_id: Ints, number: Ints | int) -> Ints:
    """One number for an attempt, which sorts by transaction. Number 0 is the transaction."""
    places: Ints = (transaction_id.astype(np.int64) << 32) + number
    return places


class Corrector:
    """Corrects rows of the three tables, whose coded columns hold database ids, in place."""

    def __init__(
        self,
        database: Database,
        transactions: Rows,
        attempts: Rows,
        candidates: Rows,
        acts: int | None = None,
    ) -> None:
        self.database = database
        self.acts = acts  # of each transaction's, the first so many apply; by default, all
        self.transactions, self.attempts, self.candidates = transactions, attempts, candidates
        # Names that only amendments use, under ids past their table's last.
        self.new_names: dict[str, dict[str, int]] = defaultdict(dict)
        self._copied: set[tuple[type[Columns], str]] = set()
        self._lists: dict[int, list[Any]] = {}  # amended candidates, by attempt id
        # Worked out once, since one command may give many records the same value.
        self._ids: dict[tuple[str, str], int] = {}
        self._combined: dict[tuple[int, str, str | None], str | None] = {}

    def apply(self, *, exclude: bool = True) -> Ledger:
        ids = self.transactions["id"]
        if not len(ids) or not self.database.value("SELECT 1 FROM corrections LIMIT 1"):
            return Ledger()
        amendments = self._amend(
            [Amendment(*row) for row in self._select("attempt, field, value, recorded", "=")]
        )
        transactions, attempts = self._exclude() if exclude else (0, 0)
        return Ledger(transactions, attempts, amendments)

    def _select(self, columns: str, is_amendment: str) -> Any:
        ids = self.transactions["id"]
        among, values = "BETWEEN ? AND ?", [int(ids.min()), int(ids.max())]
        if len(ids) <= FEW:
            among, values = f"IN ({', '.join('?' * len(ids))})", ids.tolist()
        table = "corrections"
        if self.acts is not None:
            table = f"""(SELECT * FROM (SELECT *, dense_rank() OVER (PARTITION BY transaction_id
                ORDER BY recorded) AS act FROM corrections) WHERE act <= {self.acts:d})"""
        return self.database.execute(
            f"SELECT transaction_id, {columns} FROM {table} WHERE transaction_id {among} "
            f"AND action {is_amendment} 'amend' ORDER BY recorded, uid",
            values,
        )

    def _amend(self, amendments: list[Amendment]) -> int:
        if not amendments:
            return 0
        amended = [amendment.transaction_id for amendment in amendments]
        ids, owners, numbers = self.transactions["id"], *self._attempt_keys()
        found = np.flatnonzero(np.isin(ids, amended))
        row_of = dict(zip(ids[found].tolist(), found.tolist(), strict=True))
        attempts_of: dict[int, dict[int, int]] = defaultdict(dict)
        for row in np.flatnonzero(np.isin(owners, amended)).tolist():
            attempts_of[int(owners[row])][int(numbers[row])] = row
        amendments = [each for each in amendments if each.transaction_id in row_of]
        for owner, number, field, value, _ in amendments:
            kind, column = FIELDS.get(field, (Attempts, "factors"))
            if kind is Transactions:
                self._column(kind, column)[row_of[owner]] = self._stored(kind, column, value)
                continue
            for own, row in attempts_of[owner].items():
                if number in (None, own):
                    self._amend_attempt(row, column, field, value)
        self._replace_lists()
        return len({(each.transaction_id, each.recorded) for each in amendments})

    def _attempt_keys(self) -> tuple[Ints, Ints]:
        return self.attempts["transaction"], self.attempts["number"]

    def _amend_attempt(self, row: int, column: str, field: str, value: str | None) -> None:
        cells = self._column(Attempts, column)
        if column == "returned":
            listed = self._lists[int(self.attempts["id"][row])] = json.loads(value or "[]")
            cells[row] = UNKNOWN if value is None else len(listed)
            return
        if column == "factors":
            if (change := (int(cells[row]), field, value)) not in self._combined:
                self._combined[change] = self._combine(*change)
            value = self._combined[change]
        cells[row] = self._stored(Attempts, column, value)

    def _combine(self, factors_id: int, factor: str, level: str | None) -> str | None:
        levels = json.loads(self._name("factors", factors_id) or "{}") | {factor: level}
        levels = {name: text for name, text in levels.items() if text}
        return factors_text(levels) if levels else None

    def _replace_lists(self) -> None:
        if not self._lists:
            return
        _keep(self.candidates, ~np.isin(self.candidates["attempt"], list(self._lists)))
        entries = [
            (0, attempt, rank, self._stored(Candidates, "subject", who), score)
            for attempt, listed in self._lists.items()
            for rank, (who, score) in enumerate(listed, 1)
        ]
        table = np.array(entries, list(row_dtypes(Candidates).items()))
        parts = [self.candidates, {name: table[name] for name in self.candidates}]
        self.candidates.update(join(Candidates, parts, len(self.candidates["id"]) + len(table)))

    def _column(self, kind: type[Columns], column: str) -> Any:
        """A column that may be written to."""
        rows = self.transactions if kind is Transactions else self.attempts
        if (kind, column) not in self._copied:
            rows[column] = rows[column].copy()
            self._copied.add((kind, column))
        return rows[column]

    def _stored(self, kind: type[Columns], column: str, value: str | None) -> float:
        if column == "caveats":
            return sum(caveat for caveat in Caveat if caveat.words in (value or "").split("|"))
        if value is None and column != "device":
            return missing(kind.dtypes()[column])
        value = value or ""
        if table := kind.coded().get(column):
            return self._id(table, value)
        if column in TERMS:
            return TERMS[column].of(value)
        if column in ("started", "ended"):
            return to_instant(datetime.fromisoformat(value))
        return float(value)

    def _id(self, table: str, name: str) -> int:
        new, value = self.new_names[table], self.database.value
        query = f"SELECT id FROM {table} WHERE name = ?"
        found = self._ids.get((table, name)) or value(query, (name,))
        if not found:
            found = new[name] = value(f"SELECT coalesce(max(id), 0) FROM {table}") + len(new) + 1
        return self._ids.setdefault((table, name), found)

    def _name(self, table: str, id_: int) -> str | None:
        stored: str | None = self.database.value(f"SELECT name FROM {table} WHERE id = ?", (id_,))
        return stored or next((n for n, own in self.new_names[table].items() if own == id_), None)

    def _exclude(self) -> tuple[int, int]:
        """Drop what stands excluded, and count the transactions and the attempts."""
        acts = np.fromiter(
            self._select("coalesce(attempt, 0), action = 'exclude'", "<>"), "i4, i4, ?"
        )[::-1]
        places, latest = np.unique(place(acts["f0"], acts["f1"]), return_index=True)
        excluded = places[acts["f2"][latest]]
        if not len(excluded):
            return 0, 0
        owners, numbers = self._attempt_keys()
        touched = np.flatnonzero(np.isin(owners, (excluded >> 32).astype(np.int32)))
        whole, own = place(owners[touched], 0), place(owners[touched], numbers[touched])
        dropped = np.isin(whole, excluded) | np.isin(own, excluded)
        # Those of attempts that it lacks count too: a matcher's copy shares them with another.
        gaps = excluded[excluded != place(excluded >> 32, 0)]
        closing = gaps.searchsorted(own) - gaps.searchsorted(whole)
        self._column(Attempts, "number")[touched] -= closing.astype(np.int32)
        emptied = np.setdiff1d(owners[touched], owners[touched[~dropped]])
        kept = np.ones(len(owners), bool)
        kept[touched[dropped]] = False
        _keep(self.candidates, ~np.isin(self.candidates["attempt"], self.attempts["id"][~kept]))
        _keep(self.attempts, kept)
        _keep(self.transactions, ~np.isin(self.transactions["id"], emptied))
        return len(emptied), int(dropped.sum())


def _keep(rows: Rows, wanted: Mask) -> None:
    if not wanted.all():
        kept = np.flatnonzero(wanted)
        for name, column in rows.items():
            rows[name] = column.take(kept) if name == "key" else take(column, kept)
