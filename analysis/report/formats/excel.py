"""Excel: a sheet for each section, one for the data of each chart, and one of all figures.

Text goes in through `write_string` alone, so nothing that a user typed becomes a formula or link.
"""

import io
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import astuple, fields
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import xlsxwriter
from PIL import Image

from biotrial.analysis.figure import Figure
from biotrial.analysis.plots.chart import Chart, Datum
from biotrial.analysis.report.document import (
    ACCENT,
    APPROVAL_HEADINGS,
    COLOURS,
    TINT,
    WARNING_TINT,
    Block,
    Bullets,
    Cell,
    Cover,
    Document,
    Facts,
    Heading,
    Items,
    Paragraph,
    Phrase,
    Picture,
    Prose,
    Quotation,
    Table,
    Tiles,
    Verbatim,
)

FIRST_WIDTH, WIDTH, PROSE_COLUMNS = 54, 17, 6  # in characters; prose runs across several columns
LINE_HEIGHT, TALLEST = 14.5, 409  # points
LONGEST_PROSE = 2500  # characters that the tallest row can show
RULED = {"bottom": 1, "bottom_color": "#dfe4e9"}
HEADING = {"bold": True, "bg_color": TINT, **RULED}
TITLE: dict[str, Any] = {"bold": True, "font_color": ACCENT}
NOTE: dict[str, Any] = {"font_color": COLOURS["muted"]}
_NUMBER = re.compile(r"-?[\d,]+(?:\.(\d+))?(%| s)?")


def render(document: Document) -> bytes:
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        book.set_properties({"author": "biotrial", "created": datetime(1980, 1, 1, tzinfo=UTC)})
        if document.cover:
            _Sheet(book, "Cover", document).cover(document, document.cover)
        for place, section in enumerate(document.sections):
            sheet = _Sheet(book, section.title, document)
            if place == 0:
                sheet.prose(document.title, **TITLE, font_size=18)
                sheet.prose(document.subtitle, **NOTE)
            else:
                sheet.prose(section.title, **TITLE, font_size=14)
            for block in section.blocks:
                sheet.add(block)
        blocks = (block for section in document.sections for block in section.blocks)
        for chart in (block for block in blocks if isinstance(block, Chart)):
            sheet = _Sheet(book, _number_of(chart), document)
            sheet.data(chart.title, chart.caption, chart.columns, chart.rows)
        _Sheet(book, "All figures", document).data(
            "All figures, unrounded",
            "Named as in the JSON of an analysis. Rates are fractions.",
            ["figure", *(field.name for field in fields(Figure))],
            [(path, *astuple(figure)) for path, figure in document.figures.items()],
        )
    return saved.getvalue()


def _number_of(chart: Chart) -> str:
    return chart.title.partition(".")[0]


class _Sheet:
    """A worksheet, filled from the top down."""

    def __init__(self, book: Any, name: str, document: Document) -> None:
        name = re.sub(r"[\[\]:*?/\\]", " ", name)[:31].rstrip("' ")  # as Excel demands
        self.book, self.sheet, self.row = book, book.add_worksheet(name), 0
        self.formats: dict[str, Any] = {}
        self.sheet.hide_gridlines(2)
        self.sheet.set_column(0, 0, FIRST_WIDTH)
        self.sheet.set_column(1, 30, WIDTH)
        self.sheet.set_paper(9)  # A4
        self.sheet.set_landscape()
        self.sheet.fit_to_pages(1, 0)
        self.sheet.set_footer(f"&L&8 {document.footer[:150].replace('&', '&&')}&R&8 &P / &N")
        if document.banner:
            self.prose(document.banner, bold=True, bg_color=WARNING_TINT)

    def cover(self, document: Document, cover: Cover) -> None:
        if cover.logo:
            self.picture(cover.logo)
        self.prose(document.title, **TITLE, font_size=18)
        self.prose(document.subtitle, **NOTE)
        self.add(Facts([(name, Cell(value)) for name, value in cover.facts]))
        if cover.approvals:
            self.sheet.set_column(1, 2, 2 * WIDTH)
            rows = [[*map(Cell, (*pair, "\n", ""))] for pair in cover.approvals]
            self.add(Table("Approval", APPROVAL_HEADINGS, rows, left=len(APPROVAL_HEADINGS)))

    def add(self, block: Block, depth: int = 0, mark: str = "") -> None:
        """`mark` is the bullet or number of the item that this block opens."""
        self.row += not depth
        if mark and not isinstance(block, Prose):
            self.add(Prose([]), depth, mark)
        match block:
            case Prose():
                text = mark + _written_out(block.phrases)
                for line in text.split("\n"):
                    for piece in textwrap.wrap(line, LONGEST_PROSE, break_on_hyphens=False):
                        self.prose(piece, align="left", indent=depth)
            case Items():
                for place, item in enumerate(block.items):
                    mark = "• " if block.start is None else f"{block.start + place}. "
                    for at, each in enumerate(item or [Prose([])]):
                        self.add(each, depth + 1, "" if at else mark)
            case Quotation():
                for each in block.blocks:
                    self.add(each, depth + 2)
            case Verbatim():
                for line in block.text.split("\n"):
                    self.prose(line, font_name="Courier New", font_size=10)
            case Picture():
                self.prose(block.title, bold=True)
                self.picture(block)
            case Heading():
                self.prose(block.text, **TITLE)
                self.row -= not depth
            case Paragraph():
                self.prose(f"{block.lead} {block.text}".strip())
            case Bullets():
                for text in block.items:
                    self.prose(f"• {text}")
            case Facts():
                for name, cell in block.rows:
                    self.write(0, name, bold=True, **RULED)
                    text = f"{cell.text}\n{cell.detail}".strip()
                    self.prose(text, 1, font_color=COLOURS[cell.tone], **RULED)
            case Tiles():
                for tile in block.tiles:
                    self.write(0, tile.label, **HEADING)
                    self.cell(1, tile.cell, bold=True, align="right", bg_color=TINT)
                    self.prose(
                        tile.cell.detail.replace("\n", "; "),
                        2,
                        **NOTE,
                        **RULED,
                        align="left",
                        indent=1,
                    )
            case Table():
                self.table(block)
            case Chart():
                self.prose(f"{block.title}: see the sheet “{_number_of(block)}”.", **NOTE)

    def picture(self, picture: Picture) -> None:
        content = io.BytesIO(picture.content)
        scale = picture.width / 25.4 * 96 / Image.open(content).width  # it states no resolution
        place = {"x_scale": scale, "y_scale": scale, "description": picture.title}
        self.sheet.insert_image(self.row, 0, picture.format, {"image_data": content, **place})
        self.end_row(picture.height / 25.4 * 72 / LINE_HEIGHT)

    def table(self, table: Table) -> None:
        """A number's detail gets a column of its own, so that the number stays a number."""
        self.prose(table.title, bold=True)
        detailed = [any(cell.detail for cell in column) for column in zip(*table.rows, strict=True)]
        detailed[: table.left] = [False] * table.left
        for row in (None, *table.rows):
            column, lines = 0, 1
            for place, cell in enumerate(row or map(Cell, table.headings)):
                style = {"align": table.sides[place]}
                if cell.phrases:
                    cell = Cell(_written_out(cell.phrases))
                if place < table.left and cell.detail:
                    cell = Cell(f"{cell.text}\n{cell.detail}", tone=cell.tone)
                beside = (
                    [Cell(cell.detail.replace(" · ", "\n"), tone="muted")]
                    if detailed[place]
                    else []
                )
                for part in (cell, *beside):
                    self.cell(column, part, **style, **({} if row else HEADING))
                    lines = max(lines, _lines(part.text, WIDTH if column else FIRST_WIDTH))
                    column += 1
            self.end_row(lines)
        for note in table.notes:
            self.prose(note, **NOTE)

    def data(
        self, title: str, caption: str, columns: Sequence[str], rows: Sequence[Sequence[Datum]]
    ) -> None:
        self.prose(title, **TITLE, font_size=14)
        self.prose(caption, **NOTE)
        self.row += 1
        for column, name in enumerate(columns):
            words = any(isinstance(row[column], str) for row in rows)
            self.write(column, name, **HEADING, align="left" if words else "right")
        self.sheet.freeze_panes(self.row + 1, 0)
        for row in rows:
            self.row += 1
            for column, datum in enumerate(row):
                if datum is not None:
                    digits = "0.0#######" if isinstance(datum, float) and datum % 1 else "0"
                    self.write(column, datum, text_wrap=False, num_format=digits)

    def cell(self, column: int, cell: Cell, **style: Any) -> None:
        """A number is stored unrounded, and shown with the digits that the other formats show."""
        style = {"bold": cell.bold, "font_color": COLOURS[cell.tone], **RULED, **style}
        shown = _NUMBER.fullmatch(cell.text)
        if cell.value is None or not shown:
            self.write(column, cell.text, **style)
        else:
            places = "." + "0" * len(shown[1]) if shown[1] else ""
            unit = {"%": "%", " s": '" s"'}.get(shown[2], "")
            self.write(column, cell.value, num_format=f"#,##0{places}{unit}", **style)

    def prose(self, text: str, first: int = 0, **style: Any) -> None:
        self.sheet.merge_range(self.row, first, self.row, PROSE_COLUMNS - 1, "", self.format(style))
        self.write(first, text, **style)
        width = WIDTH * (PROSE_COLUMNS - max(first, 1)) + (0 if first else FIRST_WIDTH)
        scale = style.get("font_size", 11) / 11
        self.end_row(_lines(text, width / scale) * scale)

    def end_row(self, lines: float) -> None:
        self.sheet.set_row(self.row, min(lines * LINE_HEIGHT + 2, TALLEST))
        self.row += 1

    def write(self, column: int, datum: str | float, **style: Any) -> None:
        put = self.sheet.write_string if isinstance(datum, str) else self.sheet.write_number
        put(self.row, column, datum, self.format(style))

    def format(self, style: dict[str, Any]) -> Any:
        if (key := repr(style)) not in self.formats:
            self.formats[key] = self.book.add_format({"text_wrap": True, "valign": "top", **style})
        return self.formats[key]


def _written_out(phrases: Sequence[Phrase]) -> str:
    """A link's address follows its words."""
    text = ""
    for address, linked in groupby(phrases, lambda phrase: phrase.link):
        words = "".join(phrase.text for phrase in linked)
        text += words if address.removeprefix("mailto:") in ("", words) else f"{words} ({address})"
    return text


def _lines(text: str, width: float) -> int:
    return sum(max(1, math.ceil(len(line) / width)) for line in text.split("\n"))
