"""What a merge carries beside the attempts: the audit trail, the imports and the crew."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from biotrial.collector.ingest.writer import Writer
from biotrial.collector.privacy.erasure_filter import MAY_BE_THEIRS, bad_rows_of_the_withdrawn
from biotrial.collector.privacy.redaction import Redactor, Trace, changed, widen, withdrawn_among
from biotrial.schema.errors import Problem, quote
from biotrial.schema.records import factors_text
from biotrial.schema.store.database import Database

Row = dict[str, Any]

_GROWING = (
    "digest",
    "size",
    "opening",
    "imported",
    "added",
    "series",
    "series_length",
    "series_sample",
)
IN_THE_CREW = "recruited IS NOT NULL OR consent IS NOT NULL OR demographics IS NOT NULL"


def rows_of(database: Database, table: str, where: str = "1 = 1") -> Iterator[Row]:
    found = database.execute(f"SELECT * FROM {table} WHERE {where} ORDER BY id")
    names = [column[0] for column in found.description]
    return (dict(zip(names, row, strict=True)) for row in found)


def insert(database: Database, table: str, row: Row) -> int:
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
    where: str = "1 = 1",
    **settings: object,
) -> int:
    """Add the rows whose `key` is new. Those of a transaction that was left out stay behind."""
    held: set[tuple[Any, ...]] | None = None
    added = 0
    for row in rows_of(source, table, where):
        if held is None:
            held = set(target.execute(f"SELECT {', '.join(key)} FROM {table}"))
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
        insert(target, table, row | settings)
        added += 1
    return added


def erasures(target: Database, source: Database) -> int:
    """Copy the record of who withdrew, and return how many are new. `purge` acts on it."""
    added = copy(target, source, "withdrawals", "digest")
    for row in rows_of(source, "withdrawals"):
        widen(target, Trace(*(row[name] for name in Trace._fields)))
    copy(target, source, "erased_transactions", "uid")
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
        {row["uid"]: row for row in rows_of(side, "corrections", "action = 'amend'")}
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


def imports(target: Database, source: Database) -> dict[int, int]:
    """Copy the record of imports and their bad rows. Returns the target's ids by the source's."""
    held = {row["uid"]: row for row in rows_of(target, "sources")}
    ids = {}
    for row in rows_of(source, "sources"):
        name = [row["name"]]
        row["name"] = changed(name, Redactor.of_withdrawals(target).labels(name))[0]
        if (ours := held.get(row["uid"])) is None:
            ids[row["id"]] = insert(target, "sources", row)
        else:
            ids[row["id"]] = ours["id"]
            if ours["withdrawn"] or row["withdrawn"] or row["imported"] <= ours["imported"]:
                continue
            # It was being followed, and has grown there.
            settings = ", ".join(f"{column} = ?" for column in _GROWING)
            values = [*(row[column] for column in _GROWING), ours["id"]]
            target.execute(f"UPDATE sources SET {settings} WHERE id = ?", values)
        _skipped_rows(target, source, row, ids[row["id"]])
    return ids


def standing(target: Database, ids: Mapping[int, int]) -> dict[int, int | None]:
    """The same ids, with None for the imports that are withdrawn in the target."""
    gone = {id_ for (id_,) in target.execute("SELECT id FROM sources WHERE withdrawn NOT NULL")}
    return {theirs: None if ours in gone else ours for theirs, ours in ids.items()}


def withdrawn_only_there(target: Database, source: Database, ids: Mapping[int, int]) -> list[Row]:
    here = standing(target, ids)
    return [row for row in rows_of(source, "sources", "withdrawn NOT NULL") if here[row["id"]]]


def withdraw_imports(target: Database, source: Database, ids: Mapping[int, int]) -> Iterator[str]:
    for row in withdrawn_only_there(target, source, ids):
        from biotrial.collector.importing.imports import withdraw_import

        id_ = ids[row["id"]]
        gone = withdraw_import(target, id_, who=row["withdrawn_by"], why=row["withdrawn_why"])
        target.execute("UPDATE sources SET withdrawn = ? WHERE id = ?", (row["withdrawn"], id_))
        yield f"It withdrew the import of {quote(row['name'])}: {gone.removed:,} attempts went."


def _skipped_rows(target: Database, source: Database, imported: Row, new_id: int) -> None:
    """A bad row of a file that both laptops imported is one bad row."""
    held = set(
        target.execute(
            "SELECT line, problem FROM skipped_rows WHERE source_id IN "
            "(SELECT id FROM sources WHERE digest = ? OR name = ?)",
            (imported["digest"], imported["name"]),
        )
    )
    rows = list(rows_of(source, "skipped_rows", f"source_id = {imported['id']:d}"))
    theirs = bad_rows_of_the_withdrawn(target, [f"{r['text']}\n{r['problem']}" for r in rows])
    for place, row in enumerate(rows):
        if place in theirs:
            row |= {"problem": MAY_BE_THEIRS, "text": None}
        if not theirs.get(place) and (row["line"], row["problem"]) not in held:
            insert(target, "skipped_rows", row | {"source_id": new_id})


def replace_member(target: Database, row: Row) -> None:
    """Store a person's row as it is, unless they have withdrawn."""
    if not withdrawn_among(target, [row["name"]]):
        id_ = Writer(target).id_of("subjects", row["name"])
        _update_member(target, id_, {n: v for n, v in row.items() if n not in ("id", "name")})


def _update_member(target: Database, id_: int, new: Row) -> None:
    settings = ", ".join(f"{name} = ?" for name in new)
    target.execute(f"UPDATE subjects SET {settings} WHERE id = ?", [*new.values(), id_])


def crew(target: Database, source: Database) -> tuple[int, list[Problem]]:
    """Pool what is known of each person. Returns how many changed, and where the trials differ."""
    coming = list(rows_of(source, "subjects", IN_THE_CREW))
    gone = set(withdrawn_among(target, [row["name"] for row in coming]))
    traits = [row["demographics"] for row in coming]
    traits = changed(traits, Redactor.of_withdrawals(target).factors(traits))
    held = {row["name"]: row for row in rows_of(target, "subjects")} if coming else {}
    horizon = target.value("SELECT max(horizon) FROM retentions WHERE NOT (deleted AND merged)")
    count, differences = 0, list[Problem]()
    for place, row in enumerate(coming):
        row["demographics"], ours = traits[place], held.get(row["name"])
        expired = ours is None and horizon is not None and (row["recruited"] or 0) < horizon
        if place in gone or expired:
            continue
        if ours is None:
            insert(target, "subjects", row)
        elif (new := _pooled(ours, row, differences)).items() <= ours.items():
            continue
        else:
            _update_member(target, ours["id"], new)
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
