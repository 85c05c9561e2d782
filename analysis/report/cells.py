"""Results as the cells, tables and phrases that several sections share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.measure import Measure
from biotrial.analysis.measures.table import Identification
from biotrial.analysis.percentages import percent
from biotrial.analysis.replay.in_force import PolicyInForce
from biotrial.analysis.report.document import INDENT, Aside, Cell, Paragraph, Table, Tile
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.analysis.wording import (
    NOT_MEASURABLE,
    confidence_text,
    counts_text,
    interval_text,
    per_hour_text,
    rate_text,
    reason_text,
    rule_name,
    seconds_text,
)
from biotrial.schema.advice import Message
from biotrial.schema.errors import plural

NOT_RECORDED = Cell("not recorded", tone="muted")
UNMEASURED = Cell(NOT_MEASURABLE, tone="muted")
FEWEST_DRAWN = 10  # transactions or scores; fewer make no chart worth its place
LISTED = 10  # of causes and reasons
# Not from the locale, which would make a report depend on the machine.
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def count(number: float, detail: str = "") -> Cell:
    return Cell(f"{number:,}", detail, number)


def share(value: float | None) -> Cell:
    return UNMEASURED if value is None else Cell(percent(value), value=value)


def seconds(value: float | None) -> Cell:
    return UNMEASURED if value is None else Cell(seconds_text(value), value=value)


def per_hour(figure: Figure) -> Cell:
    return Cell(per_hour_text(figure), value=figure.value) if figure.measurable else UNMEASURED


def decimal(value: float | None, places: int = 2) -> Cell:
    return UNMEASURED if value is None else Cell(f"{value:,.{places}f}", value=value)


def rate(figure: Figure, *, inline: bool = False) -> Cell:
    """With its counts and interval below it."""
    if not figure.measurable:
        return UNMEASURED
    parts = filter(None, (counts_text(figure), interval_text(figure)))
    return Cell(rate_text(figure), (" · " if inline else "\n").join(parts), figure.value)


def key(confidence: Confidence) -> str:
    """What `rate` puts in small type."""
    return Aside(f"Below each rate are its count and its {confidence_text(confidence)}.")


def within(name: str) -> Cell:
    """The name of a row that is a part of the row above."""
    return Cell(INDENT + name)


def rate_columns(figure: Figure) -> list[Cell]:
    if not figure.measurable:
        return [UNMEASURED, Cell(""), Cell("")]
    value = Cell(rate_text(figure), value=figure.value, tone="strong")
    return [value, Cell(counts_text(figure)), Cell(interval_text(figure))]


def rate_rows(
    title: str, headings: Sequence[str], rates: Mapping[str, Figure], confidence: Confidence
) -> Table:
    """The `headings` are those of the names and of the rates."""
    rows = [[Cell(name), *rate_columns(figure)] for name, figure in rates.items()]
    return Table(
        title, [*headings, "Count", confidence_text(confidence)], rows, notes=remarks(rates.items())
    )


def rate_tile(label: str, figure: Figure, confidence: Confidence) -> Tile:
    if not figure.measurable:
        return Tile(label, Cell(NOT_MEASURABLE, sentence(cause_of(figure)), tone="muted"))
    interval = interval_text(figure)
    if interval and not figure.undetermined:
        interval = f"{confidence_text(confidence)}: {interval}"
    detail = "\n".join(filter(None, (counts_text(figure).replace("/", " of "), interval)))
    return Tile(label, Cell(rate_text(figure), detail, figure.value))


def measured(measure: Measure, results: object) -> Cell:
    figure = measure.of(results)
    if measure.unit in ("rate", "per hour"):
        return rate(figure) if measure.unit == "rate" else per_hour(figure)
    if measure.unit == "count":
        return count(figure.value or 0)
    if measure.unit == "number":
        return decimal(figure.value)
    return seconds(figure.value) if measure.unit == "seconds" else share(figure.value)


def side_by_side(
    title: str,
    heading: str,
    labels: Iterable[str],
    columns: Mapping[str, Sequence[Cell]],
    *notes: str,
) -> Iterator[Table]:
    """A row for each label, less the columns in which nothing is measurable."""
    kept = {name: own for name, own in columns.items() if any(c is not UNMEASURED for c in own)}
    if kept:
        rows = list(zip(map(Cell, labels), *kept.values(), strict=True))
        yield Table(title, [heading, *kept], rows, notes=notes)


def score(value: float | None) -> Cell:
    return Cell("") if value is None else Cell(f"{value:.8g}", value=value)


def remarks(named: Iterable[tuple[str, Figure]], *, brief: bool = False) -> list[str]:
    """Why figures have no value or need care, with each remark made once."""
    about: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for name, figure in named:
        if figure.value is None:
            about["undetermined" if figure.measurable else NOT_MEASURABLE, figure.why][name] = None
        if figure.caution and (brief or figure.value is not None):
            about["", figure.caution][name] = None
    if not brief:
        return [_remark([*names], state, remark) for (state, remark), names in about.items()]
    return [
        Message(f"{', '.join(names)} {state}".rstrip(), ": ", remark, ".")
        for (state, remark), names in about.items()
    ]


def _remark(names: Sequence[str], state: str, remark: str) -> str:
    if not state:
        return f"{listing(names)}: {caution_text(remark)}."
    verb = "are" if len(names) > 1 else "is"
    state = state if state == NOT_MEASURABLE else "given as a range"
    return f"{listing(names)} {verb} {state}, because {reason_text(remark)}."


def listing(names: Sequence[str], most: int = 12) -> str:
    """In quotation marks where a name's own comma would read as the list's."""
    marked = any("," in name for name in names)
    return joined([f"“{name}”" if marked else name for name in names], most)


def caution_text(caution: str) -> str:
    """A caution may be only the end of a sentence about its figure."""
    whole = re.sub(r"(^|; )(?=leaves out |counts only )", r"\1this ", reason_text(caution))
    return re.sub(r"(^|; )(?=an estimate|by rank|a pace)", r"\1this is ", whole)


def why_not(figure: Figure, lead: str) -> Paragraph:
    return Paragraph(sentence(reason_text(figure.why)), lead=f"{lead}: {NOT_MEASURABLE}.")


def rules_text(policy: PolicyInForce) -> str:
    """Empty if none is known."""
    limit, needed, parts = policy.max_attempts, policy.matches or 1, []
    if limit is not None:
        parts.append(f"up to {limit:,} attempts" if limit > 1 else "one attempt")
    if needed > 1:
        parts.append(f"{needed} matches needed")
    scales = [("match", policy.threshold, policy.distance)]
    scales += [(name, own.threshold, own.distance) for name, own in policy.modalities.items()]
    for name, threshold, distance in (each for each in scales if each[1] is not None):
        lower = " (lower scores match)" * bool(distance)
        parts.append(f"a {name} threshold of {threshold:.10g}{lower}")
    if policy.must_match:
        parts.append(
            "every finger, eye or modality must match"
            if policy.must_match == "all"
            else "any one finger, eye or modality may match"
        )
    if policy.free_fta:
        parts.append("a failed capture uses up no attempt")
    if policy.time_limit is not None:
        parts.append(f"a time limit of {policy.time_limit:g} s")
    if policy.varies:
        parts.append(f"not always the same {joined([*map(rule_name, policy.varies)])}")
    return ", ".join(parts)


def search_sentence(found: Identification) -> str:
    """What every identification figure must be read with."""
    size = "an unknown number of people"
    if found.gallery_size is not None:
        size = "at least " * found.gallery_basis.startswith("at least")
        size += plural(found.gallery_size, "person")
    place = "comes first" if found.rank == 1 else f"is among the first {found.rank}"
    threshold = "No threshold is stated."
    if found.threshold is not None:
        threshold = f"The threshold is {found.threshold:.10g}."
    return f"Each search looked among {size}, and succeeds if the right person {place}. {threshold}"


ABANDONED = (
    "“Abandoned” means that the person gave up, or that the attempts on record all failed and "
    "stop short of the number allowed. Excluding a last attempt can have that effect."
)


def causes(rejections: Mapping[str, int], failures: Mapping[str, int]) -> Iterator[Table]:
    yield from _tally_table("Why users were rejected", "Cause", "Transactions", rejections)
    yield from _tally_table("Why no usable sample was captured", "Reason", "Attempts", failures)


def _tally_table(title: str, heading: str, noun: str, tally: Mapping[str, int]) -> Iterator[Table]:
    """Commonest first."""
    total, listed = sum(tally.values()), list(tally.items())
    if len(listed) > LISTED + 1:
        others = listed[LISTED:]
        listed[LISTED:] = [(f"({len(others):,} others)", sum(number for _, number in others))]
    if total and set(tally) != {NOT_RECORDED.text}:
        rows = [[Cell(name), count(number), share(number / total)] for name, number in listed]
        notes = [ABANDONED] * ("abandoned" in tally and heading == "Cause")
        yield Table(title, [heading, noun, f"Share of {total:,}"], rows, notes=notes)


def cause_of(figure: Figure) -> str:
    """Why it has no value, without the advice on what to log."""
    return reason_text(figure.why).partition("; ")[0]


def sentence(phrase: str) -> str:
    named = any(map(str.isdigit, phrase.partition(" ")[0]))  # as in gate-1
    return f"{phrase if named else phrase[:1].upper() + phrase[1:]}."


def joined(words: Sequence[str], most: int = 6) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} others"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def day_text(day: date) -> str:
    return f"{day.day} {MONTHS[day.month - 1]} {day.year}"


def moment_text(moment: datetime) -> str:
    return f"{day_text(moment)}, {moment:%H:%M}"


def days_text(first: datetime, last: datetime) -> str:
    return " to ".join(dict.fromkeys(map(day_text, (first, last))))
