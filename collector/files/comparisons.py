"""What the readers of bare scores share: from scores and their truth to rows of the log."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable, by_level, nulled
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.failures import translated_scores
from biotrial.collector.files.questions import Question, advise, mapped
from biotrial.schema import limits
from biotrial.schema.advice import Advice
from biotrial.schema.errors import Problem
from biotrial.schema.records import Ints, Mask
from biotrial.schema.values import NO_NUMBER, PERCENTAGES
from biotrial.schema.vocabulary import Caveat
from biotrial.schema.words import MISSING, NOT_ACQUIRED, plain

EVERY_NUMBER = "all"  # mapped as the score
FAILURES = NOT_ACQUIRED | {"nan", "-nan", "none", ""}


def truth(mated: Mask) -> pa.Array:
    return raw.coded(mated, ["no", "yes"])


def listed(scores: pa.Array, lines: Ints, *, mated: bool, scale: str, origin: str = "") -> Cells:
    """The rows of a list whose scores are all mated, or all non-mated."""
    words = {"mated": "yes" if mated else "no", "score_scale": scale}
    columns = {name: raw.constant(word, len(scores)) for name, word in words.items()}
    return Cells({"score": scores, **columns}, lines, origin=origin)


def places(length: int) -> Ints:
    return np.arange(1, length + 1, dtype=np.int32)


class ScoreReader:
    """Reads the `score` column of one file, in which `nan` is a failed acquisition."""

    def __init__(self, converter: Converter) -> None:
        self.converter = converter
        self.numbers = converter.new_numbers()

    def __call__(self, cells: Cells) -> Cells:
        """A row whose score is bad becomes a problem."""
        written = translated_scores(cells.columns["score"], self.converter.score_words)
        written = raw.text(written) if pa.types.is_dictionary(written.type) else written
        parsed = self.numbers.shares(written)
        if self.numbers.has_percentages:
            self.converter.note(PERCENTAGES)
        failed, problems = np.isnan(parsed.values), list(cells.problems)
        bad = np.zeros(len(cells), bool)
        if failed.any() and not pa.types.is_floating(written.type):
            words = nulled(raw.text(written), ~failed)
            absent, failed = failed, failed & by_level(words, lambda w: plain(w) in FAILURES, bool)
            bad = absent & ~failed & ~by_level(words, lambda w: w.casefold() in MISSING, bool)
        elif failed.any():
            bad = parsed.faults.get("is not a finite number", bad)
        unexplained = bad.copy()
        for message, rows in (*parsed.faults.items(), (NO_NUMBER, bad)):
            found = np.flatnonzero(rows & unexplained)[: limits.MOST_BAD_ROWS + 1]
            unexplained[found] = False
            values = raw.text(written.take(found)).to_pylist()
            problems += [
                Problem(cells.located(message), line, "score", value, value)
                for line, value in zip(cells.lines[found].tolist(), values, strict=True)
            ]
        columns = {
            **cells.columns,
            "score": pa.array(parsed.values),
            "acquisition": raw.coded(failed, ["acquired", "failed"]),
        }
        return replace(cells, columns=columns, problems=problems).without(bad)


def clear_of_problems(parts: Sequence[Cells]) -> Iterator[Cells]:
    """Rows are set aside by line number, so a good score on a bad one's line loses its number."""
    bad = [problem.line or 0 for cells in parts for problem in cells.problems]
    waiting = deque(parts)
    del parts
    while waiting:
        cells = waiting.popleft()
        if bad:
            cells = replace(cells, lines=np.where(np.isin(cells.lines, bad), 0, cells.lines))
        yield cells


def fitting(batches: Iterable[Cells], layout: str, advice: Advice) -> Iterator[Cells]:
    """A file of which most lines are bad is in another format, and skipping them would not help."""
    for number, cells in enumerate(batches):
        if not number and len(cells.problems) > len(cells):
            raise Unreadable(f"it is not {layout}; ", cells.problems[0].located, advice)
        yield cells


def as_comparisons(batches: Iterable[Cells]) -> Iterator[Cells]:
    """State what a score file can tell. Only a `nan` shows that it records failed acquisitions.

    That is a fact of the whole file, so batches wait until the first `nan` or the end.
    """

    def marked(cells: Cells, caveats: Caveat) -> Cells:
        column = raw.constant(caveats.words, len(cells))
        return replace(cells, columns={**cells.columns, "caveats": column})

    batches, waiting = iter(batches), deque[Cells]()
    caveats = Caveat.COMPARISONS | Caveat.NO_ACQUISITIONS
    for cells in batches:
        waiting.append(cells)
        if len(cells) and by_level(cells.columns["acquisition"], "failed".__eq__, bool).any():
            caveats = Caveat.COMPARISONS
            break
    while waiting:
        yield marked(waiting.popleft(), caveats)
    yield from (marked(cells, caveats) for cells in batches)


def several_columns(names: Sequence[str]) -> Unreadable:
    choices = {
        "each column is another matcher": f"score={','.join(names)}",
        "they are all one matcher's scores": f"score={EVERY_NUMBER}",
        **{f"only column {name} is the score": f"score={name}" for name in names[:10]},
    }
    return Unreadable(
        f"it has {len(names):,} columns of scores",
        advise(". If each is another matcher, add {}", mapped("score", ",".join(names[:10]))),
        advise("; if they are all one list, {map:score=all}; or name one column."),
        Question("What do the columns of scores hold?", choices),
    )
