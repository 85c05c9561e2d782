"""Two files that make one source: a list of mated scores, and a list of non-mated ones."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePath

from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.comparisons import as_comparisons, clear_of_problems
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.inputs import Input, joint_digest, named_errors
from biotrial.collector.files.labels import FLAGS, LABEL_NAMES
from biotrial.collector.files.lists import read_list
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import Question, advise
from biotrial.collector.files.scales import is_mated_name, scale_of
from biotrial.collector.files.tables import source_of
from biotrial.collector.files.words import LABELS
from biotrial.collector.ingest.source import Source
from biotrial.schema.advice import Message, Option
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.headers import key
from biotrial.schema.words import plain

IN_PAIRS = Message(
    " is a list of scores, and score lists come in pairs",
    advise(": {format:score-lists} MATED NON_MATED, or with their labels in {key:FILE}"),
)


def take_partner(file: Input, others: list[tuple[Path, Input]]) -> Input:
    """Take the list that is named as this one's partner, or else the next file."""
    if not others:
        raise UsageError(file.name, IN_PAIRS)
    return others.pop(named_partner(file, others) or 0)[1]


def named_partner(file: Input, others: list[tuple[Path, Input]]) -> int | None:
    if (mated := is_mated_name(file.name)) is None:
        return None
    scale = scale_of(file)
    places = (
        place
        for place, (_, other) in enumerate(others)
        if is_mated_name(other.name) == (not mated) and scale_of(other) == scale
    )
    return next(places, None)


def read_pair(first: Input, second: Input, options: ReadOptions) -> Source:
    said = is_mated_name(first.name), is_mated_name(second.name)
    if said == (False, True):  # as a wildcard sorts "false" and "true"
        first, second = second, first
    elif said != (True, False) and not options.format:
        raise UsageError(first.name, IN_PAIRS)
    elif said[0] is False or said[1] is True:
        raise BiotrialError(
            f"by their names, {first.name} and {second.name} are not mated and non-mated scores"
        )

    with named_errors(first.name):
        check_first_zeros(first, second, options)
    converter = Converter(options)
    converter.take_as_scores()

    def batches() -> Iterator[Cells]:
        parts, scales = [], []
        for file, mated in ((first, True), (second, False)):
            with named_errors(file.name):
                read = list(read_list(file, converter, mated=mated, scale=scale_of(first)))
                if not any(len(cells) or cells.problems for cells in read):
                    raise Unreadable("it holds no scores")
            parts += read
            scales.append({cells.columns["score_scale"].dictionary[0].as_py() for cells in read})
        if scales[0] != scales[1]:
            raise Unreadable("the two lists do not have the same columns of scores")
        del read
        yield from clear_of_problems(parts)

    mated, non_mated = (PurePath(file.name).name for file in (first, second))
    converter.notes.append(f"{mated} holds the mated scores, and {non_mated} the non-mated.")
    name, digest = f"{mated} + {non_mated}", joint_digest(first.digest, second.digest)
    rows = as_comparisons(batches())
    return source_of(rows, converter, name=name, digest=digest, format="score-lists")


def check_first_zeros(first: Input, second: Input, options: ReadOptions) -> bool:
    """Whether both files begin with 0, as when pandas has saved a Series. The user must say."""
    if not all(re.match(rb"(\xef\xbb\xbf)?0\r?\n\S", file.head) for file in (first, second)):
        return False
    if options.header is None:
        raise Unreadable(
            f"like {second.name}, it begins with 0, which could be a score or pandas' header",
            advise(
                ". If it is a header, add {}; if not, {}.",
                Option("header", True),
                Option("header", False),
            ),
            Question("Is the first line a header?", {"yes": "yes", "no": "no"}, "header"),
        )
    return True


def refuse_labels(file: Input) -> None:
    """A file of nothing but labels belongs to the other file, and is no list of scores."""
    if is_mated_name(file.name) is not None:
        return
    if file.array_kind == "npy":
        from biotrial.collector.files.arrays import load_arrays

        (array, *_) = load_arrays(file).values()
        words = {*map(str, array[:: len(array) // 1000 + 1].tolist())} if array.ndim == 1 else set()
    else:
        lines = file.head.decode("latin-1").splitlines()[:-1]
        words = {*lines[bool(lines) and key(lines[0]) in LABEL_NAMES :]} - {""}
    if 1 < len(words) < 5 and {*map(plain, words)} <= FLAGS | LABELS.keys():
        advice = advise(". Give it as {}.", Option("key", shlex.quote(file.name)))
        raise UsageError(f"{file.name} holds labels, and no scores", advice)
