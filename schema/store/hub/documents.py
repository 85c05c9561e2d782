"""What a trial holds beside its records, as documents that change at different rates.

They are compressed JSON. Each is worked out afresh at every sync and sent if it differs, so an
erasure reaches them as it reaches the records.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import ConfigDict, TypeAdapter

from biotrial.schema.plan import Plan
from biotrial.schema.records import Ledger, Records
from biotrial.schema.remarks import ReadingNote
from biotrial.schema.store import withdrawals
from biotrial.schema.store.comparisons import any_stored
from biotrial.schema.store.database import Database
from biotrial.schema.store.hub.packing import compressed, expanded, pack, unpack
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.plans import parsed, site_timezone
from biotrial.schema.store.rows import Values, rows_of
from biotrial.schema.store.trail import (
    PlanRow,
    plan_rows,
    read_audit_records,
    read_trail,
    site_history,
    stored_plans,
)
from biotrial.schema.store.withdrawals import Erasures
from biotrial.schema.trail import (
    AuditRecords,
    CorrectionAct,
    DiaryLine,
    Removals,
    Trail,
)
from biotrial.schema.truth import DeviceJoin, JoinCounts, Truth

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

T = TypeVar("T")
_BASE64 = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
# The columns of an import that hold a part of its file, or hashes of its rows.
_OF_ROWS = ("opening", "series", "series_length", "series_sample")
_MARKS = re.compile(r"[\W_]+")


@dataclass(frozen=True, kw_only=True)
class JoinDocument(JoinCounts):
    __pydantic_config__ = _BASE64

    devices: Mapping[str, DeviceJoin]
    reasons: Mapping[str, Mapping[str, int]]
    notes: Sequence[str]
    unmatched: bytes


@dataclass(frozen=True, kw_only=True)
class TakenOut:
    """What an older copy of the trial must not bring back."""

    imports: list[Values]  # those that were withdrawn, or whose records retention has deleted
    retentions: list[Values]

    @classmethod
    def of(cls, database: Database) -> Self:
        horizon = withdrawals.deletion_horizon(database) or 0
        spent = rows_of(database, "sources", f"withdrawn NOT NULL OR imported < {horizon:d}")
        return cls(
            imports=[{n: own for n, own in row.items() if n not in _OF_ROWS} for row in spent],
            retentions=[*rows_of(database, "retentions")],
        )


@dataclass(frozen=True)
class SealedErasures:
    """Hashes would confirm a guess at a pseudonym, so only the site's own files can read them."""

    __pydantic_config__ = _BASE64

    people: int
    sealed: bytes

    @classmethod
    def of(cls, database: Database) -> Self:
        if not withdrawals.anyone_withdrew(database):
            return cls(0, b"")
        erasures = withdrawals.erasures(database)
        return cls(len(erasures.people), _cipher(database).encrypt(_document(erasures), None))

    def opened_by(self, database: Database) -> Erasures | None:
        """None unless it is a copy of the file that sealed them."""
        from cryptography.exceptions import InvalidTag

        if not self.people:
            return Erasures([], [], [])
        try:
            return from_document(Erasures, _cipher(database).decrypt(self.sealed, None))
        except InvalidTag:
            return None


def _cipher(database: Database) -> "AESSIV":
    """It needs no nonce, so the same erasures give the same bytes and are not sent again."""
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(database.value("SELECT secret FROM trial"))


@dataclass(frozen=True, kw_only=True)
class Account:
    """All that an analysis or a sync needs."""

    plans: list[PlanRow]
    timezone: str | None
    first_import: int | None
    removals: Removals
    notes: Sequence[ReadingNote]
    ledger: Ledger
    demographics: Mapping[str, Mapping[str, str]]
    join: JoinDocument | None
    has_offline_scores: bool

    @property
    def plan(self) -> Plan:
        return parsed(self.plans[-1][3] if self.plans else "")

    def trail(self) -> Trail:
        kept = {name: getattr(self, name) for name in ("first_import", "removals", "notes")}
        return Trail(plans=stored_plans(self.plans), stored=True, **kept)

    def completing(self, records: Records) -> Records:
        truth = None
        if self.join:
            unmatched = pa.ipc.open_stream(self.join.unmatched).read_all()
            truth = _as(Truth, self.join, unmatched=unmatched)
        return replace(records, demographics=self.demographics, ledger=self.ledger, truth=truth)


@dataclass(frozen=True, kw_only=True)
class Annex:
    """What a report needs too. See `AuditRecords`."""

    __pydantic_config__ = _BASE64

    corrections: Sequence[CorrectionAct]
    versions: list[tuple[bytes, bytes, tuple[int, ...], list[int]]]
    diary: Sequence[DiaryLine]
    people: Sequence[str]
    clock_offsets: Mapping[str, Sequence[float]]
    refusers: Sequence[str]
    crew: Sequence[str]

    def audit_records(self) -> AuditRecords:
        versions = [
            (unpack([(data, keys)], sizes), np.array(ids, np.int32))
            for data, keys, sizes, ids in self.versions
        ]
        return _as(AuditRecords, self, versions=versions)


def documents_of(database: Database, truth: Truth | None) -> dict[str, bytes]:
    """By the names of their classes. `truth` is of the join, if the trial has scans."""
    trail, audit, history = (
        read_trail(database),
        read_audit_records(database),
        site_history(database),
    )
    corrected = (
        audit.versions[-1][0] if audit.versions else load_records(database, transaction_ids=[])
    )
    plans = plan_rows(database)
    account = Account(
        plans=plans,
        timezone=site_timezone(database),
        first_import=trail.first_import,
        removals=trail.removals,
        notes=trail.notes,
        ledger=corrected.ledger,
        demographics=corrected.demographics,
        join=_as(JoinDocument, truth, unmatched=_stream(truth.unmatched)) if truth else None,
        has_offline_scores=any_stored(database),
    )
    versions = [(*pack(own, 0, len(ids)), ids.tolist()) for own, ids in audit.versions]
    texts = [*(row[2:4] for row in plans), *audit.diary, *audit.corrections, *history.acts]
    people = _mentioned(audit.people, texts)
    annex = _as(Annex, audit, versions=versions, people=people)
    each = account, annex, history, TakenOut.of(database), SealedErasures.of(database)
    return {type(own).__name__: _document(own) for own in each}


def _document(content: object) -> bytes:
    return compressed(TypeAdapter[Any](type(content)).dump_json(content))


def from_document(kind: type[T], data: bytes) -> T:
    return TypeAdapter(kind).validate_json(expanded(data))


def _as(kind: type[T], like: object, **changes: Any) -> T:
    """The same fields in another class."""
    return kind(**vars(like) | changes)


def _stream(table: "pa.Table") -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


def _mentioned(people: Sequence[str], entries: Iterable[Any]) -> list[str]:
    """Those whom free text may name, however it spells them, so that a report can mask them.

    The whole list would be sent again with each newcomer.
    """
    cells = (cell for own in entries for cell in (own.values() if type(own) is dict else own))
    text = "\n".join({_MARKS.sub("", cell.casefold()) for cell in cells if isinstance(cell, str)})

    @cache
    def runs(length: int) -> set[str]:
        return {text[at : at + length] for at in range(len(text) - length + 1)}

    bare = (_MARKS.sub("", name.casefold()) for name in people) if text else ()
    return [name for name, own in zip(people, bare, strict=False) if own in runs(len(own))]
