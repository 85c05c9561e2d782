"""Unlike systems in one table, with a column for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil

from biotrial.analysis.measures.measure import Measure
from biotrial.analysis.measures.table import of_section, superseded
from biotrial.analysis.report import cells, tables
from biotrial.analysis.report.document import Cell, Table
from biotrial.analysis.results import Analysis, Figures
from biotrial.analysis.wording import confidence_text
from biotrial.schema.errors import plural

Rows = dict[str, list[Cell]]


def rate_rows(systems: Mapping[str, Figures], measures: Sequence[Measure]) -> Rows:
    return {each.short: [cells.rate(each.of(own)) for own in systems.values()] for each in measures}


def limit_rows(systems: Mapping[str, Figures], most: int) -> Rows:
    """The main rates under the first few attempt limits."""
    rows: Rows = {}
    for section in ("verification", "identification"):
        found = [
            {limit.max_attempts: limit for limit in getattr(own, section).by_attempts}
            for own in systems.values()
        ]
        limits = sorted(set().union(*found))[:most]
        for each in of_section(section) if len(limits) > 1 else ():
            for n in limits if not superseded(each, *systems.values()) else ():
                figures = [getattr(own.get(n), each.field, None) for own in found]
                rows[f"{each.column}, {plural(n, 'attempt')}"] = [
                    cells.rate(figure) if figure else _NONE for figure in figures
                ]
    return rows


def time_rows(systems: Mapping[str, Figures], *headings: str) -> Rows:
    found = [tables.volumes(own) for own in systems.values()]
    return {heading: [own[heading] for own in found] for heading in headings}


def columns(analysis: Analysis, rows: Rows, most: int) -> Iterator[Table]:
    """Up to `most` systems to a table, less the rows in which nothing is measurable."""
    names = list(analysis.unlike_systems)
    across = ceil(len(names) / ceil(len(names) / most))
    rows = {name: own for name, own in rows.items() if set(own) - {cells.UNMEASURED, _NONE}}
    for start in range(0, len(names), across) if rows else ():
        some = slice(start, start + across)
        yield Table(
            "",
            ["Measure", *names[some]],
            [[Cell(name), *own[some]] for name, own in rows.items()],
            notes=[cells.key(analysis.confidence)],
        )


def on_a_page(analysis: Analysis, rates: Sequence[Measure], *times: str) -> Iterator[Table]:
    """Two systems have room for each rate's count and interval beside it, which saves lines."""
    systems, title = analysis.unlike_systems, "Results of each system"
    figures = {each.name: [*map(each.of, systems.values())] for each in rates}
    rows = {name: [*map(cells.rate, own)] for name, own in figures.items()}
    found = columns(analysis, rows | time_rows(systems, *times), 4)
    if len(systems) > 2:
        yield from (replace(table, title=title) for table in found)
        return
    for table in found:
        wide = [
            [name, *(it for each in figures[name.text] for it in cells.rate_columns(each))]
            if name.text in figures
            else [name, *(it for each in own for it in (each, _NONE, _NONE))]
            for name, *own in table.rows
        ]
        interval = confidence_text(analysis.confidence)
        headings = [text for name in systems for text in (name, "Count", interval)]
        note = f"The true rate is likely to lie within the {interval}."
        yield Table(title, ["Measure", *headings], wide, notes=[note] * bool(rates))


def on_screen(table: Table) -> Table:
    """Each rate beside its count, and over its interval."""

    def cell(own: Cell) -> Cell:
        count, _, interval = own.detail.rpartition("\n")
        text = own.text.replace("% to ", "–")
        return replace(own, text=f"{text}  {count}".rstrip(), detail=interval)

    rows = [[name, *map(cell, own)] for name, *own in table.rows]
    return replace(table, rows=rows, stacked=True)


_NONE = Cell("")  # this system allowed no such number of attempts
