"""Parquet files."""

import io
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.inputs import Input, check_unpacked
from biotrial.schema.errors import quote
from biotrial.schema.limits import CHUNK_ROWS, LARGEST_DOCUMENT

BATCH_VALUES = 5_000_000


def read_parquet(file: Input) -> Iterator[Cells]:
    """`line` is the row's number, from 1."""
    with io.BytesIO(file.whole()) if file.is_packed else file.open() as stream:
        yield from _batches(file, stream)


def _batches(file: Input, stream: IO[bytes]) -> Iterator[Cells]:
    line, unpacked = 1, 0
    try:
        table = pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
        for batch in table.iter_batches(_batch_rows(table.metadata)):
            # A column of one value takes next to no room, so real logs do pack that tightly.
            if (unpacked := unpacked + batch.nbytes) > LARGEST_DOCUMENT:
                check_unpacked(unpacked, file.size)
            names, columns = [], []
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                if name == "factors" and pa.types.is_struct(column.type):
                    names += [member.name for member in column.type]
                    columns += column.flatten()
                elif not name.startswith("__index_level_"):  # pandas' row labels
                    names.append(name)
                    columns.append(column)
            named = dict(zip(raw.distinct(names), map(raw.native, columns), strict=True))
            yield Cells(named, np.arange(line, line + len(batch)))
            line += len(batch)
            file.on_progress(file.size * (line - 1) // max(table.metadata.num_rows, 1))
    except pa.ArrowException as error:
        raise Unreadable(f"it cannot be read as Parquet: {quote(error)}") from None


def _batch_rows(metadata: pyarrow.parquet.FileMetaData) -> int:
    """Fewer rows where they hold long candidate lists."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    values = sum(g.column(n).num_values for g in groups for n in range(g.num_columns))
    return int(np.clip(BATCH_VALUES * metadata.num_rows // max(values, 1), 1, CHUNK_ROWS))
