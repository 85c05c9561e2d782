"""Reads a site's records from a hub. Only the parts that a period needs leave the server."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import pyarrow as pa

from biotrial.schema.advice import Advice, Command, Option
from biotrial.schema.clock import to_datetime
from biotrial.schema.errors import DatabaseError, quote
from biotrial.schema.records import Records
from biotrial.schema.store.hub.connection import Link, value
from biotrial.schema.store.hub.documents import from_document
from biotrial.schema.store.hub.packing import unpack
from biotrial.schema.store.hub.parts import PART_ROWS
from biotrial.schema.store.hub.sending import SyncProgress

T = TypeVar("T")


@dataclass(frozen=True)
class SiteReader:
    link: Link
    site: str
    window: tuple[int, int] | None = None
    beside: Sequence[int] = ()  # the ids of transactions to read, wherever they lie

    @cached_property
    def progress(self) -> SyncProgress:
        return SyncProgress(
            **value(self.link, "SELECT progress FROM sites WHERE name = %s", self.site)
        )

    def sizes(self) -> tuple[int, ...]:
        """Its transactions, attempts and candidates."""
        sums = "sum(transactions), sum(attempts), sum(candidates)"
        return tuple(own or 0 for own in self.link.execute(*self._select(sums)).fetchall()[0])

    def records(self, *, keys: bool) -> Records:
        sizes, (query, values) = (
            self.sizes(),
            self._select(f"records, {'keys' if keys else 'NULL'}"),
        )
        parts: Any = self.link.cursor(binary=True).stream(f"{query} ORDER BY part", values)
        with self._sound(), closing(parts):  # a stream left open would hold the connection
            records = unpack(parts, sizes)
        return records.with_keys(pa.array([], pa.string())) if keys and not sizes[0] else records

    def document(self, kind: type[T]) -> T:
        query = "SELECT data FROM documents WHERE site = %s AND name = %s"
        with self._sound():
            return from_document(kind, value(self.link, query, self.site, kind.__name__))

    @contextmanager
    def _sound(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError) as error:
            again = Advice("; send it again with ", Command("sync"), " and ", Option("replace"))
            raise DatabaseError(
                f"the hub's copy of {quote(self.site)} is damaged", again
            ) from error

    def _select(self, columns: str) -> tuple[str, dict[str, Any]]:
        query = f"SELECT {columns} FROM parts WHERE site = %(site)s"
        if self.window is None:
            return query, {"site": self.site}
        # The earliest part says when collection began.
        query += """ AND (earliest < %(end)s AND latest >= %(start)s OR part = ANY(%(beside)s)
            OR earliest = (SELECT min(earliest) FROM parts WHERE site = %(site)s))"""
        start, end = map(to_datetime, self.window)
        beside = [id_ // PART_ROWS for id_ in self.beside]
        return query, {"site": self.site, "start": start, "end": end, "beside": beside}
