"""The refusal and the questions for a table in which no column says how the attempts went."""

import pyarrow as pa

from biotrial.collector.files import cells as raw
from biotrial.collector.files.cells import Cells, Unreadable, matching
from biotrial.collector.files.columns import LISTED, described, has_header, listed, shown
from biotrial.collector.files.header_row import NUMBER, TIME
from biotrial.collector.files.questions import Question, advise, mapped
from biotrial.collector.files.words import RESULT_WORDS
from biotrial.schema.advice import Option
from biotrial.schema.words import plain

ROLES = {
    "the result of each attempt": "decision",
    "the score": "score",
    "the time": "time",
    "the person's number or code": "subject",
    "the identity claimed": "claimed",
    "whether it was a mated trial": "mated",
    "the device or door": "device",
}
NOT_NEEDED = "something else, or a person's name"
NAME_ONE = advise(
    ". Name the one that does with {map:decision=COLUMN}, or one of match scores with "
    "{map:score=COLUMN}. If it is a device's own log, name its kind with {format}."
)
NUMBER_THEM = advise(
    ". Add {map:FIELD=NUMBER} for each that is needed: score or decision, and time, subject, "
    "claimed, mated or device. The others are not stored."
)


def no_results(cells: Cells, fields: dict[str, str]) -> Unreadable:
    """A role is suggested only for a column whose values show it."""
    samples = {
        header: raw.trimmed(column[:200]).drop_null()
        for header, column in list(cells.columns.items())[:LISTED]
        if header not in fields.values()
    }
    found = _suggestions(samples)
    if has_header(cells):
        cause = (
            "biotrial cannot tell which column says whether each attempt passed or failed. The "
            f"columns are {listed(cells)}"
        )
        advice = [NAME_ONE]
    else:
        cause = f"it has no header, so name its columns by number: they are {listed(cells)}"
        advice = [NUMBER_THEM]
    if found:
        advice.append(advise(" The values suggest" + " {}" * len(found) + ".", *found))
    if not (found or fields.keys() - {"subject"}):  # times, people and results make it a log
        columns = list(samples.values())
        if len(columns) > 2 and all(map(_is_numeric, columns[1:])):
            advice.append(advise(" If it is a matrix of scores, add {format:matrix}."))
        elif not has_header(cells) and any(map(_is_numeric, columns)):
            advice.append(advise(" If its labels are in another file, add {key:FILE}."))
    questions = []
    for header, values in samples.items():
        if len(values):
            some = ", ".join(value[:30] for value in values.unique()[:3].to_pylist())
            name = described(cells, header) if has_header(cells) else shown(header)
            choices: dict[str, str | None] = {
                role: f"{field}={shown(header)}" for role, field in ROLES.items()
            }
            text = f"What is column {name}, which holds {some}?"
            questions.append(Question(text, choices | {NOT_NEEDED: None}))
    return Unreadable(cause, *advice, *questions)


def _is_numeric(values: pa.Array) -> bool:
    return len(values) > 0 and bool(matching(values, f"(?i)^({NUMBER.pattern}|nan)$").all())


def _is_time(values: pa.Array) -> bool:
    return len(values) > 0 and bool(matching(values, rf"({TIME.pattern}).*\d:\d\d").all())


def _is_result(values: pa.Array) -> bool:
    return not RESULT_WORDS.isdisjoint(map(plain, values.to_pylist()))


def _suggestions(samples: dict[str, pa.Array]) -> list[Option]:
    tests = {"time": _is_time, "decision": _is_result}
    found = {
        name: [h for h, values in samples.items() if test(values)] for name, test in tests.items()
    }
    return [mapped(name, shown(h[0])) for name, h in found.items() if len(h) == 1]
