"""Series: the rows of an import that have no key and no time, and are keyed by their place.

The import's record keeps hashes of a sample of them, which show when another file holds the same.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.schema import keys
from biotrial.schema.keys import Hashes
from biotrial.schema.records import Attempts, Ints, Records
from biotrial.schema.store.database import Database

SAMPLE = 100  # rows from the start, and as many spread over the rest
# Stored samples depend on these.
_OF_TRANSACTION = ("device", "kind", "subject", "claimed", "mated", "attack", "outcome")
_OF_ATTEMPT = ("ended", "duration", "acquisition", "quality", "score", "decision", "factors")
_OF_PEOPLE = ("subject", "claimed", "factors")


@dataclass(frozen=True)
class RowSeries:
    name: str
    length: int
    sample: bytes


class ImportedSeries(NamedTuple):
    number: int  # of its import
    file: str
    digest: str
    series: RowSeries


def imported_series(database: Database, after: int = 0) -> list[ImportedSeries]:
    """Those of the imports after that number, in order."""
    rows = database.execute(
        "SELECT id, name, digest, series, series_length, series_sample FROM sources "
        "WHERE series NOT NULL AND withdrawn IS NULL AND id > ? ORDER BY id",
        (after,),
    )
    return [ImportedSeries(id_, name, digest, RowSeries(*own)) for id_, name, digest, *own in rows]


def deleted_length(database: Database, series: str, horizon: int) -> int:
    """How far into a series retention may have deleted, given the horizon that it deleted to."""
    # A followed file's import bears the time of its latest rows, so count what is left of it.
    length = database.value(
        "SELECT max(series_length) FROM sources s WHERE series = ? AND withdrawn IS NULL "
        "AND (imported < ? OR opening NOT NULL "
        "AND added > (SELECT count(*) FROM attempts WHERE source_id = s.id))",
        (series, horizon),
    )
    return length or 0


def forget_people(database: Database, records: Records) -> None:
    """Take the people of these transactions, as logged, out of the samples of their series."""
    if not len(records.transactions) or not (imports := imported_series(database)):
        return
    sampled = [keys.placed(s.name, pa.array(sampled_places(s.length) + 1)) for *_, s in imports]
    rows = pc.index_in(pa.concat_arrays(sampled), records.transactions.key).fill_null(-1).to_numpy()
    nameless = row_hashes(records, records.first_attempts())[:, 1]
    each = np.split(rows, np.cumsum([*map(len, sampled)])[:-1])
    for (id_, *_, series), own in zip(imports, each, strict=True):
        new = np.where(own < 0, np.frombuffer(series.sample, np.uint64), nameless[own])
        database.execute("UPDATE sources SET series_sample = ? WHERE id = ?", (new.tobytes(), id_))


def row_hashes(records: Records, first: Attempts) -> Hashes:
    """Two for each transaction: of its content, and of that without its people."""
    hashes = keys.mix(np.zeros((len(first), 2), np.uint64))
    for columns, wanted in ((records.transactions, _OF_TRANSACTION), (first, _OF_ATTEMPT)):
        for name in wanted:
            names = getattr(records.names, columns.coded().get(name, ""), ())
            own = keys.column_hashes(name, getattr(columns, name), names)
            hashes[:, : 1 if name in _OF_PEOPLE else 2] += own[:, None]
    return hashes


def sampled_places(length: int) -> Ints:
    spread = np.linspace(0, length - 1, SAMPLE).astype(np.int64)
    return np.union1d(np.arange(min(length, SAMPLE)), spread)
