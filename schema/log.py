"""The attempt log as a typed Arrow table: one row per attempt, the form that every reader yields.

Any column may be left out, and any value may be null. Text columns may be dictionary-encoded.
Beside the columns of `LOG`, a table may hold:

- `factors`: a struct of text fields, one per factor;
- `line`: the row's place in its source, for messages.
"""

import pyarrow as pa

INSTANT = pa.timestamp("us", tz="UTC")
CANDIDATES = pa.list_(pa.struct([("id", pa.string()), ("score", pa.float64())]))

# The int8 columns hold the codes of `vocabulary.TERMS`; `caveats` holds `Caveat` bits.
LOG = pa.schema(
    [
        ("transaction", pa.string()),
        ("attempt", pa.int32()),
        ("kind", pa.int8()),
        ("subject", pa.string()),
        ("claimed", pa.string()),
        ("mated", pa.int8()),
        ("device", pa.string()),
        ("started", INSTANT),  # a moment with no duration has only this
        ("ended", INSTANT),
        ("duration", pa.float64()),
        ("transaction_started", INSTANT),
        ("transaction_ended", INSTANT),
        ("acquisition", pa.int8()),
        ("reason", pa.string()),
        ("quality", pa.float64()),
        ("score", pa.float64()),
        ("decision", pa.int8()),
        ("outcome", pa.int8()),
        ("candidates", CANDIDATES),  # empty: nobody was returned; null: no list was logged
        ("attack", pa.string()),
        ("matching_time", pa.float64()),
        ("collection_policy", pa.string()),  # `Policy.text`
        ("caveats", pa.int16()),
        ("score_scale", pa.string()),
    ]
)
