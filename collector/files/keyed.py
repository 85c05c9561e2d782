"""A score file with no labels, joined to its key on the ids that the two share."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable, mask
from biotrial.collector.files.columns import described, find_column, is_nameless, quoted, shown
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.inputs import named_errors
from biotrial.collector.files.labels import is_fractional, label_words, score_columns
from biotrial.collector.files.questions import Question, advise, mapped
from biotrial.collector.files.score_tables import JOIN, facts_of, find_label, scored
from biotrial.schema import limits
from biotrial.schema.advice import Message
from biotrial.schema.errors import Problem, plural, quote
from biotrial.schema.headers import key as folded
from biotrial.schema.records import Ints, Mask
from biotrial.schema.vocabulary import UNKNOWN

Levels = tuple[Ints, pa.Array]


def read_keyed(scores: Cells, key: Cells, key_name: str, converter: Converter) -> Iterator[Cells]:
    with named_errors(key_name):
        if (label := find_label(key, converter, ())) is None:
            raise Unreadable(
                "no single column says which trials are mated, with words such as target and "
                "nontarget, or with 1 and 0",
                advise(". Name it with {map:mated=COLUMN}."),
            )
    wanted = _scores(scores, key, converter)
    ours = _id_columns(scores, wanted)
    theirs = _id_columns(key, [label])
    pairs = _paired(ours, theirs)
    if order := converter.options.map.get(JOIN):
        told = [find_column(key, name.strip(), required=True)[0] for name in order.split(",")]
        if len(told) != len(pairs) or not {*told} <= theirs.keys():
            raise Unreadable(
                mapped(JOIN, order), f" must name {plural(len(pairs), 'column')} of ids"
            )
        pairs = dict(zip(pairs, told, strict=True))
    with named_errors(key_name):
        facts = facts_of(key, label, converter, but=pairs.values())
    converter.described = {
        name: f"the key's {header}" for name, header in converter.described.items()
    }
    problems = [
        *scores.problems,
        *(
            replace(problem, message=Message(problem.message, f" (in {key_name})"))
            for problem in key.problems
        ),
    ]
    columns = {header: scores.columns[header] for header in wanted}
    lines = scores.lines
    others = [h for h in scores.columns if h not in (*wanted, *pairs) and not is_nameless(h)]
    if others:
        converter.note(f"Not stored: {quoted(others)}.")
    if pairs:
        converter.note(
            f"Joined to {key_name} on "
            + " and ".join(f"column {shown(a)} = its column {shown(b)}" for a, b in pairs.items())
            + "."
        )
        join = _Join(scores, key, key_name, pairs)
        rows = join.match([(ours[a], theirs[b]) for a, b in pairs.items()], facts["mated"])
        if not order:
            _doubt_order(join, rows, ours, theirs, facts["mated"])
        problems += join.problems
        converter.notes += join.notes
        if (rows == UNKNOWN).any():
            kept = np.flatnonzero(rows != UNKNOWN)
            columns = {header: column.take(kept) for header, column in columns.items()}
            rows, lines = rows[kept], lines[kept]
        facts = {name: column.take(rows) for name, column in facts.items()}
    elif ours and theirs:
        raise Unreadable(
            f"it shares no ids with {key_name}: its columns are "
            f"{', '.join(described(scores, header) for header in ours)}, and the key's are "
            f"{', '.join(described(key, header) for header in theirs)}. "
            "Write each id in the same way in both, with the same folders and extension."
        )
    elif len(scores) != len(key) or problems:
        raise Unreadable(
            f"with no ids to join on, its {plural(len(scores), 'score')} must line up with the "
            f"{plural(len(key), 'trial')} of {key_name}" + "".join(f"; {p}" for p in problems[:1])
        )
    else:
        converter.note(f"With no ids to join on, it is matched with {key_name} line by line.")
    return scored(columns, Cells(facts, lines, problems), converter)


def _scores(scores: Cells, key: Cells, converter: Converter) -> list[str]:
    """A column that the key has too is an id, even if it is a number."""
    shared = [h for h in scores.columns if h in key.columns and not h.lstrip("#").isdecimal()]
    return score_columns(scores, converter.score_columns, but=shared)


def _id_columns(cells: Cells, but: Sequence[str]) -> dict[str, Levels]:
    return {
        header: raw.levels(column)
        for header, column in cells.columns.items()
        if header not in but
        and raw.filled(column[:100]).any()
        and not (is_fractional(column) or label_words(column))
    }


def _paired(ours: dict[str, Levels], theirs: dict[str, Levels]) -> dict[str, str]:
    """Columns of one name; else those that share their values, in order where several do."""
    pairs = {a: b for a in ours for b in theirs if not is_nameless(a) and folded(a) == folded(b)}
    for header, (_, values) in ours.items():
        shared = {
            other: int(mask(pc.is_in(values, known, skip_nulls=True)).sum())
            for other, (_, known) in theirs.items()
            if other not in pairs.values()
        }
        if header not in pairs and (most := max(shared.values(), default=0)):
            pairs[header] = next(other for other, count in shared.items() if count * 2 > most)
    return pairs


class _Join:
    """Finds each score's trial in the key, and names the rows that are not one to one."""

    def __init__(self, scores: Cells, key: Cells, key_name: str, pairs: dict[str, str]) -> None:
        self.scores, self.key, self.key_name, self.pairs = scores, key, key_name, pairs
        self.problems: list[Problem] = []
        self.notes: list[str] = []

    def match(self, ids: Sequence[tuple[Levels, Levels]], mated: pa.Array) -> Ints:
        """The key's row for each score, or UNKNOWN."""
        with ThreadPoolExecutor(2) as pool:
            (score_order, ours), (key_order, theirs) = pool.map(_sorted, _trial_numbers(ids))
        rows = np.empty(len(ours), np.int32)
        if np.array_equal(ours, theirs) and (ours[1:] != ours[:-1]).all():
            rows[score_order] = key_order
            return rows
        first = theirs.searchsorted(ours)
        listed = theirs.searchsorted(ours, "right") - first
        repeated = np.flatnonzero(theirs[1:] == theirs[:-1]) + 1
        truth = raw.levels(mated)
        labels = truth[1].dictionary_encode(null_encoding="encode").indices.to_numpy()[truth[0]]
        differs = labels[key_order[repeated]] != labels[key_order[repeated - 1]]
        disputed = np.isin(ours, theirs[repeated[differs]])
        surplus = (listed > 0) & (_counts(ours, ours) > listed)
        self._report(False, score_order[listed == 0], f"is not in {self.key_name}")
        self._report(False, score_order[disputed], f"has two labels in {self.key_name}")
        self._report(False, score_order[surplus & ~disputed], "has more than one score")
        self._report(True, key_order[_counts(ours, theirs) == 0], "has no score")
        if len(twice := key_order[repeated[~differs]]):
            self.notes.append(
                f"{self.key_name} repeats {plural(len(twice), 'trial')}, such as "
                f"{quote(self._ids(True, twice[:1])[0])}. Each line of scores is counted."
            )
        bad: Mask = (listed == 0) | disputed | surplus
        rows[score_order] = np.where(bad, UNKNOWN, key_order.take(first, mode="clip"))
        return rows

    def _ids(self, in_key: bool, rows: Ints) -> list[str]:
        cells, headers = (self.key, self.pairs.values()) if in_key else (self.scores, self.pairs)
        texts = (raw.text(cells.columns[header].take(rows)).fill_null("") for header in headers)
        return list(pc.binary_join_element_wise(*texts, " ").to_pylist())

    def _report(self, in_key: bool, rows: Ints, fault: str) -> None:
        message = f"this trial {fault}" + (f" (in {self.key_name})" if in_key else "")
        if len(rows) > limits.MOST_BAD_ROWS:
            example = quote(self._ids(in_key, rows[:1])[0])
            raise Unreadable(f"it does not fit its key in {len(rows):,} rows; {example}: {message}")
        lines = (self.key if in_key else self.scores).lines[rows].tolist()
        self.problems += [
            Problem(message, line, value=ids, row=ids)
            for line, ids in zip(lines, self._ids(in_key, rows), strict=True)
        ]


def _doubt_order(
    join: _Join, rows: Ints, ours: dict[str, Levels], theirs: dict[str, Levels], mated: pa.Array
) -> None:
    """Two columns of ids may fit the key as well the other way round, and get other labels."""
    if len(join.pairs) != 2 or any(not is_nameless(a) and a == b for a, b in join.pairs.items()):
        return
    crossed = [
        (ours[a], theirs[b]) for a, b in zip(join.pairs, reversed(join.pairs.values()), strict=True)
    ]
    if not all(mask(pc.is_in(a[1], b[1])).all() for a, b in crossed):
        return
    try:
        other = _Join(join.scores, join.key, join.key_name, join.pairs).match(crossed, mated)
    except Unreadable:
        return
    labels, found = raw.levels(mated)[0], other != UNKNOWN
    if found.sum() >= (rows != UNKNOWN).sum() and (labels[rows] != labels[other])[found].any():
        first, second = map(shown, join.pairs.values())
        orders = {
            "in the same order": f"{first},{second}",
            "the other way round": f"{second},{first}",
        }
        raise Unreadable(
            f"its two ids fit those of {join.key_name} either way round, with different labels",
            advise(
                ". If they are in the same order, add {}; if not, {}.",
                *(mapped(JOIN, order) for order in orders.values()),
            ),
            Question(
                "How does the key give the two ids?",
                {said: f"{JOIN}={order}" for said, order in orders.items()},
            ),
        )


def _trial_numbers(ids: Sequence[tuple[Levels, Levels]]) -> list[Ints]:
    """For the scores and for the key, a number that is equal where all the ids are."""
    numbers = [np.zeros(len(rows), np.int64) for rows, _ in ids[0]]
    size = 1
    for sides in ids:
        names = pa.concat_arrays([values for _, values in sides])
        encoded = names.dictionary_encode(null_encoding="encode")
        codes = np.split(encoded.indices.to_numpy(), [len(sides[0][1])])
        if size * len(encoded.dictionary) >= 2**62:
            distinct, dense = np.unique(np.concatenate(numbers), return_inverse=True)
            numbers, size = np.split(dense, [len(numbers[0])]), len(distinct)
        for number, code, (rows, _) in zip(numbers, codes, sides, strict=True):
            number *= len(encoded.dictionary)
            number += code[rows]
        size *= len(encoded.dictionary)
    return numbers


def _sorted(numbers: Ints) -> tuple[Ints, Ints]:
    """The order, and the numbers in it. A sort that carries the rows is quicker than an argsort."""
    bits = len(numbers).bit_length()
    if int(numbers.max(initial=0)).bit_length() + bits > 63:
        order = np.argsort(numbers)
        return order, numbers[order]
    numbers <<= bits
    numbers |= np.arange(len(numbers), dtype=np.int32)
    numbers.sort()
    order = numbers.astype(np.int32)  # which keeps the low bits
    order &= 2**bits - 1
    numbers >>= bits
    return order, numbers


def _counts(ordered: Ints, numbers: Ints) -> Ints:
    return ordered.searchsorted(numbers, "right") - ordered.searchsorted(numbers)
