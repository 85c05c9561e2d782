"""Attendance grids, which sum up a month and are no log."""

import re

from biotrial.collector.devices.sheets import Rows, Sheet
from biotrial.collector.files.cells import Unreadable

# 7, "07 Tue", "Tue 7", "Day 7", "7-Apr", 2025-04-07 or 04/07
DAY = re.compile(
    r"(?:\d{4}[-/])?(?:\d\d?[-/])?(\d\d?)(?:[T ]00:00:00|[-\s]+[^\W\d]+)?|[^\W\d]+\s+(\d\d?)"
)
DATE_FIRST = re.compile(r"(\d\d?)[-/.]\w+[-/.]\d+")
ENTRY = re.compile(r"\d:\d\d|^(P|A|L|H|WO|OFF|Present|Absent|Leave)$", re.IGNORECASE)
FEWEST_DAYS, MOST_DAYS = 7, 31


def refuse_grid(sheets: list[Sheet]) -> None:
    if any(_is_grid(sheet.top) for sheet in sheets):
        raise Unreadable(
            "it is a monthly attendance grid, with a row for each person and a column for each "
            "day. That is a summary, not a log of attempts. Export the clock's own records, one "
            "punch a row: they may be called the attendance log, original records or attlog.dat."
        )


def _is_grid(rows: Rows) -> bool:
    """Whether the days run across a row, over times of day or marks of attendance."""
    for at, row in enumerate(rows):
        if len(row) >= FEWEST_DAYS and len(columns := _days_across(row)) >= FEWEST_DAYS:
            below = [r[column] for r in rows[at + 1 :] for column in columns if column < len(r)]
            entries = [cell for cell in below if ENTRY.search(cell)]
            passes = {*map(str.upper, entries)} == {"P"}  # as in P and F for attempts 1, 2, 3…
            if len(entries) * 4 > sum(map(bool, below)) and not passes:
                return True
    return False


def _days_across(row: list[str]) -> list[int]:
    """The longest run of columns whose headers count the days."""
    longest: list[int] = []
    for pattern in (DAY, DATE_FIRST):
        run: list[int] = []
        before = None
        for column, cell in enumerate(row):
            if not cell:
                continue  # a day may span two columns
            found = pattern.fullmatch(cell)
            day = int(found[found.lastindex or 1]) if found else None
            follows = before is not None and (day == before + 1 or (day == 1 and before >= 28))
            run, before = [*run, column] if follows else [column], day
            longest = max(longest, run, key=len)
    return longest if len(longest) <= MOST_DAYS else []
