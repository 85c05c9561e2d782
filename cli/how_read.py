"""The account of how a file was read."""

from typing import TYPE_CHECKING

from biotrial.cli.terminal import warn
from biotrial.schema.advice import Message

if TYPE_CHECKING:
    from biotrial.api import Source

COLUMNS_SHOWN = 30


def tell_how_read(source: "Source", after: "Source | None" = None) -> None:
    """Quiet when every column had its standard name, and there is nothing to note.

    It is quiet too about a file that was read just like the one that it comes `after`.
    """
    if after and (after.headers, after.notes) == (source.headers, source.notes):
        return
    from biotrial.api.reading import column_named

    read = [(header, column_named(name), name) for name, header in source.headers.items()]
    renamed = [f"{header} → {own or name}" for header, own, name in read if header != (own or name)]
    factors = [name for header, own, name in read if header == name and not own]
    lines = [f"columns: {_listed(renamed)}"] if renamed else []
    if factors:
        lines.append(f"also kept: {_listed(factors)}")
    lines += source.notes
    if lines:
        warn(f"{source.name}, read as {source.format}:")
    for line in lines:
        warn(Message("  ", line))


def _listed(names: list[str]) -> str:
    more = f", and {len(names) - COLUMNS_SHOWN} more" if len(names) > COLUMNS_SHOWN else ""
    return ", ".join(name[:100] for name in names[:COLUMNS_SHOWN]) + more
