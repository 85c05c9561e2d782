"""From paths to sources."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from biotrial.collector.readers.delimited import find_dialect, read_delimited
from biotrial.collector.readers.inputs import Input, named_errors
from biotrial.collector.readers.jsonfiles import read_json_lines
from biotrial.collector.readers.options import ReadOptions
from biotrial.collector.readers.tables import table_source
from biotrial.collector.source import Source


def read_files(paths: Sequence[Path], options: ReadOptions) -> Iterator[Source]:
    for path in paths:
        with named_errors(str(path)):
            file = Input.open(path, options.encoding)
            if file.head.lstrip().startswith(b"{"):
                format, batches = "jsonl", read_json_lines(file)
            else:
                format = "csv"
                batches = read_delimited(file, find_dialect(file.first_lines or [""], options))
            source = table_source(file.name, file.digest, format, batches, options)
        yield source
