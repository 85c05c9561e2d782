"""Score matrices: probes down, references across, and mates on the diagonal or by their labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable, mask
from biotrial.collector.files.comparisons import ScoreReader, places, truth
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.fields import (
    SCORE,
    SplitLines,
    first_rows,
    is_counter,
    read_fields,
    separator,
)
from biotrial.collector.files.header_row import numbers_its_columns
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.pair_columns import role_of
from biotrial.collector.files.questions import Question, advise
from biotrial.collector.files.tables import SUMMARY
from biotrial.schema import limits
from biotrial.schema.advice import Advice
from biotrial.schema.errors import BadInput, plural, quote
from biotrial.schema.records import Floats, Ints, Mask, spans
from biotrial.schema.words import MISSING, NOT_ACQUIRED, plain

NO_MATRIX = advise(" If it is a table with a column of scores, leave out {format}.")
ITSELF = "The diagonal compares each sample with itself, and is left out."
NOT_COMPARED = ["", "-", "--", "NA"]  # the usual ones, which are kept off the slow path
FEWEST_SAMPLES = 4  # of a set that is compared with itself: two each of two people
MATED_DIAGONAL = advise(" If each mate is another sample, add {set:diagonal=mated}.")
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
                f"no row has the same label as a column (the first are {quote(matrix.probes[0])} "
                f"and {quote(matrix.references[0])}), so none of its scores is mated.",
                LABEL_THEM,
            )
    elif height != width:
        raise Unreadable(
            f"it has {plural(height, 'row')} of {plural(width, 'score')}, so the mates cannot be "
            "on its diagonal.",
            LABEL_THEM,
            NO_MATRIX,
        )
    whole = matrix
    matrix = _without_repeats(whole) if np.array_equal(probes, references) else whole
    if not _diagonal_is_mated(converter):
        matrix = _without_self_comparisons(matrix, probes, references, halved=matrix is not whole)
    converter.note(
        f"{plural(height, 'probe')} against {plural(width, 'reference')}; the mates are "
        + ("on the diagonal." if names is None else "those with equal labels.")
    )
    converter.notes += matrix.notes
    for cells, down, across in _batches(matrix, probes, references):
        columns = {**cells.columns, "mated": truth(down == across)}
        if names is not None:
            columns |= {"subject": raw.coded(down, names), "claimed": raw.coded(across, names)}
        yield replace(cells, columns=columns)


def read_pairs(file: Input, converter: Converter) -> Iterator[Cells]:
    """A labelled matrix as a table of probe, reference and score, for a key to label."""
    matrix = load_matrix(file, converter)
    probes, references = matrix.probes, matrix.references
    if probes is None or references is None:
        raise Unreadable("its rows and columns have no labels to join to the key")
    height, width = matrix.scores.shape
    is_square = probes.equals(references)
    if is_square and _is_constant(np.diag(matrix.scores)) and not _diagonal_is_mated(converter):
        matrix = _keeping(matrix, ~np.eye(height, dtype=bool), ITSELF)
    converter.notes += matrix.notes
    for cells, down, across in _batches(matrix, np.arange(height), np.arange(width)):
        ids = {"#1": raw.coded(down, probes), "#2": raw.coded(across, references)}
        yield Cells({**ids, "score": cells.columns["score"]}, cells.lines)


def _batches(matrix: Matrix, probes: Ints, references: Ints) -> Iterator[tuple[Cells, Ints, Ints]]:
    """The pairs that were compared, with the number of each one's probe and of its reference."""
    height, width = matrix.scores.shape
    step = max(limits.CHUNK_LINES // max(width, 1), 1)
    for rows in (slice(start, start + step) for start in range(0, height, step)):
        kept = slice(None) if matrix.compared is None else matrix.compared[rows].ravel()
        scores = matrix.scores[rows].ravel()[kept]
        lines, down = (
            np.repeat(a[rows].astype(np.int32), width)[kept] for a in (matrix.lines, probes)
        )
        across = np.tile(references.astype(np.int32), len(probes[rows]))[kept]
        acquisition = raw.coded(np.isnan(scores), ["acquired", "failed"])
        yield Cells({"score": pa.array(scores), "acquisition": acquisition}, lines), down, across


def _keeping(matrix: Matrix, kept: Mask, note: str) -> Matrix:
    compared = kept if matrix.compared is None else kept & matrix.compared
    return replace(matrix, compared=compared, notes=[*matrix.notes, note])


def _diagonal_is_mated(converter: Converter) -> bool:
    return converter.options.set.get("diagonal") == "mated"


def _without_self_comparisons(
    matrix: Matrix, probes: Ints, references: Ints, *, halved: bool
) -> Matrix:
    """A sample compared with itself gets a perfect score, or is given a constant, or none."""
    scores, is_square = matrix.scores, np.array_equal(probes, references)
    mates = np.diag(scores) if is_square else scores[probes[:, None] == references]
    if is_square and len(np.unique(probes)) < len(probes) > 2:  # several samples of a person
        itself = halved or _is_constant(mates) or _diagonal_is_best(scores)
        return _keeping(matrix, ~np.eye(len(probes), dtype=bool), ITSELF) if itself else matrix
    one_set = is_square and (_names_samples(matrix.probes) or _is_nearly_mirrored(scores[:20, :20]))
    if _is_constant(mates) or (one_set and _diagonal_is_best(scores)):
        is_plain = np.isin(np.nan_to_num(mates).round(3), (-1, 0, 1, 100)).all()
        raise Unreadable(
            "it seems to compare one set of samples with itself, so that its diagonal holds no "
            "mated scores.",
            LABEL_THEM,
            "" if is_plain else MATED_DIAGONAL,
        )
    if _is_unlabelled(matrix) and _diagonal_stands_apart(matrix):
        raise Unreadable(
            "its diagonal stands far apart from every other score, so it may hold the mates of a "
            "faultless system, or each sample compared with itself.",
            MATED_DIAGONAL,
            advise(" If not, label its rows and columns with the people's ids, or add {key:FILE}."),
            Question(
                "What does its diagonal compare?",
                {"two samples of one person": "diagonal=mated", "a sample with itself": None},
                "set",
            ),
        )
    return matrix


def _is_unlabelled(matrix: Matrix) -> bool:
    """pandas' 0, 1, 2… name nobody."""
    if matrix.probes is None or matrix.references is None:
        return True
    numbers = list(map(str, range(len(matrix.scores))))
    return bool(matrix.probes.to_pylist() == matrix.references.to_pylist() == numbers)


def _diagonal_stands_apart(matrix: Matrix) -> bool:
    """Whether it is the best of every row, and mostly clears the rest by more than they vary."""
    scores = matrix.scores
    if matrix.compared is not None:
        scores = np.where(matrix.compared, scores, np.nan)
    if len(scores) < FEWEST_SAMPLES or not _diagonal_is_best(scores):
        return False
    scored, on_diagonal = ~np.isnan(scores), np.eye(len(scores), dtype=bool)
    diagonal, rest = scores[scored & on_diagonal], scores[scored & ~on_diagonal]
    if not (len(diagonal) and len(rest)):
        return False
    usual = np.median(diagonal)
    return bool(max(usual - rest.max(), rest.min() - usual) > rest.std())


def _is_nearly_mirrored(scores: Floats) -> bool:
    above, below = (half[np.triu_indices(len(scores), 1)] for half in (scores, scores.T))
    return len(scores) > 4 and bool(np.std(above - below) * 3 < np.std(above))


def _is_constant(scores: Floats) -> bool:
    given = scores[~np.isnan(scores)]
    if not len(given):
        return len(scores) > 2
    return len(given) > 2 and bool(np.allclose(given, given[0], rtol=1e-4, atol=1e-5))


def _diagonal_is_best(scores: Floats) -> bool:
    """In every row, whether the scores are similarities or distances."""
    diagonal = np.diag(scores)[:, None]
    return not ((scores > diagonal).any() and (scores < diagonal).any())


def _names_samples(labels: pa.Array | None) -> bool:
    """As with 101_1, 101_2, 102_1 and 102_2."""
    parts = [
        re.fullmatch(r"(.+)[-_/](\d+)(\.\w+)?", x) for x in (labels or pa.nulls(0)).to_pylist()
    ]
    found = [part for part in parts if part]
    return len(found) == len(parts) and all(
        1 < len({p[n] for p in found}) < len(found) for n in (1, 2)
    )


def _without_repeats(matrix: Matrix) -> Matrix:
    """One set of samples compared with itself has each pair twice, or has one half left unused."""
    scores, size = matrix.scores, len(matrix.scores)
    corner = scores[:20, :20]
    if size < 3 or not (_is_mirrored(corner) or _is_unused(corner) or _is_unused(corner.T)):
        return matrix
    upper = np.triu(np.ones((size, size), bool))
    if _is_unused(scores) != _is_unused(scores.T):
        return _keeping(
            matrix, upper if _is_unused(scores) else upper.T, "One half of it is unused."
        )
    if _is_mirrored(scores) and len(np.unique(corner[np.triu(upper[:20, :20], 1)])) > 2:
        return _keeping(matrix, upper, "It is symmetric, so each pair is counted once.")
    return matrix


def _is_mirrored(scores: Floats) -> bool:
    return bool(np.allclose(scores, scores.T, rtol=1e-6, atol=0, equal_nan=True))


def _is_unused(scores: Floats) -> bool:
    """Whether all below the diagonal is blank, `nan`, 0 or -1, and little above it is."""
    used = ~np.isnan(scores) & (scores != 0) & (scores != -1)
    below, above = np.tril(used, -1), np.triu(used, 1)
    return not below.any() and int(np.count_nonzero(above)) * 4 > len(scores) * (len(scores) - 1)


def load_matrix(file: Input, converter: Converter, otherwise: Advice = NO_MATRIX) -> Matrix:
    """`otherwise` says what to do with a file that is none."""
    if file.array_kind:
        from biotrial.collector.files.arrays import only_matrix

        scores = only_matrix(file, converter.score_columns)
        if np.isinf(scores).any():
            row, column = np.argwhere(np.isinf(scores))[0] + 1
            raise Unreadable(f"the score in row {row}, column {column} is not a finite number")
        if converter.score_words:
            cells = ScoreReader(converter)(
                Cells({"score": pa.array(scores.ravel())}, places(scores.size))
            )
            if cells.problems:
                raise BadInput(file.name, cells.problems)
            scores = cells.columns["score"].to_numpy().reshape(scores.shape)
        return Matrix(scores, places(len(scores)))
    if file.is_workbook:
        from biotrial.collector.files.workbooks import sheet_as_text

        file = Input(file.name, sheet_as_text(file, converter.options).encode(), "utf-8")
    tabbed = all("\t" in line for line in file.first_lines[:2] if line.strip())
    mark = "\t" if tabbed else separator(file.first_lines, several=True)
    return _from_text(file, mark, converter, otherwise)


def _is_label(cell: str) -> bool:
    word = plain(cell)
    return not (SCORE.fullmatch(cell) or word in MISSING or word in NOT_ACQUIRED)


def _is_whole(cell: str) -> bool:
    return plain(cell).isdecimal()


def _margins(rows: Sequence[Sequence[str]], stated: bool | None) -> tuple[bool, bool]:
    """Whether the first row and the first column hold labels."""
    top, below = rows[0], rows[1:]
    down = [row[0] for row in below]
    side = sum(map(_is_label, down)) * 2 > len(down)
    whole = all(map(_is_whole, filter(None, top[1:-1] or top[1:])))
    # NumPy has no empty cell for the corner, and writes 0 or nan.
    fractional = any(re.search(r"[.,]\d*[1-9]", cell) for row in below for cell in row[1:])
    padded = plain(top[0]) in ("0", "nan") and (fractional or is_counter(top[:30]))
    cornered = whole and (not top[0] or _is_label(top[0]) or padded) and all(map(_is_whole, down))
    header = sum(map(_is_label, top[1:])) * 2 > len(top[1:]) or cornered
    header |= numbers_its_columns(top[:-1] if len(top) > 30 else top, below) and not side
    header |= side and whole and not top[0]
    header = header if stated is None else stated
    return header, side or (header and cornered)


def _from_text(file: Input, mark: str | None, converter: Converter, otherwise: Advice) -> Matrix:
    rows = first_rows(file.first_lines, mark)
    if len(rows) < 2:
        raise Unreadable(f"it is not a matrix: it has {plural(len(rows), 'row')}.", otherwise)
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
        _check_widths(file, fields, width + side + padding, otherwise)
        written = fields.values
        if side or padding or len(written) != len(fields) * width:
            written = written.take(spans(fields.starts + side, np.full(len(fields), width)))
        blank = mask(pc.is_in(written, pa.array(NOT_COMPARED))) if _may_be_blank(written) else None
        written = written if blank is None else raw.nulled(written, blank)
        cells = reader(Cells({"score": written}, np.repeat(fields.lines.astype(np.int32), width)))
        if len(cells.problems) * 2 * width > len(written):
            raise Unreadable(f"it is not a matrix of scores; {cells.problems[0]}.", otherwise)
        if cells.problems:
            raise BadInput(file.name, cells.problems, "Mend these cells, or leave them empty.")
        scores.append(cells.columns["score"].to_numpy())
        failed = cells.columns["acquisition"].indices.to_numpy() > 0
        compared.append((failed | ~np.isnan(scores[-1])) & (True if blank is None else ~blank))
        lines.append(fields.lines)
        probes += [raw.trimmed(fields.column(0))] * side
    if not scores or width < 1:
        raise Unreadable("it is not a matrix of scores.", otherwise)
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


def _check_widths(file: Input, fields: SplitLines, width: int, otherwise: Advice) -> None:
    """A short row may have lost any cell, which would move the diagonal."""
    if (wrong := fields.counts != width).any():
        problems = fields.problems(wrong, f"does not have the {width:,} cells of the other rows")
        raise BadInput(file.name, problems, "Mend these rows.", otherwise)


def _references(header: pa.Array, width: int, padding: int) -> pa.Array:
    """The header may have a cell above the rows' labels, or not."""
    header = header[: len(header) - padding * (not header[-1].is_valid)]
    if len(header) not in (width, width + 1):
        raise Unreadable(f"its header has {len(header):,} cells, for {plural(width, 'column')}")
    corner = header[0].as_py()
    if len(header) == width and (corner is None or role_of(corner)):
        raise Unreadable(
            f"its header names {plural(width - 1, 'reference')}, and its rows have "
            f"{plural(width, 'score')}: the label of one column is missing"
        )
    if raw.matching(header, SUMMARY)[-1]:
        raise Unreadable(f"its last column, {quote(header[-1])}, is not a reference; delete it")
    return _labels(header[-width:], "column")


def _labels(labels: pa.Array, what: str) -> pa.Array:
    if labels.null_count:
        raise Unreadable(f"{what} {mask(labels.is_null()).argmax() + 1} of its scores has no label")
    return labels
