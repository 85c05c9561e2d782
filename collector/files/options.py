"""What a user can say about how to read a file."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

from biotrial.collector.files.targets import person_named, target_named
from biotrial.schema.advice import Option
from biotrial.schema.clock import time_zone
from biotrial.schema.errors import UsageError, quote

FORMATS = (
    *("csv", "tsv", "spaces", "excel", "json", "jsonl", "parquet", "wide"),
    *("bob", "bob-search", "labelled-scores", "score-lists", "matrix"),
    *("zkteco", "hikvision", "suprema", "biostar", "time-clock"),
)
CHOICES = {"format": FORMATS, "date_order": ("dmy", "mdy", "ymd"), "decimal": ("point", "comma")}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Whatever is left unstated is worked out from the file, or the file is refused."""

    format: str | None = None
    encoding: str | None = None
    timezone: str | None = None  # of times that state none: "Europe/London" or "+01:00"
    # From a row's device and site to a zone that takes the place of `timezone`; the plan gives it.
    site_zone: Callable[[str, str], str | None] | None = None
    date_order: str | None = None
    # Asked where a file's own dates do not show their order; the files that come with it give it.
    usual_date_order: Callable[[], str | None] | None = field(default=None, compare=False)
    decimal: str | None = None
    header: bool | None = None  # whether a table's first row names its columns
    key: str | None = None  # the file that holds a score file's labels
    sheets: Sequence[str] = ()
    map: Mapping[str, str] = field(default_factory=dict)  # field or factor: its column
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # field: {theirs: ours}
    set: Mapping[str, str] = field(default_factory=dict)  # field or factor: its value in every row
    ignore: Sequence[str] = ()  # columns
    retry_window: float | None = None  # seconds; device logs only
    clock_resets: Sequence[str] = ()  # device logs only: "none", or lines such as "120-340"
    keys_per_file: bool = False  # each file numbers its transactions afresh
    list_unknown_words: bool = False  # refuse a file for all of them at once, and not row by row
    as_new: bool = False  # its rows are new attempts, however like an earlier import they look
    # For a file that is read in parts: the readers keep here what its rows have settled so far.
    settled: dict[str, Any] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise UsageError(
                    Option(name), f" {quote(value)} is not one of {', '.join(choices)}"
                )
        if self.retry_window is not None and not 0 < self.retry_window < math.inf:
            raise UsageError(Option("retry_window"), " must be a positive number of seconds")
        try:
            if self.encoding:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, ValueError):
            message = f" {quote(self.encoding)} is not an encoding such as cp1252"
            raise UsageError(Option("encoding"), message) from None
        self.zone()
        # Fields get their own spelling, and `map` takes words too, as advice gives them.
        columns, values = {}, {name: dict(words) for name, words in self.values.items()}
        for target, given in self.map.items():
            name, colon, theirs = target.partition(":")
            if colon:
                values.setdefault(name, {})[theirs] = given
            else:
                columns[target_named(name, given)] = given
        constants = {person_named(name): value for name, value in self.set.items()}
        vars(self).update(map=columns, values=values, set=constants)

    def zone(self) -> tzinfo | None:
        return time_zone(self.timezone) if self.timezone else None
