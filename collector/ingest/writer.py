"""The one writer: every attempt, from a file, a station or a harness, is stored here."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np

from biotrial.collector.ingest.recognition import Recognised, recognise
from biotrial.collector.ingest.series_index import SeriesIndex
from biotrial.collector.privacy.erasure_filter import admit, expired
from biotrial.collector.privacy.tally import count_erased
from biotrial.schema.advice import Command, Option
from biotrial.schema.errors import BadInput, BiotrialError, PersonErased, Problem, quote
from biotrial.schema.matcher_keys import matchers_of
from biotrial.schema.plan import Plan
from biotrial.schema.records import (
    Attempts,
    Columns,
    Ints,
    Mask,
    Records,
    is_blank,
    known,
)
from biotrial.schema.spelling import log_column, spell, spell_cell
from biotrial.schema.store import provenance
from biotrial.schema.store.blocks import Rows, last_id
from biotrial.schema.store.database import Database
from biotrial.schema.store.lookup import attempt_ids_of
from biotrial.schema.store.names import ids_of, name_of
from biotrial.schema.store.plans import current_plan
from biotrial.schema.store.upsert import Clash, remove_caveats, upsert
from biotrial.schema.vocabulary import UNKNOWN, Caveat, Kind

_NONE: Ints = np.empty(0, np.int32)


@dataclass(frozen=True)
class Stored:
    """What became of the attempts given."""

    added: int = 0
    repeated: int = 0  # already in the trial
    withdrawn: int = 0  # of people who were erased; not stored
    skipped: int = 0  # bad rows, set aside
    expired: int = 0  # older than the trial's retention keeps; not stored

    def __add__(self, other: Self) -> "Stored":
        return Stored(*map(operator.add, vars(self).values(), vars(other).values()))

    def refuse_if_left_out(self, what: str) -> None:
        if self.withdrawn:
            raise PersonErased(f"{what} names a person who has withdrawn; it was not stored")
        if self.expired:
            raise BiotrialError(f"{what} is older than the retention period, so it was not stored")


class Conflict(BadInput):
    """The trial holds the same keys with other content."""


@dataclass
class Written:
    """Where the records given went. An id is UNKNOWN for one that was left out."""

    transaction_ids: Ints
    attempt_ids: Ints
    newest: int = 0  # the id of the trial's last attempt beforehand
    stored: Stored = Stored()
    # The first problem of each transaction that clashes, by its row. If any, roll back.
    conflicts: dict[int, Problem] = field(default_factory=dict)
    # Attempts that are stored in another form, by the rows of their transactions and their ids.
    other_forms: tuple[Ints, Ints] = (_NONE, _NONE)
    lookalikes: Ints = field(default_factory=lambda: _NONE)  # see `Recognised`
    presumed: Ints = field(default_factory=lambda: _NONE)
    stand_ins: dict[str, str] = field(default_factory=dict)

    def refuse_conflicts(self, source: str) -> None:
        if self.conflicts:
            raise Conflict(
                source,
                list(self.conflicts.values()),
                "Nothing was stored. If these are new transactions whose numbers restart, import ",
                *("with ", Option("keys_per_file"), "; to change a stored record, use "),
                *(Command("amend"), "."),
            )


def planned_policy(plan: Plan, device: str, kind: int) -> str | None:
    """The text of the plan's policy for such a transaction, if it states one."""
    policy = plan.policy_for(device, Kind(kind)) if plan.model_fields_set else None
    return policy.text if policy and policy.stated else None


def under_plan(records: Records, plan: Plan) -> Records:
    """Transactions that bring no collection policy take the plan's, where it states one."""
    t, names = records.transactions, records.names
    if not plan.model_fields_set:
        return records
    matcher = matchers_of(records) if plan.matchers else None
    judges = ["", *(matcher.names if matcher else ())]
    planned = [plan.policy_for(*each) for each in product(names.devices, Kind, judges)]
    first = len(names.policies)
    codes = np.array([first + i if p.stated else UNKNOWN for i, p in enumerate(planned)], "i4")
    judge = matcher.codes + 1 if matcher else 0
    own = codes.reshape(-1, len(Kind), len(judges))[t.device, t.kind, judge]
    return replace(
        records,
        transactions=replace(t, policy=np.where(known(t.policy), t.policy, own)),
        names=replace(names, policies=[*names.policies, *(policy.text for policy in planned)]),
    )


class Writer:
    """Writes within one `database.writing()` block. After an error, roll back and drop it."""

    def __init__(self, database: Database, *, as_logged: bool = False) -> None:
        self.database = database
        self.as_logged = as_logged  # in another trial, of whose collection this plan says nothing
        self.series = SeriesIndex(database)

    def write(
        self,
        records: Records,
        *,
        lines: Ints | None = None,
        source_id: int | Ints | None = None,
        is_own: Callable[[Ints], Mask] | None = None,
    ) -> Written:
        """Store checked records, whose transactions have keys; then `credit` them.

        `lines` has one for each attempt, and so may `source_id`, with UNKNOWN for a live one.
        `is_own` tells which stored attempts are other rows of the same source, and so no repeats.
        """
        database, owners = self.database, records.attempts.transaction
        written = Written(
            np.full(len(records.transactions), UNKNOWN, np.int32),
            np.full(len(owners), UNKNOWN, np.int32),
        )
        given = records
        records, attempt_rows, transaction_rows = admit(
            database, records, by_marks=not self.as_logged
        )
        withdrawn = len(owners) - len(attempt_rows)
        if withdrawn and isinstance(source_id, int):  # a station's never was a record
            theirs = ~np.isin(np.arange(len(given.transactions)), transaction_rows)
            count_erased(database, given, theirs)
        del given
        if not len(attempt_rows):
            written.stored = Stored(withdrawn=withdrawn)
            return written
        seen = recognise(database, records, is_own)
        records, too_old = seen.records, np.zeros(len(transaction_rows), bool)
        if not self.as_logged:  # a merge has dated them already
            records, too_old = expired(database, records)
        written.newest = last_id(database, Attempts)  # only now, as an inbox has fetched some
        written.lookalikes, written.stand_ins = seen.lookalikes, seen.stand_ins
        written.presumed = seen.presumed
        if (settled := known(seen.settled)).any():
            written.transaction_ids[transaction_rows[settled]] = seen.settled[settled]
            places, ids = attempt_ids_of(database, seen.settled[settled])
            written.other_forms = transaction_rows[settled][places], ids
        too_old &= ~settled
        left_out = int(np.count_nonzero(too_old[records.attempts.transaction]))
        if left_out or settled.any():
            kept = np.flatnonzero(~(settled | too_old)[records.attempts.transaction])
            records, rows = records.take_attempts(kept)
            attempt_rows, transaction_rows = attempt_rows[kept], transaction_rows[rows]
            seen = replace(seen, unlinked=seen.unlinked[rows])
        if isinstance(source_id, np.ndarray):
            source_id = source_id[attempt_rows]
        if not (self.as_logged or known(records.transactions.policy).all()):
            records = under_plan(records, current_plan(database))
        ids, attempt_ids, clashes = self.put(records, source_id)
        written.transaction_ids[transaction_rows] = ids
        written.attempt_ids[attempt_rows] = attempt_ids
        if clashes:
            problems = self._problems(records, seen, clashes, attempt_rows, lines)
            written.conflicts = {int(transaction_rows[row]): p for row, p in problems.items()}
        added = int(np.count_nonzero(attempt_ids > written.newest))
        repeated = len(owners) - added - withdrawn - left_out
        written.stored = Stored(added, repeated, withdrawn, expired=left_out)
        return written

    def credit(self, written: Written, origin: provenance.Origin) -> None:
        """Note that the attempts which were stored already came from here as well."""
        if written.stored.repeated:
            ids = np.concatenate([written.attempt_ids, written.other_forms[1]])
            older = ids[known(ids) & (ids <= written.newest)]
            provenance.record(self.database, origin, older, written.newest)

    def put(
        self, records: Records, source_id: int | Ints | None = None
    ) -> tuple[Ints, Ints, list[tuple[Columns, int, Clash]]]:
        """Store records just as they are. Returns their transactions' and attempts' ids."""
        ids: list[Ints] = []
        clashes: list[tuple[Columns, int, Clash]] = []
        for columns, parent in (
            (records.transactions, ""),
            (records.attempts, "transaction"),
            (records.candidates, "attempt"),
        ):
            if not len(columns):
                ids.append(_NONE)
                continue
            rows, one_source = self._rows(columns, records), None
            if parent:
                rows[parent] = ids[-1][rows[parent]]
            else:
                rows = {"key": records.transactions.key, **rows}
            if columns is records.attempts and isinstance(source_id, np.ndarray):
                rows["source_id"] = source_id
            elif columns is records.attempts and isinstance(source_id, int):
                one_source = source_id
            done = upsert(self.database, type(columns), rows, source_id=one_source)
            ids.append(done.ids)
            if done.clashes:
                row_of = dict(zip(done.ids.tolist(), range(len(columns)), strict=True))
                clashes += [(columns, row_of[clash.id], clash) for clash in done.clashes]
        return ids[0], ids[1], clashes

    def close_gaps(self, attempt_ids: Ints, gaps: Caveat) -> None:
        """Take these caveats off the attempts' transactions."""
        remove_caveats(self.database, attempt_ids, gaps)

    def _rows(self, columns: Columns, records: Records) -> Rows:
        """The columns, with database ids for their codes."""
        rows = {name: getattr(columns, name) for name in columns.dtypes()}
        for column, table in columns.coded().items():
            if not is_blank(codes := rows[column]):
                names = getattr(records.names, table)
                ids = np.zeros(len(names) + 1, np.int32)
                ids.put(codes, 1)  # only names in use are stored; UNKNOWN marks the spare
                used = ids[:-1].nonzero()[0]
                in_use = names if len(used) == len(names) else [names[at] for at in used.tolist()]
                ids[used] = ids_of(self.database, table, in_use)
                ids[-1] = UNKNOWN
                rows[column] = ids.take(codes)
        return rows

    def _problems(
        self,
        records: Records,
        seen: Recognised,
        clashes: list[tuple[Columns, int, Clash]],
        attempt_rows: Ints,
        lines: Ints | None,
    ) -> dict[int, Problem]:
        """One for each transaction that clashes."""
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
            if owner in problems or (seen.unlinked[owner] and clash.column == "factors"):
                continue
            if table := columns.coded().get(clash.column):
                stored = name_of(self.database, table, stored)
            problems[owner] = Problem(
                f"{place}transaction {quote(keys[owner])} is already stored with "
                + quote(spell(clash.column, stored)),
                line=None if lines is None else int(lines[attempt_rows[attempt]]),
                column=log_column(columns, clash.column),
                value=spell_cell(records.names, columns, clash.column, row),
            )
        return problems
