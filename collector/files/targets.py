"""The field that the user means by a name in an option. A slip must not quietly make a factor."""

from difflib import SequenceMatcher

from biotrial.schema.advice import Option
from biotrial.schema.errors import UsageError, quote
from biotrial.schema.headers import (
    DOORS,
    FIELDS,
    LOOSE,
    PEOPLE,
    STANDARD,
    SYNONYMS,
    column_named,
    field_named,
    is_staff_number,
    key,
    understand,
)
from biotrial.schema.vocabulary import STANDARD_FACTORS

_KNOWN = SYNONYMS | {key(name): name for name in STANDARD_FACTORS} | STANDARD
_LIKENESS = 0.82  # "devise" is a slip for `device`, but "store" is none for `score`


def person_named(name: str) -> str:
    """As `field_named`, but any name for a person's id gives the field that retention clears."""
    if (field := understand(name).field) in PEOPLE:
        return str(field)
    return "subject" if is_staff_number(name) else field_named(name)


def target_named(name: str, column: str) -> str:
    """A column that is mapped to its own header, letter for letter, is meant to be a factor."""
    name = person_named(name)
    # `genuine` goes with `impostor`, to name two lists of scores.
    if column_named(name) or name in (column, "genuine") or key(name) in LOOSE:
        return name
    if key(name) in DOORS:
        return "device"
    if (field := SYNONYMS.get(key(name))) in FIELDS:
        return str(field)
    if key(name) != key(column) and (meant := _nearly(key(name))):
        raise UsageError(
            Option("map"),
            f" names {quote(name)}, which biotrial does not know. Did you mean ",
            Option("map", (meant, column)),
            "? To keep the column only for grouping results, choose a name that is less like it.",
        )
    return name


def _nearly(typed: str) -> str | None:
    if not typed.isalpha():
        return None
    likeness = {
        word: 1 if sorted(word) == sorted(typed) else SequenceMatcher(None, word, typed).ratio()
        for word in _KNOWN
        if len(word) > 3 and word[0] == typed[0] and abs(len(word) - len(typed)) < 2
    }
    best = max(likeness, key=likeness.__getitem__, default="")
    return _KNOWN[best] if likeness.get(best, 0) >= _LIKENESS else None
