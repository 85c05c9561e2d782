"""From paths to sources: which format a file is in, and which reader takes it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

from biotrial.collector.readers import scores
from biotrial.collector.readers.cells import Cells, Unreadable
from biotrial.collector.readers.convert import Converter
from biotrial.collector.readers.delimited import find_dialect, read_delimited
from biotrial.collector.readers.devices.logs import DEVICES, read_device_log
from biotrial.collector.readers.formats import format_of
from biotrial.collector.readers.inputs import Input, named_errors
from biotrial.collector.readers.jsonfiles import read_json, read_json_lines
from biotrial.collector.readers.options import ReadOptions
from biotrial.collector.readers.scales import is_mated_name, scale_of
from biotrial.collector.readers.tables import attempt_rows, sheet_rows, source_of
from biotrial.collector.source import Source
from biotrial.schema.errors import BiotrialError, UsageError

LISTS_USAGE = "score lists come in pairs: --format score-lists MATED NON_MATED"

Progress = Callable[[int], None]


def read_files(
    paths: Sequence[Path], options: ReadOptions, progress: Progress | None = None
) -> Iterator[Source]:
    """A source for each file or sheet.

    Pipes are read to their end before this returns, so call it before taking a trial's lock.
    `progress` is told how many bytes of all the files have been read.
    """
    return _sources(iter(list(_opened(paths, options, progress))), paths, options)


def _sources(
    waiting: Iterator[tuple[Path, Input]], paths: Sequence[Path], options: ReadOptions
) -> Iterator[Source]:
    for path, file in waiting:
        with named_errors(file.name):
            format = format_of(file, options)
        if format != "score-lists":
            yield from read_input(file, format, options, _label(path, paths, file))
        elif other := next(waiting, None):
            yield _score_lists(file, other[1], options)
        else:
            raise UsageError(f"{file.name} is a list of scores, and {LISTS_USAGE}")


def _opened(
    paths: Sequence[Path], options: ReadOptions, progress: Progress | None
) -> Iterator[tuple[Path, Input]]:
    done = 0
    for path in paths:
        with named_errors(str(path)):
            file = Input.at(path, options.encoding)
        if progress:
            file.on_progress = partial(lambda before, read: progress(before + read), done)
        done += file.size
        yield path, file


def _label(path: Path, paths: Sequence[Path], file: Input) -> str:
    """What sets a file's keys apart: its name, with its folder if another file has that name."""
    if str(path) == "-":
        return file.digest[:12]
    shared = len({other.resolve() for other in paths if other.name == path.name}) > 1
    return "/".join(path.resolve().parts[-2:]) if shared else path.name.removesuffix(".gz")


def read_input(file: Input, format: str, options: ReadOptions, label: str) -> Iterator[Source]:
    """`label` goes before the file's transaction keys, if they are its own."""
    with named_errors(file.name):
        if options.retry_window and format not in DEVICES:
            raise Unreadable(f"--retry-window is for device logs, and this is {format}")
        if format in DEVICES:
            yield replace(read_device_log(file, format, options), size=file.size)
            return
        if format == "excel":
            yield from _sheets(file, options, label)
            return
        converter = Converter(options, label=label, exact=format in scores.READERS)
        if format in scores.READERS:
            converter.scale = scale_of(file)
            batches = scores.as_comparisons(scores.READERS[format](file, options))
        else:
            rows = attempt_rows if format in ("parquet", "json", "jsonl") else sheet_rows
            batches = rows(_table(file, format, converter), converter)
        if format != "parquet" and file.encoding == "cp1252" and not options.encoding:
            converter.notes.append("Read as Windows-1252 text. If that is wrong, add --encoding.")
        digest = file.digest
    source = source_of(batches, converter, name=file.name, digest=digest, format=format)
    yield replace(source, size=file.size)


def _sheets(file: Input, options: ReadOptions, label: str) -> Iterator[Source]:
    from biotrial.collector.readers.workbooks import log_sheets, read_sheet

    sheets = log_sheets(file, options)
    for title, sheet in sheets.items():
        converter = Converter(options, label=f"{label}/{title}")
        name, digest = file.name, file.digest
        if options.sheets or len(sheets) > 1:
            name, digest = f"{name}, sheet {title}", _digest(digest, title)
        batches = sheet_rows(read_sheet(sheet, options), converter)
        yield source_of(batches, converter, name=name, digest=digest, format="excel")


def _table(file: Input, format: str, converter: Converter) -> Iterable[Cells]:
    if format == "parquet":
        from biotrial.collector.readers.parquet import read_parquet

        return read_parquet(file)
    if format in ("json", "jsonl"):
        return read_json(file) if format == "json" else read_json_lines(file)
    dialect = find_dialect(file.first_lines, converter.options)
    if dialect.delimiter == ";":
        converter.expect_continental()
    if above := sum(
        bool(line.strip(" ,;\t")) for line in file.first_lines[: dialect.header_line - 1]
    ):
        converter.notes.append(
            f"The header is line {dialect.header_line}; {above} above it "
            f"{'is' if above == 1 else 'are'} left out."
        )
    return read_delimited(file, dialect)


def _score_lists(first: Input, second: Input, options: ReadOptions) -> Source:
    said = is_mated_name(first.name), is_mated_name(second.name)
    if said == (False, True):  # as a wildcard sorts "false" and "true"
        first, second = second, first
    elif said != (True, False) and not options.format:
        raise UsageError(f"{first.name} is a list of scores, and {LISTS_USAGE}")
    elif said[0] is False or said[1] is True:
        raise BiotrialError(
            f"by their names, {first.name} and {second.name} are not mated and non-mated scores"
        )

    def batches() -> Iterator[Cells]:
        for file, mated in ((first, True), (second, False)):
            with named_errors(file.name):
                yield from scores.read_list(file, mated=mated)

    converter = Converter(options, exact=True)
    converter.scale = scale_of(first, paired=True)
    mated, non_mated = (PurePath(file.name).name for file in (first, second))
    converter.notes.append(f"{mated} holds the mated scores, and {non_mated} the non-mated.")
    name, digest = f"{mated} + {non_mated}", _digest(first.digest, second.digest)
    rows = scores.as_comparisons(batches())
    return source_of(rows, converter, name=name, digest=digest, format="score-lists")


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()
