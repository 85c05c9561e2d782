"""What every table goes through, whatever its format: tidying, unfolding and conversion."""

from collections.abc import Iterable, Iterator

from biotrial.collector.readers.cells import Cells
from biotrial.collector.readers.convert import Converter
from biotrial.collector.readers.inputs import named_errors
from biotrial.collector.readers.options import ReadOptions
from biotrial.collector.source import Chunk, Source


def table_source(
    name: str,
    digest: str,
    format: str,
    batches: Iterable[Cells],
    options: ReadOptions,
    *,
    decimal: str | None = None,
) -> Source:
    converter = Converter(options, decimal=decimal)

    def chunks() -> Iterator[Chunk]:
        with named_errors(name):
            tidy = (c.without(c.blank_rows()) for c in batches)
            yield from converter.chunks(c for c in tidy if len(c) or c.problems)

    return Source(
        name=name,
        digest=digest,
        format=format,
        chunks=chunks(),
        headers=converter.headers,
        notes=converter.notes,
    )
