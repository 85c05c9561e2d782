"""A column that says how each person was checked. A card or a PIN is no biometric attempt."""

import re
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from biotrial.collector.files.cells import by_level, levels, matching, text
from biotrial.schema.headers import key
from biotrial.schema.records import Ints
from biotrial.schema.vocabulary import UNKNOWN, Kind
from biotrial.schema.words import MISSING

METHOD = "method"
UNSTATED, BIOMETRIC, FALLBACK, STRANGE = range(4)

_HEADER = re.compile(
    r"(access|entry|auth|authentication|verify|verification|identification|credential|unlock)"
    r"(method|mode|type)|method|mode|type|credential|modality|verifiedby"
)
_BIOMETRICS = "face facial finger fingerprint fp palm palmprint vein iris voice hand biometric"
_FALLBACKS = "card badge fob keyfob rfid nfc pin password passcode keypad qr"
_FILLERS = "and only access id code print scan recognition key swipe smart prox proximity"
_UNCHECKED = r"(?i)button|remote|manual"  # ways to open a door that check nobody
_MOST_METHODS = 50


def method_in(text: str) -> int:
    """Every word must be known: "Card + Face" is biometric, but "Card or face" may be either."""
    if text.casefold() in MISSING:
        return UNSTATED
    words = {*re.findall(r"[^\W_]+", normalize("NFKC", text[:200]).casefold())} - {
        *_FILLERS.split()
    }
    if not words or words - {*_BIOMETRICS.split(), *_FALLBACKS.split()}:
        return STRANGE
    return FALLBACK if words.isdisjoint(_BIOMETRICS.split()) else BIOMETRIC


def methods_among(column: pa.Array) -> set[int]:
    values = levels(column)[1]
    few = values.drop_null().to_pylist() if len(values) <= _MOST_METHODS else []
    return {*map(method_in, few)}


def shows_other_methods(name: str, column: pa.Array) -> bool:
    """Whether some rows are not biometric. Under an unknown header, a card alone is no sign."""
    if _HEADER.fullmatch(key(name)):
        found = methods_among(column)
        opened = BIOMETRIC in found and matching(levels(column)[1], _UNCHECKED).any()
        return FALLBACK in found or bool(opened)
    # Most factors are ruled out by their first rows.
    opening = methods_among(text(column[:_MOST_METHODS]))
    return bool(opening & {BIOMETRIC, FALLBACK}) and methods_among(column) >= {BIOMETRIC, FALLBACK}


def is_method(name: str, column: pa.Array) -> bool:
    return key(name) == METHOD or bool(methods_among(column) & {BIOMETRIC, FALLBACK})


def read_methods(column: pa.Array) -> Ints:
    methods: Ints = by_level(column, method_in, np.int8)
    return methods


def with_fallbacks(kinds: pa.Array | None, methods: Ints) -> pa.Array:
    """An enrolment stays one, whatever was enrolled."""
    codes = np.full(len(methods), UNKNOWN) if kinds is None else kinds.fill_null(UNKNOWN).to_numpy()
    codes = np.where((methods == FALLBACK) & (codes != Kind.ENROL), Kind.FALLBACK.value, codes)
    return pa.array(codes.astype(np.int8), mask=codes == UNKNOWN)
