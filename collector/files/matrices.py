"""Score matrices: probes down, references across, and mates on the diagonal or by their labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable, mask
from biotrial.collector.files.comparisons import ScoreReader, truth
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.fields import SCORE, SplitLines, first_rows, read_fields, separator
from biotrial.collector.files.header_row import numbers_its_columns
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.questions import advise
from biotrial.collector.files.tables import SUMMARY
from biotrial.schema import limits
from biotrial.schema.errors import BadInput, plural, quote
from biotrial.schema.records import Floats, Ints, Mask, spans
from biotrial.schema.words import MISSING, NOT_ACQUIRED, plain

NO_MATRIX = advise(" If it is a table with a column of scores, leave out {format}.")
NOT_COMPARED = ["", "-", "--", "NA"]  # the usual ones, which are kept off the slow path
LABEL_THEM = advise(
    " Label its rows and columns with the people's ids, or label its pairs with {key}."
)


@dataclass(frozen=True)
class Matrix:
    scores: Floats  # NaN where the acquisition failed
    lines: Ints
    compared: Mask | None = None  # if not every pair was
    probes: pa.Array | None = None
    references: pa.Array | None = None
    notes: list[str] = field(default_factory=list)


def read_matrix(file: Input, converter: Converter) -> Iterator[Cells]:
    matrix = load_matrix(file, converter)
    height, width = matrix.scores.shape
    probes, references = np.arange(height), np.arange(width)
    names = None
    if matrix.probes is not None and matrix.references is not None:
        labels = pa.concat_arrays([matrix.probes, matrix.references]).dictionary_encode()
        probes, references = np.split(labels.indices.to_numpy(), [height])
        names = labels.dictionary
        if not np.isin(probes, references).any():
            raise Unreadable(
                f"no row has a column's label, as with {quote(matrix.probes[0])} and "
                f"{quote(matrix.references[0])}, so none of its scores is mated.",
                LABEL_THEM,
            )
    elif height != width:
        raise Unreadable(
            f"it has {plural(height, 'row')} of {plural(width, 'score')}, so the mates cannot be "
            "on its diagonal.",
            LABEL_THEM,
            NO_MATRIX,
        )
    if np.array_equal(probes, references):
        matrix = _without_repeats(matrix, len(np.unique(probes)) < height)
    converter.note(
        f"{plural(height, 'probe')} against {plural(width, 'reference')}; the mates are "
        + ("on the diagonal." if names is None else "those with equal labels.")
    )
    converter.notes += matrix.notes
    for rows, cells in _batches(matrix):
        columns = {"mated": truth((probes[rows, None] == references).ravel())}
        if names is not None:
            columns["subject"] = _named(np.repeat(probes[rows], width), names)
            columns["claimed"] = _named(np.tile(references, len(probes[rows])), names)
        yield _compared(matrix, rows, replace(cells, columns={**cells.columns, **columns}))


def read_pairs(file: Input, converter: Converter) -> Iterator[Cells]:
    """A labelled matrix as a table of probe, reference and score, for a key to label."""
    matrix = load_matrix(file, converter)
    if matrix.probes is None or matrix.references is None:
        raise Unreadable("its rows and columns have no labels to join to the key")
    height, width = matrix.scores.shape
    converter.notes += matrix.notes
    for rows, cells in _batches(matrix):
        down = np.arange(height)[rows]
        columns = {
            "#1": _named(np.repeat(down, width), matrix.probes),
            "#2": _named(np.tile(np.arange(width), len(down)), matrix.references),
            "score": cells.columns["score"],
        }
        yield _compared(matrix, rows, replace(cells, columns=columns))


def _named(codes: Ints, names: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), names)


def _batches(matrix: Matrix) -> Iterator[tuple[slice, Cells]]:
    height, width = matrix.scores.shape
    step = max(limits.CHUNK_LINES // max(width, 1), 1)
    for rows in (slice(start, start + step) for start in range(0, height, step)):
        scores = matrix.scores[rows].ravel()
        acquisition = raw.coded(np.isnan(scores), ["acquired", "failed"])
        lines = np.repeat(matrix.lines[rows].astype(np.int32), width)
        yield rows, Cells({"score": pa.array(scores), "acquisition": acquisition}, lines)


def _compared(matrix: Matrix, rows: slice, cells: Cells) -> Cells:
    return cells if matrix.compared is None else cells.without(~matrix.compared[rows].ravel())


def _without_repeats(matrix: Matrix, several_samples: bool) -> Matrix:
    """One set of samples compared with itself has each pair twice, or has one half left unused."""
    scores, size = matrix.scores, len(matrix.scores)
    corner = scores[:20, :20]
    if size < 3 or not (_is_mirrored(corner) or _is_unused(corner) or _is_unused(corner.T)):
        return matrix
    upper = np.triu(np.ones((size, size), bool), 1)
    if _is_unused(scores) != _is_unused(scores.T):
        kept, note = upper if _is_unused(scores) else upper.T, "One half of it is unused"
    elif _is_mirrored(scores) and len(np.unique(corner[upper[:20, :20]])) > 2:
        kept, note = upper, "It is symmetric, so each pair is counted once"
    else:
        return matrix
    diagonal = np.diag(scores)
    if several_samples:
        note += "; the diagonal compares each sample with itself, and is left out"
    elif np.isnan(diagonal).all() or any(np.allclose(diagonal, best) for best in (0, 1, 100)):
        raise Unreadable(
            "it compares one set of samples with itself, so its diagonal holds no mated scores.",
            LABEL_THEM,
        )
    else:
        kept = kept | np.eye(size, dtype=bool)
    compared = kept if matrix.compared is None else kept & matrix.compared
    return replace(matrix, compared=compared, notes=[*matrix.notes, note + "."])


def _is_mirrored(scores: Floats) -> bool:
    return bool(np.allclose(scores, scores.T, rtol=1e-6, atol=0, equal_nan=True))


def _is_unused(scores: Floats) -> bool:
    """Whether all below the diagonal is blank, `nan` or zero, and little above it is."""
    below, above = (np.nan_to_num(np.tril(half, -1)) for half in (scores, scores.T))
    return not below.any() and int(np.count_nonzero(above)) * 4 > len(scores) * (len(scores) - 1)


def load_matrix(file: Input, converter: Converter) -> Matrix:
    if file.array_kind:
        from biotrial.collector.files.arrays import only_matrix

        scores = only_matrix(file, converter.score_columns)
        if np.isinf(scores).any():
            row, column = np.argwhere(np.isinf(scores))[0] + 1
            raise Unreadable(f"the score in row {row}, column {column} is not a finite number")
        return Matrix(scores, np.arange(1, len(scores) + 1))
    if file.binary_format == "excel":
        from biotrial.collector.files.workbooks import sheet_as_text

        file = Input(file.name, sheet_as_text(file, converter.options).encode(), "utf-8")
    tabbed = all("\t" in line for line in file.first_lines[:2] if line.strip())
    mark = "\t" if tabbed else separator(file.first_lines, several=True)
    return _from_text(file, mark, converter)


def _is_label(cell: str) -> bool:
    word = plain(cell)
    return not (SCORE.fullmatch(cell) or word in MISSING or word in NOT_ACQUIRED)


def _margins(rows: Sequence[Sequence[str]], stated: bool | None) -> tuple[bool, bool]:
    """Whether the first row and the first column hold labels."""
    top, below = rows[0], rows[1:]
    down = [row[0] for row in below]
    side = sum(map(_is_label, down)) * 2 > len(down)
    whole = all(re.fullmatch(r"\d+", cell) for cell in filter(None, top[1:-1] or top[1:]))
    cornered = whole and (not top[0] or _is_label(top[0])) and all(map(str.isdecimal, down))
    header = sum(map(_is_label, top[1:])) * 2 > len(top[1:]) or cornered
    header |= numbers_its_columns(top[:-1] if len(top) > 30 else top, below) and not side
    header |= side and whole and not top[0]
    header = header if stated is None else stated
    return header, side or (header and cornered)


def _from_text(file: Input, mark: str | None, converter: Converter) -> Matrix:
    rows = first_rows(file.first_lines, mark)
    if len(rows) < 2:
        raise Unreadable(f"it is not a matrix: it has {plural(len(rows), 'row')}.", NO_MATRIX)
    titles = next((n for n, row in enumerate(rows[:-1]) if sum(map(bool, row)) > 1), 0)
    titles *= all(_is_label(row[0]) for row in rows[:titles])
    header, side = _margins(rows[titles:], converter.options.header)
    reader = ScoreReader(converter)
    references, width, padding = None, 0, 0
    scores, compared, lines, probes = [], [], [], []
    for fields in read_fields(file, mark):
        fields, titles = fields.only(slice(titles, None)), 0
        if header and references is None and len(fields):
            references, fields = raw.trimmed(fields.row(0)), fields.only(slice(1, None))
        if side and (totals := raw.matching(fields.column(0), SUMMARY)).any():
            converter.note("A row of totals or averages is left out.")
            fields = fields.only(~totals)
        if not len(fields):
            continue
        if not width:
            padding = _padding(fields, references)
            width = int(np.bincount(fields.counts).argmax()) - side - padding
        _check_widths(file, fields, width + side + padding)
        written = fields.values
        if side or padding or len(written) != len(fields) * width:
            written = written.take(spans(fields.starts + side, np.full(len(fields), width)))
        blank = mask(pc.is_in(written, pa.array(NOT_COMPARED))) if _may_be_blank(written) else None
        written = written if blank is None else raw.nulled(written, blank)
        cells = reader(Cells({"score": written}, np.repeat(fields.lines.astype(np.int32), width)))
        if len(cells.problems) * 2 * width > len(written):
            raise Unreadable(f"it is not a matrix of scores; {cells.problems[0]}.", NO_MATRIX)
        if cells.problems:
            raise BadInput(file.name, cells.problems, "Mend these cells, or leave them empty.")
        scores.append(cells.columns["score"].to_numpy())
        failed = cells.columns["acquisition"].indices.to_numpy() > 0
        compared.append((failed | ~np.isnan(scores[-1])) & (True if blank is None else ~blank))
        lines.append(fields.lines)
        probes += [raw.trimmed(fields.column(0))] * side
    if not scores or width < 1:
        raise Unreadable("it is not a matrix of scores.", NO_MATRIX)
    filled = np.concatenate(compared).reshape(-1, width)
    blanks = filled.size - int(np.count_nonzero(filled))
    return Matrix(
        np.concatenate(scores).reshape(-1, width),
        np.concatenate(lines),
        filled if blanks else None,
        _labels(pa.concat_arrays(probes), "row") if side else None,
        None if references is None else _references(references, width, padding),
        [f"{plural(blanks, 'empty cell')} read as not compared."] if blanks else [],
    )


def _may_be_blank(written: pa.Array) -> bool:
    return bool(pc.min(pc.binary_length(written)).as_py() <= 2)


def _padding(fields: SplitLines, references: pa.Array | None) -> int:
    """How many marks end every line."""
    count = 0
    while count + 1 < fields.counts.min() and mask(pc.equal(fields.column(~count), "")).all():
        if references is not None and references[~count].is_valid:
            break
        count += 1
    return count


def _check_widths(file: Input, fields: SplitLines, width: int) -> None:
    """A short row may have lost any cell, which would move the diagonal."""
    if (wrong := fields.counts != width).any():
        problems = fields.problems(wrong, f"does not have the {width:,} cells of the other rows")
        raise BadInput(file.name, problems, "Mend these rows.", NO_MATRIX)


def _references(header: pa.Array, width: int, padding: int) -> pa.Array:
    """The header may have a cell above the rows' labels, or not."""
    header = header[: len(header) - padding * (not header[-1].is_valid)]
    if len(header) not in (width, width + 1):
        raise Unreadable(f"its header has {len(header):,} cells, for {plural(width, 'column')}")
    if raw.matching(header, SUMMARY)[-1]:
        raise Unreadable(f"its last column, {quote(header[-1])}, is no reference: delete it")
    return _labels(header[-width:], "column")


def _labels(labels: pa.Array, what: str) -> pa.Array:
    if labels.null_count:
        raise Unreadable(f"{what} {mask(labels.is_null()).argmax() + 1} of its scores has no label")
    return labels
