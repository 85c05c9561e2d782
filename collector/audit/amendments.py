"""Reads amendments and times as people type them, by the rules of any imported row."""

import json
from collections.abc import Mapping
from datetime import datetime
from difflib import get_close_matches

from biotrial.collector.audit.corrections import Changes, value_of
from biotrial.schema.advice import Advice, Option
from biotrial.schema.clock import to_instant
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.headers import FIELDS as READ_AS_FIELDS
from biotrial.schema.headers import field_named, is_personal, understand
from biotrial.schema.spelling import FIELDS
from biotrial.schema.store.database import Database
from biotrial.schema.store.names import names_in
from biotrial.schema.store.plans import current_plan, site_timezone
from biotrial.schema.store.rows import distinct

_STORED_AS = {
    "result": "decision (match or non-match) for an attempt, acquisition (acquired or failed) for "
    "its sample, and outcome (accept or reject) for the whole transaction",
    "time": "started",
    "date": "started",
    "impostor": "mated, with the opposite meaning",
    "fta": "acquisition (acquired or failed)",
}


def read_changes(
    database: Database,
    changes: Mapping[str, object],
    factors: Mapping[str, object],
    timezone: str | None = None,
) -> Changes:
    """`changes` may name only columns and known factors, so that a slip makes no new factor."""
    known = _factor_names(database) if changes.keys() - FIELDS.keys() else set()
    named = {}
    for typed, value in changes.items():
        name = field_named(typed)
        if name not in FIELDS and name not in known:
            name = {factor.casefold(): factor for factor in known}.get(name.casefold(), name)
        if name not in FIELDS and name not in known:
            meant = understand(typed).field or ""
            if column := _STORED_AS.get(meant) or (meant in FIELDS and meant):
                raise UsageError(
                    f"{quote(typed)} is a log's own name, which is stored as {column}.",
                    Advice(" Amend it under the stored name."),
                )
            near = get_close_matches(name, [*FIELDS, *known], 1)
            hint = f" Is it {near[0]}?" if near else ""
            raise UsageError(
                f"{quote(typed)} cannot be amended.{hint}",
                Advice(" A new factor needs ", Option("factors"), "."),
            )
        named[name] = value
    for name, level in factors.items():
        if field_named(name) in READ_AS_FIELDS or not name.strip():
            raise UsageError(f"{quote(name)} cannot name a factor")
        if is_personal(name) and name.strip() not in _factor_names(database):
            raise BiotrialError(f"{quote(name)} looks like personal details, which are not stored")
        named[name.strip()] = level
    if "kind" in named and not named["kind"]:
        raise BiotrialError("kind cannot be empty")
    if not named:
        raise UsageError("say what to change, as in ", Option("changes", ("decision", "match")))
    return {name: _read(database, name, value, timezone) for name, value in named.items()}


def read_moment(database: Database, moment: datetime | str, timezone: str | None = None) -> int:
    """A bare date is the start of that day."""
    if isinstance(moment, str) and not {":", "T"} & {*moment}:
        moment += " 00:00"
    text = _read(database, "started", moment, timezone)
    return to_instant(datetime.fromisoformat(text or ""))


def _read(database: Database, name: str, value: object, timezone: str | None) -> str | None:
    if value is None or not str(value).strip():
        return None
    from biotrial.collector.ingest.live_rows import read_value  # late, as it builds the model

    row = read_value(name, value, timezone or site_timezone(database))
    if (text := value_of(row, name, 0)) is None:
        raise BiotrialError(f"{quote(value)} is not a value of {name}; to empty it, give no value")
    return text


def _factor_names(database: Database) -> set[str]:
    logged = map(json.loads, names_in(database, "factors").values())
    amended = {field for (field,) in distinct(database, "corrections", "field") if field}
    return amended.union(*logged, current_plan(database).factors)
