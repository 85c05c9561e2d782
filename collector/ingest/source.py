"""What every way in hands to the importer: typed rows, in chunks, with what was wrong with them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

import pyarrow as pa

from biotrial.schema.errors import Problem
from biotrial.schema.remarks import Noted, Remark


@dataclass(frozen=True)
class Chunk:
    """Rows of the attempt log (see `schema.log`), with their `line` column.

    A row with a problem may stay in `rows`, its bad value null: if it is skipped, its
    transaction is then known to be unfinished.
    """

    rows: pa.Table
    problems: Sequence[Problem] = ()


@dataclass(frozen=True, kw_only=True)
class Source:
    """One file or request. Its chunks are read once, in order."""

    name: str
    digest: str  # SHA-256 of its bytes; it keys rows that have neither a transaction nor a time
    format: str
    chunks: Iterable[Chunk]
    headers: dict[str, str] = field(default_factory=dict)  # the column that each field came from
    notes: list[str] = field(default_factory=list)  # for the user; may grow as chunks are read
    damage_is_routine: bool = False  # device logs: bad rows are set aside without being asked
    date_order: Callable[[], str | None] = lambda: None  # that its dates show, once it is read
    may_be_empty: bool = False  # one of several files, such as a holiday's export
    as_new: bool = False  # the user says that it repeats no earlier import
    doubts_devices: bool = False  # only a column's header says that it holds the devices
    size: int | None = None  # the bytes behind `digest`, where it is that of one file
    timezone: str | None = None  # in which its local times were read
    by_path: bool = False  # its path says what it is, so the same bytes elsewhere are another log
    label: str | None = None  # its name in the trial's records, if not that of its file
    searches: Sequence[Remark] = ()  # of which it holds pages
    station_actions: Sequence[tuple[str, object]] = ()  # undos and notes, stored after the rows

    @property
    def remarks(self) -> list[Remark]:
        """Once it has been read."""
        return [*self.searches, *(note.remark for note in self.notes if isinstance(note, Noted))]

    @property
    def file_name(self) -> str:
        return self.label or PurePath(self.name).name
