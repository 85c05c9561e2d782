"""The terminal as a format of the document."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.segment import SegmentLines
from rich.text import Text

from biotrial import api
from biotrial.api.documents import blocks
from biotrial.cli import terminal

STYLES = {"strong": "bold", "muted": "dim", "good": "green", "bad": "red", "unsure": "yellow"}
GAP = "  "
Column = list[tuple[str, str]]  # texts of one width with their styles, from the heading down


def show(document: blocks.Document) -> None:
    out = terminal.console()
    out.print(render(document, out.width))


def show_analysis(analysis: "api.Analysis", *, detail: bool = False) -> None:
    from biotrial.api.screens import analysis_screen

    show(analysis_screen(analysis, detail=detail))


def render(document: blocks.Document, width: int) -> Group:
    lines: list[RenderableType] = [_line(document.title, "strong")]
    for place, section in enumerate(document.sections):
        apart = place > 0
        for block in section.blocks:
            for part in _block(block, width):
                lines += [Text(), part] if apart else [part]
                apart = False
            apart = isinstance(block, blocks.Table) and isinstance(section.blocks[-1], blocks.Table)
    return Group(*lines)


def cropped(document: blocks.Document, troubles: Sequence[str], status: str, out: Console) -> Group:
    """As much as fits a live screen, over a line that says how to see the rest."""
    view = Group(*(_line(text, "unsure") for text in troubles), render(document, out.width))
    lines, room = out.render_lines(view), out.height - 1
    more = f" {len(lines) - room} more lines: use --once, or a taller window." * (len(lines) > room)
    last = Text(status + more, "dim", no_wrap=True, end="")
    return Group(SegmentLines(lines[:room], new_lines=True), last)


def _line(text: str, tone: str = "plain") -> Text:
    return Text(_safe(text), STYLES.get(tone, ""))


def _safe(text: str) -> str:
    return terminal.harmless(text).replace("\n", " ").replace(blocks.INDENT, GAP)


def _block(block: blocks.Block, width: int) -> Iterator[RenderableType]:
    match block:
        case blocks.Heading():
            yield _line(block.text, "strong")
        case blocks.Paragraph():
            yield _line(block.text, block.tone)
        case blocks.Bullets():
            for item in block.items:
                yield Padding(_line(item, block.tone), (0, 0, 0, 2), expand=False)
        case blocks.Table():
            yield from [_line(block.title, "strong")] * bool(block.title)
            yield from [_stacked(block)] if block.stacked else _spread(block, width)
            yield from (_line(note) for note in block.notes if not isinstance(note, blocks.Aside))


def _stacked(table: blocks.Table) -> RenderableType:
    made = terminal.table(*table.headings, left=table.left)
    for row in table.rows:
        made.add_row(*(f"{_safe(cell.text)}\n{cell.detail}".strip() for cell in row))
    return made


def _spread(table: blocks.Table, width: int) -> Iterator[Text]:
    """In as many parts as the width needs. Rich's own tables are slow with thousands of rows."""
    groups = [
        _columns(heading, [row[place] for row in table.rows], left=place < table.left)
        for place, heading in enumerate(table.headings)
    ]
    kept = max(table.left, 1)
    labels, shown = [column for group in groups[:kept] for column in group], list[Column]()
    for group in groups[kept:]:
        needed = cell_len(GAP.join(column[0][0] for column in labels + shown + group))
        if shown and needed > width:
            yield from (_joined(labels + shown), Text())
            shown = []
        shown += group
    yield _joined(labels + shown)


def _columns(heading: str, cells: Sequence[blocks.Cell], *, left: bool) -> list[Column]:
    """That of the cells' text, and one for each part of their details."""
    beside = ("" if isinstance(cell.detail, blocks.Aside) else cell.detail for cell in cells)
    details = [re.split("\n| · ", detail) if detail else [] for detail in beside]
    most = max(map(len, details), default=0)
    texts = [c.text if left else c.text.replace("% to ", "–") for c in cells]
    rest = zip(*([""] * (most - len(parts)) + parts for parts in details), strict=True)
    columns = []
    for place, column in enumerate([[heading, *texts], *(["", *parts] for parts in rest)]):
        safe = [*map(_safe, column)]
        lengths = [*map(cell_len, safe)]
        widest = max(lengths)
        gaps = (" " * (widest - length) for length in lengths)
        padded = (text + gap if left else gap + text for text, gap in zip(safe, gaps, strict=True))
        styles = ("" if place else STYLES.get(cell.tone, "") for cell in cells)
        columns.append(list(zip(padded, ("bold", *styles), strict=True)))
    return columns


def _joined(columns: list[Column]) -> Text:
    text = Text()
    for row in zip(*columns, strict=True):
        # One span for each run of a style, since Rich takes time over every span.
        runs = [(GAP.join(cell for cell, _ in run), s) for s, run in groupby(row, itemgetter(1))]
        for place, (cells, style) in enumerate(runs, 1):
            text.append(cells + GAP if place < len(runs) else cells.rstrip() + "\n", style)
    text.rstrip()
    return text
