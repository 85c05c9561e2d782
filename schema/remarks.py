"""What a reader found wanting in a file, kept as a code and a number so that it names nobody."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from biotrial.schema.advice import Message, Part

SEARCH, MISSING, JOINED = "search", "missing-pages", "retries-joined"
SENTENCES = {
    MISSING: "Events that a device reported, but that are missing from the files read: {:,.0f}.",
    "more-pages": "A device had more events than the files read hold, and did not say how many.",
    "unknown-codes": "Events of unknown meaning, set aside: {:,.0f}.",
    "unknown-methods": "Passes by an unknown method, counted as biometric: {:,.0f}.",
    "clock-reset": "Events logged while a device's clock was wrong: {:,.0f}.",
    "clock-doubt": "Events dated months before those ahead of them, and taken as dated: {:,.0f}.",
    JOINED: (
        "A failure was joined to the next event within {:g} s on its reader. That may be another "
        "person's, so the transactions are an estimate."
    ),
    "no-attempts": "Door events and others that are not attempts, left out: {:,.0f}.",
    "repeated-lines": "Lines that repeat an earlier one, left out: {:,.0f}.",
}
ROUTINE = ("no-attempts", "repeated-lines")  # they put no figure in doubt


class Remark(NamedTuple):
    code: str
    number: float
    # Of a search that a device answered in pages, whose `number` is the total that it reported.
    search: str | None = None  # a hash
    events: bytes | None = None  # eight bytes for each that this file holds


class Noted(Message):
    """A note to the user that stays with the import, as a `Remark`."""

    remark: Remark

    def __new__(cls, code: str, number: float, *parts: Part) -> Self:
        note = super().__new__(cls, *parts)
        note.remark = Remark(code, float(number))
        return note


@dataclass(frozen=True)
class ReadingNote:
    code: str
    number: float
    message: str


def reading_notes(remarks: Iterable[Remark]) -> list[ReadingNote]:
    """What holds of all these files together, the gravest first."""
    numbers, pages = defaultdict[str, list[float]](list), []
    for remark in remarks:
        if remark.code == SEARCH:
            pages.append(remark)
        else:
            numbers[remark.code].append(remark.number)
    if missing := sum(_gaps(pages)):
        numbers[MISSING].append(missing)
    return [
        ReadingNote(code, number, sentence.format(number))
        for code, sentence in SENTENCES.items()
        if code in numbers
        for number in (sorted({*numbers[code]}) if code == JOINED else [sum(numbers[code])])
    ]


def _gaps(pages: Sequence[Remark]) -> Iterator[float]:
    """The events that each search lacks, unless a whole search has covered it again."""
    searches = defaultdict[str | None, list[Remark]](list)
    for page in pages:
        searches[page.search].append(page)
    found = [
        (
            max(page.number for page in own),
            np.unique(np.frombuffer(b"".join(page.events or b"" for page in own), "<u8")),
        )
        for own in searches.values()
    ]
    for total, held in found:
        others = (events for size, events in found if len(events) >= max(size, total))
        if len(held) < total and not any(np.isin(held, events).all() for events in others):
            yield total - len(held)
