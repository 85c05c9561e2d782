"""Users' text, made fit for a page."""

import re
import textwrap

# XML cannot hold most of these, and the direction overrides would reverse the figures beside them.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def legible(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n").replace("\t", " "))


def label(text: str, width: int = 28) -> str:
    """At most two short lines, so that a name leaves room for its chart."""
    lines = textwrap.wrap(legible(text), width)
    return "\n".join(lines if len(lines) <= 2 else [lines[0], "…" + lines[-1]])
