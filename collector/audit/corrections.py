"""Amends, excludes and reinstates stored records, with who, when and why.

Transactions are given by database id. Attempts keep the numbers under which they were stored,
whatever has been excluded since.
"""

import getpass
import json
import uuid
from collections.abc import Mapping, Sequence

import numpy as np

from biotrial.collector.ingest.contradictions import faults
from biotrial.collector.privacy.redaction import Redactor, changed, redacted, withdrawn_among
from biotrial.schema.advice import Advice, Option
from biotrial.schema.clock import now
from biotrial.schema.errors import BadInput, BiotrialError, UsageError, quote
from biotrial.schema.matcher_keys import logged_key
from biotrial.schema.records import Attempts, Records
from biotrial.schema.spelling import FIELDS, spell, spell_cell
from biotrial.schema.store import corrections as stored
from biotrial.schema.store.corrections import attempt_numbers, is_excluded
from biotrial.schema.store.corrector import TEXT_FIELDS
from biotrial.schema.store.database import Database
from biotrial.schema.store.loading import load_records
from biotrial.schema.store.lookup import on_any_device
from biotrial.schema.store.matchers import matchers_copies
from biotrial.schema.vocabulary import Caveat, Outcome

Changes = Mapping[str, str | None]  # column or factor: its value, as `value_of` spells it
LONGEST_TEXT = 10_000


def login_name() -> str | None:
    """A service may run as nobody."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None


def signature(who: str | None) -> str:
    """Whoever is named, or else the logged-in user."""
    if not (name := who or login_name()):
        raise UsageError("say who you are with ", Option("who"))
    return stated(name, Option("who"))


def stated(text: str, name: str | Option) -> str:
    """Text for the audit trail."""
    if not text.strip() or len(text) > LONGEST_TEXT:
        raise UsageError(name, f" needs from 1 to {LONGEST_TEXT:,} characters")
    return text.strip().encode(errors="replace").decode()


def find_transaction(database: Database, key: str, device: str | None = None) -> int:
    """The id of the transaction that the log calls `key`. `device` is the one first recorded."""
    return find_copies(database, key, device)[0]


def find_copies(database: Database, key: str, device: str | None = None) -> list[int]:
    """The same with each matcher's copy of it, after any record that names no matcher."""
    database.fetch([key])
    found = {name: [id_] for name, id_ in stored.ids_by_device(database, key).items()}
    for name, id_ in matchers_copies(database, key):
        found.setdefault(name, []).append(id_)
    devices = ", ".join(map(quote, sorted(found)))
    if not found:
        raise BiotrialError(f"{database.path} has no transaction {quote(key)}")
    if device is None and len(found) > 1:
        raise UsageError(
            f"transaction {quote(key)} is on {devices}",
            Advice("; choose one with ", Option("device")),
        )
    if device is not None and device not in found:
        raise BiotrialError(f"transaction {quote(key)} was recorded on {devices}")
    return found[min(found) if device is None else device]


def exclude(
    database: Database,
    transaction_ids: Sequence[int],
    attempt: int | None = None,
    *,
    why: str,
    who: str | None = None,
    uid: str | None = None,
) -> int:
    """Keep transactions, or one attempt of each, out of every figure. Returns how many were in.

    A request that may be sent twice gives a `uid`, so that its repeat adds nothing.
    """
    with database.writing():
        if uid and stored.has_act(database, uid):
            return 0
        wanted = [id_ for id_ in transaction_ids if not is_excluded(database, id_, attempt)]
        _record(database, wanted, attempt, "exclude", {None: None}, why, who, uid=uid)
    return len(wanted)


def reinstate(
    database: Database,
    transaction_ids: Sequence[int],
    attempt: int | None = None,
    *,
    why: str,
    who: str | None = None,
) -> int:
    """Undo `exclude`. Returns how many were out."""
    with database.writing():
        wanted = [id_ for id_ in transaction_ids if is_excluded(database, id_, attempt)]
        _record(database, wanted, attempt, "reinstate", {None: None}, why, who)
        if attempt is not None:
            _validate(database, wanted)
    return len(wanted)


def amend(
    database: Database,
    transaction_ids: Sequence[int],
    changes: Changes,
    attempt: int | None = None,
    *,
    why: str,
    who: str | None = None,
) -> None:
    """Give new values. Without `attempt`, an attempt's column or a factor changes on them all."""
    changes = _without_the_withdrawn(database, changes)
    own = {f: v for f, v in changes.items() if FIELDS.get(f, (Attempts,))[0] is Attempts}
    shared = {field: value for field, value in changes.items() if field not in own}
    with database.writing():
        recorded = _record(database, transaction_ids, attempt, "amend", own, why, who)
        _record(database, transaction_ids, None, "amend", shared, why, who, recorded)
        _validate(database, transaction_ids)
        if "device" in changes:
            _refuse_shared_keys(database, transaction_ids)


def _without_the_withdrawn(database: Database, changes: Changes) -> Changes:
    named = [changes.get("subject"), changes.get("claimed")]
    named += [who for who, _ in json.loads(changes.get("candidates") or "[]")]
    if withdrawn_among(database, [name for name in named if name]):
        raise BiotrialError("the amendment names a person who has withdrawn; it was not stored")
    texts = {f: v for f, v in changes.items() if f in TEXT_FIELDS or f not in FIELDS}
    redactor = Redactor.of_withdrawals(database)
    redacting = (
        (f, redactor.labels if f == "reason" else redactor.names, [v]) for f, v in texts.items()
    )
    return {**changes, **{f: changed(value, find(value))[0] for f, find, value in redacting}}


def reopen(database: Database, transaction_id: int, *, why: str, who: str | None = None) -> None:
    """Take back a transaction's ending. From then on, only `conclude` can end it."""
    _set_ending(database, transaction_id, None, None, Caveat.UNFINISHED, why, who)


def conclude(
    database: Database,
    transaction_id: int,
    outcome: Outcome | None,
    ended: int | None,
    *,
    why: str = "ended again after an undo",
    who: str | None = None,
) -> None:
    """End a reopened transaction, whose stored row still holds its first ending."""
    _set_ending(database, transaction_id, outcome, ended, Caveat(0), why, who)


def _set_ending(
    database: Database,
    transaction_id: int,
    outcome: Outcome | None,
    ended: int | None,
    unfinished: Caveat,
    why: str,
    who: str | None,
) -> None:
    with database.writing():
        records = load_records(database, transaction_ids=[transaction_id], version="amended")
        caveats = Caveat(int(records.transactions.caveats[0])) & ~Caveat.UNFINISHED | unfinished
        changes = {
            "outcome": spell("outcome", outcome) or None,
            "transaction_ended": spell("ended", ended) or None,
            "caveats": caveats.words or None,
        }
        amend(database, [transaction_id], changes, why=why, who=who)


def value_of(records: Records, field: str, row: int) -> str | None:
    """A column or factor of one attempt, as an amendment holds it."""
    kind, column = FIELDS.get(field, (Attempts, "factors"))
    attempts, owner = records.attempts, records.attempts.transaction[row]
    if column == "caveats":
        return Caveat(int(records.transactions.caveats[owner])).words or None
    columns, at = (attempts, row) if kind is Attempts else (records.transactions, owner)
    text = spell_cell(records.names, columns, column, at)
    if text and column == "factors":
        text = json.loads(text).get(field)
    elif text and column == "returned":
        listed = records.take_attempts(np.array([row]))[0].candidates
        names = [*records.names.subjects, None]
        entries = zip(listed.subject.tolist(), listed.score.tolist(), strict=True)
        pairs = [(names[who], score if score == score else None) for who, score in entries]
        text = json.dumps(pairs, ensure_ascii=False)
    return text or None


def _record(
    database: Database,
    transaction_ids: Sequence[int],
    attempt: int | None,
    action: str,
    changes: Changes | Mapping[None, None],
    why: str,
    who: str | None,
    recorded: int | None = None,
    uid: str | None = None,
) -> int:
    """Store one act, and return its time."""
    why, who = redacted(database, [stated(why, Option("why")), signature(who)])
    # It must come last even if another laptop's clock ran ahead of this one.
    recorded = recorded or max(now(), stored.last_recorded(database) + 1)
    for id_ in transaction_ids if attempt is not None else ():
        if attempt not in (numbers := attempt_numbers(database, id_)):
            (key,), held = stored.keys_of(database, [id_]), ", ".join(map(str, numbers[:20]))
            twins = _twins(database, id_, logged_key(key))
            if not any(attempt in attempt_numbers(database, twin) for twin in twins):
                raise BiotrialError(
                    f"transaction {quote(key)} has no attempt {attempt}; it has {held}"
                )
    act = uid or uuid.uuid4().hex
    stored.add_corrections(
        database,
        (
            (f"{act}/{id_}/{n}", recorded, who, why, id_, attempt, action, field, value)
            for id_ in transaction_ids
            for n, (field, value) in enumerate(changes.items())
        ),
    )
    return recorded


def _twins(database: Database, id_: int, key: str) -> list[int]:
    """Every matcher's copy of this transaction, on its device."""
    found = [*matchers_copies(database, key), *stored.ids_by_device(database, key).items()]
    device = next((name for name, own in found if own == id_), None)
    return [own for name, own in found if name == device]


def _validate(database: Database, transaction_ids: Sequence[int]) -> None:
    """Hold the corrected records to the rules of any row."""
    records = load_records(database, transaction_ids=transaction_ids)
    rows = records.transactions.take(records.attempts.transaction)
    for fault in faults(rows, records.attempts, records.names):
        assert rows.key is not None
        row = int(fault.rows.argmax())
        source = f"transaction {quote(rows.key[row])}"
        raise BadInput(source, [fault.problem(records, row)], "Nothing was changed.")


def _refuse_shared_keys(database: Database, transaction_ids: Sequence[int]) -> None:
    """Two transactions of one key on one device would be read as one from an export."""
    namesakes = on_any_device(database, stored.keys_of(database, transaction_ids))
    found = load_records(database, transaction_ids=namesakes, version="amended").transactions
    keys = [] if found.key is None else found.key.to_pylist()
    if len(set(zip(found.device.tolist(), keys, strict=True))) < len(found):
        raise BiotrialError("that device already has a transaction of the same name")
