"""The document model. Its text is only ever text: no format reads any of it as markup."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from itertools import count
from typing import Any, Literal, TypeAlias, TypeVar

from biotrial.analysis.figure import Figure
from biotrial.analysis.plots.chart import Chart
from biotrial.analysis.plots.text import legible

Tone: TypeAlias = Literal["plain", "strong", "muted", "good", "bad", "unsure"]
COLOURS = {
    "plain": "#1c2733",
    "strong": "#1c2733",
    "muted": "#566270",
    "good": "#0b6b45",
    "bad": "#b3261e",
    "unsure": "#8a5a00",
}
ACCENT, TINT, WARNING_TINT = "#12456b", "#f0f4f8", "#fff3d6"
COLOURS |= {"accent": ACCENT, "tint": TINT, "warning": WARNING_TINT}
LINE, WIDEST = 96, 52  # characters across a page, and across one column
INDENT = "\u00a0" * 4  # before the name of a row that is a part of the row above
Part = TypeVar("Part")


class Aside(str):
    """A detail or a note that explains things on a page, and that a screen has no room for."""


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # in small type below
    value: float | None = None  # the number that `text` rounds, for a spreadsheet
    tone: Tone = "plain"

    @property
    def bold(self) -> bool:
        return self.tone not in ("plain", "muted")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # in bold before it
    tone: Tone = "plain"  # on a screen


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    tone: Tone = "plain"  # on a screen


@dataclass(frozen=True)
class Facts:
    """Names with their values."""

    rows: Sequence[tuple[str, Cell]]


@dataclass(frozen=True)
class Tile:
    label: str
    cell: Cell


@dataclass(frozen=True)
class Tiles:
    """Headline figures, in large type."""

    tiles: Sequence[Tile]

    @property
    def across(self) -> int:
        return 4 if len(self.tiles) in (4, 7, 8) else 3


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left: int = 1  # so many columns hold words, and the rest numbers
    notes: Sequence[str] = ()
    stacked: bool = False  # a screen puts details below their cells, and not beside them

    @property
    def widths(self) -> list[float]:
        """Of the columns, in characters. Headings and long text may wrap, but numbers may not."""
        widths = []
        for place, heading in enumerate(self.headings):
            cells = [row[place] for row in self.rows]
            lines = [len(word) * 1.1 for word in heading.split()] + [min(len(heading), 12)]
            lines += [len(cell.text) * (1.15 if cell.bold else 1) for cell in cells]
            lines += [len(line) * 0.85 for cell in cells for line in cell.detail.splitlines()]
            widths.append(min(max(lines), WIDEST) + 3)
        # Where they do not all fit, the columns of words give way.
        words, numbers = sum(widths[: self.left]), sum(widths[self.left :])
        squeeze = min(1, max(LINE - numbers, 12 * self.left) / words) if numbers else 1
        return [width * squeeze for width in widths[: self.left]] + widths[self.left :]


Block: TypeAlias = Heading | Paragraph | Bullets | Facts | Tiles | Table | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True)
class Document:
    title: str
    subtitle: str = ""
    banner: str = ""  # a warning above everything else, or ""
    footer: str = ""
    sections: Sequence[Section]  # the first has the first page to itself
    figures: Mapping[str, Figure] = field(default_factory=dict)  # unrounded, by JSON path


def screen(title: str, *parts: Iterable[Block]) -> Document:
    """For a terminal. The first part goes on from the title, and the others stand apart."""
    return Document(title=title, sections=[Section("", [*blocks]) for blocks in parts])


def numbered(parts: Mapping[str, Iterable[Block]]) -> list[Section]:
    """The parts that hold anything, with sections, tables and figures numbered."""
    counters = {Table: ("Table", count(1)), Chart: ("Figure", count(1))}

    def number(block: Block) -> Block:
        if not isinstance(block, Table | Chart):
            return block
        noun, counter = counters[type(block)]
        return replace(block, title=f"{noun} {next(counter)}. {block.title}")

    filled = [(title, held) for title, blocks in parts.items() if (held := [*map(number, blocks)])]
    return [
        Section(f"{place}. {title}" if place else title, blocks)
        for place, (title, blocks) in enumerate(filled)
    ]


def printable(part: Part) -> Part:
    """Any part of a document, without the characters that a page cannot hold."""
    made: Any = part
    if isinstance(part, str):
        made = legible(part)
    elif isinstance(part, list | tuple):
        made = type(part)(map(printable, part))
    elif isinstance(part, dict):
        made = {printable(key): printable(value) for key, value in part.items()}
    elif is_dataclass(part) and not isinstance(part, type):
        made = replace(part, **{f.name: printable(getattr(part, f.name)) for f in fields(part)})
    result: Part = made
    return result
