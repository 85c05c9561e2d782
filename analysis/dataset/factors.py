"""The factors that were logged with the attempts, as columns."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from biotrial.schema.records import Ints, Records, blank, recode
from biotrial.schema.vocabulary import UNKNOWN


def logged_factors(records: Records) -> Mapping[str, tuple[list[str | None], Ints]]:
    """Each factor's levels, and which of them each combination of levels has."""
    return _parsed(tuple(records.names.factors))


def modalities(records: Records) -> tuple[Ints, list[str]]:
    """Each attempt's place among the levels of the factor `modality`, and those levels."""
    if '"modality":' in "".join(records.names.factors).casefold():  # far quicker than parsing
        for name, (logged, chosen) in logged_factors(records).items():
            if name.casefold() == "modality":
                names = sorted(filter(None, logged))
                places = [names.index(level) if level else UNKNOWN for level in logged]
                return recode(records.attempts.factors, recode(chosen, places)), names
    return blank(np.dtype(np.int32), len(records.attempts)), []


@lru_cache(maxsize=1)  # one column of file names makes a combination of every row
def _parsed(combinations: tuple[str, ...]) -> dict[str, Any]:
    from pyarrow import json

    lines = "\n".join(combinations or ["{}"]).encode()

    def read(schema: pa.Schema | None) -> pa.Table:
        options = json.ReadOptions(block_size=2**24), json.ParseOptions(explicit_schema=schema)
        return json.read_json(pa.BufferReader(lines), *options)

    # A second time, as text: the first may take a level for a date.
    table = read(pa.schema([(name, pa.string()) for name in read(None).column_names]))
    coded = (
        each.combine_chunks().dictionary_encode(null_encoding="encode") for each in table.columns
    )
    return {
        name: (column.dictionary.to_pylist(), np.from_dlpack(column.indices))
        for name, column in zip(table.column_names, coded, strict=True)
    }
