"""Word, in named styles, so that whoever edits it can restyle it at a stroke."""

import io
import zipfile
from datetime import UTC, datetime
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Emu, Mm, Pt, RGBColor

from biotrial.analysis.plots.chart import Chart
from biotrial.analysis.report.document import (
    ACCENT,
    COLOURS,
    TINT,
    WARNING_TINT,
    Block,
    Bullets,
    Cell,
    Document,
    Facts,
    Heading,
    Paragraph,
    Table,
    Tiles,
)

TEXT_WIDTH = Mm(168)
INK, MUTED = COLOURS["plain"], COLOURS["muted"]
# Name -> points, colour, bold, points before and after.
STYLES = {
    "Normal": (10, INK, False, 0, 6),
    "Title": (22, ACCENT, True, 6, 4),
    "Subtitle": (12, MUTED, False, 0, 6),
    "Heading 1": (14, ACCENT, True, 18, 6),
    "Heading 2": (11.5, ACCENT, True, 12, 4),
    "Caption": (9.5, INK, True, 12, 4),
    "Footer": (8, MUTED, False, 0, 0),
    "Banner": (10.5, INK, True, 0, 10),
    "Note": (8.5, MUTED, False, 3, 5),
    "Table Text": (8.5, INK, False, 2.5, 2.5),
    "Table Detail": (7.5, MUTED, False, 0, 2),
    "Headline": (18, ACCENT, True, 0, 0),
}
_W = nsdecls("w")


def render(document: Document) -> bytes:
    word: Any = docx.Document()
    _set_up(word, document)
    if document.banner:
        banner = word.add_paragraph(document.banner, "Banner")
        pen = f'w:val="single" w:sz="4" w:space="5" w:color="{WARNING_TINT[1:]}"'
        padding = "".join(f"<w:{side} {pen}/>" for side in ("top", "left", "bottom", "right"))
        banner._p.get_or_add_pPr().append(parse_xml(f"<w:pBdr {_W}>{padding}</w:pBdr>"))
        banner._p.pPr.append(_shading(WARNING_TINT))
    word.add_paragraph(document.title, "Title")
    word.add_paragraph(document.subtitle, "Subtitle")
    for place, section in enumerate(document.sections):
        word.add_heading(section.title).paragraph_format.page_break_before = place == 1
        for block in section.blocks:
            _add(word, block)
    saved = io.BytesIO()
    word.save(saved)
    return _undated(saved)


def _set_up(word: Any, document: Document) -> None:
    for name, (size, colour, bold, before, after) in STYLES.items():
        if name in word.styles:
            # The template's rules, theme fonts and italics go.
            for child in word.styles[name].element.xpath("w:rPr | w:pPr/w:pBdr"):
                child.getparent().remove(child)
        else:
            word.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        font, spacing = word.styles[name].font, word.styles[name].paragraph_format
        font.name, font.size, font.bold, font.color.rgb = "Arial", Pt(size), bold, _rgb(colour)
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1
    word.styles["Caption"].paragraph_format.keep_with_next = True
    page = word.sections[0]
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(21)
    footer = page.footer.paragraphs[0]
    footer.add_run(f"{document.footer} · page ")
    footer._p.append(parse_xml(f'<w:fldSimple {_W} w:instr="PAGE"><w:r><w:t/></w:r></w:fldSimple>'))
    for setting in word.settings.element.xpath("//w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(qn("w:val"), "15")  # in an older mode, Word shows no SVG
    about = word.core_properties
    about.title, about.author, about.comments = document.title[:255], "biotrial", ""
    about.created = about.modified = datetime(1980, 1, 1, tzinfo=UTC)


def _add(word: Any, block: Block) -> None:
    match block:
        case Heading():
            word.add_heading(block.text, 2)
        case Paragraph():
            paragraph = word.add_paragraph()
            if block.lead:
                paragraph.add_run(f"{block.lead} ", "Strong")
            paragraph.add_run(block.text)
        case Bullets():
            for item in block.items:
                word.add_paragraph(item, "List Bullet")
        case Facts():
            table = _grid(word, [28, 72])
            for name, cell in block.rows:
                for place, each in zip(_row(table), (Cell(name, tone="strong"), cell), strict=True):
                    _fill(place, each)
            word.add_paragraph(style="Table Detail")
        case Tiles():
            _tiles(word, block)
        case Table():
            _table(word, block)
        case Chart():
            _chart(word, block)


def _tiles(word: Any, block: Tiles) -> None:
    table = _grid(word, [1] * block.across, ("insideH", "insideV"), 'w:sz="36" w:color="FFFFFF"')
    for start in range(0, len(block.tiles), block.across):
        for place, tile in zip(_row(table), block.tiles[start:], strict=False):
            place._tc.get_or_add_tcPr().append(_shading(TINT))
            _fill(place, Cell(tile.label, tone="strong"))
            place.add_paragraph(tile.cell.text, "Headline" if len(tile.cell.text) < 11 else None)
            place.add_paragraph(tile.cell.detail, "Table Detail")
    word.add_paragraph(style="Table Detail")


def _table(word: Any, block: Table) -> None:
    word.add_paragraph(block.title, "Caption")
    rows = [[Cell(heading, tone="strong") for heading in block.headings], *block.rows]
    table = _grid(word, block.widths)
    for number, row in enumerate(rows):
        together = number == 0 or (len(rows) <= 9 and number < len(rows) - (not block.notes))
        for column, (place, cell) in enumerate(zip(_row(table, number == 0), row, strict=True)):
            if number == 0:
                place._tc.get_or_add_tcPr().append(_shading(TINT))
            _fill(place, cell)
            for paragraph in place.paragraphs:
                paragraph.paragraph_format.keep_with_next = together or None
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if column >= block.left else None
    for note in block.notes or [""]:
        word.add_paragraph(note, "Note" if note else "Table Detail")


def _grid(
    word: Any,
    widths: list[float],
    sides: tuple[str, ...] = ("bottom", "insideH"),
    pen: str = 'w:sz="4" w:color="DFE4E9"',
) -> Any:
    table = word.add_table(0, 0)
    rules = "".join(f'<w:{side} w:val="single" {pen}/>' for side in sides)
    table._tbl.tblPr.find("{*}tblW").addnext(
        parse_xml(f"<w:tblBorders {_W}>{rules}</w:tblBorders>")
    )
    table.autofit = False
    for width in widths:
        table.add_column(Emu(round(TEXT_WIDTH * width / sum(widths))))
    return table


def _row(table: Any, repeats: bool = False) -> Any:
    row = table.add_row()
    for setting in ("cantSplit", "tblHeader")[: 1 + repeats]:
        row._tr.get_or_add_trPr().append(parse_xml(f"<w:{setting} {_W}/>"))
    return row.cells


def _fill(place: Any, cell: Cell) -> None:
    # By id: looking a style up by its name for every cell takes most of a long table's time.
    paragraph = place.paragraphs[0]
    paragraph._p.style = "TableText"
    font = paragraph.add_run(cell.text).font
    if cell.tone != "plain":
        font.bold, font.color.rgb = cell.bold, _rgb(COLOURS[cell.tone])
    if cell.detail:
        place.add_paragraph(cell.detail)._p.style = "TableDetail"


def _chart(word: Any, chart: Chart) -> None:
    """As SVG, over the PNG that older versions of Word show."""
    word.add_paragraph(chart.title, "Caption")
    paragraph = word.add_paragraph()
    paragraph.paragraph_format.keep_with_next = True
    picture = paragraph.add_run().add_picture(io.BytesIO(chart.image("png")), TEXT_WIDTH)._inline
    picture.attrib.update({"distL": "0", "distR": "0"})
    picture.docPr.set("descr", chart.title)
    package = word.part.package
    name = package.next_partname("/word/media/chart%d.svg")
    vector = Part(name, "image/svg+xml", chart.image("svg", outlines=True), package)
    link = word.part.relate_to(vector, RELATIONSHIP_TYPE.IMAGE)
    picture.xpath(".//a:blip")[0].append(
        parse_xml(
            f'<a:extLst {nsdecls("a", "r")}><a:ext uri="{{96DAC541-7B7A-43D3-8B79-37D633B846F1}}">'
            '<asvg:svgBlip xmlns:asvg="http://schemas.microsoft.com/office/drawing/2016/SVG/main" '
            f'r:embed="{link}"/></a:ext></a:extLst>'
        )
    )
    word.add_paragraph(chart.caption, "Note")


def _shading(colour: str) -> Any:
    return parse_xml(f'<w:shd {_W} w:val="clear" w:color="auto" w:fill="{colour[1:]}"/>')


def _rgb(colour: str) -> RGBColor:
    return RGBColor.from_string(colour[1:])


def _undated(saved: io.BytesIO) -> bytes:
    """The same archive, without the time at which each member was written."""
    undated = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(undated, "w") as copy:
        for name in source.namelist():
            copy.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
    return undated.getvalue()
