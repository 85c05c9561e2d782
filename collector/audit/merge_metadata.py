"""What a merge carries beside the attempts: the audit trail, the imports and the crew."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from biotrial.collector.privacy.erasure_filter import MAY_BE_THEIRS, bad_rows_of_the_withdrawn
from biotrial.collector.privacy.redaction import Redactor, changed, withdrawn_among
from biotrial.schema.errors import Problem, quote
from biotrial.schema.records import factors_text
from biotrial.schema.store import trail, withdrawals
from biotrial.schema.store.corrections import keys_of
from biotrial.schema.store.crew import IN_THE_CREW
from biotrial.schema.store.database import Database
from biotrial.schema.store.names import id_of, name_of
from biotrial.schema.store.rows import Values, distinct, insert, rows_of, rows_with, update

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


def copy(
    target: Database,
    source: Database,
    table: str,
    *key: str,
    transactions: Mapping[int, int] | None = None,
    among: Iterable[Values] | None = None,
    **settings: object,
) -> int:
    """Add the rows whose `key` is new. Those of a transaction that was left out stay behind."""
    held: set[tuple[Any, ...]] | None = None
    added = 0
    for row in rows_of(source, table) if among is None else among:
        if held is None:
            held = distinct(target, table, *key)
        if tuple(row[name] for name in key) in held:
            continue
        if transactions is not None and row["transaction_id"] is not None:
            if row["transaction_id"] not in transactions:
                continue
            row["transaction_id"] = transactions[row["transaction_id"]]
        if row.get("device_id"):
            name = [name_of(source, "devices", row["device_id"]) or ""]
            name = changed(name, Redactor.of_withdrawals(target).names(name))
            row["device_id"] = id_of(target, "devices", name[0])
        insert(target, table, row | settings)
        added += 1
    return added


def rival_amendments(
    target: Database, source: Database, transactions: Mapping[int, int]
) -> Iterator[str]:
    """Values that each side amended, to different ends, without having seen the other's."""
    ours, theirs = (
        {row["uid"]: row for row in rows_of(side, "corrections") if row["action"] == "amend"}
        for side in (target, source)
    )

    def unseen(own: dict[str, Values], other: dict[str, Values], ids: Any) -> dict[Any, Values]:
        rows = sorted(own.values(), key=lambda row: (row["recorded"], row["uid"]))
        latest = {(ids(row["transaction_id"]), row["attempt"], row["field"]): row for row in rows}
        return {place: row for place, row in latest.items() if row["uid"] not in other}

    here = unseen(ours, theirs, int)
    for place, row in unseen(theirs, ours, transactions.get).items():
        if place in here and here[place]["value"] != row["value"]:
            (key,) = keys_of(target, place[:1])
            first, last = sorted((here[place], row), key=lambda r: (r["recorded"], r["uid"]))
            yield (
                f"Both databases amended {row['field']} of transaction {quote(key)}: the later "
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
            if ours["withdrawn"] or row["withdrawn"] or row["imported"] < ours["imported"]:
                continue
            if row["imported"] == ours["imported"]:
                trail.copy_remarks(target, source, row["id"], ours["id"])
                continue
            trail.drop_remarks(target, ours["id"])
            # It was being followed, and has grown there.
            update(target, "sources", ours["id"], {column: row[column] for column in _GROWING})
        trail.copy_remarks(target, source, row["id"], ids[row["id"]])
        _skipped_rows(target, source, row, ids[row["id"]])
    return ids


def standing(target: Database, ids: Mapping[int, int]) -> dict[int, int | None]:
    """The same ids, with None for the imports that are withdrawn in the target."""
    gone = {row["id"] for row in rows_of(target, "sources") if row["withdrawn"]}
    return {theirs: None if ours in gone else ours for theirs, ours in ids.items()}


def withdrawn_only_there(
    target: Database, source: Database, ids: Mapping[int, int]
) -> list[Values]:
    here = standing(target, ids)
    return [row for row in rows_of(source, "sources") if row["withdrawn"] and here[row["id"]]]


def withdraw_imports(target: Database, source: Database, ids: Mapping[int, int]) -> Iterator[str]:
    for row in withdrawn_only_there(target, source, ids):
        removed = withdraw_as(target, ids[row["id"]], row)
        yield (
            f"The other database withdrew the import of {quote(row['name'])}, so {removed:,} "
            "attempts were removed here too."
        )


def withdraw_as(target: Database, number: int, theirs: Values) -> int:
    """As another copy of the trial did. Returns the attempts removed."""
    from biotrial.collector.importing.imports import withdraw_import

    gone = withdraw_import(target, number, who=theirs["withdrawn_by"], why=theirs["withdrawn_why"])
    update(target, "sources", number, {"withdrawn": theirs["withdrawn"]})
    return gone.removed


def _skipped_rows(target: Database, source: Database, imported: Values, new_id: int) -> None:
    """A bad row of a file that both laptops imported is one bad row."""
    if not (rows := [*rows_with(source, "skipped_rows", "source_id", [imported["id"]])]):
        return
    alike = [
        row["id"]
        for row in rows_of(target, "sources")
        if row["digest"] == imported["digest"] or row["name"] == imported["name"]
    ]
    held = {
        (r["line"], r["problem"]) for r in rows_with(target, "skipped_rows", "source_id", alike)
    }
    theirs = bad_rows_of_the_withdrawn(target, [f"{r['text']}\n{r['problem']}" for r in rows])
    for place, row in enumerate(rows):
        if place in theirs:
            row |= {"problem": MAY_BE_THEIRS, "text": None}
        if not theirs.get(place) and (row["line"], row["problem"]) not in held:
            insert(target, "skipped_rows", row | {"source_id": new_id})


def replace_member(target: Database, row: Values) -> None:
    """Store a person's row as it is, unless they have withdrawn."""
    if not withdrawn_among(target, [row["name"]]):
        new = {name: value for name, value in row.items() if name != "id"}
        update(target, "subjects", id_of(target, "subjects", row["name"]), new)


def crew(target: Database, source: Database) -> tuple[int, list[Problem]]:
    """Pool what is known of each person. Returns how many changed, and where the trials differ."""
    coming = list(rows_of(source, "subjects", IN_THE_CREW))
    gone = set(withdrawn_among(target, [row["name"] for row in coming]))
    traits = [row["demographics"] for row in coming]
    traits = changed(traits, Redactor.of_withdrawals(target).factors(traits))
    held = {row["name"]: row for row in rows_of(target, "subjects")} if coming else {}
    horizon = withdrawals.crew_horizon(target)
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
            update(target, "subjects", ours["id"], new)
        count += 1
    return count, differences


def _pooled(ours: Values, theirs: Values, differences: list[Problem]) -> Values:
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


def _consent_order(row: Values) -> tuple[bool, bool, str, bool]:
    """The later word on consent stands. Where the dates cannot tell, a refusal does."""
    refused, day = row["consent"] == 0, row["consent_date"] or ""
    return row["consent"] is not None, refused and not day, day, refused
