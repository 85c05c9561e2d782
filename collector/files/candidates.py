r"""Candidate lists: `id:score|id:score`, with `\` before a `|`, `:` or `\` inside an id."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files.cells import mask, matching, nulled, text, trimmed
from biotrial.collector.files.numbers import Numbers, floats
from biotrial.schema.limits import MOST_CANDIDATES
from biotrial.schema.log import CANDIDATES
from biotrial.schema.records import Floats, Ints, Mask
from biotrial.schema.values import ESCAPES, JSON_LIST, NO_LIST, NOT_A_LIST, candidates_text


def parse_candidates(column: pa.Array, numbers: Numbers) -> tuple[pa.Array, dict[str, Mask]]:
    typed = column.type == CANDIDATES
    if typed:
        ids, scores = column.flatten().flatten()
        values = floats(scores)
        lengths = column.value_lengths().fill_null(0).to_numpy()
        wrong = np.isinf(values)
    else:
        column = _from_json(trimmed(column))
        column = nulled(column, matching(column, NO_LIST))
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
    listed = matching(column, JSON_LIST)
    if not listed.any():
        return column
    written = [candidates_text(value) for value in column.filter(listed).to_pylist()]
    return pc.replace_with_mask(text(column), listed, pa.array(written, pa.string()))
