"""One module for each format, with a `render` that turns a document into bytes."""

from importlib import import_module

from biotrial.analysis.report.document import Document, printable

FORMATS = {"html": "html", "htm": "html", "pdf": "pdf", "docx": "word", "xlsx": "excel"}


def render(document: Document, extension: str) -> bytes:
    rendered: bytes = import_module(f"{__name__}.{FORMATS[extension]}").render(printable(document))
    return rendered
