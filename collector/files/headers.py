"""Finding a file's header row, and the columns that are named by a number."""

import re
from collections.abc import Collection, Iterable, Sequence

from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.words import ANY_WORD
from biotrial.schema.headers import LOOSE, SECONDS_IN, key, understand
from biotrial.schema.words import plain

TELLING = {"acquisition", "fta", "score", "decision", "result", "outcome", "candidates"}


def position(name: str) -> int | None:
    """The number of a column that is named by it: `3` or `#3`."""
    return int(name.lstrip("#")) if re.fullmatch(r"#?[1-9]\d{0,3}", name) else None


_ATTEMPT = r"(?:attempt|try|att)"
_NUMBERED = re.compile(
    rf"{_ATTEMPT}(?P<a>\d+)(?P<after>\D*)|(?P<b>\d+)(?:st|nd|rd|th){_ATTEMPT}(?P<then>\D*)"
    rf"|(?P<before>\D+?){_ATTEMPT}?(?P<c>\d+)(?P<unit>\D*)"
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_PER_ATTEMPT = {"", "result", "score", "decision", "acquisition", "fta", "quality", "reason"}
_PER_ATTEMPT |= {"started", "ended", "time", "duration", "candidates"}


def numbered(header: str) -> tuple[int, str] | None:
    """The attempt of a wide sheet's column, and what of it: "Score 2" is (2, "score")."""
    name = key(header)[:200]
    for number, word in enumerate(_ORDINALS, 1):
        name = re.sub(f"^{word}(?={_ATTEMPT})", f"{number}th", name)
    if not (found := _NUMBERED.fullmatch(name)):
        return None
    what = found["after"] or found["then"] or f"{found['before'] or ''} {found['unit'] or ''}"
    what = re.sub(rf"(?<=\w\w\w\w)({'|'.join(SECONDS_IN)})$", r" \1", what.strip())
    if (understand(what).field or what) not in _PER_ATTEMPT:
        return None
    return int(found["a"] or found["b"] or found["c"]), what


def header_strength(row: Sequence[str], options: ReadOptions) -> int:
    """How many of a row's cells name a column. The header is the strongest of the first rows."""
    mapped = {key(name) for name in options.map.values() if not position(name)}
    names = {key(cell): cell for cell in row if cell and len(cell) < 200}
    return sum(
        name in mapped
        or (
            not re.search(r"\d[-/:.]\d\d[-/:.]|\d{4}", cell)  # a time or a number
            and plain(cell) not in ANY_WORD
            and bool(understand(cell).field or name in LOOSE or numbered(cell))
        )
        for name, cell in names.items()
    )


def tells_results(headers: Sequence[str], options: ReadOptions) -> bool:
    """Whether a header row looks like a log's: it has a column for how attempts went."""
    mapped = {key(c) for name, c in options.map.items() if name in TELLING}
    return any(
        understand(header).field in TELLING
        or key(header) in mapped
        or names_a_result(header)
        or numbered(header)
        for header in headers
    )


def find_header(rows: Iterable[Sequence[str]], options: ReadOptions) -> tuple[int, int]:
    """The strength and the index of the header. Where nothing is known, it is the first row."""
    found = (0, -1)
    for index, row in enumerate(rows):
        if not any(row):
            continue
        strength = header_strength(row, options)
        if strength > found[0] or found[1] < 0:
            found = (strength, index)
        if strength >= max(4, len(row) / 2):
            break
    return found[0], max(found[1], 0)


def names_a_result(header: str) -> bool:
    field = understand(header).field
    return field in ("result", "decision") or "result" in LOOSE.get(key(header), ())


def is_export(headers: Collection[str]) -> bool:
    """Every export has this column, even if empty. Nothing about such a table is guessed."""
    return "collection_policy" in headers
