"""What event codes mean, by the vendor's list or as the user has mapped them."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from biotrial.collector.files.questions import advise
from biotrial.schema.errors import UsageError, quote
from biotrial.schema.words import NOT_ACQUIRED, WORDS, plain

CODES_LISTED = 12


class Meaning(NamedTuple):
    kind: str
    method: str | None
    result: str  # match, non-match or fta
    reason: str | None = None


NO_ATTEMPT = Meaning("", "", "")  # a door, an alarm, a rule of access
PASSED = Meaning("identify", "unknown", "match")
CHOICES = {
    "match": PASSED,
    "non-match": Meaning("identify", "unknown", "non-match"),
    "fta": Meaning("identify", "unknown", "fta"),
    "fallback": Meaning("fallback", "unknown", "match"),
    "fallback-failed": Meaning("fallback", "unknown", "non-match"),
    "ignore": NO_ATTEMPT,
}
HOW_TO_MAP = advise(
    " Say what each is with {map:code:CODE=MEANING}, where MEANING is match, non-match, fta (a "
    "failed acquisition), fallback (a card or PIN), fallback-failed or ignore (no attempt)."
)
# Each method, and how it shows in the words of an export.
BIOMETRICS = {
    "face": "fac(e|ial)",
    "finger": r"finger|\bfp\b",
    "palm": "palm",
    "vein": "vein",
    "iris": "iris",
}
FALLBACKS = {"card": r"card|rfid|\brf\b|mobile|\bqr\b", "password": r"\bpin\b|passw|\bpwd?\b"}


Decoder = Callable[[str], Meaning | None]  # None for a code that is not known


def overruled(listed: Decoder, mapped: Mapping[str, str]) -> Decoder:
    """The vendor's meanings, but for the codes that the user has mapped."""
    told = {_spelling(code): _choice(word) for code, word in mapped.items()}
    return lambda code: told.get(_spelling(code)) or listed(code)


def method_named(text: str) -> tuple[str, bool] | None:
    """The method in words such as "Card + Fingerprint", and whether it is a biometric one."""
    for methods in (BIOMETRICS, FALLBACKS):
        if found := [name for name, word in methods.items() if re.search(word, text, re.I)]:
            return (" and ".join(found), True) if methods is BIOMETRICS else (found[0], False)
    return None


def listing(counts: Mapping[str, int]) -> str:
    commonest = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    shown = [
        f"{code if re.fullmatch(r'[0-9A-Fx/]+', code) else quote(code)} ({count:,})"
        for code, count in commonest[:CODES_LISTED]
    ]
    return ", ".join(shown + ["…"] * (len(commonest) > CODES_LISTED))


def _spelling(code: str) -> str:
    """One spelling for 0x1B00 and 6912, and for Hikvision's 5/153 and 153."""
    code = " ".join(code.casefold().split()).removeprefix("5/")
    return str(int(code, 16)) if re.fullmatch(r"0x[0-9a-f]{1,8}", code) else code


def _choice(word: str) -> Meaning:
    said = plain(word)
    if (decision := WORDS["decision"].get(said)) is not None:
        return CHOICES[decision.word]
    for name, meaning in CHOICES.items():
        if said == plain(name) or (name == "fta" and said in NOT_ACQUIRED):
            return meaning
    raise UsageError(f"a code cannot mean {quote(word)}.", HOW_TO_MAP)
