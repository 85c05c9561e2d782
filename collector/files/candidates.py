r"""Candidate lists: `id:score|id:score`, with `\` before a `|`, `:` or `\` inside an id."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files.cells import as_text, mask, matching, nulled, text, trimmed
from biotrial.collector.files.limits import MOST_CANDIDATES
from biotrial.collector.files.numbers import Numbers, floats
from biotrial.schema.log import CANDIDATES
from biotrial.schema.records import Floats, Ints, Mask

# While a list is split, control characters stand for the escaped marks.
ESCAPES = {"\\": "\x01", "|": "\x02", ":": "\x03"}
NOT_A_LIST = "is not a candidate list such as A:0.91|B:0.40, or none"
ID_KEYS = ("id", "subject", "subject_id", "candidate")


def parse_candidates(column: pa.Array, numbers: Numbers) -> tuple[pa.Array, dict[str, Mask]]:
    typed = column.type == CANDIDATES
    if typed:
        ids, scores = column.flatten().flatten()
        values = floats(scores)
        lengths = column.value_lengths().fill_null(0).to_numpy()
        wrong = np.isinf(values)
    else:
        column = _from_json(trimmed(column))
        column = nulled(column, matching(column, r"(?i)^(n/a|#n/a|null|nan|-)$"))
        ids, values, lengths, wrong = _split(column, numbers)
    ids = trimmed(ids) if typed else ids
    owners = np.repeat(np.arange(len(column)), lengths)
    bad = np.zeros(len(column), bool)
    bad[owners[wrong]] = True
    too_long = lengths > MOST_CANDIDATES
    lists = candidate_lists(ids, values, lengths, mask(column.is_null()) | bad | too_long)
    return lists, {
        NOT_A_LIST: bad & ~too_long,
        f"has more than {MOST_CANDIDATES:,} candidates": too_long,
    }


def candidate_lists(ids: pa.Array, scores: Floats, lengths: Ints, absent: Mask) -> pa.Array:
    entries = pa.StructArray.from_arrays([ids, pa.array(scores, from_pandas=True)], ["id", "score"])
    if lengths[absent].any():
        entries, lengths = entries.filter(np.repeat(~absent, lengths)), lengths * ~absent
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, entries, CANDIDATES, mask=pa.array(absent))


def _split(column: pa.Array, numbers: Numbers) -> tuple[pa.Array, Floats, Ints, Mask]:
    column = nulled(column, mask(pc.equal(pc.utf8_lower(column), "none")))
    escaped = mask(pc.match_substring(column, "\\")).any()
    for mark, stand_in in ESCAPES.items() if escaped else ():
        column = pc.replace_substring(column, "\\" + mark, stand_in)
    lists = pc.split_pattern(column, "|", max_splits=MOST_CANDIDATES)
    entries = lists.flatten()
    pairs = pc.split_pattern(entries, ":", max_splits=1)
    starts = pairs.offsets.to_numpy()
    scored = np.diff(starts) == 2
    ids = trimmed(pairs.values.take(starts[:-1]))
    scores = numbers.parse(pairs.values.take(pa.array(starts[:-1] + 1, mask=~scored)))
    # An entry with no id is a person who withdrew, but it has its colon.
    wrong = ~scored & (mask(ids.is_null()) | matching(nulled(ids, scored), "[,;\x00]"))
    for rows in scores.faults.values():
        wrong |= rows
    for mark, stand_in in ESCAPES.items() if escaped else ():
        ids = pc.replace_substring(ids, stand_in, mark)
    return ids, scores.values, lists.value_lengths().fill_null(0).to_numpy(), wrong


def _from_json(column: pa.Array) -> pa.Array:
    """Lists given as JSON, in the text form."""
    listed = matching(column, r'^\[\s*([\[{"\]]|[\d\s,]+\]$)')
    if not listed.any():
        return column
    written = [_written(value) for value in column.filter(listed).to_pylist()]
    return pc.replace_with_mask(text(column), listed, pa.array(written, pa.string()))


def _written(value: str) -> str:
    try:
        return "|".join(map(_entry, json.loads(value))) or "none"
    except (ValueError, RecursionError, StopIteration):
        return "\x00"  # no list


def _entry(entry: object) -> str:
    if isinstance(entry, dict):
        entry = {name.lower(): value for name, value in entry.items()}
        if "score" not in entry and entry.keys() - {*ID_KEYS, "rank"}:
            raise ValueError  # its score may be there under another name
        entry = [next(entry[name] for name in ID_KEYS if name in entry), entry.get("score")]
    who, score = entry if isinstance(entry, list) else (entry, None)
    return re.sub(r"[\\|:]", r"\\\g<0>", as_text(who) or "") + f":{as_text(score) or ''}"
