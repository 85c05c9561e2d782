"""What a score file's name says: whose scores they are, and on which scale."""

import re
from pathlib import Path

from biotrial.collector.files.inputs import Input

_NON_MATED = r"false|impost[oe]rs?|impost|non[-_ ]?(mated?|targets?|tar\b)|negatives?"
_MATED = r"true|genuines?|mated|clients?|targets?|positives?"
NON_MATED_NAME = re.compile(rf"{_NON_MATED}|(?<![a-z])(imp|neg)(?![a-z])", re.IGNORECASE)
MATED_NAME = re.compile(rf"{_MATED}|(?<![a-z])(gen|pos)(?![a-z])", re.IGNORECASE)


def is_mated_name(name: str) -> bool | None:
    """What the name of a list, an array or a column says of its scores, if anything."""
    name = Path(name).name.replace("_", " ")
    return False if NON_MATED_NAME.search(name) else True if MATED_NAME.search(name) else None


def system_in(name: str) -> str:
    """A name without its word for mated or non-mated: `face_genuine` is of `face`."""
    word = NON_MATED_NAME if NON_MATED_NAME.search(name) else MATED_NAME
    return re.sub(r"([-_. ])[-_. ]+", r"\1", word.sub("", name)).strip("-_. ")


def scale_of(file: Input) -> str:
    """The scale's name includes the folder, since many matchers write a `genuine.txt`."""
    if file.is_stream:
        return f"scores {file.digest[:8]}"
    name = system_in(re.sub(r"(\.[a-zA-Z]{2,4})?(\.gz)?$", "", Path(file.name).name))
    return f"{Path(file.name).resolve().parent.name}/{name}".strip("/") or "scores"
