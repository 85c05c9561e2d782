"""Puts one live row's everyday names and values into those of the attempt log.

A row is read by itself, so whatever only other rows could settle is a problem.
"""

import re
from collections.abc import Mapping
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any

from biotrial.schema import values, words
from biotrial.schema.clock import time_zone
from biotrial.schema.errors import BadInput, BiotrialError, Problem, quote
from biotrial.schema.headers import (
    COUNTS,
    LOOSE,
    PLACE,
    SECONDS_IN,
    SPANS,
    STANDARD,
    TIMES,
    key,
    standard_factor,
    understand,
)
from biotrial.schema.plan import Plan
from biotrial.schema.policy import MOST_ATTEMPTS
from biotrial.schema.spelling import spell
from biotrial.schema.text import tidy
from biotrial.schema.times import read_time
from biotrial.schema.vocabulary import MICROSECONDS, SITE, Acquisition, Decision, Kind, Outcome
from biotrial.schema.words import MISSING, VOCABULARY, WORDS, plain

OWN_NAMES = "Use the names of the attempt log's fields"
# Later fields depend on earlier ones.
_IN_ORDER = [*TIMES, "kind", "mated", "impostor", "acquisition", "fta", "outcome", "score"]
_IN_ORDER += ["decision", "result"]
_PASSED_WITH_NO_SAMPLE = (Decision.MATCH, Acquisition.FAILED)


class EverydayRow:
    """`fields` and `factors` are ready for `StrictAttempt`. `headers` says where each field was."""

    def __init__(self, row: Mapping[str, object], zone: str | Plan | None, notes: dict[str, None]):
        """With a plan as `zone`, local times are those of the row's site."""
        self._zone, self.notes = zone, notes
        self.texts = {header: tidy(values.as_text(value) or "") for header, value in row.items()}
        self.headers: dict[str, str] = {}
        self.fields: dict[str, Any] = {}
        self.factors: dict[str, str] = {}
        self._earlier: int | None = None  # the row's latest time so far
        self._place()
        problems, ordered = [], [field for field in _IN_ORDER if field in self.headers]
        for field in dict.fromkeys([*ordered, *self.headers]):
            try:
                self._read(field, text := self.texts[header := self.headers[field]])
            except BiotrialError as error:
                problems.append(Problem(error.message, column=header, value=text))
        if problems:
            raise BadInput("", problems)
        self._span_transaction()
        for field in self.fields.keys() & {*WORDS, *TIMES}:
            self.fields[field] = spell(field.removeprefix("transaction_"), self.fields[field])

    def _place(self) -> None:
        """Give each field to one of the members that claim it. The others are factors."""
        texts, headers = self.texts, self.headers
        claims: dict[str, list[tuple[str, str]]] = {}
        for header, text in texts.items():
            if field := _claim(header, text):
                claims.setdefault(PLACE.get(field, field), []).append((field, header))
            elif understand(header).field in VOCABULARY and text.casefold() not in MISSING:
                self._note(
                    f"{quote(header)} is kept as a factor in rows where its value is not "
                    f"understood. {OWN_NAMES}."
                )
        for place, rivals in claims.items():
            field, header = rivals[0] if len(rivals) == 1 else self._choose(place, rivals)
            headers[field] = header
        if headers.keys().isdisjoint(TIMES):
            headers.pop("date", None)  # it says which day, and no more
        self._doubt_vague_words()
        # Beside a decision or a count of attempts, a result is that of the whole transaction.
        if "result" in headers and ("decision" in headers or COUNTS & {*map(key, texts)}):
            headers.setdefault("outcome", headers.pop("result"))
        for header in texts.keys() - headers.values():
            if not re.fullmatch(r"\s*|#\d+|Unnamed: \d+", header) and (
                STANDARD.get(key(header)) not in headers
            ):
                self.factors[header] = texts[header]
            elif texts[header]:
                self._note(f"Column {quote(header)} has no name of its own, and is not stored.")

    def _choose(self, place: str, rivals: list[tuple[str, str]]) -> tuple[str, str]:
        rivals = [rival for rival in rivals if self.texts[rival[1]]] or rivals[:1]
        best = [rival for rival in rivals if understand(rival[1])[:2] == (place, True)] or rivals
        if len(best) > 1:
            raise self._unclear(best[1][1], f"could be `{place}`, as could {quote(best[0][1])}")
        for _, header in rivals:
            if header != best[0][1] and key(header) != key(place):
                self._note(
                    f"{quote(header)} is not read as `{place}`, because {quote(best[0][1])} is."
                )
        return best[0]

    def _doubt_vague_words(self) -> None:
        """`label` = 1 need not be the truth, nor `status` = ok beside a score the decision."""
        given = self.headers.keys()
        header = self.headers.get("mated", "")
        if key(header) in LOOSE and not re.search(words.TRUTHS, self.texts[header]):
            raise self._unclear(header, "may say whether the trial is mated")
        for field in ("result", "decision"):
            header = self.headers.get(field, "")
            if not (header and given & {"score", "decision"} - {field}):
                continue
            if plain(self.texts[header]) not in words.VAGUE:
                continue
            truth = given & {"mated", "impostor"} or {"subject", "claimed"} <= given
            if key(header) in ("match", "ismatch") and not truth:
                raise self._unclear(header, "could be the device's decision or the truth")
            if key(header) in ("status", "success"):
                del self.headers[field]
                self._note(f"{quote(header)} is kept as a factor. {OWN_NAMES}.")

    def _unclear(self, header: str, doubt: str) -> BadInput:
        return BadInput("", [Problem(f"{doubt}. {OWN_NAMES}", None, header, self.texts[header])])

    @cached_property
    def zone(self) -> tzinfo | None:
        if isinstance(zone := self._zone, Plan):
            device = self.texts[self.headers["device"]] if "device" in self.headers else ""
            site = next((t for h, t in self.texts.items() if standard_factor(h) == SITE), "")
            zone = zone.zone_at(device, site) or zone.timezone
        return time_zone(zone) if zone else None

    def _note(self, note: str) -> None:
        self.notes[note] = None

    def _read(self, field: str, text: str) -> None:
        fields, stated = self.fields, text.casefold() not in MISSING
        if field in VOCABULARY:
            if stated:
                self._read_word(field, plain(text))
        elif field in TIMES:
            if stated:
                day = self.texts[self.headers["date"]] if "date" in self.headers else ""
                zone = UTC if understand(self.headers[field]).unit == "utc" else self.zone
                self._earlier = read_time(text, zone, day, self._earlier)
                fields[PLACE.get(field, field)] = self._earlier
        elif field in SPANS:
            unit = understand(self.headers[field]).unit
            fields[field] = values.read_seconds(text, unit) if stated else None
        elif field in ("score", "quality"):
            fields[field] = self._read_share(field, text) if stated else None
        elif field == "attempt":
            if not (number := values.attempt_number(text)):
                raise BiotrialError(f"is not an attempt number from 1 to {MOST_ATTEMPTS:,}")
            fields[field] = number if stated else None
        elif field == "candidates":
            fields[field] = values.read_candidates(text) if text else None
        elif text.lower() not in values.EMPTY.get(field, ()):
            fields[field] = text
        elif field != "attack":
            self._note(f"{quote(text)} in `{field}` is read as an empty cell.")

    def _read_share(self, field: str, text: str) -> float | None:
        if field == "score" and text[-1].isalpha() and plain(text) in words.NOT_ACQUIRED:
            self._add("acquisition", Acquisition.FAILED)
            return None
        if not text.endswith("%"):
            return values.read_number(text)
        if field == "score":
            self._note(values.PERCENTAGES)
        return round(values.read_number(text.rstrip(" %")) / 100, 12)

    def _read_word(self, field: str, word: str) -> None:
        fields, of_attempt = self.fields, field in ("decision", "result")
        known = words.ATTEMPT_WORDS if of_attempt else WORDS[PLACE.get(field, field)]
        if (code := (known | words.OPPOSITE if field in PLACE else known).get(word)) is None:
            raise BiotrialError(f"is not one of {', '.join(words.CHOICES[field])}")
        if not of_attempt:
            fields[PLACE.get(field, field)] = code
        elif code == words.UNACQUIRED:
            self._add("acquisition", Acquisition.FAILED)
        elif code >= words.ENDED:
            self._add("outcome", code - words.ENDED)
        elif field == "result" and fields.get("kind") == Kind.ENROL:
            # An enrolment compares nothing: there, to pass is to give a sample and be enrolled.
            if code == Decision.MATCH and "outcome" not in self.headers:
                fields["outcome"] = Outcome.ACCEPT
            fields.setdefault("acquisition", code)
        elif field == "result" and (code, fields.get("acquisition")) == _PASSED_WITH_NO_SAMPLE:
            self._add("outcome", Outcome.ACCEPT)  # which must be by another attempt
        else:
            fields["decision"] = code

    def _add(self, field: str, code: int) -> None:
        if self.fields.setdefault(field, code) != code:
            raise BiotrialError(f"contradicts the row's {field}")

    def _span_transaction(self) -> None:
        """A stopwatch total becomes a start and an end, counted from zero if there is no clock."""
        fields, given = self.fields, self.headers.keys()
        if (seconds := fields.pop("transaction_duration", None)) is None:
            return
        if given & {"started", "time"} and not given & {"transaction_started", "caveats"}:
            return  # the attempt's own times say more
        length = round(
            min(seconds, 1e10) * MICROSECONDS
        )  # longer is refused, as past the year 2200
        if not fields.keys() & {"transaction_started", "transaction_ended"}:
            fields["caveats"] = f"{fields.get('caveats', '')}|stopwatch"
        fields.setdefault("transaction_started", fields.get("transaction_ended", length) - length)
        fields.setdefault("transaction_ended", fields["transaction_started"] + length)


def _claim(header: str, text: str) -> str | None:
    """The field that a member's name and value both speak for."""
    field, standard, unit = understand(header)
    if field == "time" and unit in SECONDS_IN and not re.match(r"\d{9}", text):
        return "duration"
    if field in TIMES and not standard and re.fullmatch(r"\d+[-/.]\d+[-/.]\d+", text):
        return "date" if field == "time" else None
    if field == "date" and re.search(r"\d:\d\d", text) and not re.search(r"[T ]0?0:00", text):
        return "time"
    if field and (field not in VOCABULARY or (standard and field in WORDS)):
        return field
    loose = LOOSE.get(key(header), ("result", "mated") if field == "result" else (field,))
    return next((each for each in loose if each and plain(text) in VOCABULARY[each]), None)
