"""From a file's cells to the typed attempt log: the one conversion that every format shares."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files import methods
from biotrial.collector.files.candidates import parse_candidates
from biotrial.collector.files.cells import Cells, Unsettled, by_level, mask, nulled
from biotrial.collector.files.columns import shown
from biotrial.collector.files.continuation import fill_down, has_gaps
from biotrial.collector.files.dates import Dates
from biotrial.collector.files.detector import read_pad_scores, unknown_decisions
from biotrial.collector.files.failures import SentinelScores, translated_scores
from biotrial.collector.files.headers import TELLING
from biotrial.collector.files.layout import RESULTS, Layout
from biotrial.collector.files.names import NameReader, refuse_lookalikes
from biotrial.collector.files.numbers import Numbers, Parsed, floats
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.results import read_words
from biotrial.collector.files.site_zone import zones_of_rows
from biotrial.collector.files.targets import person_named
from biotrial.collector.files.times import Clock, Zones
from biotrial.collector.files.unknown_words import ADVICE, UnknownWords
from biotrial.collector.ingest.source import Chunk
from biotrial.schema.advice import Message, Option, Part
from biotrial.schema.errors import Problem, quote
from biotrial.schema.headers import FIELDS, SPANS, TIMES, field_named, key, standard_factor
from biotrial.schema.log import INSTANT
from biotrial.schema.policy import MOST_ATTEMPTS
from biotrial.schema.records import Floats, Ints, Mask
from biotrial.schema.values import CAVEATS, NO_NUMBER, PERCENTAGES, attempt_number, caveat_bits
from biotrial.schema.vocabulary import MICROSECONDS, PAD_DECISION, PAD_SCORE, Caveat
from biotrial.schema.words import NOT_ACQUIRED, plain

MOST_LOOK_AHEAD = 3  # doublings of a chunk, in search of what settles an ambiguity
NAMES = ("subject", "claimed", "device", "reason", "attack", "collection_policy", "score_scale")


class Converter:
    """Converts the cells of one source, remembering what its earlier rows have settled."""

    def __init__(self, options: ReadOptions, *, exact: bool = False, label: str = "") -> None:
        self.options = options
        self.layout = Layout(options, exact)
        self.headers: dict[str, str] = {}
        self.notes = self.layout.notes
        self.is_sheet = False  # typed by people, so a row's blank cells may mean those above
        self.scale = ""  # the name of its scale, should the file turn out to hold bare scores
        self.holds_scores = self.is_export = False
        self.described: dict[str, str] = {}  # the file's columns behind those that a reader made
        self.score_columns = [n.strip() for n in options.map.get("score", "").split(",") if n]
        self.score_words = dict(
            pair
            for name, words in options.values.items()
            if field_named(name) == "score" or key(name) in map(key, self.score_columns)
            for pair in words.items()
        )
        kept = ({} if options.settled is None else options.settled).setdefault
        self._unknown = UnknownWords()
        self._sentinels: SentinelScores = kept("sentinels", SentinelScores())
        self.key_prefix = f"{label}:" if label and options.keys_per_file else ""
        dates = Dates(options.date_order, usual=options.usual_date_order)
        self._clock = Clock(options.zone(), kept("dates", dates))
        numbers = {name: Numbers(options.decimal) for name in (*FIELDS, PAD_SCORE)}
        self._numbers: dict[str, Numbers] = kept("numbers", numbers)
        # A result that the user gave to every row is no record of which attempts failed.
        self._successes_only = bool(RESULTS & options.set.keys())
        self._method: str | None = None  # the factor that tells cards and PINs from biometrics
        self._patient = False
        self._faults: list[tuple[str, str, Mask]] = []  # field, message, rows

    def expect_continental(self) -> None:
        """Spreadsheets save semicolons where people write 0,5 and 31.12.2026."""
        self._clock.dates.dots_are_day_first = True
        for numbers in self._numbers.values():
            numbers.usual = "comma"

    def new_numbers(self) -> Numbers:
        return Numbers(self.options.decimal, self._numbers["score"].usual)

    def take_as_export(self) -> None:
        self.is_export, self.layout.exact, self.is_sheet = True, True, False

    def take_as_scores(self) -> None:
        """A reader has followed the mapping, and gives bare scores under the log's own names."""
        self.holds_scores = self.layout.exact = True
        self.layout.options = replace(self.options, map={}, ignore=())

    def chunks(self, batches: Iterable[Cells]) -> Iterator[Chunk]:
        batches = iter(batches)
        for cells in batches:
            for doubling in range(MOST_LOOK_AHEAD + 1):
                try:
                    chunk = self._convert(cells, patient=True)
                    break
                except Unsettled:
                    more = list(islice(batches, 2**doubling * (doubling < MOST_LOOK_AHEAD)))
                    if not more:
                        chunk = self._convert(cells)
                        break
                    cells = raw.joined([cells, *more])
            yield chunk
        if not self.score_words and not self.is_export:
            self._sentinels.check()
        if self._unknown.counts:
            if self.options.list_unknown_words or self._unknown.are_most_results:
                headers = {self._coded_as(k): shown(v) for k, v in self.headers.items()}
                raise self._unknown.refusal(headers)
            self.note(self._unknown.note())

    def _convert(self, cells: Cells, *, patient: bool = False) -> Chunk:
        """With `patient`, raise `Unsettled` rather than fault a row that later rows may explain."""
        if not len(cells):
            return Chunk(pa.table({"line": cells.lines}), cells.problems)
        self.layout.place(cells)
        self._faults, self._patient = [], patient
        given, factors = self._given(cells)
        if self.is_sheet and has_gaps(given):
            numbers = by_level(given["attempt"], attempt_number, np.int32)
            if fill_down(given, numbers):
                self.note("A retry's blank cells are read as those of its first attempt.")
        names = NameReader(self.layout.exact, self._fault, self.note)
        log = {name: names.read(name, given[name]) for name in NAMES if name in given}
        if "transaction" in given:
            log["transaction"] = names.keys(given["transaction"], self.key_prefix)
        if not self.layout.exact:
            names.note_slips(log)
        elif self.holds_scores:
            refuse_lookalikes(log)
        unacquired = self._quantities(given, log)
        self._times(given, log, zones_of_rows(self.options, given, factors))
        if self._clock.dates.is_borrowed:
            first = "day" if self._clock.dates.order == "dmy" else "month"
            self.note(f"Its dates are read with the {first} first, as the other files show.")
        log |= read_words(given, unacquired, self._fault)
        if not self.layout.exact and given.keys() & TELLING:  # a scan tells of no attempt
            self._mark_fallbacks(factors, log)
        if "caveats" in given:
            bits = by_level(given["caveats"], caveat_bits, np.int16)
            self._fault("caveats", f"is not a list of {', '.join(CAVEATS)}", bits < 0)
            log["caveats"] = pa.array(bits, mask=bits < 0)
        if "transaction_duration" in log:
            _span_transactions(log)
        if self._successes_only:
            _add_caveat(log, np.full(len(cells), Caveat.SUCCESSES_ONLY.value, np.int16))
        if factors:
            self._detector(factors)
            kept = [names.read(name, column) for name, column in factors.items()]
            log["factors"] = pa.StructArray.from_arrays(kept, list(factors))
        self._count_unknown_words(given | factors, cells.lines)
        if "score" in log:
            self._sentinels.add(floats(log["score"]))
        log["line"] = pa.array(cells.lines)
        return Chunk(pa.table(log), [*cells.problems, *self._problems(cells, given | factors)])

    @property
    def shown_date_order(self) -> str | None:
        return self._clock.dates.order if self._clock.dates.is_shown else None

    def _mark_fallbacks(self, factors: dict[str, pa.Array], log: dict[str, pa.Array]) -> None:
        if self._method is None:
            as_told = {name for name, column in self.options.map.items() if name == column}
            shown = (
                name
                for name, column in factors.items()
                if name not in as_told and methods.shows_other_methods(name, column)
            )
            self._method = next(shown, None)
        if self._method is None or self._method not in factors:
            return
        used = methods.read_methods(factors[self._method])
        self._fault(self._method, ADVICE[methods.METHOD], used == methods.STRANGE)
        log["kind"] = methods.with_fallbacks(log.get("kind"), used)
        self.note(
            f"Rows with a card or PIN under {quote(self.headers[self._method])} are counted "
            "apart, and not as biometric attempts."
        )

    def _coded_as(self, name: str) -> str:
        """The name under which a column's words are listed and mapped."""
        return methods.METHOD if name == self._method else standard_factor(name) or name

    def _detector(self, factors: dict[str, pa.Array]) -> None:
        """An export holds whatever its trial does, which may be from before these were checked."""
        for name, column in () if self.is_export else factors.items():
            if standard_factor(name) == PAD_DECISION:
                self._fault(name, ADVICE[PAD_DECISION], unknown_decisions(column))
            elif standard_factor(name) == PAD_SCORE:
                factors[name], parsed = read_pad_scores(column, self._numbers[PAD_SCORE])
                self._values(name, parsed)

    def _count_unknown_words(self, given: dict[str, pa.Array], lines: Ints) -> None:
        self._unknown.rows += len(lines)
        for name, message, rows in self._faults:
            field = self._coded_as(name)
            if message is ADVICE.get(field) and name in self.layout.fields | self.layout.factors:
                self._unknown.add(field, given[name].filter(rows), lines[rows])

    def _given(self, cells: Cells) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
        """The columns of the fields and of the factors, as the options change them."""
        layout = self.layout
        self.headers |= layout.fields | layout.factors | self.described
        given, factors = (
            {name: cells.columns[h] for name, h in places.items() if h in cells.columns}
            for places in (layout.fields, layout.factors)
        )
        for name in given.keys() & {"score", "quality", *SPANS, *TIMES}:
            if pa.types.is_dictionary(given[name].type):  # its header looked like a factor's
                given[name] = raw.text(given[name])
        for name, words in self.options.values.items():
            name = self._meant(name, given | factors)
            if name == "score" and name in given and not self.holds_scores:
                given[name] = translated_scores(given[name], words)
            for columns in (given, factors):
                if name in columns and name != "score":
                    columns[name] = _translated(columns[name], dict(words))
            if name not in given and name not in factors:
                self.note(
                    Option("map"),
                    f" gives values for {quote(name)}, but the file has no such column.",
                )
        for name, value in self.options.set.items():
            if name in given | factors and not layout.exact:
                column = quote(self.headers[name])
                self.note(Option("set"), f" {name} takes the place of the column {column}.")
            if name not in FIELDS or (name == "date" and not given.keys() & {*TIMES}):
                factors[name] = raw.constant(value, len(cells))
                self.headers.setdefault(name, name)
            else:
                given.pop("time" if name == "started" else name, None)
                given[name] = raw.constant(value, len(cells))
        if self.holds_scores and self.scale and "score_scale" not in given:
            given["score_scale"] = raw.constant(self.scale, len(cells))
        return given, factors

    def _meant(self, name: str, present: dict[str, pa.Array]) -> str:
        """The field whose values are translated: named, of a like name, or by its column."""
        alike = ["result", "decision"] if field_named(name) in RESULTS else []
        headed = [field for field, header in self.headers.items() if key(header) == key(name)]
        if standard := standard_factor(name):
            headed += [own for own in present if standard_factor(own) == standard]
        if name == methods.METHOD:
            factors = (own for own in present if own not in FIELDS)
            headed += [own for own in factors if methods.is_method(own, present[own])]
        return next(filter(present.__contains__, [person_named(name), *alike, *headed]), name)

    def note(self, *parts: Part) -> None:
        if (note := Message(*parts)) not in self.notes:
            self.notes.append(note)

    def _fault(self, name: str, message: str, rows: Mask) -> None:
        if rows.any():
            self._faults.append((name, message, rows))

    def _values(self, name: str, parsed: Parsed) -> Floats:
        if parsed.unsettled and self._patient:
            raise Unsettled
        for message, rows in parsed.faults.items():
            self._fault(name, message, rows)
        return parsed.values

    def _quantities(self, given: dict[str, pa.Array], log: dict[str, pa.Array]) -> Mask | None:
        """Add the numbers to `log`. Returns the rows whose score says that none was acquired."""
        unacquired = None
        for name in ("score", "quality", *SPANS):
            if name not in given:
                continue
            numbers, column = self._numbers[name], given[name]
            unit = self.layout.unit(name)
            parsed = numbers.seconds(column, unit) if name in SPANS else numbers.shares(column)
            if name == "score" and numbers.has_percentages:
                self.note(PERCENTAGES)
            if name == "score" and (words := parsed.faults.get(NO_NUMBER)) is not None:
                said = nulled(raw.text(column), ~words)
                unacquired = by_level(said, lambda word: plain(word) in NOT_ACQUIRED, bool)
                words &= ~unacquired
            values = self._values(name, parsed)
            if name in SPANS:
                self._fault(name, "is negative", values < 0)
                values = np.where(values < 0, np.nan, values)
            log[name] = pa.array(values, from_pandas=True)
        if "attempt" in given:
            numbered = by_level(given["attempt"], attempt_number, np.int32)
            message = f"is not an attempt number from 1 to {MOST_ATTEMPTS:,}"
            self._fault("attempt", message, numbered == 0)
            log["attempt"] = pa.array(numbered, mask=numbered <= 0)
        if "candidates" in given:
            lists, faults = parse_candidates(given["candidates"], self._numbers["candidates"])
            log["candidates"] = lists
            self._values("candidates", Parsed(np.empty(0), faults))
        return unacquired

    def _times(self, given: dict[str, pa.Array], log: dict[str, pa.Array], zones: Zones) -> None:
        earlier, day = None, given.get("date")
        for name in TIMES:
            if name not in given:
                continue
            utc = self.layout.unit(name) == "utc"
            parsed = self._clock.parse(given[name], day=day, after=earlier, utc=utc, zones=zones)
            values = self._values(name, parsed)
            absent = np.isnan(values)
            earlier = values if earlier is None else np.where(absent, earlier, values)
            instants = np.where(absent, 0, values).astype(np.int64)
            log["started" if name == "time" else name] = pa.array(instants, INSTANT, mask=absent)

    def _problems(self, cells: Cells, given: dict[str, pa.Array]) -> Iterator[Problem]:
        kept = [c for header, c in cells.columns.items() if header not in self.layout.left_out]
        places = self.layout.fields | self.layout.factors
        for name, message, flags in self._faults:
            rows = np.flatnonzero(flags)
            texts = [raw.text(column.take(rows)).fill_null("") for column in kept]
            whole = pc.binary_join_element_wise(*texts, ",") if texts else pa.nulls(len(rows))
            values = raw.text(given[name].take(rows)).to_pylist()
            column = places.get(name, name)
            lines = cells.lines[rows].tolist()
            for line, value, row in zip(lines, values, whole.to_pylist(), strict=True):
                yield Problem(cells.located(message), line, column, value, row)


def _span_transactions(log: dict[str, pa.Array]) -> None:
    """Turn a stopwatch total into a start and an end, counted from zero if there is no clock."""
    seconds = floats(log.pop("transaction_duration"))
    absent = pa.nulls(len(seconds), INSTANT)
    started, ended = (log.get(f"transaction_{end}", absent) for end in ("started", "ended"))
    if "transaction_started" not in log and "started" in log and "caveats" not in log:
        return  # the attempts' own times say more
    length = pa.array(np.round(seconds * MICROSECONDS), from_pandas=True).cast(pa.int64(), False)
    length = length.cast(pa.duration("us"))
    started = pc.coalesce(started, pc.subtract(ended, length))
    clockless = mask(started.is_null()) & ~np.isnan(seconds)
    log["transaction_started"] = pc.if_else(clockless, pa.scalar(0, INSTANT), started)
    log["transaction_ended"] = pc.coalesce(ended, pc.add(log["transaction_started"], length))
    _add_caveat(log, clockless * Caveat.STOPWATCH.value)


def _add_caveat(log: dict[str, pa.Array], bits: Ints) -> None:
    caveats = pa.array(bits, pa.int16())
    log["caveats"] = pc.bit_wise_or(caveats, log.get("caveats", caveats).fill_null(0))


def _translated(column: pa.Array, words: dict[str, str]) -> pa.Array:
    folded = {theirs.casefold(): ours for theirs, ours in words.items()}
    rows, values = raw.levels(column)
    written = (value or "" for value in values.to_pylist())
    return raw.coded(rows, [words.get(w, folded.get(w.casefold(), w)) for w in written])
