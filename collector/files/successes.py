"""A list of times at which everyone passed may be from a device that logs successes only."""

from collections.abc import Iterable
from dataclasses import replace

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.headers import TELLING
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import Question, advise, mapped
from biotrial.collector.files.words import LABELS
from biotrial.schema.errors import quote
from biotrial.schema.headers import EVENTS, LOOSE, key, understand
from biotrial.schema.vocabulary import Decision
from biotrial.schema.words import OF_AN_ATTEMPT, WORDS, plain

RESULT_HEADERS = {"result", "state", *(name for name in LOOSE if "result" in LOOSE[name])}
RESULT_HEADERS |= EVENTS
# The fields of a list of punches. A table with any other is a trial's own log.
_PLAIN = {None, "subject", "device", "time", "date", "result"}
_SHOWN = 50  # rows that show what a column holds


class SuccessesDoubted(Unreadable):
    header: str

    def settled(self, options: ReadOptions) -> ReadOptions:
        """The options that say that this column would show a failure too."""
        return replace(options, map={**options.map, "result": self.header})


def is_plain_list(headers: Iterable[str], options: ReadOptions) -> bool:
    fields = {understand(name).field for name in (*headers, *options.map, *options.set)}
    return fields <= _PLAIN and "result" not in options.set


def is_pass(header: str, word: str) -> bool:
    """Such as "Granted" under `Status`. A log that says "match" would say "non-match" too."""
    passes = WORDS["decision"].get(plain(word)) is Decision.MATCH and len(plain(word)) > 1
    return passes and plain(word) not in OF_AN_ATTEMPT and key(header) in RESULT_HEADERS


def successes_doubted(header: str, option: str, value: str) -> Unreadable:
    """`option` and `value` say that the log omits failures."""
    advice = " If so, add {}; if failures are logged too, {}."
    doubt = SuccessesDoubted(
        f"the column {quote(header)} shows no failure, so it may list successes only.",
        advise(advice, advise(f"{{{option}:{value}}}"), mapped("result", header)),
        Question(
            "Would it show a failed attempt?", {"yes": f"result={header}", "no": (option, value)}
        ),
    )
    doubt.header = header
    return doubt


def doubt_successes(cells: Cells, options: ReadOptions) -> None:
    """For JSON, Parquet and DataFrames. A sheet is asked about as its format is recognised."""
    if not is_plain_list(cells.columns, options) or TELLING & options.map.keys():
        return
    ignored = {*map(key, options.ignore)}
    columns = {h: column for h, column in cells.columns.items() if key(h) not in ignored}
    shown = [raw.trimmed(column[:_SHOWN]).drop_null() for column in columns.values()]
    if not any(raw.matching(some, r"\d:\d\d").any() for some in shown) or any(
        plain(word) in LABELS for some in shown for word in some.to_pylist()
    ):
        return
    said = {
        header: {*filter(None, raw.levels(column)[1].to_pylist())}
        for header, column in columns.items()
        if key(header) in RESULT_HEADERS
    }
    passing = [h for h, words in said.items() if len(words) == 1 and is_pass(h, *words)]
    others = {plain(word) for h, words in said.items() if h not in passing for word in words}
    if passing and not others & WORDS["decision"].keys():
        raise successes_doubted(passing[0], "set", "decision=match")
