"""The coded columns: what kind of attempt it was, and how it went."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from biotrial.collector.files.cells import by_level
from biotrial.collector.files.unknown_words import ADVICE
from biotrial.schema.records import Ints, Mask
from biotrial.schema.vocabulary import TERMS, UNKNOWN, Acquisition, Decision, Kind, Outcome
from biotrial.schema.words import (
    ATTEMPT_WORDS,
    ENDED,
    FLAGS,
    MISSING,
    OPPOSITE,
    UNACQUIRED,
    WORDS,
    plain,
)

WRONG = -2

Fault = Callable[[str, str, Mask], None]


def read_words(
    given: Mapping[str, pa.Array], unacquired: Mask | None, fault: Fault
) -> dict[str, pa.Array]:
    """The log's coded columns. `unacquired` marks failed acquisitions noted in another column."""

    def read(name: str, words: Mapping[str, int]) -> Ints:
        def code(word: str) -> int:
            return UNKNOWN if word.casefold() in MISSING else words.get(plain(word), WRONG)

        codes: Ints = by_level(given[name], code, np.int8)
        if (wrong := codes == WRONG).any():
            fault(name, ADVICE[name], wrong)
        return np.maximum(codes, UNKNOWN)

    log = {n: read(n, WORDS[n]) for n in TERMS if n in given and n != "decision"}
    for flag, field in FLAGS.items():
        if flag in given and field not in log:
            log[field] = read(flag, WORDS[field] | OPPOSITE)

    def add(field: str, rows: Mask, codes: Ints | int, name: str) -> None:
        if rows.any():
            held = log.get(field, np.full(len(rows), UNKNOWN, np.int8))
            clash = rows & (held != UNKNOWN) & (held != codes)
            fault(name, f"contradicts the row's {field}", clash)
            log[field] = np.where(rows & ~clash, codes, held).astype(np.int8)

    if unacquired is not None:
        add("acquisition", unacquired, Acquisition.FAILED, "score")
    for name in ("decision", "result"):
        if name not in given:
            continue
        said = read(name, ATTEMPT_WORDS)
        add("acquisition", said == UNACQUIRED, Acquisition.FAILED, name)
        add("outcome", said >= ENDED, said - ENDED, name)
        decided = (said == Decision.MATCH) | (said == Decision.NON_MATCH)
        if name == "result":
            # An enrolment compares nothing: there, to pass is to give a sample and be enrolled.
            enrols = decided & (log.get("kind", UNKNOWN) == Kind.ENROL)
            unstated = log.get("acquisition", UNKNOWN) == UNKNOWN
            passed = said == Decision.MATCH
            add("outcome", enrols & passed & ("outcome" not in given), Outcome.ACCEPT, name)
            add("acquisition", enrols & unstated, said, name)
            decided &= ~enrols
        # "Fail" beside a failed acquisition is that failure, not a comparison.
        failed = log.get("acquisition", UNKNOWN) == Acquisition.FAILED
        add("decision", decided & ~(failed & (said == Decision.NON_MATCH)), said, name)
    return {name: pa.array(codes, pa.int8(), mask=codes == UNKNOWN) for name, codes in log.items()}
