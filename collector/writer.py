"""The one writer: every attempt, from a file, a station or a harness, is stored here."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from biotrial.collector.privacy.admission import admit
from biotrial.schema.blocks import Rows, seal
from biotrial.schema.database import Database
from biotrial.schema.errors import BadInput, Problem, quote
from biotrial.schema.records import Columns, Ints, Records, Transactions, is_blank
from biotrial.schema.revisions import current_plan
from biotrial.schema.spelling import log_column, spell, spell_cell
from biotrial.schema.upsert import Clash, upsert
from biotrial.schema.vocabulary import UNKNOWN, Caveat, Kind


@dataclass(frozen=True)
class Stored:
    """What became of the attempts given."""

    added: int = 0
    repeated: int = 0  # already in the trial
    withdrawn: int = 0  # of people who were erased; not stored
    skipped: int = 0  # bad rows, set aside

    def __add__(self, other: Self) -> "Stored":
        return Stored(*map(operator.add, vars(self).values(), vars(other).values()))


class Conflict(BadInput):
    """The trial holds the same keys with other content."""

    def __init__(self, source: str, problems: Sequence[Problem], transactions: Ints) -> None:
        remedy = (
            "Nothing was stored. If these are new transactions whose numbers restart, import with "
            "--keys-per-file; to change a stored record, use `biotrial amend`."
        )
        super().__init__(source, problems, remedy)
        self.transactions = transactions  # rows of the records that were written


class Writer:
    """Writes within one `database.writing()` block. After an error, roll back and drop it."""

    def __init__(self, database: Database, *, as_logged: bool = False) -> None:
        self.database = database
        self.as_logged = as_logged  # in another trial, of whose collection this plan says nothing
        self._ids: dict[tuple[str, str], int] = {}
        self.attempt_ids: Ints = np.empty(0, np.int32)  # of the last write, new or not

    def write(
        self,
        records: Records,
        *,
        source: str = "",
        lines: Ints | None = None,
        source_id: int | None = None,
    ) -> Stored:
        """Store checked records, whose transactions have keys. `lines` has one per attempt."""
        admitted = admit(self.database, records)
        records, wanted = admitted.records, admitted.transactions
        lines = None if lines is None else lines[admitted.attempts]
        left_out = Stored(repeated=admitted.retired, withdrawn=admitted.withdrawn)
        if not len(records.attempts):
            self.attempt_ids = np.empty(0, np.int32)
            return left_out

        records = records if self.as_logged else self._under_plan(records)
        added, parent_ids = 0, np.empty(0, np.int32)
        clashes: list[tuple[Columns, int, Clash]] = []
        for columns, parent in (
            (records.transactions, ""),
            (records.attempts, "transaction"),
            (records.candidates, "attempt"),
        ):
            if not len(columns):
                continue
            rows = self._rows(columns, records)
            if parent:
                rows[parent] = parent_ids[rows[parent]]
            else:
                rows = {"key": records.transactions.key, **rows}
            is_attempts = columns is records.attempts
            done = upsert(
                self.database, type(columns), rows, source_id=source_id if is_attempts else None
            )
            parent_ids, added = done.ids, done.added if is_attempts else added
            self.attempt_ids = done.ids if is_attempts else self.attempt_ids
            if done.clashes:
                row_of = dict(zip(done.ids.tolist(), range(len(columns)), strict=True))
                clashes += [(columns, row_of[clash.id], clash) for clash in done.clashes]
        if clashes:
            raise self._conflict(records, clashes, source, lines, wanted)
        return left_out + Stored(added=added, repeated=len(records.attempts) - added)

    def close_gaps(self, attempt_ids: Ints, gaps: Caveat) -> None:
        """Take these caveats off the attempts' transactions."""
        self.database.execute(
            "UPDATE transactions SET caveats = caveats & ~?1 WHERE caveats & ?1 AND id IN "
            "(SELECT transaction_id FROM attempts WHERE id IN (SELECT value FROM json_each(?2)))",
            (gaps.value, str(attempt_ids.tolist())),
        )
        seal(self.database, Transactions)

    def find(self, table: str, name: str) -> int | None:
        found: int | None = self.database.value(f"SELECT id FROM {table} WHERE name = ?", (name,))
        return found

    def id_of(self, table: str, name: str) -> int:
        """The id of a device, subject, label, policy or factor combination, added if new."""
        if (table, name) not in self._ids:
            insert = f"INSERT INTO {table} (name) VALUES (?)"
            found = self.find(table, name) or self.database.execute(insert, (name,)).lastrowid
            assert found
            self._ids[table, name] = found
        return self._ids[table, name]

    def _under_plan(self, records: Records) -> Records:
        """Transactions that bring no collection policy take the plan's as it stands now."""
        transactions, names = records.transactions, records.names
        if not np.count_nonzero(transactions.policy == UNKNOWN):
            return records
        plan = current_plan(self.database)
        if not plan.model_fields_set:
            return records
        planned = [plan.policy_for(device, kind) for device in names.devices for kind in Kind]
        first = len(names.policies)
        codes = np.array([first + i if p.stated else UNKNOWN for i, p in enumerate(planned)], "i4")
        own = codes[transactions.device * len(Kind) + transactions.kind]
        policy = np.where(transactions.policy == UNKNOWN, own, transactions.policy)
        return replace(
            records,
            transactions=replace(transactions, policy=policy),
            names=replace(names, policies=[*names.policies, *(p.text for p in planned)]),
        )

    def _rows(self, columns: Columns, records: Records) -> Rows:
        """The columns, with database ids for their codes."""
        rows = {name: getattr(columns, name) for name in columns.dtypes()}
        for column, table in columns.coded().items():
            if not is_blank(codes := rows[column]):
                names = getattr(records.names, table)
                ids = np.zeros(len(names) + 1, np.int32)
                ids.put(codes, 1)  # only names in use are stored; UNKNOWN marks the spare
                for code in ids.nonzero()[0].tolist():
                    ids[code] = self.id_of(table, names[code]) if code < len(names) else UNKNOWN
                rows[column] = ids.take(codes)
        return rows

    def _conflict(
        self,
        records: Records,
        clashes: list[tuple[Columns, int, Clash]],
        source: str,
        lines: Ints | None,
        wanted: Ints,
    ) -> Conflict:
        """One problem for each transaction that clashes."""
        owners, keys = records.attempts.transaction, records.transactions.key
        assert keys is not None
        problems: dict[int, Problem] = {}
        for columns, row, clash in clashes:
            if columns is records.transactions:
                attempt, place = int(owners.searchsorted(np.int32(row))), ""
            else:
                attempt = row if columns is records.attempts else records.candidates.attempt[row]
                place = f"attempt {records.attempts.number[attempt]} of "
            owner, stored = int(owners[attempt]), clash.stored
            if owner in problems:
                continue
            if table := columns.coded().get(clash.column):
                stored = self.database.value(f"SELECT name FROM {table} WHERE id = ?", (stored,))
            problems[owner] = Problem(
                f"{place}transaction {quote(keys[owner])} is already stored with "
                + quote(spell(clash.column, stored)),
                line=None if lines is None else int(lines[attempt]),
                column=log_column(columns, clash.column),
                value=spell_cell(records.names, columns, clash.column, row),
            )
        return Conflict(source, list(problems.values()), wanted[sorted(problems)])
