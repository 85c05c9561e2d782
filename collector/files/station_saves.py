"""The file in which a station page saves what it could not send.

It is JSON Lines of attempts, led by a line for each undo and note, as the page would post it.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from biotrial.collector.files.cells import Cells, Unreadable
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.objects import from_objects
from biotrial.collector.files.tables import attempt_rows, source_of
from biotrial.collector.ingest.source import Source
from biotrial.schema.errors import plural

ACTIONS = {"station_undo": "undo", "station_note": "note"}


def is_saved(file: Input) -> bool:
    return any(f'"{name}"' in line for line in file.head_lines for name in ACTIONS)


def read_saved(file: Input, converter: Converter) -> Source:
    rows, lines, actions = [], [], list[tuple[str, object]]()
    text = file.whole().decode(file.encoding).lstrip("\ufeff")
    for line, written in enumerate(text.split("\n"), 1):
        if not written.strip():
            continue
        try:
            entry = json.loads(written)
            named = [(what, entry[name]) for name, what in ACTIONS.items() if name in entry]
        except (ValueError, TypeError, RecursionError):
            raise Unreadable(
                f"line {line} has changed since the station saved it. Save it again from the "
                "station."
            ) from None
        actions += named
        if not named:
            rows.append(entry)
            lines.append(line)
    counts = Counter(what for what, _ in actions)
    held = " and ".join(plural(count, what) for what, count in counts.items())
    converter.notes += [f"A station saved it with {held}."] * bool(held)
    batches: Iterator[Cells] = iter(())
    if rows:
        batches = attempt_rows([from_objects(rows, lines)], converter)
    source = source_of(batches, converter, name=file.name, digest=file.digest, format="jsonl")
    return replace(source, size=file.size, station_actions=actions)
