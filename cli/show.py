"""The terminal as a format of the document."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.segment import SegmentLines
from rich.text import Text

from biotrial import api
from biotrial.api.documents import (
    INDENT,
    Aside,
    Block,
    Bullets,
    Cell,
    Document,
    Heading,
    Paragraph,
    Table,
)
from biotrial.cli import terminal

STYLES = {
    "plain": "",
    "strong": "bold",
    "muted": "dim",
    "good": "green",
    "bad": "red",
    "unsure": "yellow",
}
GAP = "  "
Column = list[tuple[str, str]]  # texts of one width with their styles, from the heading down


def show(document: Document) -> None:
    out = terminal.console()
    out.print(render(document, out.width))


def show_analysis(analysis: "api.Analysis", *, detail: bool = False) -> None:
    from biotrial.api.analyzing import analysis_screen

    show(analysis_screen(analysis, detail=detail))


def render(document: Document, width: int) -> Group:
    lines: list[RenderableType] = [_line(document.title, "strong")]
    for place, section in enumerate(document.sections):
        apart = place > 0
        for block in section.blocks:
            for part in _block(block, width):
                lines += [Text(), part] if apart else [part]
                apart = False
            apart = isinstance(block, Table) and isinstance(section.blocks[-1], Table)
    return Group(*lines)


def cropped(document: Document, troubles: Sequence[str], status: str, out: Console) -> Group:
    """As much as fits a live screen, over a line that says how to see the rest."""
    view = Group(*(_line(text, "unsure") for text in troubles), render(document, out.width))
    lines, room = out.render_lines(view), out.height - 1
    more = f" {len(lines) - room} more lines: use --once, or a taller window." * (len(lines) > room)
    return Group(
        SegmentLines(lines[:room], new_lines=True), Text(status + more, "dim", no_wrap=True, end="")
    )


def _line(text: str, tone: str = "plain") -> Text:
    return Text(_safe(text), STYLES[tone])


def _safe(text: str) -> str:
    return terminal.harmless(text).replace("\n", " ").replace(INDENT, GAP)


def _block(block: Block, width: int) -> Iterator[RenderableType]:
    match block:
        case Heading():
            yield _line(block.text, "strong")
        case Paragraph():
            yield _line(block.text, block.tone)
        case Bullets():
            for item in block.items:
                yield Padding(_line(item, block.tone), (0, 0, 0, 2), expand=False)
        case Table():
            yield from [_line(block.title, "strong")] * bool(block.title)
            yield from [_stacked(block)] if block.stacked else _spread(block, width)
            yield from (_line(note) for note in block.notes if not isinstance(note, Aside))


def _stacked(table: Table) -> RenderableType:
    made = terminal.table(*table.headings, left=table.left)
    for row in table.rows:
        made.add_row(*(f"{_safe(cell.text)}\n{cell.detail}".strip() for cell in row))
    return made


def _spread(table: Table, width: int) -> Iterator[Text]:
    """In as many parts as the width needs. Rich's own tables are slow with thousands of rows."""
    groups = [
        _columns(heading, [row[place] for row in table.rows], left=place < table.left)
        for place, heading in enumerate(table.headings)
    ]
    kept = max(table.left, 1)
    labels, shown = [column for group in groups[:kept] for column in group], list[Column]()
    for group in groups[kept:]:
        if shown and sum(cell_len(c[0][0] + GAP) for c in labels + shown + group) > width + len(
            GAP
        ):
            yield from (_joined(labels + shown), Text())
            shown = []
        shown += group
    yield _joined(labels + shown)


def _columns(heading: str, cells: Sequence[Cell], *, left: bool) -> list[Column]:
    """That of the cells' text, and one for each part of their details."""
    details = [
        [] if isinstance(c.detail, Aside) or not c.detail else re.split("\n| · ", c.detail)
        for c in cells
    ]
    most = max(map(len, details), default=0)
    texts = [c.text if left else c.text.replace("% to ", "–") for c in cells]
    rest = zip(*([""] * (most - len(parts)) + parts for parts in details), strict=True)
    columns = []
    for place, column in enumerate([[heading, *texts], *(["", *parts] for parts in rest)]):
        safe = [*map(_safe, column)]
        lengths = [*map(cell_len, safe)]
        gaps = (" " * (widest - length) for widest in [max(lengths)] for length in lengths)
        padded = (text + gap if left else gap + text for text, gap in zip(safe, gaps, strict=True))
        styles = ("" if place else STYLES[cell.tone] for cell in cells)
        columns.append(list(zip(padded, ("bold", *styles), strict=True)))
    return columns


def _joined(columns: list[Column]) -> Text:
    rows = []
    for first, *others in zip(*columns, strict=True):
        rows.append(Text.assemble(first, *((GAP + text, style) for text, style in others)))
        rows[-1].rstrip()
    return Text("\n").join(rows)
