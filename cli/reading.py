"""The options of every command that reads files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biotrial.schema.errors import UsageError, quote

if TYPE_CHECKING:
    from biotrial.api.reading import ReadOptions

# The options with one value, which takes the place of a saved one.
_SINGLE = ("format", "encoding", "timezone", "date_order", "decimal", "header", "retry_window")


def _option(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Reading files")


@dataclass(frozen=True)
class Reading:
    format: Annotated[
        str | None,
        _option(
            "--format",
            "NAME",
            "The format is usually recognised. If not, name it: csv, tsv, spaces, excel, "
            "json, jsonl, parquet, wide, bob, bob-search, labelled-scores, score-lists, "
            "matrix, zkteco, hikvision, suprema, biostar or time-clock.",
        ),
    ] = None
    encoding: Annotated[
        str | None, _option("--encoding", "NAME", "The text's encoding, such as cp1251.")
    ] = None
    timezone: Annotated[
        str | None,
        _option(
            "--timezone", "ZONE", "The time zone of the file's local times, such as Europe/London."
        ),
    ] = None
    date_order: Annotated[
        str | None, _option("--date-order", "dmy|mdy", "How to read a date such as 03/04/2026.")
    ] = None
    decimal: Annotated[
        str | None, _option("--decimal", "point|comma", "How to read a number such as 1,234.")
    ] = None
    header: Annotated[
        bool | None,
        _option("--header/--no-header", None, "Whether the first row names the columns."),
    ] = None
    key: Annotated[
        Path | None,
        _option("--key", "FILE", "Take the labels from this file, for a score file that has none."),
    ] = None
    sheet: Annotated[
        list[str] | None,
        _option("--sheet", "NAME", "Read this sheet of a workbook. You can repeat this."),
    ] = None
    map: Annotated[
        list[str] | None,
        _option(
            "--map",
            "FIELD=COLUMN",
            "Say which column holds a field, by name or number, as in score=Similarity. To "
            "translate a value, write FIELD:THEIRS=OURS. You can repeat this.",
        ),
    ] = None
    set: Annotated[
        list[str] | None,
        _option(
            "--set",
            "FIELD=VALUE",
            "Give every row this value, as in device=gate-1. You can repeat this.",
        ),
    ] = None
    ignore: Annotated[
        list[str] | None,
        _option("--ignore", "COLUMN", "Leave this column out. You can repeat this."),
    ] = None
    mapping: Annotated[
        Path | None,
        _option(
            "--mapping",
            "FILE",
            "Use the reading options that `import --save-mapping` saved in this file.",
        ),
    ] = None
    retry_window: Annotated[
        float | None,
        _option(
            "--retry-window",
            "SECONDS",
            "In a device log, count an event as a retry if it follows a failure on the same "
            "reader within this time.",
        ),
    ] = None
    clock_reset: Annotated[
        list[str] | None,
        _option(
            "--clock-reset",
            "LINES|none",
            "Name the lines of a device log whose times are wrong, such as 120-340. You can "
            "repeat this.",
        ),
    ] = None
    keys_per_file: Annotated[
        bool,
        _option("--keys-per-file", None, "Use this if each file numbers its transactions afresh."),
    ] = False
    as_new: Annotated[
        bool,
        _option(
            "--as-new",
            None,
            "Import a file even though it looks like one that was imported before.",
        ),
    ] = False
    skip_bad: Annotated[
        bool, _option("--skip-bad", None, "Set bad rows aside and read the rest.")
    ] = False

    def options(self) -> "ReadOptions":
        """These options, over those of the saved mapping."""
        from biotrial.api.reading import ReadOptions, load_mapping

        saved = load_mapping(self.mapping) if self.mapping else ReadOptions()
        return replace(
            saved,
            **{name: value for name in _SINGLE if (value := getattr(self, name)) is not None},
            key=str(self.key) if self.key else saved.key,
            list_unknown_words=not self.skip_bad,
            sheets=self.sheet or saved.sheets,
            map={**saved.map, **parse_pairs("--map", self.map, "score=Similarity")},
            set={**saved.set, **parse_pairs("--set", self.set, "device=gate-1")},
            ignore=(*saved.ignore, *(self.ignore or ())),
            clock_resets=self.clock_reset or (),
            keys_per_file=self.keys_per_file or saved.keys_per_file,
            as_new=self.as_new,
        )


def parse_pairs(option: str, given: list[str] | None, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given or ():
        # A device's word may hold an equals sign, as in result:rc=3=FTA.
        is_word = option == "--map" and ":" in pair.partition("=")[0]
        parts = pair.rpartition("=") if is_word else pair.partition("=")
        name, equals, value = (part.strip() for part in parts)
        if not (name and equals):
            raise UsageError(f"{option} {quote(pair)} should be written like {option} {example}")
        if pairs.setdefault(name, value) != value:
            raise UsageError(f"{option} is given twice for {quote(name)}")
    return pairs
