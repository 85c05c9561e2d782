"""Single values as people write them: what a file's cells and a live row have in common."""

import json
import re
from datetime import date, time, timedelta
from functools import lru_cache

import numpy as np

from biotrial.schema.errors import BiotrialError
from biotrial.schema.limits import LONGEST_VALUE
from biotrial.schema.policy import MOST_ATTEMPTS, Policy
from biotrial.schema.vocabulary import Caveat
from biotrial.schema.words import BONA_FIDE, MISSING, NOBODY, plain

PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is about one, or about a thousand
GROUPED = r"^[+-]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+({decimal}\d*)?$"
STOPWATCH = r"^(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:[.,]\d+)?)$"
NO_NUMBER = "is not a number"
PERCENTAGES = "A score of 91% is read as 0.91. Give thresholds in that way too."
WITH_UNIT = r"^(?P<amount>.*?)\s*(?P<unit>[a-zμ]*)$"
EMPTY = {"subject": NOBODY, "claimed": NOBODY, "attack": BONA_FIDE, "reason": NOBODY - {"unknown"}}
UNFIT = f"is binary, or longer than {LONGEST_VALUE:,} bytes"
# A spreadsheet shows a long number as 1.23457E+11, and saves it so: many people become one.
NO_IDENTIFIER = r'^\d[.,]\d+E\+\d\d$|^[{\[]+"'
NOT_ONE_NAME = "is not an identifier: it is a rounded number, a list or an object"
CAVEATS = {caveat.words: caveat.value for caveat in Caveat}
# While a list is split, control characters stand for the escaped marks.
ESCAPES = {"\\": "\x01", "|": "\x02", ":": "\x03"}
NOT_A_LIST = "is not a candidate list such as A:0.91|B:0.40, or none"
ID_KEYS = ("id", "subject", "subject_id", "candidate")


def as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        whole = value.is_integer() and abs(value) < 1e15
        return None if value != value else str(int(value) if whole else value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds()} s"
    if isinstance(value, np.ndarray | np.generic):
        return as_text(value.tolist())
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=as_text, ensure_ascii=False)
    return getattr(value, "word", None) or str(value)


def attempt_number(text: str) -> int:
    """The number; 0 for what is none, and -1 for an empty cell."""
    digits = plain(text).lstrip("#").removesuffix("st").removesuffix("nd")
    digits = digits.removesuffix("rd").removesuffix("th").removesuffix(",0").removesuffix(",00")
    if text.casefold() in MISSING:
        return -1
    return (
        int(digits)
        if digits.isdecimal() and len(digits) < 9 and int(digits) <= MOST_ATTEMPTS
        else 0
    )


def caveat_bits(text: str) -> int:
    words = {word.strip().casefold() for word in text.split("|")} - MISSING
    return sum(CAVEATS[word] for word in words) if words <= CAVEATS.keys() else -1


@lru_cache
def policy_text(text: str) -> str:
    try:
        return Policy.from_text(text).text
    except (BiotrialError, RecursionError):
        return ""


def candidates_text(value: str) -> str:
    try:
        return "|".join(map(_entry, json.loads(value))) or "none"
    except (ValueError, RecursionError, StopIteration):
        return "\x00"  # no list


def _entry(entry: object) -> str:
    if isinstance(entry, dict):
        entry = {name.lower(): value for name, value in entry.items()}
        if "score" not in entry and entry.keys() - {*ID_KEYS, "rank"}:
            raise ValueError  # its score may be there under another name
        entry = [next(entry[name] for name in ID_KEYS if name in entry), entry.get("score")]
    who, score = entry if isinstance(entry, list) else (entry, None)
    return re.sub(r"[\\|:]", r"\\\g<0>", as_text(who) or "") + f":{as_text(score) or ''}"
