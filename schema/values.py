"""Single values as people write them: what a file's cells and a live row have in common."""

import json
import math
import re
from datetime import date, time, timedelta
from functools import lru_cache

import numpy as np

from biotrial.schema.errors import BiotrialError
from biotrial.schema.headers import SECONDS_IN
from biotrial.schema.limits import LONGEST_VALUE, MOST_CANDIDATES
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
JSON_LIST = r'^\[\s*([\[{"\]]|[\d\s,]+\]$)'
NO_LIST = r"(?i)^(n/a|#n/a|null|nan|-)$"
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


def read_number(text: str) -> float:
    """With a decimal point or comma, and its thousands grouped or not."""
    digits = text.replace("−", "-")
    if "," in digits and re.match(EITHER_WAY, digits):
        raise BiotrialError("could have a decimal mark or a thousands mark: write a plain number")
    for point, marks in ((".", ", '"), (",", ". '")):
        if re.match(PLAIN, number := digits.replace(point, "."), re.ASCII):
            break
        if re.match(GROUPED.format(marks=marks, decimal=re.escape(point)), digits, re.ASCII):
            number = re.sub(f"[{marks}]", "", digits).replace(point, ".")
            break
    else:
        if not re.fullmatch(r"(?i)[+-]?inf(inity)?", number := digits):
            raise BiotrialError(NO_NUMBER)
    if math.isinf(value := float(number)):
        raise BiotrialError("is not a finite number")
    return value


def read_seconds(text: str, unit: str | None = None) -> float:
    """A length of time: 3.5, "3.5 s", "350 ms" or "0:03.5"."""
    if watch := re.match(STOPWATCH, text):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in watch.groups("0"))
        return hours * 3600 + minutes * 60 + seconds
    amount = text.lower().rstrip("abcdefghijklmnopqrstuvwxyzμ")
    if (own := text.lower()[len(amount) :]) and own not in SECONDS_IN:
        raise BiotrialError("is not a number of seconds")
    if (number := read_number(amount.strip())) < 0:
        raise BiotrialError("is negative")
    return number / (1 / SECONDS_IN.get(own or unit or "s", 1.0))


def read_candidates(text: str) -> list[dict[str, object]] | None:
    """From `id:score|id:score`, or from any of the lists that JSON may hold."""
    text = candidates_text(text) if re.match(JSON_LIST, text) else text
    if re.match(NO_LIST, text):
        return None
    for mark, stand_in in ESCAPES.items():
        text = text.replace("\\" + mark, stand_in)
    if text.count("|") >= MOST_CANDIDATES:
        raise BiotrialError(f"has more than {MOST_CANDIDATES:,} candidates")
    listed: list[dict[str, object]] = []
    unescaped = str.maketrans({stand_in: mark for mark, stand_in in ESCAPES.items()})
    for entry in text.split("|") if text.lower() != "none" else ():
        who, colon, score = (part.strip() for part in entry.partition(":"))
        # An entry with no id is a person who withdrew, but it has its colon.
        if not colon and (not who or re.search("[,;\0]", who)):
            raise BiotrialError(NOT_A_LIST)
        try:
            number = None if score.lower() in MISSING else read_number(score)
        except BiotrialError:
            raise BiotrialError(NOT_A_LIST) from None
        listed.append({"id": who.translate(unescaped), "score": number})
    return listed
