"""Results as the cells, tables and phrases that several sections share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime

from biotrial.analysis.figure import Figure
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table, Tile
from biotrial.analysis.report.names import TERMS, name_of
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.analysis.wording import (
    NOT_MEASURABLE,
    confidence_text,
    counts_text,
    interval_text,
    per_hour_text,
    percent,
    rate_text,
    seconds_text,
)

NOT_RECORDED = Cell("not recorded", tone="muted")
UNMEASURED = Cell(NOT_MEASURABLE, tone="muted")
FEWEST_DRAWN = 10  # transactions or scores; fewer make no chart worth its place
LISTED = 10  # of causes and reasons
# Not from the locale, which would make a report depend on the machine.
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def count(number: int, detail: str = "") -> Cell:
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
    return f"With each rate: its count and its {confidence_text(confidence)}."


def within(name: str) -> Cell:
    """The name of a row that is a part of the row above."""
    return Cell("\u00a0" * 4 + name)


def rate_columns(figure: Figure) -> list[Cell]:
    if not figure.measurable:
        return [UNMEASURED, Cell(""), Cell("")]
    value = Cell(rate_text(figure), value=figure.value, tone="strong")
    return [value, Cell(counts_text(figure)), Cell(interval_text(figure))]


def rate_tile(label: str, figure: Figure, confidence: Confidence) -> Tile:
    if not figure.measurable:
        return Tile(label, Cell(NOT_MEASURABLE, sentence(cause_of(figure)), tone="muted"))
    interval = interval_text(figure)
    if interval and not figure.undetermined:
        interval = f"{confidence_text(confidence)}: {interval}"
    detail = "\n".join(filter(None, (counts_text(figure).replace("/", " of "), interval)))
    return Tile(label, Cell(rate_text(figure), detail, figure.value))


def rate_table(title: str, rates: Mapping[str, Figure], confidence: Confidence) -> Iterator[Block]:
    """Of figures by their paths. Those that cannot be measured are named below it, with why."""
    thresholds = any(figure.threshold is not None for figure in rates.values())
    rows = [
        [
            Cell(name_of(path), TERMS[path].meaning if path in TERMS else ""),
            *rate_columns(figure),
            *([score(figure.threshold)] if thresholds else []),
        ]
        for path, figure in rates.items()
        if figure.measurable
    ]
    notes = remarks((name_of(path), figure) for path, figure in rates.items())
    headings = ["Measure", "Rate", "Count", confidence_text(confidence)]
    if rows:
        yield Table(title, headings + ["Threshold"] * thresholds, rows, notes=notes)
    else:
        reasons = dict.fromkeys(sentence(str(figure.reason)) for figure in rates.values())
        yield Paragraph(" ".join(reasons), lead=f"{title}: {NOT_MEASURABLE}.")


def score(value: float | None) -> Cell:
    return Cell("") if value is None else Cell(f"{value:.6g}", value=value)


def remarks(named: Iterable[tuple[str, Figure]]) -> list[str]:
    """Why figures have no value or need care, with each remark made once."""
    about: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for name, figure in named:
        if figure.value is None:
            state = "Undetermined" if figure.measurable else "Not measurable"
            about[state, str(figure.reason)][name] = None
        elif figure.caution:
            about["Read with care", figure.caution][name] = None
    return [
        f"{state}: {'; '.join(names)}. {sentence(remark)}"
        for (state, remark), names in about.items()
    ]


def causes(rejections: Mapping[str, int], failures: Mapping[str, int]) -> Iterator[Table]:
    yield from _tally_table("Why users were rejected", "Cause", "Transactions", rejections)
    yield from _tally_table("Why acquisition failed", "Reason", "Attempts", failures)


def _tally_table(title: str, heading: str, noun: str, tally: Mapping[str, int]) -> Iterator[Table]:
    """Commonest first."""
    total, listed = sum(tally.values()), list(tally.items())
    if len(listed) > LISTED + 1:
        others = listed[LISTED:]
        listed[LISTED:] = [(f"({len(others):,} others)", sum(number for _, number in others))]
    if total and set(tally) != {NOT_RECORDED.text}:
        rows = [[Cell(name), count(number), share(number / total)] for name, number in listed]
        yield Table(title, [heading, noun, f"Share of {total:,}"], rows)


def cause_of(figure: Figure) -> str:
    """Why it has no value, without the advice on what to log."""
    return str(figure.reason).partition("; ")[0]


def sentence(phrase: str) -> str:
    return f"{phrase[:1].upper()}{phrase[1:]}."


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
