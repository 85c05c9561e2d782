"""One row of the attempt log, exactly as documented. Every live attempt is checked against it.

Building the model takes some milliseconds, so only the live paths import this module.
"""

import re
from functools import lru_cache, partial
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

from biotrial.schema import times, values
from biotrial.schema.limits import LONGEST_VALUE, MOST_CANDIDATES, MOST_COLUMNS
from biotrial.schema.policy import MOST_ATTEMPTS
from biotrial.schema.text import tidy
from biotrial.schema.vocabulary import TERMS

_MANGLED = re.compile(values.NO_IDENTIFIER)


def _checked(field: str, value: object) -> str | int | None:
    if not (text := tidy(value if type(value) is str else values.as_text(value) or "")):
        return None
    try:
        if len(text.encode()) > LONGEST_VALUE or "\0" in text:
            raise ValueError(values.UNFIT)
    except UnicodeError:
        raise ValueError("is not valid Unicode") from None
    if field in ("transaction", "subject", "claimed", "device") and _MANGLED.match(text):
        raise ValueError(values.NOT_ONE_NAME)
    if text.lower() in values.EMPTY.get(field, ()):
        raise ValueError("stands for an empty cell")
    if field == "caveats":
        if (bits := values.caveat_bits(text)) < 0:
            raise ValueError(f"is not a list of {', '.join(values.CAVEATS)}")
        return bits
    if field == "collection_policy" and not (text := values.policy_text(text)):
        raise ValueError("is not a policy")
    return text


def _text(field: str = "") -> PlainValidator:
    """A number will do for text, and blank text is none. A list raises `TypeError`."""
    remembered = lru_cache(maxsize=4096, typed=True)(partial(_checked, field))
    return PlainValidator(remembered, json_schema_input_type=str)


def _word(field: str) -> Any:
    return Literal[tuple(term.word for term in TERMS[field])] | None


def _about(description: str, **rules: Any) -> Any:
    return Field(None, description=description, **rules)


Text = Annotated[str | None, _text()]
_AS_ISO = WithJsonSchema({"type": "string", "format": "date-time"})
Instant = Annotated[int, PlainValidator(times.read_iso), _AS_ISO] | None  # held as UTC microseconds
Seconds = Annotated[float, Field(ge=0)] | None
_STRICT = ConfigDict(strict=True, allow_inf_nan=False)


class StrictCandidate(BaseModel):
    model_config = _STRICT | ConfigDict(extra="forbid")

    id: Text
    score: float | None = None


class StrictAttempt(BaseModel):
    """A row of the attempt log. Any other member is a factor."""

    model_config = _STRICT

    transaction: Annotated[str | None, _text("transaction")] = _about(
        "Shared by the attempts of one transaction; unique on its device."
    )
    attempt: int | None = _about("1, 2, 3… within the transaction.", ge=1, le=MOST_ATTEMPTS)
    kind: _word("kind") = _about("By default, verify.")  # type: ignore[valid-type]
    subject: Annotated[str | None, _text("subject")] = _about(
        "The pseudonym of the person who really presented."
    )
    claimed: Annotated[str | None, _text("claimed")] = _about(
        "The identity claimed in a verification."
    )
    mated: _word("mated") = _about("Ground truth, where subject and claimed do not give it.")  # type: ignore[valid-type]
    device: Annotated[str | None, _text("device")] = _about("The system or lane under test.")
    started: Instant = _about(
        "When the attempt began.", validation_alias=AliasChoices("started", "time")
    )
    ended: Instant = _about("When the attempt ended.")
    duration: Seconds = _about("Seconds, where there are no clock times.")
    transaction_started: Instant = _about("For a transaction that includes walking up.")
    transaction_ended: Instant = _about("For a transaction that includes walking through.")
    acquisition: _word("acquisition") = _about(  # type: ignore[valid-type]
        "By default, acquired where there is a score or a decision."
    )
    reason: Annotated[str | None, _text("reason")] = _about(
        "Why the acquisition or the transaction failed."
    )
    quality: float | None = _about("Sample quality.")
    score: float | None = _about("The comparison score.")
    decision: _word("decision") = _about("The device's word on this attempt.")  # type: ignore[valid-type]
    outcome: _word("outcome") = _about(  # type: ignore[valid-type]
        "The transaction's end. It may come later, on a repeat of the last attempt."
    )
    candidates: list[StrictCandidate] | None = _about(
        "What a search returned, best first.", max_length=MOST_CANDIDATES
    )
    attack: Annotated[str | None, _text("attack")] = _about("The species of a presentation attack.")
    matching_time: Seconds = _about("Seconds that the comparison took.")
    collection_policy: Annotated[str | None, _text("collection_policy")] = _about(
        "The policy that was in force, as JSON text. By default, the plan's."
    )
    caveats: Annotated[int | None, _text("caveats")] = _about(
        "`unfinished` while more attempts may follow."
    )
    score_scale: Text = _about("A name for the scale of its scores. Two scales are never pooled.")
    factors: dict[Text, Text] | None = _about(
        "Factors whose names might be taken for fields.", max_length=MOST_COLUMNS
    )
