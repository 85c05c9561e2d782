"""The score files of bob and PyEER. Equal lines are separate trials."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.readers import cells as raw
from biotrial.collector.readers.candidates import candidate_lists
from biotrial.collector.readers.cells import Cells, Unreadable, mask, matching
from biotrial.collector.readers.delimited import find_dialect, read_delimited
from biotrial.collector.readers.headers import understand
from biotrial.collector.readers.inputs import Input
from biotrial.collector.readers.numbers import Numbers, plain_numbers
from biotrial.collector.readers.options import ReadOptions
from biotrial.schema.errors import Problem
from biotrial.schema.vocabulary import Caveat

SCORE = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|-?nan|-?inf|none", re.IGNORECASE)
# Each layout's fields by their place from the start of a line or, if negative, from its end.
BOB = {"claimed": 0, "subject": -3, "probe": -2, "score": -1}
BOB_CSV = {
    "bio_ref_subject_id": "claimed",
    "probe_subject_id": "subject",
    "probe_attack_type": "attack",
    "probe_template_id": "probe",
    "probe_key": "probe",
}


def recognise_scores(file: Input) -> str | None:
    """The format of a file with no header, if its lines can be only one thing."""

    def split(lines: list[str]) -> list[list[str]]:
        mark = _separator(file.first_lines) or " "
        return [
            line.replace(mark, " ").split() for line in lines if line.strip() and line[0] != "#"
        ]

    sample = split(file.first_lines)
    if not sample or sum(bool(SCORE.fullmatch(f[-1])) for f in sample) < 0.9 * len(sample):
        return None
    width = sorted(map(len, sample))[len(sample) // 2]
    labelled = sum(bool(re.fullmatch(r"[-+]?[01](\.0*(e\+00)?)?", f[0])) for f in sample)
    if width == 2 and labelled >= 0.9 * len(sample):
        return "labelled-scores"
    if width in (4, 5):
        # Someone must be both claimed and real, or the columns could be anything.
        spread = [f for f in split(file.head_lines[::7]) + sample if len(f) == width]
        return "bob" if {f[0] for f in spread} & {f[-3] for f in spread} else None
    return "score-lists" if width == 1 else None


def read_labelled(file: Input, options: ReadOptions) -> Iterator[Cells]:
    return map(_with_failures, _fields(file, {"mated": 0, "score": 1}, (2,), "label score"))


def read_list(file: Input, *, mated: bool) -> Iterator[Cells]:
    for cells in _fields(file, {"score": -1}, (), ""):
        truth = raw.constant("yes" if mated else "no", len(cells))
        cells = replace(cells, columns={**cells.columns, "mated": truth}, origin=file.name)
        yield _with_failures(cells)


def read_bob(file: Input, options: ReadOptions) -> Iterator[Cells]:
    for cells in _bob_rows(file, options):
        columns = {name: column for name, column in cells.columns.items() if name != "probe"}
        yield _with_failures(replace(cells, columns=columns))


def _bob_rows(file: Input, options: ReadOptions) -> Iterator[Cells]:
    if not any("probe_subject_id" in line for line in file.first_lines):
        yield from _fields(file, BOB, (4, 5), "claimed [model] real probe score")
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


def read_bob_search(file: Input, options: ReadOptions) -> Iterator[Cells]:
    """The rows of one probe are its candidate list, wherever they stand in the file."""
    parts = list(_bob_rows(file, options))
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
    parsed = Numbers(options.decimal).parse(cells.columns["score"])
    problems = list(cells.problems)
    for message, rows in parsed.faults.items():
        written = raw.text(cells.columns["score"]).filter(rows).to_pylist()
        places = zip(cells.lines[rows].tolist(), written, strict=True)
        problems += [Problem(message, line, "score", value) for line, value in places]
    pairs = pa.array(people.astype(np.int64) << 32 | probes).dictionary_encode()
    search, count = pairs.indices.to_numpy(), len(pairs.dictionary)
    scored = np.flatnonzero(~np.isnan(parsed.values))
    order = scored[np.lexsort((-parsed.values[scored], search[scored]))]
    lengths = np.bincount(search[scored], minlength=count)
    claimed, subject = (raw.text(cells.columns[name]) for name in ("claimed", "subject"))
    mates = np.bincount(search, mask(pc.equal(claimed, subject)), count)
    first = np.unique(search, return_index=True)[1]
    columns = {
        "kind": raw.constant("identify", count),
        "subject": subject.take(first),
        "mated": raw.coded(mates > 0, ["no", "yes"]),
        "acquisition": raw.coded(lengths > 0, ["failed", "acquired"]),
        "candidates": candidate_lists(
            claimed.take(order), parsed.values[order], lengths, lengths == 0
        ),
    }
    if "attack" in cells.columns:
        columns["attack"] = cells.columns["attack"].take(first)
    yield Cells(columns, cells.lines[first], problems)


def as_comparisons(batches: Iterable[Cells]) -> Iterator[Cells]:
    """State what a score file can tell. Only a `nan` shows that it records failed acquisitions.

    That is a fact of the whole file, so batches wait until the first `nan` or the end.
    """

    def marked(cells: Cells, caveats: Caveat) -> Cells:
        column = raw.constant(caveats.words, len(cells))
        return replace(cells, columns={**cells.columns, "caveats": column})

    batches, waiting = iter(batches), deque[Cells]()
    caveats = Caveat.COMPARISONS | Caveat.NO_ACQUISITIONS
    for cells in batches:
        waiting.append(cells)
        if len(cells) and raw.by_level(cells.columns["acquisition"], "failed".__eq__, bool).any():
            caveats = Caveat.COMPARISONS
            break
    while waiting:
        yield marked(waiting.popleft(), caveats)
    yield from (marked(cells, caveats) for cells in batches)


def _with_failures(cells: Cells) -> Cells:
    """In a score file, `nan` is a failed acquisition."""
    scores = cells.columns["score"]
    if (values := plain_numbers(scores)) is None:
        failed = matching(raw.text(scores).fill_null(""), r"(?i)^(-?nan|none|)$")
    else:
        failed, scores = np.isnan(values), pa.array(values)
    acquisition = raw.coded(failed, ["acquired", "failed"])
    return replace(cells, columns={**cells.columns, "score": scores, "acquisition": acquisition})


def _fields(
    file: Input, places: dict[str, int], widths: Sequence[int], layout: str
) -> Iterator[Cells]:
    """Lines split at white space. One file keeps to one of `widths`."""
    line = 1
    separator = _separator(file.first_lines)
    with file.text() as stream:
        for block in file.blocks(stream):
            lines = raw.lines_of(block)
            spaced = pc.replace_substring(lines, separator, " ") if separator else lines
            fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(spaced))
            bounds = fields.offsets.to_numpy()
            leading = fields.values.take(bounds[:-1])
            wanted = mask(pc.not_equal(leading, "")) & ~mask(pc.starts_with(leading, "#"))
            if line == 1 and understand(fields[0][-1].as_py()).field == "score":
                wanted[0] = False  # a header
            counts, problems = np.diff(bounds), []
            if widths:
                widths = [max(widths, key=lambda width: (counts[wanted] == width).sum())]
                message = f"does not have the {widths[0]} fields `{layout}`"
                problems = raw.bad_lines(lines, wanted & (counts != widths[0]), line, message)
                wanted &= counts == widths[0]
            rows = np.flatnonzero(wanted)
            columns = {
                name: fields.values.take(bounds[rows + (place < 0)] + place)
                for name, place in places.items()
            }
            yield Cells(columns, rows + line, problems)
            line += len(lines)


def _separator(lines: Sequence[str]) -> str | None:
    """A mark between fields other than white space. A comma beside no point is a decimal one."""
    if any(";" in line for line in lines if line[:1] != "#"):
        return ";"
    return "," if any(re.search(r",\s*[-+]?\d*\.\d+\S*\s*$", line) for line in lines) else None


READERS = {"bob": read_bob, "bob-search": read_bob_search, "labelled-scores": read_labelled}
