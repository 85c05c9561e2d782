"""Results as documents for a terminal, and the blocks that those are made of."""

from biotrial.analysis.report.cells import INDENT
from biotrial.analysis.report.document import (
    Aside,
    Block,
    Bullets,
    Cell,
    Document,
    Heading,
    Paragraph,
    Table,
)

__all__ = [
    "INDENT",
    "Aside",
    "Block",
    "Bullets",
    "Cell",
    "Document",
    "Heading",
    "Paragraph",
    "Table",
]
