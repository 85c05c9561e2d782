"""Writes one site's rows, in transactions that each leave the hub a true copy."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from psycopg import errors
from psycopg.sql import SQL, Composed, Identifier
from psycopg.types.json import Jsonb

from biotrial.schema.advice import Advice, Option
from biotrial.schema.clock import to_datetime, to_instant
from biotrial.schema.errors import Busy, DatabaseError, quote
from biotrial.schema.records import Floats, known
from biotrial.schema.store.hub.connection import GIVE_RIGHTS, Link, begin, value
from biotrial.schema.store.hub.copying import HEADER, TRAILER
from biotrial.schema.store.hub.owning import OF_EACH_SITE, partition
from biotrial.schema.store.hub.parts import Batch, Part

ALLOW = Advice(". The hub's owner lets it with ", GIVE_RIGHTS, " and ", Option("write"))
_PART_TYPES = {
    "site": "varchar",
    "part": "int4",
    "earliest": "timestamptz",
    "latest": "timestamptz",
    **dict.fromkeys(("transactions", "attempts", "candidates", "unclocked"), "int4"),
    "rows_size": "int8",
    **dict.fromkeys(("digest", "rows_digest", "records", "keys"), "bytea"),
}


@dataclass
class SyncProgress:
    """What the hub's copy was made from. It names nobody."""

    setting: str = ""  # a change in it bears on every record
    names: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)  # of the blocks that have been sent
    witnesses: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    entangled: bool = False  # its parts can be read only all together
    alerts_due: int = 0  # the alerts from this instant on are still to be judged


class HeldPart(NamedTuple):
    digest: bytes
    rows_size: int
    rows_digest: bytes
    transactions: int
    attempts: int
    earliest: datetime | None


class SiteWriter:
    """It holds the site's lock from the start, within the transaction that `link` has begun."""

    def __init__(self, link: Link, name: str) -> None:
        self.link, self.name = link, name
        columns = "id, trial, token, revision, progress"
        query = f"SELECT {columns} FROM sites WHERE name = %s FOR UPDATE"
        writes = value(link, "SELECT has_column_privilege('sites', 'token', 'UPDATE')")
        if not (found := writes and link.execute(query, (name,)).fetchone()):
            raise DatabaseError(
                f"this role may read the site {quote(name)}, but not sync it", ALLOW
            )
        self.id, self.trial, self.token, self._revision, progress = found
        self.progress = SyncProgress(**progress or {})
        self.hub = hub_uid(link)
        self.last_part: int = value(link, self._sql("SELECT coalesce(max(part), -1) FROM {parts}"))
        self.has_sent = False  # any records
        self._months: set[Any] = set()

    def _sql(self, text: str) -> Composed:
        return SQL(text).format(**{table: partition(table, self.id) for table in OF_EACH_SITE})

    def clear(self) -> None:
        """Nothing commits until as many parts as it held have been sent again."""
        for table in OF_EACH_SITE:
            self.link.execute(self._sql(f"DELETE FROM {{{table}}}"))
        self.progress = SyncProgress()

    def mark(self, trial: str, lineage: str, token: str) -> None:
        update = "UPDATE sites SET trial = %s, lineage = %s, token = %s WHERE id = %s"
        try:
            self.link.execute(update, (trial, lineage, token, self.id))
        except errors.UniqueViolation:
            raise _counted_twice(self.name) from None

    def unsent_documents(self, documents: Mapping[str, bytes]) -> dict[str, bytes]:
        held: dict[str, bytes] = dict(
            self.link.execute(self._sql("SELECT name, digest FROM {documents}")).fetchall()
        )
        return {name: data for name, data in documents.items() if held.get(name) != _digest(data)}

    def put_documents(self, documents: Mapping[str, bytes]) -> None:
        for name, data in documents.items():
            self.link.execute(self._sql("DELETE FROM {documents} WHERE name = %s"), (name,))
            insert = self._sql("INSERT INTO {documents} VALUES (%s, %s, %s, %b)")
            self.link.execute(insert, (self.name, name, _digest(data), data))

    def changed(self, batch: Batch) -> dict[int, HeldPart | None]:
        """What the hub holds of each of the batch's parts that differs."""
        query = f"SELECT part, {', '.join(HeldPart._fields)} FROM {{parts}} WHERE part = ANY(%s)"
        found = self.link.execute(self._sql(query), (batch.numbers,))
        held = {number: HeldPart(*rest) for number, *rest in found}
        return {
            n: held.get(n)
            for n in sorted({*held, *batch.parts})
            if n not in held or n not in batch.parts or held[n].digest != batch.parts[n].digest
        }

    def put(self, batch: Batch, changed: Mapping[int, HeldPart | None]) -> None:
        """A part that has only grown keeps its rows."""
        parts = [batch.parts[number] for number in changed if number in batch.parts]
        grown = {p.number: own for p in parts if (own := changed[p.number]) and _extends(p, own)}
        replaced = {n: own for n, own in changed.items() if own and n not in grown}
        for table, numbers in (
            ("attempts", replaced),
            *((table, replaced | grown) for table in ("hours", "parts")),
        ):
            if numbers:
                delete = self._sql(f"DELETE FROM {{{table}}} WHERE part = ANY(%s)")
                self.link.execute(delete, ([*numbers],))
        self._add_months(np.concatenate([[], *(part.started for part in parts)]))
        rows = (p.rows[grown[p.number].rows_size if p.number in grown else 0 :] for p in parts)
        self._copy("attempts", batch.row_columns, rows)
        self._copy("hours", batch.hour_columns, (part.hours for part in parts))
        self._put_parts(parts)
        self.has_sent = True
        news = [
            p.started[grown[p.number].transactions if p.number in grown else 0 :] for p in parts
        ]
        gone = [to_instant(own.earliest) for own in replaced.values() if own.earliest]
        due = np.nanmin(np.concatenate([[self.progress.alerts_due], gone, *news]))
        self.progress.alerts_due = int(due)

    def _add_months(self, started: Floats) -> None:
        months = np.unique(started[known(started)].astype("M8[us]").astype("M8[M]")).tolist()
        for month in sorted({*months} - self._months):
            self.link.execute("SELECT add_month(%s, %s)", (self.id, month))
            self._months.add(month)

    def _copy(self, table: str, columns: Sequence[str], rows: Iterable[memoryview]) -> None:
        listed = SQL(", ").join(map(Identifier, columns))
        statement = SQL("COPY {} ({}) FROM STDIN (FORMAT BINARY)")
        with self.link.cursor().copy(statement.format(partition(table, self.id), listed)) as copy:
            for data in (memoryview(HEADER), *rows, memoryview(TRAILER)):
                copy.write(data)

    def _put_parts(self, parts: Sequence[Part]) -> None:
        statement = f"COPY {{parts}} ({', '.join(_PART_TYPES)}) FROM STDIN (FORMAT BINARY)"
        with self.link.cursor().copy(self._sql(statement)) as copy:
            copy.set_types([*_PART_TYPES.values()])
            for part in parts:
                times = part.started[known(part.started)]
                span = map(to_datetime, (times.min(), times.max())) if len(times) else (None, None)
                counts = *part.sizes, part.unclocked, len(part.rows)
                data = part.digest, _digest(part.rows), part.records, part.keys
                copy.write_row((self.name, part.number, *span, *counts, *data))

    def put_alerts(self, since: int, alerts: Sequence[Mapping[str, Any]]) -> None:
        """They take the place of those that stood at any time from `since` on."""
        stale = "cleared IS NULL OR cleared >= %s OR id = ANY(%s)"
        ids = [alert["id"] for alert in alerts]
        self.link.execute(
            self._sql(f"DELETE FROM {{alerts}} WHERE {stale}"), (to_datetime(since), ids)
        )
        self.link.cursor().executemany(
            self._sql("INSERT INTO {alerts} VALUES (%s, %s, %s, %s, %s)"),
            [(self.name, a["id"], a["raised"], a["cleared"], Jsonb(a)) for a in alerts],
        )

    def pause(self) -> None:
        """Commit what has been sent, so that a broken line does not cost it."""
        self._commit("complete = false")
        begin(self.link)
        query = "SELECT revision FROM sites WHERE id = %s FOR UPDATE"
        if value(self.link, query, self.id) != self._revision:
            raise Busy(f"another sync of {quote(self.name)} has taken over")

    def finish(self, timezone: str | None, late_after: float, *, simulated: bool) -> None:
        unclocked = value(self.link, self._sql("SELECT sum(unclocked) FROM {parts}"))
        settings = (
            "complete = true, synced = clock_timestamp(), timezone = %s, late_after = %s, "
            "unclocked = %s, simulated = %s"
        )
        self._commit(settings, timezone, late_after, unclocked, simulated)

    def _commit(self, settings: str, *values: object) -> None:
        self._revision += 1
        self.link.execute(
            f"UPDATE sites SET {settings}, revision = %s, progress = %s WHERE id = %s",
            (*values, self._revision, Jsonb(vars(self.progress)), self.id),
        )
        self.link.commit()

    def attempts(self) -> int:
        return int(value(self.link, self._sql("SELECT coalesce(sum(attempts), 0) FROM {parts}")))


def hub_uid(link: Link) -> str:
    return str(value(link, "SELECT uid FROM hub"))


def refuse_a_second_name(link: Link, name: str, lineage: str) -> None:
    """Before a site is added for it, which would otherwise be left empty."""
    if value(link, "SELECT 1 FROM sites WHERE lineage = %s AND name <> %s", lineage, name):
        raise _counted_twice(name)


def _counted_twice(name: str) -> DatabaseError:
    return DatabaseError(
        "this database, or a copy of it, is already in the hub under another site's name. "
        f"If it were also synced as {quote(name)}, its records would count twice"
    )


def _extends(part: Part, held: HeldPart) -> bool:
    return _digest(part.rows[: held.rows_size]) == held.rows_digest


def _digest(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).digest()
