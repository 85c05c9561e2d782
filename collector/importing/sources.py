"""From paths to sources: which format a file is in, and which reader takes it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path, PurePath

import pyarrow as pa

from biotrial.collector.devices.hikvision import PageCount
from biotrial.collector.devices.logs import DEVICES, read_device_log
from biotrial.collector.files import cells as raw
from biotrial.collector.files import scores
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.comparisons import as_comparisons
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.delimited import find_dialect, read_delimited
from biotrial.collector.files.fields import has_decimal_commas
from biotrial.collector.files.inputs import Input, joint_digest, named_errors
from biotrial.collector.files.jsonfiles import read_json, read_json_lines
from biotrial.collector.files.keyed import read_keyed
from biotrial.collector.files.matrices import read_matrix, read_pairs
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.pairs import (
    check_first_zeros,
    named_partner,
    read_pair,
    refuse_labels,
    take_partner,
)
from biotrial.collector.files.questions import advise
from biotrial.collector.files.scales import scale_of
from biotrial.collector.files.score_tables import score_table
from biotrial.collector.files.station_saves import is_saved, read_saved
from biotrial.collector.files.successes import SuccessesDoubted
from biotrial.collector.files.tables import attempt_rows, sheet_rows, source_of, tidied
from biotrial.collector.importing.formats import format_of, is_list_with_header
from biotrial.collector.importing.neighbours import Neighbours
from biotrial.collector.ingest.source import Chunk, Source
from biotrial.schema.advice import Option
from biotrial.schema.errors import BiotrialError, UsageError

BARE = (*scores.READERS, "score-lists", "matrix", "npy", "npz", "mat")
KEYED = ("csv", "tsv", "spaces", "excel", "json", "jsonl", "parquet", "npy", "npz", "mat")

Progress = Callable[[int], None]
OwnOptions = Callable[[ReadOptions, Path], ReadOptions]


def read_files(
    paths: Sequence[Path],
    options: ReadOptions,
    progress: Progress | None = None,
    own_options: OwnOptions | None = None,
) -> Iterator[Source]:
    """A source for each file, sheet or pair of score lists.

    Pipes are read to their end before this returns, so call it before taking a trial's lock.
    `progress` is told how many bytes of all the files have been read. `own_options` is for
    files whose paths tell their sites, and so set their keys apart.
    """
    files = list(_opened(paths, options, progress))
    key = next(_opened([Path(options.key)], options, None))[1] if options.key else None
    return _sources(files, key, options, own_options)


def _sources(
    files: list[tuple[Path, Input]], key: Input | None, given: ReadOptions, own: OwnOptions | None
) -> Iterator[Source]:
    paths, scales = [path for path, _ in files], dict[str, Path]()
    shared = set() if own else _shared_names(paths)
    pages, neighbours = PageCount(unread=files), Neighbours(paths, given, _read_alone)
    with_rows: set[Path] = set()
    for _, file in files if len(files) == 2 and not key else ():
        with named_errors(file.name):
            refuse_labels(file)
    while files:
        path, file = files.pop(0)
        options = own(given, path) if own else given
        options = replace(options, usual_date_order=partial(neighbours.date_order, path))
        with named_errors(file.name):
            try:
                format = format_of(file, options)
            except SuccessesDoubted as doubt:
                if not neighbours.log_failures(path):
                    raise
                options = doubt.settled(options)
                format = format_of(file, options)
            has_partner = named_partner(file, files) is not None
            if has_partner and is_list_with_header(file, format, options):
                format = "score-lists"
        sources: Iterable[Source]
        if key:
            sources = [_keyed(file, format, key, options)]
        elif format == "score-lists":
            sources = [read_pair(file, take_partner(file, files), options)]
        else:
            sources = read_input(file, format, options, _label(path, shared, file), pages)
        if (key or format in BARE) and "score_scale" not in options.set:
            _check_scale(scale_of(file), path, scales)
        for source in sources:
            if format in DEVICES:
                with_rows.add(path)
                yield source
            else:
                # An empty list of scores is a failed run, where an empty log is a quiet day.
                may_be_empty = len(paths) > 1 and not (key or format in BARE)
                source = replace(source, may_be_empty=may_be_empty)
                yield replace(source, chunks=_not_empty(source, path, with_rows, last=not files))


def _read_alone(path: Path, options: ReadOptions) -> Iterator[Source]:
    file = Input.at(path, options.encoding)
    return read_input(file, format_of(file, options), options, path.name)


def _check_scale(scale: str, path: Path, taken: dict[str, Path]) -> None:
    other = taken.setdefault(scale, path).resolve()
    if other.parent != path.resolve().parent:
        raise UsageError(
            f"{other} and {path} would be pooled as one system, {scale}. Rename one of them",
            advise(" or, if they are one system's, add {set:score_scale=NAME}."),
        )


def _not_empty(source: Source, path: Path, with_rows: set[Path], *, last: bool) -> Iterator[Chunk]:
    """One of several files may be empty, but not all."""
    found = False
    for chunk in source.chunks:
        found = found or bool(len(chunk.rows) or chunk.problems)
        yield chunk
    if found or source.station_actions:
        with_rows.add(path)
    elif not source.may_be_empty:
        raise BiotrialError(f"{source.name} holds no attempts")
    elif last and not with_rows:
        raise BiotrialError(f"{source.name} holds no attempts, and nor do the other files")
    else:
        source.notes.append("It has no rows, and is passed over.")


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


def _shared_names(paths: Sequence[Path]) -> set[str]:
    """The names that files in different folders have."""
    counts = Counter(name for name, _ in {(path.name, path.resolve()) for path in paths})
    return {name for name, count in counts.items() if count > 1}


def _label(path: Path, shared: set[str], file: Input) -> str:
    """What sets a file's keys apart: its name, with its folder if another file has that name."""
    if str(path) == "-":
        return file.digest[:12]
    if path.name in shared:
        return "/".join(path.resolve().parts[-2:])
    return path.name.removesuffix(".gz")


def read_input(
    file: Input, format: str, options: ReadOptions, label: str, pages: PageCount | None = None
) -> Iterator[Source]:
    """`label` goes before the file's transaction keys, if they are its own."""
    with named_errors(file.name):
        if options.key:
            raise Unreadable("a score file with a key cannot be followed: import it once")
        if options.retry_window and format not in DEVICES:
            raise Unreadable(Option("retry_window"), f" is for device logs, and this is {format}")
        if format in DEVICES:
            yield replace(read_device_log(file, format, options, pages), size=file.size)
            return
        if format == "excel":
            yield from _sheets(file, options, label)
            return
        converter = Converter(options, label=label, exact=format in scores.READERS)
        converter.scale = scale_of(file)
        if format == "jsonl" and is_saved(file):
            yield read_saved(file, converter)
            return
        batches = _rows(file, format, converter)
        if not file.binary_format and file.encoding == "cp1252" and not options.encoding:
            converter.note(
                "Read as Windows-1252 text.", advise(" If that is wrong, add {encoding}.")
            )
        digest = file.digest
    source = source_of(batches, converter, name=file.name, digest=digest, format=format)
    yield replace(source, size=file.size)


def _rows(file: Input, format: str, converter: Converter) -> Iterator[Cells]:
    if format in scores.READERS:
        converter.holds_scores = True
        return as_comparisons(scores.READERS[format](file, converter))
    if format == "matrix":
        converter.take_as_scores()
        converter.scale += "".join(f"/{name}" for name in converter.score_columns)
        return as_comparisons(read_matrix(file, converter))
    table = read_table(file, format, converter)
    if file.array_kind:
        cells = next(iter(table))
        read_scores = score_table(cells, converter, bare=True)
        return as_comparisons(read_scores([cells])) if read_scores else iter([cells])
    rows = attempt_rows if format in ("parquet", "json", "jsonl") else sheet_rows
    return rows(table, converter)


def _sheets(file: Input, options: ReadOptions, label: str) -> Iterator[Source]:
    from biotrial.collector.files.workbooks import log_sheets, read_sheet

    sheets = log_sheets(file, options)
    for title, sheet in sheets.items():
        converter = Converter(options, label=f"{label}/{title}")
        converter.scale = f"{scale_of(file)}/{title}"
        name, digest = file.name, file.digest
        if options.sheets or len(sheets) > 1:
            name, digest = f"{name}, sheet {title}", joint_digest(digest, title)
        batches = sheet_rows(read_sheet(sheet, options), converter)
        yield source_of(batches, converter, name=name, digest=digest, format="excel")


def read_table(file: Input, format: str, converter: Converter) -> Iterable[Cells]:
    if file.array_kind:
        from biotrial.collector.files.arrays import as_table

        return [as_table(file, converter.notes)]
    if format == "excel":
        from biotrial.collector.files.workbooks import log_sheets, read_sheet

        sheets = log_sheets(file, converter.options).values()
        return (cells for sheet in sheets for cells in read_sheet(sheet, converter.options))
    if format == "parquet":
        from biotrial.collector.files.parquet import read_parquet

        return read_parquet(file)
    if format in ("json", "jsonl"):
        return read_json(file) if format == "json" else read_json_lines(file)
    dialect = find_dialect(file.first_lines, converter.options)
    if dialect.delimiter == ";":
        converter.expect_continental()
    titles = file.first_lines[: dialect.header_line - 1]
    if above := sum(bool(line.strip(" ,;\t")) for line in titles):
        converter.notes.append(
            f"The {'first row' if dialect.headless else 'header'} is line {dialect.header_line}; "
            f"{above} above it {'is' if above == 1 else 'are'} left out."
        )
    return read_delimited(file, dialect)


def _keyed(file: Input, format: str, key: Input, options: ReadOptions) -> Source:
    if format not in (*KEYED, "matrix"):
        raise UsageError(
            Option("key"), f" is for a table of scores, and {file.name} is read as {format}"
        )
    converter = Converter(options)
    converter.scale = scale_of(file)

    def whole(file: Input, format: str, converter: Converter) -> Cells:
        with named_errors(file.name):
            table = (
                read_pairs(file, converter)
                if format == "matrix"
                else tidied(read_table(file, format, converter), converter)
            )
            parts = list(table)
            if not any(map(len, parts)):
                raise Unreadable("it holds no scores")
            return raw.joined(parts)

    def batches() -> Iterator[Cells]:
        header = options.header if check_first_zeros(file, key, options) else None
        plain = ReadOptions(encoding=options.encoding, key=options.key, header=header)
        with named_errors(key.name):
            key_format = format_of(key, plain)
        in_one = format == "csv" and has_decimal_commas(file.first_lines, options)
        reading = Converter(replace(options, map={}, format="spaces" if in_one else options.format))
        reading.score_columns = converter.score_columns
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(whole, key, key_format, Converter(plain))
            cells, trials = whole(file, format, reading), coming.result()
        converter.notes += reading.notes
        converter.score_columns = [] if format == "matrix" else converter.score_columns
        rows = read_keyed(cells, trials, PurePath(key.name).name, converter)
        del cells, trials, coming
        pa.default_memory_pool().release_unused()  # the ids took more room than all that is left
        yield from as_comparisons(rows)

    with ThreadPoolExecutor(2) as pool:
        digest = joint_digest(*pool.map(attrgetter("digest"), (file, key)))
    return source_of(batches(), converter, name=file.name, digest=digest, format="keyed-scores")
