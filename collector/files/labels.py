"""In a table of scores, or in its key: which column holds the scores, and which their truth."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable, matching
from biotrial.collector.files.columns import described, find_column, shown
from biotrial.collector.files.fields import SCORE
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import Question, advise, mapped
from biotrial.collector.files.words import BONA_FIDE_LABEL, LABELS, RESULT_WORDS, SPOOF
from biotrial.schema.advice import Advice
from biotrial.schema.headers import key, understand
from biotrial.schema.words import WORDS, plain

SAMPLE = 2_000  # rows
FLAGS = {"1", "0", "-1", "true", "false"}
LABEL_NAMES = {"label", "labels", "y", "ytrue", "truth", "gt", "target", "targets", "issame"}
DETECTOR = (
    "Bona fide trials are read as mated and spoofs as non-mated, so the figures are those of the "
    "attack detector."
)


def _sample(column: pa.Array) -> pa.Array:
    return raw.trimmed(column[:SAMPLE]).drop_null()


def is_numeric(column: pa.Array) -> bool:
    numbers = matching(values := _sample(column), f"(?i)^({SCORE.pattern})$")
    return bool(numbers.sum() * 2 > len(values))


def is_fractional(column: pa.Array) -> bool:
    return is_numeric(column) and bool(matching(_sample(column), r"[.,]\d*[1-9]|%|e-").any())


def label_words(column: pa.Array) -> set[str]:
    """The words for the truth in a column that mostly holds such words."""
    words = [plain(word) for word in _sample(column)[:200].to_pylist()]
    if sum(word in LABELS for word in words) * 2 <= len(words):
        return set()
    return {plain(word or "") for word in raw.levels(column)[1].to_pylist()} & LABELS.keys()


def is_event(column: pa.Array) -> bool:
    """Whether it holds times or results, as a log does."""
    values = _sample(column)[:50].to_pylist()
    return any(re.search(r"\d:\d\d", value) or plain(value) in RESULT_WORDS for value in values)


def is_flag(column: pa.Array) -> bool:
    words = _sample(column).unique().to_pylist()
    return 0 < len(words) < 9 and {*map(plain, words)} <= FLAGS


def score_columns(cells: Cells, wanted: Sequence[str], but: Collection[str] = ()) -> list[str]:
    """Those that the user named; or the one so headed, or with fractions, or with numbers."""
    if wanted:
        return [find_column(cells, name, required=True)[0] for name in wanted]
    columns = {h: column for h, column in cells.columns.items() if h not in but}
    found = (
        [header for header in columns if understand(header.split(".")[-1]).field == "score"]
        or [header for header, column in columns.items() if is_fractional(column)]
        or [header for header, column in columns.items() if is_numeric(column)]
    )
    if len(found) == 1:
        return found
    names = [shown(header) for header in found]
    choices = {described(cells, header): f"score={shown(header)}" for header in found}
    if not found:
        raise Unreadable("no column holds scores")
    choices["each of them, as another matcher"] = f"score={','.join(names)}"
    raise Unreadable(
        f"the columns {', '.join(described(cells, header) for header in found[:20])} could each "
        "be the score",
        advise(". Choose one with {map:score=COLUMN} or, if each is another matcher, add "),
        Advice(mapped("score", ",".join(names)), "."),
        Question("Which column holds the scores?", choices),
    )


def label_column(cells: Cells, but: Collection[str]) -> str | None:
    """The column of label words or of flags. One that only names attacks may say `bonafide`."""
    columns = {h: column for h, column in cells.columns.items() if h not in but}
    words = {header: label_words(column) for header, column in columns.items()}
    telling = [h for h, found in words.items() if len({LABELS[word] for word in found}) > 1]
    if len(telling := [h for h in telling if understand(h).field == "mated"] or telling) > 1:
        raise Unreadable(
            f"any of {', '.join(described(cells, h) for h in telling)} could be the truth",
            advise(". Name the one to judge these scores against, with {map:mated=COLUMN}."),
            Question(
                "Which column holds the truth?",
                {described(cells, h): f"mated={shown(h)}" for h in telling},
            ),
        )
    if any(words.values()):
        return max(
            telling or words,
            key=lambda h: (bool(words[h] - SPOOF - BONA_FIDE_LABEL), len(words[h])),
        )
    flags = [header for header, column in columns.items() if is_flag(column)]
    named = [h for h in flags if key(h) in LABEL_NAMES or understand(h).field == "mated"]
    flags = named or [
        header for header in flags if header.startswith("#") or len(cells.columns) == 1
    ]
    return flags[0] if len(flags) == 1 else None


def truth_columns(column: pa.Array, options: ReadOptions, notes: list[str]) -> dict[str, pa.Array]:
    """`mated`, and `attack` where spoofs stand beside both targets and non-targets."""
    rows, values = raw.levels(column)
    told: Mapping[str, str] = {
        plain(theirs): ours for theirs, ours in options.values.get("mated", {}).items()
    }
    written = [value or "" for value in values.to_pylist()]
    words = [plain(told.get(plain(word), word)) for word in written]
    spoofs = np.array([word in SPOOF for word in words], bool)
    meanings = {**WORDS["mated"], **LABELS}
    mated = [
        ("yes" if meanings[word] else "no") if word in meanings else as_written
        for word, as_written in zip(words, written, strict=True)
    ]
    if not spoofs.any():
        return {"mated": raw.coded(rows, mated)}
    if "no" not in np.array(mated)[~spoofs]:
        notes.append(DETECTOR)
        return {"mated": raw.coded(rows, mated)}
    notes.append("Spoofs are read as attacks, which count only towards IAPAR.")
    return {
        "mated": raw.coded(rows, pc.if_else(spoofs, "", pa.array(mated)).to_pylist()),
        "attack": raw.coded(spoofs[rows], ["", "spoof"]),
    }
