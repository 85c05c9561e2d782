"""Reads files into plain rows, for the readers' tests."""

import hashlib
import re
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from biotrial.cli.terminal import harmless
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.objects import from_objects
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.tables import attempt_rows, source_of
from biotrial.collector.importing.sources import read_files
from biotrial.schema.errors import BiotrialError
from biotrial.schema.vocabulary import TERMS


@dataclass
class Read:
    rows: list
    problems: list
    notes: list
    headers: dict
    format: str

    def __getitem__(self, name):
        return [row.get(name) for row in self.rows]

    @property
    def content(self):
        assert not self.problems
        return [{k: v for k, v in row.items() if k != "line"} for row in self.rows]

    @property
    def faults(self):
        return sorted((problem.line, problem.column, problem.value) for problem in self.problems)


def drain(sources):
    """Rows with words for codes, factors beside the fields, and nulls left out."""
    read = Read([], [], [], {}, "")
    for source in sources:
        for chunk in source.chunks:
            read.problems += chunk.problems
            for row in chunk.rows.to_pylist():
                row |= row.pop("factors", {})
                read.rows.append(
                    {
                        k: TERMS[k](v).word if k in TERMS else v
                        for k, v in row.items()
                        if v is not None
                    }
                )
        read.notes += map(harmless, source.notes)
        read.headers, read.format = source.headers, source.format
    return read


def read(*paths, **options):
    return drain(read_files(paths, ReadOptions(**options)))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@contextmanager
def refused(pattern):
    """Expect an error that reads so on the command line."""
    with pytest.raises(BiotrialError) as caught:
        yield caught
    assert re.search(pattern, harmless(caught.value.message)), harmless(caught.value.message)


def read_objects(objects, options, *, name):
    """A source of mappings, read as the objects of a JSON file are."""
    converter = Converter(options)
    rows = attempt_rows([from_objects(objects, range(1, len(objects) + 1))], converter)
    digest = hashlib.sha256(repr(objects).encode()).hexdigest()
    return source_of(rows, converter, name=name, digest=digest, format="objects")
