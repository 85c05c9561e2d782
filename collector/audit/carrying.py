"""What a merge carries beside the attempts: the audit trail, the imports and the crew."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from biotrial.collector.importing.imports import withdraw_import
from biotrial.collector.privacy.admission import withdrawn_among
from biotrial.collector.privacy.mentions import Redactor, changed, redacted
from biotrial.collector.writer import Writer
from biotrial.schema.database import Database
from biotrial.schema.errors import Problem, quote
from biotrial.schema.records import Ints, factors_text

Row = dict[str, Any]

WITHDRAWN = -1  # in place of an import's id


def _rows(database: Database, table: str, where: str = "1 = 1") -> Iterator[Row]:
    found = database.execute(f"SELECT * FROM {table} WHERE {where} ORDER BY id")
    names = [column[0] for column in found.description]
    return (dict(zip(names, row, strict=True)) for row in found)


def _insert(database: Database, table: str, row: Row) -> int:
    names = [name for name in row if name != "id"]
    added = database.execute(
        f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})",
        [row[name] for name in names],
    )
    return added.lastrowid or 0


def copy(
    target: Database,
    source: Database,
    table: str,
    *key: str,
    transactions: Mapping[int, int] | None = None,
) -> int:
    """Add the rows whose `key` is new. Those of a transaction that was left out stay behind."""
    held = set(target.execute(f"SELECT {', '.join(key)} FROM {table}"))
    added = 0
    for row in _rows(source, table):
        if tuple(row[name] for name in key) in held:
            continue
        if transactions is not None and row["transaction_id"] is not None:
            if row["transaction_id"] not in transactions:
                continue
            row["transaction_id"] = transactions[row["transaction_id"]]
        if row.get("device_id"):
            name = [source.value("SELECT name FROM devices WHERE id = ?", (row["device_id"],))]
            name = changed(name, Redactor.of_withdrawals(target).names(name))
            row["device_id"] = Writer(target).id_of("devices", name[0])
        _insert(target, table, row)
        added += 1
    return added


def annotated(source: Database) -> list[int]:
    """The transactions that have corrections or notes."""
    query = "SELECT transaction_id FROM corrections UNION SELECT transaction_id FROM diary"
    return [id_ for (id_,) in source.execute(query) if id_]


def rival_amendments(
    target: Database, source: Database, transactions: Mapping[int, int]
) -> Iterator[str]:
    """Values that each side amended, to different ends, without having seen the other's."""
    ours, theirs = (
        {row["uid"]: row for row in _rows(side, "corrections", "action = 'amend'")}
        for side in (target, source)
    )

    def unseen(own: dict[str, Row], other: dict[str, Row], ids: Any) -> dict[Any, Row]:
        rows = sorted(own.values(), key=lambda row: (row["recorded"], row["uid"]))
        latest = {(ids(row["transaction_id"]), row["attempt"], row["field"]): row for row in rows}
        return {place: row for place, row in latest.items() if row["uid"] not in other}

    here = unseen(ours, theirs, int)
    for place, row in unseen(theirs, ours, transactions.get).items():
        if place in here and here[place]["value"] != row["value"]:
            key = target.value("SELECT key FROM transactions WHERE id = ?", place[:1])
            first, last = sorted((here[place], row), key=lambda r: (r["recorded"], r["uid"]))
            yield (
                f"Both trials amended {row['field']} of transaction {quote(key)}: the later "
                f"{quote(last['value'] or '')} stands, not {quote(first['value'] or '')}."
            )


def _twin(target: Database, row: Row) -> Any:
    """The id of the same import in the target, and when it was withdrawn there."""
    query = "SELECT id, withdrawn FROM sources WHERE digest = ? AND imported = ?"
    return target.execute(query, (row["digest"], row["imported"])).fetchone() or (None, None)


def withdraw_imports(target: Database, source: Database) -> Iterator[str]:
    """An import that was withdrawn in one copy of a trial is withdrawn in all."""
    for row in _rows(source, "sources", "withdrawn IS NOT NULL"):
        id_, withdrawn = _twin(target, row)
        if id_ is None:
            _insert(target, "sources", row)
        elif withdrawn is None:
            gone = withdraw_import(target, id_, who=row["withdrawn_by"], why=row["withdrawn_why"])
            target.execute("UPDATE sources SET withdrawn = ? WHERE id = ?", (row["withdrawn"], id_))
            yield f"It withdrew the import of {quote(row['name'])}: {gone.removed:,} attempts went."


def imports(target: Database, source: Database) -> Ints:
    """Copy the record of imports and their bad rows. Returns the target's ids by the source's."""
    ids = np.zeros(source.value("SELECT coalesce(max(id), 0) FROM sources") + 1, np.int32)
    for row in _rows(source, "sources"):
        id_, withdrawn = _twin(target, row)
        ids[row["id"]] = WITHDRAWN if withdrawn else id_ or _insert(target, "sources", row)
        if id_ is None:
            _skipped_rows(target, source, row, int(ids[row["id"]]))
    return ids


def _skipped_rows(target: Database, source: Database, imported: Row, new_id: int) -> None:
    """A bad row of a file that both laptops imported is one bad row."""
    held = set(
        target.execute(
            "SELECT line, problem FROM skipped_rows WHERE source_id IN "
            "(SELECT id FROM sources WHERE digest = ? OR name = ?)",
            (imported["digest"], imported["name"]),
        )
    )
    rows = list(_rows(source, "skipped_rows", f"source_id = {imported['id']:d}"))
    for row, problem in zip(rows, redacted(target, [row["problem"] for row in rows]), strict=True):
        if (row["line"], problem) not in held:
            _insert(target, "skipped_rows", row | {"source_id": new_id})


def crew(target: Database, source: Database) -> tuple[int, list[Problem]]:
    """Pool what is known of each person. Returns how many changed, and where the trials differ."""
    stated = "recruited IS NOT NULL OR consent IS NOT NULL OR demographics IS NOT NULL"
    coming = list(_rows(source, "subjects", stated))
    gone = set(withdrawn_among(target, [row["name"] for row in coming]))
    traits = [row["demographics"] for row in coming]
    traits = changed(traits, Redactor.of_withdrawals(target).factors(traits))
    held = {row["name"]: row for row in _rows(target, "subjects")} if coming else {}
    horizon = target.value("SELECT max(horizon) FROM retentions")
    count, differences = 0, list[Problem]()
    for place, row in enumerate(coming):
        row["demographics"], ours = traits[place], held.get(row["name"])
        expired = ours is None and horizon is not None and (row["recruited"] or 0) < horizon
        if place in gone or expired:
            continue
        if ours is None:
            _insert(target, "subjects", row)
        elif (new := _pooled(ours, row, differences)).items() <= ours.items():
            continue
        else:
            settings = ", ".join(f"{name} = ?" for name in new)
            target.execute(
                f"UPDATE subjects SET {settings} WHERE id = ?", [*new.values(), ours["id"]]
            )
        count += 1
    return count, differences


def _pooled(ours: Row, theirs: Row, differences: list[Problem]) -> Row:
    own, other = (json.loads(row["demographics"] or "{}") for row in (ours, theirs))
    differences += [
        Problem(
            f"subject {quote(ours['name'])} has {trait} {quote(other[trait])} there, "
            f"and {quote(own[trait])} here"
        )
        for trait in sorted(own.keys() & other.keys())
        if own[trait] != other[trait]
    ]
    latest = max(ours, theirs, key=_consent_order)
    return {
        "recruited": min(filter(None, (ours["recruited"], theirs["recruited"])), default=None),
        "consent": latest["consent"],
        "consent_date": latest["consent_date"],
        "demographics": factors_text(other | own) if own or other else None,
    }


def _consent_order(row: Row) -> tuple[bool, bool, str, bool]:
    """The later word on consent stands. Where the dates cannot tell, a refusal does."""
    refused, day = row["consent"] == 0, row["consent_date"] or ""
    return row["consent"] is not None, refused and not day, day, refused
