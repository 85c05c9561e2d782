"""The score files of bob. Equal lines are separate trials."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files import cells as raw
from biotrial.collector.files.candidates import candidate_lists
from biotrial.collector.files.cells import Cells, Unreadable, mask, matching
from biotrial.collector.files.comparisons import ScoreReader, fitting
from biotrial.collector.files.convert import Converter
from biotrial.collector.files.delimited import find_dialect, read_delimited
from biotrial.collector.files.fields import (
    SCORE,
    first_rows,
    read_fields,
    separator,
    without_empty_ends,
)
from biotrial.collector.files.inputs import Input
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.questions import advise
from biotrial.collector.files.words import BONA_FIDE_LABEL, LABELS, SPOOF
from biotrial.schema.headers import understand
from biotrial.schema.words import plain

# Each layout's fields by their place from the start of a line or, if negative, from its end.
BOB = {"claimed": 0, "subject": -3, "probe": -2, "score": -1}
BOB_LAYOUT = "claimed [model] real probe score"
FRACTION = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")
ANOTHER = advise(". Leave out {format}, and name its columns with {map} if you are asked to.")
BOB_CSV = {
    "bio_ref_subject_id": "claimed",
    "probe_subject_id": "subject",
    "probe_attack_type": "attack",
    "probe_template_id": "probe",
    "probe_key": "probe",
}


def recognise_scores(file: Input) -> str | None:
    """The format of a file with no header, if its lines can be only one thing."""
    mark = separator(file.first_lines)
    sample = [[field for field in row if field] for row in first_rows(file.first_lines, mark)]
    if len(sample) == 1 and len(sample[0]) > 2 and all(map(SCORE.fullmatch, sample[0][:-1])):
        return "score-lists"
    named = bool(sample) and understand(sample[0][-1]).field == "score"
    sample = sample[named:]
    if not sample or sum(bool(SCORE.fullmatch(f[-1])) for f in sample) < 0.9 * len(sample):
        return None
    width = sorted(map(len, sample))[len(sample) // 2]
    labelled = sum(bool(re.fullmatch(r"[-+]?[01](\.0*(e\+00)?)?", f[0])) for f in sample)
    if width == 2 and labelled >= 0.9 * len(sample):
        return "labelled-scores"
    is_square = len(sample) == width and all(SCORE.fullmatch(f) for row in sample for f in row)
    if width in (4, 5) and not is_square:
        # Someone must be both claimed and real, or the columns could be anything.
        spread = [f for f in first_rows(file.head_lines[::7], mark) + sample if len(f) == width]
        people = {f[0] for f in spread} & {f[-3] for f in spread}
        misfits = (_is_no_bob_line(f) for f in sample if len(f) == width)
        return "bob" if people and not any(misfits) else None
    return "score-lists" if width == 1 else None


def _is_no_bob_line(fields: Sequence[str]) -> bool:
    """Scores or labels stand where the ids should."""
    return (
        any(FRACTION.fullmatch(field) for field in (fields[0], fields[-3]))
        or any(plain(field) in LABELS for field in (fields[0], fields[-3]))
        or plain(fields[-2]) in (SPOOF | BONA_FIDE_LABEL)
    )


def read_labelled(file: Input, converter: Converter) -> Iterator[Cells]:
    batches = _fields(file, {"mated": 0, "score": 1}, (2,), "label score")
    return fitting(map(ScoreReader(converter), batches), "labelled scores", ANOTHER)


def read_bob(file: Input, converter: Converter) -> Iterator[Cells]:
    reader = ScoreReader(converter)
    batches = (
        reader(replace(cells, columns={n: c for n, c in cells.columns.items() if n != "probe"}))
        for cells in _bob_rows(file, converter.options)
    )
    return fitting(batches, "in bob's layout", ANOTHER)


def _bob_rows(file: Input, options: ReadOptions) -> Iterator[Cells]:
    if not any("probe_subject_id" in line for line in file.first_lines):
        rows = first_rows(file.first_lines, separator(file.first_lines, several=True))
        if sum(len(row) in (4, 5) and _is_no_bob_line(row) for row in rows) * 2 > len(rows):
            raise Unreadable(f"it has labels or scores where bob's `{BOB_LAYOUT}` has ids", ANOTHER)
        yield from _with_known_people(_fields(file, BOB, (4, 5), BOB_LAYOUT), options)
        return
    for cells in read_delimited(file, find_dialect(file.first_lines, options)):
        if not {"bio_ref_subject_id", "score"} <= cells.columns.keys():
            raise Unreadable("bob's CSV needs bio_ref_subject_id, probe_subject_id and score")
        columns = {
            BOB_CSV.get(header, header): column
            for header, column in cells.columns.items()
            if header in BOB_CSV or not header.endswith(("_key", "_template_id"))
        }
        if "attack" in columns:
            species = raw.text(columns["attack"])
            columns["attack"] = raw.nulled(species, matching(species, "^(None|nan)$"))
        cells = replace(cells, columns=columns)
        yield cells.without(cells.blank_rows())


def _with_known_people(batches: Iterable[Cells], options: ReadOptions) -> Iterator[Cells]:
    """Any four columns would pass for non-mated scores, unless someone is in both roles."""
    claimed, real, rows = set[str](), set[str](), 0
    shown = "mated" in options.set
    for cells in fitting(batches, "in bob's layout", ANOTHER):
        if not shown:
            claimed.update(cells.columns["claimed"].unique().to_pylist())
            real.update(cells.columns["subject"].unique().to_pylist())
            shown, rows = not claimed.isdisjoint(real), rows + len(cells)
        yield cells
    if rows > 1 and not shown:
        raise Unreadable(
            f"read as bob's `{BOB_LAYOUT}`, it has no line whose claimed and real ids are the same",
            ANOTHER,
            advise(" If it does hold only impostors, add {set:mated=no}."),
        )


def read_bob_search(file: Input, converter: Converter) -> Iterator[Cells]:
    """The rows of one probe are its candidate list, wherever they stand in the file."""
    parts = list(map(ScoreReader(converter), _bob_rows(file, converter.options)))
    if not any(map(len, parts)):
        yield from parts
        return
    cells = raw.joined(parts)
    if "probe" not in cells.columns:
        raise Unreadable("it has no probe_key column to say which rows make one search")
    (people, names), (probes, labels) = (raw.levels(cells.columns[n]) for n in ("subject", "probe"))
    references = raw.levels(cells.columns["claimed"])[0].astype(np.int64)
    if len(labels) == 1 < len(names) and len(np.unique(references << 32 | people)) < len(cells):
        raise Unreadable("every probe has one label, so the searches cannot be told apart")
    values = cells.columns["score"].to_numpy()
    pairs = pa.array(people.astype(np.int64) << 32 | probes).dictionary_encode()
    search, count = pairs.indices.to_numpy(), len(pairs.dictionary)
    scored = np.flatnonzero(~np.isnan(values))
    order = scored[np.lexsort((-values[scored], search[scored]))]
    lengths = np.bincount(search[scored], minlength=count)
    claimed, subject = (raw.text(cells.columns[name]) for name in ("claimed", "subject"))
    mates = np.bincount(search, mask(pc.equal(claimed, subject)), count)
    first = np.unique(search, return_index=True)[1]
    columns = {
        "kind": raw.constant("identify", count),
        "subject": subject.take(first),
        "mated": raw.coded(mates > 0, ["no", "yes"]),
        "acquisition": raw.coded(lengths > 0, ["failed", "acquired"]),
        "candidates": candidate_lists(claimed.take(order), values[order], lengths, lengths == 0),
    }
    if "attack" in cells.columns:
        columns["attack"] = cells.columns["attack"].take(first)
    yield Cells(columns, cells.lines[first], cells.problems)


def _fields(
    file: Input, places: dict[str, int], widths: Sequence[int], layout: str
) -> Iterator[Cells]:
    """One file keeps to one of `widths`."""
    mark = separator(file.first_lines, several=True)
    for fields in read_fields(file, mark):
        fields = without_empty_ends(fields) if mark else fields
        if len(fields) and understand(fields.row(0)[-1].as_py()).field == "score":
            fields = fields.only(slice(1, None))  # a header
        if len(fields):
            widths = [max(widths, key=lambda width: (fields.counts == width).sum())]
        bad = fields.counts != widths[0]
        for place in places.values() if mark else ():
            bad[~bad] = mask(pc.equal(fields.only(~bad).column(place), ""))
        problems = fields.problems(bad, f"does not have the {widths[0]} fields `{layout}`")
        fields = fields.only(~bad)
        columns = {name: fields.column(place) for name, place in places.items()}
        yield Cells(columns, fields.lines, problems)


READERS = {"bob": read_bob, "bob-search": read_bob_search, "labelled-scores": read_labelled}
