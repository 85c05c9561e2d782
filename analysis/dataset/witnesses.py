"""The few transactions that stand for a whole source, so that a part of it can be prepared alone.

`prepare` settles some things from the whole, such as the attempt limit where none is stated. A
part that is prepared beside the whole's witnesses gets the outcomes that it has in the whole.
"""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import TypeAlias

import numpy as np

from biotrial.analysis.dataset.candidates import blank_searches
from biotrial.analysis.dataset.limits import AttemptIndex
from biotrial.schema.matcher_keys import matchers_of
from biotrial.schema.plan import Plan
from biotrial.schema.policy import Policy
from biotrial.schema.records import Ints, Records, known
from biotrial.schema.vocabulary import Caveat, Kind

# For each fact, its degree and the id of the first transaction that shows it to that degree.
Witnesses: TypeAlias = Mapping[str, tuple[int, int]]
SIMULATED = "simulated"  # a fact that changes no outcome, but that readers must be told


def witnesses(records: Records, ids: Ints, plan: Plan) -> Witnesses:
    runs, kind = AttemptIndex(records.attempts.transaction), records.transactions.kind
    found = {name: (1, int(ids[row])) for name, row in _facts(records, runs, plan)}
    lengths = records.attempts.number[runs.last]
    for each in Kind:
        if (own := lengths * (kind == each.value)).any():
            found[f"longest {each.word}"] = int(own.max()), int(ids[own.argmax()])
    return found


def together(parts: Iterable[Witnesses]) -> Witnesses:
    found: dict[str, tuple[int, int]] = {}
    for part in parts:
        for name, own in part.items():
            found[name] = min(own, found.get(name, own), key=lambda each: (-each[0], each[1]))
    return found


def degrees(found: Witnesses) -> dict[str, int]:
    return {name: found[name][0] for name in sorted(found)}


def is_entangled(found: Witnesses) -> bool:
    """Whether any transaction may bear on any other, so that only the whole can be prepared."""
    return "entangled" in found or {"longest enrol", "search of unstated truth"} <= found.keys()


def has_gallery(found: Witnesses) -> bool:
    """Whether figures may rest on the gallery's size, which only all the records show."""
    return bool({"search of stated truth", "search of unstated truth"} & found.keys())


def _facts(records: Records, runs: AttemptIndex, plan: Plan) -> Iterator[tuple[str, int]]:
    t, attempts, names = records.transactions, records.attempts, records.names
    searches = t.kind == Kind.IDENTIFY.value
    compared = t.caveats & np.int16(Caveat.COMPARISONS) != 0
    rules = plan.policy, *plan.devices.values(), *map(Policy.from_text, names.policies)
    all_parts = any(getattr(each, "must_match", None) == "all" for each in rules)
    scored_lists = runs.owner[records.candidates.attempt[known(records.candidates.score)]]
    empty = (attempts.returned == 0) & (attempts.acquisition != 0)
    rows = {
        # An attack's species takes the commonest of its spellings.
        "entangled": np.flatnonzero(known(t.attack) | bool(all_parts or matchers_of(records))),
        "presentation": np.flatnonzero(~compared & (searches | (t.kind == Kind.VERIFY.value))),
        "search of unstated truth": np.flatnonzero(searches & known(t.subject) & ~known(t.mated)),
        "search of stated truth": np.flatnonzero(searches & known(t.mated)),
        SIMULATED: np.flatnonzero(t.caveats & np.int16(Caveat.SIMULATED)),
        "scored list": scored_lists,
        "empty list": runs.owner[empty],
    }
    yield from ((name, int(own[0])) for name, own in rows.items() if len(own))

    of_devices = {"list": known(attempts.returned)}
    if searches.any():
        of_devices["blank"] = blank_searches(records, runs)
    for fact, shown in of_devices.items():
        among = runs.owner[shown]
        for code, first in zip(*np.unique(t.device[among], return_index=True), strict=True):
            device = sha256(names.devices[code].encode()).hexdigest()[:12]  # a name may be erased
            yield f"{fact} {device}", int(among[first])
