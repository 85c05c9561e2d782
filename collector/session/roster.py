"""A list of volunteers as staff keep it. Only consent and demographics are taken from it."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa

from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.dates import Dates
from biotrial.collector.files.delimited import find_dialect, read_delimited
from biotrial.collector.files.inputs import SIGNATURES, Input, named_errors
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.tables import SUMMARY
from biotrial.collector.session.crew import Member, checked, fold, new_pseudonym, trait_name
from biotrial.schema.clock import now
from biotrial.schema.errors import BadInput, BiotrialError, Problem, UsageError, quote
from biotrial.schema.headers import is_personal, is_staff_number, understand
from biotrial.schema.output import private_output
from biotrial.schema.plan import Plan
from biotrial.schema.text import GUARDED
from biotrial.schema.times import EPOCH
from biotrial.schema.values import as_text
from biotrial.schema.words import MISSING, NO, YES

MOST_PEOPLE = 100_000
_OWN = {
    "pseudonym": "pseudonym",
    "consent": "consent consented consentgiven consentsigned informedconsent hasconsent",
    "consent_date": "consentdate dateofconsent consentedon consentsignedon datesigned",
}
# Stored without being asked for, where the plan lists no demographics.
_USUAL = "age ageband agegroup agerange sex gender ethnicity race skintone handedness glasses"
_CONSENT = {
    **dict.fromkeys([*YES.split(), "given", "signed", "consented", "agreed"], True),
    **dict.fromkeys([*NO.split(), "refused", "declined", "withdrawn"], False),
    **dict.fromkeys([*MISSING, "pending"], None),
}


@dataclass(frozen=True)
class Volunteer:
    member: Member
    line: int
    row: Mapping[str, str]  # as typed, names and all; it never enters a trial
    generated: bool  # the pseudonym


@dataclass(frozen=True)
class Roster:
    source: str
    volunteers: list[Volunteer]
    headers: list[str]
    stored: dict[str, str]  # what is stored: its column

    @property
    def left_out(self) -> list[str]:
        return [header for header in self.headers if header not in self.stored.values()]

    def key(self, headers: Sequence[str]) -> tuple[list[str], list[list[str]]]:
        """Who got which pseudonym: the headers, and the rows."""
        people = self.volunteers
        if not (headers := [h for h in headers if h != self.stored.get("pseudonym")]):
            return ["pseudonym", "line"], [[v.member.pseudonym, str(v.line)] for v in people]
        rows = [[v.member.pseudonym, *(v.row[h] for h in headers)] for v in people]
        return ["pseudonym", *headers], rows

    def save_key(self, path: Path) -> None:
        from biotrial.collector.export.formats import guarded

        headers, rows = self.key(self.headers)
        with (
            private_output(path) as draft,
            draft.open("w", encoding="utf-8-sig", newline="") as file,
        ):
            csv.writer(file).writerows(map(guarded, row) for row in (headers, *rows))


def read_roster(path: Path, plan: Plan, options: ReadOptions) -> Roster:
    """`options.map` names the columns of pseudonyms, consent and further demographics."""
    with named_errors(str(path)):
        file = Input.at(path, options.encoding)
        # The readers take the row with the most known names for the header.
        words = " ".join([*_OWN.values(), _USUAL, "name surname email phone"]).split()
        known = [*words, *plan.demographics, *options.map.values()]
        rows, problems = _rows(_batches(file, replace(options, map={w: w for w in known})))
        headers = [h for h in next(iter(rows.values())) if any(r[h] for r in rows.values())]
        stored = _columns(list(next(iter(rows.values()))), plan, options.map)
        column = [row.get(stored.get("consent_date", ""), "") for row in rows.values()]
        days = Dates(options.date_order).days(pa.array(map(_day_part, column), pa.string()))
    volunteers, seen, recruited = [], dict[str, int](), now()
    spellings: dict[tuple[str, str], str] = {}
    for (line, row), day in zip(rows.items(), days.tolist(), strict=True):
        values = {name: row[header] for name, header in stored.items()}
        for name in values.keys() - _OWN.keys():  # "MALE" is the same group as "male"
            values[name] = spellings.setdefault((name, values[name].casefold()), values[name])
        try:
            member = checked(replace(_member(values, day), recruited=recruited), plan)
            if seen.setdefault(member.pseudonym, line) != line:
                raise BiotrialError(f"line {seen[member.pseudonym]} has the same pseudonym")
            volunteers.append(
                Volunteer(member, line, row, not row.get(stored.get("pseudonym", "")))
            )
        except BiotrialError as error:
            problems.append(Problem(str(error), line))
    if problems:
        raise BadInput(file.name, problems, "Nobody was added.")
    return Roster(file.name, volunteers, headers, stored)


def _batches(file: Input, options: ReadOptions) -> Iterable[Cells]:
    if SIGNATURES.get(file.head[:4]) != "excel":
        if not any(map(str.strip, file.first_lines)):
            raise Unreadable("it is empty")
        if file.is_json or any("\0" in line for line in file.first_lines):
            raise Unreadable("a list of volunteers must be CSV or a workbook")
        return read_delimited(file, find_dialect(file.first_lines, options))
    from biotrial.collector.files.workbooks import log_sheets, read_sheet

    # A sheet with a consent column is to the crew what one with results is to the log.
    wanted = replace(options, map={**options.map, "result": "consent"})
    sheets = list(log_sheets(file, wanted).values())
    if len(sheets) > 1:
        raise UsageError("name one sheet at a time")
    return read_sheet(sheets[0], options)


def _rows(batches: Iterable[Cells]) -> tuple[dict[int, dict[str, str]], list[Problem]]:
    rows: dict[int, dict[str, str]] = {}
    problems: list[Problem] = []
    for cells in batches:
        problems += [Problem(problem.message, problem.line) for problem in cells.problems]
        if len(rows) + len(cells) > 20 * MOST_PEOPLE:  # with room for a sheet's empty rows
            break
        columns = [column.to_pylist() for column in cells.columns.values()]
        for line, *values in zip(cells.lines.tolist(), *columns, strict=True):
            texts = [(as_text(value) or "").strip() for value in values]
            # A key saved earlier has a quotation mark before cells that look like formulas.
            bare = (re.sub(GUARDED, r"\1", text) for text in texts)
            row = dict(zip(cells.columns, bare, strict=True))
            if _is_a_person(row):
                rows[line] = row
    else:
        if not rows:
            raise Unreadable(str(problems[0]) if problems else "it lists nobody under its header")
        if len(rows) <= MOST_PEOPLE:
            return rows, problems
    raise Unreadable(f"it lists over {MOST_PEOPLE:,} people, which is the limit")


def _is_a_person(row: Mapping[str, str]) -> bool:
    """Not an empty row, a repeated header, a row of units or a total."""
    filled = [text for header, text in row.items() if text not in ("", "-", header)]
    units = all(re.fullmatch(r"[(\[].*[)\]]", text) for text in filled)
    return not units and not re.match(SUMMARY, filled[0])


def _columns(headers: Sequence[str], plan: Plan, chosen: Mapping[str, str]) -> dict[str, str]:
    """Only what is known to be harmless, or was asked for: a "Notes" column may hold anything."""
    by_key = {fold(header): header for header in headers}
    wanted = {name: words.split() for name, words in _OWN.items()}
    usual = [header for key, header in by_key.items() if key in _USUAL.split()]
    wanted |= {name: [fold(name)] for name in plan.demographics or usual}
    stored = {n: by_key[key] for n, keys in wanted.items() for key in keys[::-1] if key in by_key}
    for name, column in chosen.items():
        if fold(column) not in by_key:
            listed = ", ".join(map(quote, headers[:30]))
            raise Unreadable(f"it has no column {quote(column)}, only {listed}")
        name = "pseudonym" if name == "subject" else name  # as the reading options spell it
        if is_personal(column) and not (name == "pseudonym" and is_staff_number(column)):
            raise Unreadable(f"{quote(column)} would identify people, and is never stored")
        own = next((own for own in _OWN if fold(own) == fold(name)), None)
        stored = {n: header for n, header in stored.items() if header != by_key[fold(column)]}
        stored[own or trait_name(name, plan)] = by_key[fold(column)]
    if not stored and not any(is_personal(h) or understand(h).field for h in headers):
        raise Unreadable("it needs a header row, with columns such as name and consent")
    return stored


def _day_part(text: str) -> str:
    """Spreadsheets and web forms add a time of day."""
    return text[: text.index(":") - 2].rstrip("T, ") if ":" in text[6:] else text


def _member(values: dict[str, str], day: float) -> Member:
    pseudonym = values.pop("pseudonym", "") or new_pseudonym()
    word, written = values.pop("consent", None), values.pop("consent_date", "")
    if day != day and written.casefold() not in MISSING:
        raise BiotrialError(f"the consent date {quote(written)} is not a date")
    signed: date | None = None if day != day else EPOCH + timedelta(days=day)
    if word is not None and word.casefold() not in _CONSENT:
        raise BiotrialError(f"consent must be yes or no, not {quote(word)}")
    # A list with dates of consent and no column of yes and no says yes by giving a date.
    consent = (bool(signed) or None) if word is None else _CONSENT[word.casefold()]
    traits = {k: v for k, v in values.items() if v.casefold() not in MISSING - {"none", "unknown"}}
    return Member(pseudonym, consent, signed, traits)


def repeats_earlier_list(roster: Roster, crew: Iterable[Member]) -> int:
    """The size of an earlier import that these rows hold again, as far as can be told; or 0.

    No name is stored, so rows are compared by their consent and demographics.
    """

    def likeness(member: Member) -> object:
        return member.consent, member.consent_date, frozenset(member.demographics.items())

    named = {v.member.pseudonym for v in roster.volunteers if not v.generated}
    rows = Counter(likeness(v.member) for v in roster.volunteers if v.generated)
    lists: dict[int, Counter[object]] = defaultdict(Counter)
    for member in crew:
        if member.recruited and member.pseudonym not in named:
            lists[member.recruited][likeness(member)] += 1
    # Most of a list is enough, since people's consent is filled in and typing is corrected.
    sizes = [e.total() for e in lists.values() if (e & rows).total() >= max(2, 0.7 * e.total())]
    return max(sizes, default=0)
