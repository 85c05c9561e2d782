"""Which column holds which field. A doubt is settled by the values, or put to the user."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from biotrial.collector.files import access_columns as access
from biotrial.collector.files.cells import Cells, Unreadable, by_level, filled, levels, matching
from biotrial.collector.files.columns import find_column, has_header
from biotrial.collector.files.headers import TELLING, names_a_result
from biotrial.collector.files.hints import no_results
from biotrial.collector.files.methods import BIOMETRIC, methods_among
from biotrial.collector.files.numbers import stated
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import Question, advise, mapped
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import quote
from biotrial.schema.headers import (
    COUNTS,
    DOORS,
    FIELDS,
    LOOSE,
    PEOPLE,
    PLACE,
    SECONDS_IN,
    STANDARD,
    TIMES,
    column_named,
    is_personal,
    key,
    names_pad_result,
    understand,
)
from biotrial.schema.log import LOG
from biotrial.schema.vocabulary import Decision, Kind
from biotrial.schema.words import (
    MISSING,
    OF_AN_ATTEMPT,
    TRUTHS,
    VAGUE,
    VOCABULARY,
    WORDS,
    plain,
)

SAMPLE = 2_000  # rows that show what a column holds
UNNAMED = re.compile(r"#\d+|Unnamed: \d+")
RESULTS = {"decision", "outcome", "result"}


@dataclass
class Layout:
    options: ReadOptions
    exact: bool = False  # the log's own names only: an export, or a reader's own columns
    fields: dict[str, str] = field(default_factory=dict)  # field: header
    factors: dict[str, str] = field(default_factory=dict)  # factor: header
    left_out: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    units: dict[str, str | None] = field(default_factory=dict)  # header: unit, if not in it
    renamed: dict[str, str] = field(default_factory=dict)  # what a field means in this file

    def unit(self, name: str) -> str | None:
        header = self.fields.get(name, "")
        return self.units.get(header) or understand(header).unit

    def place(self, cells: Cells) -> None:
        """Find a place for each column not seen before."""
        seen = {*self.fields.values(), *self.factors.values(), *self.left_out}
        new = [header for header in cells.columns if header not in seen]
        if not new:
            return
        new = self._as_told(new, cells)
        claims: dict[str, list[tuple[str, str]]] = {}
        for header in sorted(new, key=lambda header: not understand(header).standard):
            claimed = self._claim(header, cells.columns[header])
            if claimed:
                claimed = self.renamed.get(claimed, claimed)
                claims.setdefault(PLACE.get(claimed, claimed), []).append((claimed, header))
        for rivals in claims.values():
            self._choose(rivals, cells)
        self._pair_date()
        self._doubt_vague_words(new, cells)
        if not self.exact and (not self._tells_results() or self._lacks_scores(cells)):
            self._take_unknown_results(new, cells)
        if not self.exact and has_header(cells):
            self._take_access_columns(new, cells)
        if self.fields.get("result") in new and "result" not in self._mapped():
            self._settle_result(cells)
        for header in new:
            if not has_header(cells):
                self.left_out.add(header)
            elif header not in self.fields.values():
                self._keep(header, cells.columns[header])
        detects = any(map(names_pad_result, (*self.factors, *self.options.set)))
        if not (self._tells_results() or detects):
            raise no_results(cells, self.fields)

    def _tells_results(self) -> bool:
        return bool({*self.fields, *self.options.set} & TELLING)

    def _lacks_scores(self, cells: Cells) -> bool:
        """Whether scores alone tell how attempts went, and some rows have none."""
        told = {*self.fields, *self.options.set} & TELLING
        scores = cells.columns.get(self.fields.get("score", ""))
        return told == {"score"} and scores is not None and scores.null_count > 0

    def _take_unknown_results(self, new: list[str], cells: Cells) -> None:
        """Take the only column headed as a result, so that its unknown words are asked about."""
        headed = [h for h in new if names_a_result(h) and filled(cells.columns[h]).any()]
        if len(headed) == 1 and headed[0] not in self.fields.values():
            self.fields["result"] = headed[0]

    def _take_access_columns(self, new: list[str], cells: Cells) -> None:
        free = {h: cells.columns[h] for h in new if h not in self.fields.values()}
        placed = {*self.fields, *self.options.set}
        # Beside `claimed`, a subject would make ground truth of ids that may be of two kinds.
        if placed.isdisjoint(PEOPLE) and (person := access.person_column(free)):
            self.fields["subject"] = person
        if not self._tells_results() and (event := access.event_column(free)):
            self.fields["result"] = event
        doors = access.door_columns(free) if access.is_export(self.fields) else []
        if not doors and "device" not in placed:
            for header in (h for h in free if key(h) in (*access.PLACES, *DOORS)):
                cause = "No column names the device, so all rows count as one device's."
                self._note(cause, f"If {quote(header)} names it", mapped("device", header))
        if not doors or "device" in (*self.options.map, *self.options.set):
            return
        device = self.fields.setdefault("device", doors[0])
        if device in cells.columns and not understand(device).standard:
            for door in doors:
                if door != device:
                    access.refuse_merged_doors(device, door, cells.columns)

    def _mapped(self) -> dict[str, str]:
        return {self.renamed.get(name, name): column for name, column in self.options.map.items()}

    def _as_told(self, new: list[str], cells: Cells) -> list[str]:
        told = {header for wanted in self.options.ignore for header in find_column(cells, wanted)}
        self.left_out |= told
        self.notes += [
            Message(Option("ignore"), f" names {quote(wanted)}, but the file has no such column.")
            for wanted in self.options.ignore
            if not (find_column(cells, wanted) or self.fields)
        ]
        for name, wanted in self._mapped().items():
            placed = name in self.fields or name in self.factors
            if not (found := find_column(cells, wanted, required=not placed)):
                continue
            if not (self.exact or column_named(name)):
                self._check_factor(name, found[0], cells.columns[found[0]])
            (self.fields if name in FIELDS else self.factors)[name] = found[0]
            told.add(found[0])
        return [header for header in new if header not in told]

    def _check_factor(self, name: str, header: str, column: pa.Array) -> None:
        """Retention clears the fields that name people, and leaves factors as they are."""
        if _identifies(header, column) or access.holds_people(name, column):
            raise Unreadable(
                f"the column {quote(header)} identifies people. Under the name {quote(name)}, it "
                "would stay in the records when people's identifiers are removed",
                advise(". Use {} instead, or leave the column out ", mapped("subject", header)),
                advise("with {}.", Option("ignore", shlex.quote(header))),
            )
        if is_personal(header) and name not in self.factors:
            cause = f"{quote(header)} looks like personal details, which retention will not remove."
            self._note(cause, "If it says who each person is", mapped("subject", header))

    def _claim(self, header: str, column: pa.Array) -> str | None:
        """The field that a column's name and values both speak for."""
        name, standard, unit = understand(header)
        if self.exact:
            return header if header in (*LOG.names, "transaction_duration") else None
        if name == "time" and unit in SECONDS_IN and not _mostly(column, r"^\d{9}"):
            return "duration"
        if name in TIMES and not standard and _mostly(column, r"^\d+[-/.]\d+[-/.]\d+$"):
            return "date" if name == "time" else None
        if name == "date" and _mostly(column, r"\d:\d\d") and not _mostly(column, r"[T ]0?0:00"):
            return "time"
        if name and (name not in VOCABULARY or (standard and name in WORDS)):
            return name
        if name and name != "result":
            return name if self._fit(name, column) > 0 else None
        loose = LOOSE.get(key(header), ("result", "mated") if name else ())
        if "kind" in loose and _mixes_methods(column):
            return None
        return next((name for name in loose if self._fit(name, column) >= 0.5), None)

    def _fit(self, name: str, column: pa.Array) -> float:
        """The share of a column's values that are words for this field."""
        own = {plain(word) for f, words in self.options.values.items() for word in words}
        counts = by_level(
            column[:SAMPLE] if filled(column[:SAMPLE]).any() else column,
            lambda word: (
                np.nan
                if word.casefold() in MISSING
                else plain(word) in VOCABULARY[name] or plain(word) in own
            ),
            float,
        )
        return 0 if np.isnan(counts).all() else float(np.nanmean(counts))

    def _choose(self, rivals: list[tuple[str, str]], cells: Cells) -> None:
        """Give a field to one of the columns that claim it. The others become factors."""
        place = PLACE.get(rivals[0][0], rivals[0][0])
        holder = next((h for f, h in self.fields.items() if PLACE.get(f, f) == place), None)
        if holder is None:
            if len(rivals) > 1:
                rivals = [r for r in rivals if filled(cells.columns[r[1]]).any()] or rivals[:1]
            best = [r for r in rivals if understand(r[1])[:2] == (place, True)] or rivals
            if len(best) > 1:
                raise _rivalry(*best[0], best[1][1])
            name, holder = best[0]
            if key(holder) in LOOSE and name == "mated":
                self._check_truth(holder, cells.columns[holder])
            self.fields[name] = holder
        elif not any(PLACE.get(f, f) == place for f in self._mapped()) and holder not in self.units:
            # A later row of JSON spells it another way: as a factor, its values would be lost.
            raise _rivalry(place, holder, rivals[0][1])
        for _, header in rivals:
            if header != holder and key(header) != key(place):
                self.notes.append(
                    f"{quote(header)} is not read as `{place}`, because {quote(holder)} is."
                )

    def _check_truth(self, header: str, column: pa.Array) -> None:
        if not matching(levels(column)[1], TRUTHS).any():
            meanings = {
                "1 or yes for a mated trial": "mated",
                "1 or yes for an impostor": "impostor",
            }
            raise Unreadable(
                f"the column {quote(header)} may say which trials are mated",
                advise(". If 1 or yes means mated, add {}; ", mapped("mated", header)),
                advise("to keep it as a factor, {}.", mapped(header, header)),
                _which(header, meanings | {"something else": header}),
            )

    def _pair_date(self) -> None:
        """A date with no time of day says which day, and no more: it is a factor."""
        if "date" in self.fields and not any(name in self.fields for name in TIMES):
            header = self.fields.pop("date")
            self.factors[header] = header

    def _doubt_vague_words(self, new: list[str], cells: Cells) -> None:
        """Beside a score, `status` = ok and `match` = 1 need not be the device's decision."""
        for name in ("result", "decision"):
            header = self.fields.get(name, "")
            if header not in new or not self.fields.keys() & {"score", "decision"} - {name}:
                continue
            suspect = key(header) in ("match", "ismatch", "status", "success")
            if not (suspect and _only(cells.columns[header], VAGUE)):
                continue
            placed = self.fields.keys()
            truth = placed & {"mated", "impostor"} or {"subject", "claimed"} <= placed
            if key(header) in ("match", "ismatch") and not truth:
                raise _either(header, {"the device's decision": "decision", "the truth": "mated"})
            if key(header) in ("status", "success"):
                del self.fields[name]
                cause = f"{quote(header)} is kept as a factor."
                self._note(cause, "If it is the device's decision", mapped("decision", header))

    def _settle_result(self, cells: Cells) -> None:
        """Whether `result` is about each attempt or about its transaction."""
        header = self.fields["result"]
        column = cells.columns[header]
        if key(header) == "status" and _only(column, ("0", "1")) and not self.options.values:
            if RESULTS & {*self.options.set}:
                del self.fields["result"]
                return
            raise Unreadable(
                f"the column {quote(header)} holds only 0 or 1, which may be results, or codes "
                "such as in and out",
                advise(". If 1 is a match and 0 is not, add {}; ", mapped("result", header)),
                advise("if the file lists only successes, {set:decision=match}."),
                _which(
                    header,
                    {"1 for a match, and 0 for a non-match": "result", "other codes": header},
                ),
            )
        # Beside a count of attempts, the row is a whole transaction, and no one comparison.
        if "decision" in self.fields or COUNTS & {*map(key, cells.columns)}:
            del self.fields["result"]
            self.fields.setdefault("outcome", header)
            return
        if "transaction" not in self.fields or "outcome" in self.fields:
            return
        if by_level(column, lambda word: plain(word) in OF_AN_ATTEMPT, bool).any():
            return
        keys = cells.columns[self.fields["transaction"]]
        owner, keyed = levels(keys)[0].astype(np.int64), filled(keys)
        if "device" in self.fields:
            device = levels(cells.columns[self.fields["device"]])[0].astype(np.int64)
            owner = np.unique(owner << 32 | device, return_inverse=True)[1]
        accepts = by_level(
            column, lambda w: WORDS["decision"].get(plain(w)) is Decision.MATCH, bool
        )
        said_any = filled(stated(column))
        rows, said, passed = (
            np.bincount(owner, flags & keyed) for flags in (keyed, said_any, accepts)
        )
        if ((passed > 0) & (passed < said)).any():
            return  # it changes within a transaction
        if (rows > 1).any() and (said <= 1).all():
            self.fields["outcome"] = self.fields.pop("result")
        elif (passed > 1).any():
            raise _either(
                header,
                {"each attempt's decision": "decision", "its transaction's outcome": "outcome"},
            )

    def _keep(self, header: str, column: pa.Array) -> None:
        if header in self.factors.values():
            return
        marks = header == "excluded" and {*column.unique().to_pylist()} <= {"yes", "", None}
        if marks and self.exact:  # as a person's export has them
            self.left_out.add(header)
            self.notes.append("`excluded` is not read: it neither excludes nor reinstates a row.")
        elif self.exact:
            self.factors[header] = header
        elif is_personal(header) or self._names_people_too(header, column):
            self.left_out.add(header)
            cause = f"{quote(header)} looks like personal details, and is not stored."
            self._note(cause, "To tell people apart by it", mapped("subject", header))
        elif UNNAMED.fullmatch(header) or STANDARD.get(key(header)) in self.fields:
            self.left_out.add(header)
            if filled(column).any():
                cause = f"Column {quote(header)} has no name of its own, and is not stored."
                self._note(cause, "To keep it", mapped("NAME", header))
        elif key(header) not in LOOSE or filled(column).any():  # else, wait for its values
            self.factors[header] = header
            undecided = not self.fields.keys() & {"result", "decision"}
            if undecided and understand(header).field in ("result", "decision"):
                cause = (
                    f"{quote(header)} is kept as a factor, because its values are not understood."
                )
                self._note(cause, "If it says how attempts went", mapped("result", header))

    def _names_people_too(self, header: str, column: pa.Array) -> bool:
        """Beside the log's own `subject`, a `user` is whoever ran the program."""
        is_login = key(header) == "user" and key(self.fields.get("subject", "")) == "subject"
        return _identifies(header, column) and not (is_login or key(header) in STANDARD)

    def _note(self, cause: str, condition: str, option: Option) -> None:
        self.notes.append(Message(cause, Advice(f" {condition}, add ", option, ".")))


def _rivalry(name: str, first: str, second: str) -> Unreadable:
    return Unreadable(
        f"the columns {quote(first)} and {quote(second)} could both be `{name}`",
        advise(". Choose one with {} or {}.", mapped(name, first), mapped(name, second)),
        Question(f"Which column is `{name}`?", {h: f"{name}={h}" for h in (first, second)}),
    )


def _either(header: str, meanings: dict[str, str]) -> Unreadable:
    return Unreadable(
        f"the column {quote(header)} could be {' or '.join(meanings)}",
        advise(". Add {} or {}.", *(mapped(name, header) for name in meanings.values())),
        _which(header, meanings),
    )


def _which(header: str, meanings: dict[str, str]) -> Question:
    choices = {meaning: f"{name}={header}" for meaning, name in meanings.items()}
    return Question(f"What does the column {quote(header)} hold?", choices)


def _identifies(header: str, column: pa.Array) -> bool:
    return understand(header).field in PEOPLE or access.holds_people(header, column)


def _mixes_methods(column: pa.Array) -> bool:
    """`Card` and `PIN` are kinds too, but beside `Face` they are methods."""
    kinds = {
        WORDS["kind"].get(plain(word or "")) for word in levels(column)[1][:SAMPLE].to_pylist()
    }
    return BIOMETRIC in methods_among(column) and kinds <= {None, Kind.FALLBACK}


def _only(column: pa.Array, words: Collection[str]) -> bool:
    return all(plain(word) in words for word in stated(levels(column)[1]).drop_null().to_pylist())


def _mostly(column: pa.Array, pattern: str) -> bool:
    sample = stated(column[:SAMPLE]).drop_null()
    return bool(matching(sample, pattern).sum() * 2 > len(sample))
