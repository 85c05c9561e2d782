"""How users and messages name a column: by its header, or by its number from 1."""

from collections.abc import Sequence

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.headers import position
from biotrial.schema.advice import Option
from biotrial.schema.errors import quote
from biotrial.schema.headers import key

LISTED = 20


def find_column(cells: Cells, wanted: str, *, required: bool = False) -> list[str]:
    headers, place = list(cells.columns), position(wanted)
    found = (
        [header for header in headers if header == wanted]
        or [header for header in headers if key(header) == key(wanted)]
        or (headers[place - 1 : place] if place else [])
    )
    if required and not found:
        raise Unreadable(
            Option("map"),
            f" names the column {quote(wanted)}, but the columns are {listed(cells)}.",
        )
    return found


def is_nameless(header: str) -> bool:
    return header.startswith("#") and header[1:].isdecimal()


def has_header(cells: Cells) -> bool:
    return not all(map(is_nameless, cells.columns))


def shown(header: str) -> str:
    """As a user types it in an option, where a shell would take `#` for a comment."""
    return header[1:] if is_nameless(header) else header


def described(cells: Cells, header: str) -> str:
    if not is_nameless(header):
        return quote(header)
    values = raw.trimmed(cells.columns[header][:100]).drop_null()
    return f"{shown(header)} ({quote(values[0]) if len(values) else 'empty'})"


def quoted(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names[:LISTED]))


def listed(cells: Cells) -> str:
    names = [described(cells, header) for header in list(cells.columns)[:LISTED]]
    return ", ".join(names) + (", …" if len(cells.columns) > LISTED else "")
