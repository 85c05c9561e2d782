"""Matchers write a sentinel, such as -1, where they could not compare. It is not a score."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable, matching
from biotrial.collector.files.columns import find_column
from biotrial.collector.files.headers import names_a_result
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import Question, advise, mapped
from biotrial.schema.errors import plural, quote
from biotrial.schema.headers import key
from biotrial.schema.records import Floats
from biotrial.schema.words import plain

SENTINELS = (-1, -9, -99, -999, -9999)
RETURN_CODE = "returncode"


def translated_scores(column: pa.Array, words: Mapping[str, str]) -> pa.Array:
    """The user's -1 is also the file's -1.000."""
    for theirs, ours in words.items():
        column = raw.text(column)
        same = "|".join(rf"\Q{word}\E" for word in (theirs, plain(theirs)))
        rows = matching(column, rf"(?i)^\s*({same})([.,]0*(e\+00)?)?\s*$")
        column = pc.if_else(rows, ours, column) if theirs != ours else column
    return column


class SentinelScores:
    """Watches a file's scores for one such as -1 that is the only one below zero."""

    def __init__(self) -> None:
        self._lowest: set[float] = set()
        self._count = self._positive = 0

    def add(self, scores: Floats) -> None:
        if len(self._lowest) < 2:
            negative = scores[scores < 0]
            self._lowest |= {negative.min(), negative.max()} if len(negative) else set()
            self._count += len(negative)
            self._positive += int(np.count_nonzero(scores > 0))

    def check(self) -> None:
        if len(self._lowest) == 1 and min(self._lowest) in SENTINELS and self._positive > 2:
            score = f"{min(self._lowest):g}"
            meanings = {"a failure to acquire": "FTA", "a real score": score}
            raise Unreadable(
                f"the score {score}, in {plural(self._count, 'row')}, is the only one below zero, "
                "and may mark a failure",
                advise(
                    ". If it does, add {}; if it is a real score, {}.",
                    *(mapped(f"score:{score}", meaning) for meaning in meanings.values()),
                ),
                Question(
                    f"What is a score of {score}?",
                    {said: f"score:{score}={meaning}" for said, meaning in meanings.items()},
                ),
            )


def with_return_codes(
    cells: Cells, options: ReadOptions, told: list[str], note: Callable[[str], None]
) -> Cells:
    """In NIST's FRVT logs, a `returnCode` other than 0 marks a failure."""
    columns = {h: c for h, c in cells.columns.items() if key(h) not in map(key, options.ignore)}
    header = next((h for h in columns if key(h) == RETURN_CODE), None)
    scores = [h for name in told for h in find_column(cells, name)]
    scores = scores or [h for h in columns if "score" in key(h)]
    if not (header and scores) or any(map(names_a_result, (*columns, *options.map))):
        return cells
    failed = matching(raw.trimmed(columns[header]), r"^-?[1-9]\d?$")
    for name in scores:  # beside a real score, the code must mean something else
        failed &= matching(raw.trimmed(columns[name]).fill_null("0"), r"^(-1|0)(\.0*)?$")
    marked = {name: pc.if_else(failed, "FTA", raw.text(columns[name])) for name in scores}
    if key(options.map.get("acquisition", "")) == RETURN_CODE:
        marked[header] = raw.coded(failed, ["acquired", "failed"])
    note(f"A {quote(header)} other than 0, with a score of -1, 0 or none, is a failed acquisition.")
    return replace(cells, columns={**cells.columns, **marked})
