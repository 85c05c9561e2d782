"""Reads a scanner's log, with the readers of any other table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from biotrial.collector.files.cells import Unreadable
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.inputs import Input, named_errors
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.scan_tables import EVENT, SCAN_HEADERS, ScanLayout, scans_in
from biotrial.collector.files.tables import source_of, tidied
from biotrial.collector.importing.formats import format_of
from biotrial.collector.importing.sources import read_table
from biotrial.collector.ingest.source import Source
from biotrial.collector.ingest.validation import SKIP_ADVICE
from biotrial.schema.errors import BadInput, BiotrialError, Problem
from biotrial.schema.scans import ScanLog, end_to_end

if TYPE_CHECKING:
    import pandas as pd

FORMAT = "scans"


@dataclass(frozen=True)
class ScanFile:
    source: Source
    log: ScanLog
    problems: Sequence[Problem]  # of the rows that were set aside


def read_scans(
    given: "Path | str | pd.DataFrame", options: ReadOptions, *, skip_bad: bool = False
) -> ScanFile:
    # Mapped names count in the search for the header row.
    known = {f"#{number}": header for number, header in enumerate(SCAN_HEADERS)}
    converter = Converter(replace(options, map={**known, **options.map}))
    converter.layout = ScanLayout(options, notes=converter.notes)
    converter.is_sheet = True
    if isinstance(given, Path | str):
        with named_errors(str(given)):
            file = Input.at(Path(given), options.encoding)
            if file.array_kind:
                raise Unreadable("scans must be a table with named columns, not an array")
            batches = read_table(file, format_of(file, options, table=True), converter)
            name, digest = file.name, file.digest
    else:
        from biotrial.collector.files.objects import frame_cells, frame_digest

        name, cells = "the DataFrame of scans", frame_cells(given)
        batches, digest = [cells], frame_digest(cells)
    source = source_of(
        tidied(batches, converter), converter, name=name, digest=digest, format=FORMAT
    )
    parts = [scans_in(chunk, source.headers) for chunk in source.chunks]
    problems = [problem for _, found in parts for problem in found]
    if problems and not skip_bad:
        raise BadInput(name, problems, SKIP_ADVICE)
    if not any(len(log) for log, _ in parts):
        raise BiotrialError(f"{name} holds no scans")
    log = end_to_end([log for log, _ in parts])
    if log.scans.is_exit.all():
        raise BiotrialError(
            f"{name} holds only exit scans, but each passage must begin with an entry scan"
        )
    log.refuse_contradictions(name)
    if source.headers.get(EVENT) == EVENT:
        del source.headers[EVENT]  # it is no factor, and there is nothing to tell of it
    by_line = {problem.line: problem for problem in reversed(problems)}
    return ScanFile(replace(source, timezone=options.timezone), log, [*by_line.values()][::-1])
