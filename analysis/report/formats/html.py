"""One HTML file that loads nothing and runs nothing."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from biotrial.analysis.plots.chart import Chart
from biotrial.analysis.report.document import COLOURS, Document

# Inline SVG needs no namespaces, and the ids of groups would repeat from chart to chart.
_NEEDLESS = re.compile(r'(?<=<g) id="[^"]*"|(?<=<svg)[^>]*(?= viewBox)|(?<=") xmlns="[^"]*"(?= v)')


def render(document: Document) -> bytes:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(svg=_svg, kind=lambda block: type(block).__name__)
    template = environment.get_template("report.html")
    return template.render(document=document, colours=COLOURS).encode()


def _svg(chart: Chart) -> Markup:
    svg = chart.image("svg").decode()
    return Markup(_NEEDLESS.sub("", svg[svg.index("<svg") :]))
