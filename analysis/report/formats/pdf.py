"""PDF, set by Typst. The document reaches a fixed template as JSON, never as Typst source."""

import json
import shutil
import tempfile
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Any

import matplotlib
import typst

from biotrial.analysis.plots.chart import Chart
from biotrial.analysis.report.document import COLOURS, Block, Document


def render(document: Document) -> bytes:
    sections = [
        {"title": section.title, "blocks": [*map(_plain, section.blocks)]}
        for section in document.sections
    ]
    plain = vars(document) | {"sections": sections, "figures": None, "colours": COLOURS}
    template: Any = resources.files(__package__).joinpath("templates", "report.typ").read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        # The charts' font alone: Matplotlib's others would be tried before the machine's own.
        for font in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"):
            shutil.copy(Path(matplotlib.get_data_path(), "fonts", "ttf", font), folder)
        fonts: Any = [folder]
        compiled = typst.compile(
            template, root=folder, font_paths=fonts, sys_inputs={"report": json.dumps(plain)}
        )
    assert isinstance(compiled, bytes)
    return compiled


def _plain(block: Block) -> dict[str, Any]:
    if isinstance(block, Chart):
        parts = {"title": block.title, "caption": block.caption, "svg": block.image("svg").decode()}
    else:
        parts = asdict(block)
    layout = {name: getattr(block, name, None) for name in ("across", "widths")}
    return {"kind": type(block).__name__, **parts, **layout}
